"""The parts of assembly, against slow twins and exact answers."""

from collections import Counter
from itertools import combinations, product

import numpy as np
import polars as pl
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from scipy.special import softmax

from drawing import lists, rows
from isoweave.assembly.digest import GRID, PAIR, list_steps, write_digest
from isoweave.assembly.evidence import Coverage
from isoweave.assembly.exposure import expose
from isoweave.assembly.graph import Locus
from isoweave.assembly.paths import Paths
from isoweave.assembly.pieces import find_pieces
from isoweave.assembly.posterior import _VARIATION, build_model, converge, draw
from isoweave.assembly.presence import judge_community
from isoweave.errors import InputError
from isoweave.formats import alignments
from isoweave.formats.alignments import BACKWARDS, SIZE, STRAND, UNIQUE, read_placed
from isoweave.tables import read_table

# Two exons that may each be skipped: a row for each path, and a column for each junction and for a common exon.
PATHS = np.array([[1, 0, 1, 0, 1], [1, 0, 0, 1, 1], [0, 1, 1, 0, 1], [0, 1, 0, 1, 1], [1, 0, 0, 0, 1]], float)


def exact(data, slab, log_odds, worth):
    """Each candidate's chance, over all sets. `data` is [feature, sample] with unit errors; the first column is the
    samples' total, and the others are contrasts between them."""
    sets, scores = list(product([False, True], repeat=len(PATHS))), []
    for present in map(np.array, sets):
        own, widths = PATHS[present], slab[present]
        score = log_odds[present].sum() + worth[present].max(axis=0, initial=0).sum()
        for column, width in zip(data.T, [widths, *[_VARIATION * widths] * (data.shape[1] - 1)], strict=True):
            score += stats.multivariate_normal.logpdf(column, cov=np.eye(5) + (own.T * width**2) @ own)
        covariance = np.linalg.inv(own @ own.T + np.diag(widths**-2.0))
        z = covariance @ own @ data[:, 0] / np.sqrt(np.diag(covariance))
        scores.append(score + (np.log(2) + stats.norm.logcdf(z)).sum())
    return softmax(scores) @ np.array(sets)


@pytest.mark.parametrize("seed", range(8))
def test_the_sampler_agrees_with_exact_enumeration(seed):
    rng, contrasts = np.random.default_rng(seed), seed % 2 * 3
    truth = rng.exponential(4, 5) * (rng.random(5) < 0.5)
    data = PATHS.T @ np.column_stack([truth, truth[:, None] * rng.normal(0, 0.4, (5, contrasts))])
    data += rng.normal(size=data.shape)
    slab, log_odds, worth = rng.uniform(3, 8, 5), rng.uniform(-2, 0, 5), PATHS * rng.random(5)
    deviations = PATHS @ PATHS.T, np.column_stack([PATHS @ data[:, 1:], np.zeros(5)])
    model = build_model(PATHS @ PATHS.T, PATHS @ data[:, 0], slab, log_odds, worth, deviations)
    found = draw(model._replace(marks=PATHS.astype(int) @ 7 ** np.arange(5)), 5, 4000, seed)
    assert found.confidence == pytest.approx(exact(data, slab, log_odds, worth), abs=0.025)
    assert found.converged.all()


def test_chains_pass_between_recombinations_or_else_say_that_they_disagree():
    paths = PATHS[:4]
    data = paths.T @ [60, 0, 0, 60]  # which the other two paths explain as well
    model = build_model(paths @ paths.T, paths @ data, np.full(4, 60.0), np.full(4, -12.0), paths * 0)
    linked = draw(model._replace(marks=paths.astype(int) @ 7 ** np.arange(5)), 4, 200, 1)
    assert linked.confidence == pytest.approx([0.5] * 4, abs=0.1)
    assert linked.abundance == pytest.approx([30] * 4, abs=6)
    assert not draw(model, 2, 6, 1, 8).converged.any()
    assert converge(model, 4, 5).confidence.tolist() == converge(model, 4, 5).confidence.tolist()


