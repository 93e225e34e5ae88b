"""The stage that sorts a chunk's cDNAs into shards, each of which holds all copies of its molecules."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from isoweave.align.strands import neighbourhoods
from isoweave.demux.cells import BULK_BINS
from isoweave.demux.library import read_layout
from isoweave.demux.stages import assign_droplets, write_ledger
from isoweave.formats.reads import ALIGNMENT_COLUMNS
from isoweave.ragged import Ragged
from isoweave.reference.index import Index
from isoweave.tables import column, notes, read_table, with_columns, write_parts

_KEPT = "cdna", "droplet", "raw_barcode", "umi", "start_seen", "end_seen", "oriented", "name", "calls"


def route(chunk: Path, library: Path, droplets: Path, routed: Path, ledgers: Path, index: Path | None = None) -> None:
    """Correct the barcodes of a chunk's cDNAs. Write a part for each shard, and a ledger of every cDNA.

    Only a bulk sample with UMIs needs the index: its reads are dealt out by locus.
    """
    cdnas, listed, layout = assign_droplets(chunk, library, droplets), read_table(droplets), read_layout(library)
    write_ledger(ledgers / chunk.name, cdnas)
    droplet = column(cdnas, "droplet")
    if index and layout.umi_length and not layout.barcode_length:
        loci = neighbourhoods(Ragged.from_arrow(cdnas["calls"]), np.flatnonzero(droplet >= 0), Index(index))
        droplet = np.where(droplet < 0, -1, loci * 2531 % BULK_BINS).astype(np.int32)  # an odd factor spreads them
    rows = np.argsort(droplet, kind="stable")[np.count_nonzero(droplet < 0) :]
    kept = [name for name in _KEPT + ALIGNMENT_COLUMNS if name in cdnas.column_names]
    table = with_columns(cdnas, droplet=pa.array(droplet)).select(kept).take(rows)
    edges = np.searchsorted(column(listed, "shard")[droplet[rows]], np.arange(notes(listed)["shards"] + 1))
    write_parts(routed / chunk.name, table.schema, (table[first:last] for first, last in pairwise(edges)))
