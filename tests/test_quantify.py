import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from drawing import Reference, rows
from isoweave.quantify.counting import draw
from isoweave.quantify.em import estimate
from isoweave.quantify.ends import Ends, learn_ends, likelihoods
from isoweave.quantify.matching import Kind, find_options
from isoweave.quantify.neighbours import group_cells
from isoweave.reference.fitting import fit_transcript
from isoweave.reference.index import write_index
from isoweave.reference.sites import poly_a_at

MAIN = [1000, 1200, 2000, 2200, 3000, 3600]
structures = st.lists(st.integers(1, 9), min_size=2, max_size=8, unique=True).map(
    lambda cuts: [100 * cut for cut in sorted(cuts)[: len(cuts) // 2 * 2]]
)


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    reference = Reference(chr1=12_000)
    reference.add("a.main", "chr1", MAIN)
    reference.add("a.skipping", "chr1", MAIN[:2] + MAIN[4:])
    reference.add("inner.1", "chr1", [2400, 2700])
    reference.add("b.1", "chr1", [6000, 6200, 7000, 7400])
    reference.add("c.1", "chr1", [9000, 9200, 10_000, 10_200, 11_000, 11_400])
    reference.add("c.2", "chr1", [9500, 9600, 9700, 9800, 10_000, 10_200, 11_003, 11_400])
    reference.put("chr1", 6198, "CCGTAAG")
    reference.put("chr1", 7000, "GTCCC")
    reference.put("chr1", 1590, "CGCGCGCGCG" + "A" * 14 + "CGCGCG")
    folder = tmp_path_factory.mktemp("quantify")
    return write_index(*reference.write(folder), folder)


def options_of(bounds, index):
    found = find_options(rows([np.array(bounds) + index.contigs.starts[0]]), index.models, index.genome, 9)
    genes, transcripts = index.features.genes["gene_id"], index.features.transcripts["transcript_id"]
    return sorted(
        transcripts[transcript] if kind == Kind.ISOFORM else f"{genes[gene]} {Kind(kind).name.lower()}"
        for _, kind, gene, transcript, *_ in found.tolist()
    )


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        (MAIN, ["a.main"]),
        ([1100, 1200, 3000, 3900], ["a.skipping"]),
        ([1996, 2200, 3000, 3600], ["a.main"]),
        ([3100, 3600], ["a pre_mrna", "a.main", "a.skipping"]),
        ([1100, 1600], ["a pre_mrna"]),
        ([1100, 2200, 3000, 3600], ["a pre_mrna"]),
        ([1000, 1200, 2000, 2150, 3000, 3600], ["a unknown_isoform"]),
        ([2410, 2700], ["a pre_mrna", "inner.1"]),
        ([4500, 5000], []),
        ([6000, 6202, 7002, 7400], ["b.1"]),  # the same sequence as the annotated junction gives
        ([6000, 6203, 7003, 7400], ["b unknown_isoform"]),
        ([9000, 9200, 10_000, 10_200, 11_003, 11_400], ["c.1"]),  # misread from one real acceptor to the other
        ([10_100, 10_200, 11_003, 11_400], ["c.2"]),
    ],
)
def test_options(index, bounds, expected):
    assert options_of(bounds, index) == expected


@given(structures, structures)
def test_a_molecule_fits_if_it_is_a_piece_of_the_transcript(index, bounds, exons):
    def bases(blocks):
        return [base for start, end in zip(blocks[::2], blocks[1::2], strict=True) for base in range(start, end)]

    longer, own = bases([0, *exons[1:-1], 1000]), bases(bounds)
    start = longer.index(own[0]) if own[0] in longer else 0
    expected = longer[start : start + len(own)] == own and bounds[0] < exons[-1] and exons[0] < bounds[-1]
    fits, from_start, to_end = fit_transcript(np.array(bounds), np.array(exons), index.genome, 0)
    assert fits == expected
    if fits:
        assert (from_start, to_end) == (start - exons[0], len(longer) - start - len(own) - (1000 - exons[-1]))


def test_priming_on_the_genome_is_seen(index):
    primed, runs = poly_a_at(index.contigs.starts[0] + np.array([1600, 1620]), index.genome)
    assert (primed.tolist(), runs[0]) == ([True, False], 14)


@given(st.lists(st.dictionaries(st.integers(0, 5), st.floats(0.1, 1), min_size=1), min_size=1, max_size=20))
def test_em_reaches_what_the_plain_algorithm_does(molecules):
    matrix = np.array([[options.get(target, 0) for target in range(6)] for options in molecules])
    abundance, prior = np.ones(6), np.full(6, 0.5)
    for _ in range(500):
        posterior = matrix * abundance / (matrix @ abundance)[:, None]
        abundance = prior + posterior.sum(axis=0)
    found = estimate(rows(molecules), np.array([value for options in molecules for value in options.values()]), prior)
    assert found == pytest.approx(
        [posterior[i, target] for i, options in enumerate(molecules) for target in options], abs=0.01
    )


@given(st.lists(st.integers(0, 4), min_size=1).filter(any))
def test_draws_follow_the_posterior(weights):
    total = sum(weights)
    drawn = draw(rows([np.array(weights) / total] * total, float), (np.arange(total) + 0.5) / total)
    assert np.bincount(drawn % len(weights), minlength=len(weights)).tolist() == weights


@pytest.mark.parametrize("reach", [500, 3000])
def test_ends_tell_an_isoform_from_a_longer_one_that_contains_it(reach):
    """Every molecule of the short one fits the long one too, so a likelihood without ends gives it nothing."""
    rng = np.random.default_rng(0)
    lengths = (rng.integers(400, 1400, (20, 1)) + np.array([0, 1500])).ravel()
    source = 2 * rng.integers(20, size=6000) + (rng.random(6000) < 0.7)
    bases = np.minimum(lengths[source] - rng.integers(30, size=6000), 100 + rng.exponential(reach, 6000).astype(int))
    options = rows(
        [[t for t in (own & ~1, own | 1) if size <= lengths[t]] for own, size in zip(source, bases, strict=True)]
    )
    length, bases = lengths[options.values], bases[options.owners()]
    yes, zero = np.ones(len(length), bool), np.zeros(len(length), int)
    ends = Ends(yes, length - bases, zero, length, zero + 500, bases, ~yes, zero, yes, yes)
    posterior = estimate(options, likelihoods(ends, learn_ends(ends, options))[0], np.zeros(40))
    assert posterior[options.values % 2 == 0].sum() / 6000 == pytest.approx(0.3, abs=0.04)


def test_groups_do_not_mix_cell_types():
    rng = np.random.default_rng(0)
    types, depths = rng.integers(3, size=300), rng.lognormal(0, 0.6, (300, 1))
    groups = group_cells(csr_array(rng.poisson(rng.lognormal(0, 0.8, (3, 200))[types] * depths).astype(float)))
    assert sum(np.bincount(types[groups == group]).max() for group in set(groups)) >= 295
