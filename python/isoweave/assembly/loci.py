"""The isoforms of one locus, from its short reads.

Its *features* are the reads in each segment and across each junction, and the fragments that show two junctions at once.
A feature's count is overdispersed twice: by a bias of its own that all samples share, and a little in each sample.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import nnls

from isoweave.assembly.digest import GRID
from isoweave.assembly.evidence import Protocol
from isoweave.assembly.exposure import expose
from isoweave.assembly.graph import Locus
from isoweave.assembly.guides import Guide
from isoweave.assembly.paths import Paths, as_matrix
from isoweave.assembly.posterior import LEAST_CONFIDENCE, build_model, converge, draw, restrict
from isoweave.assembly.sampler import Model

P = dict(bias=0.15, jbias=0.12, pbias=0.2, own=0.08, rep=2.0, prep=5.0, srep=1.5, intron=0.1, base=-2.0, worth=1.5, pworth=0.5, floor=1.0,rounds=3,top=1.3,most=30,sw=2,near=5,final=6,beta=0.176,cov=1.0,d0=0.6,d1=5,short=250,temper=1.0,slab=1.0)


class Assembled(NamedTuple):
    exons: list[int]
    strand: int
    confidence: float
    converged: bool
    abundances: np.ndarray  # fragments for each base, in each sample


class _Problem:
    def __init__(self, locus: Locus, protocol: Protocol, depths: np.ndarray):
        self.locus, self.protocol, self.paths = locus, protocol, Paths(locus)
        self.shares, self.sizes = depths / depths.sum(), np.ptp(locus.bounds, axis=1).astype(float)
        self.numbers = np.full((len(self.sizes),) * 2, -1)
        self.numbers[locus.junctions[:, 0], locus.junctions[:, 1]] = np.arange(len(locus.junctions))
        self.pair_rows = np.full((len(locus.junctions),) * 2, -1)
        self.pair_rows[locus.pairs[:, 0], locus.pairs[:, 1]] = np.arange(len(locus.pairs))
        self.fragments = np.vstack([locus.fragments, np.zeros(len(depths))])
        # A short segment has as many reads as touch it, whatever its bases.
        self.per_base = 1 / np.minimum(self.sizes, protocol.read) / (1 + protocol.paired)
        reads, (before, after, _) = locus.reads.sum(axis=1), locus.junctions.T
        spanning = np.cumsum(np.bincount(before + 1, reads, len(self.sizes) + 1) - np.bincount(after, reads, len(self.sizes) + 1))
        self.pre_mrna = P["intron"] * spanning[:-1].clip(0) * self.sizes * self.per_base
        rng = np.random.default_rng(0)
        self.edge_marks, self.chain_marks = rng.integers(1 << 50, size=(2, len(self.paths.edges)))
        self.end_marks = rng.integers(1 << 50, size=len(self.sizes))
        self.chain_marks[len(locus.junctions) :] = 0
        self.guided: dict[int, float] = {}  # log odds by the mark of the chain

    def features(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """[path, feature] exposure, [feature, sample] counts, and each feature's kind."""
        protocol, tilt = self.protocol, self.protocol.tilt * np.sign(self.paths.describe(matrix)[0] @ self.paths.edges[:, 2])
        bases, reads, together, pairs = expose(matrix, self.sizes, self.numbers, *protocol[:-1], tilt)
        exposure = np.hstack([bases * self.per_base * (1 - (GRID - 1) / protocol.read), reads, together])
        counts = [self.locus.bases * self.per_base[:, None], self.locus.reads, self.fragments[self.pair_rows[pairs[:, 0], pairs[:, 1]]]]
        return exposure, np.vstack(counts), np.repeat(range(3), list(map(len, counts)))

    def model(self, paths: Sequence[int]) -> tuple[list[int], np.ndarray, Model]:
        """The paths that are valid, their strands, and their model."""
        matrix = as_matrix(paths, len(self.sizes))
        taken, ends = self.paths.describe(matrix)
        kept = np.flatnonzero(np.isfinite(ends))
        matrix, taken, ends = matrix[kept], taken[kept], ends[kept]
        (exposure, counts, kind), chains = self.features(matrix), taken @ self.chain_marks
        totals, repeats = counts.sum(axis=1), np.array([P["srep"], P["rep"], P["prep"]])[kind]
        sampling = repeats * (totals + P["floor"]) + (P["own"] * totals) ** 2 / len(self.shares)
        variance = sampling + (np.array([P["bias"], P["jbias"], P["pbias"]])[kind] * totals) ** 2
        variance[kind == 0] += self.pre_mrna**2
        deviations = (counts - np.outer(totals, self.shares)) / np.sqrt(self.shares)
        weighted, by_sample = exposure / variance, exposure / sampling
        own = slice(0, len(self.sizes) + len(self.locus.junctions))
        slab = P["slab"] * ((totals[own] + 2 * np.sqrt(totals[own]) + 2) / (exposure[:, own] + 1e-9)).min(axis=1)
        seen = np.flatnonzero((kind > 0) & (totals > 0))
        worth = np.where(kind[seen] == 1, P["worth"], P["pworth"]) * np.minimum(totals[seen], 2 * np.sqrt(totals[seen]))
        log_odds = P["base"] + P["temper"] * (taken @ self.paths.steps) + ends
        for row, chain in enumerate(chains.tolist() if self.guided else ()):
            log_odds[row] = max(log_odds[row], self.guided.get(chain, -np.inf)) if chain in self.guided else log_odds[row] - _UNGUIDED
        spread = by_sample @ exposure.T / len(self.shares), by_sample @ deviations / np.sqrt(len(self.shares))
        model = build_model(weighted @ exposure.T, weighted @ totals, slab, log_odds, (exposure[:, seen] > 0) * worth, spread)
        marks = taken @ self.edge_marks + self.end_marks[matrix.argmax(axis=1)]
        labels = np.unique(chains, return_inverse=True)[1]
        return [paths[row] for row in kept], np.sign(taken @ self.paths.edges[:, 2]), model._replace(marks=marks, labels=labels)

    def guide(self, guides: Sequence[Guide]) -> list[int]:
        """Note their chains, and return the paths of those that the graph has."""
        if not guides:
            return []
        found = {path: guide.log_odds for guide in guides[::-1] if (path := self.paths.of_exons(np.array(guide.exons)))}
        taken, ends = self.paths.describe(as_matrix(list(found), len(self.sizes)))
        for chain, log_odds, valid in zip((taken @ self.chain_marks).tolist(), found.values(), np.isfinite(ends), strict=True):
            if valid:
                self.guided[chain] = max(log_odds, self.guided.get(chain, -np.inf))
        return list(found)[::-1]

    def abundances(self, paths: Sequence[int]) -> np.ndarray:
        """[path, sample], were just these present."""
        exposure, counts, kind = self.features(as_matrix(paths, len(self.sizes)))
        totals = counts.sum(axis=1)
        weights = (kind < 2) / np.sqrt(totals + 1 + (P["bias"] * totals) ** 2)
        return np.array([nnls((exposure * weights).T, own * weights)[0] for own in counts.T]).T

    def credibility(self, paths: Sequence[int], abundances: np.ndarray) -> np.ndarray:
        """The sampler takes the graph as given. This is the chance that, along a path, it is right: that the weakest
        junction is no misalignment, and that none is missing at the ends for want of reads."""
        matrix = as_matrix(paths, len(self.sizes))
        taken, reads = self.paths.describe(matrix)[0], self.locus.reads.sum(axis=1)
        weakest = np.where(taken[:, : len(reads)], reads, np.inf).min(axis=1)
        support = np.minimum(weakest, P["cov"] * abundances * self.protocol.read * (1 + self.protocol.paired))
        doubt = np.maximum(P["d0"] * np.exp(-support / P["d1"]), 0.7 * (matrix @ self.sizes < P["short"]))
        return 1 - doubt * [chain not in self.guided for chain in (taken @ self.chain_marks).tolist()]

    def exons(self, path: int) -> list[int]:
        bounds = self.locus.bounds[as_matrix([path], len(self.sizes))[0]].ravel()
        inner = np.repeat(bounds[1:-1:2] != bounds[2::2], 2)
        return bounds[np.concatenate([[True], inner, [True]])].tolist()


