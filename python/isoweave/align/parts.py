"""Place the reads that the annotation does not explain. A *chimera* has several *parts*, which align far apart.

Its part next to the barcode is the droplet's own, and is the read's placement. Its *joins* are kept for the search for
fusions.
"""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from isoweave.align.breakpoints import find_join
from isoweave.align.cigar import PLACEMENTS, Placement, blocks_of, clipped
from isoweave.align.fits import Tolerance
from isoweave.align.general import DOUBTFUL, LONGEST_INTRON, USUAL_INTRON, AlignerFailed, best_places
from isoweave.align.halves import find_halves
from isoweave.align.tiny import with_tiny_blocks
from isoweave.align.trimming import edits_along, keep_stretch, places_of_introns, without_doubtful_ends
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged, frozen
from isoweave.reference.blocks import overlap
from isoweave.reference.index import Index
from isoweave.reference.sites import like_acceptor, like_donor
from isoweave.tables import column

_BOUNDS = pa.large_list(pa.int64())
# A row for each join of a read, from 5' to 3'. A side is *sure* if it fits one place alone, and its exon next to the
# join fits about as well as the rest of the read. `before` and `after` are the bases beyond the outermost parts.
JOINS = pa.schema(
    {"row": pa.int64(), "left": _BOUNDS, "right": _BOUNDS, "gap": pa.int64()}
    | {"left_sure": pa.bool_(), "right_sure": pa.bool_(), "before": pa.int64(), "after": pa.int64()}
)
READ_THROUGH = 200_000  # bases. A polymerase may run on that far, into the next gene.
_PLACEABLE = 40  # bases that are worth aligning alone
_OWN = 60  # and that are taken for the cDNA proper, if they lie next to the barcode
_MOST_PARTS = 3
_DIVERGED = 0.02  # edits for each base, beyond the read's own, that show another copy of a repeat

Part = list[Placement]  # the places that tie for it


def _without_strays(index: Index, calls: np.ndarray, place: Placement) -> Part:
    """An end that is doubtful stays if, aligned alone, it comes back to the same place."""
    sound = without_doubtful_ends(index, calls, place)
    ends = [(a, b) for a, b in ((place.first, sound.first), (sound.last, place.last)) if b > a]
    if not ends or any(b - a < _PLACEABLE for a, b in ends):
        return [sound]
    again = ([other.bounds for other in best_places(index, calls, *end)] for end in ends)
    return [place if all(len(found) == 1 and overlap(found[0], place.bounds) for found in again) else sound]


def _find_parts(index: Index, calls: np.ndarray, longest_intron: int) -> list[Part]:
    """In the order of the read."""
    parts: list[Part] = []
    stretches = [(0, len(calls))]
    while stretches and len(parts) < _MOST_PARTS:
        first, last = stretches.pop(0)
        if part := best_places(index, calls, first, last, longest_intron):
            part = [with_tiny_blocks(index, calls, place) for place in part]
            part = _without_strays(index, calls, part[0]) if len(part) == 1 else part
            parts.append(part)
            stretches += [(a, b) for a, b in ((first, part[0].first), (part[0].last, last)) if b - a >= _PLACEABLE]
    return sorted(parts, key=lambda part: part[0].first)


