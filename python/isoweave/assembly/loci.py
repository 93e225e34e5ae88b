"""The isoforms of one locus, from its short reads."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isoweave.assembly.evidence import Protocol
from isoweave.assembly.features import Features
from isoweave.assembly.graph import Locus
from isoweave.assembly.guides import Guide
from isoweave.assembly.paths import Candidates, Paths
from isoweave.assembly.posterior import LEAST_CONFIDENCE, converge, draw, restrict
from isoweave.assembly.sampler import Model

_ANY_PATH = -2.7  # log odds of presence, before its edges and ends are priced
_UNGUIDED = -3.0  # and further, where the locus has guides
_ROUNDS = 3  # of new candidates
_CANDIDATES = 30  # in a round, for each isoform that there is room for
_NEAR = 4.0  # log odds by which a candidate may miss being chosen, and stay
_MEASURED = 0.3  # the confidence from which on an isoform gets abundances
_DOUBT, _SURE_READS = 0.6, 5  # of a path with no reads to spare; and the reads for which that falls by e
_SEEN = 0.5  # the least confidence of a long read's chain: short reads can hardly show that a rare isoform is absent
_SHORTEST = 250  # bases. Shorter paths are mostly parts.


class Assembled(NamedTuple):
    exons: list[int]
    strand: int
    confidence: float
    converged: bool
    guided: bool
    abundances: np.ndarray  # fragments for each base, in each sample


def _model(features: Features, candidates: Candidates, guided: dict[int, float]) -> Model:
    """`guided` has the log odds of the guides' chains."""
    log_odds = _ANY_PATH + candidates.log_odds + _UNGUIDED * bool(guided)
    if guided:
        log_odds = np.maximum(log_odds, [guided.get(chain, -np.inf) for chain in candidates.chains.tolist()])
    labels = np.unique(candidates.chains, return_inverse=True)[1]
    return features.model(candidates, log_odds)._replace(marks=candidates.marks, labels=labels)


def _search(
    paths: Paths, features: Features, proposed: list[int], guided: dict[int, float], seed: int
) -> tuple[Candidates, Model, int]:
    """The candidates that are worth a long look, their model, and the most of them that may be present."""
    listed, tried, room = [*proposed, *paths.through_edges()], set[int](), 4 + len(paths.locus.junctions) // 2
    for turn in range(_ROUNDS, -1, -1):
        candidates = paths.describe(listed)
        model = _model(features, candidates, guided)
        found = draw(model, room, 2, seed, 1 if turn else 2)
        order = np.lexsort((-found.nearest, -np.sqrt(found.present * found.abundance)))
        order, present = order[(found.present[order] > 0) | (found.nearest[order] > -_NEAR)], found.present.sum()
        room = int(1.2 * present) + 2 + (turn > 0)
        tried.update(listed)
        new = paths.variants(candidates.take(order[: round(1.3 * present) + 2])) if turn else []
        if tried.issuperset(new):
            break
        listed = list(dict.fromkeys([*candidates.take(order).paths, *proposed, *new]))[: _CANDIDATES * room]
    return candidates.take(order), restrict(model, order), room


def _credibility(locus: Locus, found: Candidates, coverage: np.ndarray) -> np.ndarray:
    """The sampler takes the graph as given. This is the chance that it is right along a path: that the weakest junction
    is no misalignment, and that none is missing at the ends for want of reads."""
    reads = np.where(found.taken[:, : len(locus.junctions)], locus.reads.sum(axis=1), np.inf).min(axis=1)
    doubt = _DOUBT * np.exp(-np.minimum(reads, coverage) / _SURE_READS)
    return 1 - np.where(found.matrix @ np.ptp(locus.bounds, axis=1) < _SHORTEST, np.maximum(doubt, 0.7), doubt)


def assemble_locus(locus: Locus, protocol: Protocol, depths: np.ndarray, guides: Sequence[Guide]) -> list[Assembled]:
    """`depths` are the samples' sizes, and `guides` are in falling order of their odds."""
    paths, features, seed = Paths(locus), Features(locus, protocol, depths), int(locus.bounds[0, 0] % (1 << 30))
    odds = {paths.of_exons(np.array(guide.exons)): guide.log_odds for guide in guides[::-1]}
    proposed = paths.describe(sorted(odds, key=odds.__getitem__))
    guided = {chain: odds[path] for chain, path in zip(proposed.chains.tolist(), proposed.paths, strict=True)}
    candidates, model, room = _search(paths, features, proposed.paths[::-1], guided, seed)
    found = converge(model, room, seed)
    order = np.lexsort((-found.present, model.labels))  # of those with one chain, the likeliest stands for all
    rows = order[np.unique(model.labels[order], return_index=True)[1]]
    rows = rows[found.confidence[rows] >= LEAST_CONFIDENCE]
    chosen, coverage = (
        candidates.take(rows),
        found.abundance[rows] / found.present[rows] * protocol.read * (1 + protocol.paired),
    )
    is_guided = np.isin(chosen.chains, list(guided))
    confidence = found.confidence[rows] * np.where(is_guided, 1, _credibility(locus, chosen, coverage))
    abundances, likely = np.zeros((len(rows), len(depths))), np.flatnonzero(found.confidence[rows] >= _MEASURED)
    if len(likely):
        abundances[likely] = features.abundances(chosen.take(likely))
    facts = chosen.strands.tolist(), confidence.tolist(), found.converged[rows].tolist(), is_guided.tolist(), abundances
    assembled = map(Assembled, map(paths.exons, chosen.matrix), *facts, strict=True)
    isoforms = dict(zip(chosen.chains.tolist(), assembled, strict=True))
    seen = paths.describe([paths.of_exons(np.array(guide.exons)) for guide in guides if guide.molecules])
    for chain, row, strand in zip(seen.chains.tolist(), seen.matrix, seen.strands.tolist(), strict=True):
        own = isoforms.get(chain) or Assembled(paths.exons(row), strand, 0, True, True, np.zeros(len(depths)))
        isoforms[chain] = own._replace(confidence=max(own.confidence, _SEEN))
    return list(isoforms.values())
