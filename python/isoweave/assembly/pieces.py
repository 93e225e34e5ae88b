"""The stretches between splice sites that may be exon, cut where their coverage changes."""

import numpy as np

from isoweave.jit import inner, kernel

_GAP = 60  # bases without reads that end an exon
_BRIDGED = 500  # bases. From an intron's end to the next one's start, so few are an exon whatever the gaps.
_SHORTEST = 40  # bases of a piece
_SURE, _FOLD = 8.0, 1.7  # a change's log likelihood ratio, and the ratio of its levels
_MOST_CUTS = 6


@inner
def _covered_until(positions: np.ndarray, depths: np.ndarray, start: int, end: int, step: int) -> int:
    """From `start` towards `end`, where the first long gap begins; or `end`."""
    i, at = np.searchsorted(positions, start + (step > 0)) - 1, start
    while 0 <= i < len(positions) - 1:
        edge = min(end, positions[i + 1]) if step > 0 else max(end, positions[i])
        if depths[i] <= 0 and abs(edge - at) > _GAP:
            return at
        if edge == end:
            return end
        i, at = i + step, edge
    return at


@inner
def _area(positions: np.ndarray, depths: np.ndarray, areas: np.ndarray, at: int) -> float:
    i = np.searchsorted(positions, at + 1) - 1
    return areas[i] + depths[i] * (at - positions[i])


@inner
def _best_cut(
    positions: np.ndarray, depths: np.ndarray, areas: np.ndarray, start: int, end: int, span: float
) -> tuple[float, int]:
    """The likeliest change of level, if fragments of `span` bases fall as in a Poisson process."""
    before, best, cut = _area(positions, depths, areas, start), _SURE, -1
    total = (_area(positions, depths, areas, end) - before) / span + 2e-3
    for i in range(np.searchsorted(positions, start + _SHORTEST), np.searchsorted(positions, end - _SHORTEST)):
        left = (areas[i] - before) / span + 1e-3
        one, other = left / (positions[i] - start), (total - left) / (end - positions[i])
        if max(one, other) >= _FOLD * min(one, other):
            ratio = left * np.log(one) + (total - left) * np.log(other) - total * np.log(total / (end - start))
            if ratio > best:
                best, cut = ratio, positions[i]
    return best, cut


@kernel
def find_pieces(
    positions: np.ndarray, depths: np.ndarray, areas: np.ndarray, sites: np.ndarray, bridged: np.ndarray, span: float
) -> np.ndarray:
    """Rows of a start, an end, and the number of the stretch, which lies after that one of the `sites`.

    Coverage is `depths` from each of `positions` on, which span all sites, and `areas` is its integral up to there.
    """
    pieces, count = np.empty((2 * (_MOST_CUTS + 1) * len(sites), 3), np.int64), 0
    for stretch in range(len(sites) - 1):
        low, high = sites[stretch], sites[stretch + 1]
        reach, back = _covered_until(positions, depths, low, high, 1), _covered_until(positions, depths, high, low, -1)
        if reach >= back or (bridged[stretch] and high - low <= _BRIDGED):
            reach = back = high
        for start, end in (low, reach), (back, high):
            first, count = count, count + (start < end)
            pieces[first, 0], pieces[first, 1], pieces[first, 2] = start, end, stretch
            while 0 < count - first <= _MOST_CUTS:
                best, chosen, cut = 0.0, -1, -1
                for piece in range(first, count):
                    ratio, at = _best_cut(positions, depths, areas, pieces[piece, 0], pieces[piece, 1], span)
                    if at >= 0 and ratio > best:
                        best, chosen, cut = ratio, piece, at
                if chosen < 0:
                    break
                pieces[count, 0], pieces[count, 1], pieces[count, 2] = cut, pieces[chosen, 1], stretch
                pieces[chosen, 1], count = cut, count + 1
    return pieces[:count]
