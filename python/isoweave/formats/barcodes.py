"""Tables with a barcode in each row: plain lists, groups and positions.

Of each line, the first field that is all bases is the barcode. So headers, comments, quotes, row numbers and `-1`
suffixes do no harm. Each reader's first column has distinct words, sorted.
"""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import polars as pl
import pyarrow as pa
from xopen import xopen

from isoweave.dna import CODES, to_words
from isoweave.errors import InputError, reading
from isoweave.ragged import Ragged

# Cell Ranger's mark for the first (here, only) well of a sample. With it, barcodes join those of a short-read run.
BARCODE_SUFFIX = "-1"
_BARCODE = r'(?i)(?:^|[\s,;"_])([ACGTN]{{{},}})(?:-\d+)?(?:$|[\s,;"])'
_SPACE_RANGER = "in_tissue", "array_row", "array_col", "pxl_row_in_fullres", "pxl_col_in_fullres"
_VARIABLE = 29  # a barcode of this length is the start of a Visium HD one, which may have two bases more


def _read_lines(path: Path, length: int) -> tuple[str, pl.DataFrame]:
    """The header, if any; and `line`, `text`, and the `field` that is the barcode."""
    with reading(path), xopen(path, "rt", encoding="utf-8-sig", threads=0) as file:
        lines = pl.Series("text", [file.read()]).str.split("\n").explode()
    rows = lines.to_frame().with_row_index("line", 1).with_columns(field=pl.col("text"))
    header = ""
    if (lines.str.len_bytes().filter(lines != "") != length).any():  # a plain list of millions is spared the search
        rows = rows.filter(~pl.col("text").str.contains(r'^(#|sep=|[\s,;"]*$)'))
        fields = (pl.col("text").str.extract(_BARCODE.format(least)) for least in (length, 4))
        rows = rows.with_columns(field=pl.coalesce(fields))
        if rows.height and not rows["text"].head(1).str.contains("(?i)[ACGT]{6}").item():
            header, rows = rows["text"][0], rows.slice(1)
    rows = rows.filter(pl.col("text") != "").with_columns(pl.col("field").fill_null(pl.col("text")))
    if not rows.height:
        raise InputError(f"{path} holds no barcodes. Give one barcode a line.")
    return header, rows


def _to_words(rows: pl.DataFrame, path: Path, length: int) -> pl.DataFrame:
    """With `barcode` for `text` and `field`."""
    pattern = f"(?i-u)^[ACGT]{{{length},{length + 2 * (length == _VARIABLE)}}}$"
    for line, field in rows.filter(~pl.col("field").str.contains(pattern))[:1, ["line", "field"]].iter_rows():
        raise InputError(
            f"{path}, line {line}: '{field[:60]}' is not a barcode of {length} bases. Give one barcode a line."
        )
    letters = Ragged.from_arrow(rows["field"].str.head(length).to_arrow().cast(pa.large_string())).flat()
    barcodes = pl.Series("barcode", to_words(CODES[letters].reshape(-1, length)))
    return rows.select("line", barcodes, pl.exclude("line", "text", "field"))


def _read_columns(path: Path, length: int) -> tuple[pl.DataFrame, dict[str, pl.Series]]:
    """The lines, with what stands before the barcode in its field as `prefix`; and the other columns by their header in
    lower case, or else by their number."""
    header, rows = _read_lines(path, length)
    delimiter = next((mark for mark in "\t;," if mark in re.sub('"[^"]*"', "", rows["text"][0])), " ")
    with reading(path):
        names, *records = csv.reader([header, *rows["text"]], delimiter=delimiter, skipinitialspace=True)
    names = [""] * (len(records[0]) - len(names)) + [name.strip().lower() for name in names]  # R names no row labels
    columns = {
        name or str(i): pl.Series([record[i] if i < len(record) else None for record in records], dtype=pl.String)
        .str.strip_chars()
        .replace("", None)
        for i, name in enumerate(names)
        if name or not any(names) or i == 0
    }
    barcodes = [name for name, own in columns.items() if re.search(_BARCODE.format(length), own[0] or "")]
    prefix = columns[barcodes[0]].str.extract(r"^(.+)_[A-Za-z]+(?:-\d+)?$") if barcodes else None
    left_out = [*barcodes, *["0"] * (any(names) and not names[0])]
    others = {name: own for name, own in columns.items() if name not in left_out and own.null_count() < len(own)}
    return rows.with_columns(prefix=prefix), others


