"""What is counted in a locus: the reads in each segment and across each junction, and the fragments that show two
junctions at once.

A count is overdispersed twice: by a bias of its own that all samples share, and a little in each sample. Arrays of
three values are for those three kinds of feature. They were chosen on simulated human reads.
"""

import numpy as np
from scipy.optimize import nnls

from isoweave.assembly.digest import GRID
from isoweave.assembly.evidence import Protocol
from isoweave.assembly.exposure import expose
from isoweave.assembly.graph import Locus
from isoweave.assembly.paths import Candidates
from isoweave.assembly.posterior import build_model
from isoweave.assembly.sampler import Model

_PAIR = 2
_BIAS = np.array([0.22, 0.18, 0.2])  # as a share of the count
_OWN_BIAS = 0.05
_REPEATS = np.array([1.5, 1.7, 5.0])  # times the Poisson variance, since one read is in several features
_WORTH = np.array([0, 1.0, 0.5])  # log odds against noise, for each of a feature's first reads
_PRE_MRNA = 0.2  # of the reads that are spliced across a segment: the error that unspliced RNA may give it


class Features:
    def __init__(self, locus: Locus, protocol: Protocol, depths: np.ndarray):
        self.protocol, self.shares = protocol, depths / depths.sum()
        self.sizes, (before, after, _) = np.ptp(locus.bounds, axis=1).astype(float), locus.junctions.T
        self.numbers, self.pair_rows = (np.full((size, size), -1) for size in (len(self.sizes), len(before)))
        self.numbers[before, after] = np.arange(len(before))
        self.pair_rows[locus.pairs[:, 0], locus.pairs[:, 1]] = np.arange(len(locus.pairs))
        # From bases to fragments. A short segment has all that touch it, however few bases it gets of them.
        self.per_base = 1 / np.minimum(self.sizes, protocol.read) / (1 + protocol.paired)
        self.counts = np.vstack([locus.bases * self.per_base[:, None], locus.reads])
        self.fragments = np.vstack([locus.fragments, np.zeros(len(depths))])
        steps = (np.bincount(at, locus.reads.sum(axis=1), len(self.sizes) + 1) for at in (before + 1, after))
        self.pre_mrna = _PRE_MRNA * np.cumsum(np.subtract(*steps))[:-1] * self.sizes * self.per_base

    def _expose(self, candidates: Candidates) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """[candidate, feature] exposure, [feature, sample] counts, and each feature's kind."""
        read, overhang, sizes, paired, tilt = self.protocol
        bases, reads, together, pairs = expose(
            candidates.matrix, self.sizes, self.numbers, read, overhang, sizes, paired, tilt * candidates.strands
        )
        exposures = bases * self.per_base * (1 - (GRID - 1) / read), reads, together
        counts = np.vstack([self.counts, self.fragments[self.pair_rows[pairs[:, 0], pairs[:, 1]]]])
        return np.hstack(exposures), counts, np.repeat(range(3), [own.shape[1] for own in exposures])

    def model(self, candidates: Candidates, log_odds: np.ndarray) -> Model:
        """A candidate's slab is as wide as the most that its weakest feature allows."""
        exposure, counts, kind = self._expose(candidates)
        totals, samples, plain = counts.sum(axis=1), len(self.shares), slice(len(self.counts))
        sampling = _REPEATS[kind] * (totals + 1) + (_OWN_BIAS * totals) ** 2 / samples
        variance = sampling + (_BIAS[kind] * totals) ** 2
        variance[: len(self.sizes)] += self.pre_mrna**2
        deviations = (counts - np.outer(totals, self.shares)) / np.sqrt(self.shares * samples)
        weighted, by_sample = exposure / variance, exposure / sampling
        slab = ((totals + 2 * np.sqrt(totals) + 2)[plain] / (exposure[:, plain] + 1e-9)).min(axis=1)
        worth = _WORTH[kind] * np.minimum(totals, 2 * np.sqrt(totals))
        spread = by_sample @ exposure.T / samples, by_sample @ deviations
        explained = (exposure[:, worth > 0] > 0) * worth[worth > 0]
        return build_model(weighted @ exposure.T, weighted @ totals, slab, log_odds, explained, spread)

    def abundances(self, candidates: Candidates) -> np.ndarray:
        """[candidate, sample], were just these present."""
        exposure, counts, kind = self._expose(candidates)
        totals = counts.sum(axis=1)
        weights = (kind != _PAIR) / np.sqrt(totals + 1 + (_BIAS[kind] * totals) ** 2)
        return np.array([nnls((exposure * weights).T, own * weights)[0] for own in counts.T]).T
