"""From weighted data to the sampler's model, and from its chains to a confidence."""

from typing import NamedTuple

import numpy as np

from isoweave.assembly.sampler import Model, sample_presence

LEAST_CONFIDENCE = 0.05  # of the isoforms that are kept
MOST_PRESENT = 40  # isoforms of one locus
_CHAINS, _SWEEPS = 4, 10
_AGREED = 0.15  # the standard error of a confidence, by the spread of the chains
_VARIATION = 0.45  # of an abundance between samples, as a share of its slab
_MOST_FREEDOM = 10  # samples count for no more than this, or the model's small faults would add up to evidence


class Posterior(NamedTuple):
    """For each candidate."""

    confidence: np.ndarray  # that one with its label is present
    error: np.ndarray  # of that
    present: np.ndarray
    abundance: np.ndarray
    nearest: np.ndarray  # the log odds by which it missed being the best choice, when it came nearest

    @property
    def converged(self) -> np.ndarray:
        return self.error <= _AGREED


def build_model(
    gram: np.ndarray,
    pull: np.ndarray,
    slab: np.ndarray,
    log_odds: np.ndarray,
    worth: np.ndarray,
    deviations: tuple[np.ndarray, np.ndarray] | None = None,
) -> Model:
    """`gram` and `pull` are the normal equations of the abundances. `deviations` are the same for the samples about
    their mean, with a column of pull for each. `worth` is [candidate, feature]."""
    spread_gram, pulls = deviations or (gram, np.zeros((len(pull), 1)))
    freedom, numbers = min(pulls.shape[1] - 1, _MOST_FREEDOM), np.arange(len(pull))
    return Model(
        log_odds + np.log(2 / slab) - freedom * np.log(_VARIATION * slab),
        np.array([gram + np.diag(slab**-2.0), spread_gram + np.diag((_VARIATION * slab) ** -2.0)]),
        pull,
        pulls @ pulls.T * (freedom / max(1, pulls.shape[1] - 1)),
        float(freedom),
        np.ascontiguousarray(worth.T),
        numbers**2 + (numbers << 32),  # no two pairs have one sum
        numbers,
    )


def restrict(model: Model, rows: np.ndarray) -> Model:
    """To some of its candidates."""
    prior, precision, pull, spread, freedom, worth, marks, labels = model
    square = np.ix_(rows, rows)
    arrays = prior[rows], precision[:, rows][:, :, rows], pull[rows], spread[square], worth[:, rows], marks[rows]
    prior, precision, pull, spread, worth, marks = map(np.ascontiguousarray, arrays)
    return Model(prior, precision, pull, spread, freedom, worth, marks, np.unique(labels[rows], return_inverse=True)[1])


def draw(model: Model, room: int, sweeps: int, seed: int, chains: int = _CHAINS) -> Posterior:
    if not len(model.prior):
        return Posterior(*np.empty((len(Posterior._fields), 0)))
    room = min(room, MOST_PRESENT, len(model.prior))
    by_chain, *others = sample_presence(model, np.argsort(model.marks), room, chains, sweeps, seed)
    error = by_chain.std(axis=0) / np.sqrt(max(1, chains - 1))
    return Posterior(by_chain.mean(axis=0)[model.labels].clip(0, 1), error[model.labels], *others)


def converge(model: Model, room: int, seed: int) -> Posterior:
    """With longer and more chains, if the first disagree."""
    found = draw(model, room, _SWEEPS, seed)
    return found if found.converged.all() else draw(model, room, 2 * _SWEEPS, seed + 1, 2 * _CHAINS)