def _with_long_introns(index: Index, calls: np.ndarray) -> list[Part]:
    parts = _find_parts(index, calls, USUAL_INTRON)
    apart = (after[0].bounds[0] - before[0].bounds[-1] for before, after in pairwise(parts))
    doubtful = len(parts) == 1 and len(parts[0]) == 1 and parts[0][0].mapq < DOUBTFUL
    if doubtful or any(USUAL_INTRON // 2 < bases < LONGEST_INTRON for bases in apart):
        again = _find_parts(index, calls, LONGEST_INTRON)
        if again and max(part[0].score for part in again) >= max(part[0].score for part in parts):
            return again
    return parts


@inner
def _bridge(bounds: np.ndarray, loci: np.ndarray) -> int:
    """The number of the first intron that leads from one locus to another, or -1."""
    for i in range(1, len(bounds) - 1, 2):
        before, after = np.searchsorted(loci, bounds[i]), np.searchsorted(loci, bounds[i + 1], side="right")
        if before != after and before % 2 and after % 2:
            return i // 2
    return -1


@kernel
def _bridges(blocks: Ragged, loci: np.ndarray) -> np.ndarray:
    found = np.empty(len(blocks.offsets) - 1, np.int64)
    for row in range(len(found)):
        found[row] = _bridge(blocks.values[blocks.offsets[row] : blocks.offsets[row + 1]], loci)
    return found


def _split(index: Index, part: Part, length: int) -> tuple[list[Part], bool]:
    """A part cut wherever it leads from one locus to another; and whether it may be one transcript all the same."""
    intron = _bridge(part[0].bounds, index.models.loci) if len(part) == 1 else -1
    if intron < 0:
        return [part], True
    donor, acceptor = part[0].bounds[2 * intron + 1 : 2 * intron + 3].tolist()
    cut = places_of_introns(part[0].cigar)[intron]
    left, right = keep_stretch(part[0], part[0].first, cut, length), keep_stretch(part[0], cut, part[0].last, length)
    rest, whole = _split(index, [right], length)
    spliced = like_donor(index.genome, donor) and like_acceptor(index.genome, acceptor)
    return [[left], *rest], whole and spliced and acceptor - donor <= READ_THROUGH


def _sort_out(index: Index, calls: np.ndarray, found: list[Part], barcode_first: bool) -> tuple[Part, list[Part]]:
    """The droplet's own part, and all parts, of a read in which these were `found`."""
    candidates, parts = [], []
    for part in found:
        pieces, whole = _split(index, part, len(calls))
        candidates += [part] if whole else pieces
        parts += pieces
    if len(candidates) < 2:
        return candidates[0] if candidates else [], parts
    nearest = candidates[0 if barcode_first else -1]
    long_enough = nearest[0].last - nearest[0].first >= _OWN
    return nearest if long_enough else max(candidates, key=lambda part: part[0].score), parts


def _joins(index: Index, calls: np.ndarray, parts: list[Part]) -> list[tuple]:
    """Rows of JOINS, without the first column."""
    places = [part[0] for part in parts]
    edits = sum(edits_along(calls, place.cigar, place.bounds[0], index.genome) for place in places)
    usual = np.sum(edits) / sum(place.last - place.first for place in places)

    def sure(place: Placement, exon: int) -> bool:
        edges = [place.first, *places_of_introns(place.cigar), place.last]
        own = np.asarray(edits)[edges[:-1][exon] : edges[1:][exon]]
        return place.mapq >= DOUBTFUL and own.sum() <= (1.5 * usual + _DIVERGED) * len(own) + 1

    outer = places[0].first, len(calls) - places[-1].last
    return [
        (*find_join(index, calls, left, right), sure(left, -1), sure(right, 0), *outer)
        for left, right in pairwise(places)
    ]


def _table(rows: list[tuple], schema: pa.Schema) -> pa.Table:
    return pa.table(list(zip(*rows, strict=True)), schema=schema) if rows else schema.empty_table()


def align_anywhere(
    reads: Ragged, rows: np.ndarray, index: Index, tolerance: Tolerance, barcode_first: bool, joined: bool = True
) -> tuple[pa.Table, pa.Table, np.ndarray]:
    """The placements and joins of these rows, and the rows on which the aligner itself failed."""
    placements, joins, failed = [], [], []
    halves = find_halves(reads, rows, index, tolerance)
    for row in rows.tolist():
        try:
            found = [[half] for half in halves.get(row, ())] or _with_long_introns(index, reads.row(row))
        except AlignerFailed:
            failed.append(row)
            continue
        own, parts = _sort_out(index, reads.row(row), found, barcode_first)
        placements += [(row, place.bounds[0], place.cigar, place.score, place.mapq) for place in own]
        if joined and len(parts) > 1:
            joins += [(row, *join) for join in _joins(index, reads.row(row), parts)]
    return _table(placements, PLACEMENTS), _table(joins, JOINS), np.array(failed, np.int64)


def in_one_part(given: pa.Table, reads: Ragged, index: Index) -> pa.Table:
    """Without the placements of reads that may be chimeras, which have to be aligned anew."""
    cigars, rows = Ragged.from_arrow(given["cigar"]), column(given, "row")
    blocks = blocks_of(column(given, "start"), cigars)
    kept = _bridges(Ragged(*map(frozen, blocks)), index.models.loci) < 0
    before, after = clipped(cigars.firsts()), clipped(cigars.lasts())
    for i in np.flatnonzero(np.maximum(before, after) >= _PLACEABLE):
        calls = reads.row(rows[i])
        clips = (0, int(before[i])), (len(calls) - int(after[i]), len(calls))
        try:
            kept[i] &= not any(best_places(index, calls, a, b) for a, b in clips if b - a >= _PLACEABLE)
        except AlignerFailed:
            continue
    return given.filter(kept)
