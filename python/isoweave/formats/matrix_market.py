"""Count matrices in the folder layout of Cell Ranger, which Seurat's Read10X and Scanpy's read_10x_mtx load."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array
from xopen import xopen

_ROWS = 1 << 18


def write_matrix(folder: Path, counts: csr_array, barcodes: pl.Series, features: pl.DataFrame) -> None:
    """`counts` has a row for each barcode, and `features` an ID and a name for each of its columns."""
    folder.mkdir(parents=True, exist_ok=True)
    lists = {"barcodes": barcodes.to_frame(), "features": features.with_columns(type=pl.lit("Gene Expression"))}
    for name, table in lists.items():
        with xopen(folder / f"{name}.tsv.gz", "wb", threads=0) as file:
            file.write(table.write_csv(separator="\t", include_header=False, quote_style="never").encode())
    entries = counts.tocoo()
    table = pl.DataFrame({"feature": entries.col + 1, "barcode": entries.row + 1, "count": entries.data})
    field = "integer" if np.issubdtype(counts.dtype, np.integer) else "real"
    with xopen(folder / "matrix.mtx.gz", "wb", threads=0) as file:
        file.write(
            f"%%MatrixMarket matrix coordinate {field} general\n{len(features)} {len(barcodes)} {len(table)}\n".encode()
        )
        for rows in table.iter_slices(_ROWS):
            file.write(rows.write_csv(separator=" ", include_header=False).encode())
