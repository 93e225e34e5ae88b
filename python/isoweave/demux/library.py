"""What is known of a sample before its reads are scattered: a small folder that the sample's tasks get."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from isoweave.demux.detect import detect_layout
from isoweave.demux.layout import Layout
from isoweave.demux.segment import segment_reads
from isoweave.errors import InputError
from isoweave.fates import PENDING
from isoweave.formats.barcodes import read_barcodes
from isoweave.formats.reads import read_reads
from isoweave.ragged import Ragged
from isoweave.tables import column, read_table, write_table

_FIRST_READS = 1500
_ENOUGH = 100  # reads to judge by
_FILES_CHECKED = 30  # a basecaller may write thousands
_BLOCK = 1 << 22  # bytes
# Of cleanly read barcodes. Vendor lists for different kits share up to a tenth.
_LEAST_LISTED = 0.25


def _first_reads(paths: list[Path]) -> pa.ChunkedArray:
    chunks: list[pa.Array] = []
    for block in (block for path in paths for block in read_reads(path, _BLOCK)):
        chunks += block["calls"].chunks
        if sum(map(len, chunks)) >= _FIRST_READS:
            break
    return pa.chunked_array(chunks, pa.large_binary())[:_FIRST_READS]


def inspect(
    reads: list[Path], kit: str, out: Path, barcode_list: Path | None = None, cells: Path | None = None
) -> None:
    """Find the kit from the first reads, and hold the other files and the barcode lists against it."""
    calls = _first_reads(reads)
    if not len(calls):
        raise InputError(f"{reads[0]} holds no reads. Give the sample's files of reads.")
    layout = detect_layout(calls, kit, str(reads[0]))
    for path in reads[1 :: len(reads) // _FILES_CHECKED + 1]:
        later = _first_reads([path])[: 3 * _ENOUGH]
        if len(later) >= _ENOUGH and (other := detect_layout(later, kit, str(path))) != layout:
            raise InputError(
                f"{path} looks like kit {other.name}, but {reads[0]} like {layout.name}. Make them separate samples."
            )
    segments = segment_reads(calls, layout)
    clean = column(segments, "clean_barcode")
    clean = clean[clean >= 0]
    out.mkdir(parents=True, exist_ok=True)
    for name, source in ("barcode_list", barcode_list), ("cells", cells):
        if source:
            words = read_barcodes(source, layout.barcode_length)
            found = np.count_nonzero(np.isin(clean, words))
            if name == "barcode_list" and len(clean) >= _ENOUGH and found < _LEAST_LISTED * len(clean):
                raise InputError(
                    f"{source} has only {found} of the first {len(clean)} well-read barcodes of {reads[0]}. "
                    f"Give the list for kit {layout.name}, or none."
                )
            np.save(out / f"{name}.npy", words)
    write_table(out / "probe.arrow", segments.filter(column(segments, "fate") == PENDING).select(["calls"]))
    (out / "layout.json").write_text(layout.model_dump_json())


def read_layout(library: Path) -> Layout:
    return Layout.model_validate_json((library / "layout.json").read_bytes())


def read_probe(library: Path) -> Ragged:
    """The first cDNAs."""
    return Ragged.from_arrow(read_table(library / "probe.arrow")["calls"])


def read_list(library: Path, name: str) -> np.ndarray | None:
    path = library / f"{name}.npy"
    return np.load(path) if path.exists() else None
