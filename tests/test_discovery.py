"""New isoforms, in whole runs on a drawn genome that has one gene for each case."""

import random

import numpy as np
import polars as pl
import pysam
import pytest

from commands import isoweave, reference_of, summary_of, table_of
from drawing import Reference, flipped, misread, random_dna
from isoweave.formats.annotation import read_exons
from test_runs import write_reads
from test_segments import molecule

GENE = [0, 300, 1000, 1150, 2000, 2120, 3000, 3200, 4000, 4500]
SPACING = 10_000
# For each gene: molecules that its annotation lacks, on its own coordinates; and the class and events of their isoform.
REAL = {
    "skip": ([0, 300, 1000, 1150, 3000, 3200, 4000, 4500], "novel_in_catalog", "skipped_exon"),
    "add": ([*GENE[:4], 1500, 1600, *GENE[4:]], "novel_not_in_catalog", "added_exon"),
    "micro": ([*GENE[:6], 2500, 2506, *GENE[6:]], "novel_not_in_catalog", "added_exon"),
    "nagnag": ([*GENE[:4], 2003, *GENE[5:]], "novel_not_in_catalog", "shifted_acceptor"),
    "donor": ([*GENE[:3], 1110, *GENE[4:]], "novel_not_in_catalog", "shifted_donor"),
    "retain": ([*GENE[:5], *GENE[7:]], "novel_in_catalog", "retained_intron"),
    "first": ([500, 700, *GENE[2:]], "novel_not_in_catalog", "new_start"),
    "early": ([*GENE[:5], 2600], "incomplete-splice_match", "new_end"),
    "variant": ([*GENE[:3], 1190, *GENE[4:]], "novel_not_in_catalog", "shifted_donor"),
}
FALSE = {
    "truncated": [1050, *GENE[3:]],
    "primed": [*GENE[:5], 2600],
    "switched": [*GENE[:-1], 4100, 4300, 4500],
    "copied": REAL["skip"][0],
    "slipped": REAL["nagnag"][0],
}
PARTIAL = [*GENE[:6], *GENE[8:]]  # seen only from its third exon on
NAMES = [*REAL, *FALSE, "partial"]
NEW_GENES = {"spliced": ([1000, 1300, 2000, 2400], "+"), "plain": ([9000, 9700], "-")}


def placed(name, bounds):
    return [1000 + SPACING * NAMES.index(name) + position for position in bounds]


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder, reference = tmp_path_factory.mktemp("discovery"), Reference(chr1=SPACING * len(NAMES), chr2=12_000)
    for name in NAMES:
        reference.add(f"{name}.1", "chr1", placed(name, GENE))
    for name, (bounds, *_) in REAL.items():
        reference.splice("chr1", placed(name, bounds))
    for name, at, bases in [
        *((name, 1997, "CAGCAGTC") for name in ("nagnag", "slipped")),
        ("micro", 2497, "CAG"),
        ("early", 2575, "AATAAA" + "CTG" * 15),
        ("primed", 2595, "CTCTC" + "A" * 20),
        *(("switched", at, "CCTCCACCTCCC") for at in (4094, 4294)),
    ]:
        reference.put("chr1", placed(name, [at])[0], bases)
    reference.splice("chr2", NEW_GENES["spliced"][0])
    reference.put("chr2", 8990, flipped("AATAAA" + "CTG" * 10))
    reference.write(folder)

    def rna(name, bounds):
        return reference.bases("chr1", placed(name, bounds))

    rnas = [rna(name, GENE) for name in NAMES for _ in range(30)] + [rna("slipped", FALSE["slipped"])]
    rnas += [rna(name, REAL[name][0]) for name in REAL if name != "variant" for _ in range(8)]
    variant = rna("variant", REAL["variant"][0])
    rnas += 8 * [variant[:487] + flipped(variant[487]) + variant[488:]]  # three bases before its new junction
    rnas += [rna(name, FALSE[name]) for name in ("truncated", "primed", "switched") for _ in range(8)]
    rnas += [rna("partial", [start, *PARTIAL[5:]]) for start in (2005, 2040, 2075)]
    rnas += [rna("partial", [start, *PARTIAL[3:]]) for start in (1010, 1120)]
    rnas += [reference.bases("chr2", *gene) for gene in NEW_GENES.values() for _ in range(8)]
    reads = [molecule("10x-3p-v3", bases, random_dna(16, i % 5), random_dna(12, -i)) for i, bases in enumerate(rnas)]
    reads += 9 * [molecule("10x-3p-v3", rna("copied", FALSE["copied"]), random_dna(16, 0), random_dna(12, "one"))]
    random.Random(0).shuffle(reads)
    write_reads(folder / "reads.fq", [misread(read, 0.005, i) for i, read in enumerate(reads)])
    write_reads(folder / "bare.fq", [misread(flipped(b) if i % 2 else b, 0.005, i) for i, b in enumerate(rnas)])
    return folder


@pytest.fixture(scope="module")
def results(library):
    isoweave("run", "--reads", library / "reads.fq", *reference_of(library), "--outdir", library / "results")
    return library / "results"


def structures(results):
    exons = read_exons(results / "catalogue.gtf").sort("start").group_by("transcript_id")
    return dict(exons.agg(pl.concat_list("start", "end").explode()).rows())


def new_isoforms(results):
    return table_of(results / "catalogue.tsv").filter(origin="new")


