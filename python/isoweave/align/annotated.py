"""The first tier: align reads along annotated introns, or along the plain genome inside a gene."""

import numpy as np
import pyarrow as pa

from isoweave.align.arms import hit_place, hit_position
from isoweave.align.cigar import EDIT_COST, PLACEMENTS, UNIQUE
from isoweave.align.fits import ANYTHING, Tolerance, acceptable, fit_read, load_read, new_work
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged
from isoweave.reference.index import Index
from isoweave.reference.models import Models
from isoweave.reference.seeds import MOST_PLACES, Seeds, find_hits
from isoweave.vectors import prefetch

_RIVAL_SHARE = 0.6  # of the best locus's hits, that another needs to be aligned too
_GLIMPSE = 72  # bases, which nearly always hold a seed without an error


@inner
def _sort_few(hits: np.ndarray) -> bool:
    """Insertion sort, since hits are nearly in order. Gives up, and says so, when they are not."""
    moves = 0
    for i in range(1, len(hits)):
        hit, slot = hits[i], i
        while slot and hits[np.uint64(slot - 1)] > hit:
            hits[np.uint64(slot)] = hits[np.uint64(slot - 1)]
            slot -= 1
        hits[np.uint64(slot)] = hit
        moves += i - slot
        if moves > 40 * len(hits):
            return False
    return True


@inner
def _group_by_locus(hits: np.ndarray, loci: np.ndarray, groups: np.ndarray) -> int:
    """Write the locus, first hit and past-the-last hit of each locus worth aligning to, and return their number."""
    count = first = most = most_sparse = 0
    while first < len(hits) - 1:
        last, sparse = first + 1, hits[first] & 1
        if hit_position(hits[last]) - hit_position(hits[first]) < 2_500_000:  # spares lone hits the search
            edge = np.searchsorted(loci, hit_position(hits[first]), side="right")
            while last < len(hits) and hit_position(hits[last]) < loci[edge]:
                last, sparse = last + 1, sparse + (hits[last] & 1)
            if last - first > 1:
                groups[count, 0], groups[count, 1], groups[count, 2], groups[count, 3] = edge // 2, first, last, sparse
                count, most, most_sparse = count + 1, max(most, last - first), max(most_sparse, sparse)
        first = last
    kept = 0
    for i in range(count):
        # An intron has only sparse seeds, so it competes on those.
        if groups[i, 2] - groups[i, 1] >= _RIVAL_SHARE * most or groups[i, 3] >= max(2, _RIVAL_SHARE * most_sparse):
            for field in range(3):
                groups[kept, field] = groups[i, field]
            kept += 1
    return kept


@inner
def _pivot_place(hits: np.ndarray) -> int:
    """The read place of a hit near the middle, if possible one that lines up with the next."""
    middle = (len(hits) - 1) // 2
    for step in range(len(hits) - 1):
        i = middle + (step + 1) // 2 * (1 if step % 2 else -1)
        if 0 <= i < len(hits) - 1:
            apart = hit_place(hits[i + 1]) - hit_place(hits[i])
            if apart > 0 and abs(hit_position(hits[i + 1]) - hit_position(hits[i]) - apart) <= apart // 12:
                return hit_place(hits[i])
    return hit_place(hits[middle])


@kernel
def _glimpse(reads: Ragged, seeds: Seeds) -> np.ndarray:
    """A hit from the middle of each read, or 0."""
    codes, words = np.empty(_GLIMPSE, np.uint8), np.empty((4, _GLIMPSE), np.int64)
    hits = np.zeros(len(reads.offsets) - 1, np.int64)
    for row in range(len(hits)):
        if reads.offsets[row + 1] - reads.offsets[row] >= _GLIMPSE:
            first = (reads.offsets[row] + reads.offsets[row + 1] - _GLIMPSE) // 2
            for i in range(_GLIMPSE):
                codes[i] = reads.values[np.uint64(first + i)] & 3
            if not find_hits(codes, seeds, words, hits[row : row + 1]):
                hits[row] = 0
    return hits


