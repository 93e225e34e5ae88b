"""Search reads for the two outer adapters, with edits, on both strands.

Reads are cut into *stripes*, and Myers' algorithm steps through many of those side by side, in a loop that compiles to
vector instructions. A word serves both strands: a pattern is in its low half, the reverse complement in its high one.
"""

import numpy as np

from isoweave.dna import myers_step
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged

ANCHOR_LENGTH, _EDITS = 22, 5  # matches random sequence once in about 50 kb
_LANES = 72  # stripes side by side. With a power of two, a column's bases would compete for a few cache lines.
_STRIPE, _LEAD = 224, 28  # bases; and those of the stripe before that it repeats, more than a pattern with its edits
_HALVES = 1 << 32 | 1
_TOO_FAR = 128  # edits are counted from such a start that this bit is set when there are too many


@inner
def _measure(text: np.ndarray, pattern: np.ndarray, state: np.ndarray, distances: np.ndarray) -> None:
    """Write the edits with which a pattern ends at each [base, lane], and to `state[3]` the bits common to a lane's.

    `text` is [eight bases, lane], with the first of them in the lowest byte.
    """
    low = high = 0
    top, used = len(pattern) - 1, ((1 << len(pattern)) - 1) * _HALVES
    for position in range(len(pattern)):
        codes = pattern[position] | (pattern[top - position] ^ 3) << 32
        low, high = low | (codes & _HALVES) << position, high | (codes >> 1 & _HALVES) << position
    pluses, minuses, edits, common = state[0], state[1], state[2], state[3]
    start = (len(pattern) + _TOO_FAR - 1 - _EDITS * len(pattern) // ANCHOR_LENGTH) * _HALVES
    for lane in range(_LANES):
        pluses[lane], minuses[lane], edits[lane], common[lane] = used, 0, start, start
    for step in range(_STRIPE):
        calls, shift, found = text[step // 8], step % 8 * 8, distances[step]
        for lane in range(_LANES):
            differs = used & ((low ^ calls[lane] << 63 - shift >> 63) | (high ^ calls[lane] << 62 - shift >> 63))
            plus, minus, change = myers_step(pluses[lane], minuses[lane], ~differs, top, _HALVES)
            pluses[lane], minuses[lane] = plus & used, minus & used
            found[lane] = edits[lane] = distance = edits[lane] + change
            common[lane] &= distance


@kernel
def _search(reads: Ragged, patterns: tuple[np.ndarray, np.ndarray]) -> np.ndarray:
    text, distances = np.zeros((_STRIPE // 8, _LANES), np.int64), np.empty((_STRIPE, _LANES), np.int64)
    eights = np.zeros(_STRIPE // 8, np.int64)
    stripe = eights.view(np.uint8)
    state, stripes = np.empty((4, _LANES), np.int64), np.empty((_LANES, 3), np.int64)
    hits, latest, fewest = [0][:0], np.full(4, -1), np.zeros(4, np.int64)
    row = start = 0
    while row < len(reads.offsets) - 1:
        lanes = 0
        while lanes < _LANES and row < len(reads.offsets) - 1:
            first, left = reads.offsets[row] + start, reads.offsets[row + 1] - reads.offsets[row] - start
            for step in range(min(left, _STRIPE)):
                stripe[step] = reads.values[np.uint64(first + step)]
            for step in range(_STRIPE // 8):
                text[step, np.uint64(lanes)] = eights[step]
            stripes[lanes, 0], stripes[lanes, 1], stripes[lanes, 2] = row, start, min(left, _STRIPE)
            row, start = (row, start + _STRIPE - _LEAD) if left > _STRIPE else (row + 1, 0)
            lanes += 1
        for kind in range(4):
            if kind % 2 == 0:
                _measure(text, patterns[kind // 2], state, distances)
            half, reach = 32 * (kind % 2), len(patterns[kind // 2]) // 2
            for lane in range(lanes):
                if state[3, lane] >> half & _TOO_FAR:
                    continue
                for step in range(_LEAD * (stripes[lane, 1] > 0), stripes[lane, 2]):
                    distance = distances[np.uint64(step), np.uint64(lane)] >> half & 255
                    if distance < _TOO_FAR:
                        hit = stripes[lane, 0] << 34 | kind << 32 | stripes[lane, 1] + step + 1
                        if latest[kind] < 0 or hit - hits[latest[kind]] > reach:
                            latest[kind], fewest[kind] = len(hits), distance
                            hits.append(hit)
                        elif distance < fewest[kind]:
                            hits[latest[kind]], fewest[kind] = hit, distance
    return np.array(hits)


def find_anchors(reads: Ragged, head: np.ndarray, tail: np.ndarray) -> Ragged:
    """For each read, a row of (0 for the head or 1, strand, end) wherever an anchor fits, best among its like."""
    hits = np.sort(_search(reads, (head, tail)))
    found = np.column_stack([hits >> 33 & 1, hits >> 32 & 1, hits & 0xFFFFFFFF])
    return Ragged.from_lengths(found, np.bincount(hits >> 34, minlength=len(reads.offsets) - 1))
