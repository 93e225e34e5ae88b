"""The Wasserstein distance between two Beta distributions of PSI: the area between their distribution functions."""

import numpy as np
from scipy.special import betainc

_NARROWEST = 1e-4  # phi. Below it, a distribution is taken to be its mean.
_HALVINGS = 9  # the area is at a maximum where the functions cross, so its error is about the square of theirs


def _below(fits: np.ndarray, at: np.ndarray, lifted: int = 0) -> np.ndarray:
    """The share of the cells with a PSI under `at`; or, if `lifted`, the share of their summed PSI."""
    mean, size = fits[0], 1 / np.maximum(fits[1], _NARROWEST) - 1
    return betainc(mean * size + lifted, (1 - mean) * size, at)


def _integral(fits: np.ndarray, at: np.ndarray) -> np.ndarray:
    """Of the distribution function, from 0."""
    area, wide = np.maximum(at - fits[0], 0), fits[1] > _NARROWEST
    fits, at = fits[:, wide], at[wide]
    area[wide] = at * _below(fits, at) - fits[0] * _below(fits, at, 1)
    return area


def wasserstein(fits: np.ndarray) -> np.ndarray:
    """`fits` is [side, mean or phi, pair]. The functions cross once if one has both the larger alpha and the larger
    beta, and otherwise not at all."""
    narrow, wide = np.where(fits[0, 1] <= fits[1, 1], fits, fits[::-1])
    sizes = [1 / np.maximum(phi, _NARROWEST) - 1 for _, phi in (narrow, wide)]
    cross = (narrow[0] * sizes[0] > wide[0] * sizes[1]) & ((1 - narrow[0]) * sizes[0] > (1 - wide[0]) * sizes[1])
    distance, (narrow, wide) = abs(narrow[0] - wide[0]), (narrow[:, cross], wide[:, cross])
    at, spread = narrow[0].copy(), narrow[1] > _NARROWEST
    angle, one, other = np.full(spread.sum(), np.pi / 4), narrow[:, spread], wide[:, spread]
    for step in np.pi / 8 / 2 ** np.arange(_HALVINGS):  # of an angle, which resolves the edges finely
        angle += np.where(_below(other, np.sin(angle) ** 2) > _below(one, np.sin(angle) ** 2), step, -step)
    at[spread] = np.sin(angle) ** 2
    before = _integral(wide, at) - _integral(narrow, at)
    distance[cross] = np.maximum(distance[cross], 2 * before - (narrow[0] - wide[0]))
    return distance


def wasserstein_interval(fits: np.ndarray, lows: np.ndarray, highs: np.ndarray) -> np.ndarray:
    """The distance, and the ends of its interval, from those of the four parameters (NaN for one that has none).

    Each parameter is moved to both its ends, and the changes are added as independent errors (Zou's MOVER).
    """
    distance, squares = wasserstein(fits), np.zeros((2, fits.shape[2]))
    for side, axis in np.ndindex(2, 2):
        changes = [np.zeros_like(distance)]
        for ends in lows, highs:
            moved = fits.copy()
            moved[side, axis] = np.where(np.isnan(ends[side, axis]), fits[side, axis], ends[side, axis])
            changes.append(wasserstein(moved) - distance)
        up, down = np.max(changes, axis=0), np.min(changes, axis=0)
        # A move that passes the other side's value has gone through the least distance, and out again.
        passed = (lows[side, axis] <= fits[1 - side, axis]) & (fits[1 - side, axis] <= highs[side, axis])
        squares += np.stack([np.where(passed, np.maximum(up, -down), down), up]) ** 2
    return np.stack([distance, distance - np.sqrt(squares[0]), distance + np.sqrt(squares[1])]).clip(0, 1)
