"""Sequencing errors. Their rate differs between reads and between short stretches of one, and qualities tell it."""

import numpy as np

from isoweave.ragged import Ragged

_STRETCH = 6  # bases
_DELETED, _INSERTED = 0.4, 0.25  # shares of errors; the rest are substitutions


def sequence(templates: Ragged, error_rate: float, rng: np.random.Generator) -> Ragged:
    """Calls for rows of codes. `error_rate` is that of the median read."""
    size, owners = len(templates.values), templates.owners()
    levels = error_rate * rng.lognormal(0, 0.5, len(templates.offsets) - 1)
    stretches = np.repeat(rng.gamma(0.4, 1 / 0.4, size // _STRETCH + 1), _STRETCH)[:size]
    chances = np.minimum(levels[owners] * stretches, 0.6)
    draws = rng.random(size)
    copies = np.where(draws < _DELETED * chances, 0, 1 + (draws < (_DELETED + _INSERTED) * chances))
    codes = np.repeat(templates.values & 3, copies)
    wrong = (np.cumsum(copies) - 1)[(draws < chances) & (copies > 0)]
    codes[wrong] ^= rng.integers(1, 4, len(wrong), np.uint8)
    qualities = np.clip(np.round(-10 * np.log10(chances + 1e-5)), 2, 50).astype(np.uint8)
    return Ragged(np.repeat(qualities, copies) << 2 | codes, np.append(0, np.cumsum(copies))[templates.offsets])
