"""Real Nextflow gives what `isoweave run` gives."""

import gzip
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from commands import differences, isoweave, reference_of, summary_of, table_of

ROOT = Path(__file__).parent.parent
# Stands in for Python. It kills the first task of a stage, when that has written all its files.
KILLER = """#!/bin/sh
"{python}" "$@" || exit
[ "$4" = collapse ] && mkdir "{mark}" 2>/dev/null && kill -KILL $$
exit 0
"""


def nextflow(release, *arguments, folder, **environment):
    """Runs that release, which Maven installs if it can; otherwise the Nextflow on PATH."""
    launcher = ROOT / ".tools" / f"nextflow-{release}" / "nextflow"
    if not launcher.exists() and shutil.which("mvn"):
        subprocess.run([ROOT / "tests" / "install-nextflow", release, launcher.parent], check=True)
    if not launcher.exists() and not (launcher := shutil.which("nextflow")):
        pytest.skip("needs Nextflow, or Java 25 and Maven to install it")
    own = {"ISOWEAVE_PYTHON": sys.executable, "NXF_HOME": str(folder / "home"), "NXF_ANSI_LOG": "false"}
    own["PATH"] = f"{ROOT / 'bin'}{os.pathsep}{os.environ['PATH']}"
    command = [launcher, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=os.environ | own | environment, capture_output=True, text=True)


def tasks_of(trace, status):
    return {re.search(r"(\w+)( |$)", name)[1] for name in table_of(trace).filter(status=status)["name"]}


def test_the_test_profile_repeats_the_demo_though_a_task_is_killed(demo, tmp_path):
    (killer := tmp_path / "python").write_text(KILLER.format(python=sys.executable, mark=tmp_path / "killed"))
    killer.chmod(0o755)
    (tmp_path / "trace.config").write_text("trace { enabled = true; file = 'trace'; fields = 'name,status,memory' }")
    options = "-profile", "test", "-c", "trace.config"
    done = nextflow("24.10", "run", ROOT, *options, folder=tmp_path, ISOWEAVE_PYTHON=str(killer))
    assert done.returncode == 0, done.stdout
    assert differences(tmp_path / "results", demo / "results") == []
    assert tasks_of(tmp_path / "trace", "FAILED") == {"COLLAPSE"}
    first, second = re.findall(r"COLLAPSE.*\t([\d.]+) GB", (tmp_path / "trace").read_text())
    assert float(second) == pytest.approx(2 * float(first), rel=0.05)


def write_mixed_sheet(demo, data, name):
    """Single cells from a folder, a tissue, hybrid and bulk samples, short reads alone, and an empty sample."""
    (data / "run" / "fastq_fail").mkdir(parents=True)
    lines = gzip.decompress((demo / "library" / "reads.fastq.gz").read_bytes()).splitlines(keepends=True)
    parts = {"run/z $1": lines[:4000], "run/empty": [], "run/fastq_fail/f": lines[-400:], "none": []}
    for file, part in (parts | {"a[1]": lines[4000:8000], "a1": [], "it's b": lines[8000:16_000]}).items():
        (data / f"{file}.fq").write_bytes(b"".join(part))
    cells = table_of(demo / "library" / "truth" / "cells.tsv")["barcode"]
    (data / "spots.csv").write_text("".join(f"{own},{at % 7},{at // 7}\n" for at, own in enumerate(cells)))
    recipe = "--kit", "ont-pcs109", "--reads", 1500, "--pairs", 4000, "--replicates", 2
    isoweave("simulate", *reference_of(demo / "library"), *recipe, "--outdir", data)
    (data / "s.csv").write_text(
        "sample,reads,positions,condition,short_1,short_2\n1,run,,x\n1,a[1].fq\n"
        f"{name},it's b.fq,spots.csv,y\nnone,none.fq,,y\nbulk,A2/reads.fastq.gz,,y\n"
        "hybrid,A1/reads.fastq.gz,,x,A1/short_1.fastq.gz,A1/short_2.fastq.gz\nshort,,,y,A2/short_1.fastq.gz\n"
    )


def test_a_mixed_sheet_under_the_strict_parser_and_its_resumption(demo, tmp_path):
    data, name = tmp_path / "my data", 'it\'s $HOME; "b" \\ü'
    write_mixed_sheet(demo, data, name)
    isoweave("index", *reference_of(demo / "library"), "--outdir", data / "$index")
    (data / "my pairs").write_text("Gene1::Gene2\n")
    options = {"input": "my data/s.csv", "index": "my data/$index", "bam": "reads", "junction_tolerance": 5}
    options["known_fusions"] = "my data/my pairs"
    for trace, more in ("first", {}), ("second", {"contrast": "y:x"}):
        words = [word for key, value in (options | more).items() for word in (f"--{key}", value)]
        words += ["--no_discover", "false", "--outdir", "out", "-resume", "-with-trace", trace]
        done = nextflow("25.04", "run", ROOT, *words, folder=tmp_path, NXF_SYNTAX_PARSER="v2")
        assert done.returncode == 0, done.stdout
    assert tasks_of(tmp_path / "second", "COMPLETED") == {"CHECK", "PLAN", "GROUPS", "CONDITIONS", "COMBINE", "REPORT"}

    words = (f"--{key.replace('_', '-')}={value}" for key, value in (options | more).items())
    isoweave("run", *words, "--outdir", "local", cwd=tmp_path)
    assert differences(tmp_path / "out", tmp_path / "local") == []
    for sample in "1", name, "bulk", "hybrid", "short":
        assert summary_of(tmp_path / "out" / sample)["sample"] == sample
    assert summary_of(tmp_path / "out" / "1")["reads"] == 2000
    assert (tmp_path / "out" / name / "splicing" / "spatial.tsv").exists()
    assert "absent" in (tmp_path / "out" / "combined" / "fusions.tsv").read_text()

    # A stage is given only what was staged to its task.
    commands = [text for path in tmp_path.glob("work/*/*/.command.sh") for text in path.read_text().split("\n")]
    stages = [command for command in commands if "--" in command and not command.startswith("printf")]
    assert len(stages) > 60
    assert not any(re.search(r"[ ='](/|my data)", command) for command in stages)


def test_the_first_task_refuses_a_bad_parameter(tmp_path):
    done = nextflow("25.04", "run", ROOT, "--reads", "x.fq", "y.fq", "--outdir", "out", folder=tmp_path)
    assert done.returncode != 0
    assert "y.fq belongs to no parameter" in done.stdout
    assert len(list(tmp_path.glob("work/*/*"))) == 1


def test_a_container_profile_needs_an_image(tmp_path):
    done = nextflow("24.10", "run", ROOT, "-profile", "test,docker", folder=tmp_path)
    assert "with --container" in done.stdout + done.stderr


def test_lint_is_clean(tmp_path):
    done = nextflow(
        "25.04", "lint", *(ROOT / own for own in ("main.nf", "modules", "nextflow.config", "conf")), folder=tmp_path
    )
    assert done.returncode == 0, done.stdout
