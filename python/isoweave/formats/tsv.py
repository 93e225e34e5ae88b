"""The tab-separated tables among the results."""

from pathlib import Path

import polars as pl


def scan_tsv(path: Path, header: bool = True) -> pl.LazyFrame:
    """As text, so that a name such as 007 stays as it is."""
    return pl.scan_csv(path, separator="\t", has_header=header, infer_schema=False, glob=False)


def read_tsv(path: Path, header: bool = True) -> pl.DataFrame:
    return scan_tsv(path, header).collect()


def write_tsv(path: Path, table: pl.DataFrame, decimals: int | None = None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    table.write_csv(path, separator="\t", float_precision=decimals)
