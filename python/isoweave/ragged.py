"""Rows of varying length as two flat arrays, the form in which kernels and Arrow share them."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa


class Ragged(NamedTuple):
    """Row i is `values[offsets[i] : offsets[i + 1]]`."""

    values: np.ndarray
    offsets: np.ndarray  # int64

    @classmethod
    def from_lengths(cls, values: np.ndarray, lengths: np.ndarray) -> Ragged:
        return cls(values, np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)]))

    @classmethod
    def by_label(cls, items: np.ndarray, labels: np.ndarray, count: int) -> Ragged:
        """A row for each of so many labels."""
        return cls.from_lengths(items[np.argsort(labels, kind="stable")], np.bincount(labels, minlength=count))

    @classmethod
    def from_rows(cls, matrix: np.ndarray) -> Ragged:
        return cls(matrix.ravel(), np.arange(len(matrix) + 1) * matrix.shape[1])

    @classmethod
    def from_lists(cls, rows: Iterable[Sequence[int] | np.ndarray]) -> Ragged:
        """Of integers, and read-only like those from Arrow."""
        return cls.from_arrow(pa.array(rows, pa.large_list(pa.int64())))

    @classmethod
    def from_arrow(cls, column: pa.Array | pa.ChunkedArray) -> Ragged:
        """A read-only view of a large list, large binary or large string column."""
        array = whole(column)
        if pa.types.is_large_list(array.type):
            return cls(frozen(array.values.to_numpy()), frozen(array.offsets.to_numpy()))
        _, offsets, values = array.buffers()
        starts = np.frombuffer(offsets, np.int64)[array.offset : array.offset + len(array) + 1]
        return cls(frozen(np.frombuffer(values or b"", np.uint8)), frozen(starts))

    def to_list(self) -> pa.Array:
        return pa.LargeListArray.from_arrays(self.offsets, self.values)

    def to_binary(self) -> pa.Array:
        buffers = [None, pa.py_buffer(self.offsets), pa.py_buffer(self.values)]
        return pa.Array.from_buffers(pa.large_binary(), len(self.offsets) - 1, buffers)

    def to_text(self) -> pa.Array:
        return self.to_binary().cast(pa.large_string())

    def row(self, number: int | np.integer) -> np.ndarray:
        return self.values[self.offsets[number] : self.offsets[number + 1]]

    def take(self, rows: np.ndarray) -> Ragged:
        """Read-only."""
        positions = expand(self.offsets, rows)
        return Ragged(frozen(self.values[positions.values]), frozen(positions.offsets))

    def flat(self) -> np.ndarray:
        return self.values[self.offsets[0] : self.offsets[-1]]

    def to_rows(self) -> np.ndarray:
        """As a matrix, if all rows have one length."""
        count = len(self.offsets) - 1
        return self.flat().reshape(count, len(self.flat()) // max(1, count))

    def lengths(self) -> np.ndarray:
        return np.diff(self.offsets)

    def firsts(self) -> np.ndarray:
        return self.values[self.offsets[:-1]]

    def lasts(self) -> np.ndarray:
        return self.values[self.offsets[1:] - 1]

    def owners(self) -> np.ndarray:
        """The row of each value."""
        return np.repeat(np.arange(len(self.offsets) - 1), self.lengths())


def frozen(array: np.ndarray) -> np.ndarray:
    """A read-only view. numba compiles a kernel anew for each mix of writable and read-only arguments."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def stacked(one: Ragged, other: Ragged) -> Ragged:
    """Read-only."""
    both = Ragged.from_lengths(np.append(one.flat(), other.flat()), np.append(one.lengths(), other.lengths()))
    return Ragged(*map(frozen, both))


def run_offsets(*keys: np.ndarray) -> np.ndarray:
    """Where each run of equal keys starts, then the total length."""
    starts = np.ones(len(keys[0]) + 1, bool)
    starts[1:-1] = np.logical_or.reduce([key[1:] != key[:-1] for key in keys])
    return np.flatnonzero(starts)


def expand(offsets: np.ndarray, rows: np.ndarray) -> Ragged:
    """For each of the given rows, the positions of its values."""
    lengths = offsets[rows + 1] - offsets[rows]
    ends = np.cumsum(lengths)
    return Ragged.from_lengths(np.arange(lengths.sum()) + np.repeat(offsets[rows] - ends + lengths, lengths), lengths)


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """A column in one piece, copied only if it was in several."""
    if isinstance(column, pa.Array):
        return column
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
