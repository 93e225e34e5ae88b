"""Cut alignments back to what can be believed.

Rather than leave the far side of a chimera unaligned, spearfish may push on to the end of an annotated exon, or reach
over a new intron to some bases that are a little like it.
"""

import numpy as np

from isoweave.align.cigar import CLIP, INTRON, MATCH, Placement, in_genome, in_read, push, trimmed
from isoweave.jit import kernel
from isoweave.reference.blocks import is_in
from isoweave.reference.genome import code_at
from isoweave.reference.index import Index

_WORTH_CUTTING = 24  # score that an end has to lose, unless it lies beyond a new intron


@kernel
def edits_along(calls: np.ndarray, cigar: np.ndarray, position: int, genome: np.ndarray) -> np.ndarray:
    """The edits at each base of the read. A deletion counts at the base after it."""
    edits, place = np.zeros(len(calls), np.int32), 0
    for operation in cigar:
        kind, length = operation & 15, operation >> 4
        for i in range(length * (kind != INTRON and kind != CLIP)):
            edits[place + i * in_read(kind)] += kind != MATCH or calls[place + i] & 3 != code_at(genome, position + i)
        place, position = place + length * in_read(kind), position + length * in_genome(kind)
    return edits


@kernel
def places_of_introns(cigar: np.ndarray) -> np.ndarray:
    """In the read."""
    places, place = [np.int64(0) for _ in range(0)], np.int64(0)
    for operation in cigar:
        if operation & 15 == INTRON:
            places.append(place)
        place += (operation >> 4) * in_read(operation & 15)
    return np.array(places)


@kernel
def best_stretch(edits: np.ndarray, tolls: np.ndarray) -> tuple[int, int]:
    """Of the aligned bases. `tolls` are paid to get to a base from the one before.

    An edit costs more in a good read than in a bad one.
    """
    cost = min(8.0, max(3.0, 1 / (3 * edits.sum() / len(edits) + 0.05)))
    best, first, last, score, start = -np.inf, 0, 0, 0.0, 0
    for i in range(len(edits)):
        score -= tolls[i]
        if score < 0:
            score, start = 0.0, i
        score += 1 - cost * edits[i]
        if score >= best:
            best, first, last = score, start, i + 1
    if not tolls[: first + 1].any() and cost * edits[:first].sum() - first < _WORTH_CUTTING:
        first = 0
    if not tolls[last:].any() and cost * edits[last:].sum() - (len(edits) - last) < _WORTH_CUTTING:
        last = len(edits)
    return first, last


@kernel
def _sound(calls: np.ndarray, place: Placement, genome: np.ndarray, sites: tuple) -> tuple[int, int]:
    """A new intron costs the bases that would match by chance somewhere in a stretch so long."""
    tolls = np.zeros(len(calls))
    for intron, at in enumerate(places_of_introns(place.cigar)):
        donor, acceptor = place.bounds[2 * intron + 1], place.bounds[2 * intron + 2]
        if not (is_in(sites[0], donor) and is_in(sites[1], acceptor)):
            tolls[at] += 2 + np.log(acceptor - donor) / np.log(4)
    edits = edits_along(calls, place.cigar, place.bounds[0], genome)
    first, last = best_stretch(edits[place.first : place.last], tolls[place.first : place.last])
    return place.first + first, place.first + last


@kernel
def _within(cigar: np.ndarray, position: int, first: int, last: int) -> tuple[int, np.ndarray]:
    """The start and the operations of a stretch of the read."""
    kept, count, place = np.empty_like(cigar), 0, 0
    for operation in cigar:
        kind, length = operation & 15, operation >> 4
        if in_read(kind):
            position += min(length, max(0, first - place)) * in_genome(kind)
            count = push(kept, count, kind, max(0, min(last, place + length) - max(first, place)))
            place += length
        elif place <= first:
            position += length
        elif place < last:
            count = push(kept, count, kind, length)
    return position, kept[:count]


def keep_stretch(place: Placement, first: int, last: int, length: int) -> Placement:
    """The alignment of a stretch of a read of that `length`, with its share of the score."""
    cigar, bounds, first, last = trimmed(*_within(place.cigar, place.bounds[0], first, last), first, length)
    share = (last - first) / (place.last - place.first)
    return Placement(cigar, bounds, first, last, round(place.score * share), place.mapq)


def without_doubtful_ends(index: Index, calls: np.ndarray, place: Placement) -> Placement:
    first, last = _sound(calls, place, index.genome, index.sites)
    whole = (first, last) == (place.first, place.last)
    return place if whole or last - first < _WORTH_CUTTING else keep_stretch(place, first, last, len(calls))
