"""Bulk, short-read and hybrid samples through the command line, against simulated truth."""

import gzip
import json
import shutil
import subprocess

import numpy as np
import polars as pl
import pysam
import pytest

from commands import differences, isoweave, reference_of, summary_of, table_of
from drawing import Reference, flipped
from isoweave.formats.salmon import read_quantification
from isoweave.simulate.scoring import read_counts, score_abundances, score_sample, score_switches

PLAIN = "--hide", 0, "--fusions", 0


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    """One simulation, given in each form as a sample of its own."""
    folder = tmp_path_factory.mktemp("bulk")
    isoweave(
        "simulate",
        "--kit",
        "direct-rna",
        "--reads",
        6000,
        "--pairs",
        40_000,
        "--genes",
        150,
        *PLAIN,
        "--outdir",
        folder,
    )
    lines = [
        gzip.decompress((folder / f"short_{mate}.fastq.gz").read_bytes()).splitlines(keepends=True) for mate in (1, 2)
    ]
    for mate, own in enumerate(lines, 1):
        for name, part in ("a", own[:40_000]), ("b", own[40_000:]), ("h", own), ("s", own):
            (folder / f"{name}{mate}.fq").write_bytes(b"".join(part))
    shutil.copy(folder / "reads.fastq.gz", folder / "again.fastq.gz")
    pysam.fqimport(
        "-1", str(folder / "h1.fq"), "-2", str(folder / "h2.fq"), "-o", str(folder / "short.bam"), catch_stdout=False
    )
    rows = [
        "long,reads.fastq.gz,,,",
        "short,,short_1.fastq.gz,short_2.fastq.gz,",
        "lanes,,a1.fq,a2.fq,",
        "lanes,,b1.fq,b2.fq,",
        "bam,,,,short.bam",
        "single,,s1.fq,,",
        "hybrid,again.fastq.gz,h1.fq,h2.fq,",
    ]
    (folder / "sheet.csv").write_text("\n".join(["sample,reads,short_1,short_2,short_bam", *rows]))
    isoweave("run", "--input", folder / "sheet.csv", *reference_of(folder), "--outdir", folder / "results")
    return folder


def test_each_kind_of_sample_is_near_the_truth_and_both_together_are_nearest(library):
    scores = {
        name: score_abundances(library, library / "results" / name) for name in ("long", "short", "single", "hybrid")
    }
    errors = {name: own["error"] for name, own in scores.items()}
    assert errors["hybrid"] < min(errors["long"], errors["short"])
    assert max(errors.values()) < 0.25
    assert errors["hybrid"] < 0.13
    assert all(0.88 <= own["coverage"] <= 0.995 for own in scores.values())


def test_lanes_and_bam_give_what_one_pair_of_files_does(library):
    for name in "lanes", "bam":
        assert differences(library / "results" / name, library / "results" / "short") == []


def test_strand_and_length_are_learned(library):
    found = summary_of(library / "results" / "hybrid")["short_reads"]
    assert found == summary_of(library / "results" / "short")["short_reads"]
    assert found["mapped"] > 0.99 * found["fragments"] == 0.99 * 40_000
    assert found["forward_share"] < 0.001
    assert found["mean_length"] == pytest.approx(200, abs=5)


def test_the_combined_tables_are_the_samples(library):
    names = ["long", "short", "lanes", "bam", "single", "hybrid"]
    for table, source, value in ("isoform_tpm", "abundance", "tpm"), ("gene_counts", "gene_abundance", "count"):
        combined = table_of(library / "results" / "combined" / f"{table}.tsv")
        assert combined.columns[2:] == names
        assert all(
            combined[name].equals(table_of(library / "results" / name / f"{source}.tsv")[value]) for name in names
        )


