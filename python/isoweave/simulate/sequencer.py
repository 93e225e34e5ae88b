"""Sequencing errors. Their rate differs between reads and between short stretches of one, and qualities tell it."""

from typing import BinaryIO, NamedTuple

import numpy as np
import polars as pl
from scipy.special import ndtri

from isoweave.dna import CALL_LETTERS
from isoweave.ragged import Ragged

_STRETCH = 6  # bases


class Errors(NamedTuple):
    rates: np.ndarray  # that reads can have
    deleted: float  # shares of errors; the rest are substitutions
    inserted: float


def usual_errors(rate: float) -> Errors:
    """`rate` is that of the median read."""
    return Errors(rate * np.exp(0.5 * ndtri(np.linspace(0.001, 0.999, 999))), 0.4, 0.25)


def sequence(templates: Ragged, errors: Errors, rng: np.random.Generator) -> Ragged:
    """Calls for rows of codes."""
    size, owners = len(templates.values), templates.owners()
    levels = rng.choice(errors.rates, len(templates.offsets) - 1)
    stretches = np.repeat(rng.gamma(0.4, 1 / 0.4, size // _STRETCH + 1), _STRETCH)[:size]
    chances = np.minimum(levels[owners] * stretches, 0.6)
    draws = rng.random(size)
    copies = np.where(draws < errors.deleted * chances, 0, 1 + (draws < (errors.deleted + errors.inserted) * chances))
    codes = np.repeat(templates.values & 3, copies)
    wrong = (np.cumsum(copies) - 1)[(draws < chances) & (copies > 0)]
    codes[wrong] ^= rng.integers(1, 4, len(wrong), np.uint8)
    qualities = np.clip(np.round(-10 * np.log10(chances + 1e-5)), 2, 50).astype(np.uint8)
    return Ragged(np.repeat(qualities, copies) << 2 | codes, np.append(0, np.cumsum(copies))[templates.offsets])


def write_records(fastq: BinaryIO, earlier: int, reads: Ragged) -> None:
    """Named `read1` and so on, after so many `earlier` ones."""
    bases, qualities = (
        Ragged(values, reads.offsets).to_text() for values in (CALL_LETTERS[reads.values], 33 + (reads.values >> 2))
    )
    table = pl.DataFrame({"bases": bases, "qualities": qualities}).with_row_index("number", earlier + 1)
    records = table.select(pl.format("@read{}\n{}\n+\n{}", "number", "bases", "qualities"))
    fastq.write(records.write_csv(include_header=False, quote_style="never").encode())
