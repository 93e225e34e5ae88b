"""Align the further copies of a molecule along the introns that the last tier found in one of them."""

import numpy as np
import pyarrow as pa

from isoweave.align.cigar import INTRON, PLACEMENTS, blocks_of, net_at_intron
from isoweave.align.fits import Tolerance, acceptable, fit_read, load_read, new_work
from isoweave.align.general import DOUBTFUL
from isoweave.align.shifts import SUSPECT_INDEL
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged, frozen, run_offsets
from isoweave.reference.genome import spliced
from isoweave.reference.seeds import HIT_SHIFT, sample_words
from isoweave.tables import column

_TRIES = 16  # seeds from the middle of a read, one of which has to be in the other copy's exons


def first_copies(reads: Ragged, rows: np.ndarray, tags: np.ndarray) -> np.ndarray:
    """For each of these rows, the one with its tag that has the most bases of the best quality."""
    own = Ragged.from_arrow(reads.to_binary().take(rows))
    order = np.lexsort((-np.add.reduceat(own.values, own.offsets[:-1], dtype=np.int64), tags[rows]))
    runs, firsts = Ragged(rows[order], run_offsets(tags[rows][order])), np.empty_like(rows)
    firsts[order] = runs.firsts()[runs.owners()]
    return firsts


@inner
def _shared_seed(keys: np.ndarray, middles: np.ndarray, counts: tuple[int, int], bounds: np.ndarray) -> int:
    """The hit of a seed of the read (row 0) that is once in the joined blocks (row 1), or -1."""
    first = max(0, (counts[0] - _TRIES) // 2)
    for own in range(first, min(counts[0], first + _TRIES)):
        found = place = 0
        for other in range(counts[1]):
            if keys[0, own] == keys[1, other]:
                found, place = found + 1, middles[1, other]
        for block in range(0, len(bounds) * (found == 1), 2):
            if bounds[block] + place < bounds[block + 1]:
                return bounds[block] + place << HIT_SHIFT | middles[0, own] << 1
            place -= bounds[block + 1] - bounds[block]
    return -1


@inner
def _has_suspect_intron(cigar: np.ndarray) -> bool:
    suspect = False
    for i in range(len(cigar)):
        suspect |= cigar[i] & 15 == INTRON and abs(net_at_intron(cigar, i)) >= SUSPECT_INDEL
    return suspect


@kernel
def _align(reads: Ragged, guides: Ragged, genome: np.ndarray, tolerance: Tolerance) -> tuple[np.ndarray, Ragged]:
    """The start and score of each read, and its CIGAR, which is empty if it does not fit its guide."""
    work, count = new_work(reads), len(reads.offsets) - 1
    table, offsets = np.zeros((2, count), np.int64), np.zeros(count + 1, np.int64)
    cigars, hits = np.empty(work.arms.size, np.int32), np.empty(1, np.int64)
    for row in range(count):
        read = reads.values[reads.offsets[row] : reads.offsets[row + 1]]
        load_read(read, work)
        codes, bounds = work.codes[0, : len(read)], guides.values[guides.offsets[row] : guides.offsets[row + 1]]
        template = spliced(genome, bounds)
        words = np.empty((2, 2, max(len(codes), len(template))), np.int64)
        counts = sample_words(codes, words[0, 0], words[1, 0]), sample_words(template, words[0, 1], words[1, 1])
        hits[0], offsets[row + 1] = _shared_seed(words[0], words[1], counts, bounds), offsets[row]
        if hits[0] >= 0:
            if offsets[row] + work.arms.size > len(cigars):
                cigars = np.concatenate((cigars, cigars))
            cigar = cigars[offsets[row] :]
            fit = fit_read(
                len(read), hits, 0, genome, bounds, guides.offsets[row : row + 2] - guides.offsets[row], work, cigar
            )
            if acceptable(fit, tolerance) and not _has_suspect_intron(cigar[: fit.operations]):
                table[0, row], table[1, row], offsets[row + 1] = fit.start, fit.score, offsets[row] + fit.operations
    return table, Ragged(cigars[: offsets[-1]], offsets)


def align_copies(
    reads: Ragged, rows: np.ndarray, firsts: np.ndarray, placed: pa.Table, genome: np.ndarray, tolerance: Tolerance
) -> pa.Table:
    """The placements of those of these rows that bear out the one place that their `firsts` have in `placed`.

    A copy with an indel beside an intron may know better, and is left to be aligned on its own."""
    placed = placed.filter(column(placed, "mapq") >= DOUBTFUL)
    guided = np.isin(firsts, column(placed, "row"))
    rows, placed = rows[guided], placed.take(column(placed, "row").searchsorted(firsts[guided]))
    guides = Ragged(*map(frozen, blocks_of(column(placed, "start"), Ragged.from_arrow(placed["cigar"]))))
    (start, score), cigars = _align(Ragged.from_arrow(reads.to_binary().take(rows)), guides, genome, tolerance)
    return pa.table([rows, start, cigars.to_list(), score, placed["mapq"]], schema=PLACEMENTS).filter(
        cigars.lengths() > 0
    )
