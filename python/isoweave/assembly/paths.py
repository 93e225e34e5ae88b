"""Candidate isoforms: paths through a locus, each an integer with a bit for each of its segments.

All paths would be too many. So each edge first gets the path that is likeliest through it, which leaves no weak junction
without a candidate. Each further round varies and recombines those that the sampler had a use for.
"""

from collections.abc import Iterable, Sequence
from itertools import combinations

import numpy as np

from isoweave.assembly.graph import Locus

# Log odds of a transcript's end at a change of coverage, and at a splice site, against one where coverage ends.
_AT_CHANGE, _AT_SITE = -1.5, -4.0
_TEMPER = 0.25  # the power of its coverage, by which the prior chooses among the edges from a segment
LEFT, RIGHT = range(2)


def as_matrix(paths: Sequence[int], segments: int) -> np.ndarray:
    size = (segments + 7) // 8
    packed = np.frombuffer(b"".join(path.to_bytes(size, "little") for path in paths), np.uint8)
    return np.unpackbits(packed.reshape(len(paths), size), axis=1, count=segments, bitorder="little").view(bool)


def _side(path: int, segment: int, side: int) -> int:
    """Its part from a segment on, to the left or right."""
    return path >> segment << segment if side else path & (2 << segment) - 1


class Paths:
    def __init__(self, locus: Locus):
        self.locus, size = locus, len(locus.bounds)
        touching, level = np.flatnonzero(locus.crossing >= 0), locus.bases.sum(axis=1) / np.ptp(locus.bounds, axis=1)
        joined = np.minimum(locus.crossing[touching], np.minimum(level[touching], level[touching + 1]))
        self.edges = np.concatenate([locus.junctions, np.column_stack([touching, touching + 1, 0 * touching])])
        weights = np.append(locus.reads.sum(axis=1), joined) + 0.1
        self.ends = np.zeros((2, size))  # the log odds that a path stops at a segment, on each side
        self.ways: list[list[list[tuple[int, int]]]] = [[[] for _ in range(size)] for _ in range(2)]  # heaviest first
        for before, after, strand in self.edges[np.argsort(-weights, kind="stable")].tolist():
            self.ways[RIGHT][before].append((after, strand))
            self.ways[LEFT][after].append((before, strand))
        self.steps = np.zeros(len(self.edges))  # each edge's part in a path's log prior
        for side, here, there in (LEFT, touching + 1, touching), (RIGHT, touching, touching + 1):
            self.ends[side, here] = _AT_CHANGE
            self.ends[side, locus.junctions[:, 1 - side]] = _AT_SITE
            chances = weights**_TEMPER
            self.steps += np.log(chances / np.bincount(self.edges[:, 1 - side], chances)[self.edges[:, 1 - side]]) / 2
        self._stops = np.isfinite(self.ends).tolist()
        self._level, self._weights = level, weights

    def _extend(self, segment: int, side: int, strand: int, along: int) -> int:
        """The way on from a segment: by the heaviest edges, and `along` a path once that is met."""
        path = 1 << segment
        while not along >> segment & 1:
            onward = next((there for there, own in self.ways[side][segment] if own * strand >= 0), None)
            if onward is None or (self._stops[side][segment] and self._level[onward] < 0.15 * self._level[segment] and abs(onward - segment) == 1):
                return path
            segment = onward
            path |= 1 << segment
        return path | _side(along, segment, side)

    def through_edges(self, along: int = 0, strand: int = 0) -> list[int]:
        """For each edge, a path through it that is otherwise like `along`, which is of this strand."""
        return [
            self._extend(before, LEFT, own or strand, along) | self._extend(after, RIGHT, own or strand, along)
            for before, after, own in self.edges[: None if along else len(self.locus.junctions)].tolist()
            if own * strand >= 0 and not (along >> before & 1 and along >> after & 1 and not along >> before + 1 & (1 << after - before - 1) - 1)
        ]

    def variants(self, paths: Sequence[int], strands: Iterable[int]) -> list[int]:
        """Those one step from the given paths: with another edge, a nearer end, or another one's side."""
        found, size = [], len(self._level)
        for path, strand in zip(paths, strands, strict=True):
            found += self.through_edges(path, strand)
            for segment in (segment for segment in range(size) if path >> segment & 1):
                found += [_side(path, segment, 1 - side) for side in (LEFT, RIGHT) if self._stops[side][segment]]
        for one, other in combinations(paths, 2):
            shared = one & other
            while shared:
                below, shared = (shared & -shared) - 1, shared & shared - 1
                found += [one & below | other & ~below, other & below | one & ~below]
        return list(dict.fromkeys(found))

    def of_exons(self, bounds: np.ndarray) -> int:
        """The path with these introns, and the ends that are nearest to these; or 0 if the graph lacks an intron."""
        starts, ends = self.locus.bounds.T
        firsts, lasts = ends.searchsorted(bounds[::2], "right"), starts.searchsorted(bounds[1::2]) - 1
        if (firsts > lasts).any() or (starts[firsts[1:]] != bounds[2::2]).any() or (ends[lasts[:-1]] != bounds[1:-1:2]).any():
            return 0
        for side, own, inner, outer in (LEFT, firsts, lasts[0], bounds[0]), (RIGHT, lasts, firsts[-1], bounds[-1]):
            step, reach = 2 * side - 1, [inner]
            while 0 <= reach[-1] + step < len(starts) and self.locus.crossing[reach[-1] + min(0, step)] >= 0:
                reach.append(reach[-1] + step)
            own[-side] = min(reach, key=lambda segment: abs(self.locus.bounds[segment, side] - outer))
        return sum((2 << int(last)) - (1 << int(first)) for first, last in zip(firsts, lasts, strict=True))

    def describe(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Of paths as a matrix: the edges that each takes; and the log odds of its two ends, -inf if it is no path."""
        rank, (before, after, _) = np.cumsum(matrix, axis=1, dtype=np.int16), self.edges.T
        taken = matrix[:, before] & matrix[:, after] & (rank[:, after] - rank[:, before] == 1)
        ends = self.ends[LEFT, matrix.argmax(axis=1)] + self.ends[RIGHT, -1 - matrix[:, ::-1].argmax(axis=1)]
        strands = taken * self.edges[:, 2]
        spliced = taken[:, : len(self.locus.junctions)].any(axis=1)
        valid = spliced & (taken.sum(axis=1) == rank[:, -1] - 1) & (strands.max(axis=1) * strands.min(axis=1) >= 0)
        return taken, np.where(valid, np.maximum(ends, 2 * _AT_SITE), -np.inf)
