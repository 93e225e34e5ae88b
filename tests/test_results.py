"""What the demo wrote, against the truth and against itself."""

import re
from collections import Counter

import anndata
import numpy as np
import polars as pl
import pysam
import pytest
import scanpy
from hypothesis import given

from commands import isoweave, summary_of
from drawing import calls, dna, flipped, lists, reads_of
from isoweave.formats.annotation import read_exons
from isoweave.formats.bam import spell_calls
from isoweave.simulate.scoring import read_counts, score_sample


@pytest.fixture(scope="module")
def sample(demo):
    return demo / "results" / "sample"


@pytest.fixture(scope="module")
def reads(sample):
    return pl.read_parquet(sample / "reads.parquet")


def assert_near_truth(library, sample):
    scores = score_sample(library, sample)
    assert scores["barcode_precision"] >= 0.999
    assert scores["barcode_recall"] >= 0.98
    assert scores["cell_f1"] == 1
    assert scores["gene_error"] <= 0.02
    assert scores["isoform_error"] <= 0.15
    assert scores["cell_type_isoform_error"] <= 0.09
    assert scores["new_isoform_precision"] >= 0.9
    assert scores["new_isoform_recall"] >= 0.7
    assert scores["fusion_precision"] == scores["fusion_recall"] == 1


def test_counts_are_near_the_truth(demo, sample):
    assert_near_truth(demo / "library", sample)


def test_a_5_prime_library_on_a_given_reference(demo, tmp_path):
    reference = "--fasta", demo / "library" / "genome.fa", "--gtf", tmp_path / "genes.gtf"
    isoweave(
        "simulate",
        *reference[:3],
        demo / "library" / "truth" / "genes.gtf",
        "--kit",
        "10x-5p-v3",
        "--seed",
        2,
        "--cells",
        25,
        "--outdir",
        tmp_path,
    )
    isoweave("run", "--reads", tmp_path / "reads.fastq.gz", *reference, "--outdir", tmp_path)
    assert summary_of(tmp_path / "sample")["kit"] == "10x-5p-v3"
    assert_near_truth(tmp_path, tmp_path / "sample")


def test_every_read_has_one_fate(demo, sample, reads):
    summary = summary_of(sample)
    names = [record.name for record in pysam.FastxFile(str(demo / "library" / "reads.fastq.gz"))]
    assert reads["read"].unique(maintain_order=True).to_list() == names
    assert sum(summary["read_fates"].values()) == summary["reads"] == len(names)
    assert Counter(summary["cdna_fates"]) == Counter(reads["fate"])
    assert summary["read_fates"]["tso_tso"] > 1000
    assert summary["cdnas_aligned_by"]["annotation"] > 5 * summary["cdnas_aligned_by"]["spearfish"] > 0


def test_reads_name_their_true_molecule(demo, reads):
    truth = pl.read_csv(demo / "library" / "truth" / "reads.tsv", separator="\t")
    both = reads.filter(fate="counted").join(truth, on=["read", "barcode"], suffix="_true")
    both = both.filter(~pl.col("gene_id_true").str.contains("::"))
    annotated = read_exons(demo / "library" / "genes.gtf")["transcript_id"].implode()
    assert (both["gene_id"] == both["gene_id_true"]).mean() > 0.995
    assert (both["umi"] == both["umi_true"]).mean() > 0.9
    assert ((both["category"] == "pre_mrna") == both["transcript_id"].is_null()).mean() > 0.99
    assert (
        both.select(
            pl.col("transcript_ids")
            .list.contains(pl.col("transcript_id"))
            .filter(pl.col("category") == "known_isoform", pl.col("transcript_id").is_in(annotated))
            .mean()
        ).item()
        > 0.995
    )


def test_matrices_are_the_tallies_of_the_reads_table(sample, reads):
    molecules = reads.drop_nulls("gene_id").unique("molecule")
    for folder, own in ("raw_genes", molecules), ("genes", molecules.filter(fate="counted")):
        expected = own.group_by("barcode", "gene_id").len()
        assert sorted(read_counts(sample / folder, "gene_id").rows()) == sorted(expected.rows())
    assert summary_of(sample)["molecules"] == len(molecules.filter(fate="counted")) < len(molecules)


