"""The stage that indexes a reference for both tiers."""

import shutil
import tempfile
from pathlib import Path

from isoweave.align.general import add_to_index
from isoweave.errors import InputError
from isoweave.reference.index import write_index
from isoweave.reference.manifest import MANIFEST

_BUILDING = ".isoweave-building-"


def build_index(fasta: Path, threads: int, out: Path, gtf: Path | None = None) -> None:
    """Index a genome and any annotation of it. The folder is an index only once all of it is there."""
    for unfinished in out.glob(f"{_BUILDING}*"):  # of a run that was killed
        shutil.rmtree(unfinished)
    if out.exists() and not (out.is_dir() and ((out / MANIFEST).exists() or not any(out.iterdir()))):
        raise InputError(f"{out} exists, and is not an isoweave index. Name a new or empty folder.")
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=_BUILDING, dir=out) as scratch:
        add_to_index(write_index(fasta, gtf, Path(scratch)), threads)
        (out / MANIFEST).unlink(missing_ok=True)
        for path in sorted(Path(scratch).iterdir(), key=lambda path: path.name == MANIFEST):
            shutil.move(path, out / path.name)
