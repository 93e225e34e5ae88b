import itertools
import re

import polars as pl
import pysam
import pytest

from commands import isoweave, summary_of
from isoweave.demux.library import inspect
from real_reads import compare


def test_real_reads_go_from_fastq_to_matrices(real_data, tmp_path):
    folder = real_data / "ont-10x-3p-rps24"
    inputs = {"reads": "musc_rps24.fastq.gz", "fasta": "rps24.fa.gz", "gtf": "rps24.gtf.gz", "cells": "bc_allow.tsv.gz"}
    isoweave("run", *(f"--{option}={folder / name}" for option, name in inputs.items()), "--outdir", tmp_path)
    summary = summary_of(tmp_path / "sample")
    assert (summary["kit"], summary["reads"], summary["cells"]) == ("10x-3p-v2", 393, 143)
    assert summary["read_fates"]["counted"] >= 355
    abundance = pl.read_csv(tmp_path / "sample" / "abundance.tsv", separator="\t")
    assert abundance["count"].sum() > 250


@pytest.mark.parametrize(
    ("name", "kit"),
    [
        ("ont-10x-3p-v3/reads.fastq.gz", "10x-3p-v3, nanopore"),
        ("ont-10x-5p-fusions/reads.fastq.gz", "10x-5p-v2, nanopore"),
        ("ont-visium/reads.fastq.gz", "10x-3p-v3, nanopore"),
        ("ont-curio/reads.fastq.gz", "curio, nanopore"),
        ("ont-sirv/e0.fastq.gz", "ont-pcs109, nanopore"),
        ("ont-direct-rna/reads.bam", "direct-rna, nanopore"),
        ("ont-10x-5p-chr9/reads.bam", "tagged, nanopore"),
        ("mas-arrays/mas15_bulk.bam", "mas15+bulk-10x-5p, pacbio, in 4 samples by their index"),
        ("pacbio-fusions/reads.fa.gz", "trimmed-cdna, pacbio, already segmented by skera"),
    ],
)
def test_real_libraries_are_detected(real_data, tmp_path, name, kit):
    assert inspect([real_data / name], "s", "auto", tmp_path) == f"s: {kit}"


@pytest.mark.parametrize("name", ["mas10", "mas15"])
def test_longbows_elements_are_found(real_data, tmp_path, name):
    isoweave("demux", "--reads", real_data / "mas-arrays" / f"{name}.longbow.bam", "--outdir", tmp_path)
    assert summary_of(tmp_path)["kit"] == f"{name}+bulk-r1"
    ours, found = pl.read_parquet(tmp_path / "reads.parquet"), []
    for record in pysam.AlignmentFile(str(real_data / "mas-arrays" / f"{name}.longbow.bam"), check_sq=False):
        adapters = [tuple(map(int, span)) for span in re.findall(r"(?:^|,)[A-R]:(\d+)-(\d+)", record.get_tag("SG"))]
        edges = ours.filter(read=record.query_name).select("element_start", "element_end").rows()
        for (_, last), (first, _) in itertools.pairwise(adapters):
            found.append(any(abs(start - last - 1) <= 5 and abs(end - first) <= 5 for start, end in edges))
    assert sum(found) >= 0.98 * len(found) > 75


def test_iso_seqs_aligned_molecules_get_cell_rangers_barcodes(real_data, tmp_path):
    folder = real_data / "pacbio-10x-chr19"
    isoweave(
        "run",
        "--reads",
        folder / "reads.bam",
        "--fasta",
        folder / "genome.fa.gz",
        "--gtf",
        folder / "genes.gtf.gz",
        "--outdir",
        tmp_path,
    )
    summary = summary_of(tmp_path / "sample")
    assert summary["cells"] == 201
    assert summary["cdnas_aligned_by"]["given"] > 5400
    assert pl.read_parquet(tmp_path / "sample" / "reads.parquet")["barcode"][0] == "TCCGATCAGCGACTTT-1"


@pytest.mark.parametrize("name", ["ont-10x-5p-chr9", "pacbio-10x-chr19"])
def test_the_first_tier_agrees_with_general_aligners(real_data, name):
    figures, _ = compare(*(real_data / name / file for file in ("reads.bam", "genome.fa.gz", "genes.gtf.gz")))
    assert figures["accepted"] > figures["reads"] / 2
    assert figures["same_locus"] >= 0.99
    assert figures["same_introns"] >= 0.98
