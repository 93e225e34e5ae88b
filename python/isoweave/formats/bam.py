"""Writing BAM. polars makes the SAM text, and htslib encodes and compresses it, once."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import polars as pl
import pysam

from isoweave import __version__

_LONGEST_BAI_CONTIG = 2**29


def write_piece(path: Path, contigs: dict[str, int], records: Iterable[pl.DataFrame]) -> None:
    """`records` have the columns of SAM, and are in order."""
    header = ["@HD\tVN:1.6\tSO:coordinate", *(f"@SQ\tSN:{name}\tLN:{length}" for name, length in contigs.items())]
    header.append(f"@PG\tID:isoweave\tPN:isoweave\tVN:{__version__}\n")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.NamedTemporaryFile(suffix=".sam", dir=path.parent, buffering=0) as sam:
        sam.write("\n".join(header).encode())
        for table in records:
            table.write_csv(sam.file, separator="\t", include_header=False, quote_style="never")
        pysam.view("--no-PG", "-1", "-o", str(path.absolute()), sam.name, catch_stdout=False)


def join_pieces(pieces: list[Path], path: Path) -> int:
    """Join and index pieces that follow each other, and return the number of records."""
    path = path.absolute()
    pysam.cat("--no-PG", "-o", str(path), *(str(piece.absolute()) for piece in pieces), catch_stdout=False)
    with pysam.AlignmentFile(str(path)) as bam:
        pysam.index("-b" if max(bam.lengths) < _LONGEST_BAI_CONTIG else "-c", str(path))
    with pysam.AlignmentFile(str(path)) as bam:
        return bam.mapped
