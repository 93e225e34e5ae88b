"""Splicing that differs between conditions, within each group of cells. Samples are the unit.

A sample's PSI varies by the sampling of its cells and molecules, which is known, and by biology, which a few samples
show only roughly. So the distribution of the biological variance is learned from all features, and each p-value is
averaged over the variances that the feature's residuals allow (the partially Bayes test of Ignatiadis and Sen).
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np
import polars as pl
from anndata import AnnData
from scipy.special import ndtr, softmax

from isoweave.errors import InputError
from isoweave.quantify.replicates import Units, arrange, regress
from isoweave.quantify.significance import with_q_values
from isoweave.splicing.counts import features_of, in_blocks, indicator, labels_of, site_counts
from isoweave.splicing.differential import DESCRIPTION, LEAST_RARER
from isoweave.splicing.moments import Moments, correlation, sum_moments
from isoweave.splicing.usage import Sets, informative, read_sets

_VARIANCES = np.append(0, np.geomspace(1e-5, 1, 22))  # between samples, as shares of that between molecules
_PRIOR = 4.0  # features, spread over those: a feature may vary more than any other has
_LEAST_MOLECULES = 20  # in each condition
_COLUMNS = {
    **DESCRIPTION,
    **dict.fromkeys(("group", "condition_1", "condition_2"), pl.String),
    **dict.fromkeys(("samples_1", "samples_2", "molecules_1", "molecules_2"), pl.Int64),
    **dict.fromkeys(("psi_1", "psi_2", "psi_change"), pl.Float64),
    **{"test": pl.String, "p_value": pl.Float64},
}


def _p_values(values: np.ndarray, spread: np.ndarray, sampling: np.ndarray, units: Units) -> np.ndarray:
    """`spread` is each feature's variance between molecules, and `sampling` the share of it in a unit's value."""
    likelihoods, tails = np.empty((2, len(_VARIANCES), values.shape[1]))
    for number, biological in enumerate(_VARIANCES):
        weights = 1 / (spread * (sampling + biological))
        fit = regress(values, weights, units)
        given, taken = (np.log(np.where(own > 0, own, 1)).sum(axis=0) for own in (weights, units.blocks @ weights))
        likelihoods[number] = (given - taken - np.log(fit.precision) - fit.squares) / 2  # restricted
        tails[number] = 2 * ndtr(-abs(fit.effect) * np.sqrt(fit.precision))
    likelihoods, prior = softmax(likelihoods, axis=0), np.ones(len(_VARIANCES))
    for _ in range(200):
        prior = prior * (likelihoods @ (1 / (prior @ likelihoods))) + _PRIOR / len(prior)
    return prior @ (likelihoods * tails) / (prior @ likelihoods)


def _compare(by_sample: Moments, units: Units) -> pl.DataFrame:
    """A row for each `feature` with enough molecules. Its p-value is null if it has no replicates."""
    sums = Moments(*(units.member @ field for field in by_sample))
    sides, seen, sizes = np.array([~units.second, units.second]), sums.molecules > 0, np.maximum(sums.molecules, 1)
    everything, values = sizes.sum(axis=0, where=seen, initial=1e-9), sums.total / sizes
    spread = sums.squares.sum(axis=0) / everything - (sums.total.sum(axis=0) / everything) ** 2
    molecules, samples = sides @ sums.molecules, sides @ seen.astype(int)
    fit = regress(values, seen.astype(float), units)
    enough = (molecules.min(axis=0) >= _LEAST_MOLECULES) & (fit.precision > 1e-9)
    enough &= spread * molecules.min(axis=0) >= LEAST_RARER / 2  # about the rarer side's molecules to expect there
    tested, p_values = np.flatnonzero(enough & (fit.freedom > 0)), np.full(len(spread), np.nan)
    sampling = np.where(seen, (sizes + sums.pairs * correlation(by_sample)) / sizes**2, np.inf)
    p_values[tested] = _p_values(values[:, tested], spread[tested], sampling[:, tested], units)
    facts = {"feature": np.arange(len(spread)), "p_value": p_values}
    for side, psi in enumerate(sides @ sums.total / np.maximum(molecules, 1)):
        facts |= {
            f"samples_{side + 1}": samples[side],
            f"molecules_{side + 1}": molecules[side],
            f"psi_{side + 1}": psi,
        }
    test = pl.when(pl.col("p_value").is_null()).then(pl.lit("no_replicates")).otherwise(pl.lit(units.test))
    return pl.DataFrame(facts, nan_to_null=True).filter(enough).with_columns(test=test)


def _site_moments(sites: AnnData, sample: np.ndarray, samples: int, threads: int) -> Moments:
    def measure(columns: slice) -> Moments:
        included, covered = site_counts(sites, columns)
        return sum_moments(included, included, covered, sample, samples)

    return Moments(*np.concatenate(in_blocks(measure, sites.layers["covered"], threads), axis=2))


def _compare_isoforms(sets: Sets, sample: np.ndarray, second: np.ndarray, units: Units) -> pl.DataFrame:
    """`sample` is each cell's among those compared, or -1."""
    cells = np.flatnonzero(sample >= 0)
    sets = informative(sets._replace(counts=sets.counts[cells]))
    table = _compare(sets.moments(sample[cells], len(second)), units)
    shares = map(sets.shares, (indicator(second[sample[cells]].astype(int), 2) @ sets.counts).toarray())
    table = table.with_columns(pl.Series(f"psi_{side}", own[table["feature"]]) for side, own in enumerate(shares, 1))
    return table.hstack(sets.isoforms[table["feature"]].rename({"transcript_id": "feature_id"}))


