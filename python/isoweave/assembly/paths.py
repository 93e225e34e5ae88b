"""Candidate isoforms: paths through a locus, each an integer with a bit for each of its segments.

All paths would be too many. So each edge first gets the path that is likeliest through it, which leaves no weak
junction without a candidate. Each further round varies and recombines those that the sampler had a use for.
"""

from collections.abc import Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from isoweave.assembly.graph import Locus

# Log odds of a transcript's end at a change of coverage, and at a splice site, against one where coverage ends.
_AT_CHANGE, _AT_SITE = -1.5, -4.0
_TEMPER = 0.25  # the power of its coverage, by which the prior chooses among the edges from a segment
_PRICE = 0.2  # of the log chance of each such choice, from either side
_FAINT = 0.15  # of a segment's coverage: a first guess does not run on into so little
_MARKS = np.random.default_rng(0).integers(1 << 48, size=(2, 1 << 15))
LEFT, RIGHT = range(2)


class Candidates(NamedTuple):
    paths: list[int]
    matrix: np.ndarray  # [candidate, segment]
    taken: np.ndarray  # [candidate, edge], junctions first
    strands: np.ndarray
    log_odds: np.ndarray  # of its edges and ends
    chains: np.ndarray  # a hash of its junctions
    marks: np.ndarray  # a sum over its edges and its start

    def take(self, rows: np.ndarray) -> Candidates:
        return Candidates([self.paths[row] for row in rows], *(own[rows] for own in self[1:]))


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
        for side in LEFT, RIGHT:
            self.ends[side, touching + 1 - side] = _AT_CHANGE
            self.ends[side, locus.junctions[:, 1 - side]] = _AT_SITE
            chances = weights**_TEMPER
            self.steps += _PRICE * np.log(
                chances / np.bincount(self.edges[:, 1 - side], chances)[self.edges[:, 1 - side]]
            )
        self._level, self._ways_on = level.tolist(), dict[tuple[int, int, int], int]()
        self._listed = [
            (before, after, strand, (2 << after) - (1 << before)) for before, after, strand in self.edges.tolist()
        ]

    def _way_on(self, segment: int, side: int, strand: int) -> int:
        """From a segment by the heaviest edges."""
        if (key := (segment, side, strand)) not in self._ways_on:
            path, going = 1 << segment, True
            while going:
                onward = next((there for there, own in self.ways[side][segment] if own * strand >= 0), segment)
                going = abs(onward - segment) > 1 or (
                    onward != segment and self._level[onward] >= _FAINT * self._level[segment]
                )
                path, segment = path | going << onward, onward
            self._ways_on[key] = path
        return self._ways_on[key]

    def _extend(self, segment: int, side: int, strand: int, along: int) -> int:
        """The way on, and `along` a path once that is met."""
        way = self._way_on(segment, side, strand)
        if not (met := way & along):
            return way
        nearest = (met & -met if side else met).bit_length() - 1
        return _side(way, nearest, 1 - side) | _side(along, nearest, side)

    def through_edges(self, along: int = 0, strand: int = 0) -> list[int]:
        """For each edge, a path through it that is otherwise like `along`, which is of this strand."""
        return [
            self._extend(before, LEFT, own or strand, along) | self._extend(after, RIGHT, own or strand, along)
            for before, after, own, span in self._listed[: None if along else len(self.locus.junctions)]
            if own * strand >= 0 and along & span != 1 << before | 1 << after
        ]

    def variants(self, candidates: Candidates) -> list[int]:
        """Those one step from these: with another edge, a nearer end, or another one's side."""
        found, paths = [], candidates.paths
        for path, row, strand in zip(paths, candidates.matrix, candidates.strands.tolist(), strict=True):
            found += self.through_edges(path, strand)
            found += [_side(path, segment, side) for segment in np.flatnonzero(row).tolist() for side in (RIGHT, LEFT)]
        for one, other in combinations(paths, 2):
            shared = one & other
            while shared:
                below, shared = (shared & -shared) - 1, shared & shared - 1
                found += [one & below | other & ~below, other & below | one & ~below]
        return list(dict.fromkeys(found))

    def of_exons(self, bounds: np.ndarray) -> int:
        """The path with these introns, and the ends that are nearest to these; or 0 if the graph lacks a part of it."""
        starts, ends = self.locus.bounds.T
        firsts, lasts = ends.searchsorted(bounds[::2], "right"), starts.searchsorted(bounds[1::2]) - 1
        if (
            (firsts > lasts).any()
            or (starts[firsts[1:]] != bounds[2::2]).any()
            or (ends[lasts[:-1]] != bounds[1:-1:2]).any()
        ):
            return 0
        for side, own, inner, outer in (LEFT, firsts, lasts[0], bounds[0]), (RIGHT, lasts, firsts[-1], bounds[-1]):
            step, reach = 2 * side - 1, [inner]
            while 0 <= reach[-1] + step < len(starts) and self.locus.crossing[reach[-1] + min(0, step)] >= 0:
                reach.append(reach[-1] + step)
            own[-side] = min(reach, key=lambda segment: abs(self.locus.bounds[segment, side] - outer))
        if any((self.locus.crossing[first:last] < 0).any() for first, last in zip(firsts, lasts, strict=True)):
            return 0
        return sum((2 << int(last)) - (1 << int(first)) for first, last in zip(firsts, lasts, strict=True))

    def describe(self, paths: Sequence[int]) -> Candidates:
        """Of those that are paths, with an intron, and of one strand."""
        paths, size, junctions = list(dict.fromkeys(paths)), len(self._level), len(self.locus.junctions)
        packed = np.frombuffer(b"".join(path.to_bytes(size // 8 + 1, "little") for path in paths), np.uint8)
        matrix = np.unpackbits(packed.reshape(-1, size // 8 + 1), axis=1, count=size, bitorder="little").view(bool)
        rank, (before, after, strand) = np.cumsum(matrix, axis=1, dtype=np.int16), self.edges.T
        taken = matrix[:, before] & matrix[:, after] & (rank[:, after] - rank[:, before] == 1)
        plus, minus, first = taken[:, strand > 0].any(axis=1), taken[:, strand < 0].any(axis=1), matrix.argmax(axis=1)
        valid = taken[:, :junctions].any(axis=1) & (taken.sum(axis=1) == rank[:, -1] - 1) & ~(plus & minus)
        log_odds = taken @ self.steps + self.ends[LEFT, first] + self.ends[RIGHT, -1 - matrix[:, ::-1].argmax(axis=1)]
        chains = taken[:, :junctions] @ _MARKS[0, :junctions]
        marks = chains + taken[:, junctions:] @ _MARKS[0, junctions : len(before)] + _MARKS[1, first]
        return Candidates(paths, matrix, taken, plus.astype(int) - minus, log_odds, chains, marks).take(
            np.flatnonzero(valid)
        )

    def exons(self, segments: np.ndarray) -> list[int]:
        bounds = self.locus.bounds[segments].ravel()
        return bounds[np.concatenate([[True], np.repeat(bounds[1:-1:2] != bounds[2::2], 2), [True]])].tolist()
