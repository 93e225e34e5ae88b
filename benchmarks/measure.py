"""Wall time, CPU time and peak memory of a command with all its processes.

Usage: python benchmarks/measure.py COMMAND ...
"""

import contextlib
import json
import re
import resource
import subprocess
import sys
import time
from pathlib import Path

import psutil

ROOT = Path(__file__).resolve().parent.parent
ISOWEAVE = [sys.executable, "-m", "isoweave"]
QUIET = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}


def show(**row):
    print(
        json.dumps({name: round(value, 4) if isinstance(value, float) else value for name, value in row.items()}),
        flush=True,
    )


def write_docs(name, rows):
    """Into docs/benchmarks.md, in place of the table that follows the mark `<!-- name -->`."""
    columns = list(dict.fromkeys(column for row in rows for column in row))
    lines = [columns, ["---"] * len(columns), *([str(row.get(column, "")) for column in columns] for row in rows)]
    table = "".join(f"| {' | '.join(line)} |\n" for line in lines)
    page = ROOT / "docs" / "benchmarks.md"
    before, mark, after = page.read_text().partition(f"<!-- {name} -->\n")
    page.write_text(before + mark + table + re.sub(r"\A(\|.*\n)*", "", after))


def costs(figures):
    """As the columns of a table."""
    return {"Wall s": f"{figures['wall_s']:.1f}", "CPU s": f"{figures['cpu_s']:.0f}", "GB": f"{figures['peak_gb']:.1f}"}


def _memory(process):
    """PSS: mapped files count, and pages that processes share count once."""
    total = 0
    with contextlib.suppress(psutil.Error):
        for member in process, *process.children(recursive=True):
            with contextlib.suppress(psutil.Error):
                total += member.memory_full_info().pss
    return total


def _cpu_seconds():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def measure(command, **options):
    cpu, started, peak = _cpu_seconds(), time.perf_counter(), 0
    process = subprocess.Popen(list(map(str, command)), **options)
    watched = psutil.Process(process.pid)
    while process.poll() is None:
        peak = max(peak, _memory(watched))
        with contextlib.suppress(subprocess.TimeoutExpired):
            process.wait(0.5)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return {"wall_s": time.perf_counter() - started, "cpu_s": _cpu_seconds() - cpu, "peak_gb": peak / 1e9}


if __name__ == "__main__":
    print(", ".join(f"{name} {value:.2f}" for name, value in measure(sys.argv[1:]).items()))
