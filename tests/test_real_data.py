import polars as pl
import pytest

from commands import isoweave, summary_of
from isoweave.demux.library import inspect, read_layout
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


@pytest.mark.parametrize(("name", "kit"), [("ont-10x-3p-v3", "10x-3p-v3"), ("ont-10x-5p-fusions", "10x-5p-v2")])
def test_real_kits_are_detected(real_data, tmp_path, name, kit):
    inspect(sorted((real_data / name).glob("*.fastq.gz")), "auto", tmp_path)
    assert read_layout(tmp_path).name == kit


@pytest.mark.parametrize("name", ["ont-10x-5p-chr9", "pacbio-10x-chr19"])
def test_the_first_tier_agrees_with_general_aligners(real_data, name):
    figures, _ = compare(*(real_data / name / file for file in ("reads.bam", "genome.fa.gz", "genes.gtf.gz")))
    assert figures["accepted"] > figures["reads"] / 2
    assert figures["same_locus"] >= 0.99
    assert figures["same_introns"] >= 0.98
