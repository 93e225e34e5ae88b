"""Whole runs through the command line."""

import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import polars as pl
import pysam
import pytest

from commands import differences, isoweave, reference_of, summary_of
from drawing import Reference, misread, random_dna
from isoweave.simulate.scoring import read_counts
from test_results import assert_real_alignments
from test_segments import molecule

SHARED = ["assembly", "catalogue.gtf", "catalogue.tsv", "combined", "proteins.fa", "transcripts.fa"]
SHARED += ["multiqc", "report.html", "run.json"]
BAM_FILES = ["aligned.bam", "aligned.bam.bai"]


@pytest.fixture(scope="module")
def lines(demo):
    return gzip.decompress((demo / "library" / "reads.fastq.gz").read_bytes()).splitlines(keepends=True)


@pytest.fixture(scope="module")
def index(demo, tmp_path_factory):
    folder = tmp_path_factory.mktemp("index")
    isoweave("index", *reference_of(demo / "library"), "--outdir", folder)
    return folder


def write_reads(path, reads):
    qualities = ("".join("%" if base.islower() else ":" for base in bases) for bases in reads)
    path.write_text("".join(f"@r{i}\n{b}\n+\n{q}\n" for i, (b, q) in enumerate(zip(reads, qualities, strict=True))))


@pytest.mark.parametrize(("threads", "chunk_mb", "shards"), [(1, 1000, 3), (3, 1.7, 70)])
def test_results_do_not_depend_on_how_the_work_is_cut(demo, index, tmp_path, threads, chunk_mb, shards):
    cuts = "--threads", threads, "--chunk-mb", chunk_mb, "--shards", shards
    isoweave("run", "--reads", demo / "library" / "reads.fastq.gz", "--index", index, "--outdir", tmp_path, *cuts)
    assert differences(tmp_path, demo / "results") == []
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted([*SHARED, "sample"])


def test_counts_do_not_depend_on_the_bam(demo, index, tmp_path):
    run = "run", "--reads", demo / "library" / "reads.fastq.gz", "--index", index, "--outdir", tmp_path
    isoweave(*run, "--bam", "reads")
    assert differences(tmp_path / "sample", demo / "results" / "sample") == ["aligned.bam"]
    records = assert_real_alignments(tmp_path / "sample" / "aligned.bam", demo / "library" / "genome.fa")
    assert len(records) == sum(summary_of(tmp_path / "sample")["cdnas_aligned_by"].values())
    assert all(len(record.query_qualities) == record.query_length for record in records)
    isoweave(*run, "--bam", "none")
    assert differences(tmp_path / "sample", demo / "results" / "sample") == BAM_FILES
    assert not (tmp_path / "sample" / "aligned.bam").exists()


def test_a_sheet_with_several_files_and_samples(demo, index, lines, tmp_path):
    folder, name = tmp_path / "my [data]*", "it's $HOME; [a]*"
    folder.mkdir()
    for file, part in ("a1", lines[:40]), ("a2", []), ("a3", lines[40:]), ("b", lines[:20_000]):
        (folder / f"{file}.fq").write_bytes(b"".join(part))
    cells = pl.read_csv(demo / "library" / "truth" / "cells.tsv", separator="\t")[:5]
    cells.write_csv(folder / "cells.csv")
    rows = "".join(f"{name},a{part}.fq,\n" for part in (1, 2, 3))
    (folder / "sheet.csv").write_text(f"sample,reads,cells\n{rows}b,b.fq,cells.csv\n")
    options = "--index", index, "--no-discover"  # or the second sample would add to the catalogue
    isoweave("run", "--input", folder / "sheet.csv", *options, "--outdir", folder / "out")
    isoweave("run", "--reads", demo / "library" / "reads.fastq.gz", *options, "--outdir", tmp_path)
    different = differences(folder / "out" / name, tmp_path / "sample")
    assert [file for file in different if not file.startswith("splicing")] == []  # whose sites and clusters are shared
    assert set(read_counts(folder / "out" / "b" / "genes", "gene")["barcode"]) == set(cells["barcode"])


