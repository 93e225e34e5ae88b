"""How near a sample's results are to a simulation's truth."""

from pathlib import Path

import polars as pl
from scipy.io import mmread


def _table(path: Path, header: bool = True) -> pl.DataFrame:
    return pl.read_csv(path.read_bytes(), separator="\t", has_header=header, infer_schema=False)


def read_counts(folder: Path, feature: str) -> pl.DataFrame:
    """A matrix folder as rows of `barcode`, the feature's ID and `count`."""
    matrix = mmread(folder / "matrix.mtx.gz", spmatrix=False)
    barcodes, features = (_table(folder / f"{name}.tsv.gz", False).to_series() for name in ("barcodes", "features"))
    return pl.DataFrame({"barcode": barcodes[matrix.col], feature: features[matrix.row], "count": matrix.data * 1.0})


def _paired(true: pl.DataFrame, found: pl.DataFrame, *keys: str) -> tuple[pl.Series, pl.Series]:
    left, right = (table.group_by(keys).agg(pl.col("count").sum()) for table in (true, found))
    both = left.join(right, on=keys, how="full").fill_null(0)
    return both["count"], both["count_right"]


def _error(true: pl.DataFrame, found: pl.DataFrame, *keys: str) -> float:
    expected, observed = _paired(true, found, *keys)
    return float((expected - observed).abs().sum()) / float(expected.sum())


def _shared(true: pl.DataFrame, found: pl.DataFrame) -> float:
    expected, observed = _paired(true, found, "read", "barcode")
    return float(expected.clip(upper_bound=observed).sum())


def score_sample(library: Path, results: Path) -> dict[str, float]:
    """An error is the sum of absolute differences from the true counts of the true cells, as a share of their total."""
    cells = _table(library / "truth" / "cells.tsv")
    one = {"count": pl.lit(1.0)}
    reads, molecules = (
        _table(library / "truth" / f"{name}.tsv").with_columns(**one) for name in ("reads", "molecules")
    )
    found = (
        pl.read_parquet(results / "reads.parquet", columns=["read", "barcode"], glob=False)
        .drop_nulls()
        .with_columns(**one)
    )
    called = _table(results / "genes" / "barcodes.tsv.gz", False).to_series()
    reads_of_cells, molecules = reads.join(cells, on="barcode"), molecules.join(cells, on="barcode")
    mature = molecules.drop_nulls("transcript_id")
    isoforms = read_counts(results / "isoforms", "transcript_id").join(cells, on="barcode")
    return {
        "barcode_precision": _shared(reads, found) / len(found),
        "barcode_recall": _shared(reads_of_cells, found) / len(reads_of_cells),
        "cell_f1": 2 * len(set(called) & set(cells["barcode"])) / (len(called) + len(cells)),
        "gene_error": _error(
            molecules, read_counts(results / "genes", "gene_id").join(cells, on="barcode"), "barcode", "gene_id"
        ),
        "isoform_error": _error(mature, isoforms, "barcode", "transcript_id"),
        "cell_type_isoform_error": _error(mature, isoforms, "cell_type", "transcript_id"),
    }
