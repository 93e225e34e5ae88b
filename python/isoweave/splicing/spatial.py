"""PSI that is patterned in space, found without domains.

The tissue is cut into tiles of several sizes. At each size, the statistic is the sum of the products of the residuals
of all pairs of spots in one tile, which is near 0 unless neighbours err alike. Its variance and skew are taken from the
residuals themselves, so it holds whatever the spots' depths and however much spots vary on their own.
"""

import numpy as np
import polars as pl
from anndata import AnnData
from scipy.special import chdtrc

from isoweave.errors import InputError
from isoweave.quantify.significance import with_q_values
from isoweave.splicing.counts import columns_of, features_of, in_blocks, indicator, like, site_counts
from isoweave.splicing.differential import LEAST_RARER
from isoweave.splicing.moments import correlation, sum_moments

_LEAST_SPOTS = 30  # that cover a site
_SMALLEST_TILE, _MOST_HALVINGS = 5, 10  # spots; and so there are at most 1,024 tiles


def cut_tiles(places: np.ndarray, halvings: int) -> np.ndarray:
    """Each spot's tile. Tiles are halved across their longer side, and the two halves of tile t are 2t and 2t + 1."""
    tile = np.zeros(len(places), np.int64)
    for level in range(halvings):
        sizes = np.bincount(tile, minlength=1 << level)
        spreads = [np.bincount(tile, own**2) - np.bincount(tile, own) ** 2 / sizes for own in (places - places[0]).T]
        along = places[np.arange(len(tile)), np.argmax(np.round(spreads, 6), axis=0)[tile]]
        rank = np.argsort(np.lexsort((*places.T, along, tile))) - (np.cumsum(sizes) - sizes)[tile]
        tile = 2 * tile + (2 * rank >= sizes[tile])
    return tile


def _test_tiles(sums: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The p-value, by a chi-square with the same three cumulants; and the variance of PSI between tiles.

    `sums` is [residual, its 2nd, 3rd, 4th and 6th power, weight, its square; tile; site].
    """
    first, second, third, fourth, sixth, weight, squared = sums
    variance = 2 * (second**2 - fourth).sum(axis=0).clip(0) + 1e-12
    # Residuals sum to zero, which takes about so much from the products.
    products = (first**2 - second).sum(axis=0) + variance / 2 / (second.sum(axis=0) + 1e-12)
    skew = 8 * (second**3 - 3 * second * fourth + 2 * sixth).sum(axis=0) + 4 * (third**2 - sixth).sum(axis=0).clip(0)
    freedom = (8 * variance**3 / np.maximum(skew, 1e-12) ** 2).clip(0.5, 1e6)
    p_values = chdtrc(freedom, (freedom + products * np.sqrt(2 * freedom / variance)).clip(0))
    return p_values, products / ((weight**2 - squared).sum(axis=0) + 1e-12)


def spatial_patterns(sites: AnnData, *, threads: int = 1) -> pl.DataFrame:
    """Test whether each site's PSI is more alike in nearby spots than in distant ones, by `obsm["spatial"]`."""
    if "spatial" not in sites.obsm:
        raise InputError("The cells have no coordinates. Give --positions to the run, or set obsm['spatial'].")
    places, features = np.asarray(sites.obsm["spatial"], float), features_of(sites, "site_id")
    placed = np.flatnonzero(~np.isnan(places).any(axis=1))
    halvings = min(_MOST_HALVINGS, int(np.log2(max(1, len(placed) / _SMALLEST_TILE))))
    member = indicator(cut_tiles(places[placed], halvings), 1 << halvings)
    scales = 1 << np.arange(halvings, min(1, halvings - 1), -2)

    def test(columns: slice) -> pl.DataFrame:
        included, covered = site_counts(sites, columns, placed)
        moments, site = sum_moments(included, included, covered, np.zeros(len(placed), int), 1), columns_of(covered)
        weights = like(covered, covered.data / (1 + (covered.data - 1) * correlation(moments)[site]))
        shares = included.data / covered.data
        psi = like(covered, weights.data * shares).sum(axis=0) / (weights.sum(axis=0) + 1e-12)
        residuals = weights.data * (shares - psi[site])
        powers = *(residuals**power for power in (1, 2, 3, 4, 6)), weights.data, weights.data**2
        sums = np.array([(member @ like(covered, own)).toarray() for own in powers])
        found = np.array(
            [_test_tiles(sums.reshape(7, tiles, len(sums[0]) // tiles, -1).sum(axis=2)) for tiles in scales]
        )
        best, p_values = found[:, 0].argmin(axis=0), np.sort(found[:, 0], axis=0)
        facts = {"spots": moments.cells[0].astype(int), "molecules": moments.molecules[0].astype(int), "psi": psi}
        facts |= {"tiles": scales[best], "psi_sd": np.sqrt(found[best, 1, np.arange(len(psi))].clip(0, 0.25))}
        facts["p_value"] = (p_values.T * len(scales) / np.arange(1, len(scales) + 1)).min(axis=1)  # Simes
        rarer = np.minimum(moments.total, moments.molecules - moments.total)[0]
        table = features[columns].hstack(pl.DataFrame(facts))
        return table.filter((moments.cells[0] >= _LEAST_SPOTS) & (rarer >= LEAST_RARER))

    return with_q_values(pl.concat(in_blocks(test, sites.layers["covered"], threads)))
