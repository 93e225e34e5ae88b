"""The splicing statistics, against scipy and against simulated truth."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from anndata import AnnData
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import optimize, stats
from scipy.sparse import csc_array, csr_matrix

import splicing as drawn
from isoweave import api
from isoweave.errors import InputError
from isoweave.quantify.significance import adjusted, with_q_values
from isoweave.splicing import clusters
from isoweave.splicing.betabinomial import FIELDS, compare_groups
from isoweave.splicing.distances import wasserstein
from isoweave.splicing.heterogeneity import fit_groups
from isoweave.splicing.markers import rank_sum_scores

fits = st.tuples(st.floats(0.1, 0.9), st.floats(0.001, 0.9))


@pytest.fixture
def rng():
    return np.random.default_rng(7)


def draw_cells(seed, mean, phi, cells=80, depth=6):
    rng = np.random.default_rng(seed)
    covered = 1 + rng.poisson(depth * rng.random(cells))
    return rng.binomial(covered, drawn.draw_psi(rng, mean, phi, cells)), covered


def likelihood(cells, mean, phi):
    size = 1 / max(phi, 1e-7) - 1
    return stats.betabinom.logpmf(*cells, mean * size, (1 - mean) * size).sum()


def best(function, parameters):
    bounds = [(1e-4, 1 - 1e-4)] * parameters
    return -optimize.minimize(
        lambda own: -function(*own), [0.4] * parameters, bounds=bounds, method="SLSQP", tol=1e-9
    ).fun


@given(st.integers(0, 1000), fits)
def test_a_fit_is_as_likely_as_scipys(seed, truth):
    cells = draw_cells(seed, *truth)
    (found,) = fit_groups(*cells, np.zeros(80, np.int64), 1)
    assert likelihood(cells, *found) == pytest.approx(best(lambda *own: likelihood(cells, *own), 2), abs=0.02)


@settings(max_examples=15)
@given(st.integers(0, 1000), fits, fits)
def test_likelihood_ratios_are_scipys(seed, first, second):
    one, other = draw_cells(seed, *first), draw_cells(seed + 1, *second)

    def both(mean_1, phi_1, mean_2, phi_2):
        return likelihood(one, mean_1, phi_1) + likelihood(other, mean_2, phi_2)

    full = best(both, 4)
    nulls = {
        "by_either": best(lambda mean, phi: both(mean, phi, mean, phi), 2),
        "by_mean": best(lambda mean, phi_1, phi_2: both(mean, phi_1, mean, phi_2), 3),
        "by_phi": best(lambda mean_1, mean_2, phi: both(mean_1, phi, mean_2, phi), 3),
    }
    counts, sides = np.concatenate([one, other], axis=1), np.eye(2, dtype=bool)[None]
    found = dict(
        zip(FIELDS, compare_groups(*counts, np.arange(160) // 80, np.array([0, 160]), sides)[0, 0], strict=True)
    )
    assert {name: found[name] for name in nulls} == pytest.approx(
        {name: 2 * (full - own) for name, own in nulls.items()}, abs=0.05
    )
    for end in "low", "high":
        assert likelihood(one, found["mean_1"], found["phi_1"]) - likelihood(
            one, found[f"mean_{end}_1"], found["phi_1"]
        ) == pytest.approx(1.92, abs=0.1)


@given(fits, fits)
def test_the_distance_is_the_area_between_the_distributions(first, second):
    assert wasserstein(np.array([first, second])[:, :, None]) == pytest.approx(
        drawn.true_distance([first, second]), abs=1e-3
    )


def test_the_distance_from_a_point_is_the_mean_deviation():
    found = wasserstein(np.array([[[0.5, 0.2], [0, 0]], [[0.5, 0.7], [1 / 3, 0]]]))
    assert found == pytest.approx([0.25, 0.5], abs=1e-3)  # phi = 1/3 is the uniform distribution


@pytest.mark.parametrize("phi", [0, 0.1, 0.6])
def test_phi_is_unbiased_and_its_interval_covers(rng, phi):
    found = drawn.phi_figures(rng, 300, 2, phi, 200)
    assert abs(found["bias"]) < 0.03
    assert found["coverage"] >= 0.9


def test_a_rare_side_does_not_make_phi_certain():
    included = np.array([[1]] * 6 + [[0]] * 54)
    (found,) = api.heterogeneity(drawn.as_sites({"included": included, "covered": np.full((60, 1), 2)})).rows(
        named=True
    )
    assert (found["psi"], found["phi"]) == pytest.approx((0.05, 0), abs=1e-5)
    assert found["phi_high"] > 0.2


@pytest.mark.parametrize(("depth", "phi"), [(0.5, 0), (0.7, 0.4), (8, 0.3)])
def test_groups_that_differ_in_depth_and_truncation_give_even_p_values(rng, depth, phi):
    found = drawn.null_groups(rng, 500, depth, phi, 600)
    for level in "site", "isoform":
        assert 0.02 < (found.filter(level=level)["p_value"] < 0.05).mean() <= 0.06
    assert found["significant"].sum() <= 2


def test_mean_and_dispersion_are_told_apart(rng):
    group = np.arange(1200) % 3
    mean, phi = (
        np.where(group[:, None] == 2, *own) for own in ([[0.7, 0.4, 0.7, 0.4], 0.4], [[0.1, 0.6, 0.6, 0.1], 0.1])
    )
    data = drawn.draw_sites(rng, 1200, 4, 5, mean, phi, group=np.array(["a", None, "c"])[group])
    found = api.differential(data, pairs=[("a", "c")]).sort("feature_id")
    assert found["differs_in"].to_list() == ["mean", "dispersion", "both", None]
    assert found["psi_change"].to_list() == pytest.approx([0.3, 0, 0.3, 0], abs=0.06)
    assert found["phi_2"].to_list() == pytest.approx([0.1, 0.6, 0.6, 0.1], abs=0.07)
    assert found["cells_1"].max() <= 400
    with pytest.raises(InputError, match="no group 'b'"):
        api.differential(data, pairs=[("a", "b")])


def test_the_interval_of_the_distance_covers(rng):
    for pair in [(0.5, 0.05), (0.5, 0.6)], [(0.4, 0.2), (0.4, 0.2)]:
        assert drawn.distance_coverage(rng, 4, pair, sites=200) >= 0.9


def test_usage_is_estimated_through_molecules_that_fit_both_isoforms(rng):
    group = np.arange(600) % 3
    data = drawn.draw_sites(rng, 600, 2, 8, np.where(group[:, None] == 0, [0.8, 0.3], 0.3), 0, group=group)
    found = api.differential(data, drawn.as_sets(data, rng, 0.7)).filter(level="isoform", group_2="0").sort("gene_id")
    assert found["significant"].to_list() == [True, False]
    assert abs(found["psi_change"][0]) == pytest.approx(0.5, abs=0.06)


def test_layers_may_be_dense_and_results_do_not_depend_on_threads_or_the_order_of_cells(rng):
    data = drawn.draw_sites(rng, 100, 1100, 2, 0.4, 0.2, group=np.arange(100) % 2)
    other = data[::-1].copy()
    other.layers = {name: other.layers[name].toarray() for name in ("included", "covered")}
    for test in api.heterogeneity, api.differential:
        assert test(data).equals(test(other, threads=2))
    other.layers["included"] += 1
    with pytest.raises(InputError, match="no more 'included'"):
        api.heterogeneity(other)


@given(st.lists(st.sampled_from([None, 0.001, 0.02, 0.5]) | st.floats(0, 1), min_size=1, max_size=12))
def test_adjusted_p_values_are_scipys(values):
    given_values = pl.Series(values, dtype=pl.Float64)
    found = adjusted(given_values)
    assert found.is_null().equals(given_values.is_null())
    assert found.drop_nulls().to_list() == pytest.approx(
        stats.false_discovery_control(given_values.drop_nulls()).tolist()
    )


def test_genes_with_many_true_sites_do_not_let_false_genes_in(rng):
    tests = pl.DataFrame({"gene_id": np.arange(40_000) // 20, "p_value": rng.random(40_000)})
    found = with_q_values(
        tests.with_columns(pl.when(pl.col("gene_id") < 100).then(1e-9).otherwise("p_value").alias("p_value"))
    )
    by_site, by_gene = (found.filter(pl.col(name) <= 0.05)["gene_id"].unique() for name in ("test_q_value", "q_value"))
    assert (by_gene >= 100).mean() < 0.1 < 0.3 < (by_site >= 100).mean()


@pytest.mark.parametrize("paired", [False, True])
def test_samples_are_the_unit(rng, paired):
    figures = drawn.study_figures(rng, paired, 10)
    assert figures["null runs with a gene"] <= 0.1
    assert figures["power"] >= 0.8


def test_cells_are_no_replicates(rng):
    data, _ = drawn.draw_study(rng, 0, sites=400)
    assert api.differential(data, groupby="condition")["significant"].any()
    found = api.compare_conditions(data, drawn.as_sets(data, rng, 0.3))
    assert set(found["level"]) == {"site", "isoform"}
    assert not found["significant"].any()
    alone = api.compare_conditions(data[data.obs["sample"].isin([0, 4])])
    assert (set(alone["test"]), alone["p_value"].count()) == ({"no_replicates"}, 0)


def test_pairing_takes_out_what_subjects_differ_by(rng):
    data, _ = drawn.draw_study(rng, 100, True, 300)
    paired = api.compare_conditions(data)["significant"].sum()
    del data.obs["subject"]
    assert paired > 40 > 2 * api.compare_conditions(data)["significant"].sum()


def test_rings_are_found_and_a_gradient_of_depth_is_not(rng):
    null, patterned = (api.spatial_patterns(drawn.draw_tissue(rng, 1, change, sites=500)) for change in (0, 0.2))
    assert 0.015 < (null["p_value"] < 0.05).mean() <= 0.06
    assert patterned["significant"].mean() > 0.9
    assert patterned["psi_sd"].median() == pytest.approx(0.2 / np.sqrt(2), abs=0.04)


@given(st.lists(st.integers(0, 3), min_size=8, max_size=8).filter(lambda values: len(set(values)) > 1))
def test_rank_sums_are_scipys(values):
    (found,), _ = rank_sum_scores(csc_array(np.array([values], float).T), np.arange(8) // 5, 2)
    truth = stats.mannwhitneyu(values[:5], values[5:], use_continuity=False, alternative="greater", method="asymptotic")
    assert stats.norm.sf(found) == pytest.approx(truth.pvalue)


@pytest.mark.parametrize("landmarks", [300, 2000])
def test_clusters_are_cell_types_and_not_samples(rng, monkeypatch, landmarks):
    monkeypatch.setattr(clusters, "_MOST_LANDMARKS", landmarks)
    sample = np.arange(900) // 300
    kind = np.where(sample == 2, rng.integers(4, size=900), rng.integers(3, size=900))  # one type is in one sample
    rates = rng.lognormal(0, 1, 600) * rng.lognormal(0, 0.6, (4, 600))[kind] * rng.lognormal(0, 0.35, (3, 600))[sample]
    counts = rng.poisson(rates * rng.lognormal(-0.5, 0.5, (900, 1)))
    found, places = api.cluster(AnnData(csr_matrix(counts), pd.DataFrame({"sample": sample}, map(str, range(900)))))
    table = pd.crosstab(found, kind)
    assert table.shape == (4, 4)
    assert table.max().sum() >= 890
    centres = np.array([places[kind == own].mean(axis=0) for own in range(4)])
    assert (np.linalg.norm(places[:, None] - centres, axis=2).argmin(axis=1) == kind).mean() > 0.95
