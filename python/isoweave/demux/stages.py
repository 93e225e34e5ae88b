"""The stages from raw reads to cDNAs with their droplets.

A chunk keeps its file name through the stages, and names sort in the order of the reads. A cDNA's number is its place
in that order, and a shard is a range of the sorted barcodes. So gathered tables do not depend on the cuts.
"""

import functools
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from isoweave.demux.arrays import ARRAY_COLUMNS
from isoweave.demux.barcodes import AMBIGUOUS, Corrector, build_corrector, correct_barcodes
from isoweave.demux.cells import BULK_BINS, Droplets, bulk_droplets, call_droplets, look_up, tagged_droplets
from isoweave.demux.library import read_given, read_layout, read_library
from isoweave.errors import EmptySample, InputError, reconcile
from isoweave.fates import PENDING, Fate
from isoweave.formats.reads import read_reads
from isoweave.ragged import Ragged, run_offsets
from isoweave.tables import column, files_in, gather, notes, read_table, with_columns, write_table

MOST_CDNAS = 2**31 - 1
_MOST_SHARDS = 1024


def split(reads: Path, number: int, chunk_mb: float, chunks: Path) -> None:
    """Cut the sample's file of reads with this number into chunks."""
    chunks.mkdir(parents=True, exist_ok=True)

    def write(piece: int, table: pa.Table) -> None:
        path = chunks / f"{number:06}-{piece:07}.arrow"
        write_table(path.with_suffix(".new"), table)
        path.with_suffix(".new").replace(path)  # so that it can be taken up at once

    with ThreadPoolExecutor(1) as writer:  # unpacking is what cannot be shared out, so it waits for nothing
        written = writer.submit(lambda: None)
        for piece, table in enumerate(read_reads(reads, int(chunk_mb * 1e6))):
            written.result()
            written = writer.submit(write, piece, table)
        written.result()


def segment(chunk: Path, library: Path, segments: Path, tallies: Path) -> None:
    """Find the cDNAs of a chunk, and count its cleanly read barcodes."""
    reads = read_table(chunk)
    cdnas = read_library(library).find_cdnas(reads)
    reconcile("Reads", given=len(reads), segmented=len(run_offsets(column(cdnas, "row"))) - 1)
    words, counts = np.unique(column(cdnas, "clean_barcode"), return_counts=True)
    lengths = Ragged.from_arrow(reads["calls"]).lengths().astype(np.int32)[column(cdnas, "row")]
    write_table(segments / chunk.name, with_columns(cdnas, read=reads["read"].take(cdnas["row"]), read_length=lengths))
    tally = pa.table({"barcode": words, "count": counts}).filter(words >= 0)
    write_table(tallies / chunk.name, tally, reads=len(reads), cdnas=len(cdnas))


