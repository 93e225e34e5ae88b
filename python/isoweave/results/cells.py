"""The cells of all samples together: their clusters, their groups and their merged matrices."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from isoweave.defaults import Basis
from isoweave.design import Design
from isoweave.formats.h5ad import PLACES, cells_of, join_h5ad, read_h5ad
from isoweave.formats.tsv import write_tsv
from isoweave.results.ledger import STAMP
from isoweave.splicing.clusters import find_clusters

_KEYS = {Basis.GENES: "gene_id", Basis.ISOFORMS: "transcript_id"}


def clustered(cells: pl.DataFrame, matrices: Callable[[], Iterator[csr_array]]) -> pl.DataFrame:
    """With `cluster` and the UMAP. `matrices` gives the counts of each sample in turn."""
    cluster, places = find_clusters(matrices, cells["sample"].rle_id().to_numpy().astype(np.int64))
    names = "cluster_" + pl.Series(cluster).cast(pl.String).str.zfill(len(str(cluster.max())))
    return cells.with_columns(cluster=names, umap_1=places[:, 0].round(4), umap_2=places[:, 1].round(4))


def write_cells(cells: pl.DataFrame, out: Path) -> None:
    places = [axis for axes in PLACES.values() for axis in axes if axis in cells.columns]
    write_tsv(out / "cells.tsv", cells.select(pl.exclude(places), pl.col(places).fill_nan(None)))


def cluster_samples(samples: list[Path], design: Path, cluster_on: Basis, cells: Path, out: Path) -> None:
    """Each of `samples` is a folder with a sample's h5ad files. Writes a table of all `cells`, in which those of a
    sample that was given no groups have their clusters as such; and to `out`, that table and the merged files."""
    plan, tables, folders = Design.read(design), {}, {}
    for folder in samples:
        data = read_h5ad(folder / "genes.h5ad", "obs", "obsm", "uns")
        name, own = data.uns["isoweave"]["sample"], cells_of(data, "barcode")
        facts = {"sample": name} | plan.of(name).model_dump(exclude={"name"})
        labels = (pl.lit(value, pl.String).alias(fact) for fact, value in facts.items())
        tables[name] = own.select(pl.format("{}_{}", pl.lit(name), "barcode").alias("cell"), *labels, pl.all())
        folders[name] = folder
    names = plan.in_order(tables)
    table = pl.concat(
        [*(tables[name] for name in names), pl.DataFrame(schema={"group": pl.String})], how="diagonal_relaxed"
    )
    table = clustered(
        table, lambda: (csr_array(read_h5ad(folders[name] / f"{cluster_on}.h5ad", "X").X) for name in names)
    )
    given = pl.col("group").is_not_null().any().over("sample")
    table = table.with_columns(group=pl.when(given).then("group").otherwise("cluster"))
    write_cells(table, out)
    table.write_parquet(cells)
    for level, key in _KEYS.items():
        join_h5ad([folders[name] / f"{level}.h5ad" for name in names], out / f"{level}.h5ad", table, key, STAMP)
