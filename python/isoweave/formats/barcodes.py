"""Lists of barcodes."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from xopen import xopen

from isoweave.dna import CODES, to_words
from isoweave.errors import InputError, reading
from isoweave.ragged import Ragged

# Cell Ranger's mark for the first (here, only) well of a sample. With it, barcodes join those of a short-read run.
BARCODE_SUFFIX = "-1"


def read_barcodes(path: Path, length: int) -> np.ndarray:
    """The distinct words in a list, sorted. Of each line, the first field that is all bases counts.

    Headers, comments, quotes, row numbers, other columns and `-1` suffixes are allowed.
    """
    with reading(path), xopen(path, "rt", encoding="utf-8-sig", threads=0) as file:
        lines = pl.Series([file.read()]).str.to_uppercase().str.split("\n").explode()
    rows = (
        pl.DataFrame({"text": lines, "field": lines.str.extract(r'(?:^|[\s,;"])([ACGTN]{6,})(?:-\d+)?(?:$|[\s,;"])')})
        .with_row_index("line", 1)
        .filter(~pl.col("text").str.contains(r'^(#|[\s,;"]*$)'))
    )
    if rows.height and rows["field"][0] is None and not rows["text"].head(1).str.contains("[ACGT]{8}").item():
        rows = rows.slice(1)
    rows = rows.with_columns(pl.col("field").fill_null(pl.col("text")))
    unfit = rows.filter(~pl.col("field").str.contains(f"^[ACGT]{{{length}}}$"))
    if unfit.height:
        raise InputError(
            f"{path}, line {unfit['line'][0]}: '{unfit['field'][0][:60]}' is not a barcode of {length} bases. "
            "Give one barcode a line."
        )
    if not rows.height:
        raise InputError(f"{path} holds no barcodes. Give one barcode a line.")
    letters = Ragged.from_arrow(rows["field"].to_arrow().cast(pa.large_string())).values
    return np.unique(to_words(CODES[letters[: rows.height * length]].reshape(-1, length)))
