"""Fusions and proteins, in a run of two samples on a drawn genome that has one pair of genes for each case."""

import random

import polars as pl
import pysam
import pytest

from commands import isoweave, reference_of, table_of
from drawing import Reference, misread, random_dna, translated
from isoweave.catalogue.known import resolve_pairs
from isoweave.errors import InputError
from isoweave.simulate.scoring import read_counts
from isoweave.tables import read_table
from test_runs import write_reads
from test_segments import molecule

EXONS = [1000, 1300, 2000, 2150, 3000, 3121, 4000, 4500]
CODING = [1060, 1300, 2000, 2150, 3000, 3121, 4000, 4200]  # 237 codons; only the last intron splits one
GENES = "A B C D E F G H I J K L M N O P Q R S T U V KRT8 KRT18 IGHM IGHV3-23 HLA-A W X".split()  # noqa: SIM905
BIOTYPES = {"K": "processed_pseudogene", "IGHM": "IG_C_gene", "IGHV3-23": "IG_V_pseudogene"}
HEAD, TAIL = EXONS[:4], EXONS[4:]
# The parts of each kind of molecule, and how many of them the first sample has.
CASES = {
    "in_frame": ([("A", HEAD), ("B", TAIL)], 10),
    "other_isoform": ([("A", HEAD), ("B", [3000, 3121, 3500, 3600, 4000, 4500])], 5),
    "frameshift": ([("C", HEAD), ("D", EXONS[6:])], 4),
    "three": ([("E", HEAD), ("F", EXONS[2:6]), ("G", EXONS[6:])], 4),
    "three_truncated": ([("F", [2050, *EXONS[3:6]]), ("G", EXONS[6:])], 3),
    "intergenic": ([("H", HEAD), ("empty", [30_000, 30_400])], 4),
    "receptor": ([("IGHV3-23", [1000, 1300, 2000, 2100]), ("I", [3050, *EXONS[5:]])], 4),
    "over_a_small_gene": ([("W", EXONS[:2]), ("X", TAIL)], 4),
    "pseudogene": ([("J", HEAD), ("K", TAIL)], 4),
    "paralogues": ([("L", HEAD), ("M", TAIL)], 4),
    "gene_family": ([("KRT8", HEAD), ("KRT18", TAIL)], 4),
    "read_through": ([("N", HEAD), ("O", TAIL)], 4),
    "concatemer": ([("P", EXONS), ("Q", EXONS)], 4),
    "too_few_molecules": ([("R", HEAD), ("S", TAIL)], 1),
    "short_anchor": ([("T", [2105, 2150]), ("U", TAIL)], 4),
    "receptor_rearrangement": ([("IGHM", HEAD), ("IGHV3-23", TAIL)], 4),
}
SHARED_CONTIGS = {"O": ("N", 6000), "IGHV3-23": ("IGHM", 6000)}


def place(gene, bounds):
    contig, offset = SHARED_CONTIGS.get(gene, (gene, 0))
    return contig, [offset + position for position in bounds]


def draw_genes():
    reference, rng = (
        Reference(empty=50_000, **{gene: 12_000 for gene in GENES if gene not in SHARED_CONTIGS}),
        random.Random(0),
    )
    for gene in GENES:
        codons = (rng.choice("ACG") + random_dna(2, rng.random()) for _ in range(235))  # none is a stop
        coding = iter("ATG" + "".join(codons) + "TAA")
        contig, bounds = place(gene, CODING)
        for start, end in zip(bounds[::2], bounds[1::2], strict=True):
            reference.put(contig, start, [next(coding) for _ in range(start, end)])
        reference.add(f"{gene}.1", *place(gene, EXONS))
    reference.add("B.2", "B", [*EXONS[:6], 3500, 3600, *EXONS[6:]])
    reference.add("MIR1.1", "W", [1100, 1200])
    reference.put("M", 4010, reference.bases("L", [4010, 4190]))
    reference.put("KRT18", 4010, reference.bases("KRT8", [4010, 4035]))
    return reference