def test_scanpy_loads_what_the_h5ad_files_hold(sample):
    for name in "genes", "isoforms":
        loaded, stored = (
            scanpy.io.read_10x_mtx(sample / name, var_names="gene_ids"),
            anndata.read_h5ad(sample / f"{name}.h5ad"),
        )
        assert list(loaded.obs_names) == list(stored.obs_names)
        assert list(loaded.var_names) == list(stored.var_names)
        assert np.allclose(loaded.X.toarray(), stored.X.toarray())
        assert stored.uns["isoweave"]["format"] == 1


def test_layers_and_abundances_add_up(sample):
    genes, isoforms = (anndata.read_h5ad(sample / f"{name}.h5ad") for name in ("genes", "isoforms"))
    classes, abundance = (
        summary_of(sample)["molecule_categories"],
        pl.read_csv(sample / "abundance.tsv", separator="\t"),
    )
    assert (genes.layers["spliced"] + genes.layers["unspliced"] != genes.X).nnz == 0
    assert genes.layers["unspliced"].sum() == classes["pre_mrna"] > 500
    by_gene = isoforms.X.toarray() @ (isoforms.var["gene_id"].to_numpy()[:, None] == genes.var_names.to_numpy())
    assert (by_gene <= genes.layers["spliced"].toarray() + 1e-3).all()
    assert by_gene.sum() == pytest.approx(sum(classes[name] for name in ("known_isoform", "new_isoform", "fusion")))
    assert (isoforms.layers["unique"].toarray() <= isoforms.X.toarray() + 1e-3).all()
    assert 0 < isoforms.layers["unique"].sum() < isoforms.X.sum()
    assert np.allclose(abundance["count"], isoforms.X.toarray().sum(axis=0), atol=0.01)
    assert abundance["tpm"].sum() == pytest.approx(1e6)


def assert_real_alignments(bam, fasta):
    """Returns the records, which are in order and match the genome about as well as the reads are accurate."""
    pysam.quickcheck(str(bam))
    genome = {record.name: record.sequence for record in pysam.FastxFile(str(fasta))}
    with pysam.AlignmentFile(str(bam)) as file:
        records = list(file.fetch())
    order = [(record.reference_id, record.reference_start) for record in records]
    assert order == sorted(order)
    for record in records[:: len(records) // 1500 + 1]:
        bases, contig, pairs = record.query_sequence, genome[record.reference_name], record.get_aligned_pairs(True)
        assert sum(bases[i] == contig[j] for i, j in pairs) >= 0.8 * record.query_alignment_length
    return records


def test_the_bam_has_each_molecule_once(demo, sample, reads):
    records = assert_real_alignments(sample / "aligned.bam", demo / "library" / "genome.fa")
    tags = [dict(record.tags) for record in records]
    expected = reads.drop_nulls("molecule").unique("molecule").select("barcode", "umi", "gene_id")
    assert Counter((tag["CB"], tag["UB"], tag.get("GX")) for tag in tags) == Counter(expected.rows())
    assert np.mean([tag["CR"] + "-1" == tag["CB"] and tag["UR"] == tag["UB"] for tag in tags]) > 0.5
    assert all(tag["GN"] == tag["GX"].replace("G", "Gene") for tag in tags if re.fullmatch(r"G\d+", tag.get("GX", "")))
    assert len({record.query_name for record in records}) == len(records)


@given(dna(0, 40, "ACGTNacgt"))
def test_bases_and_qualities_are_spelt_for_sam(bases):
    reads, backwards = reads_of(bases, bases), np.array([False, True])
    assert spell_calls(reads, backwards, False).to_text().to_pylist() == [bases.upper(), flipped(bases.upper())]
    qualities = (33 + (calls(bases) >> 2)).tolist()
    assert lists(spell_calls(reads, backwards, True)) == [qualities, qualities[::-1]]