@pytest.mark.parametrize("name", ["long", "short", "hybrid"])
def test_the_replicates_scatter_around_the_counts(library, name):
    (quant, replicates), own = (
        read_quantification(library / "results" / name / "salmon"),
        table_of(library / "results" / name / "abundance.tsv"),
    )
    assert replicates.std(axis=0, ddof=1) == pytest.approx(own["count_sd"].to_numpy(), abs=0.001)
    assert replicates.sum(axis=1) == pytest.approx(own["count"].sum(), rel=0.05)
    rates = quant["NumReads"] / quant["EffectiveLength"]
    assert abs(1e6 * rates / rates.sum() - own["tpm"]).sum() < 0.03e6


@pytest.mark.skipif(
    not shutil.which("Rscript")
    or subprocess.run(["Rscript", "-e", "library(tximport); library(edgeR)"], capture_output=True).returncode,
    reason="needs R with tximport and edgeR",
)
def test_tximport_and_edger_read_the_replicates(library):
    folder = library / "results" / "hybrid" / "salmon"
    script = f"""one <- tximport::tximport("{folder}/quant.sf", type = "salmon", txOut = TRUE)
    other <- edgeR::catchSalmon("{folder}", verbose = FALSE)
    cat(ncol(one$infReps[[1]]), sum(one$infReps[[1]][, 2]), sum(other$counts))"""
    found = subprocess.run(["Rscript", "-e", script], capture_output=True, text=True, check=True).stdout
    quant, replicates = read_quantification(folder)
    assert list(map(float, found.split())) == pytest.approx(
        [30, replicates[1].sum(), quant["NumReads"].sum()], rel=1e-4
    )


def test_weights_can_be_trained_and_used(library, tmp_path):
    sizes = "--libraries", 3, "--reads", 1500, "--pairs", 6000, "--genes", 100
    assert "if learned" in isoweave("train-weights", *sizes, "--output", tmp_path / "model").stdout
    run = "run", "--reads", library / "reads.fastq.gz", "--short-bam", library / "short.bam", *reference_of(library)
    for weights in "learned", tmp_path / "model":
        isoweave(*run, "--hybrid-weights", weights, "--bam", "none", "--outdir", tmp_path)
        assert score_abundances(library, tmp_path / "sample")["error"] < 0.14
        if weights == "learned":
            assert "abundance.tsv" in differences(tmp_path / "sample", library / "results" / "hybrid")
    assert (
        "no model of weights"
        in isoweave(*run, "--hybrid-weights", library / "sheet.csv", "--outdir", tmp_path, fails=True).stderr
    )


def test_a_simulation_imitates_a_run(library, tmp_path):
    profile = json.loads((library / "results" / "long" / "profile.json").read_text())
    assert np.median(profile["error_rates"]) == pytest.approx(0.02, abs=0.004)
    assert (profile["deletions"], profile["insertions"]) == pytest.approx((0.4, 0.25), abs=0.06)
    other = {"truncations": [[1500, 700, 100]], "error_rates": [0.06], "deletions": 0.7, "insertions": 0.1}
    (tmp_path / "like.json").write_text(json.dumps(profile | other))
    isoweave(
        "simulate",
        "--kit",
        "ont-pcs109",
        "--reads",
        1500,
        *PLAIN,
        "--like",
        tmp_path / "like.json",
        "--outdir",
        tmp_path,
    )
    isoweave(
        "run", "--reads", tmp_path / "reads.fastq.gz", *reference_of(tmp_path), "--no-discover", "--outdir", tmp_path
    )
    found = json.loads((tmp_path / "sample" / "profile.json").read_text())
    whole, at_start, at_end = np.array(found["truncations"]).T
    assert (np.median(whole - at_start - at_end), np.median(at_end)) == pytest.approx((700, 100), abs=8)
    assert (np.median(found["error_rates"]), found["deletions"]) == pytest.approx((0.06, 0.7), rel=0.2)