@pytest.mark.parametrize(
    "case", ["missing", "late_fault", "empty", "wrong_kit", "wrong_list", "wrong_cells", "wrong_genome"]
)
def test_bad_input_gives_one_message_and_no_results(demo, index, lines, tmp_path, case):
    reads, other = tmp_path / "reads.fq", Reference(chr1=5000)
    other.add("a.1", "chr1", [100, 900])
    other.write(tmp_path)
    (tmp_path / "list.txt").write_text("".join(random_dna(16, i) + "\n" for i in range(100)))
    if case != "missing":
        reads.write_bytes(b"".join({"late_fault": lines[:-1], "empty": []}.get(case, lines[:8000])))
    options, message = {
        "missing": (["--index", index], "reads.fq does not exist"),
        "late_fault": (["--index", index], f"reads.fq, record {len(lines) // 4}"),
        "empty": (["--index", index], "reads.fq holds no reads"),
        "wrong_kit": (["--index", index, "--kit", "10x-5p-v2"], "look like 10x-3p-v3"),
        "wrong_list": (["--index", index, "--barcode-list", tmp_path / "list.txt"], "list.txt has only 0"),
        "wrong_cells": (["--index", index, "--cells", tmp_path / "list.txt"], "none of the 100 barcodes"),
        "wrong_genome": (reference_of(tmp_path), "species"),
    }[case]
    done = isoweave("run", "--reads", reads, "--outdir", tmp_path / "out", *options, fails=True)
    assert done.stderr.count("Error: ") == 1
    assert message in done.stderr
    assert not list((tmp_path / "out").glob("*"))


def test_identical_genes_share_their_reads(tmp_path):
    reference = Reference(chr1=9000)
    reference.add("a.1", "chr1", [1000, 1300, 2000, 2400])
    reference.add("b.1", "chr1", [5000, 5300, 6000, 6400])
    reference.put("chr1", 4500, reference.bases("chr1", [500, 2900]))
    reference.write(tmp_path)
    molecules = [
        molecule("10x-3p-v3", reference.rna("a.1"), random_dna(16, i % 4), random_dna(12, -i)) for i in range(400)
    ]
    write_reads(tmp_path / "reads.fq", [misread(bases, 0.01, i) for i, bases in enumerate(molecules * 2)])
    isoweave("run", "--reads", tmp_path / "reads.fq", *reference_of(tmp_path), "--outdir", tmp_path)
    totals = dict(read_counts(tmp_path / "sample" / "genes", "gene").group_by("gene").agg(pl.sum("count")).rows())
    assert totals == pytest.approx({"a": 200, "b": 200}, abs=30)
    assert sum(totals.values()) == pytest.approx(400, abs=4)
    for record in pysam.AlignmentFile(str(tmp_path / "sample" / "aligned.bam")):
        assert (record.get_tag("GX"), record.mapping_quality) == ("a" if record.reference_start < 4000 else "b", 0)


def test_a_corrected_molecule_is_counted_and_shown_as_corrected(tmp_path):
    reference, slipped = Reference(chr1=5000), [1000, 1312, 2000, 2400]
    reference.add("a.1", "chr1", [1000, 1300, 2000, 2400])
    reference.splice("chr1", slipped)
    reference.write(tmp_path)
    right, wrong = reference.rna("a.1"), reference.bases("chr1", slipped)
    copies = [(umi, cdna) for umi in range(10) for cdna in (right, right, wrong)] + [(10, wrong)]
    write_reads(tmp_path / "reads.fq", [molecule("10x-3p-v3", cdna, umi=random_dna(12, umi)) for umi, cdna in copies])
    isoweave("run", "--reads", tmp_path / "reads.fq", *reference_of(tmp_path), "--outdir", tmp_path)
    assert summary_of(tmp_path / "sample")["corrected_molecules"] == 1
    assert read_counts(tmp_path / "sample" / "isoforms", "isoform").drop("barcode").rows() == [("a.1", 11)]
    records = assert_real_alignments(tmp_path / "sample" / "aligned.bam", tmp_path / "genome.fa")
    assert [[length for kind, length in record.cigartuples if kind == pysam.CREF_SKIP] for record in records] == [
        [700]
    ] * 11


def test_a_wheel_runs_the_demo_outside_the_checkout(demo, tmp_path):
    root, source = Path(__file__).parent.parent, tmp_path / "source"
    shutil.copytree(root / "python", source / "python")
    for name in "pyproject.toml", "README.md", "LICENSE":
        shutil.copy(root / name, source)
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel"], cwd=source, check=True)
    shutil.unpack_archive(next((source / "dist").glob("*.whl")), tmp_path / "site", "zip")
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site"), "NUMBA_CACHE_DIR": str(tmp_path / "kernels")}
    isoweave("demo", "--outdir", "out", cwd=tmp_path, env=environment)
    assert differences(tmp_path / "out" / "results" / "sample", demo / "results" / "sample") == []
