"""Maximum likelihood for the beta-binomial, by its mean (PSI) and phi = 1 / (alpha + beta + 1).

All that the likelihood needs of a group of cells is its *tails*: for each j, the cells with more than j including,
excluding and covering molecules. So a fit costs the same for ten cells as for a million. *Fits* have a row for each
group: its mean and its phi.
"""

import numpy as np

from isoweave.jit import inner, kernel

MEAN, PHI = range(2)
_LOWEST, _HIGHEST = (1e-9, 0.0), (1 - 1e-9, 1 - 1e-6)
_SETTLED = 1e-6
_DROP = 1.9207  # of the log-likelihood, at the ends of a 95% interval
LEAST_CELLS = 10  # with a molecule, to test a mean; with two molecules, to test phi

# What `compare_groups` gives. The statistics are twice the gain in log-likelihood; the ranges are 95% intervals.
SIDE_FIELDS = "cells", "molecules", "included", "mean", "phi", "mean_low", "mean_high", "phi_low", "phi_high"
FIELDS = *(f"{name}_{side}" for side in (1, 2) for name in SIDE_FIELDS), "by_either", "by_mean", "by_phi"
_SIDE, _WIDTH = len(SIDE_FIELDS), len(FIELDS)


@inner
def _log_likelihood(tails: np.ndarray, mean: float, phi: float) -> float:
    """Less the binomial coefficients."""
    total, weights = 0.0, (mean, 1 - mean, 1.0)
    for kind in range(3):
        for j in range(tails.shape[1]):
            if tails[kind, j] == 0:
                break
            total += (-1 if kind == 2 else 1) * tails[kind, j] * np.log(weights[kind] * (1 - phi) + j * phi)
    return total


@inner
def _slopes(tails: np.ndarray, mean: float, phi: float, axis: int) -> tuple[float, float]:
    """The first and second derivative by MEAN or PHI."""
    first = second = 0.0
    weights = mean, 1 - mean, 1.0
    for kind in range(2 + axis):
        for j in range(tails.shape[1]):
            if tails[kind, j] == 0:
                break
            slope = j - weights[kind] if axis == PHI else (1 - 2 * kind) * (1 - phi)
            slope /= weights[kind] * (1 - phi) + j * phi
            share = (-1 if kind == 2 else 1) * tails[kind, j] * slope
            first, second = first + share, second - share * slope
    return first, second


@inner
def _climb(tails: np.ndarray, fits: np.ndarray, axis: int) -> float:
    """Give these groups the mean, or phi, that is best for all, by Newton's steps in a bracket. Returns the move."""
    low, high, start = _LOWEST[axis], _HIGHEST[axis], fits[0, axis]
    value, tried_low, tried_high = start, False, False
    for _ in range(60):
        first = second = 0.0
        for group in range(len(fits)):
            fits[group, axis] = value
            slopes = _slopes(tails[group], fits[group, MEAN], fits[group, PHI], axis)
            first, second = first + slopes[0], second + slopes[1]
        if first > 0:
            low, tried_low = value, True
        else:
            high, tried_high = value, True
        target = value - first / second if second < 0 else (high if first > 0 else low)
        if target <= low:
            target = (low + high) / 2 if tried_low else low
        elif target >= high:
            target = (low + high) / 2 if tried_high or value < 0.99 else high
        # Beside a pole of the logarithm, Newton's steps are short however far the top is.
        if abs(target - value) <= _SETTLED * min(1.0, 100 * min(value, 1 - value)):
            break
        value = target
    return abs(value - start)


@inner
def _fit(tails: np.ndarray, fits: np.ndarray, one_mean: bool, one_phi: bool) -> float:
    """From the values in `fits`. Returns the log-likelihood."""
    for turn in range(100):
        moved = 0.0
        for axis in range(2):
            size = len(fits) if (one_phi if axis == PHI else one_mean) else 1
            for group in range(0, len(fits), size):
                moved += _climb(tails[group : group + size], fits[group : group + size], axis)
        if turn and moved < 10 * _SETTLED:
            break
    total = 0.0
    for group in range(len(fits)):
        total += _log_likelihood(tails[group], fits[group, MEAN], fits[group, PHI])
    return total


@inner
def _add_cells(counts: np.ndarray, included: int, covered: int, cells: float) -> None:
    counts[0, included] += cells
    counts[1, covered - included] += cells
    counts[2, covered] += cells


@inner
def _to_tails(counts: np.ndarray) -> None:
    """From the cells with exactly j molecules, in place."""
    for kind in range(3):
        more = 0.0
        for j in range(counts.shape[1] - 1, -1, -1):
            more, counts[kind, j] = more + counts[kind, j], more


@inner
def _start(tails: np.ndarray, fits: np.ndarray) -> None:
    """From the pooled share, and a phi that is neither edge."""
    included = covered = 0.0
    for group in range(len(fits)):
        for j in range(tails.shape[2]):
            included, covered = included + tails[group, 0, j], covered + tails[group, 2, j]
    for group in range(len(fits)):
        fits[group, MEAN], fits[group, PHI] = (included + 0.01) / (covered + 0.02), 0.1


