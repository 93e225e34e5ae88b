"""The Gibbs sampler of which candidate isoforms are present.

A present isoform has an abundance in the condition, from a half-normal slab, and a deviation from that in each sample:
the two *layers*. The data are linear in those with normal errors, so both can be integrated out. Each step therefore
judges a candidate with all abundances refitted around it, where IntAPT's holds them fixed and can hardly switch an
isoform on. The chance that the abundances are positive is taken as the product of the chances of each.
"""

import math
from typing import NamedTuple

import numpy as np

from isoweave.jit import inner, kernel

_HOPELESS = 9.0  # log odds below the best choice, at which a candidate's exact odds are not worked out
_LEFT, _SQUARE, _PULL, _WORTH, _ODDS = range(5)


class Model(NamedTuple):
    prior: np.ndarray  # log odds of presence, with the slabs' normalising constants
    precision: np.ndarray  # [layer, candidate, candidate], the slab's included
    pull: np.ndarray  # the data's weighted projection on each candidate
    spread: np.ndarray  # the products of the same for the samples' deviations, summed over the samples
    freedom: float  # the samples less one
    worth: np.ndarray  # [feature, candidate]: for those that have it, the log odds against its being noise
    marks: np.ndarray  # two pairs of candidates with the same sum of marks are recombinations of each other
    labels: np.ndarray  # candidates with one label count as one isoform


class _Work(NamedTuple):
    members: np.ndarray
    inverses: np.ndarray  # [layer, member, member]
    means: np.ndarray
    leans: np.ndarray  # [member, candidate]: the coefficients of a candidate's regression on the members
    rows: np.ndarray  # [_LEFT ... _ODDS, candidate]


@inner
def _log_positive(z: float) -> float:
    return 0.0 if z > 3.5 else np.log(math.erfc(-z * 0.5**0.5) / 2) if z > -25 else -z * z / 2 - np.log(-2.5066 * z)


@inner
def _load(slots: np.ndarray, precision: np.ndarray, pull: np.ndarray, layers: int, work: _Work) -> int:
    """Make the slots' candidates the members, and return their number."""
    members, inverses, means, _, _ = work
    size = 0
    for candidate in slots:
        members[size] = candidate
        size += candidate >= 0
    for layer in range(layers):
        for i in range(size):
            for j in range(size):
                inverses[layer, i, j] = precision[layer, members[i], members[j]]
        for pivot in range(size):  # Gauss-Jordan, in place
            scale, inverses[layer, pivot, pivot] = 1 / inverses[layer, pivot, pivot], 1.0
            for j in range(size):
                inverses[layer, pivot, j] *= scale
            for i in range(size):
                if i != pivot:
                    factor, inverses[layer, i, pivot] = inverses[layer, i, pivot], 0.0
                    for j in range(size):
                        inverses[layer, i, j] -= factor * inverses[layer, pivot, j]
    for i in range(size):
        means[i] = 0
        for j in range(size):
            means[i] += inverses[0, i, j] * pull[members[j]]
    return size


@inner
def _add_to(total: np.ndarray, factor: float, values: np.ndarray) -> None:
    for i in range(len(total)):
        total[i] += factor * values[i]


@inner
def _weigh(model: Model, slots: np.ndarray, work: _Work, low: int, high: int, slack: float) -> int:
    """For the candidates from `low` to `high`, the log odds of the slots' with it against those alone, as the first of
    `_ODDS`; -inf for one that is in a slot, or is surely over `slack` below the best. Returns the members' number."""
    (members, inverses, means, leans, rows), count, layers = work, high - low, 1 + (model.freedom > 0)
    size = _load(slots, model.precision, model.pull, layers, work)
    left, square, pull, worth, odds = (
        rows[_LEFT, :count],
        rows[_SQUARE, :count],
        rows[_PULL, :count],
        rows[_WORTH, :count],
        rows[_ODDS, :count],
    )
    for j in range(count):
        odds[j], square[j], pull[j] = model.prior[low + j], model.spread[low + j, low + j], model.pull[low + j]
    for feature in range(len(model.worth)):
        explained = False
        for i in range(size):
            explained |= model.worth[feature, members[i]] > 0
        if not explained:
            _add_to(odds, 1.0, model.worth[feature, low:high])
    for layer in range(layers - 1, -1, -1):
        for j in range(count):
            left[j] = model.precision[layer, low + j, low + j]
        for i in range(size):
            lean, own = leans[i, :count], model.precision[layer, members[i], low:high]
            lean.fill(0)
            for other in range(size):
                _add_to(lean, inverses[layer, i, other], model.precision[layer, members[other], low:high])
            for j in range(count):
                left[j] -= lean[j] * own[j]
            if layer:  # `worth` is free by now
                worth.fill(0)
                _add_to(worth, -2.0, model.spread[members[i], low:high])
                for other in range(i + 1):
                    _add_to(worth, model.spread[members[i], members[other]] * (1 + (other < i)), leans[other, :count])
                for j in range(count):
                    square[j] += lean[j] * worth[j]
            else:
                _add_to(pull, -model.pull[members[i]], lean)
        for j in range(count):
            left[j] = max(left[j], 1e-10 * model.precision[layer, low + j, low + j])
            odds[j] += (square[j] if layer else pull[j] * max(0.0, pull[j])) / left[j] / 2
            odds[j] -= (model.freedom if layer else 1.0) * np.log(left[j]) / 2
    before, best = 0.0, 0.0
    for i in range(size):
        before += _log_positive(means[i] / np.sqrt(inverses[0, i, i]))
        if low <= members[i] < high:
            odds[members[i] - low] = -np.inf
    for j in range(count):
        total, mean = odds[j] - before, pull[j] / left[j]
        for i in range(size):
            if total < best - slack:
                break
            total += _log_positive(
                (means[i] - leans[i, j] * mean) / np.sqrt(inverses[0, i, i] + leans[i, j] ** 2 / left[j])
            )
        if total >= best - slack:
            total += _log_positive(mean * np.sqrt(left[j])) + pull[j] * min(0.0, mean) / 2
        odds[j], best = total if total >= best - slack else -np.inf, max(best, total)
    return size


