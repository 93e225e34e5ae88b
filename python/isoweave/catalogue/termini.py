"""Whether molecules show where an isoform starts or ends, and how it goes on if they do not.

Both ends are treated alike: positions are multiplied by a *side*, -1 for 5' and 1 for 3', so that they grow outwards.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import bdtrc

from isoweave.reference.fitting import SHORTEST_OVERHANG
from isoweave.reference.models import Models, exons_of

_WINDOW = 50  # bases, over which the ends at one site scatter
_LEAST_SHARE = 0.15  # of the strongest site, for one further out to be the end
_STOPS = 0.25  # stands for the share of molecules that an annotated end has, where others go on


class Pile(NamedTuple):
    """The ends that molecules have in one terminal exon."""

    end: int  # of the outermost site that has a fair share of them
    molecules: int  # at the strongest site
    chance: float  # that truncation alone piles so many up


def find_pile(ends: np.ndarray, site: int, passing: int, hazard: float) -> Pile | None:
    """`ends` are sorted, and lie beyond a splice `site`. `passing` molecules go on to a further exon."""
    if not len(ends):
        return None
    counts = np.arange(1, len(ends) + 1) - ends.searchsorted(ends - _WINDOW)
    most, everyone = int(counts.max()), len(ends) + passing
    last = np.flatnonzero(counts >= _LEAST_SHARE * most)[-1]
    within = ends[last + 1 - counts[last] : last + 1]
    in_window = bdtrc(most - 2, everyone - 1, min(1, hazard * _WINDOW)) * (len(ends) - most + 1) if most > 1 else 1
    in_exon = bdtrc(len(ends) - 1, everyone, -np.expm1(-hazard * (ends[-1] - site + _WINDOW / 2)))
    return Pile(int(within[len(within) * 3 // 4]), most, float(min(in_window, in_exon)))


class Ways(NamedTuple):
    """How the annotation goes on from a terminal exon."""

    ends: list[int]  # of the transcripts that end in it
    path: tuple[int, ...]  # the best-supported bounds from there on; only an end, if that is best; or none


class KnownPaths:
    def __init__(self, models: Models, junctions: Mapping[tuple[int, int], int]):
        self._models, self._junctions = models, junctions
        self._in_locus = functools.lru_cache(64)(self._list)

    def _list(self, locus: int, side: int) -> list[np.ndarray]:
        first, last = self._models.body_models[self._models.locus_bodies[locus : locus + 2]]
        return [side * exons_of(self._models).row(model)[::side] for model in range(first, last)]

    def _support(self, path: tuple[int, ...], side: int) -> list[float]:
        introns = zip(path[:-1:2], path[1::2], strict=True)
        return [self._junctions.get((a, b) if side > 0 else (-b, -a), 0) for a, b in introns]

    def ways(self, site: int, end: int, side: int) -> Ways:
        """For an exon that reaches from a splice site out to `end`."""
        loci, paths = self._models.loci, set()
        for edge in {int(loci.searchsorted(side * position)) for position in (site + 1, end - 1)}:
            for bounds in self._in_locus(edge // 2, side) if edge % 2 else ():
                slot = min(int(bounds.searchsorted(max(site + 1, end - SHORTEST_OVERHANG))), len(bounds) - 1)
                if slot % 2 and bounds[slot] > site:
                    paths.add((bool(bounds[slot - 1] == site and slot > 1), tuple(bounds[slot:].tolist())))
        same_site = any(same for same, _ in paths)
        options = sorted(path for same, path in paths if same == same_site)
        supports = {path: self._support(path, side) for path in options}
        entering = max((support[0] for support in supports.values() if support), default=1)

        def rank(path: tuple[int, ...]) -> list[float]:
            return [*supports[path], _STOPS * [entering, *supports[path]][-1], -abs(path[0] - end)]

        return Ways([path[0] for path in options if len(path) == 1], max(options, key=rank, default=()))
