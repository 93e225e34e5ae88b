"""How PSI varies from cell to cell."""

import zlib

import numpy as np
import polars as pl
from anndata import AnnData

from isoweave.splicing.betabinomial import MEAN, PHI, fit_sites
from isoweave.splicing.counts import columns_of, features_of, in_blocks, site_counts
from isoweave.splicing.sites import LEAST_MOLECULES

_RESAMPLES = 200
_LEAST_CELLS = 20  # with two molecules or more: a single one says nothing of phi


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
        depth = int(covered.data.max(initial=0)) + 1
        keys = (columns_of(covered) * depth + covered.data.astype(np.int64)) * depth + included.data.astype(np.int64)
        pairs, counts = np.unique(keys, return_counts=True)
        offsets = (pairs // depth**2).searchsorted(np.arange(len(kept) + 1))
        seeds = np.array([zlib.crc32(name.encode()) for name in table["site_id"]], np.int64)
        fits = fit_sites(pairs % depth, pairs // depth % depth, counts, offsets, seeds, _RESAMPLES)
        low, high = np.quantile(fits[:, 1:], [0.025, 0.975], axis=1)
        facts = {"cells": cells[kept].astype(np.int64), "molecules": molecules[kept].astype(np.int64)}
        for name, axis in ("psi", MEAN), ("phi", PHI):
            facts |= {name: fits[:, 0, axis], f"{name}_low": low[:, axis], f"{name}_high": high[:, axis]}
        return table.hstack(pl.DataFrame(facts))

    return pl.concat(in_blocks(fit, sites.layers["covered"], threads))
