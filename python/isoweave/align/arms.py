"""Align one arm of a read: the part on one side of a seed, its *pivot*.

The arm towards the 5' end is aligned as its reverse complement on the other strand, so both run forwards. A *path* is
the bounds of the blocks that an arm would cover if it were spliced like some transcript.
"""

from typing import NamedTuple

import numpy as np

from isoweave.align.cigar import DELETION, EDIT_COST, INSERTION, MATCH, NEAR_JUNCTION, push, splice
from isoweave.align.wavefront import GIVE_UP, TEMPLATE_STOP, WAVE_COLUMNS, extend, trace
from isoweave.jit import inner, kernel
from isoweave.reference.fitting import SHORTEST_OVERHANG
from isoweave.reference.genome import fetch_blocks, mirror_of
from isoweave.reference.seeds import HIT_SHIFT
from isoweave.vectors import COMPARED

CONFIDENT = 20  # base quality
_MOST_PATHS = 256
# A net indel next to a junction may be splicing if it is long, or shorter but of good bases. Shifts of three or four
# bases are put right afterwards.
_LONG_SHIFT, _SHORT_SHIFT, _SHIFT_QUALITY = 8, 5, 60
_LONG_INDEL, _INDEL_WINDOW = 15, 40  # elsewhere it may be a short intron


class Scratch(NamedTuple):
    template: np.ndarray
    waves: np.ndarray
    edits: np.ndarray
    paths: np.ndarray  # [the path on trial or the best so far]
    seen: np.ndarray  # [hash, seeds explained, model] of each distinct path
    plain: np.ndarray


class Arm(NamedTuple):
    read_bases: int
    end: int  # position, on the arm's own strand
    edits: int
    confident_mismatches: int
    shifted: bool  # it has an indel that may be splicing
    operations: int


@kernel
def new_scratch(longest: int) -> Scratch:
    most_edits, reach = longest // EDIT_COST + GIVE_UP, _reach(longest)
    return Scratch(
        np.empty(reach + 1 + COMPARED, np.uint8),
        np.empty((most_edits, WAVE_COLUMNS), np.int32),
        np.empty((most_edits, 3), np.int64),
        np.empty((2, 2 * reach + 2), np.int64),
        np.empty((_MOST_PATHS, 3), np.int64),
        np.empty(2 * most_edits + 1, np.int32),
    )


@inner
def _reach(length: int) -> int:
    """Template bases enough for a read with many deletions."""
    return length + length // 8 + 16


@inner
def hit_position(hit: int) -> int:
    return hit >> HIT_SHIFT


@inner
def hit_place(hit: int) -> int:
    return (hit & (1 << HIT_SHIFT) - 1) >> 1


@inner
def lay_path(exons: np.ndarray, pivot: int, mirror: int, reach: int, path: np.ndarray) -> int:
    """Write the path of `reach` bases that skips a model's introns beyond the pivot, and return its size.

    `mirror` is 0 for the 3' arm. For the 5' arm it is the genome's, and the pivot is already on the other strand.
    """
    path[0], start, size = pivot, pivot, 1
    for i in range(1, len(exons) - 1, 2):
        donor = mirror - exons[np.uint64(len(exons) - 1 - i)] if mirror else exons[np.uint64(i)]
        if donor > pivot:
            if donor - start >= reach:
                break
            reach -= donor - start
            start = mirror - exons[np.uint64(len(exons) - 2 - i)] if mirror else exons[np.uint64(i + 1)]
            path[np.uint64(size)], path[np.uint64(size + 1)], size = donor, start, size + 2
    path[size] = start + reach
    return size + 1


@inner
def _explained(path: np.ndarray, hits: np.ndarray, pivot: int, mirror: int) -> int:
    """How many of the hits beyond hit number `pivot` lie on a path, at the distance that they have in the read."""
    step = -1 if mirror else 1
    count = block = before = last_place = last_drift = 0
    origin, start, end = hit_place(hits[pivot]), path[0], path[1]
    for i in range(pivot + step, -1 if mirror else len(hits), step):
        hit = hits[np.uint64(i)]
        position, place = mirror + step * hit_position(hit), step * (hit_place(hit) - origin)
        while position >= end:
            before, block = before + end - start, block + 2
            if block == len(path):
                return count
            start, end = path[block], path[block + 1]
        drift = before + position - start - place
        if position >= start and place > last_place and 12 * (abs(drift - last_drift) - 8) <= place - last_place:
            count, last_place, last_drift = count + 1, place, drift
    return count


@inner
def _shared_bases(path: np.ndarray, other: np.ndarray) -> int:
    bases = 0
    for i in range(0, min(len(path), len(other)), 2):
        if path[i] != other[i]:
            break
        bases += min(path[i + 1], other[i + 1]) - path[i]
        if path[i + 1] != other[i + 1]:
            break
    return bases


@inner
def _net_indel(edits: np.ndarray, calls: np.ndarray, low: int, high: int) -> tuple[int, int]:
    """Inserted less deleted bases between two template places, and the summed quality of those indels."""
    net = quality = 0
    for i in range(np.searchsorted(edits[:, 2], low), len(edits)):
        kind, place = edits[i, 0], edits[i, 1]
        if edits[i, 2] > high:
            break
        if kind != MATCH:
            net += 1 if kind == INSERTION else -1
            quality += min(calls[max(0, place - 1)], calls[min(place, len(calls) - 1)]) >> 2
    return net, quality


