"""Splice sites a few bases from the one that a read was aligned to.

Both tiers favour annotated junctions, and would rather write a neighbouring site, such as the other one of a NAGNAG, as
an indel. Here the read alone decides. Whether the site is real is judged later, from all molecules.
"""

import numpy as np
import pyarrow as pa

from isoweave.align.cigar import INTRON, NEAR_JUNCTION, bounds_of, in_genome, in_read, net_at_intron, realign
from isoweave.dna import fill_masks, myers_step
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged
from isoweave.reference.genome import code_at
from isoweave.reference.sites import like_acceptor, like_donor
from isoweave.tables import column, with_columns, with_rows

SUSPECT_INDEL = 2  # net bases beside an intron
_SHIFTS = 3, 12  # bases
_WINDOW = 24  # bases of the read on each side that are compared
_SLACK = 8  # and further ones of the genome


@inner
def _edits(masks: np.ndarray, length: int, genome: np.ndarray, donor: int, acceptor: int) -> int:
    """Of a window of the read against the bases around a junction."""
    plus, minus, distance, best = -1, 0, length, length
    for i in range(-_WINDOW - _SLACK - _SHIFTS[1], _WINDOW + _SLACK + _SHIFTS[1]):
        code = code_at(genome, (donor if i < 0 else acceptor) + i)
        plus, minus, change = myers_step(plus, minus, masks[code & 3], length - 1)
        distance += change
        best = min(best, distance)
    return best


@inner
def _best_shift(
    window: np.ndarray, masks: np.ndarray, genome: np.ndarray, donor: int, acceptor: int, sign: int
) -> tuple[int, int]:
    """A junction that keeps more exon (`sign` 1) or less, if it saves two edits and half of its shift."""
    fill_masks(window, masks)
    edits = _edits(masks, len(window), genome, donor, acceptor)
    best, fewest = (donor, acceptor), edits
    for shift in range(_SHIFTS[0], _SHIFTS[1] + 1):
        for one, other in (donor + sign * shift, acceptor), (donor, acceptor - sign * shift):
            if like_donor(genome, one) if one != donor else like_acceptor(genome, other):
                found = _edits(masks, len(window), genome, one, other)
                if found < fewest and edits - found >= max(2, shift / 2):
                    best, fewest = (one, other), found
    return best


@kernel
def find_shifts(reads: Ragged, rows: np.ndarray, starts: np.ndarray, cigars: Ragged, genome: np.ndarray) -> np.ndarray:
    """Rows of an alignment, the number of one of its introns, and a better donor and acceptor for that."""
    found, masks, count = np.empty((len(cigars.values) // 2, 4), np.int64), np.empty(4, np.int64), 0
    for alignment, row in enumerate(rows):
        cigar = cigars.values[cigars.offsets[alignment] : cigars.offsets[alignment + 1]]
        place, position, intron = reads.offsets[row], starts[alignment], 0
        for i, operation in enumerate(cigar):
            kind, length = operation & 15, operation >> 4
            if kind == INTRON:
                net = net_at_intron(cigar, i)
                if abs(net) >= SUSPECT_INDEL and length > 4 * _SHIFTS[1]:
                    first, last = max(reads.offsets[row], place - _WINDOW), min(reads.offsets[row + 1], place + _WINDOW)
                    window, sign = reads.values[first:last], 1 if net > 0 else -1
                    donor, acceptor = _best_shift(window, masks, genome, position, position + length, sign)
                    found[count] = alignment, intron, donor, acceptor
                    count += acceptor - donor != length
                intron += 1
            place, position = place + length * in_read(kind), position + length * in_genome(kind)
    return found[:count]


def with_shifts(placements: pa.Table, reads: Ragged, genome: np.ndarray) -> pa.Table:
    rows, starts, cigars = (
        column(placements, "row"),
        column(placements, "start"),
        Ragged.from_arrow(placements["cigar"]),
    )
    moved: dict[int, np.ndarray] = {}
    for alignment, intron, *junction in find_shifts(reads, rows, starts, cigars, genome).tolist():
        bounds = moved.get(alignment, bounds_of(starts[alignment], cigars.row(alignment).copy())).copy()
        bounds[2 * intron + 1 : 2 * intron + 3] = junction
        if np.diff(bounds).min() > NEAR_JUNCTION:
            moved[alignment] = bounds
    fixed = [realign(reads.row(rows[i]), cigars.row(i), bounds, genome)[0] for i, bounds in moved.items()]
    return with_columns(placements, cigar=with_rows(placements["cigar"], list(moved), fixed))