def _one_row_each(rows: pl.DataFrame, path: Path) -> pl.DataFrame:
    rows = rows.unique(rows.columns[1:], keep="first", maintain_order=True)
    for line in rows.filter(~pl.col("barcode").is_first_distinct())["line"][:1]:
        raise InputError(f"{path}, line {line}: an earlier line has this barcode with other values. Remove one.")
    return rows.drop("line").sort("barcode")


def read_barcodes(path: Path, length: int) -> pl.DataFrame:
    return _to_words(_read_lines(path, length)[1], path, length).select(
        pl.col("barcode").sort().unique(maintain_order=True)
    )


def read_groups(path: Path, length: int, sample: Sequence[str] = (), shared: bool = False) -> pl.DataFrame:
    """`barcode` and `group`. A barcode with no group is left out.

    A file may say whose each barcode is, in a column or as `sample_BARCODE`; one that is `shared` must. Then the lines
    are taken that have the first of the names of the `sample` to occur.
    """
    rows, columns = _read_columns(path, length)
    owners = columns.pop("sample", rows["prefix"].cast(pl.String))
    if len(columns) != 1 and "group" not in columns:
        raise InputError(
            f"{path} has {len(columns)} columns beside the barcodes. Give one, or name the right one 'group'."
        )
    group = columns["group"] if "group" in columns else next(iter(columns.values()))
    rows, names = rows.drop("prefix").with_columns(group=group.replace("NA", None)), owners.drop_nulls().unique().sort()
    if shared and names.is_empty():
        raise InputError(
            f"{path} does not say whose each barcode is, and there are several samples. Add a column 'sample'."
        )
    if shared or len(names) > 1:
        matches = (owners.str.to_lowercase() == name.lower() for name in sample)
        if (own := next((own for own in matches if own.any()), None)) is None:
            raise InputError(f"{path} has the samples {', '.join(names[:20])}, but not {sample[0]}. Add its cells.")
        rows = rows.filter(own)
    return _one_row_each(_to_words(rows, path, length).drop_nulls(), path)


def read_positions(path: Path, length: int) -> pl.DataFrame:
    """`barcode`, `in_tissue`, `x` and `y`: from Space Ranger's six columns, or from barcode, x and y."""
    rows, columns = _read_columns(path, length)
    rows = _to_words(rows.drop("prefix"), path, length)
    if not {"x", "y"} <= columns.keys():
        order = list(_SPACE_RANGER if columns.keys() >= set(_SPACE_RANGER) else columns)
        if len(order) not in (2, 5):
            raise InputError(f"{path} has {len(columns) + 1} columns. Give barcode, x and y, or Space Ranger's file.")
        names = ("x", "y") if len(order) == 2 else ("in_tissue", "row", "column", "y", "x")
        columns = {name: columns[given] for name, given in zip(names, order, strict=True)}
    rows = rows.with_columns(in_tissue=1).with_columns(
        columns[name].str.replace(",", ".").cast(pl.Float64, strict=False).fill_nan(None).alias(name)
        for name in ("in_tissue", "x", "y")
        if name in columns
    )
    for line in rows.filter(pl.any_horizontal(pl.all().is_null()))["line"][:1]:
        raise InputError(f"{path}, line {line}: a coordinate is not a number. Give plain numbers, such as 1234.5.")
    return _one_row_each(rows.with_columns(pl.col("in_tissue") == 1), path)
