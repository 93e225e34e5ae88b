import gzip
import itertools
import re
from collections import Counter

import polars as pl
import pysam
import pytest

from commands import isoweave, summary_of, table_of
from drawing import flipped
from isoweave.demux.library import inspect
from real_reads import compare
from sirv import score_sirv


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


def test_sirv_isoforms_that_the_annotation_lacks_are_found(real_data, tmp_path):
    files = (
        real_data / "ont-sirv" / name
        for name in ("e0.fastq.gz", "genome.fa.gz", "incomplete.gtf.gz", "complete.gtf.gz")
    )
    scores = score_sirv(*files, tmp_path)
    assert scores["missing"] == 23
    assert scores["found"] >= 14
    assert scores["false"] <= 2


def test_a_fusion_of_sk_br_3(real_data, tmp_path):
    reference = (
        "--fasta",
        real_data / "human-chr20" / "genome.fa.gz",
        "--gtf",
        real_data / "human-chr20" / "genes.gtf.gz",
    )
    isoweave("run", "--reads", real_data / "pacbio-fusions" / "reads.fa.gz", *reference, "--outdir", tmp_path)
    found = table_of(tmp_path / "sample" / "fusions.tsv")
    assert found.select("left_gene", "right_gene").rows() == [("CSNK2A1", "PREX1"), ("DHX35", "ITCH")]
    assert found["molecules"][0] >= 10


@pytest.mark.parametrize("whole", [False, True])
def test_fusions_of_k562_and_kasumi_1(real_data, tmp_path, whole):
    """The transcripts that come with these amplicons stop before the joins, so with them as they are the only reads
    with two genes are ligated amplicons. Made `whole`, each gets what most of its own reads go on with."""
    folder = real_data / "ont-10x-5p-fusions"
    given = {
        record.name.split("|")[0]: record.sequence for record in pysam.FastxFile(str(folder / "transcripts.fa.gz"))
    }
    genes = {name.split("-")[0]: given[name] for name in ("BCR-202", "ABL1-202", "RUNX1-205", "RUNX1T1-204")}
    reads = gzip.decompress((folder / "reads.fastq.gz").read_bytes()).decode().split("\n")[1::4]
    text = " ".join(reads + list(map(flipped, reads)))

    def next_bases(gene, count):
        return Counter(re.findall(f"{genes[gene][-20:]}([ACGT]{{{count}}})", text)).most_common(1)[0][0]

    for gene, count in {"ABL1": 85, "RUNX1": 105, "RUNX1T1": 70}.items() if whole else ():
        genes[gene] += next_bases(gene, count)
    (tmp_path / "genes.fa").write_text("".join(f">{gene}\n{bases}\n" for gene, bases in genes.items()))
    (tmp_path / "genes.gtf").write_text(
        "".join(f'{gene}\t.\texon\t1\t{len(bases)}\t.\t+\t.\tgene_id "{gene}";\n' for gene, bases in genes.items())
    )
    reference = "--fasta", tmp_path / "genes.fa", "--gtf", tmp_path / "genes.gtf"
    isoweave("run", "--reads", folder / "reads.fastq.gz", *reference, "--outdir", tmp_path)
    found = table_of(tmp_path / "sample" / "fusions.tsv")
    assert sorted(found.select("left_gene", "right_gene").rows()) == [("BCR", "ABL1"), ("RUNX1", "RUNX1T1")] * whole
    if whole:
        cells = table_of(tmp_path / "sample" / "fusions" / "molecules.tsv").filter(status="pass").group_by("barcode")
        assert min(found["cells"]) >= 50
        assert cells.agg(pl.n_unique("fusion_id"))["fusion_id"].mean() < 1.15, "each cell is of one line"
