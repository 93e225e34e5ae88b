"""The stages from raw reads to cDNAs with barcodes, grouped in shards of droplets.

A chunk keeps its file name through the stages, and names sort in the order of the reads. A cDNA's number is its place
in that order, and a shard is a range of the sorted barcodes. So gathered tables do not depend on the cuts.
"""

import functools
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from isoweave.demux.barcodes import AMBIGUOUS, Corrector, build_corrector, correct_barcodes
from isoweave.demux.cells import call_droplets
from isoweave.demux.library import read_layout, read_list
from isoweave.demux.segment import segment_reads
from isoweave.errors import InputError, reconcile
from isoweave.fates import PENDING, Fate
from isoweave.formats.reads import read_reads
from isoweave.ragged import Ragged, run_offsets
from isoweave.tables import column, files_in, gather, notes, read_table, write_parts, write_table

MOST_CDNAS = 2**31 - 1
_MOST_SHARDS = 1024


def split(reads: Path, number: int, chunk_mb: float, chunks: Path) -> None:
    """Cut the sample's file of reads with this number into chunks."""
    chunks.mkdir(parents=True, exist_ok=True)
    for piece, table in enumerate(read_reads(reads, int(chunk_mb * 1e6))):
        write_table(chunks / f"{number:06}-{piece:07}.arrow", table)


def segment(chunk: Path, library: Path, segments: Path, tallies: Path) -> None:
    """Find the cDNAs of a chunk, and count its cleanly read barcodes."""
    reads = read_table(chunk)
    cdnas = segment_reads(reads["calls"], read_layout(library))
    reconcile("Reads", given=len(reads), segmented=len(run_offsets(column(cdnas, "row"))) - 1)
    words, counts = np.unique(column(cdnas, "clean_barcode"), return_counts=True)
    write_table(segments / chunk.name, cdnas.append_column("read", reads["read"].take(cdnas["row"])))
    tally = pa.table({"barcode": words, "count": counts}).filter(words >= 0)
    write_table(tallies / chunk.name, tally, reads=len(reads), cdnas=len(cdnas))


def _total_tally(paths: list[Path]) -> tuple[np.ndarray, np.ndarray]:
    words, counts = np.empty((2, 0), np.int64)
    for first in range(0, len(paths), 256):  # most barcodes recur, so the sum stays far smaller than its parts
        more = gather(paths[first : first + 256])
        words, which = np.unique(np.append(words, column(more, "barcode")), return_inverse=True)
        counts = np.bincount(which, np.append(counts, column(more, "count"))).astype(np.int64)
    return words, counts


def call_cells(tallies: Path, library: Path, sample: str, shards: int, out: Path, shard_size: int = 40_000) -> int:
    """List the droplets, say which are cells, and give each a shard. With `shards` 0, one has `shard_size` cDNAs."""
    paths = files_in(tallies)
    sizes = [notes(read_table(path)) for path in paths]
    firsts = np.cumsum([0, *(size["cdnas"] for size in sizes)]).tolist()
    if firsts[-1] > MOST_CDNAS:
        raise InputError(f"Sample {sample} has over 2.1 billion cDNAs, which is isoweave's limit. Use fewer reads.")
    words, counts = _total_tally(paths)
    known = read_list(library, "cells")
    droplets = call_droplets(
        words, counts, read_layout(library).barcode_length, read_list(library, "barcode_list"), known
    )
    if not droplets.counts[droplets.is_cell].sum():
        raise InputError(
            f"Sample {sample}: no barcode is read well more than once, so no cell can be found. Give more reads, or "
            "name the cells."
            if known is None
            else f"Sample {sample}: none of the {len(known)} barcodes given as cells is in the reads. "
            "Give the cells of this sample, or none."
        )
    shards = shards or min(_MOST_SHARDS, -(-firsts[-1] // shard_size))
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


def _unique_names(cdnas: pa.Table) -> pa.ChunkedArray:
    """The second cDNA of read `x` is `x_2`."""
    reads = Ragged(np.empty(0), run_offsets(column(cdnas, "row")))
    ordinal = np.arange(len(cdnas)) - reads.offsets[reads.owners()] + 1
    suffix = pa.array(ordinal, mask=ordinal == 1).cast(pa.large_string())
    return pc.binary_join_element_wise(cdnas["read"], suffix, pa.scalar("_", pa.large_string()), null_handling="skip")


@functools.lru_cache(maxsize=1)
def _corrector(library: Path, droplets: Path, _modified: int) -> Corrector:
    """A worker routes many chunks against one list, which may have a million droplets."""
    listed = read_table(droplets)
    barcodes, counts, is_cell = (column(listed, name) for name in ("barcode", "count", "is_cell"))
    return build_corrector(read_layout(library), barcodes, counts, is_cell, notes(listed)["unseen"])


def route(chunk: Path, library: Path, droplets: Path, routed: Path, ledgers: Path) -> None:
    """Correct the barcodes of a chunk's cDNAs. Write a part for each shard, and a ledger of every cDNA."""
    cdnas, listed = read_table(chunk), read_table(droplets)
    facts, fate = notes(listed), column(cdnas, "fate")
    numbers = facts["first_cdna"][chunk.name] + np.arange(len(cdnas))
    rows = np.flatnonzero(fate == PENDING)
    tags, clean = Ragged.from_arrow(cdnas["tag"].take(rows)), column(cdnas, "clean_barcode")[rows]
    found = correct_barcodes(tags, clean, _corrector(library, droplets, droplets.stat().st_mtime_ns))
    fate[rows[found.droplet < 0]] = Fate.BARCODE_UNKNOWN
    fate[rows[found.droplet == AMBIGUOUS]] = Fate.BARCODE_AMBIGUOUS
    droplet = np.full(len(cdnas), -1, np.int32)
    droplet[rows] = np.maximum(found.droplet, -1)
    ledger = {name: cdnas[name] for name in ("read", "row", "start", "end")} | {"fate": fate, "droplet": droplet}
    write_table(ledgers / chunk.name, pa.table(ledger))

    order = np.flatnonzero(found.droplet >= 0)
    order = order[np.argsort(found.droplet[order], kind="stable")]
    rows = rows[order]
    table = pa.table(
        {
            "cdna": numbers[rows],
            "droplet": found.droplet[order],
            "raw_barcode": found.raw_barcode[order],
            "umi": Ragged.from_rows(found.umi[order]).to_binary(),
            "complete": cdnas["complete"].take(rows),
            "name": _unique_names(cdnas).take(rows),
            "calls": cdnas["calls"].take(rows),
        }
    )
    edges = np.searchsorted(column(listed, "shard")[found.droplet[order]], np.arange(facts["shards"] + 1))
    write_parts(routed / chunk.name, table.schema, (table[first:last] for first, last in pairwise(edges)))
