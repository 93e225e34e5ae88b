"""AnnData files."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import polars as pl
from scipy.sparse import csr_array, csr_matrix


def _frame(table: pl.DataFrame) -> pd.DataFrame:
    """Indexed by the first column, with plain Python strings, which every release of anndata can store and load."""
    columns = {
        series.name: pd.Series(series.to_numpy(), dtype=object if series.dtype == pl.String else None)
        for series in table
    }
    index = pd.Index(columns.pop(table.columns[0]), dtype=object)
    return pd.DataFrame(columns).set_axis(index)


def write_h5ad(
    path: Path,
    counts: csr_array,
    layers: dict[str, csr_array],
    cells: pl.DataFrame,
    features: pl.DataFrame,
    stamp: dict,
) -> None:
    layers = {name: csr_matrix(layer, dtype=np.float32) for name, layer in layers.items()}
    data = anndata.AnnData(
        csr_matrix(counts, dtype=np.float32), _frame(cells), _frame(features), {"isoweave": stamp}, layers=layers
    )
    if "x" in cells.columns:
        data.obsm["spatial"] = np.column_stack([data.obs.pop(axis) for axis in "xy"])
    data.write_h5ad(path, compression="gzip", compression_opts=1)