@pytest.mark.parametrize("name", REAL)
def test_each_kind_of_new_isoform_is_found_named_and_counted(results, name):
    bounds, expected_class, events = REAL[name]
    (found,) = new_isoforms(results).filter(gene_id=name).iter_rows(named=True)
    assert (found["class"], found["events"], found["completed"]) == (expected_class, events, None)
    exons = structures(results)[found["transcript_id"]]
    assert exons[1:-1] == placed(name, bounds)[1:-1]
    assert exons == pytest.approx(placed(name, bounds), abs=8)
    counts = dict(table_of(results / "sample" / "abundance.tsv").select("transcript_id", "count").rows())
    assert (counts[found["transcript_id"]], counts[f"{name}.1"]) == pytest.approx((8, 30), abs=2)
    reads = pl.read_parquet(results / "sample" / "reads.parquet").filter(gene_id=name, category="new_isoform")
    assert reads.select("class", pl.col("transcript_ids").list.first()).unique().rows() == [
        (expected_class, found["transcript_id"])
    ]


@pytest.mark.parametrize("name", FALSE)
def test_artefacts_make_no_isoform(results, name):
    assert new_isoforms(results).filter(gene_id=name).is_empty()


def test_a_slip_within_the_tolerance_counts_for_the_annotated_isoform(library, results, tmp_path):
    def categories(folder):
        return set(pl.read_parquet(folder / "sample" / "reads.parquet").filter(gene_id="slipped")["category"])

    isoweave(
        "run", "--reads", library / "reads.fq", *reference_of(library), "--junction-tolerance", 0, "--outdir", tmp_path
    )
    assert (categories(results), categories(tmp_path)) == ({"known_isoform"}, {"known_isoform", "unknown_isoform"})


def test_a_junction_of_truncated_molecules_is_completed_and_marked(results):
    (found,) = new_isoforms(results).filter(gene_id="partial").iter_rows(named=True)
    assert (found["completed"], found["molecules"], found["full_length"]) == ("start", 5, 0)
    assert structures(results)[found["transcript_id"]] == placed("partial", PARTIAL)


def test_new_genes_are_in_the_matrices(results):
    found = new_isoforms(results).filter(contig="chr2").sort("start")
    assert found.select("class", "strand", "exons").rows() == [("intergenic", "+", 2), ("intergenic", "-", 1)]
    genes = table_of(results / "sample" / "gene_abundance.tsv").join(found, on="gene_id")
    assert genes["count"].to_list() == [8, 8]
    assert summary_of(results / "sample")["molecule_categories"]["new_gene"] == 16


def test_transcripts_are_their_exons(library, results):
    genome = {record.name: record.sequence for record in pysam.FastxFile(str(library / "genome.fa"))}
    sequences = {record.name: record.sequence for record in pysam.FastxFile(str(results / "transcripts.fa"))}
    exons, table = structures(results), table_of(results / "catalogue.tsv")
    assert list(sequences) == table["transcript_id"].to_list()
    for name, contig, strand in table.select("transcript_id", "contig", "strand").rows():
        bases = "".join(
            genome[contig][start:end] for start, end in zip(exons[name][::2], exons[name][1::2], strict=True)
        )
        assert sequences[name] == (bases if strand == "+" else flipped(bases))


def test_the_catalogue_can_be_given_back(library, results, tmp_path):
    text = (results / "catalogue.gtf").read_text()
    assert text.startswith((library / "genes.gtf").read_text())
    reference = "--fasta", library / "genome.fa", "--gtf", results / "catalogue.gtf"
    isoweave("run", "--reads", library / "reads.fq", *reference, "--outdir", tmp_path)
    assert (tmp_path / "catalogue.gtf").read_text() == text
    assert (tmp_path / "proteins.fa").read_text() == (results / "proteins.fa").read_text()
    before, after = (table_of(folder / "sample" / "abundance.tsv") for folder in (results, tmp_path))
    assert after["transcript_id"].equals(before["transcript_id"])
    assert after["count"].to_list() == pytest.approx(before["count"].to_list(), abs=2)


def test_no_discover_adds_nothing_and_keeps_a_real_shift_apart(library, tmp_path):
    isoweave("run", "--reads", library / "reads.fq", *reference_of(library), "--no-discover", "--outdir", tmp_path)
    assert (tmp_path / "catalogue.gtf").read_text() == (library / "genes.gtf").read_text()
    assert not list(tmp_path.rglob("fusions*"))
    reads = pl.read_parquet(tmp_path / "sample" / "reads.parquet").filter(gene_id="nagnag", category="unknown_isoform")
    assert reads["events"].to_list() == 8 * ["shifted_acceptor"]


@pytest.mark.parametrize("reads", ["reads.fq", "bare.fq"])
def test_with_no_annotation_the_reads_give_the_same_isoforms_under_the_same_ids(library, results, tmp_path, reads):
    """The bare reads are of either strand, and have no barcode or tail."""
    isoweave("run", "--reads", library / reads, "--fasta", library / "genome.fa", "--outdir", tmp_path)
    found = {tuple(bounds[1:-1]): name for name, bounds in structures(tmp_path).items()}
    for name, bounds in structures(results).items():
        # Completion needs an annotation, and so may an exon of six bases, for which a nearby donor can stand in.
        if len(bounds) > 2 and bounds != placed("partial", PARTIAL) and min(np.diff(bounds)) > 6:
            assert found[tuple(bounds[1:-1])] == name or not name.startswith("IWT")
    genes = table_of(tmp_path / "sample" / "gene_abundance.tsv")
    assert len(genes.filter(pl.col("count") >= 30)) == len(NAMES)
    assert len(found) <= len(structures(results)) + 1
