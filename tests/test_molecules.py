import functools
from collections import Counter

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import calls, dna, lists, misread, random_dna, rows
from isoweave.molecules import umis
from isoweave.molecules.consensus import agree, vote
from isoweave.molecules.misalignment import TRUSTED, apply_corrections, attribute, find_corrections
from isoweave.molecules.umis import Tagged, cluster_umis
from isoweave.ragged import Ragged

UMI = "GACTAGCATCGC"
FULL = [0, 100, 200, 300, 400, 412, 500, 600]
MISSED = [0, 100, 200, 300, 500, 600]  # lacks the micro-exon
SKIPPED = [0, 100, 400, 412, 500, 600]

structures = st.lists(st.integers(0, 12), min_size=2, max_size=6, unique=True).map(
    lambda cuts: [7 * cut for cut in sorted(cuts)[: len(cuts) // 2 * 2]]
)


def molecules_of(texts, starts=None, groups=None):
    count = len(texts)
    ends = np.column_stack([starts or [0] * count, [5000] * count])
    tagged = Tagged(
        np.zeros(count, int),
        np.array(groups or [0] * count),
        np.array([calls(text) for text in texts]),
        ends,
        np.ones((count, 2), bool),
    )
    return cluster_umis(tagged)[0].tolist()


def sizes_of(*arguments):
    return sorted(Counter(molecules_of(*arguments)).values())


@given(dna(8, 8, "ACac"), dna(8, 8, "ACac"))
def test_umi_odds_are_those_of_the_best_alignment(one, other):
    a, b = (calls(text).tolist() for text in (one, other))

    @functools.cache
    def best(i, j):
        if min(i, j) < 0 or abs(i - j) > umis._BAND:
            return -np.inf
        behind, ahead = min(a[max(0, i - 1)], b[max(0, j - 1)]) >> 2, min(a[min(i, 7)], b[min(j, 7)]) >> 2
        step = (umis._MATCH if one[i - 1].upper() == other[j - 1].upper() else umis._MISMATCH)[behind]
        gap = umis._GAP[min(behind, ahead)]
        return max(best(i - 1, j - 1) + step, best(i - 1, j) + gap, best(i, j - 1) + gap) if i or j else 0.0

    expected = max(max(best(8, k), best(k, 8)) for k in range(9))
    assert umis.log_odds(calls(one), calls(other), np.empty(9)) == pytest.approx(expected)


@pytest.mark.parametrize("seen", ["GACTAGCtTCGC", "ACTAGCATCGCT", "GACaTAGCATCG", "GACTtGCTCGCT"])
def test_misread_umis_join_their_molecule(seen):
    assert sizes_of([UMI, UMI, seen, "TTGCACGTAGGA"]) == [1, 3]


def test_umis_are_compared_only_within_a_group():
    assert sizes_of([UMI, UMI, UMI], None, [0, 1, 1]) == [1, 2]


@pytest.mark.parametrize("larger", [3, 10, 50])
def test_two_well_supported_molecules_stay_two(larger):
    assert sizes_of([UMI] * larger + ["GACTAGCtTCGC"] * 3) == [3, larger]


def test_a_scattered_copy_is_recognised_by_its_ends():
    others = [random_dna(12, i) for i in range(40)] * 2
    starts = [100 + 50 * i for i in range(40)] * 2
    texts = [*others, UMI, UMI, "GAgTAcCtTgGa"]
    assert sizes_of(texts, [*starts, 3000, 3000, 3001]) == [2] * 40 + [3]
    assert sizes_of(texts, [*starts, 3000, 3000, 4000]) == [1] + [2] * 41


def test_fifty_thousand_molecules_of_one_gene_in_one_cell():
    rng = np.random.default_rng(0)
    true = [random_dna(12, i) for i in range(50_000)]
    copies = [(misread(text, 0.02, i) + "TTTTTT")[:12] for i, text in enumerate(true)]
    assert len(set(molecules_of(true + copies, rng.integers(3000, size=50_000).tolist() * 2))) == pytest.approx(
        50_000, rel=0.01
    )


def agree_slowly(one, other):
    def introns(bounds, rival):
        pairs = zip(bounds[1:-1:2], bounds[2::2], strict=True)
        return [(donor, acceptor) for donor, acceptor in pairs if acceptor > rival[0] + 8 and donor < rival[-1] - 8]

    return max(one[0], other[0]) < min(one[-1], other[-1]) and introns(one, other) == introns(other, one)


def consensus_of(copies, scores):
    return vote(rows([range(len(copies))]), np.array(scores), np.arange(len(copies) + 1), rows(copies))


@given(st.lists(structures, min_size=1, max_size=6))
def test_the_vote_goes_to_the_heaviest_side(copies):
    assert agree(np.array(copies[0]), np.array(copies[-1])) == agree_slowly(copies[0], copies[-1])
    scores = [100 - 7 * i for i in range(len(copies))]
    sides = [[j for j, other in enumerate(copies) if agree_slowly(one, other)] for one in copies]
    weights = [sum(min(scores[i], scores[j]) for j in side) for i, side in enumerate(sides)]
    found, winner = consensus_of(copies, scores), weights.index(max(weights))
    assert (found.read[0], found.agreeing[0]) == (winner, len(sides[winner]))
    assert found.outvoted[:, 0].tolist() == [j for j in range(len(copies)) if j not in sides[winner]]


def test_copies_outvote_a_misalignment_and_repair_a_truncation():
    assert consensus_of([MISSED, FULL, [250, *FULL[3:]], [520, 600]], [400, 390, 160, 80]).read.tolist() == [1]


def corrections_from(*shards):
    """Each shard is a list of molecules, and each molecule a list of copies with the winner first."""
    tables = []
    for molecules in shards:
        copies = [copy for molecule in molecules for copy in molecule]
        members = Ragged.from_lengths(np.arange(len(copies)), np.array(list(map(len, molecules))))
        found = vote(members, np.full(len(copies), 100), np.arange(len(copies) + 1), rows(copies))
        tables.append(attribute(rows(copies), found.read, found.agreeing, found.outvoted))
    return find_corrections(pl.concat(tables)).to_numpy(order="c")


def corrected(structures, agreeing, corrections):
    return lists(
        apply_corrections(Ragged.from_arrow(rows(structures).to_list()), np.array(agreeing) >= TRUSTED, corrections)[0]
    )


def test_a_misalignment_seen_in_other_cells_is_corrected():
    corrections = corrections_from([[FULL, FULL, MISSED]] * 2, [[FULL, FULL, MISSED]])
    assert corrected([MISSED, MISSED, SKIPPED], [1, 3, 1], corrections) == [FULL, MISSED, SKIPPED]


def test_a_real_isoform_is_not_corrected_away():
    assert not len(corrections_from([[FULL, FULL, MISSED]] * 3, [[MISSED, MISSED]] * 4))
    assert not len(corrections_from([[FULL, FULL, SKIPPED]] * 5)), "a whole exon is no slip of the aligner"


@given(structures, structures)
def test_a_correction_replaces_its_run_where_it_fits(bounds, other):
    bounds, meant = [1 + bound for bound in bounds], [2 + bound for bound in other[:4]]
    seen = bounds[1:3] if len(bounds) > 2 else [500, 600]
    replaced = [bounds[0], *meant, *bounds[3:]]
    fits = len(bounds) > 2 and replaced == sorted(replaced)
    table = np.array([[*seen, 0, 0, *meant, 0, 0][:8]])
    assert corrected([bounds], [1], table) == [replaced if fits else bounds]
