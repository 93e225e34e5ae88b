"""FASTA."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import dnaio
import numpy as np
import polars as pl
from xopen import xopen

from isoweave.dna import encode
from isoweave.errors import InputError, reading
from isoweave.ragged import Ragged


def read_fasta(path: Path) -> Iterator[tuple[str, np.ndarray]]:
    """The name (up to the first blank) and codes of each sequence that is not empty."""
    seen = set()
    with reading(path), xopen(path, "rb", threads=0) as file:
        try:
            for number, record in enumerate(dnaio.FastaReader(file), 1):
                if not record.id or record.id in seen:
                    raise InputError(f"{path}, sequence {number}: '{record.id}' is not a name of its own. Rename it.")
                seen.add(record.id)
                if record.sequence:
                    yield record.id, encode(record.sequence)
        except dnaio.FastaFormatError as error:
            raise InputError(f"{path}: {error} Give the genome as FASTA, plain or compressed.") from error


def write_fasta(file: BinaryIO, names: pl.Series, letters: Ragged) -> None:
    """Each sequence on one line."""
    records = pl.DataFrame({"name": ">" + names, "letters": pl.Series(letters.to_text())})
    records.write_csv(file, separator="\n", include_header=False, quote_style="never")
