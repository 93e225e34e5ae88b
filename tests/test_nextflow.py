"""Real Nextflow gives what `isoweave run` gives."""

import gzip
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from commands import differences, isoweave, reference_of, summary_of
from test_runs import write_reads

ROOT = Path(__file__).parent.parent


def nextflow(release, *arguments, folder, **environment):
    """Runs that release, which Maven installs if it can; otherwise the Nextflow on PATH."""
    launcher = ROOT / ".tools" / f"nextflow-{release}" / "nextflow"
    if not launcher.exists() and shutil.which("mvn"):
        subprocess.run([ROOT / "tests" / "install-nextflow", release, launcher.parent], check=True)
    if not launcher.exists() and not (launcher := shutil.which("nextflow")):
        pytest.skip("needs Nextflow, or Java 17 and Maven to install it")
    environment |= {"ISOWEAVE_PYTHON": sys.executable, "NXF_HOME": str(folder / "home"), "NXF_ANSI_LOG": "false"}
    environment["PATH"] = f"{ROOT / 'bin'}{os.pathsep}{os.environ['PATH']}"
    command = [launcher, "run", ROOT, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=os.environ | environment, capture_output=True, text=True)


def test_the_test_profile_repeats_the_demo(demo, tmp_path):
    done = nextflow("24.10", "-profile", "test", folder=tmp_path)
    assert done.returncode == 0, done.stdout
    assert differences(tmp_path / "results", demo / "results") == []


def test_a_sheet_under_the_strict_parser(demo, tmp_path):
    data, name = tmp_path / "my data", "it's $HOME; b"
    data.mkdir()
    lines = gzip.decompress((demo / "library" / "reads.fastq.gz").read_bytes()).splitlines(keepends=True)
    for file, part in (
        ("z 1", lines[:4000]),
        ("empty", []),
        ("none", []),
        ("a", lines[4000:8000]),
        ("b", lines[8000:16_000]),
    ):
        (data / f"{file}.fq").write_bytes(b"".join(part))
    rnas = (demo / "results" / "transcripts.fa").read_text().split("\n")[1::2]
    for lane in 1, 2:
        write_reads(
            data / f"short {lane}.fq", [rna[at : at + 80] for rna in rnas[::lane] for at in range(0, len(rna) - 80, 40)]
        )
    shutil.copy(demo / "library" / "truth" / "cells.tsv", data)
    (data / "s.csv").write_text(
        f"sample,reads,cells,condition,short_1\n1,z 1.fq,,x,\n1,empty.fq,,,\n1,a.fq,,,short 1.fq\n"
        f"{name},b.fq,cells.tsv,y,\nnone,none.fq,,y,\nshort,,,y,short 2.fq\n"
    )
    isoweave("index", *reference_of(demo / "library"), "--outdir", data / "index")
    options = "--input", "my data/s.csv", "--index", "my data/index", "--bam", "reads"
    (data / "my pairs").write_text("Gene1::Gene2\n")
    more = {"--known-fusions": "my data/my pairs", "--junction-tolerance": 5, "--contrast": "y:x"}
    isoweave("run", *options, *(f"{name}={value}" for name, value in more.items()), "--outdir", "local", cwd=tmp_path)
    options += tuple(word for name, value in more.items() for word in ("--" + name[2:].replace("-", "_"), value))
    done = nextflow("25.04", *options, "--outdir", "out", folder=tmp_path, NXF_SYNTAX_PARSER="v2")
    assert done.returncode == 0, done.stdout
    for sample in "1", name, "short":
        assert summary_of(tmp_path / "out" / sample)["sample"] == sample
    assert differences(tmp_path / "out", tmp_path / "local") == []
    assert "absent" in (tmp_path / "out" / "combined" / "fusions.tsv").read_text()


def test_a_missing_reference_is_named_at_once(tmp_path):
    done = nextflow("24.10", "--reads", "x.fq", "--outdir", "out", folder=tmp_path)
    assert done.returncode != 0
    assert "the genome with --fasta" in done.stdout + done.stderr