@inner
def _noisy(log_odds: float) -> float:
    """With Gumbel noise: of several such, the highest is a draw by their odds."""
    return log_odds - np.log(-np.log(np.random.random()))


@inner
def _refill(model: Model, slots: np.ndarray, slot: int, work: _Work, heat: float, nearest: np.ndarray) -> None:
    """Draw what a slot holds, among all candidates and none. A set has as many arrangements as it has empty slots."""
    slots[slot], odds = -1, work.rows[_ODDS]
    empty = np.log(len(slots) - _weigh(model, slots, work, 0, len(odds), _HOPELESS * heat))
    best, top = _noisy(empty), 0.0
    for own in odds:
        top = max(top, own)
    for candidate in range(len(odds)):
        nearest[candidate] = max(nearest[candidate], odds[candidate] - top)
        if odds[candidate] > top - _HOPELESS * heat:
            drawn = _noisy(odds[candidate] / heat)
            if drawn > best:
                best, slots[slot] = drawn, candidate


@inner
def _pair_odds(model: Model, slots: np.ndarray, one: int, other: int, first: int, second: int, work: _Work) -> float:
    slots[one], slots[other] = -1, -1
    _weigh(model, slots, work, first, first + 1, np.inf)
    odds, slots[one] = work.rows[_ODDS, 0], first
    if odds > -np.inf:
        _weigh(model, slots, work, second, second + 1, np.inf)
    return odds + work.rows[_ODDS, 0]


@inner
def _recombine(
    model: Model, order: np.ndarray, slots: np.ndarray, one: int, other: int, work: _Work, heat: float
) -> None:
    """Draw two slots among the pairs that have the same junctions and ends between them. `order` sorts the marks."""
    chosen, best, marks = (slots[one], slots[other]), np.nan, model.marks
    now, total, low, high = chosen, marks[chosen[0]] + marks[chosen[1]], 0, len(order) - 1
    while low < high:
        first, second = order[low], order[high]
        excess = marks[first] + marks[second] - total
        low, high = low + (excess <= 0), high - (excess >= 0)
        if excess == 0 and first != now[0] and first != now[1]:
            if np.isnan(best):
                best = _noisy(_pair_odds(model, slots, one, other, now[0], now[1], work) / heat)
            drawn = _noisy(_pair_odds(model, slots, one, other, first, second, work) / heat)
            if drawn > best:
                best, chosen = drawn, (first, second)
    slots[one], slots[other] = chosen[::-1] if np.random.random() < 0.5 else chosen


@kernel
def sample_presence(
    model: Model, order: np.ndarray, room: int, chains: int, sweeps: int, seed: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The share of each chain's draws that have each label. And for each candidate: the share of all that have it,
    its mean abundance over all, and its best log odds against the best choice for a slot.

    At most `room` are present. A chain first cools for half as many sweeps.
    """
    np.random.seed(seed)
    count, cooling = len(model.prior), sweeps // 2
    work = _Work(
        np.empty(room + 1, np.int64),
        np.empty((2, room, room)),
        np.empty(room),
        np.empty((room, count)),
        np.empty((_ODDS + 1, count)),
    )
    by_chain, present, abundance, nearest = np.zeros((chains, count)), np.zeros(count), np.zeros(count), np.empty(count)
    slots, counted = np.empty(room, np.int64), np.full(count, -1)
    nearest.fill(-np.inf)
    for chain in range(chains):
        slots.fill(-1)
        for sweep in range(-cooling, sweeps):
            heat = 3.0 ** (max(0, -sweep - 1) / max(1, cooling))
            for slot in range(room):
                _refill(model, slots, slot, work, heat, nearest)
                other = np.random.randint(room)
                if other != slot and slots[slot] >= 0 and slots[other] >= 0:
                    _recombine(model, order, slots, slot, other, work, heat)
            for i in range(_load(slots, model.precision, model.pull, 1, work) * (sweep >= 0)):
                member, draw = work.members[i], chain * sweeps + sweep
                present[member] += 1 / (chains * sweeps)
                abundance[member] += max(0.0, work.means[i]) / (chains * sweeps)
                by_chain[chain, model.labels[member]] += (counted[model.labels[member]] != draw) / sweeps
                counted[model.labels[member]] = draw
    return by_chain, present, abundance, nearest