def test_long_reads_show_an_isoform_that_some_need_and_not_one_that_all_fit_with_another():
    weights = np.array([[1, 0, 0], [0, 1, 0], [1, 1, 1.0]])
    confidence, _ = judge_community(weights, np.array([60, 5, 40.0]), np.array([97, 8, 0.0]), np.ones(3, bool), 1)
    assert confidence == pytest.approx([1, 1, 0], abs=0.05)


@given(st.lists(st.integers(5, 60), min_size=3, max_size=5), st.integers(30, 90), st.booleans())
def test_exposure_is_that_of_a_fragment_at_each_base(sizes, fragment, paired):
    sizes, read, overhang = np.array([*sizes, 100]), 30, 5
    edges, numbers = np.cumsum(sizes), np.diag(np.arange(1, len(sizes)), 1) - 1
    bases, reads, together = np.zeros(len(sizes)), np.zeros(len(sizes) - 1), Counter()
    for start in range(edges[-1] - fragment + 1):
        mates, share = (start, start + fragment - read), 1 if paired else 0.5
        shown = [
            {i for i, at in enumerate(edges[:-1]) if own + overhang <= at <= own + read - overhang} for own in mates
        ]
        for own, junctions in zip(mates, shown, strict=True):
            bases += share * np.bincount(edges.searchsorted(np.arange(own, own + read), "right"), minlength=len(sizes))
            reads[list(junctions)] += share
        for junctions in [shown[0] | shown[1]] if paired else shown:
            together.update(dict.fromkeys(combinations(sorted(junctions), 2), share))
    protocol = float(read), float(overhang), np.array([float(fragment)]), paired, np.zeros(1)
    found = expose(np.ones((1, len(sizes)), bool), sizes.astype(float), numbers, *protocol)
    assert found[0][0] == pytest.approx(bases, abs=read + 1)
    assert found[1][0] == pytest.approx(reads)
    assert {pair: own for pair, own in zip(map(tuple, found[3].tolist()), found[2][0], strict=True) if own} == together


