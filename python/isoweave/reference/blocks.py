"""Rows of blocks, such as exons. *Bounds* are their positions: start, end, start, end, ..."""

import numpy as np

from isoweave.jit import inner
from isoweave.ragged import Ragged


@inner
def bases_in(bounds: np.ndarray) -> int:
    return bounds[1::2].sum() - bounds[::2].sum()


def lengths_of(blocks: Ragged) -> np.ndarray:
    """The bases in each row."""
    return np.diff(np.append(0, np.cumsum(np.diff(blocks.flat())[::2]))[(blocks.offsets - blocks.offsets[0]) // 2])


def introns_of(blocks: Ragged) -> np.ndarray:
    """A donor and an acceptor for each intron of each row."""
    within = np.ones(len(blocks.flat()) // 2 + 1, bool)
    within[(blocks.offsets - blocks.offsets[0]) // 2] = False
    return blocks.flat()[1:-1].reshape(-1, 2)[within[1:-1]]


@inner
def overlap(bounds: np.ndarray, other: np.ndarray) -> int:
    """The bases that two rows of blocks share."""
    bases = i = j = 0
    while i < len(bounds) and j < len(other):
        bases += max(0, min(bounds[i + 1], other[j + 1]) - max(bounds[i], other[j]))
        if bounds[i + 1] < other[j + 1]:
            i += 2
        else:
            j += 2
    return bases


@inner
def shared_sites(bounds: np.ndarray, exons: np.ndarray) -> int:
    """The donors and acceptors that two rows of blocks share."""
    shared, j = 0, 1
    for i in range(1, len(bounds) - 1):
        while j < len(exons) - 1 and exons[j] < bounds[i]:
            j += 1
        shared += j < len(exons) - 1 and exons[j] == bounds[i] and (i - j) % 2 == 0
    return shared


@inner
def offset_in(bounds: np.ndarray, position: int) -> int:
    """The bases of the blocks that come before the one at a position; -1 if that is in no block."""
    before = 0
    for i in range(0, len(bounds), 2):
        if bounds[i] <= position < bounds[i + 1]:
            return before + position - bounds[i]
        before += bounds[i + 1] - bounds[i]
    return -1


@inner
def is_in(values: np.ndarray, value: int) -> bool:
    """Of sorted values."""
    slot = np.searchsorted(values, value)
    return bool(slot < len(values) and values[slot] == value)


def ending_at(bounds: np.ndarray, end: int) -> np.ndarray:
    """The blocks that start before a position, with the last cut or stretched to it."""
    return np.append(bounds[: max(1, 2 * np.searchsorted(bounds[::2], end) - 1)], end)


def starting_at(bounds: np.ndarray, start: int) -> np.ndarray:
    return -ending_at(-bounds[::-1], -start)[::-1]


def near(values: np.ndarray, positions: np.ndarray, distance: int) -> np.ndarray:
    """Whether each position has one of the values within this distance."""
    values = np.sort(values)
    return values.searchsorted(positions - distance) < values.searchsorted(positions + distance, side="right")


def overlap_runs(starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """A number for each interval, from 0 along the axis, shared by those that overlap, directly or through others."""
    order, runs = np.argsort(starts), np.empty(len(starts), np.int64)
    runs[order] = np.cumsum(starts[order] >= np.append(-1, np.maximum.accumulate(ends[order])[:-1])) - 1
    return runs
