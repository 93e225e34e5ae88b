"""How PSI varies from cell to cell."""

import zlib

import numpy as np
import polars as pl
from anndata import AnnData
from scipy.special import ndtr, ndtri, stdtrit

from isoweave.splicing.betabinomial import MEAN, PHI, fit_sites
from isoweave.splicing.counts import columns_of, features_of, in_blocks, site_counts
from isoweave.splicing.sites import LEAST_MOLECULES

_RESAMPLES = 200
_LEAST_CELLS = 20  # with two molecules or more: a single one says nothing of phi


def _fit(
    included: np.ndarray, covered: np.ndarray, label: np.ndarray, seeds: np.ndarray, resamples: int
) -> tuple[np.ndarray, np.ndarray]:
    """The cells with each label, of which there are as many as seeds."""
    depth = int(covered.max(initial=0)) + 1
    keys = (label * depth + covered.astype(np.int64)) * depth + included.astype(np.int64)
    pairs, counts = np.unique(keys, return_counts=True)
    offsets = (pairs // depth**2).searchsorted(np.arange(len(seeds) + 1))
    return fit_sites(pairs % depth, pairs // depth % depth, counts, offsets, seeds, resamples)


def _intervals(fits: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """[end, site, parameter]. Percentiles of the resamples, corrected for their bias and widened for few cells."""
    bias = ndtri((0.5 + np.sign(fits[:, :1] - fits[:, 1:]).mean(axis=1) / 2).clip(0.25, 0.75))
    width = (stdtrit(cells - 1, 0.975) * np.sqrt(cells / (cells - 1)))[:, None]
    levels = ndtr(np.array([np.minimum(2 * bias, 0) - width, np.maximum(2 * bias, 0) + width]))
    ranks = (levels * (_RESAMPLES + 1) - 1).round().clip(0, _RESAMPLES - 1).astype(int)
    return np.take_along_axis(np.sort(fits[:, 1:], axis=1), ranks.swapaxes(0, 1), axis=1).swapaxes(0, 1)


def fit_groups(included: np.ndarray, covered: np.ndarray, group: np.ndarray, groups: int) -> np.ndarray:
    """One site's mean and phi in each group."""
    return _fit(included[group >= 0], covered[group >= 0], group[group >= 0], np.zeros(groups, np.int64), 0)[0][:, 0]


def heterogeneity(sites: AnnData, *, threads: int = 1) -> pl.DataFrame:
    """For each site, the mean and the dispersion (phi) of PSI over cells, with 95% bootstrap intervals.

    Phi is 0 if all cells have the same mixture, and 1 if each cell has only one side.
    """
    features = features_of(sites, "site_id")

    def fit(columns: slice) -> pl.DataFrame:
        included, covered = site_counts(sites, columns)
        cells, molecules, ones, several = (own.sum(axis=0) for own in (covered > 0, covered, included, covered > 1))
        kept = np.flatnonzero((several >= _LEAST_CELLS) & (np.minimum(ones, molecules - ones) >= LEAST_MOLECULES))
        included, covered, table = included[:, kept], covered[:, kept], features[columns][kept]
        seeds = np.array([zlib.crc32(name.encode()) for name in table["site_id"]], np.int64)
        fits, ceilings = _fit(included.data, covered.data, columns_of(covered), seeds, _RESAMPLES)
        low, high = _intervals(fits, several[kept])
        # If no cell has two molecules of the rarer side, nor has any resample: all give 0, however little that says.
        high[:, PHI] = np.maximum(high[:, PHI], ceilings)
        facts = {"cells": cells[kept].astype(np.int64), "molecules": molecules[kept].astype(np.int64)}
        for name, axis in ("psi", MEAN), ("phi", PHI):
            facts |= {name: fits[:, 0, axis], f"{name}_low": low[:, axis], f"{name}_high": high[:, axis]}
        return table.hstack(pl.DataFrame(facts))

    return pl.concat(in_blocks(fit, sites.layers["covered"], threads))
