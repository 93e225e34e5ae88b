"""Estimates of abundance, and how far they can be trusted.

Each *replicate* solves the problem again with random weights on the reads (a Bayesian bootstrap). Alone, that would be
too sure of itself in two ways. An isoform that no read needs would always get none, so each has a random pseudocount.
And deep genes would be exact, although the models of ends and bias are not, so those are shaken too.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from isoweave.quantify.joint import Solver

REPLICATES = 30
_PSEUDOCOUNT = 0.4
_MODEL_ERROR = 0.03  # of an isoform's likelihoods, as the standard deviation of their logarithm
_EXPOSURE_ERROR = 0.04
_STEPS, _SETTLED = 150, 0.03


class Estimates(NamedTuple):
    """A row for the estimate and then for each replicate, and a column for each target."""

    counts: np.ndarray
    tpm: np.ndarray


def estimate_with_replicates(solver: Solver, long_weights: np.ndarray) -> Estimates:
    problem, weighted, rng = solver.problem, solver.weighted(long_weights), np.random.default_rng(0)
    best, labels = solver.best(weighted), solver.communities.labels
    counts, tpm = np.empty((2, REPLICATES + 1, len(best)))
    counts[0], tpm[0] = solver.expected(problem, best).sum(axis=0), solver.tpm(problem, best)
    spread = (np.bincount(labels, best) / np.bincount(labels))[labels]
    for row in range(1, REPLICATES + 1):
        factors = rng.standard_gamma(problem.counts) / problem.counts
        likelihoods = problem.likelihoods * rng.lognormal(0, _MODEL_ERROR, problem.exposure.size)[solver.slots]
        exposure = problem.exposure * rng.lognormal(0, _EXPOSURE_ERROR, problem.exposure.shape)
        shaken = problem._replace(likelihoods=likelihoods, counts=problem.counts * factors, exposure=exposure)
        prior, start = (
            rng.standard_gamma(_PSEUDOCOUNT, len(best)),
            best + 0.1 * spread * rng.standard_exponential(len(best)),
        )
        found = solver.solve(
            shaken._replace(counts=weighted.counts * factors), prior, start=start, steps=_STEPS, settled=_SETTLED
        )
        counts[row], tpm[row] = solver.expected(shaken, found).sum(axis=0), solver.tpm(shaken, found)
    return Estimates(counts, tpm)


def intervals(tpm: np.ndarray, one_read: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """At 95%, from the replicates' distances to the estimate in square roots, where they are nearly normal.

    `one_read` is the TPM that one read stands for. An isoform may be there, and yield none.
    """
    roots = np.sqrt(tpm)
    reach = stdtrit(REPLICATES, 0.975) * np.sqrt(np.mean((roots[1:] - roots[0]) ** 2, axis=0))
    return np.maximum(roots[0] - reach, 0) ** 2, np.maximum((roots[0] + reach) ** 2, tpm[0] + 3 * one_read)
