"""Share molecules and fragments among their options by expectation-maximisation."""

from typing import NamedTuple

import numpy as np

from isoweave.graphs import joined_by_rows
from isoweave.jit import kernel
from isoweave.ragged import Ragged, expand

SETTLED = 1e-3  # reads by which no target changed in the last step
MOST_STEPS = 1000
LONG, SHORT = range(2)


class Rows(NamedTuple):
    options: Ragged  # each row's targets
    likelihoods: np.ndarray  # of each option
    counts: np.ndarray  # of each row

    def take(self, rows: np.ndarray) -> Rows:
        own = expand(self.options.offsets, rows)
        return Rows(
            Ragged(self.options.values[own.values], own.offsets), self.likelihoods[own.values], self.counts[rows]
        )


class Problem(NamedTuple):
    """A row is a molecule or fragment, or several that are alike. A target yields rows of each kind of read in
    proportion to its abundance and its `exposure`."""

    options: Ragged  # each row's targets
    likelihoods: np.ndarray  # of each option
    counts: np.ndarray  # of each row
    kinds: np.ndarray  # of each row: LONG or SHORT
    exposure: np.ndarray  # [kind, target]


def of_one_kind(rows: Rows, kind: int, exposure: np.ndarray) -> Problem:
    both = np.zeros((2, len(exposure)))
    both[kind] = exposure
    return Problem(*rows, np.full(len(rows.counts), kind), both)


class Communities(NamedTuple):
    """Targets that share no row, directly or through others, are solved apart."""

    labels: np.ndarray  # of each target
    members: Ragged  # each one's targets
    shared: Ragged  # and its rows with several options


@kernel
def _iterate(
    problem: Problem,
    members: Ragged,
    shared: Ragged,
    fixed: np.ndarray,
    totals: np.ndarray,
    abundance: np.ndarray,
    steps: int,
    settled: float,
) -> None:
    """`fixed` has the reads that each target has for certain, and `totals` each community's reads by kind."""
    (options, likelihoods, counts, _, exposure), fresh, last = problem, np.empty(len(fixed)), np.zeros(len(fixed))
    for community in range(len(members.offsets) - 1):
        targets = members.values[members.offsets[community] : members.offsets[community + 1]]
        rows = shared.values[shared.offsets[community] : shared.offsets[community + 1]]
        for _ in range(steps):
            long = short = 1e-300
            for target in targets:
                fresh[target] = fixed[target]
                long += abundance[target] * exposure[LONG, target]
                short += abundance[target] * exposure[SHORT, target]
            for row in rows:
                first, end = np.uint64(options.offsets[row]), np.uint64(options.offsets[row + 1])
                total = 0.0
                for option in range(first, end):
                    total += abundance[np.uint64(options.values[option])] * likelihoods[option]
                total = counts[row] / total
                for option in range(first, end):
                    target = np.uint64(options.values[option])
                    fresh[target] += abundance[target] * likelihoods[option] * total
            change, long, short = 0.0, totals[LONG, community] / long, totals[SHORT, community] / short
            for target in targets:
                change, last[target] = max(change, float(abs(fresh[target] - last[target]))), fresh[target]
                rate = long * exposure[LONG, target] + short * exposure[SHORT, target]
                abundance[target] = max(fresh[target] / (rate + 1e-300), 1e-30)
            if change < settled:
                break


def find_communities(options: Ragged, labels: np.ndarray) -> Communities:
    count, shared = labels.max(initial=-1) + 1, np.flatnonzero(options.lengths() > 1)
    return Communities(
        labels,
        Ragged.by_label(np.arange(len(labels)), labels, count),
        Ragged.by_label(shared, labels[options.firsts()[shared]], count),
    )


def solve(
    problem: Problem,
    communities: Communities,
    prior: np.ndarray,
    start: np.ndarray | None = None,
    steps: int = MOST_STEPS,
    settled: float = SETTLED,
) -> np.ndarray:
    """Abundances, on a scale of its own in each community. `prior` has pseudocounts by kind of read and target."""
    options, counts, size = problem.options, problem.counts, len(communities.members.offsets) - 1
    alone, firsts = options.lengths() == 1, options.firsts()
    fixed = prior.sum(axis=0) + np.bincount(firsts[alone], counts[alone], prior.shape[1])
    reads = np.bincount(problem.kinds * size + communities.labels[firsts], counts, 2 * size).reshape(2, size)
    totals = reads + [np.bincount(communities.labels, own.clip(0), size) for own in prior]
    abundance = (fixed.clip(0) + 1) / np.maximum(problem.exposure.max(axis=0), 1e-9) if start is None else start.copy()
    _iterate(problem, communities.members, communities.shared, fixed, totals, abundance, steps, settled)
    return abundance


def normalised(weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Scaled so that each row, of which none is empty, sums to 1."""
    return weights / np.repeat(np.add.reduceat(weights, offsets[:-1]), np.diff(offsets))


def posteriors(options: Ragged, likelihoods: np.ndarray, abundance: np.ndarray) -> np.ndarray:
    return normalised(abundance[options.values] * likelihoods, options.offsets)


def solve_long(problem: Problem, prior: np.ndarray, steps: int = MOST_STEPS) -> np.ndarray:
    """Of a problem with only long reads."""
    communities = find_communities(problem.options, joined_by_rows(problem.options, len(prior)))
    return solve(problem, communities, np.stack([prior, np.zeros(len(prior))]), steps=steps)


def estimate(options: Ragged, likelihoods: np.ndarray, prior: np.ndarray, steps: int = MOST_STEPS) -> np.ndarray:
    """The posterior of each option of single molecules. `prior` has each target's pseudocount."""
    problem = of_one_kind(Rows(options, likelihoods, np.ones(len(options.offsets) - 1)), LONG, np.ones(len(prior)))
    return posteriors(options, likelihoods, solve_long(problem, prior, steps))
