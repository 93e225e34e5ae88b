"""The hidden folder in which a run works, and from which its results are moved into place."""

import fcntl
import json
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from isoweave import __version__
from isoweave.defaults import ASSEMBLY_HEADER
from isoweave.errors import InputError

_SUMMARY = "summary.json"
# What an earlier run may have left in a sample's folder. The summary, which vouches for the rest, is first.
_RESULTS = (
    _SUMMARY,
    *(f"aligned.bam{suffix}" for suffix in ("", ".bai", ".csi")),
    *(f"{name}.h5ad" for name in ("genes", "isoforms")),
    *(
        f"{name}/{part}.gz"
        for name in ("genes", "isoforms", "raw_genes", "fusions")
        for part in ("matrix.mtx", "features.tsv", "barcodes.tsv")
    ),
    *(f"fusions/{name}.tsv" for name in ("isoforms", "molecules", "rejected")),
    "fusions.tsv",
    *(f"salmon/{name}" for name in ("quant.sf", "cmd_info.json", "aux_info/meta_info.json")),
    *(f"salmon/aux_info/bootstrap/{name}.gz" for name in ("bootstraps", "names.tsv")),
    "profile.json",
    "quality.json",
    "abundance.tsv",
    "gene_abundance.tsv",
    "reads.parquet",
    *(f"splicing/{name}.h5ad" for name in ("sites", "isoform_sets", "junctions")),
    *(f"splicing/{name}.tsv" for name in ("heterogeneity", "differential", "markers", "spatial")),
)
# And in `combined`, what not every run writes.
_COMBINED = (
    *(f"{name}.tsv" for name in ("fusions", "switches", "cells", "differential")),
    *(f"{name}.h5ad" for name in ("genes", "isoforms", "sites", "isoform_sets", "junctions")),
)


@contextmanager
def workspace(outdir: Path, settings: str | None, inputs: Iterable[Path]) -> Iterator[Path]:
    """A killed run leaves it behind. The next takes it over only if it has the same settings, inputs and version."""
    if outdir.exists() and not outdir.is_dir():
        raise InputError(f"{outdir} is a file, where the results need a folder. Choose another --outdir.")
    folder = outdir.absolute() / ".isoweave-work"
    stats = [(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns) for path in inputs]
    key = json.dumps([__version__, str(folder), settings, stats])
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "key").open("a+") as file:
        with suppress(OSError):  # of a file system without locks
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(
                    f"Another run is writing to {outdir}. Wait for it, or choose another --outdir."
                ) from None
        file.seek(0)
        if file.read() != key or settings is None:
            for stale in filter(Path.is_dir, folder.iterdir()):
                shutil.rmtree(stale)
            file.truncate(0)
            file.write(key)
            file.flush()
        (folder / "finished").mkdir(exist_ok=True)
        try:
            yield folder
        except InputError:  # nothing can be resumed, since an input has to change
            shutil.rmtree(folder)
            raise
        (folder / "key").unlink()
    shutil.rmtree(folder)


def list_results(samples: Iterable[str]) -> list[str]:
    """What a run replaces in its folder, or else has to remove from it."""
    own = [f"{sample}/{name}" for sample in samples for name in _RESULTS]
    return ["report.html", *own, *(f"combined/{name}" for name in _COMBINED)]


def clear_results(folder: Path) -> None:
    """Remove a sample's earlier results, and nothing else."""
    if (folder / _SUMMARY).is_file() and re.search(
        '"(cdna_fates|short_reads)"', (folder / _SUMMARY).read_text(errors="replace")
    ):
        for name in _RESULTS:
            (folder / name).unlink(missing_ok=True)


def clear_combined(folder: Path) -> None:
    for name in _COMBINED:
        (folder / name).unlink(missing_ok=True)


def clear_multiqc(folder: Path) -> None:
    """Not every run has data for every plot."""
    for path in folder.glob("isoweave_*_mqc.json"):
        path.unlink()


def clear_assembly(folder: Path) -> None:
    """An earlier run may have had other conditions."""
    for path in folder.glob("*.gtf"):
        with path.open("rb") as file:
            ours = file.read(len(ASSEMBLY_HEADER)) == ASSEMBLY_HEADER
        for stale in (path, folder / "isoforms.tsv", folder / "abundance.tsv") * ours:
            stale.unlink(missing_ok=True)


def clear_tests(outdir: Path) -> None:
    """An earlier `isoweave splicing` may have had other samples or conditions."""
    (outdir / "combined" / "differential.tsv").unlink(missing_ok=True)


def publish(results: Path, outdir: Path) -> None:
    """Move files in, summaries last."""
    for path in sorted((path for path in results.rglob("*") if path.is_file()), key=lambda path: path.name == _SUMMARY):
        target = outdir / path.relative_to(results)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(path, target)
