"""K-values, the joint EM, and the test of usage."""

import itertools

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import minimize

from commands import isoweave, table_of
from drawing import lists, rows
from isoweave.graphs import joined_by_rows
from isoweave.quantify.alike import merge_alike
from isoweave.quantify.em import Problem, Rows, estimate, find_communities, solve
from isoweave.quantify.piles import end_elsewhere, pile_factors
from isoweave.quantify.switches import compare_usage, measure_usage, switched
from isoweave.ragged import Ragged
from isoweave.reference.kvalues import region_matrix

# GENCODE's exons of two genes whose K-values miniQuant's authors give, as offsets from the gene's start.
SPINDOC = """0-358 4349-4679 4760-4910 5071-5197 5346-5547 13472-14261
5139-5197 5346-5547 9335-9393 9679-9916
5491-5547 9133-9806"""
FAM219A = """0-2936 3482-3537 4203-4284 4521-4624 7681-7781 60053-60369
0-2939 3482-3537 4203-4284 4521-4624 7732-7781 60053-60369
0-161 2844-2939 3482-3537 4203-4284 4521-4624 7732-7781 60020-60369
0-2936 3482-3537 4203-4284 4521-4624 7732-7781 60020-60369
0-2936 3482-3537 4203-4284 4521-4624 7681-7781 60020-60369
0-2939 3482-3537 4203-4284 4521-4624 7681-7781 60020-60387
1-2939 3482-3537 4203-4284 4521-4624 7681-7781 60020-60387
6-2939 3482-3537 4203-4284 4521-4624 7732-7781 60020-60387
2829-2939 3482-3537 4203-4284 4521-4624 7681-7781 60020-60369
4066-4284 4521-4624 7681-7781 60020-60369"""


def test_published_k_values(tmp_path):
    genes = [("SPINDOC", "+", SPINDOC), ("FAM219A", "-", FAM219A), ("tiny", "+", "0-100")]
    (tmp_path / "a.gtf").write_text(
        "".join(
            f'{gene}\t.\texon\t{int(start) + 1}\t{end}\t.\t{strand}\t.\tgene_id "{gene}"; transcript_id "{gene}{i}";\n'
            for gene, strand, isoforms in genes
            for i, isoform in enumerate(isoforms.split("\n"))
            for start, end in (exon.split("-") for exon in isoform.split())
        )
    )
    isoweave("kvalue", "--gtf", tmp_path / "a.gtf", "--output", tmp_path / "k.tsv")
    assert table_of(tmp_path / "k.tsv").rows() == [
        ("SPINDOC", 1.20458, 3, 3),
        ("FAM219A", 156.083822, 9, 10),
        ("tiny", None, 0, 1),
    ]
    isoweave("kvalue", "--gtf", tmp_path / "a.gtf", "--output", tmp_path / "k.tsv", "--read-length", 80)
    assert table_of(tmp_path / "k.tsv")["k_value"][2] == 1


