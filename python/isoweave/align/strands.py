"""What can be told of a read before it is placed: its locus, and on which strand it reads like RNA."""

from contextlib import suppress

import numpy as np
import pyarrow as pa

from isoweave.align.arms import hit_position
from isoweave.align.general import AlignerFailed, best_places, reads_backwards
from isoweave.dna import follow_poly
from isoweave.jit import kernel
from isoweave.ragged import Ragged
from isoweave.reference.index import Index
from isoweave.reference.seeds import MOST_PLACES, Seeds, find_hits
from isoweave.tables import column, with_columns

_FEWEST_HITS = 3  # that are no chance
_STRETCH = 1 << 20  # bases
_T, _TAIL = 3, 10  # the code of T, and the bases of the shortest poly(A) tail


@kernel
def best_loci(reads: Ragged, seeds: Seeds, loci: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first locus with most of each read's hits (0 if it has none), and the number of those."""
    count = len(reads.offsets) - 1
    longest = max(1, np.diff(reads.offsets).max()) if count else 1
    words, found = np.empty((4, longest), np.int64), np.empty(MOST_PLACES * longest, np.int64)
    best, most = np.zeros(count, np.int64), np.zeros(count, np.int64)
    for row in range(count):
        hits = np.sort(
            found[
                : find_hits(
                    reads.values[reads.offsets[row] : reads.offsets[row + 1]] & np.uint8(3), seeds, words, found
                )
            ]
        )
        edge = run = 0
        for hit in hits:
            if hit_position(hit) >= loci[edge]:
                edge, run = int(np.searchsorted(loci, hit_position(hit), side="right")), 0
            run += 1
            if run > most[row]:
                best[row], most[row] = edge // 2, run
    return best, most


def neighbourhoods(reads: Ragged, rows: np.ndarray, index: Index) -> np.ndarray:
    """A number that the copies of a molecule share: their locus or, for those of these rows that are outside the
    annotation, the stretch of the genome in which they end."""
    found, hits = best_loci(reads, index.seeds, index.models.loci)
    for row in rows[hits[rows] < _FEWEST_HITS]:
        with suppress(AlignerFailed):
            places = best_places(index, reads.row(row), 0, len(reads.row(row)))
            found[row] = min((place.bounds[-1] // _STRETCH for place in places), default=0)
    return found


@kernel
def _flipped(reads: Ragged, rows: np.ndarray) -> Ragged:
    offsets, values = reads.offsets - reads.offsets[0], reads.values[reads.offsets[0] : reads.offsets[-1]].copy()
    for row in rows:
        values[offsets[row] : offsets[row + 1]] = values[offsets[row] : offsets[row + 1]][::-1] ^ np.uint8(3)
    return Ragged(values, offsets)


def _backwards(index: Index, calls: np.ndarray) -> bool:
    """Of a read outside the annotation: by its poly(A) tail if it has one, or else by its splice motifs."""
    forward, backward = (follow_poly(calls, from_start, 0, _T) for from_start in (False, True))
    if abs(forward - backward) >= _TAIL:
        return backward > forward
    with suppress(AlignerFailed):
        return reads_backwards(index, calls)
    return False


def orient(cdnas: pa.Table, index: Index, outside: bool = True) -> pa.Table:
    """Turn each cDNA that is not `oriented` to the strand with more hits in one gene, and say which were `flipped`.

    Those `outside` the annotation may need the last tier of the aligner."""
    rows, flipped = np.flatnonzero(~column(cdnas, "oriented")), np.zeros(len(cdnas), bool)
    if not len(rows):
        return with_columns(cdnas, flipped=flipped)
    given = Ragged.from_arrow(cdnas["calls"].take(rows))
    strands = given, Ragged.from_arrow(_flipped(given, np.arange(len(rows))).to_binary())
    forward, backward = (best_loci(strand, index.seeds, index.models.loci)[1] for strand in strands)
    flipped[rows] = backward > forward
    for row in np.flatnonzero(np.maximum(forward, backward) < _FEWEST_HITS * outside):
        flipped[rows[row]] = _backwards(index, given.row(row))
    calls = _flipped(Ragged.from_arrow(cdnas["calls"]), np.flatnonzero(flipped))
    return with_columns(cdnas, flipped=flipped, calls=calls.to_binary())
