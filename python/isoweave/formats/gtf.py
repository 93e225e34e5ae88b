"""The exons of a GTF file."""

from pathlib import Path

import polars as pl
from xopen import xopen

from isoweave.errors import InputError, reading

_FIELDS = ["contig", "source", "feature", "start", "end", "score", "strand", "frame", "attributes"]
_BLOCK = 1 << 26  # characters


def _attribute(name: str) -> pl.Expr:
    value = pl.col("attributes").str.extract(rf'(?:^|;)\s*{name} +("[^"]*"|[^";\s]+)').str.strip_chars('"')
    return value.str.replace_all("\t", " ").replace("", None)


def _exons(lines: list[str], first_line: int, path: Path) -> pl.DataFrame:
    rows = (
        pl.DataFrame({"text": lines}, schema={"text": pl.String})
        .with_row_index("line", first_line)
        .filter(~pl.col("text").str.contains(r"^(#|\s*$|track |browser )"))
        .select("line", pl.col("text").str.splitn("\t", 9).struct.rename_fields(_FIELDS).struct.unnest())
        .filter((pl.col("feature") == "exon") | pl.col("attributes").is_null())
    )
    exons = rows.select(
        "line",
        "contig",
        "strand",
        start=pl.col("start").cast(pl.Int64, strict=False) - 1,
        end=pl.col("end").cast(pl.Int64, strict=False),
        gene_id=_attribute("gene_id"),
        gene_name=_attribute("gene_name"),
        transcript_id=_attribute("transcript_id"),
        fault=pl.when(pl.col("attributes").is_null()).then(pl.lit("it does not have nine tab-separated columns")),
    )
    fault = pl.coalesce(
        "fault",
        pl.when(~pl.col("start").is_between(0, pl.col("end") - 1).fill_null(False))
        .then(pl.lit("its start and end are not whole numbers with 1 <= start <= end"))
        .when(~pl.col("strand").is_in(["+", "-", "."]))
        .then(pl.lit("its strand is not '+', '-' or '.'"))
        .when(pl.col("gene_id").is_null() | pl.col("transcript_id").is_null())
        .then(pl.lit("the exon lacks a gene_id or a transcript_id")),
    )
    for line, cause in exons.select("line", fault).drop_nulls().head(1).iter_rows():
        raise InputError(f"{path}, line {line}: {cause}. Give the annotation as GTF (gffread -T converts GFF3).")
    return exons.drop("fault")


def read_exons(path: Path) -> pl.DataFrame:
    """`line`, `contig`, `strand`, `start`, `end` (0-based, half-open), `gene_id`, `gene_name` and `transcript_id`."""
    blocks, line = [_exons([], 1, path)], 1
    with reading(path), xopen(path, "rt", encoding="utf-8-sig", threads=0) as file:
        while lines := file.readlines(_BLOCK):
            blocks.append(_exons(lines, line, path))
            line += len(lines)
    exons = pl.concat(blocks)
    if exons.is_empty():
        raise InputError(f"{path} has no exon lines. Give the annotation as GTF, with the exons of each transcript.")
    return exons