@inner
def _is_shifted(edits: np.ndarray, calls: np.ndarray, path: np.ndarray) -> bool:
    junction = 0
    for i in range(0, len(path) - 2, 2):
        junction += path[i + 1] - path[i]
        net, quality = _net_indel(edits, calls, junction - NEAR_JUNCTION, junction + NEAR_JUNCTION)
        if abs(net) >= _LONG_SHIFT or (abs(net) >= _SHORT_SHIFT and quality >= _SHIFT_QUALITY):
            return True
    for i in range(len(edits) - _LONG_INDEL + 1):
        low, high = edits[i, 2], edits[i, 2] + _INDEL_WINDOW
        if edits[i + _LONG_INDEL - 1, 2] <= high and abs(_net_indel(edits, calls, low, high)[0]) >= _LONG_INDEL:
            return True
    return False


@inner
def _finish(
    calls: np.ndarray, path: np.ndarray, used: int, edits: np.ndarray, scratch: Scratch, cigar: np.ndarray
) -> Arm:
    """Write the CIGAR of an extension over `used` template bases, less any overhang that is too short to trust."""
    size, before = 2, 0
    while before + path[size - 1] - path[size - 2] + SHORTEST_OVERHANG <= used:
        before += path[size - 1] - path[size - 2]
        size += 2
    used = min(used, before + path[size - 1] - path[size - 2])
    count = len(edits)
    while count and edits[count - 1, 2] + (edits[count - 1, 0] != INSERTION) >= used:  # it has to end in a match
        count -= 1
        used = min(used, edits[count, 2])
    while used <= before and size > 2:
        size -= 2
        before -= path[size - 1] - path[size - 2]
    plain = confident = done = drift = 0
    for i in range(count):
        kind, place = edits[i, 0], edits[i, 2]
        plain = push(scratch.plain, push(scratch.plain, plain, MATCH, place - done), kind, 1)
        done = place + (kind != INSERTION)
        drift += (kind == INSERTION) - (kind == DELETION)
        confident += kind == MATCH and calls[edits[i, 1]] >> 2 >= CONFIDENT
    plain = push(scratch.plain, plain, MATCH, used - done)
    shifted = _is_shifted(edits[:count], calls, path[:size])
    operations = splice(scratch.plain[:plain], path, cigar)
    return Arm(used + drift, path[size - 2] + used - before, count, confident, shifted, operations)


@inner
def align_arm(
    codes: np.ndarray,
    calls: np.ndarray,
    hits: np.ndarray,
    pivot: int,
    towards_start: bool,
    genome: np.ndarray,
    exons: np.ndarray,
    offsets: np.ndarray,
    scratch: Scratch,
    cigar: np.ndarray,
) -> Arm:
    """The best alignment of an arm along any of the models that `offsets` marks in `exons`, or along none.

    `codes` (with a stop) and `calls` run outwards from hit number `pivot`. Only the paths that explain most hits are
    aligned.
    """
    mirror = mirror_of(genome) if towards_start else 0
    start = mirror - hit_position(hits[pivot]) if mirror else hit_position(hits[pivot])
    reach, trial, seen = _reach(len(calls)), scratch.paths[0], scratch.seen
    distinct = most = 0
    for model in range(-1, len(offsets) - 1):  # the first has no exons: it is the unspliced path
        size = lay_path(exons[offsets[max(0, model)] : offsets[model + 1]], start, mirror, reach, trial)
        digest, known = 0, False
        for position in trial[:size]:
            digest = digest * 1_000_003 + position
        for i in range(distinct):
            known |= seen[i, 0] == digest
        explained = -1 if known else _explained(trial[:size], hits, pivot, mirror)
        if explained >= most:
            distinct = 0 if explained > most else min(distinct, _MOST_PATHS - 1)
            seen[distinct, 0], seen[distinct, 1], seen[distinct, 2] = digest, explained, model
            distinct, most = distinct + 1, explained
    best, best_score, best_used, best_edits, looked = scratch.paths[1, :0], -1, 0, 0, 0
    for i in range(distinct):
        model = seen[i, 2]
        path = trial[: lay_path(exons[offsets[max(0, model)] : offsets[model + 1]], start, mirror, reach, trial)]
        if i and _shared_bases(path, best) >= looked:
            continue
        fetch_blocks(genome, path, scratch.template)
        scratch.template[reach] = TEMPLATE_STOP
        bases, used, edits = extend(codes, scratch.template[: reach + 1], scratch.waves)
        if bases - EDIT_COST * edits > best_score:
            trace(scratch.waves, edits, used - bases, len(calls), reach, scratch.edits)
            best_score, best_used, best_edits = bases - EDIT_COST * edits, used, edits
            best, looked = scratch.paths[1, : len(path)], used + min(len(calls) - bases, GIVE_UP)
            for j in range(len(path)):
                best[j] = path[j]
    return _finish(calls, best, best_used, scratch.edits[:best_edits], scratch, cigar)
