"""Where exactly a read leaves one place for another.

Each part was aligned alone, so it may run on past the join or stop short of it. The bases around the join are aligned
to both places again, and a splice site is preferred where it costs little.
"""

from typing import NamedTuple

import numpy as np

from isoweave.align.cigar import Placement
from isoweave.jit import kernel
from isoweave.reference.blocks import bases_in, ending_at, is_in, starting_at
from isoweave.reference.genome import code_at
from isoweave.reference.index import Index
from isoweave.reference.sites import like_acceptor, like_donor

_WINDOW = 32  # bases of each part that are aligned again
_WIDEST_GAP = 48
MATCH_SCORE, EDIT_SCORE, GAP_SCORE = 2, -4, -2  # the last for each base that belongs to neither part
_ANNOTATED, _MOTIF = 9, 1


class Join(NamedTuple):
    left: np.ndarray  # the bounds of the 5' part, up to the join
    right: np.ndarray
    gap: int  # bases of the read between them


@kernel
def best_ends(read: np.ndarray, template: np.ndarray, bonus: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each prefix of the read, its best score against a stretch of the template, and where that stretch ends.

    `bonus` is earned by ending after so many template bases.
    """
    row = np.zeros(len(template) + 1, np.int64)
    scores, ends = np.empty(len(read) + 1, np.int64), np.empty(len(read) + 1, np.int64)
    scores[0], ends[0] = -(1 << 30), 0
    for i, code in enumerate(read):
        diagonal, row[0] = row[0], row[0] + EDIT_SCORE
        for j in range(1, len(row)):
            paired = diagonal + (MATCH_SCORE if code == template[j - 1] else EDIT_SCORE)
            diagonal, row[j] = row[j], max(paired, max(row[j], row[j - 1]) + EDIT_SCORE)
            if j == 1 or row[j] + bonus[j] > scores[i + 1]:
                scores[i + 1], ends[i + 1] = row[j] + bonus[j], j
    return scores, ends


@kernel
def _side(
    read: np.ndarray, bounds: np.ndarray, step: int, genome: np.ndarray, sites: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """`best_ends` as positions. `read` and `bounds` run towards the join: with `step` -1, that is backwards."""
    edges, block = np.empty(len(read) + _WINDOW, np.int64), len(bounds) - 2
    behind = min(_WINDOW + _WINDOW // 2, abs(bases_in(bounds)))
    edges[behind:] = bounds[-1] + step * np.arange(len(edges) - behind)
    for i in range(behind - 1, -1, -1):  # edges[i] is the position after i template bases
        edges[i] = edges[i + 1] - step
        if edges[i] == bounds[block] and block:
            edges[i], block = bounds[block - 1], block - 2
    template, bonus = np.empty(len(edges) - 1, np.uint8), np.zeros(len(edges), np.int64)
    for i in range(1, len(edges)):
        template[i - 1] = code_at(genome, edges[i] - (step > 0))
        motif = like_donor(genome, edges[i]) if step > 0 else like_acceptor(genome, edges[i])
        bonus[i] = _ANNOTATED if is_in(sites, edges[i]) else _MOTIF * motif
    scores, ends = best_ends(read, template, bonus)
    return scores, edges[ends]


@kernel
def _best_join(
    window: np.ndarray, left: np.ndarray, right: np.ndarray, genome: np.ndarray, sites: tuple
) -> tuple[int, int, int]:
    """The two breakpoints, and the gap."""
    before, ends = _side(window, left, 1, genome, sites[0])
    after, starts = _side(window[::-1].copy(), right[::-1].copy(), -1, genome, sites[1])
    best, found = -(1 << 60), (0, 0, 0)
    for last in range(len(before)):
        for first in range(last, len(before)):
            score = before[last] + after[-1 - first] + GAP_SCORE * (first - last)
            if score > best:
                best, found = score, (ends[last], starts[-1 - first], first - last)
    return found


def find_join(index: Index, calls: np.ndarray, left: Placement, right: Placement) -> Join:
    if right.first - left.last > _WIDEST_GAP:
        return Join(left.bounds, right.bounds, right.first - left.last)
    window = calls[max(left.first, left.last - _WINDOW) : min(right.last, right.first + _WINDOW)] & 3
    end, start, gap = _best_join(window, left.bounds, right.bounds, index.genome, index.sites)
    return Join(ending_at(left.bounds, end), starting_at(right.bounds, start), gap)
