"""Alignments that came with the reads, from any spliced aligner."""

import numpy as np
import polars as pl
import pyarrow as pa

from isoweave.align.cigar import (
    CLIP,
    DELETION,
    INSERTION,
    INTRON,
    MATCH,
    PLACEMENTS,
    UNIQUE,
    in_genome,
    in_read,
    parse_all,
)
from isoweave.jit import kernel
from isoweave.ragged import Ragged
from isoweave.reference.agreement import reconcile_names
from isoweave.reference.genome import code_at, mirror_of
from isoweave.reference.index import Index
from isoweave.tables import column

_LEAST_IDENTITY = 0.7  # an alignment to another assembly has 0.25


@kernel
def identity(reads: Ragged, rows: np.ndarray, starts: np.ndarray, cigars: Ragged, genome: np.ndarray) -> np.ndarray:
    """The share of each alignment's paired bases that agree; 0 if its CIGAR is not of that read's length."""
    shares = np.zeros(len(rows))
    for i, row in enumerate(rows):
        place, position, same, paired = reads.offsets[row], starts[i], 0, 1
        for operation in cigars.values[cigars.offsets[i] : cigars.offsets[i + 1]]:
            kind, length = operation & 15, operation >> 4
            if kind == MATCH and place + length <= reads.offsets[row + 1] and position + length <= mirror_of(genome):
                for j in range(length):
                    same += reads.values[place + j] & 3 == code_at(genome, position + j)
                paired += length
            place += length * in_read(kind)
            position += length * in_genome(kind)
        shares[i] = same / paired * (place == reads.offsets[row + 1])
    return shares


def given_placements(cdnas: pa.Table, index: Index) -> pa.Table:
    """The placements of the cDNAs that came aligned, turned with them if they were `flipped`.

    One that does not fit this genome is left out, so that its read is aligned anew.
    """
    rows = np.flatnonzero(cdnas["cigar"].is_valid()) if "cigar" in cdnas.column_names else np.empty(0, np.int64)
    if not len(rows):
        return PLACEMENTS.empty_table()
    own, contigs = cdnas.drop_columns("calls").take(rows), index.contigs
    names = pl.Series(own["contig"])
    names = names.replace(reconcile_names(names.unique(), contigs.names))
    contig = names.replace_strict(contigs.names, range(len(contigs.names)), default=-1).to_numpy()
    minus = column(own, "reverse") != column(own, "flipped")
    cigars = parse_all(Ragged.from_arrow(own["cigar"]), minus)

    def bases(*left_out: int) -> np.ndarray:
        return np.bincount(
            cigars.owners(), (cigars.values >> 4) * ~np.isin(cigars.values & 15, left_out), len(rows)
        ).astype(np.int64)

    start = column(own, "position")
    end = start + bases(INSERTION, CLIP)
    inside = (contig >= 0) & (end <= contigs.lengths[contig])
    start = np.where(inside, contigs.stranded(contig, start, end, minus)[0], 0)
    mapq = np.full(len(rows), UNIQUE, np.uint8)
    table = pa.table([rows, start, cigars.to_list(), bases(DELETION, INTRON, CLIP), mapq], schema=PLACEMENTS)
    return table.filter(
        inside & (identity(Ragged.from_arrow(cdnas["calls"]), rows, start, cigars, index.genome) >= _LEAST_IDENTITY)
    )