def compare_conditions(
    sites: AnnData,
    isoform_sets: AnnData | None = None,
    *,
    groupby: str = "group",
    contrasts: Sequence[tuple[str, str]] | None = None,
    threads: int = 1,
) -> pl.DataFrame:
    """Test each site and isoform between conditions, within each group: for every pair, or the given `contrasts`.

    `sites.obs` needs `sample` and `condition`. If it has `subject`, samples are paired by that.
    """
    (group, groups), (sample, samples) = labels_of(sites, groupby), labels_of(sites, "sample")
    first = np.unique(sample, return_index=True)[1][-len(samples) :]
    condition, subject = (
        np.array([*names, None])[labels[first]]
        for labels, names in (
            labels_of(sites, "condition"),
            labels_of(sites, "subject" if "subject" in sites.obs else "sample"),
        )
    )
    known = list(dict.fromkeys(filter(None, condition[np.argsort(first)])))
    for name in (name for pair in contrasts or () for name in pair if name not in known):
        raise InputError(f"There is no condition '{name}'. Choose among: {', '.join(known)}.")
    contrasts = list(combinations(known, 2)) if contrasts is None else contrasts
    features, tables = features_of(sites, "feature_id"), [pl.DataFrame(schema=_COLUMNS)]
    sets = read_sets(isoform_sets, sites) if isoform_sets is not None and contrasts else None
    for number, name in enumerate(groups if contrasts else []):
        moments = _site_moments(sites[group == number].copy(), sample[group == number], len(samples), threads)
        for pair in contrasts:
            compared = np.flatnonzero((condition == pair[0]) | (condition == pair[1]))
            second = condition[compared] == pair[1]
            units, rank = arrange(second, list(subject[compared])), np.full(len(samples) + 1, -1)
            rank[compared] = np.arange(len(compared))
            table = _compare(Moments(*(field[compared] for field in moments)), units)
            found = {"site": table.hstack(features[table["feature"]])}
            if sets:
                found["isoform"] = _compare_isoforms(sets, np.where(group == number, rank[sample], -1), second, units)
            facts = {"group": pl.lit(name), "condition_1": pl.lit(pair[0]), "condition_2": pl.lit(pair[1])}
            tables += [table.with_columns(level=pl.lit(level), **facts) for level, table in found.items()]
    tests = pl.concat(tables, how="diagonal_relaxed").with_columns(psi_change=pl.col("psi_2") - pl.col("psi_1"))
    return with_q_values(tests.select(list(_COLUMNS)).cast(_COLUMNS))  # type: ignore[arg-type]
