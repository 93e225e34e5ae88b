"""What Nextflow and Seqera Platform are told of a run."""

import json
from pathlib import Path

import jsonschema
import pytest

from isoweave import __version__
from isoweave.errors import InputError
from isoweave.run.plan import check, plan
from isoweave.run.schemas import write_schemas

ROOT = Path(__file__).parent.parent
GOOD = {"reads": "a.fq", "fasta": "g.fa", "outdir": "out"}


def launch_of(tmp_path, params, **more):
    facts = {"params": params, "version": __version__, "command": "nextflow run .", "words": []}
    facts |= {"home": str(Path.home())} | more
    (tmp_path / "launch.json").write_text(json.dumps(facts))
    return tmp_path / "launch.json"


def test_the_schemas_follow_the_options(tmp_path):
    write_schemas(tmp_path)
    written = [path.relative_to(tmp_path) for path in tmp_path.rglob("*.*")]
    assert len(written) == 3
    for name in written:
        assert (ROOT / name).read_text() == (tmp_path / name).read_text(), "Run `make schemas`."


def test_the_schemas_tell_good_from_bad():
    parameters, sheet = (
        jsonschema.Draft202012Validator(json.loads((ROOT / name).read_text()))
        for name in ("nextflow_schema.json", "assets/schema_input.json")
    )
    for own in parameters, sheet:
        own.check_schema(own.schema)
    assert parameters.is_valid(GOOD | {"bam": "none", "no_discover": True, "contrast": "a:b"})
    assert not any(parameters.is_valid(own) for own in ({}, GOOD | {"bam": "all"}, GOOD | {"junction_tolerance": 31}))
    assert sheet.is_valid([{"sample": "a", "reads": "a.fq"}, {"sample": "b", "short_1": "1.fq", "short_2": "2.fq"}])
    assert not any(sheet.is_valid([own]) for own in ({"sample": "a"}, {"sample": "a", "reads": "a", "short_2": "b"}))


def test_the_pipeline_has_the_packages_version():
    assert f"version = '{__version__}'" in (ROOT / "nextflow.config").read_text()
    assert f": {__version__}\n" in (ROOT / "bin" / "isoweave").read_text()


@pytest.mark.parametrize(
    ("params", "facts", "message"),
    [
        ({"outdir": None}, {}, "Give --outdir"),
        ({"fasta": ""}, {}, "the genome with --fasta"),
        ({"bam": "all"}, {}, "--bam cannot be 'all'.*'molecules'"),
        ({"junction_tolerance": "31"}, {}, "--junction_tolerance cannot be '31'"),
        ({"no_discover": "true"}, {}, "--no_discover counts only annotated"),
        ({"no_discover": "maybe"}, {}, "--no_discover cannot be 'maybe'"),
        ({"barcodeList": "x"}, {}, "Write --barcode_list"),
        ({"contrast": "a:b"}, {}, "does not name two conditions"),
        ({}, {"command": "nextflow run . --reads b.fq --reads a.fq"}, "--reads is given 2 times"),
        ({}, {"version": "0.0.1"}, "Install the same version"),
    ],
)
def test_bad_parameters_are_named_as_nextflow_spells_them(tmp_path, params, facts, message):
    with pytest.raises(InputError, match=message):
        check(launch_of(tmp_path, GOOD | params, **facts))


def test_a_sheet_in_a_bucket_is_planned_from_a_survey_alone(tmp_path):
    (sheet := tmp_path / "s.csv").write_text("sample,reads\na,run\nb,gs://other/b.fq\n")
    given = {"input": "s3://bucket/study/s.csv", "fasta": "/ref/g.fa.gz", "outdir": "out", "config_profile_name": "x"}
    launch, folder = launch_of(tmp_path, given), "s3://bucket/study/run"
    assert json.loads(check(launch, sheet)) == ["/ref/g.fa.gz", folder, "gs://other/b.fq"]

    sizes = {"/ref/g.fa.gz": 9e8, f"{folder}/fastq_pass/1.fq.gz": 2e10, f"{folder}/fastq_fail/2.fq.gz": 1e9}
    found = {"files": {name: [name, size] for name, size in sizes.items()}}
    found["folders"] = {folder: ["fastq_pass/1.fq.gz", "fastq_fail/2.fq.gz"]}
    (survey := tmp_path / "survey.json").write_text(json.dumps(found))
    with pytest.raises(InputError, match=r"gs://other/b\.fq does not exist"):
        plan(launch, survey, sheet)

    found["files"]["gs://other/b.fq"] = ["gs://other/b.fq", 1e8]
    survey.write_text(json.dumps(found))
    large, small = json.loads(plan(launch, survey, sheet))["samples"]
    assert large["reads"] == [f"{folder}/fastq_pass/1.fq.gz"]
    assert large["meta"] == {"name": "a", "genome_gb": 3.15, "reads_gb": 20}
    assert large["chunk_mb"] > 3 * small["chunk_mb"]


def test_a_tilde_in_a_sheet_is_the_home_of_whoever_launched_the_run(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", "/container")
    (sheet := tmp_path / "s.csv").write_text("sample,reads\na,~/a.fq\n")
    launch = launch_of(tmp_path, {"input": "s.csv", "fasta": "g.fa", "outdir": "out"}, home="/home/ann")
    assert "/home/ann/a.fq" in json.loads(check(launch, sheet))
