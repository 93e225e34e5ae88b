"""Running isoweave as users do, and reading what it wrote."""

import gzip
import json
import re
import subprocess
import sys

import anndata
import polars as pl
import pysam


def isoweave(*arguments, fails=False, **options):
    done = subprocess.run(
        [sys.executable, "-m", "isoweave", *map(str, arguments)], capture_output=True, text=True, **options
    )
    assert (done.returncode != 0) == fails, done.stderr
    assert "Traceback" not in done.stderr
    return done


def reference_of(library):
    return "--fasta", library / "genome.fa", "--gtf", library / "genes.gtf"


def summary_of(sample):
    return json.loads((sample / "summary.json").read_text())


def table_of(path):
    return pl.read_csv(path.read_bytes(), separator="\t", infer_schema_length=None)


def _content(path):
    if path.suffix == ".gz":
        return gzip.decompress(path.read_bytes())
    if path.suffix == ".parquet":
        return pl.read_parquet(path, glob=False).write_json()
    if path.suffix == ".bam":
        with pysam.AlignmentFile(str(path)) as bam:
            return [record.to_string() for record in bam.fetch()]
    if path.suffix == ".h5ad":
        data = anndata.read_h5ad(path)
        layers = [own for own in (data.X, *(data.layers[name] for name in data.layers if name)) if own is not None]
        cells = data.obs.drop(columns="sample") if path.parent.name == "splicing" else data.obs
        return cells.to_csv(), data.var.to_csv(), [layer.toarray().tolist() for layer in layers]
    if path.name == "summary.json":
        return summary_of(path.parent) | {"sample": ""}
    if path.name == "report.html":
        return re.sub('(?s)<details id="settings">.*?</details>', "", path.read_text(encoding="utf-8"))
    return None if path.suffix == ".bai" or path.name == "run.json" else path.read_bytes()


def differences(one, other):
    """The files of two samples' results whose contents differ."""
    names = {path.relative_to(folder) for folder in (one, other) for path in folder.rglob("*") if path.is_file()}
    assert len(names) >= 5
    return sorted(
        str(name)
        for name in names
        if not ((one / name).exists() and (other / name).exists()) or _content(one / name) != _content(other / name)
    )
