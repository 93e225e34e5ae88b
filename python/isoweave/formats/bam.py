"""Writing BAM. polars makes the SAM text, and htslib encodes and compresses it, once."""

import tempfile
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
import pysam

from isoweave import __version__
from isoweave.jit import kernel
from isoweave.ragged import Ragged

_LONGEST_BAI_CONTIG = 2**29
_LONGEST_NAME = 254


@kernel
def spell_calls(reads: Ragged, backwards: np.ndarray, qualities: bool) -> Ragged:
    """Bases or qualities as SAM has them, on the forward strand. Arithmetic in place of tables lets this vectorise."""
    offsets = reads.offsets - reads.offsets[0]
    text = np.empty(offsets[-1], np.uint8)
    for row in range(len(backwards)):
        calls, out = reads.values[reads.offsets[row] : reads.offsets[row + 1]], text[offsets[row] : offsets[row + 1]]
        if backwards[row]:
            for i in range(len(calls)):
                out[i] = calls[np.uint64(len(calls) - 1 - i)] ^ 3
        else:
            for i in range(len(calls)):
                out[i] = calls[i]
    for i in range(len(text)):
        call = text[i]
        letter = np.uint8(65 + 2 * (call & 1) + 6 * (call >> 1 & 1) + 11 * (call & call >> 1 & 1))  # A, C, G or T
        text[i] = np.uint8(33 + (call >> 2)) if qualities else letter if call > 3 else np.uint8(78)
    return Ragged(text, offsets)


def spell_tags(tags: dict[str, Any]) -> pl.Series:
    """Columns of text as SAM tags. Those that are null are left out, and a row with none is null."""
    labelled = (f"{name}:Z:" + pl.col(name) for name in tags)
    return (
        pl.DataFrame(tags)
        .select(pl.concat_str(labelled, separator="\t", ignore_nulls=True).replace("", None))
        .to_series()
    )


def sam_records(
    reads: pa.Table, place: dict[str, Any], backwards: np.ndarray, qualities: bool, tags: pl.Expr
) -> pl.DataFrame:
    """`reads` has `name` and `calls`, and `place` SAM's five columns from flag to CIGAR."""
    calls = Ragged.from_arrow(reads["calls"])
    name = pl.Series(reads["name"]).str.replace_all("@", "_", literal=True).str.head(_LONGEST_NAME).replace("", "*")
    return pl.select(
        name=name,
        **place,
        mate=pl.lit("*\t0\t0"),
        bases=pl.Series(spell_calls(calls, backwards, False).to_text()),
        qualities=pl.Series(spell_calls(calls, backwards, True).to_text()) if qualities else pl.lit("*"),
        tags=tags,
    )


def write_piece(path: Path, contigs: dict[str, int], records: Iterable[pl.DataFrame]) -> None:
    """`records` have the columns of SAM, and are in order."""
    header = [
        f"@HD\tVN:1.6\tSO:{'coordinate' if contigs else 'unknown'}",
        *(f"@SQ\tSN:{name}\tLN:{length}" for name, length in contigs.items()),
    ]
    header.append(f"@PG\tID:isoweave\tPN:isoweave\tVN:{__version__}\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(suffix=".sam", dir=path.parent, buffering=0) as sam:
        sam.write("\n".join(header).encode())
        for table in records:
            table.write_csv(sam.file, separator="\t", include_header=False, quote_style="never")
        pysam.view("--no-PG", "-1", "-o", str(path.absolute()), sam.name, catch_stdout=False)


def join_pieces(pieces: list[Path], path: Path) -> None:
    pysam.cat("--no-PG", "-o", str(path.absolute()), *(str(piece.absolute()) for piece in pieces), catch_stdout=False)


def index_bam(path: Path, threads: int = 1) -> int:
    """Returns the number of records."""
    with pysam.AlignmentFile(str(path)) as bam:
        kind = "-b" if max(bam.lengths) < _LONGEST_BAI_CONTIG else "-c"
    pysam.index(kind, "-@", str(threads * (threads > 1)), str(path.absolute()))  # besides this one, which mostly waits
    with pysam.AlignmentFile(str(path)) as bam:
        return bam.mapped