def _total_tally(paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    words, counts = np.empty((2, 0), np.int64)
    for first in range(0, len(paths), 256):  # most barcodes recur, so the sum stays far smaller than its parts
        more = gather(paths[first : first + 256])
        words, which = np.unique(np.append(words, column(more, "barcode")), return_inverse=True)
        counts = np.bincount(which, np.append(counts, column(more, "count"))).astype(np.int64)
    return words, counts


def _find_droplets(tallies: list[Path], folder: Path) -> Droplets:
    """Spots stand in for the lists: all of them can occur, and those in the tissue are the cells."""
    library, spots = read_library(folder), read_given(folder, "positions")
    if not library.layout.barcode_length:
        return bulk_droplets()
    tables = (
        read_given(folder, "barcode_list") or spots,
        read_given(folder, "cells") or (spots and spots.filter(spots["in_tissue"])),
    )
    listed, cells = (None if table is None else np.sort(column(table, "barcode")) for table in tables)
    words, counts = _total_tally(tallies)
    if library.layout.bare:
        droplets = tagged_droplets(words, counts, cells)
    else:
        droplets = call_droplets(words, counts, library.layout.barcode_length, listed, cells)
    if cells is not None and len(words) and not droplets.counts[droplets.is_cell].any():
        raise InputError(
            f"Sample {library.sample}: none of the {len(cells)} barcodes given as cells is in the reads. "
            "Give the cells or positions of this sample, or none."
        )
    if not droplets.counts[droplets.is_cell].any():
        raise EmptySample(f"Sample {library.sample}: too few barcodes are read well to find a cell. Give more reads.")
    groups = read_given(folder, "groups")
    if groups is not None and not np.isin(column(groups, "barcode"), droplets.barcodes[droplets.is_cell]).any():
        raise InputError(
            f"Sample {library.sample}: none of the {len(groups)} barcodes that were given a group is a cell. "
            "Give the groups of this sample, or none."
        )
    return droplets


def _count_shards(cdnas: int) -> int:
    """Each chunk has a part for each shard, so shards grow with a large sample, or the parts would be mere handfuls."""
    small, large = (-(-cdnas // size) for size in (40_000, 200_000))
    shards = min(small, max(128, large), _MOST_SHARDS)
    return shards + -shards % 4 * (shards > 4)  # so that few workers finish together


def call_cells(tallies: Path, library: Path, shards: int, out: Path) -> int:
    """List the droplets, say which are cells, and give each a shard. With `shards` 0, their number follows the data."""
    paths = files_in(tallies)
    sizes = [notes(read_table(path)) for path in paths]
    firsts = np.cumsum([0, *(size["cdnas"] for size in sizes)]).tolist()
    if firsts[-1] > MOST_CDNAS:
        raise InputError(
            f"Sample {read_library(library).sample} has over 2.1 billion cDNAs, the limit. Use fewer reads."
        )
    droplets = _find_droplets(paths, library)
    shards = shards or _count_shards(firsts[-1])
    before = np.cumsum(droplets.counts) - droplets.counts
    table = {"barcode": droplets.barcodes, "count": droplets.counts, "is_cell": droplets.is_cell}
    write_table(
        out,
        pa.table(table | {"shard": before * shards // (droplets.counts.sum() + 1)}),
        unseen=droplets.unseen,
        method=droplets.method,
        shards=shards,
        reads=sum(size["reads"] for size in sizes),
        cdnas=firsts[-1],
        first_cdna={path.name: first for path, first in zip(paths, firsts, strict=False)},
    )
    return shards


@functools.lru_cache(maxsize=1)
def _corrector(library: Path, droplets: Path, _modified: int) -> Corrector:
    """A worker holds many chunks against one list, which may have a million droplets."""
    listed = read_table(droplets)
    barcodes, counts, is_cell = (column(listed, name) for name in ("barcode", "count", "is_cell"))
    return build_corrector(read_layout(library), barcodes, counts, is_cell, notes(listed)["unseen"])


def _unique_names(cdnas: pa.Table) -> pa.ChunkedArray:
    """The second cDNA of read `x` is `x_2`."""
    reads = Ragged(np.empty(0), run_offsets(column(cdnas, "row")))
    ordinal = np.arange(len(cdnas)) - reads.offsets[reads.owners()] + 1
    suffix = pa.array(ordinal, mask=ordinal == 1).cast(pa.large_string())
    return pc.binary_join_element_wise(cdnas["read"], suffix, pa.scalar("_", pa.large_string()), null_handling="skip")


def assign_droplets(chunk: Path, library: Path, droplets: Path) -> pa.Table:
    """A chunk of segments, each with its number (`cdna`), `name` and `droplet` (-1 unless its fate is pending)."""
    cdnas, listed, layout = read_table(chunk), read_table(droplets), read_layout(library)
    numbers, fate = notes(listed)["first_cdna"][chunk.name] + np.arange(len(cdnas)), column(cdnas, "fate")
    rows, umis = np.flatnonzero(fate == PENDING), Ragged.from_arrow(cdnas["umi"]).to_rows().copy()
    if not layout.barcode_length:
        found = numbers[rows] * BULK_BINS // notes(listed)["cdnas"]
    else:
        found = look_up(column(cdnas, "clean_barcode")[rows], column(listed, "barcode"))
    if layout.barcode_length and not layout.bare:
        corrector, own = _corrector(library, droplets, droplets.stat().st_mtime_ns), umis[rows]
        found = correct_barcodes(Ragged.from_arrow(cdnas["tag"].take(rows)), found, own, corrector)
        umis[rows] = own
    fate[rows[found < 0]] = Fate.BARCODE_UNKNOWN
    fate[rows[found == AMBIGUOUS]] = Fate.BARCODE_AMBIGUOUS
    droplet = np.full(len(cdnas), -1, np.int32)
    droplet[rows] = np.maximum(found, -1)
    return with_columns(
        cdnas,
        cdna=numbers,
        name=_unique_names(cdnas),
        fate=fate,
        droplet=droplet,
        umi=Ragged.from_rows(umis).to_binary(),
    )


def write_ledger(path: Path, cdnas: pa.Table, *more: str) -> None:
    """What is kept of every cDNA until the table of reads is written."""
    wanted = "read", "read_length", "row", "start", "end", "fate", "droplet", *ARRAY_COLUMNS, *more
    write_table(path, cdnas.select([name for name in wanted if name in cdnas.column_names]))
