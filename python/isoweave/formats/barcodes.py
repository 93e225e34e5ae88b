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
    """The distinct words in a file's first column, sorted. A header, quotes and `-1` suffixes are allowed."""
    with reading(path), xopen(path, "rt", encoding="utf-8-sig", threads=0) as file:
        lines = pl.Series([file.read()]).str.split("\n").explode()
    fields = lines.str.extract(r'^[\s"]*([^\s,;"]*)').str.replace(r"-\d+$", "").str.to_uppercase()
    rows = pl.DataFrame({"field": fields}).with_row_index("line", 1).filter(pl.col("field") != "")
    if rows.height and not rows["field"].head(1).str.contains("^[ACGTN]{6,}$").item():
        rows = rows.slice(1)
    unfit = rows.filter(~pl.col("field").str.contains(f"^[ACGT]{{{length}}}$"))
    if unfit.height:
        raise InputError(
            f"{path}, line {unfit['line'][0]}: '{unfit['field'][0][:60]}' is not a barcode of {length} bases. "
            "Give one barcode a line, in the first column."
        )
    if not rows.height:
        raise InputError(f"{path} holds no barcodes. Give one barcode a line, in the first column.")
    letters = Ragged.from_arrow(rows["field"].to_arrow().cast(pa.large_string())).values
    return np.unique(to_words(CODES[letters[: rows.height * length]].reshape(-1, length)))
