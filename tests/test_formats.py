import gzip
from functools import partial

import numpy as np
import polars as pl
import pysam
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import calls, dna, lists, word
from isoweave.errors import InputError
from isoweave.formats.bam import index_bam, write_piece
from isoweave.formats.barcodes import read_barcodes, read_groups, read_positions
from isoweave.formats.fasta import read_fasta
from isoweave.formats.reads import read_reads
from isoweave.ragged import Ragged
from isoweave.simulate.reference import write_reference

RECORD = "@a\nACGT\n+\nIIII\n"


def fastq_records(path, block=1000):
    tables = list(read_reads(path, block))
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
    assert read_barcodes(tmp_path / "list", 8)["barcode"].to_list() == [word("ACGTACGT"), word("TTTTGGGG")]


@pytest.mark.parametrize(
    ("text", "message"),
    [("ACGTACGT\nACGT\n", "line 2"), ("ACGTACG\nACGTACGT\n", "line 1"), ("barcode\n", "no barcodes")],
)
def test_a_bad_barcode_list_is_refused(tmp_path, text, message):
    (tmp_path / "list").write_text(text)
    with pytest.raises(InputError, match=message):
        read_barcodes(tmp_path / "list", 8)


def test_fasta(tmp_path):
    (tmp_path / "a.fa").write_text(">one first\r\nAC\r\ngtR\r\n>empty\r\n>two\r\nT")
    assert [(name, codes.tolist()) for name, codes in read_fasta(tmp_path / "a.fa")] == [
        ("one", [0, 1, 2, 3, 4]),
        ("two", [3]),
    ]


@pytest.mark.parametrize(("text", "message"), [(">a\nA\n>a\nC\n", "sequence 2"), (RECORD, "as FASTA")])
def test_a_bad_fasta_is_refused(tmp_path, text, message):
    (tmp_path / "a.fa").write_text(text)
    with pytest.raises(InputError, match=message):
        list(read_fasta(tmp_path / "a.fa"))


def test_reads_from_fasta(tmp_path):
    (tmp_path / "r.fa").write_text(">a x\nACGU\nacgn\n>b\nTT\n")
    assert fastq_records(tmp_path / "r.fa", 5) == [
        ("a", calls("ACGTACGN", 20).tolist()),
        ("b", calls("TT", 20).tolist()),
    ]
    (tmp_path / "r.fa").write_text(">a\nACGT\n>b\nT-T\n")
    with pytest.raises(InputError, match="record 2"):
        fastq_records(tmp_path / "r.fa")


def test_reads_from_bam_are_as_they_were_sequenced(tmp_path):
    records = [
        "a 4 * 0 0 * * 0 0 ACG %::",
        "b 16 c 1 0 3M * 0 0 AAC %::",
        "b 2048 c 1 0 1M * 0 0 A :",
        "c 4 * 0 0 * * 0 0 T *",
    ]
    (tmp_path / "r.sam").write_text("\n".join(["@SQ SN:c LN:9", *records, ""]).replace(" ", "\t"))
    pysam.view("-b", "-o", str(tmp_path / "r.bam"), str(tmp_path / "r.sam"), catch_stdout=False)
    expected = [("a", calls("aCG").tolist()), ("b", calls("GTt").tolist()), ("c", calls("T", 20).tolist())]
    assert fastq_records(tmp_path / "r.bam") == expected
    (tmp_path / "r.bam").write_bytes((tmp_path / "r.bam").read_bytes()[:-28])
    with pytest.raises(InputError, match="cut short"):
        fastq_records(tmp_path / "r.bam")


@pytest.mark.parametrize(
    "text",
    [
        "barcode,in_tissue,array_row,array_col,pxl_row_in_fullres,pxl_col_in_fullres\nTTTTGGGG-1,1,0,0,4,3.5\nACGTACGT-1,1,0,2,2,1\n",
        "TTTTGGGG-1,1,0,0,4,3.5\r\nACGTACGT-1,1,0,2,2,1\r\n",
        "TTTTGGGG\t3.5\t4\nACGTACGT\t1\t2\n",
        "\ufeffBarcode;X;Y\nTTTTGGGG;3,5;4\n;;\nACGTACGT;1;2\n",
        "y,x,barcode\n4,3.5,TTTTGGGG\n2,1,ACGTACGT\n",
        "TTTTGGGG 3.5 4\nACGTACGT 1 2",
    ],
)
def test_positions_as_people_save_them(tmp_path, text):
    (tmp_path / "spots").write_text(text, newline="")
    assert read_positions(tmp_path / "spots", 8).rows() == [
        (word("ACGTACGT"), True, 1, 2),
        (word("TTTTGGGG"), True, 3.5, 4),
    ]