@kernel
def _align(
    reads: Ragged, order: np.ndarray, genome: np.ndarray, models: Models, seeds: Seeds, tolerance: Tolerance
) -> tuple[np.ndarray, np.ndarray]:
    """A row of numbers for each placement, and all their CIGARs end to end. Reads are taken in this `order`."""
    work = new_work(reads)
    longest, room = work.calls.shape[1], work.arms.size
    words, found = np.empty((4, longest), np.int64), np.empty(MOST_PLACES * longest, np.int64)
    groups = np.empty((len(found) // 2, 4), np.int64)
    table, cigars = np.empty((len(reads.offsets), 7)), np.empty(64 * len(reads.offsets), np.int32)
    rows = written = 0
    for at, number in enumerate(order):
        ahead = order[min(at + 1, len(order) - 1)]
        for place in range(reads.offsets[ahead], reads.offsets[ahead + 1], 64):
            prefetch(reads.values, place)
        read = reads.values[reads.offsets[number] : reads.offsets[number + 1]]
        load_read(read, work)
        hits = found[: find_hits(work.codes[0, : len(read)], seeds, words, found)]
        if not _sort_few(hits):
            hits.sort()
        first_row, first_written, best, tried = rows, written, 0, 0
        for locus, first, last, _ in groups[: _group_by_locus(hits, models.loci, groups)]:
            own, bodies = hits[first:last], models.locus_bodies
            offsets = models.exon_offsets[models.body_models[bodies[locus]] : models.body_models[bodies[locus + 1]] + 1]
            place = _pivot_place(own)
            for pivot in range(len(own)):  # tandem copies give one seed several hits in a locus
                tried += hit_place(own[pivot]) == place
                if hit_place(own[pivot]) != place or tried > 2 * MOST_PLACES:
                    continue
                if written + room > len(cigars):
                    cigars = np.concatenate((cigars, np.empty(len(cigars) + room, np.int32)))
                if rows == len(table):
                    table = np.concatenate((table, table))
                fit = fit_read(len(read), own, pivot, genome, models.exons, offsets, work, cigars[written:])
                if fit.score >= best + EDIT_COST:  # places less than an edit apart are ties
                    for i in range(fit.operations):
                        cigars[first_written + i] = cigars[written + i]
                    rows, written = first_row, first_written
                best = max(best, fit.score)
                if fit.score > best - EDIT_COST and acceptable(fit, tolerance):
                    table[rows] = (
                        float(number),
                        float(fit.start),
                        float(fit.score),
                        float(fit.operations),
                        float(fit.edits),
                        float(fit.confident_mismatches),
                        fit.predicted_errors,
                    )
                    rows, written = rows + 1, written + fit.operations
        if tried > 2 * MOST_PLACES:
            rows, written = first_row, first_written
    return table[:rows], cigars[:written]


def _align_by_locus(reads: Ragged, index: Index, tolerance: Tolerance) -> tuple[np.ndarray, np.ndarray]:
    """Neighbours are taken in a row, so that their seeds and exons are still in the processor's cache."""
    order = np.argsort(_glimpse(reads, index.seeds))
    return _align(reads, order, index.genome, index.models, index.seeds, tolerance)


def calibrate(probe: Ragged, index: Index) -> Tolerance:
    """Learn from a sample of reads how far their qualities can be believed."""
    table, _ = _align_by_locus(probe, index, ANYTHING)
    if len(table) < 30:
        return Tolerance(1.0, 0.05)
    edits, mismatches, predicted = table[:, 4:].T
    # The worst tenth may be reads of paralogues, which are what the tolerance is to keep out.
    usual = mismatches / predicted <= np.quantile(mismatches / predicted, 0.9)
    return Tolerance(float(np.median(edits / predicted)), float(mismatches[usual].sum() / predicted[usual].sum()))


def align_annotated(reads: Ragged, index: Index, tolerance: Tolerance) -> pa.Table:
    """The placements of the reads that this tier accepts."""
    table, cigars = _align_by_locus(reads, index, tolerance)
    row, start, score, operations = table[:, :4].T.astype(np.int64, order="C")
    mapq = np.where(np.bincount(row)[row] == 1, UNIQUE, 0).astype(np.uint8)
    columns = [row, start, Ragged.from_lengths(cigars, operations).to_list(), score, mapq]
    return pa.table(columns, schema=PLACEMENTS).take(np.argsort(row, kind="stable"))
