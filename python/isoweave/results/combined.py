"""The tables that set the samples side by side."""

from pathlib import Path

import polars as pl

from isoweave.results.fusions import JOIN_COLUMNS

_KEYS = *JOIN_COLUMNS, "left_strand", "right_strand", "status", "fusion_id", "join_number"


def combine(samples: Path, out: Path) -> None:
    """`samples` has a folder of results for each, under its name."""
    tables = {
        path.parent.name: pl.read_csv(path.read_bytes(), separator="\t", infer_schema=False)
        for path in sorted(samples.glob("*/fusions.tsv"))
    }
    rows = pl.concat(tables.values())
    # A pair that was asked for has no row of its own once some sample has it.
    rows = rows.filter((pl.col("status") != "absent") | (pl.len().over(_KEYS) == len(tables)))
    total = pl.col("molecules").cast(pl.Int64).sum()
    wide = (
        rows.group_by(_KEYS)
        .agg(total)
        .sort(pl.col("status") != "pass", -pl.col("molecules"), "fusion_id", "join_number", *JOIN_COLUMNS)
    )
    wide, counts = wide.drop("molecules"), []
    for name, table in tables.items():
        own = wide.join(table, on=_KEYS, how="left", nulls_equal=True, maintain_order="left")
        counts += [own[count].fill_null("0").alias(f"{count}:{name}") for count in ("molecules", "cells")]
    out.mkdir(parents=True, exist_ok=True)
    wide.hstack(counts).write_csv(out / "fusions.tsv", separator="\t")