@pytest.mark.parametrize(
    "text",
    [
        '"","cell","type"\n"1","ACGTACGT-1","T cell, CD4"\n"2","TTTTGGGG-1","007"\n',
        "ACGTACGT\tT cell, CD4\nTTTTGGGG\t007\nCCCCCCCC\t\n",
        'group,n,barcode\n"T cell, CD4",1,ACGTACGT\n007,2,TTTTGGGG\n',
        "Barcode;Group\r\nACGTACGT; T cell, CD4\r\nTTTTGGGG;007\r\n",
    ],
)
def test_groups_as_people_save_them(tmp_path, text):
    (tmp_path / "groups").write_text(text, newline="")
    assert read_groups(tmp_path / "groups", 8).rows() == [(word("ACGTACGT"), "T cell, CD4"), (word("TTTTGGGG"), "007")]


@pytest.mark.parametrize(
    "text",
    [
        "Sample,barcode,type\nGATA,ACGTACGT-1,T\nb,ACGTACGT-1,B\nb,ACGTAC,B\nGATA,TTTTGGGG-1,NA\n",
        ",leiden\ngata_ACGTACGT-1,T\nmy_b_ACGTACGT-1,B\n",
        '"x"\n"GATA_ACGTACGT-1" "T"\n"b_ACGTACGT-1" "B"\n',
        ",sample,barcode,cluster,group\nGATA_ACGTACGT-1,GATA,ACGTACGT-1,1,T\nb_ACGTACGT-1,b,ACGTACGT-1,1,B\n",
    ],
)
def test_groups_of_several_samples(tmp_path, text):
    (tmp_path / "groups").write_text(text)
    assert read_groups(tmp_path / "groups", 8, ["GATA_ACGT", "GATA"], True).rows() == [(word("ACGTACGT"), "T")]
    with pytest.raises(InputError, match="but not c"):
        read_groups(tmp_path / "groups", 8, ["c"])


@pytest.mark.parametrize(
    ("reader", "text", "message"),
    [
        (partial(read_groups, shared=True), "ACGTACGT,a\n", "Add a column 'sample'"),
        (read_groups, "ACGTACGT,a\nACGTACGT,b\n", "line 2: an earlier line"),
        (read_groups, "ACGTACGT\n", "0 columns"),
        (read_groups, "cell,a,b\nACGTACGT,1,2\n", "name the right one"),
        (read_positions, "ACGTACGT,1,0,0,4,3\nTTTTGGGG,1,0,0,,3\n", "line 2: a coordinate"),
        (read_positions, "ACGTACGT,1,2\nTTTTGGGG,1,\n", "line 2: a coordinate"),
    ],
)
def test_a_bad_table_of_barcodes_is_refused(tmp_path, reader, text, message):
    (tmp_path / "table").write_text(text)
    with pytest.raises(InputError, match=message):
        reader(tmp_path / "table", 8)


def test_a_bam_of_a_sequence_over_512_mb_gets_a_csi_index(tmp_path):
    record = pl.DataFrame({"line": ["r 0 c 560000001 60 4M * 0 0 ACGT *".replace(" ", "\t")]})
    write_piece(tmp_path / "a.bam", {"c": 600_000_000}, [record])
    assert index_bam(tmp_path / "a.bam") == 1
    assert (tmp_path / "a.bam.csi").exists()
    assert pysam.AlignmentFile(str(tmp_path / "a.bam")).count("c", 560_000_000, 560_000_002) == 1


def test_the_made_up_genome_can_be_indexed_by_samtools(tmp_path):
    write_reference(tmp_path / "genome.fa", tmp_path / "genes.gtf", 70, np.random.default_rng(0))
    lengths = [len(codes) for _, codes in read_fasta(tmp_path / "genome.fa")]
    assert len(lengths) > 1
    assert list(pysam.FastaFile(str(tmp_path / "genome.fa")).lengths) == lengths
