"""The first tier: align reads along annotated introns, or along the plain genome inside a gene.

A read is accepted only if it is explained from end to end with no more errors than its qualities predict. Whatever
else it may be (a new isoform, an unannotated paralogue, a chimera) is left to the general aligner.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from isoweave.align.arms import Scratch, align_arm, hit_place, hit_position, new_scratch
from isoweave.align.cigar import CLIP, EDIT_COST, NEAR_JUNCTION, PLACEMENTS, UNIQUE, push
from isoweave.align.wavefront import READ_STOP
from isoweave.dna import ERROR_CHANCE
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged
from isoweave.reference.genome import mirror_of
from isoweave.reference.index import Index
from isoweave.reference.models import Models
from isoweave.reference.seeds import MOST_PLACES, Seeds, find_hits

LONGEST_CLIP = 20  # bases: what is left of an adapter, and too few for any aligner to place
_UNKNOWN_BASE = 5  # N in a read, which must not match N in the genome
_RIVAL_SHARE = 0.6  # of the best locus's hits, that another needs to be aligned too
_VARIANTS = 0.002  # differences from the reference for each base: twice a human's
_ERROR_UNITS = np.round(ERROR_CHANCE[np.arange(256) >> 2].clip(max=0.75) * 2**16).astype(np.int32)


class Tolerance(NamedTuple):
    """For each error that a library's base qualities predict, how many its reads have."""

    edits: float
    confident_mismatches: float
    in_part: bool = False  # one end of the read may be left over
    clip: int = LONGEST_CLIP  # bases that an end may leave, unless they look like an exon


ANYTHING = Tolerance(1e9, 1e9)


class Fit(NamedTuple):
    start: int
    score: int
    sound: bool  # long enough, with no indel that may be splicing
    before: int  # the bases that it leaves at each end, a poly(A) tail aside
    after: int
    at_site: bool  # a long clip begins at a splice site, and so is likely an exon
    bases: int
    edits: int
    confident_mismatches: int
    predicted_errors: float
    operations: int


class _Work(NamedTuple):
    codes: np.ndarray  # [strand]
    calls: np.ndarray  # [strand]
    arms: np.ndarray  # a CIGAR for each
    scratch: Scratch


@inner
def _load(read: np.ndarray, work: _Work) -> None:
    forward, backward, calls, reversed_calls = work.codes[0], work.codes[1], work.calls[0], work.calls[1]
    for i in range(len(read)):
        calls[i] = read[i]
        forward[i] = read[i] & 3 if read[i] > 3 else _UNKNOWN_BASE
    for i in range(len(read)):
        reversed_calls[i] = read[np.uint64(len(read) - 1 - i)]
    for i in range(len(read)):
        backward[i] = reversed_calls[i] & 3 ^ 3 if reversed_calls[i] > 3 else _UNKNOWN_BASE
    forward[len(read)] = backward[len(read)] = READ_STOP


@inner
def _beyond_poly_a(clip: np.ndarray) -> int:
    """The bases of a 3' clip, or none if it is a poly(A) tail."""
    others = 0
    for call in clip:
        others += call & 3 != 0
    return 0 if 5 * others <= len(clip) else len(clip)


@inner
def _at_site(position: int, side: int, exons: np.ndarray, offsets: np.ndarray) -> bool:
    """Whether one of these models has an acceptor (`side` 0) or a donor near here."""
    for model in range(len(offsets) - 1):
        for i in range(offsets[model] + 2 - side, offsets[model + 1] - 1, 2):
            if abs(exons[i] - position) <= NEAR_JUNCTION:
                return True
    return False


@inner
def _fit(
    length: int,
    hits: np.ndarray,
    pivot: int,
    genome: np.ndarray,
    exons: np.ndarray,
    offsets: np.ndarray,
    work: _Work,
    cigar: np.ndarray,
) -> Fit:
    place, scratch = hit_place(hits[pivot]), work.scratch
    codes, calls = work.codes[1, length - place : length + 1], work.calls[1, length - place : length]
    left = align_arm(codes, calls, hits, pivot, True, genome, exons, offsets, scratch, work.arms[0])
    codes, calls = work.codes[0, place : length + 1], work.calls[0, place:length]
    right = align_arm(codes, calls, hits, pivot, False, genome, exons, offsets, scratch, work.arms[1])
    first, last = place - left.read_bases, place + right.read_bases
    count = push(cigar, 0, CLIP, first)
    for operation in work.arms[0, : left.operations][::-1]:
        count = push(cigar, count, operation & 15, operation >> 4)
    for operation in work.arms[1, : right.operations]:
        count = push(cigar, count, operation & 15, operation >> 4)
    count = push(cigar, count, CLIP, length - last)
    predicted = 0
    for call in work.calls[0, first:last]:
        predicted += _ERROR_UNITS[call]
    edits, start = left.edits + right.edits, mirror_of(genome) - left.end
    after = _beyond_poly_a(work.calls[0, last:length])
    return Fit(
        start,
        last - first - EDIT_COST * edits,
        last - first > 2 * LONGEST_CLIP and not (left.shifted or right.shifted),
        first,
        after,
        (first > LONGEST_CLIP and _at_site(start, 0, exons, offsets))
        or (after > LONGEST_CLIP and _at_site(right.end, 1, exons, offsets)),
        last - first,
        edits,
        left.confident_mismatches + right.confident_mismatches,
        predicted / 2**16,
        count,
    )


