"""The tables in which blocks hand on the isoforms that they found."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from isoweave.ragged import Ragged
from isoweave.tables import files_in, numbered, read_table, write_table

CONFIDENT = 0.9
FOUND: dict[str, Any] = {
    **{"condition": pl.String, "exons": pl.List(pl.Int64), "stranded": pl.Boolean, "transcript": pl.Int64},
    **{"confidence": pl.Float64, "converged": pl.Boolean, "guided": pl.Boolean},
    **{"samples": pl.List(pl.String), "rates": pl.List(pl.Float64)},  # on a scale of its own in each sample
}


def write_found(out: Path, block: int, found: Iterable[tuple[str, list[str], pl.DataFrame, np.ndarray]]) -> None:
    """Each of `found` is a condition, its samples, its isoforms and their rates."""
    tables = [
        table.with_columns(
            condition=pl.lit(condition),
            samples=pl.lit(samples, FOUND["samples"]),
            rates=pl.Series(Ragged.from_rows(rates).to_list() if len(rates) else [], dtype=FOUND["rates"]),
        )
        for condition, samples, table, rates in found
    ]
    write_table(numbered(out, block), pl.concat([pl.DataFrame(schema=FOUND), *tables], how="diagonal").to_arrow())


def read_found(folder: Path | None) -> pl.DataFrame:
    tables = (pl.DataFrame(read_table(path)) for path in (files_in(folder) if folder else ()))
    return pl.concat([pl.DataFrame(schema=FOUND), *tables]).sort("condition", "exons", "transcript")
