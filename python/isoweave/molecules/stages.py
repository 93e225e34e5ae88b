"""The stages from a shard's cDNAs to molecules, and to the corrections that all shards agree on."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from isoweave.align.annotated import LONGEST_CLIP, calibrate
from isoweave.align.cigar import blocks_of, clipped
from isoweave.align.strands import orient
from isoweave.align.tiers import place_reads
from isoweave.demux.layout import Layout
from isoweave.demux.library import read_given, read_layout
from isoweave.dna import to_words
from isoweave.errors import reconcile
from isoweave.fates import PENDING, Fate
from isoweave.graphs import joined_by_rows
from isoweave.molecules.consensus import vote
from isoweave.molecules.misalignment import SEEN, attribute, find_corrections
from isoweave.molecules.umis import Tagged, cluster_umis
from isoweave.ragged import Ragged, expand, run_offsets
from isoweave.reference.index import Index
from isoweave.reference.regions import regions_of
from isoweave.tables import between, column, files_in, gather, numbered, read_table, write_table

_BLOCK_MARGIN = 4_000_000  # bases: more than a run of two introns spans


class _Aligned(NamedTuple):
    """A shard's aligned reads. A read has one placement, or several that tie."""

    rows: np.ndarray  # of each read, among the shard's cDNAs
    offsets: np.ndarray  # of each read's placements
    placements: pa.Table
    blocks: Ragged  # of each placement, as are the next two
    regions: np.ndarray
    seen: np.ndarray  # whether the 5' and the 3' end are the cDNA's own


def _describe(cdnas: pa.Table, placements: pa.Table, index: Index, layout: Layout) -> _Aligned:
    row, cigars = column(placements, "row"), Ragged.from_arrow(placements["cigar"])
    offsets, blocks = run_offsets(row), blocks_of(column(placements, "start"), cigars)
    seen = np.column_stack([clipped(cigars.firsts()), clipped(cigars.lasts())]) <= LONGEST_CLIP
    seen[:, 1] |= layout.bare  # its poly(A) tail is still on
    seen &= np.column_stack([column(cdnas, "start_seen"), column(cdnas, "end_seen")])[row]
    return _Aligned(row[offsets[:-1]], offsets, placements, blocks, regions_of(blocks, index.models.loci), seen)


def _umis(cdnas: pa.Table, layout: Layout) -> np.ndarray:
    return Ragged.from_arrow(cdnas["umi"]).flat().reshape(len(cdnas), layout.umi_length)


def _find_molecules(cdnas: pa.Table, aligned: _Aligned, layout: Layout) -> tuple[Ragged, np.ndarray]:
    """The reads of each molecule, best first, and its UMI. Molecules are in the order of droplet and first cDNA."""
    if not layout.umi_length:  # each read is a molecule, and its number stands in for the UMI
        return Ragged.from_rows(np.arange(len(aligned.rows))[:, None]), column(cdnas, "cdna")[aligned.rows]
    first, droplet = aligned.offsets[:-1], column(cdnas, "droplet").astype(np.int64)
    # Loci that a read cannot tell apart are one group in that droplet, or its copies might be counted in each.
    keys, nodes = np.unique(droplet[column(aligned.placements, "row")] << 32 | aligned.regions, return_inverse=True)
    groups = joined_by_rows(Ragged(nodes, aligned.offsets), len(keys))[nodes[first]]
    ends = np.column_stack([aligned.blocks.firsts(), aligned.blocks.lasts()])[first]
    umis = _umis(cdnas, layout)[aligned.rows]
    reads = Tagged(droplet[aligned.rows], groups.astype(np.int64), umis, ends, aligned.seen[first])
    ranked = np.argsort(-column(aligned.placements, "score")[first], kind="stable")
    member, umis = cluster_umis(Tagged(*(field[ranked] for field in reads)))
    earliest = np.full(len(umis), len(ranked))
    np.minimum.at(earliest, member, ranked)
    order = np.lexsort((earliest, droplet[aligned.rows[earliest]]))
    member = np.argsort(order)[member]
    return Ragged.from_lengths(ranked[np.argsort(member, kind="stable")], np.bincount(member)), umis[order]


def _bam_rows(cdnas: pa.Table, aligned: _Aligned, reads: np.ndarray, molecules: np.ndarray, places: Ragged) -> pa.Table:
    """For each of these reads and each place of its molecule, the read's nearest placement."""
    options = expand(places.offsets, molecules)
    pairs = expand(aligned.offsets, reads[options.owners()])
    starts = aligned.blocks.firsts()
    distances = abs(starts[pairs.values] - starts[places.values[options.values]][pairs.owners()])
    nearest = pairs.values[np.lexsort((distances, pairs.owners()))[pairs.offsets[:-1]]]
    table = {"placement": nearest, "place": options.values, "molecule": molecules[options.owners()]}
    return pa.table(table | {"row": aligned.rows[reads[options.owners()]]})