reads = st.lists(st.integers(1, 40), min_size=2, max_size=6).map(lambda steps: np.cumsum(steps)[: len(steps) // 2 * 2])


@given(st.lists(reads, min_size=1, max_size=6))
def test_steps_are_the_coverage_of_reads_drawn_in_to_the_grid(drawn):
    depths = np.zeros(250)
    for bounds in drawn:
        first, last = -(-bounds[0] // GRID) * GRID, bounds[-1] // GRID * GRID
        for number, (start, end) in enumerate(bounds.reshape(-1, 2)):
            depths[start if number else first : end if end < bounds[-1] else last] += 1
    steps = list_steps(rows(drawn), np.zeros(len(drawn), np.int64))
    assert (
        Coverage.from_steps(steps[:, 0], steps[:, 2]).bases(np.arange(250), np.arange(1, 251)).tolist()
        == depths.tolist()
    )


def test_pieces_end_at_gaps_and_at_changes_of_coverage():
    levels = {900: 50, 1000: 0, 1800: 2, 1830: 0, 3000: 50, 3500: 10, 4200: 0}
    coverage = Coverage.from_steps(np.array(list(levels)), np.diff([0, *levels.values()]))
    found = find_pieces(*coverage, np.array([1, 1000, 3000, 9000]), np.zeros(3, bool), 200.0)
    assert sorted(found.tolist()) == [[900, 1000, 0], [3000, 3500, 2], [3500, 4200, 2]]


def test_a_guide_is_no_path_where_the_graph_lacks_a_part_of_its_exon():
    bounds, junctions = (
        np.array([[0, 100], [200, 300], [400, 500], [600, 700]]),
        np.array([[0, 1, 1], [1, 2, 1], [2, 3, 1]]),
    )
    paths = Paths(Locus(bounds, np.ones((4, 1)), junctions, np.ones((3, 1)), None, None, np.full(4, -1.0)))
    assert paths.of_exons(np.array([50, 100, 200, 300, 400, 450])) == 0b111
    assert paths.of_exons(np.array([50, 100, 200, 500, 600, 700])) == 0


def write_bam(path, lines, order="unsorted", length=100_000):
    header = pysam.AlignmentHeader.from_text(f"@HD\tVN:1.6\tSO:{order}\n@SQ\tSN:chr1\tLN:{length}\n@SQ\tSN:x\tLN:999\n")
    with pysam.AlignmentFile(str(path), "wb", header=header) as file:
        for line in lines:
            file.write(pysam.AlignedSegment.fromstring(line.replace(" ", "\t"), header))
    return path


cigars = st.lists(
    st.tuples(st.integers(1, 300), st.sampled_from("IDN"), st.integers(1, 30), st.sampled_from("M=X")), max_size=4
)
tags = st.lists(
    st.sampled_from(["XS:A:-", "NH:i:2", "MD:Z:XSA+", "ZB:B:s,1,2,3", "de:f:0.5", "AS:i:-300", "XT:H:1A"]), unique=True
)


@given(
    st.lists(
        st.tuples(st.sampled_from([0, 16, 99, 147, 83, 163, 256, 2048, 512]), cigars, tags), min_size=1, max_size=6
    )
)
def test_records_are_read_as_pysam_reads_them(tmp_path_factory, drawn):
    lines = [
        " ".join(
            [f"r{i} {flag} chr1 {i + 5} 60 2S9M{''.join(f'{a}{b}{c}{d}' for a, b, c, d in cigar)} = 900 -250 * *", *own]
        )
        for i, (flag, cigar, own) in enumerate(drawn)
    ]
    path = write_bam(tmp_path_factory.mktemp("bam") / "a.bam", [*lines, "other 0 x 5 60 9M * 0 0 * *"])
    (placed,) = read_placed(path, np.array([1000, -1]))
    records = [own for own in pysam.AlignmentFile(str(path)) if own.flag < 256 and own.reference_name == "chr1"]
    assert len(placed.facts) == len(records)
    for bounds, facts, record in zip(lists(placed.blocks), placed.facts, records, strict=True):
        introns = sorted(pysam.AlignmentFile(str(path)).find_introns([record]))
        assert [own - 1000 for own in bounds] == [record.reference_start, *np.ravel(introns), record.reference_end]
        assert (facts[BACKWARDS], facts[SIZE]) == (record.is_reverse != record.is_read2, 250 * record.is_paired)
        if introns:
            assert (facts[STRAND], facts[UNIQUE]) == (-record.has_tag("XS"), not record.has_tag("NH"))


@pytest.mark.parametrize("order", ["coordinate", "queryname"])
def test_mates_are_paired_across_the_pieces_in_which_a_file_is_read(tmp_path, monkeypatch, order):
    monkeypatch.setattr(alignments, "_AT_ONCE", 150)
    mates = [(1, 99, 1000, 9000), (2, 147, 9000, 1000)]
    lines = [
        f"f{i}/{n} {flag} chr1 {at + 1} 60 20M100N20M = {other + 1} 0 * *"
        for i in range(9)
        for n, flag, at, other in mates
    ]
    path = write_bam(tmp_path / "a.bam", lines[::2] + lines[1::2] if order == "coordinate" else lines, order)
    write_digest(read_placed(path, np.array([0, -1])), order == "coordinate", None, tmp_path, "a.bam")
    assert pl.DataFrame(read_table(tmp_path / "pairs.arrow"))[*PAIR, "fragments"].rows() == [
        (1020, 1120, 9020, 9120, 9)
    ]


def test_a_file_that_is_cut_short_is_refused(tmp_path):
    path = write_bam(tmp_path / "a.bam", [f"r{i} 0 chr1 {i + 1} 60 50M * 0 0 * *" for i in range(5000)])
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(InputError, match="cut short"):
        list(read_placed(path, np.array([0, -1])))
