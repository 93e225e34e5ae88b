import gzip

import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import dna, lists, word
from isoweave.errors import InputError
from isoweave.formats.barcodes import read_barcodes
from isoweave.formats.fasta import read_fasta
from isoweave.formats.fastq import read_fastq
from isoweave.formats.gtf import read_exons
from isoweave.ragged import Ragged

RECORD = "@a\nACGT\n+\nIIII\n"
EXON = 'chr1\t.\texon\t11\t20\t.\t+\t.\tgene_id "g"; transcript_id "t";\n'


def fastq_records(path, block=1000):
    tables = list(read_fastq(path, block))
    return [
        pair
        for table in tables
        for pair in zip(table["read"].to_pylist(), lists(Ragged.from_arrow(table["calls"])), strict=True)
    ]


@given(
    st.lists(st.tuples(st.text("ab@+/1", min_size=1), dna(0, 150, "ACGTUNRacgtn"), st.integers(0, 93)), max_size=8),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(0, 2),
    st.integers(5, 500),
)
def test_fastq_is_read_as_written(tmp_path, records, newline, last_newlines, block):
    lines = [line for name, bases, q in records for line in (f"@{name} x=1", bases, "+", chr(33 + q) * len(bases))]
    ending = newline * max(last_newlines, bool(records) and not records[-1][1])
    (tmp_path / "r.gz").write_bytes(gzip.compress((newline.join(lines) + ending).encode()))
    codes = {"A": 0, "C": 1, "G": 2, "T": 3, "U": 3}
    expected = [
        (name, [min(max(q, 1), 63) << 2 | codes[base] if base in codes else 0 for base in bases.upper()])
        for name, bases, q in records
    ]
    assert fastq_records(tmp_path / "r.gz", block) == expected


@pytest.mark.parametrize(
    ("third", "cause"),
    [
        (">a\nACGT\n>b\nACGT\n", "does not start with '@'"),
        ("@a\nACGT\nACGT\n+\n", "third line"),
        ("@a\nACGT\n+\nIII\n", "differ in length"),
        ("@a\nAC*T\n+\nIIII\n", "neither a base"),
        ("@a\nACGT\n", "ends inside it"),
    ],
)
def test_a_bad_fastq_record_is_named(tmp_path, third, cause):
    (tmp_path / "r.fastq").write_text(2 * RECORD + third)
    with pytest.raises(InputError, match=f"r.fastq, record 3: .*{cause}"):
        fastq_records(tmp_path / "r.fastq", 20)


def test_a_cut_archive_is_refused(tmp_path):
    (tmp_path / "r.gz").write_bytes(gzip.compress(1000 * RECORD.encode())[:-12])
    with pytest.raises(InputError, match=r"r\.gz.*cut short"):
        fastq_records(tmp_path / "r.gz")


@pytest.mark.parametrize(
    "text",
    [
        "ACGTACGT\nTTTTGGGG\n",
        "\ufeffACGTACGT-1\r\nttttgggg-1\r\n\r\n",
        '"barcode","cluster"\n"ACGTACGT-1",1\n"TTTTGGGG-1",2',
        '"","x"\n"1","ACGTACGT-1"\n"2","TTTTGGGG-1"\n',
        "# cells\nbarcode\tn\nTTTTGGGG\t5\n ACGTACGT \t7\nTTTTGGGG\t5\n",
    ],
)
def test_barcode_lists_as_people_save_them(tmp_path, text):
    (tmp_path / "list").write_text(text, newline="")
    assert read_barcodes(tmp_path / "list", 8).tolist() == [word("ACGTACGT"), word("TTTTGGGG")]


@pytest.mark.parametrize(
    ("text", "message"),
    [("ACGTACGT\nACGT\n", "line 2"), ("ACGTACG\nACGTACGT\n", "line 1"), ("barcode\n", "no barcodes")],
)
def test_a_bad_barcode_list_is_refused(tmp_path, text, message):
    (tmp_path / "list").write_text(text)
    with pytest.raises(InputError, match=message):
        read_barcodes(tmp_path / "list", 8)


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
    assert read_exons(tmp_path / "a.gtf").drop("line").rows() == [("chr1", "+", 10, 20, "g", None, "t")]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        (EXON.replace("\t", " "), "nine"),
        (EXON.replace("11", "21"), "start"),
        (EXON.replace("11", "x"), "start"),
        (EXON.replace("+", "1"), "strand"),
        (EXON.replace('gene_id "g"; transcript_id "t"', "Parent=t"), "lacks"),
    ],
)
def test_a_bad_gtf_line_is_named(tmp_path, line, cause):
    (tmp_path / "a.gtf").write_text("#\n" + EXON + line)
    with pytest.raises(InputError, match=f"a.gtf, line 3: .*{cause}"):
        read_exons(tmp_path / "a.gtf")


def test_fasta(tmp_path):
    (tmp_path / "a.fa").write_text(">one first\r\nAC\r\ngtR\r\n>empty\r\n>two\r\nT")
    assert [(name, codes.tolist()) for name, codes in read_fasta(tmp_path / "a.fa")] == [
        ("one", [0, 1, 2, 3, 4]),
        ("two", [3]),
    ]


@pytest.mark.parametrize(("text", "message"), [(">a\nA\n>a\nC\n", "sequence 2"), (EXON, "as FASTA")])
def test_a_bad_fasta_is_refused(tmp_path, text, message):
    (tmp_path / "a.fa").write_text(text)
    with pytest.raises(InputError, match=message):
        list(read_fasta(tmp_path / "a.fa"))
