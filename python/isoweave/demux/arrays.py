"""Arrays (MAS-seq, Kinnex): cDNAs joined in a row, with adapters between them that come in a fixed order.

The HMM has already cut the read into *elements*. Here the array adapter on each side of an element is named.
"""

import numpy as np
import pyarrow as pa

from isoweave.demux.layout import array_adapters, arrays
from isoweave.dna import encode, fill_masks, myers_step, reverse_complement
from isoweave.fates import PENDING, Fate
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged, run_offsets
from isoweave.tables import column, with_columns

ARRAY_COLUMNS = "element_start", "element_end", "left_adapter", "right_adapter"
_REACH = 28  # bases on each side of an element's edge in which its array adapter lies
_MOST_EDITS = 3
_SURE = 1  # edits with which an adapter may prove an element misordered; more happen by chance
_LEAST_SHARE = 0.3  # of elements between two adapters that follow each other, in a library of arrays


@inner
def nearest_adapter(window: np.ndarray, masks: np.ndarray, lengths: np.ndarray) -> tuple[int, int, int]:
    """The pattern that lies in a window with the fewest edits (-1 if none does), those edits, and where it ends."""
    best, fewest, end = -1, _MOST_EDITS + 1, 0
    for pattern in range(len(masks)):
        plus, minus, distance = -1, 0, lengths[pattern]
        for position in range(len(window)):
            plus, minus, change = myers_step(
                plus, minus, masks[pattern, np.uint64(window[position] & 3)], lengths[pattern] - 1
            )
            distance += change
            if distance < fewest:
                best, fewest, end = pattern, distance, position + 1
        if fewest <= _SURE:
            break
    return best, fewest, end


@kernel
def _name_sides(
    reads: Ragged, rows: np.ndarray, edges: np.ndarray, masks: np.ndarray, lengths: np.ndarray
) -> np.ndarray:
    """[pattern, edits or the element's edge; element; left or right]"""
    found = np.empty((3, len(rows), 2), np.int64)
    for i, row in enumerate(rows):
        read = reads.values[reads.offsets[row] : reads.offsets[row + 1]]
        for side in range(2):
            first = max(0, edges[i, side] - _REACH)
            pattern, edits, end = nearest_adapter(read[first : edges[i, side] + _REACH], masks, lengths)
            edge = edges[i, side] if pattern < 0 else max(0, first + end - side * lengths[pattern])
            found[0, i, side], found[1, i, side], found[2, i, side] = pattern, edits, edge
    return found


def _sides(reads: pa.Table, cdnas: pa.Table, names: list[str]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """As `_name_sides`. The patterns are the adapters, then their reverse complements in reverse order, so that an
    element is in order if its right pattern is the one after its left."""
    patterns = [encode(array_adapters()[name]) for name in names]
    patterns += [reverse_complement(codes) for codes in reversed(patterns)]
    masks = np.empty((len(patterns), 4), np.int64)
    for codes, own in zip(patterns, masks, strict=True):
        fill_masks(codes, own)
    edges = np.column_stack([column(cdnas, "outer_start"), column(cdnas, "outer_end")])
    return tuple(
        _name_sides(
            Ragged.from_arrow(reads["calls"]), column(cdnas, "row"), edges, masks, np.array(list(map(len, patterns)))
        )
    )


def _in_order(patterns: np.ndarray, count: int) -> np.ndarray:
    return (patterns[:, 0] >= 0) & (patterns[:, 1] == patterns[:, 0] + 1) & (patterns[:, 1] != count)


def array_votes(reads: pa.Table, cdnas: pa.Table) -> dict[str, int]:
    """For each array that the reads could be, the elements that it finds in order."""
    votes = {name: int(_in_order(_sides(reads, cdnas, order)[0], len(order)).sum()) for name, order in arrays().items()}
    return {name: count for name, count in votes.items() if count >= max(2, _LEAST_SHARE * len(cdnas))}


def check_order(reads: pa.Table, cdnas: pa.Table, array: str) -> pa.Table:
    """Add ARRAY_COLUMNS, with adapters as their places in the array.

    An element between two that do not follow each other may be two cDNAs joined, so it is set aside. The rest of its
    read is kept.
    """
    count = len(arrays()[array])
    patterns, edits, edges = _sides(reads, cdnas, arrays()[array])
    fate, clean = column(cdnas, "fate"), column(cdnas, "clean_barcode")
    misordered = (fate == PENDING) & (edits <= _SURE).all(axis=1) & ~_in_order(patterns, count)
    fate[misordered], clean[misordered] = Fate.MISORDERED, -1
    adapters = np.where(patterns < count, patterns, 2 * count - 1 - patterns).astype(np.int8)
    new = dict(zip(ARRAY_COLUMNS, [*edges.T.astype(np.int32), *adapters.T], strict=True))
    return with_columns(cdnas, fate=fate, clean_barcode=clean, **new)


def tally_arrays(ledger: pa.Table, array: str) -> tuple[np.ndarray, np.ndarray]:
    """Elements by their left and right adapter (the last row and column are for none), and reads by their elements."""
    size = len(arrays()[array]) + 1
    left, right = (column(ledger, name).astype(np.int64) % size for name in ARRAY_COLUMNS[2:])
    lengths = np.minimum(np.diff(run_offsets(column(ledger, "row"))), 2 * size - 1)
    return np.bincount(left * size + right, minlength=size**2).reshape(size, size), np.bincount(
        lengths, minlength=2 * size
    )