def rna(reference, case):
    link = "A" * 25 + random_dna(30, "primer") if case == "concatemer" else ""
    return link.join(reference.bases(*place(*part)) for part in CASES[case][0])


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    folder, reference = tmp_path_factory.mktemp("fusions"), draw_genes()
    _, gtf = reference.write(folder)
    with gtf.open("a") as file:
        for gene in GENES:
            contig, bounds = place(gene, CODING)
            names = (
                f'gene_id "{gene}"; transcript_id "{gene}.1"; gene_biotype "{BIOTYPES.get(gene, "protein_coding")}";'
            )
            for start, end in zip(bounds[::2], bounds[1::2], strict=True):
                file.write(f"{contig}\tdrawn\tCDS\t{start + 1}\t{end}\t.\t+\t.\t{names}\n")
    plain = [reference.rna(f"{gene}.1") for gene in GENES for _ in range(4)]
    samples = {"tumour": [rna(reference, case) for case, (_, count) in CASES.items() for _ in range(count)]}
    samples["tumour"] += [plain[4 * 21][: 150 + 40 * i] + plain[0][200 + 55 * i :] for i in range(8)]  # PCR chimeras
    samples["normal"] = [rna(reference, "in_frame")]
    for name, rnas in samples.items():
        reads = [
            molecule("10x-3p-v3", b, random_dna(16, i % 4), random_dna(12, -i)) for i, b in enumerate(rnas + plain)
        ]
        for umi in range(4):  # one copy in three is a chimera, though it is at splice sites
            copies = *plain[:2], reference.bases("V", HEAD) + reference.bases("A", TAIL)
            reads += [molecule("10x-3p-v3", bases, random_dna(16, 0), random_dna(12, umi + 0.5)) for bases in copies]
        write_reads(folder / f"{name}.fq", [misread(read, 0.005, i) for i, read in enumerate(reads)])
    (folder / "samples.csv").write_text("sample,reads\ntumour,tumour.fq\nnormal,normal.fq\n")
    (folder / "known.txt").write_text("K::J\nHLA-A-V\nIGH--I\n")
    options = "--input", folder / "samples.csv", "--known-fusions", folder / "known.txt"
    isoweave("index", *reference_of(folder), "--outdir", folder / "index")
    isoweave("run", *options, "--index", folder / "index", "--outdir", folder / "results")
    return folder


@pytest.fixture(scope="module")
def results(library):
    return library / "results"


@pytest.fixture(scope="module")
def fusions(results):
    return table_of(results / "tumour" / "fusions.tsv")


def test_the_real_ones_pass_with_their_breakpoints_and_cells(fusions):
    columns = "left_gene", "right_gene", "left_breakpoint", "right_breakpoint", "molecules", "cells", "in_frame"
    passed = fusions.filter(status="pass").sort("left_gene")
    assert passed.select(columns)[:4].rows() == [
        ("A", "B", "A:2150", "B:3001", 15, 4, True),
        ("C", "D", "C:2150", "D:4001", 4, 4, False),
        ("E", "F", "E:2150", "F:2001", 7, 4, True),
        ("F", "G", "F:3121", "G:4001", 7, 4, True),
    ]
    assert passed.select("left_gene", "right_gene", "molecules")[4:].rows() == [
        ("H", "intergenic", 4),
        ("IGHV3-23", "I", 4),
        ("W", "X", 4),
    ]
    assert passed["fusion_id"][2] == passed["fusion_id"][3]
    assert passed["fusion_id"][2].startswith("E::F::G.")


@pytest.mark.parametrize("reason", list(CASES)[8:])
def test_the_others_are_listed_with_their_reason(results, reason):
    ((left, _), (right, _)), count = CASES[reason]
    found = table_of(results / "tumour" / "fusions" / "rejected.tsv").filter(left_gene=left, right_gene=right)
    assert set(found["reason"]) == {reason}
    assert found["molecules"].sum() == pytest.approx(count, abs=1)


def test_pcr_chimeras_count_for_the_gene_at_their_barcode(results):
    assert table_of(results / "tumour" / "fusions" / "rejected.tsv").filter(left_gene="V").is_empty()
    assert table_of(results / "tumour" / "gene_abundance.tsv").filter(gene_id="A")["count"].item() == 4 + 4 + 8


def test_a_fusions_isoforms_are_told_apart(results):
    isoforms = table_of(results / "tumour" / "fusions" / "isoforms.tsv").filter(
        pl.col("fusion_id").str.starts_with("A::")
    )
    assert isoforms.select("left_transcripts", "right_transcripts", "count").rows() == [
        ("A.1", "B.1", 10),
        ("A.1", "B.2", 5),
    ]


def test_the_matrix_and_the_reads_agree_with_the_table(results, fusions):
    expected = dict(fusions.filter(status="pass").select("fusion_id", "molecules").rows())
    matrix = read_counts(results / "tumour" / "fusions", "fusion")
    reads = pl.read_parquet(results / "tumour" / "reads.parquet").filter(category="fusion")
    listed = table_of(results / "tumour" / "fusions" / "molecules.tsv").filter(status="pass")
    assert dict(matrix.group_by("fusion").agg(pl.sum("count")).rows()) == expected
    assert sorted(reads.group_by("barcode", "gene_id").len().rows()) == sorted(matrix.rows())
    assert set(listed.select("molecule", "barcode", "umi").rows()) == set(
        reads.select("molecule", "barcode", "umi").rows()
    )
    assert set(reads["class"]) == {"fusion"}