@inner
def _edge(tails: np.ndarray, mean: float, phi: float, axis: int, limit: float) -> float:
    """The end of an interval for MEAN or PHI, towards `limit`, with the other held."""
    floor, near, far = _log_likelihood(tails, mean, phi) - _DROP, 0.0, 1.0
    value = phi if axis == PHI else mean
    for step in range(11):  # the first tries the limit; then the root of the distance is halved, for precision nearby
        share = (near + far) / 2 if step else far
        trial = value + share**2 * (limit - value)
        if _log_likelihood(tails, mean if axis == PHI else trial, trial if axis == PHI else phi) >= floor:
            near = share
        else:
            far = share
        if near == far:
            break
    return value + ((near + far) / 2) ** 2 * (limit - value)


@kernel
def fit_sites(
    included: np.ndarray, covered: np.ndarray, cells: np.ndarray, offsets: np.ndarray, seeds: np.ndarray, resamples: int
) -> tuple[np.ndarray, np.ndarray]:
    """[site, resample, MEAN or PHI], where resample 0 is the cells as they are; and the highest phi that their
    likelihood allows.

    Between its `offsets`, each site has the numbers of `cells` with each pair of counts. A resample takes each cell a
    Poisson number of times.
    """
    found, ceilings = np.empty((len(seeds), resamples + 1, 2)), np.empty(len(seeds))
    for site in range(len(seeds)):
        np.random.seed(seeds[site])
        deepest = 0
        for pair in range(offsets[site], offsets[site + 1]):
            deepest = max(deepest, covered[pair])
        tails = np.empty((1, 3, deepest + 1))
        for resample in range(resamples + 1):
            tails.fill(0)
            for pair in range(offsets[site], offsets[site + 1]):
                taken = np.random.poisson(cells[pair]) if resample else cells[pair]
                _add_cells(tails[0], included[pair], covered[pair], float(taken))
            _to_tails(tails[0])
            fits = found[site, resample : resample + 1]
            if resample:
                fits[0, MEAN], fits[0, PHI] = found[site, 0, MEAN], found[site, 0, PHI]
            else:
                _start(tails, fits)
            _fit(tails, fits, True, True)
            if not resample:
                ceilings[site] = _edge(tails[0], fits[0, MEAN], fits[0, PHI], PHI, _HIGHEST[PHI])
    return found, ceilings


@inner
def _compare(tails: np.ndarray, fits: np.ndarray, row: np.ndarray) -> None:
    """Each parameter is tested with the other left free, unless the cells cannot show a phi for each side."""
    own_phis = min(tails[0, 2, 1], tails[1, 2, 1]) >= LEAST_CELLS
    _start(tails, fits)
    same = one_mean = _fit(tails, fits, True, True)
    if own_phis:
        one_mean = _fit(tails, fits, True, False)
        _start(tails, fits)
    full = one_phi = _fit(tails, fits, False, True)
    if own_phis:
        full = max(_fit(tails, fits, False, False), one_mean)
    row[-3], row[-2] = 2 * (full - same), 2 * (full - one_mean)
    row[-1] = 2 * (full - one_phi) if own_phis else np.nan
    for side in range(2):
        own, at, mean, phi = tails[side], side * _SIDE + 3, fits[side, MEAN], fits[side, PHI]
        row[at], row[at + 1] = mean, phi
        for axis in range(1 + own_phis):
            row[at + 2 + 2 * axis] = _edge(own, mean, phi, axis, _LOWEST[axis])
            row[at + 3 + 2 * axis] = _edge(own, mean, phi, axis, _HIGHEST[axis])


@kernel
def compare_groups(
    included: np.ndarray, covered: np.ndarray, group: np.ndarray, offsets: np.ndarray, sides: np.ndarray
) -> np.ndarray:
    """[site, comparison, FIELDS]; NaN but for the counts where a side has too few cells, or all molecules agree.

    Between its `offsets`, each site has the counts and the `group` of its cells. `sides` is [comparison, side, group].
    """
    found, fits = np.full((len(offsets) - 1, len(sides), _WIDTH), np.nan), np.empty((2, 2))
    for site in range(len(found)):
        size = 2
        for cell in range(offsets[site], offsets[site + 1]):
            size = max(size, covered[cell] + 1)
        by_group, tails = np.zeros((sides.shape[2], 3, size)), np.empty((2, 3, size))
        for cell in range(offsets[site], offsets[site + 1]):
            _add_cells(by_group[group[cell]], included[cell], covered[cell], 1.0)
        for comparison in range(len(sides)):
            row = found[site, comparison]
            tails.fill(0)
            for side in range(2):
                for member in range(len(by_group)):
                    for kind in range(3 * sides[comparison, side, member]):
                        for j in range(size):
                            tails[side, kind, j] += by_group[member, kind, j]
                _to_tails(tails[side])
                at = side * _SIDE
                row[at], row[at + 1], row[at + 2] = tails[side, 2, 0], tails[side, 2].sum(), tails[side, 0].sum()
            if min(row[0], row[_SIDE]) >= LEAST_CELLS and 0 < row[2] + row[_SIDE + 2] < row[1] + row[_SIDE + 1]:
                _compare(tails, fits, row)
    return found
