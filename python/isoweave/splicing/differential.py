"""Splicing that differs between groups of cells."""

from collections.abc import Sequence

import numpy as np
import polars as pl
from anndata import AnnData
from scipy.special import chdtrc

from isoweave.errors import InputError
from isoweave.quantify.significance import FALSE_DISCOVERIES, with_q_values
from isoweave.splicing.betabinomial import FIELDS, compare_groups
from isoweave.splicing.counts import Comparisons, features_of, in_blocks, labels_of, plan_comparisons, site_counts
from isoweave.splicing.distances import wasserstein_interval
from isoweave.splicing.usage import compare_usage, informative, read_sets, small_sample

LEAST_RARER = 10  # molecules on a site's rarer side, in both groups together
DESCRIPTION = {
    **dict.fromkeys(("gene_id", "gene_name", "level", "feature_id", "contig", "strand"), pl.String),
    **{"start": pl.Int64, "end": pl.Int64, "event": pl.String},
}
_COLUMNS = {
    **DESCRIPTION,
    **dict.fromkeys(("group_1", "group_2"), pl.String),
    **dict.fromkeys(("cells_1", "cells_2", "molecules_1", "molecules_2"), pl.Int64),
    **dict.fromkeys(("psi_1", "psi_2", "psi_change", "phi_1", "phi_2"), pl.Float64),
    **dict.fromkeys(("wasserstein", "wasserstein_low", "wasserstein_high"), pl.Float64),
    **dict.fromkeys(("p_value", "mean_p_value", "dispersion_p_value"), pl.Float64),
}


def _test_sites(found: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """From FIELDS. Where phi cannot be tested, the whole test is that of the mean."""
    cells, own_phis = np.minimum(found["cells_1"], found["cells_2"]), ~np.isnan(found["by_phi"])
    fits, lows, highs = (
        np.array([[found[f"{name}{end}_{side}"] for name in ("mean", "phi")] for side in (1, 2)])
        for end in ("", "_low", "_high")
    )
    facts = {name: found[name] for name in ("cells_1", "cells_2", "molecules_1", "molecules_2")}
    for side, (mean, phi) in enumerate(fits, 1):
        facts |= {f"psi_{side}": mean, f"phi_{side}": np.where(own_phis & (abs(mean - 0.5) < 0.4999), phi, np.nan)}
    names = "wasserstein", "wasserstein_low", "wasserstein_high"
    facts |= dict(zip(names, wasserstein_interval(fits, lows, highs), strict=True))
    for name, statistic, freedom in ("", "either", 1 + own_phis), ("mean_", "mean", 1), ("dispersion_", "phi", 1):
        facts[f"{name}p_value"] = chdtrc(freedom, small_sample(found[f"by_{statistic}"], cells))
    facts["wasserstein_low"] *= facts["p_value"] <= 0.05  # a distance of 0 is what the test could not reject
    return facts


def _compare_sites(sites: AnnData, group: np.ndarray, comparisons: Comparisons, threads: int) -> pl.DataFrame:
    features = features_of(sites, "feature_id")
    sides = np.pad(comparisons.sides, [(0, 0), (0, 0), (1, 0)])  # for the cells with no group

    def compare(columns: slice) -> pl.DataFrame:
        included, covered = site_counts(sites, columns)
        used, seen, offsets = (own.astype(np.int64) for own in (included.data, covered.data, covered.indptr))
        found = compare_groups(used, seen, group[covered.indices] + 1, offsets, sides)
        fields = dict(zip(FIELDS, np.moveaxis(found, 2, 0), strict=True))
        ones, molecules = (fields[f"{name}_1"] + fields[f"{name}_2"] for name in ("included", "molecules"))
        site, comparison = np.nonzero(
            ~np.isnan(fields["by_either"]) & (np.minimum(ones, molecules - ones) >= LEAST_RARER)
        )
        facts = _test_sites({name: values[site, comparison] for name, values in fields.items()})
        return features[columns][site].hstack(pl.DataFrame(facts | {"comparison": comparison}, nan_to_null=True))

    return pl.concat(in_blocks(compare, sites.layers["covered"], threads))


def differential(
    sites: AnnData,
    isoform_sets: AnnData | None = None,
    *,
    groupby: str = "group",
    pairs: Sequence[tuple[str, str]] | None = None,
    threads: int = 1,
) -> pl.DataFrame:
    """Test each site, and each gene's isoform usage, between the groups in `sites.obs[groupby]`: each against the
    rest, or the given `pairs`. Cells with no group take no part.

    Cells are the unit, so this says nothing of other samples; see `compare_conditions`.
    """
    group, names = labels_of(sites, groupby)
    for name in (name for pair in pairs or () for name in pair if name not in names):
        raise InputError(f"There is no group '{name}'. Choose among: {', '.join(names)}.")
    comparisons, tables = plan_comparisons(names, pairs), [pl.DataFrame(schema=_COLUMNS)]
    if len(comparisons.sides):
        found = {"site": _compare_sites(sites, group, comparisons, threads)}
        if isoform_sets is not None:
            found["isoform"] = compare_usage(informative(read_sets(isoform_sets, sites)), group, comparisons)
        for level, table in found.items():
            tables.append(table.hstack(comparisons.names[table["comparison"]]).with_columns(level=pl.lit(level)))
    tests = pl.concat(tables, how="diagonal_relaxed").with_columns(psi_change=pl.col("psi_2") - pl.col("psi_1"))
    tests = with_q_values(tests.select(list(_COLUMNS)).cast(_COLUMNS))  # type: ignore[arg-type]
    mean, spread = (pl.col(f"{name}_p_value") <= FALSE_DISCOVERIES for name in ("mean", "dispersion"))
    both = pl.when(mean & spread).then(pl.lit("both"))
    kind = both.when(pl.col("dispersion_p_value") < pl.col("mean_p_value")).then(pl.lit("dispersion"))
    return tests.with_columns(differs_in=pl.when("significant").then(kind.otherwise(pl.lit("mean"))))
