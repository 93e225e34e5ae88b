"""Align a read along given introns, and judge the fit.

A read is accepted only if it is explained from end to end with no more errors than its qualities predict. Whatever
else it may be (a new isoform, an unannotated paralogue, a chimera) is left to the general aligner.
"""

from typing import NamedTuple

import numpy as np

from isoweave.align.arms import Scratch, align_arm, hit_place, new_scratch
from isoweave.align.cigar import CLIP, EDIT_COST, NEAR_JUNCTION, push
from isoweave.align.wavefront import READ_STOP
from isoweave.dna import ERROR_CHANCE
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged
from isoweave.reference.genome import mirror_of
from isoweave.vectors import COMPARED

LONGEST_CLIP = 20  # bases: what is left of an adapter, and too few for any aligner to place
_UNKNOWN_BASE = 5  # N in a read, which must not match N in the genome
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


class Work(NamedTuple):
    codes: np.ndarray  # [strand]
    calls: np.ndarray  # [strand]
    arms: np.ndarray  # a CIGAR for each
    scratch: Scratch


@kernel
def new_work(reads: Ragged) -> Work:
    """For any of these reads."""
    longest = max(1, np.diff(reads.offsets).max()) if len(reads.offsets) > 1 else 1
    scratch = new_scratch(longest)
    arms = np.empty((2, len(scratch.plain) + scratch.paths.shape[1]), np.int32)
    return Work(np.empty((2, longest + 1 + COMPARED), np.uint8), np.empty((2, longest), np.uint8), arms, scratch)


@inner
def load_read(read: np.ndarray, work: Work) -> None:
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
def fit_read(
    length: int,
    hits: np.ndarray,
    pivot: int,
    genome: np.ndarray,
    exons: np.ndarray,
    offsets: np.ndarray,
    work: Work,
    cigar: np.ndarray,
) -> Fit:
    """Align the loaded read both ways from hit number `pivot`. `cigar` needs room for both of `work.arms`."""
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
def acceptable(fit: Fit, tolerance: Tolerance) -> bool:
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