def test_known_pairs_are_reported_for_every_sample(results):
    def reported(sample):
        table = table_of(results / sample / "fusions.tsv")
        return table.filter(pl.col("right_gene").is_in(list("IJKV"))).select("left_gene", "status", "molecules").rows()

    assert reported("tumour") == [("IGHV3-23", "pass", 4), ("J", "pseudogene", 4), ("HLA-A", "absent", 0)]
    assert sorted(reported("normal")) == [(gene, "absent", 0) for gene in ("HLA-A", "IGH", "K")]


def test_samples_stand_side_by_side(results):
    table = table_of(results / "combined" / "fusions.tsv")
    rows = table.select("left_gene", "status", "molecules:tumour", "molecules:normal", "cells:normal").rows()
    assert rows[0] == ("A", "pass", 15, 1, 1)
    assert rows[7:] == [("J", "pseudogene", 4, 0, 0), ("HLA-A", "absent", 0, 0, 0)]


def test_proteins(results):
    reference, table = draw_genes(), table_of(results / "catalogue.tsv")
    proteins = {record.name: record.sequence for record in pysam.FastxFile(str(results / "proteins.fa"))}
    a, b = (translated(reference.bases(gene, CODING)) for gene in "AB")
    assert (proteins["A.1"], len(a)) == (a, 236)
    fused = (
        table_of(results / "tumour" / "fusions" / "isoforms.tsv")
        .filter(right_transcripts="B.1")["transcript_id"]
        .item()
    )
    assert proteins[fused] == a[:130] + b[130:]
    assert proteins["B.2"] == translated(reference.rna("B.2")[60:])
    rows = table.filter(pl.col("transcript_id").is_in(["A.1", "B.2", fused])).select("orf", "orf_start", "nmd").rows()
    decays = 60 + 3 * len(proteins["B.2"]) + 3 < 671 - 50
    assert rows == [("annotated", 61, False), ("annotated_start", 61, decays), ("annotated_start", 61, False)]


@pytest.mark.parametrize(
    "text",
    [
        "HLA-A::B\nC::D\n",
        "\ufeffgene_1,gene_2,note\r\nHLA-A,B,seen twice\r\n\r\nC,D,\r\n,,\r\n",
        '# mine\n"hla-a"\t"b"\nC D\nC--D',
        "Fusion\nHLA-A-B\n C \N{EN DASH} D ",
        "sep=;\nHLA-A;B\nC :: D;leukaemia",
    ],
)
def test_lists_of_fusions_as_people_write_them(library, tmp_path, text):
    (tmp_path / "list").write_text(text, newline="")
    resolve_pairs(tmp_path / "list", library / "index", tmp_path / "out")
    assert pl.DataFrame(read_table(tmp_path / "out"))[:, :2].rows() == [("HLA-A", "B"), ("C", "D")]


@pytest.mark.parametrize(
    ("text", "message"), [("A::B\nA::Z\n", "line 2: 'A::Z'"), ("Y::Z", "line 1"), ("# none\n", "lists no fusion")]
)
def test_a_bad_list_of_fusions_is_refused(library, tmp_path, text, message):
    (tmp_path / "list").write_text(text)
    with pytest.raises(InputError, match=message):
        resolve_pairs(tmp_path / "list", library / "index", tmp_path / "out")


def test_a_fusion_is_found_in_reads_that_came_aligned(library, tmp_path):
    reference = draw_genes()
    bases, header = rna(reference, "in_frame"), {"SQ": [{"SN": "B", "LN": 12_000}]}
    with pysam.AlignmentFile(str(tmp_path / "reads.bam"), "wb", header=header) as bam:
        for i in range(3):
            line = f"r{i}\t0\tB\t3001\t60\t{450 - i}S121M879N500M\t*\t0\t0\t{bases[i:]}\t*"
            bam.write(pysam.AlignedSegment.fromstring(line, bam.header))
    isoweave("run", "--reads", tmp_path / "reads.bam", "--index", library / "index", "--outdir", tmp_path)
    found = table_of(tmp_path / "sample" / "fusions.tsv")
    assert found.select("left_breakpoint", "right_breakpoint", "molecules", "cells").rows() == [
        ("A:2150", "B:3001", 3, None)
    ]
