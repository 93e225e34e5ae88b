from pathlib import Path

import pytest

from isoweave.design import Design
from isoweave.errors import InputError
from isoweave.run.disk import Disk
from isoweave.run.settings import Lane, Sample
from isoweave.run.sheet import list_samples

BASE = Path("/data")
EXPECTED = (
    Sample(name="007", reads=(BASE / "a 1.fq", Path("/abs/a2.fq")), kit="10x-3p-v3", cells=BASE / "cells.txt"),
    Sample(name="Müller", reads=(BASE / "b.fq",)),
)
CLEAN = "sample,reads,kit,cells\n007,a 1.fq,10x-3p-v3,\nMüller,b.fq,,\n007,/abs/a2.fq,auto,cells.txt\n"


def samples_in(tmp_path, text, encoding="utf-8", kit=None, cells=None):
    (tmp_path / "s.csv").write_text(text, encoding, newline="")
    return list_samples(tmp_path / "s.csv", {}, BASE, Disk(), kit=kit, cells=cells)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", " , "),
        "# my run\n\n" + CLEAN.replace("\n", ",,\n") + ",,,\n\n",
        CLEAN.replace("sample,reads", '"Sample","READS"').replace("a 1.fq", '"a 1.fq"').replace("3p-v3", "3P-V3"),
        CLEAN.replace("cells\n", "cells,condition,groups,my notes\n"),
    ],
)
def test_sheets_as_people_save_them(tmp_path, text):
    assert samples_in(tmp_path, text) == EXPECTED


def test_options_fill_in_what_a_sample_leaves_empty(tmp_path):
    assert [sample.kit for sample in samples_in(tmp_path, CLEAN, kit="10x-5p-v2")] == ["10x-3p-v3", "10x-5p-v2"]
    with pytest.raises(InputError, match="same cells"):
        samples_in(tmp_path, CLEAN, cells=Path("cells.txt"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "'sample' is missing"),
        ("sample,reads\n", "no samples"),
        ("sample,reads,barcodelist\na,b,c\n", "Rename it to 'barcode_list'"),
        ("sample,reads,reads\na,b,c\n", "twice"),
        ("sample,reads\na,b\nc,\n", "line 3: 'reads' is empty"),
        ("sample,reads\na,b,c\n", "line 2: there are more values"),
        ("sample,reads\na,b\nc,./b\n", "line 3: .*given before"),
        ("sample,reads\n../a,b\n", "line 2: .*folder"),
        ("sample,reads\ncatalogue.gtf,b\n", "line 2: .*folder"),
        ("sample,reads\na,b\nA,c\n", "line 3: 'sample'"),
        ("sample,reads,kit\na,b,10x-3p-v3\na,c,10x-5p-v2\n", "line 3: 'kit'"),
        ("sample,reads,kit\na,b,dropseq\n", "line 2: There is no kit"),
        ("sample,short_2\na,c\n", "line 2: .*no 'short_1'"),
        ("sample,short_1,short_2\na,c,c\n", "line 2: .*given before"),
        ("sample,short_1,short_bam\na,c,d\n", "line 2: .*same reads"),
        ("sample,reads,condition\na,b,ill\nc,d,Ill\n", "line 3: the condition 'Ill' is 'ill' earlier"),
        ("sample,reads,condition\na,b,ill\nc,d,\n", "line 3: 'condition' is empty"),
    ],
)
def test_a_bad_sheet_is_explained(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        samples_in(tmp_path, text)


def test_lanes_conditions_and_contrasts(tmp_path):
    text = "sample,reads,short_1,short_2,condition,subject\na,l.fq,1.fq,2.fq,day 0,Ann\n"
    text += "a,,3.fq,4.fq,,\nb,,5.fq,,t:1,\nc,m.fq,,,late,\n"
    a, b, c = samples = samples_in(tmp_path, text)
    assert a.lanes == tuple(Lane(first=BASE / f"{i}.fq", second=BASE / f"{i + 1}.fq") for i in (1, 3))
    assert (a.subject, b.reads, b.lanes, c.lanes) == ("Ann", (), (Lane(first=BASE / "5.fq"),), ())
    assert Design.plan(samples, []).contrasts == [("day 0", "t:1"), ("day 0", "late"), ("t:1", "late")]
    assert Design.plan(samples, ["t:1:Day 0"]).contrasts == [("t:1", "day 0")]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "latin-1"])
def test_other_encodings_are_named(tmp_path, encoding):
    with pytest.raises(InputError, match="UTF-8"):
        samples_in(tmp_path, CLEAN, encoding)


def reads_in(folder, *names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    return [str(path.relative_to(folder)) for path in list_samples(None, {"reads": [folder]}, Path(), Disk())[0].reads]


def test_a_minknow_folder_gives_its_passed_reads_once(tmp_path):
    passed = ["fastq_pass/barcode01/a_0.fastq.gz", "fastq_pass/barcode01/a_1.fastq.gz"]
    others = "fastq_fail/barcode02/b.fastq.gz", "bam_pass/a_0.bam", "fastq_pass/barcode01/._a_0.fastq.gz", "report.html"
    assert reads_in(tmp_path, *passed, *others) == passed


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["barcode01/a.fq", "barcode02/a.fq"], "barcode01 and barcode02"),
        (["kit_barcode01.fq", "unclassified.fq"], "barcode01 and unclassified"),
        (["a.fq", "a.bam"], "BAM and FASTQ"),
        (["notes.txt"], "no reads"),
    ],
)
def test_a_folder_that_may_be_several_samples_is_refused(tmp_path, names, message):
    with pytest.raises(InputError, match=message):
        reads_in(tmp_path, *names)