def test_short_reads_settle_what_the_cells_of_an_array_cannot(tmp_path):
    recipe = (
        "--kit",
        "mas16+10x-3p-v3",
        "--error-rate",
        0.002,
        "--reads",
        6000,
        "--cells",
        10,
        "--pairs",
        60_000,
        *PLAIN,
    )
    isoweave("simulate", *recipe, "--outdir", tmp_path)
    shutil.copy(tmp_path / "reads.fastq.gz", tmp_path / "again.fastq.gz")
    (tmp_path / "s.csv").write_text(
        "sample,reads,short_1,short_2\nalone,reads.fastq.gz\nhelped,again.fastq.gz,short_1.fastq.gz,short_2.fastq.gz"
    )
    isoweave("run", "--input", tmp_path / "s.csv", *reference_of(tmp_path), "--outdir", tmp_path)
    assert summary_of(tmp_path / "helped")["kit"] == "mas16+10x-3p-v3"
    alone, helped = (score_sample(tmp_path, tmp_path / name)["isoform_error"] for name in ("alone", "helped"))
    assert helped < alone
    assert table_of(tmp_path / "helped" / "abundance.tsv")["count"].sum() == pytest.approx(
        read_counts(tmp_path / "helped" / "isoforms", "id")["count"].sum()
    )


def test_a_poly_a_site_that_is_not_annotated_does_not_distort_short_reads(tmp_path):
    reference, rng = Reference(chr1=9000), np.random.default_rng(0)
    reference.add("a.long", "chr1", [1000, 1600, 2000, 4000])
    reference.add("a.short", "chr1", [1000, 1600, 5000, 5800])
    reference.write(tmp_path)
    rnas = [reference.rna("a.long")[:1300]] * 4 + [reference.rna("a.long")] + [reference.rna("a.short")] * 5
    fragments = [
        rna[start : start + 200] for rna in rnas for start in rng.integers(len(rna) - 199, size=len(rna) - 199)
    ]
    for mate, strand in (1, str), (2, flipped):
        (tmp_path / f"{mate}.fq").write_text(
            "".join(f"@r{i}\n{strand(bases)[:75]}\n+\n{'F' * 75}\n" for i, bases in enumerate(fragments))
        )
    isoweave(
        "run",
        "--short-1",
        tmp_path / "1.fq",
        "--short-2",
        tmp_path / "2.fq",
        *reference_of(tmp_path),
        "--outdir",
        tmp_path,
    )
    assert table_of(tmp_path / "sample" / "abundance.tsv")["tpm"].to_list() == pytest.approx([5e5, 5e5], rel=0.06)


def test_switches_between_conditions(tmp_path):
    design = "--conditions", 3, "--replicates", 3, "--switches", 0.4, "--genes", 100, *PLAIN
    isoweave("simulate", "--reads", 0, "--pairs", 30_000, *design, "--outdir", tmp_path)
    truth = table_of(tmp_path / "truth" / "switches.tsv").filter(condition="B")
    truth.write_csv(tmp_path / "truth" / "switches.tsv", separator="\t")
    run = "run", "--input", tmp_path / "samples.csv", *reference_of(tmp_path), "--outdir", tmp_path / "out"
    assert "which has: A, B, C" in isoweave(*run, "--contrast", "A:D", fails=True).stderr
    isoweave(*run, "--contrast", "B:A")
    scores, found = score_switches(tmp_path, tmp_path / "out"), table_of(tmp_path / "out" / "combined" / "switches.tsv")
    assert scores["false"] <= 1
    assert scores["reported"] >= 0.3 * scores["changed"] > 4
    assert found.select("condition_1", "condition_2", "test").unique().rows() == [("B", "A", "replicates")]
    true = pl.concat(
        table_of(tmp_path / f"B{number}" / "truth" / "abundance.tsv").with_columns(
            pl.col("tpm") / pl.sum("tpm").over("gene_id")
        )
        for number in (1, 2, 3)
    )
    both = found.join(true.group_by("transcript_id").agg(pl.mean("tpm")), on="transcript_id")
    assert (both["usage_1"] - both["tpm"]).abs().mean() < 0.06
