"""Sums over the cells of each *unit*, such as a group or a sample, and how alike the molecules of one cell are.

Each molecule has a value: 1 or 0 for a site that it includes or excludes, or its probability of being some isoform.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csc_array

from isoweave.splicing.counts import indicator, like


class Moments(NamedTuple):
    """[unit, feature]."""

    cells: np.ndarray
    molecules: np.ndarray
    pairs: np.ndarray  # ordered pairs of molecules in one cell
    total: np.ndarray  # of the values
    squares: np.ndarray  # of the values
    cell_squares: np.ndarray  # of the values, were each that of its cell's mean


def sum_moments(totals: csc_array, squares: csc_array, molecules: csc_array, unit: np.ndarray, units: int) -> Moments:
    """From matrices of cells by features."""
    sizes, member = molecules.data, indicator(unit, units)
    parts = like(molecules, np.ones_like(sizes)), molecules, like(molecules, sizes * (sizes - 1)), totals, squares
    cell_squares = totals.multiply(totals).multiply(like(molecules, 1 / sizes))
    return Moments(*((member @ part).toarray() for part in (*parts, cell_squares)))


def correlation(moments: Moments, pool: np.ndarray | None = None) -> np.ndarray:
    """For each feature, that of two molecules of one cell, given its unit: the moment estimate of phi, by an analysis
    of variance. Features with one label in `pool` share an estimate."""
    cells, molecules, pairs, total, squares, cell_squares = moments
    seen, sizes = molecules > 0, np.maximum(molecules, 1)
    freedom = (cells - seen).sum(axis=0)
    between = (cell_squares - total**2 / sizes).sum(axis=0) / np.maximum(freedom, 1)
    within = (squares - cell_squares).sum(axis=0) / np.maximum((molecules - cells).sum(axis=0), 1)
    size = (molecules - (pairs + molecules) / sizes).sum(axis=0) / np.maximum(freedom, 1)
    parts = [(between - within) * (pairs.sum(axis=0) > 0), between + (size - 1) * within]
    excess, whole = parts if pool is None else (np.bincount(pool, part)[pool] for part in parts)
    return (excess / np.maximum(whole, 1e-12)).clip(0, 1)