structures = st.lists(st.integers(0, 40), min_size=2, max_size=6, unique=True).map(
    lambda cuts: sorted(cuts)[: len(cuts) // 2 * 2]
)


@given(st.lists(structures, min_size=1, max_size=4), st.integers(3, 15))
def test_regions_by_the_papers_rule(isoforms, read):
    segments = [(a, b) for a, b in itertools.pairwise(sorted(set(itertools.chain(*isoforms)))) if b - a > 1]
    regions = {}
    for column, bounds in enumerate(isoforms):
        own = [s for s in segments if any(a <= s[0] < b for a, b in zip(bounds[::2], bounds[1::2], strict=True))]
        for first, last in itertools.combinations(range(len(own) + 1), 2):
            sizes = [b - a for a, b in own[first:last]]
            if sum(sizes) > read and sum(sizes[1:-1]) <= read - 2:
                weight = sizes[0] - read + 1 if len(sizes) == 1 else read - 1 - sum(sizes[1:-1])
                regions.setdefault(tuple(own[first:last]), [0] * len(isoforms))[column] = weight
    assert sorted(region_matrix(Ragged.from_lists(isoforms), read).tolist()) == sorted(regions.values())


classes = st.lists(st.dictionaries(st.integers(0, 2), st.floats(0.1, 1), min_size=1), min_size=2, max_size=8)


@given(classes, st.lists(st.floats(50, 500), min_size=3, max_size=3))
def test_the_joint_em_maximises_the_joint_likelihood(classes, lengths):
    classes = [dict.fromkeys(range(3), 1.0), *classes]
    matrix = np.array([[options.get(target, 0) for target in range(3)] for options in classes])
    counts, kinds, exposure = (
        5.0 + np.arange(len(classes)),
        np.arange(len(classes)) % 2,
        np.array([np.ones(3), lengths]),
    )

    def loss(abundance):
        return -(counts @ np.log(matrix @ abundance / (exposure @ abundance)[kinds]))

    problem = Problem(
        rows(classes),
        matrix[tuple(zip(*((i, t) for i, own in enumerate(classes) for t in own), strict=True))],
        counts,
        kinds,
        exposure,
    )
    found = solve(
        problem,
        find_communities(problem.options, joined_by_rows(problem.options, 3)),
        np.zeros((2, 3)),
        steps=100_000,
        settled=1e-7,
    )
    assert loss(found) <= minimize(lambda logs: loss(np.exp(logs)), np.log(found + 0.01 * found.max())).fun + 0.01


def test_rows_that_are_alike_are_merged():
    first = Rows(rows([[4, 2]]), np.array([1.0, 2]), np.ones(1))
    rest = Rows(rows([[2, 4], [2, 4], [2, 2, 7]]), np.array([8, 4.4, 1, 9, 1, 1, 1e-9]), np.array([1.0, 5, 2]))
    options, weights, counts = merge_alike([first, rest])
    found = sorted(zip(counts, lists(options), lists(Ragged(weights.round(2), options.offsets)), strict=True))
    assert found == [(2, [2], [1]), (2, [2, 4], [0.66, 0.34]), (5, [2, 4], [0.1, 0.9])]


@given(st.lists(st.integers(0, 200), max_size=6), st.integers(0, 100))
def test_merged_rows_do_not_depend_on_the_cuts(cuts, seed):
    rng = np.random.default_rng(seed)
    targets, weights = rng.integers(3, size=(200, 2)), rng.random((200, 2))
    parts = zip(np.split(targets, sorted(cuts)), np.split(weights, sorted(cuts)), strict=True)
    cut, whole = (
        merge_alike(Rows(Ragged.from_rows(own), more.ravel(), np.ones(len(own))) for own, more in pieces)
        for pieces in (parts, [(targets, weights)])
    )
    np.testing.assert_equal(cut, whole)
    assert len(whole.counts) < 60 and whole.counts.sum() == 200


@pytest.mark.parametrize(("showing", "moved"), [(100, True), (0, False)])
def test_a_pile_of_ends_goes_to_the_isoform_that_its_molecules_show(showing, moved):
    """Each isoform has molecules at its own end. The pile's longer molecules all have the first one's intron."""
    targets = rows([[0]] * (500 + showing) + [[1]] * 500 + [[0, 1]] * 400)
    in_pile = np.repeat([False, True, False, True], [500, showing, 500, 800])
    weights = np.ones(len(in_pile))
    posterior = estimate(targets, weights, np.zeros(2))
    piled = targets.take(end_elsewhere(targets, posterior, 300 * in_pile))
    assert len(piled.values) == in_pile.sum()
    factors = pile_factors(piled, weights[in_pile], posterior[in_pile], np.full(showing + 400, 5000))
    assert (factors[-1] < 0.2 < 1.3 < factors[-2]) if moved else (factors == 1).all()


def usages(shares, rng, spread):
    """Of 300 genes with two isoforms and 400 reads."""
    logits = np.log(shares / (1 - shares)) + rng.normal(0, spread, len(shares))
    first = rng.binomial(400, 1 / (1 + np.exp(-logits)))
    counts = np.column_stack([first, 400 - first]).ravel().astype(float)
    quant = pl.DataFrame({"NumReads": counts, "TPM": counts, "EffectiveLength": 1.0})
    return measure_usage(quant, rng.gamma(counts + 0.4, size=(30, len(counts))), np.arange(len(counts)) // 2)


def reported(seed, changed, replicates, spread, subject_spread=0.0, named=False):
    rng, samples = np.random.default_rng(seed), []
    before = rng.uniform(0.2, 0.5, 300)
    for _ in range(replicates):
        odds = rng.lognormal(0, subject_spread, 300)
        for shares in before, before + 0.35 * (np.arange(300) < changed):
            samples.append(usages(shares * odds / (shares * odds + 1 - shares), rng, spread))
    subjects = [str(i // 2) if named else None for i in range(len(samples))]
    tests = compare_usage(samples, np.arange(len(samples)) % 2 == 1, subjects, np.arange(600) // 2)
    return set(switched(tests)["gene"]), tests


def test_without_a_difference_p_values_are_even_and_nothing_is_reported():
    runs = [reported(seed, 0, 4, 0.6) for seed in range(20)]
    assert sum(bool(genes) for genes, _ in runs) <= 2
    assert 0.03 < np.mean([(tests["p_value"] < 0.05).mean() for _, tests in runs]) < 0.065


@pytest.mark.parametrize(("replicates", "spread", "test"), [(4, 0.4, "replicates"), (1, 0, "sampling")])
def test_planted_switches_are_found(replicates, spread, test):
    genes, tests = reported(1, 40, replicates, spread)
    assert len(genes & set(range(40))) >= max(34, 0.9 * len(genes))
    assert set(tests["test"]) == {test}


def test_subjects_take_out_what_they_differ_by():
    unpaired, (paired, tests) = reported(2, 40, 4, 0.2, 1.2)[0], reported(2, 40, 4, 0.2, 1.2, named=True)
    assert len(unpaired) < 10 < 30 < len(paired & set(range(40)))
    assert set(tests["test"]) == {"paired"}
