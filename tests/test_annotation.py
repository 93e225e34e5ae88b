import pytest

from drawing import Reference
from isoweave.errors import InputError
from isoweave.formats.annotation import read_exons, write_as_gtf
from isoweave.reference.agreement import reconcile_names
from isoweave.reference.index import write_index

EXON = 'chr1\t.\texon\t11\t20\t.\t+\t.\tgene_id "g"; transcript_id "t";\n'
GFF3 = (
    """##gff-version 3
1 . region 1 9000 . + . ID=1
1 . exon 301 400 . + . Parent=transcript:T1,transcript:T2
1 . gene 101 400 . + . ID=gene:G;Name=A%2CB
1 . mRNA 101 400 . + . ID=transcript:T1;Parent=gene:G;Name=A-201
1 . lnc_RNA 301 400 . + . ID=transcript:T2;Parent=gene:G
1 . protein 111 200 . + . ID=P
1 . exon 101 200 . + . Parent=transcript:T1
1 . CDS 111 200 . + 0 Parent=transcript:T1,P
1 . gene 501 600 . - . ID=same;Name=S
1 . mRNA 501 600 . - . ID=same;Parent=same
1 . exon 501 600 . - . Parent=same
1 . gene 701 800 . + . ID=gene-MIR
1 . primary_transcript 701 800 . + . ID=rna-NR_1;Parent=gene-MIR
1 . miRNA 711 730 . + . ID=rna-MIR;Parent=rna-NR_1
1 . pseudogene 901 950 . + . ID=gene-PS
1 . exon 901 920 . + . Parent=gene-PS
""".replace(" . ", "\t.\t")
    .replace(" ", "\t")
    .replace("##gff-version\t", "##gff-version ")
)


def exons_in(tmp_path, text):
    (tmp_path / "given").write_text(text)
    return sorted(read_exons(tmp_path / "given").select("transcript_id", "gene_id", "gene_name", "start", "end").rows())


@pytest.mark.parametrize(
    "text",
    [
        EXON,
        "\ufeff#!genome x\r\n" + EXON.replace("\n", "\r\n\r\n"),
        EXON.replace("exon", "CDS") + EXON.replace('"', ""),
        EXON.replace("gene_id", 'ref_gene_id "other"; gene_id'),
    ],
)
def test_gtf_as_people_save_it(tmp_path, text):
    (tmp_path / "a.gtf").write_text(text, newline="")
    assert read_exons(tmp_path / "a.gtf")[:, 1:8].rows() == [("chr1", "+", 10, 20, "g", None, "t")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (EXON.replace("\t", " "), "nine"),
        (EXON.replace("11", "21"), "start"),
        (EXON.replace("11", "x"), "start"),
        (EXON.replace("+", "1"), "strand"),
        (EXON.replace('gene_id "g"; transcript_id "t"', "Parent=t"), "Parent"),
        (EXON.replace('gene_id "g"; transcript_id "t"', "GFP"), "lacks"),
    ],
)
def test_a_bad_gtf_line_is_named(tmp_path, line, cause):
    (tmp_path / "a.gtf").write_text("#\n" + EXON + line)
    with pytest.raises(InputError, match=f"a.gtf, line 3: .*{cause}"):
        read_exons(tmp_path / "a.gtf")


def test_gff3_and_its_gtf(tmp_path):
    expected = [
        ("MIR", "MIR", None, 710, 730),
        ("NR_1", "MIR", None, 700, 800),
        ("PS", "PS", None, 900, 920),
        ("T1", "G", "A,B", 100, 200),
        ("T1", "G", "A,B", 300, 400),
        ("T2", "G", "A,B", 300, 400),
        ("same", "same", "S", 500, 600),
        ("t", "g", None, 10, 20),
    ]
    assert exons_in(tmp_path, GFF3 + EXON + "##FASTA\n>1\nACGT\n") == expected
    write_as_gtf(tmp_path / "given", tmp_path / "out.gtf", {"1": "one"})
    written = (tmp_path / "out.gtf").read_text()
    assert "one\tisoweave\tCDS\t111\t200\t.\t+\t0\t" in written
    assert exons_in(tmp_path, written) == expected


@pytest.mark.parametrize(
    "lines",
    [
        [("exon", 'gene_id "GFP";')],
        [("exon", 'transcript_id "GFP"')],
        [("gene", 'gene_id "GFP";')],
        [("gene", 'gene_id "GFP";'), ("CDS", 'gene_id "GFP"; transcript_id "GFP";')],
        [("transcript", "gene_id GFP; transcript_id GFP"), ("Exon", "transcript_id GFP")],
    ],
)
def test_hand_added_genes(tmp_path, lines):
    added = "".join(f"GFP\t.\t{feature}\t1\t720\t.\t+\t.\t{names}\n" for feature, names in lines)
    assert exons_in(tmp_path, EXON + added) == [("GFP", "GFP", None, 0, 720), ("t", "g", None, 10, 20)]


def test_sequence_names_are_reconciled_only_where_that_is_clear():
    assert reconcile_names(["1", "MT", "2", "GFP", "3", "chr3"], ["chr1", "chrM", "chr2", "Chr2", "GFP", "chr3"]) == {
        "1": "chr1",
        "MT": "chrM",
    }


def test_an_index_uses_and_reports_the_genomes_names(tmp_path):
    reference = Reference(chr1=1000)
    reference.transcripts["a.1"] = "1", [100, 500], "+"
    index = write_index(*reference.write(tmp_path), tmp_path)
    assert index.renamed == {"1": "chr1"}
    assert (tmp_path / "annotation.gtf").read_text() == "chr" + (tmp_path / "genes.gtf").read_text()


def test_another_assembly_is_refused(tmp_path):
    reference = Reference(chr1=10_000)
    reference.add("a.1", "chr1", list(range(100, 6100, 100)))
    write_index(*reference.write(tmp_path), tmp_path)
    reference.contigs["chr1"].insert(0, "A")
    with pytest.raises(InputError, match=r"0 of the 29 introns.*different assemblies"):
        write_index(*reference.write(tmp_path), tmp_path)


def test_a_transcript_id_in_two_genes_is_refused(tmp_path):
    fasta, gtf = Reference(chr1=1000).write(tmp_path)
    gtf.write_text(EXON + EXON.replace('"g"', '"h"'))
    with pytest.raises(InputError, match="line 2: transcript t"):
        write_index(fasta, gtf, tmp_path)


@pytest.mark.parametrize(
    ("name", "transcripts"),
    [
        ("bambu.gtf", 58),
        ("ensembl_91.gtf", 46),
        ("gencode_v49.gtf", 56),
        ("refseq_ncbi.gtf", 14),
        ("stringtie.gtf", 44),
        ("flybase_r5.49.gff3", 24),
        ("refseq_RS_2023_03.gff3", 2),
        ("tair10.gff3", 23),
        ("GRCh38.ensembl.exons.gtf", 198_002),
    ],
)
def test_published_annotations(real_data, tmp_path, name, transcripts):
    exons = read_exons(real_data / "annotations" / f"{name}.gz")
    assert exons["transcript_id"].n_unique() == transcripts
    write_as_gtf(real_data / "annotations" / f"{name}.gz", tmp_path / "out.gtf", {})
    assert read_exons(tmp_path / "out.gtf").drop("line").sort("*").equals(exons.drop("line").sort("*"))