def _write_alignments(
    path: Path, cdnas: pa.Table, aligned: _Aligned, rows: pa.Table, index: Index, layout: Layout
) -> None:
    """In the order of the forward strand, so that a piece of the BAM file is a slice."""
    placement = column(rows, "placement")
    start, end = aligned.blocks.firsts()[placement], aligned.blocks.lasts()[placement]
    forward = np.minimum(start, index.contigs.mirror - end)
    order = np.argsort(forward, kind="stable")
    rows, placements = rows.take(order), aligned.placements.take(placement[order])
    own = cdnas.select(["cdna", "name", "raw_barcode", "calls"]).take(rows["row"])
    table = {name: source[name] for source in (rows.select(["place", "molecule"]), own) for name in source.column_names}
    table |= {name: placements[name] for name in ("start", "cigar", "mapq")}
    raw_umi = to_words(_umis(cdnas, layout))[column(rows, "row")]
    write_table(path, pa.table(table | {"forward": forward[order], "end": end[order], "raw_umi": raw_umi}))


def collapse(routed: Path, shard: int, index: Path, library: Path, bam: str, out: Path) -> None:
    """Align one shard's cDNAs and collapse them into molecules.

    Writes to four folders in `out`: `molecules` (a row for each *place* where one fits), `members` (each cDNA's
    molecule), `attributions` and `alignments` (what the BAM file will need).
    """
    reference, layout = Index(index), read_layout(library)
    cdnas, probe = (
        orient(table, reference)
        for table in (gather(files_in(routed), shard).combine_chunks(), read_given(library, "probe"))
    )
    tolerance = calibrate(Ragged.from_arrow(probe["calls"]), reference)
    placements, failed, tiers = place_reads(cdnas, reference, tolerance, layout.sense)
    aligned = _describe(cdnas, placements, reference, layout)
    molecules, umis = _find_molecules(cdnas, aligned, layout)
    reconcile("Aligned reads", aligned=len(aligned.rows), in_molecules=len(molecules.values))
    first = aligned.offsets[:-1]
    consensus = vote(molecules, column(placements, "score")[first], aligned.offsets, aligned.blocks)
    places = expand(aligned.offsets, consensus.read)
    owner = places.owners()
    table = {
        "molecule": owner,
        "droplet": column(cdnas, "droplet")[aligned.rows[consensus.read]][owner],
        "umi": umis[owner],
        "reads": molecules.lengths()[owner],
        "agreeing": consensus.agreeing[owner],
        "start_seen": aligned.seen[places.values, 0],
        "end_seen": aligned.seen[places.values, 1],
        "blocks": aligned.blocks.to_list().take(places.values),
    }
    write_table(numbered(out / "molecules", shard), pa.table(table))

    member, fate = np.full(len(cdnas), -1, np.int32), np.full(len(cdnas), Fate.UNALIGNED, np.uint8)
    member[aligned.rows[molecules.values]] = molecules.owners()
    fate[failed], fate[aligned.rows] = Fate.ALIGNER_FAILED, PENDING
    members = pa.table({"cdna": cdnas["cdna"], "molecule": member, "fate": fate})
    write_table(numbered(out / "members", shard), members, **tiers)

    attributions = attribute(aligned.blocks, first[consensus.read], consensus.agreeing, first[consensus.outvoted])
    write_table(numbered(out / "attributions", shard), attributions.to_arrow())

    if bam != "none":
        reads, owners = (
            (molecules.values, molecules.owners()) if bam == "reads" else (consensus.read, np.arange(len(umis)))
        )
        rows = _bam_rows(cdnas, aligned, reads, owners, places)
        _write_alignments(numbered(out / "alignments", shard), cdnas, aligned, rows, reference, layout)


def correct(attributions: Path, block: int, blocks: int, index: Path, corrections: Path) -> None:
    """Find the misalignments in one block of genes. `attributions` has a folder of tables for each sample."""
    reference = Index(index)
    starts = reference.models.loci[::2]
    low, high = [0, *starts[np.arange(1, blocks) * len(starts) // blocks], reference.contigs.mirror][block : block + 2]
    parts = (
        between(read_table(path), SEEN[0], low - _BLOCK_MARGIN, high + _BLOCK_MARGIN)
        for sample in attributions.iterdir()
        for path in files_in(sample)
    )
    found = find_corrections(pl.DataFrame(pa.concat_tables(parts)))
    write_table(numbered(corrections, block), between(found.to_arrow(), SEEN[0], low, high))
