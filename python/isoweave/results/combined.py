"""The tables that set the samples side by side."""

from pathlib import Path

import numpy as np
import polars as pl

from isoweave.design import Design
from isoweave.formats.salmon import read_quantification
from isoweave.formats.tsv import read_tsv, write_tsv
from isoweave.quantify.switches import compare_usage, measure_usage, switched
from isoweave.results.fusions import JOIN_COLUMNS

_KEYS = *JOIN_COLUMNS, "left_strand", "right_strand", "status", "fusion_id", "join_number"


def _fusions(tables: dict[str, pl.DataFrame]) -> pl.DataFrame:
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
    return wide.hstack(counts)


def _switches(folders: dict[str, Path], design: Design, names: pl.DataFrame) -> pl.DataFrame:
    """`names` has each transcript's ID and gene."""
    gene, found = names["gene_id"].rank("dense").to_numpy().astype(np.int64), []
    usages = {name: measure_usage(*read_quantification(folder / "salmon"), gene) for name, folder in folders.items()}
    for first, second in design.contrasts:
        own = [name for name in folders if design.of(name).condition in (first, second)]
        sides = np.array([design.of(name).condition == second for name in own], bool)
        if 0 < sides.sum() < len(sides):  # a condition may have lost its samples for being empty
            tests = switched(
                compare_usage([usages[name] for name in own], sides, [design.of(name).subject for name in own], gene)
            )
            tests = tests.sort("q_value", "gene", "transcript")
            contrast = {"condition_1": pl.lit(first), "condition_2": pl.lit(second)}
            facts = tests.select("usage_1", "usage_2", "change", "p_value", "q_value", "test")
            found.append(names[tests["transcript"]].with_columns(**contrast).hstack(facts))
    return pl.concat(found) if found else names[:0]


def combine(samples: Path, design: Path, out: Path) -> None:
    """`samples` has a folder of results for each, under its name."""
    plan, tables = Design.read(design), {}
    present = {path.parent.name: path.parent for path in samples.glob("*/gene_abundance.tsv")}
    folders = {name: present[name] for name in plan.in_order(present)}
    for level, source in ("isoform", "abundance.tsv"), ("gene", "gene_abundance.tsv"):
        labels = read_tsv(next(iter(folders.values())) / source)[:, :2]
        values = {name: read_tsv(folder / source)["count", "tpm"] for name, folder in folders.items()}
        for title, value in ("counts", "count"), ("tpm", "tpm"):
            tables[f"{level}_{title}"] = labels.hstack([own[value].alias(name) for name, own in values.items()])
    if plan.contrasts:
        names = tables["isoform_counts"][:, :2].join(tables["gene_counts"][:, :2], on="gene_id", maintain_order="left")
        tables["switches"] = _switches(folders, plan, names.select("gene_id", "gene_name", "transcript_id"))
    if fusions := {
        name: read_tsv(folder / "fusions.tsv") for name, folder in folders.items() if (folder / "fusions.tsv").exists()
    }:
        tables["fusions"] = _fusions(fusions)
    for name, table in tables.items():
        write_tsv(out / f"{name}.tsv", table)
