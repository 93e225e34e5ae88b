"""Two conditions compared over samples, with subjects as blocks."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Units(NamedTuple):
    """A *unit* is a subject in one condition, or a sample that has no subject."""

    member: np.ndarray  # [unit, sample]
    second: np.ndarray  # whether each is of the second condition
    blocks: np.ndarray  # [block, unit]: one for each subject that is in both conditions, and one for all other units
    test: str  # "paired" or "replicates"


class Regression(NamedTuple):
    """For each feature."""

    effect: np.ndarray  # second less first
    precision: np.ndarray  # of that, if the weights are the values' precisions
    squares: np.ndarray  # of the residuals, weighted
    freedom: np.ndarray


def arrange(second: np.ndarray, subjects: Sequence[str | None]) -> Units:
    samples = [
        (subject or f"\0{number}", bool(side))
        for number, (subject, side) in enumerate(zip(subjects, second, strict=True))
    ]
    units = sorted(set(samples))
    names = [name for name, _ in units]
    paired = sorted({name for name in names if names.count(name) > 1})
    blocks = [[name == own for name in names] for own in paired] + [[name not in paired for name in names]]
    return Units(
        np.array([[unit == sample for sample in samples] for unit in units]),
        np.array([side for _, side in units]),
        np.array(list(filter(any, blocks)), float),
        "paired" if paired else "replicates",
    )


def regress(values: np.ndarray, weights: np.ndarray, units: Units) -> Regression:
    """Weighted least squares of [unit, feature]. A weight of 0 leaves a value out."""
    blocks, totals = units.blocks, units.blocks @ weights
    side, values = (
        own - blocks.T @ (blocks @ (weights * own) / (totals + 1e-300)) for own in (units.second[:, None], values)
    )
    precision = (weights * side**2).sum(axis=0)
    effect = (weights * side * values).sum(axis=0) / (precision + 1e-300)
    freedom = (weights > 0).sum(axis=0) - (totals > 0).sum(axis=0) - 1
    return Regression(effect, precision, (weights * (values - effect * side) ** 2).sum(axis=0), freedom)
