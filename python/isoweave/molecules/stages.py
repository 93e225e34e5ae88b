"""The stage from a shard's cDNAs to molecules."""

import functools
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from isoweave.align.annotated import calibrate
from isoweave.align.cigar import blocks_of, clipped
from isoweave.align.fits import LONGEST_CLIP, Tolerance
from isoweave.align.strands import orient
from isoweave.align.tiers import place_reads
from isoweave.demux.layout import Layout
from isoweave.demux.library import read_given, read_library
from isoweave.dna import scramble_all, to_words
from isoweave.errors import reconcile
from isoweave.fates import PENDING, Fate
from isoweave.graphs import joined_by_rows
from isoweave.molecules.chimeras import CHIMERAS, vote_on_joins
from isoweave.molecules.consensus import Consensus, vote
from isoweave.molecules.evidence import clean_junctions, tally_chains, tally_junctions, tally_structures
from isoweave.molecules.misalignment import TRUSTED, attribute
from isoweave.molecules.umis import Tagged, cluster_umis
from isoweave.ragged import Ragged, expand, frozen, run_offsets
from isoweave.reference.blocks import lengths_of, overlap_runs
from isoweave.reference.genome import POSITION_BITS
from isoweave.reference.index import Index
from isoweave.reference.regions import regions_of
from isoweave.tables import column, files_in, gather, numbered, numbered_folder, with_columns, write_table

_UNSEARCHED = 80  # bases at a read's end that need no aligning if nothing new is sought. Most are a garbled adapter.


class _Aligned(NamedTuple):
    """A shard's aligned reads. A read has one placement, or several that tie."""

    rows: np.ndarray  # of each read, among the shard's cDNAs
    offsets: np.ndarray  # of each read's placements
    placements: pa.Table
    blocks: Ragged  # of each placement, as are the next two
    regions: np.ndarray
    seen: np.ndarray  # whether the 5' and the 3' end are the cDNA's own


def _seen(cdnas: pa.Table, rows: np.ndarray, before: np.ndarray, after: np.ndarray, layout: Layout) -> np.ndarray:
    """For alignments of these cDNAs that leave so many bases at each end."""
    seen = np.column_stack([before, after]) <= LONGEST_CLIP
    seen[:, 1] |= layout.bare  # its poly(A) tail is still on
    return seen & np.column_stack([column(cdnas, "start_seen"), column(cdnas, "end_seen")])[rows]


def _regions(blocks: Ragged, droplets: np.ndarray, loci: np.ndarray) -> np.ndarray:
    """Between loci, each run of one droplet's overlapping alignments is a region of its own."""
    regions = regions_of(blocks, loci)
    rows = np.flatnonzero(regions % 2 == 0)
    starts, ends = (
        droplets[rows].astype(np.int64) << POSITION_BITS | side[rows] for side in (blocks.firsts(), blocks.lasts())
    )
    regions[rows] = len(loci) + 1 + overlap_runs(starts, ends + 1)
    return regions


def _describe(cdnas: pa.Table, placements: pa.Table, index: Index, layout: Layout) -> _Aligned:
    row, cigars = column(placements, "row"), Ragged.from_arrow(placements["cigar"])
    offsets, blocks = run_offsets(row), blocks_of(column(placements, "start"), cigars)
    blocks = Ragged(*map(frozen, blocks))
    seen = _seen(cdnas, row, clipped(cigars.firsts()), clipped(cigars.lasts()), layout)
    regions = _regions(blocks, column(cdnas, "droplet")[row], index.models.loci)
    return _Aligned(row[offsets[:-1]], offsets, placements, blocks, regions, seen)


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


