"""FASTA."""

from collections.abc import Iterator
from pathlib import Path

import dnaio
import numpy as np
from xopen import xopen

from isoweave.dna import encode
from isoweave.errors import InputError, reading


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
