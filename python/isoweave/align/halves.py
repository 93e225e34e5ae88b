"""Chimeras of two annotated RNAs, placed by the first tier. spearfish takes about a millisecond over each."""

import numpy as np
import pyarrow as pa

from isoweave.align.annotated import align_annotated
from isoweave.align.cigar import UNIQUE, Placement, clipped, trimmed
from isoweave.align.fits import Tolerance
from isoweave.align.general import LONGEST_INTRON
from isoweave.ragged import Ragged
from isoweave.reference.index import Index
from isoweave.tables import column


def _unique(calls: pa.Array, index: Index, tolerance: Tolerance) -> tuple[np.ndarray, pa.Table]:
    found = align_annotated(Ragged.from_arrow(calls), index, tolerance)
    found = found.filter(column(found, "mapq") == UNIQUE)
    return column(found, "row"), found


def _place(found: dict, skipped: int, length: int) -> Placement:
    return Placement(
        *trimmed(found["start"], np.array(found["cigar"], np.int32), skipped, length), found["score"], UNIQUE
    )


def find_halves(reads: Ragged, rows: np.ndarray, index: Index, tolerance: Tolerance) -> dict[int, list[Placement]]:
    """The two parts of each of these reads that has just two, too far apart for an intron."""
    kept, ones = _unique(reads.to_binary().take(rows), index, tolerance._replace(in_part=True))
    cigars, rows, lengths = Ragged.from_arrow(ones["cigar"]), rows[kept], reads.lengths()[rows[kept]]
    before, after = clipped(cigars.firsts()), clipped(cigars.lasts())
    first, last = np.where(before > after, 0, lengths - after), np.where(before > after, before, lengths)
    rests = (reads.row(row)[a:b].tobytes() for row, a, b in zip(rows, first, last, strict=True))
    kept, others = _unique(pa.array(rests, pa.large_binary()), index, tolerance)
    found = {}
    for i, one, other in zip(kept.tolist(), ones.take(kept).to_pylist(), others.to_pylist(), strict=True):
        if abs(one["start"] - other["start"]) > LONGEST_INTRON:
            halves = _place(one, 0, int(lengths[i])), _place(other, int(first[i]), int(lengths[i]))
            found[int(rows[i])] = sorted(halves, key=lambda place: place.first)
    return found