def _write_evidence(
    folder: Path, cdnas: pa.Table, aligned: _Aligned, consensus: Consensus, index: Index, sample: str, new: bool
) -> None:
    """A molecule that fits several places is no evidence for any."""
    first, alone = aligned.offsets[:-1], np.diff(aligned.offsets)[consensus.read] == 1
    chosen = first[consensus.read[alone]]
    own, blocks = aligned.placements.take(chosen), aligned.blocks.take(chosen)
    reads, cigars = Ragged.from_arrow(cdnas["calls"]), Ragged.from_arrow(own["cigar"])
    clean = clean_junctions(reads, column(own, "row"), column(own, "start"), cigars, index.genome)
    facts = {"start_seen": aligned.seen[chosen, 0], "end_seen": aligned.seen[chosen, 1]}
    tables = {
        "attributions": attribute(aligned.blocks, first[consensus.read], consensus.agreeing, first[consensus.outvoted]),
        "junctions": tally_junctions(blocks, clean),
    }
    if new:
        facts["trusted"] = consensus.agreeing[alone] >= TRUSTED
        tables |= {"chains": tally_chains(blocks), "structures": tally_structures(blocks, facts, index)}
    totals = {"molecules": len(chosen), "bases": int(lengths_of(blocks).sum())}
    totals |= {"introns": len(clean), "clean": int(clean.sum())}
    for name, table in tables.items():
        write_table(folder / f"{name}.arrow", table.to_arrow(), sample=sample, totals=totals)


def _chimeras(cdnas: pa.Table, joins: pa.Table, aligned: _Aligned, molecules: Ragged, layout: Layout) -> pa.Table:
    reads = np.searchsorted(aligned.rows, column(joins, "row"))
    joins = vote_on_joins(joins, reads, molecules, aligned.blocks.take(aligned.offsets[:-1]))
    seen = _seen(cdnas, column(joins, "row"), column(joins, "before"), column(joins, "after"), layout)
    return with_columns(joins, start_seen=seen[:, 0], end_seen=seen[:, 1]).select(CHIMERAS.names)


@functools.lru_cache(maxsize=1)
def _tolerance(library: Path, index: Path, _modified: int) -> Tolerance:
    """A worker has many shards of one sample."""
    reference = Index(index)
    return calibrate(Ragged.from_arrow(orient(read_given(library, "probe"), reference)["calls"]), reference)


def collapse(routed: Path, shard: int, index: Path, library: Path, bam: str, new: bool, out: Path) -> None:
    """Align one shard's cDNAs and collapse them into molecules.

    Writes to five folders in `out`: `molecules` (a row for each *place* where one fits), `members` (each cDNA's
    molecule), `evidence`, `chimeras` (a row for each join) and `alignments` (what the BAM file will need).
    Without `new`, nothing is kept for the search for isoforms and fusions.
    """
    reference, sample = Index(index), read_library(library)
    layout = sample.layout
    cdnas = orient(gather(files_in(routed), shard).combine_chunks(), reference)
    tolerance = _tolerance(library, index, library.stat().st_mtime_ns)
    tolerance = tolerance if new else tolerance._replace(clip=_UNSEARCHED)
    tags = scramble_all(to_words(_umis(cdnas, layout))) ^ column(cdnas, "droplet") if layout.umi_length else None
    placements, joins, failed, tiers = place_reads(cdnas, reference, tolerance, layout.sense, new, tags)
    aligned = _describe(cdnas, placements, reference, layout)
    molecules, umis = _find_molecules(cdnas, aligned, layout)
    reconcile("Aligned reads", aligned=len(aligned.rows), in_molecules=len(molecules.values))
    consensus = vote(molecules, column(placements, "score")[aligned.offsets[:-1]], aligned.offsets, aligned.blocks)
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

    _write_evidence(numbered_folder(out / "evidence", shard), cdnas, aligned, consensus, reference, sample.sample, new)
    chimeras = _chimeras(cdnas, joins, aligned, molecules, layout)
    write_table(numbered(out / "chimeras", shard), chimeras, sample=sample.sample, molecules=len(umis))

    if bam != "none":
        reads, owners = (
            (molecules.values, molecules.owners()) if bam == "reads" else (consensus.read, np.arange(len(umis)))
        )
        rows = _bam_rows(cdnas, aligned, reads, owners, places)
        _write_alignments(numbered(out / "alignments", shard), cdnas, aligned, rows, reference, layout)
