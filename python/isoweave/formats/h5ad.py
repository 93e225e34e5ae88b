"""AnnData files."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import anndata
import h5py
import numpy as np
import pandas as pd
import polars as pl
from scipy.sparse import csr_matrix, sparray

from isoweave.errors import reading

PLACES = {"spatial": ("x", "y"), "X_umap": ("umap_1", "umap_2")}  # columns of the cells that go to `obsm`
_COMPRESSION = {"compression": "gzip", "compression_opts": 1}


def _frame(table: pl.DataFrame) -> pd.DataFrame:
    """Indexed by the first column, with plain Python strings, which every release of anndata can store and load."""
    columns = {
        series.name: pd.Series(series.to_numpy(), dtype=object if series.dtype == pl.String else None)
        for series in table
        if series.null_count() < max(1, len(series))
    }
    index = pd.Index(columns.pop(table.columns[0]), dtype=object)
    return pd.DataFrame(columns).set_axis(index)


def table_of(frame: pd.DataFrame, key: str) -> pl.DataFrame:
    """`obs` or `var`, with its index as `key`."""
    table = pl.DataFrame(pl.Series(key, frame.index.tolist(), pl.String))
    for name in (name for name in frame if name != key):
        own = frame[name]
        table = table.with_columns(pl.from_pandas(own if pd.api.types.is_numeric_dtype(own) else own.astype("string")))
    return table


def cells_of(data: anndata.AnnData, key: str) -> pl.DataFrame:
    """`obs` with the PLACES."""
    places = (
        pl.from_numpy(data.obsm[name], list(axes), orient="row") for name, axes in PLACES.items() if name in data.obsm
    )
    return pl.concat([table_of(data.obs, key), *places], how="horizontal")


def to_anndata(
    counts: sparray | None, layers: Mapping[str, sparray], cells: pl.DataFrame, features: pl.DataFrame, stamp: dict
) -> anndata.AnnData:
    # As anndata would when it writes, but without its natural sort, which takes seconds over a genome's genes.
    repeated = [own.name for own in features[:, 1:] if own.dtype == pl.String and 1 < own.n_unique() < len(own)]
    data = anndata.AnnData(
        None if counts is None else csr_matrix(counts, dtype=np.float32),
        _frame(cells),
        _frame(features).astype(dict.fromkeys(repeated, "category")),
        {"isoweave": stamp},
        layers={name: csr_matrix(layer, dtype=np.float32) for name, layer in layers.items()},
    )
    for name, axes in PLACES.items():
        if axes[0] in data.obs:
            data.obsm[name] = np.column_stack([data.obs.pop(axis) for axis in axes])
    return data


def write_h5ad(path: Path, data: anndata.AnnData) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    data.write_h5ad(path, **_COMPRESSION)


def read_h5ad(path: Path, *parts: str) -> anndata.AnnData:
    """Whole, or just some parts, such as "X" and "obs"."""
    with reading(path), h5py.File(path) as file:
        return anndata.AnnData(**{name: anndata.io.read_elem(file[name]) for name in file if name in (parts or file)})


def join_h5ad(sources: Sequence[Path], target: Path, cells: pl.DataFrame, key: str, stamp: dict) -> None:
    """Files with the same features, one below the other. Only one matrix is in memory at a time."""
    write_h5ad(target, to_anndata(None, {}, cells, table_of(read_h5ad(sources[0], "var").var, key), stamp))
    with h5py.File(target, "r+") as joined:
        for source in sources:
            with h5py.File(source) as file:
                for group, name in [*[("/", "X")] * ("X" in file), *(("layers", own) for own in file["layers"])]:
                    matrix = anndata.io.read_elem(file[group][name])
                    if name in joined[group]:
                        anndata.io.sparse_dataset(joined[group][name]).append(matrix)
                    else:
                        anndata.io.write_elem(
                            joined[group], name, matrix, dataset_kwargs=_COMPRESSION | {"indptr_dtype": "int64"}
                        )
