"""The cache of compiled kernels, as an image has it: filled once, and then read-only."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

KERNELS = """
from isoweave.jit import kernel

@kernel
def double(x):
    return 2 * x
"""
# Permissions do not bind root, so writes are refused by a hook.
READ_ONLY = """
import errno, os, sys

def refuse(event, arguments):
    writes = event == "os.mkdir" or (event == "open" and arguments[2] & (os.O_WRONLY | os.O_RDWR))
    if writes and str(arguments[0]).startswith(os.environ["NUMBA_CACHE_DIR"]):
        raise OSError(errno.EROFS, os.strerror(errno.EROFS))

sys.addaudithook(refuse)
"""


def run(folder, call, read_only=False, cache="cache"):
    """What the call gives and how many signatures were compiled; and the warnings."""
    script = f"{READ_ONLY * read_only}\nfrom tiny import double\nprint({call}, len(double.stats.cache_misses))"
    environment = os.environ | {"NUMBA_CACHE_DIR": str(folder / cache)}
    done = subprocess.run([sys.executable, "-Bc", script], cwd=folder, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.strip(), done.stderr


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "tiny.py").write_text(KERNELS)
    return tmp_path


def test_a_read_only_cache_gives_what_it_has_and_the_rest_is_compiled(folder):
    printed, said = run(folder, "double(2), double(True)")
    assert (printed, said.count("Compiling")) == ("4 2 2", 1)
    assert run(folder, "double(2)") == ("4 0", "")
    os.utime(folder / "tiny.py", (0, 0))
    printed, warnings = run(folder, "double(2), double(0.25), double(1j)", read_only=True)
    assert printed == "4 0.5 2j 2"
    assert warnings.count("cannot be kept") == 1


def test_processes_that_start_together_compile_a_kernel_once(folder):
    with ThreadPoolExecutor(3) as pool:
        printed, said = zip(*pool.map(lambda _: run(folder, "double(2)"), range(3)), strict=True)
    assert (sorted(printed), "".join(said).count("Compiling")) == (["4 0", "4 0", "4 1"], 1)


def test_a_changed_source_is_compiled_anew(folder):
    run(folder, "double(2)")
    (folder / "tiny.py").write_text(KERNELS.replace("2 *", "3 *"))
    assert run(folder, "double(2)") == ("6 1", "")


def test_a_cache_that_cannot_be_made_costs_only_time(folder):
    printed, warnings = run(folder, "double(2)", cache="tiny.py/cache")
    assert printed == "4 1"
    assert "NUMBA_CACHE_DIR" in warnings