@inner
def _acceptable(fit: Fit, tolerance: Tolerance) -> bool:
    """Edits come in bursts, so they are allowed a wider spread than single mismatches."""
    edits = tolerance.edits * fit.predicted_errors + _VARIANTS * fit.bases
    mismatches = tolerance.confident_mismatches * fit.predicted_errors + _VARIANTS * fit.bases
    clip = LONGEST_CLIP if fit.at_site else max(LONGEST_CLIP, min(tolerance.clip, fit.bases // 3))
    return (
        fit.sound
        and int(fit.before > clip) + int(fit.after > clip) <= tolerance.in_part
        and fit.edits <= 1.15 * edits + 3.5 * np.sqrt(edits) + 2
        and fit.confident_mismatches <= mismatches + 3 * np.sqrt(mismatches) + 1
    )


@inner
def _sort_few(hits: np.ndarray) -> bool:
    """Insertion sort, since hits are nearly in order. Gives up, and says so, when they are not."""
    moves = 0
    for i in range(1, len(hits)):
        hit, slot = hits[i], i
        while slot and hits[slot - 1] > hit:
            hits[slot] = hits[slot - 1]
            slot -= 1
        hits[slot] = hit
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
def _align(
    reads: Ragged, genome: np.ndarray, models: Models, seeds: Seeds, tolerance: Tolerance
) -> tuple[np.ndarray, np.ndarray]:
    """A row of numbers for each placement, and all their CIGARs end to end."""
    longest = max(1, np.diff(reads.offsets).max()) if len(reads.offsets) > 1 else 1
    scratch = new_scratch(longest)
    room = len(scratch.plain) + scratch.paths.shape[1]
    work = _Work(
        np.empty((2, longest + 1), np.uint8), np.empty((2, longest), np.uint8), np.empty((2, room), np.int32), scratch
    )
    words, found = np.empty((4, longest), np.int64), np.empty(MOST_PLACES * longest, np.int64)
    groups = np.empty((len(found) // 2, 4), np.int64)
    table, cigars = np.empty((len(reads.offsets), 7)), np.empty(64 * len(reads.offsets), np.int32)
    rows = written = 0
    for number in range(len(reads.offsets) - 1):
        read = reads.values[reads.offsets[number] : reads.offsets[number + 1]]
        _load(read, work)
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
                if written + 2 * room > len(cigars):
                    cigars = np.concatenate((cigars, np.empty(len(cigars) + 2 * room, np.int32)))
                if rows == len(table):
                    table = np.concatenate((table, table))
                fit = _fit(len(read), own, pivot, genome, models.exons, offsets, work, cigars[written:])
                if fit.score >= best + EDIT_COST:  # places less than an edit apart are ties
                    for i in range(fit.operations):
                        cigars[first_written + i] = cigars[written + i]
                    rows, written = first_row, first_written
                best = max(best, fit.score)
                if fit.score > best - EDIT_COST and _acceptable(fit, tolerance):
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


def calibrate(probe: Ragged, index: Index) -> Tolerance:
    """Learn from a sample of reads how far their qualities can be believed."""
    table, _ = _align(probe, index.genome, index.models, index.seeds, ANYTHING)
    if len(table) < 30:
        return Tolerance(1.0, 0.05)
    edits, mismatches, predicted = table[:, 4:].T
    # The worst tenth may be reads of paralogues, which are what the tolerance is to keep out.
    usual = mismatches / predicted <= np.quantile(mismatches / predicted, 0.9)
    return Tolerance(float(np.median(edits / predicted)), float(mismatches[usual].sum() / predicted[usual].sum()))


def align_annotated(reads: Ragged, index: Index, tolerance: Tolerance) -> pa.Table:
    """The placements of the reads that this tier accepts."""
    table, cigars = _align(reads, index.genome, index.models, index.seeds, tolerance)
    row, start, score, operations = table[:, :4].T.astype(np.int64, order="C")
    mapq = np.where(np.bincount(row)[row] == 1, UNIQUE, 0).astype(np.uint8)
    return pa.table([row, start, Ragged.from_lengths(cigars, operations).to_list(), score, mapq], schema=PLACEMENTS)
