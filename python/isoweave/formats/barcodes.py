"""Tables with a barcode in each row: plain lists, groups and positions.

Of each line, the first field that is all bases is the barcode, and the fields after it are its values. So headers,
comments, quotes, row numbers and `-1` suffixes do no harm. Each reader's first column has distinct words, sorted.
"""

from pathlib import Path

import polars as pl
import pyarrow as pa
from xopen import xopen

from isoweave.dna import CODES, to_words
from isoweave.errors import InputError, reading
from isoweave.ragged import Ragged

# Cell Ranger's mark for the first (here, only) well of a sample. With it, barcodes join those of a short-read run.
BARCODE_SUFFIX = "-1"
_BARCODE = r'(?i)(?:^|[\s,;"])([ACGTN]{4,})(?:-\d+)?(?:$|[\s,;"])'
_VARIABLE = 29  # a barcode of this length is the start of a Visium HD one, which may have two bases more


def _read_lines(path: Path, length: int) -> pl.DataFrame:
    """`line`, `text` and `barcode`."""
    with reading(path), xopen(path, "rt", encoding="utf-8-sig", threads=0) as file:
        lines = pl.Series("text", [file.read()]).str.split("\n").explode()
    rows = lines.to_frame().with_row_index("line", 1).with_columns(field=pl.col("text"))
    if (lines.str.len_bytes().filter(lines != "") != length).any():  # a plain list of millions is spared the search
        rows = rows.filter(~pl.col("text").str.contains(r'^(#|sep=|[\s,;"]*$)'))
        rows = rows.with_columns(field=pl.col("text").str.extract(_BARCODE))
        if rows.height and not rows["text"].head(1).str.contains("(?i)[ACGT]{6}").item():
            rows = rows.slice(1)
    rows = rows.filter(pl.col("text") != "").with_columns(pl.col("field").fill_null(pl.col("text")))
    pattern = f"(?i-u)^[ACGT]{{{length},{length + 2 * (length == _VARIABLE)}}}$"
    for line, _, field in rows.filter(~pl.col("field").str.contains(pattern)).head(1).iter_rows():
        raise InputError(
            f"{path}, line {line}: '{field[:60]}' is not a barcode of {length} bases. Give one barcode a line."
        )
    if not rows.height:
        raise InputError(f"{path} holds no barcodes. Give one barcode a line.")
    letters = Ragged.from_arrow(rows["field"].str.head(length).to_arrow().cast(pa.large_string())).flat()
    return rows.select("line", "text", barcode=to_words(CODES[letters].reshape(-1, length)))


def _read_values(path: Path, length: int) -> pl.DataFrame:
    """`line`, `barcode` and `values`, a list."""
    rows = _read_lines(path, length)
    rest = rows["text"].str.extract(_BARCODE.replace(r'(?:$|[\s,;"])', '"? *(.*)'), 2).fill_null("")
    delimiter = next((mark for mark in "\t;," if rest[0].startswith(mark)), " ")
    values = rest.str.extract_all(f' *"[^"]*"|[^{delimiter}]+').list.eval(pl.element().str.strip_chars(' "'))
    return rows.select("line", "barcode", values=values)


def _one_row_each(rows: pl.DataFrame, path: Path, remedy: str) -> pl.DataFrame:
    faulty = pl.any_horizontal(pl.all().is_null())
    rows = rows.unique([name for name in rows.columns if name != "line"], keep="first", maintain_order=True)
    for line, incomplete in (
        rows.filter(faulty | ~pl.col("barcode").is_first_distinct())
        .select("line", faulty.alias("f"))
        .head(1)
        .iter_rows()
    ):
        raise InputError(
            f"{path}, line {line}: {remedy if incomplete else 'an earlier line has this barcode. Remove one.'}"
        )
    return rows.drop("line").sort("barcode")


def read_barcodes(path: Path, length: int) -> pl.DataFrame:
    return _read_lines(path, length).select(pl.col("barcode").sort().unique(maintain_order=True))


def read_groups(path: Path, length: int) -> pl.DataFrame:
    """`barcode` and `group`. A barcode with no group is left out."""
    rows = _read_values(path, length).select("line", "barcode", group=pl.col("values").list.first())
    named = rows.filter(pl.col("group") != "")
    return _one_row_each(named if len(named) else rows, path, "there is no group. Give it after the barcode.")


def read_positions(path: Path, length: int) -> pl.DataFrame:
    """`barcode`, `in_tissue`, `x` and `y`: from Space Ranger's six columns, or from barcode, x and y."""
    rows = _read_values(path, length)
    numbers = pl.col("values").list.eval(pl.element().str.replace(",", ".").cast(pl.Float64, strict=False))
    tissue, x, y = (0, 4, 3) if len(rows["values"][0]) >= 5 else (None, 0, 1)
    rows = rows.select(
        "line",
        "barcode",
        in_tissue=pl.lit(True) if tissue is None else numbers.list.get(tissue, null_on_oob=True) == 1,
        x=numbers.list.get(x, null_on_oob=True),
        y=numbers.list.get(y, null_on_oob=True),
    )
    return _one_row_each(rows, path, "a coordinate is not a number. Give barcode, x and y, or Space Ranger's file.")