_UNGUIDED = 3.0
P.update(worth=1,base=-2.3,bias=.22,jbias=.18,intron=.2,own=.05,final=4,near=4,temper=.6,rep=1.7)


def assemble_locus(locus: Locus, protocol: Protocol, depths: np.ndarray, guides: Sequence[Guide]) -> list[Assembled]:
    problem, seed = _Problem(locus, protocol, depths), int(locus.bounds[0, 0] % (1 << 30))
    proposed = problem.guide(guides)
    paths, tried, room = list(dict.fromkeys(proposed + problem.paths.through_edges())), set[int](), 4 + len(locus.junctions) // 2
    for turn in range(P["rounds"], -1, -1):
        paths, strands, model = problem.model(paths)
        if not paths:
            return []
        found = draw(model, room, P["sw"], seed, 1 if turn else 2)
        order = np.lexsort((-found.nearest, -found.present * np.sqrt(found.abundance / np.maximum(found.present, 1e-9))))
        order = order[(found.present[order] > 0) | (found.nearest[order] > -P["near"])]
        room, best = int(1.2 * found.present.sum()) + 2 + (turn > 0), order[: round(P["top"] * found.present.sum()) + 2]
        tried.update(paths)
        new = [path for path in problem.paths.variants([paths[row] for row in best], strands[best].tolist())] if turn else []
        if tried.issuperset(new):
            break
        paths = list(dict.fromkeys([*(paths[row] for row in order), *proposed, *new]))[: int(P["most"] * room)]
    if not len(order):
        return []
    paths, strands, model = [paths[row] for row in order], strands[order], restrict(model, order)
    found = converge(model, room, seed, P["final"])
    order = np.lexsort((-found.present, model.labels))
    rows = order[np.unique(model.labels[order], return_index=True)[1]]
    rows = rows[found.confidence[rows] >= LEAST_CONFIDENCE]
    abundances, likely = np.zeros((len(rows), len(depths))), found.confidence[rows] >= 0.3
    if likely.any():
        abundances[likely] = problem.abundances([paths[row] for row in rows[likely]])
    confidences = found.confidence[rows] * problem.credibility([paths[row] for row in rows], found.abundance[rows] / found.present[rows])
    return [
        Assembled(problem.exons(paths[row]), int(strands[row]), confidence, bool(found.converged[row]), own)
        for row, confidence, own in zip(rows, confidences, abundances, strict=True)
    ]
