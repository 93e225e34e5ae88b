"""Share molecules among their options by expectation-maximisation."""

import numpy as np

from isoweave.graphs import joined_by_rows
from isoweave.jit import kernel
from isoweave.ragged import Ragged

_SETTLED = 1e-3  # molecules by which no target changed in the last step
MOST_STEPS = 1000


@kernel
def _iterate(
    options: Ragged, likelihoods: np.ndarray, shared: Ragged, members: Ragged, fixed: np.ndarray, steps: int
) -> np.ndarray:
    """The abundance of each target. `shared` has each community's undecided molecules, `members` its targets."""
    abundance, fresh = fixed + 1.0, np.empty(len(fixed))
    for community in range(len(members.offsets) - 1):
        targets = members.values[members.offsets[community] : members.offsets[community + 1]]
        molecules = shared.values[shared.offsets[community] : shared.offsets[community + 1]]
        for _ in range(steps):
            for target in targets:
                fresh[target] = fixed[target]
            for molecule in molecules:
                first, last = np.uint64(options.offsets[molecule]), np.uint64(options.offsets[molecule + 1])
                total = 0.0
                for option in range(first, last):
                    total += abundance[np.uint64(options.values[option])] * likelihoods[option]
                total = 1 / total
                for option in range(first, last):
                    target = np.uint64(options.values[option])
                    fresh[target] += abundance[target] * likelihoods[option] * total
            change = 0.0
            for target in targets:
                change = max(change, abs(fresh[target] - abundance[target]))
                abundance[target] = max(fresh[target], 1e-30)
            if change < _SETTLED:
                break
    return abundance


def _by_label(items: np.ndarray, labels: np.ndarray, count: int) -> Ragged:
    return Ragged.from_lengths(items[np.argsort(labels, kind="stable")], np.bincount(labels, minlength=count))


def normalised(weights: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Scaled so that each row, of which none is empty, sums to 1."""
    return weights / np.repeat(np.add.reduceat(weights, offsets[:-1]), np.diff(offsets))


def estimate(options: Ragged, likelihoods: np.ndarray, prior: np.ndarray, steps: int = MOST_STEPS) -> np.ndarray:
    """The posterior of each option. `options` has each molecule's targets, and `prior` each target's pseudocount.

    Targets that share no molecule, directly or through others, are solved apart, each *community* until it settles.
    """
    labels = joined_by_rows(options, len(prior))
    count, lengths, firsts = labels.max(initial=-1) + 1, options.lengths(), options.firsts()
    fixed = prior + np.bincount(firsts[lengths == 1], minlength=len(prior))
    shared = _by_label(np.flatnonzero(lengths > 1), labels[firsts[lengths > 1]], count)
    abundance = _iterate(options, likelihoods, shared, _by_label(np.arange(len(prior)), labels, count), fixed, steps)
    return normalised(abundance[options.values] * likelihoods, options.offsets)
