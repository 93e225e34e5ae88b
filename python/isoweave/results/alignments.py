"""`aligned.bam`, written in pieces that each cover a stretch of the genome."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from isoweave.align.cigar import as_text, realign
from isoweave.catalogue.folder import Catalogue
from isoweave.demux.layout import Layout
from isoweave.demux.library import read_layout
from isoweave.dna import spell
from isoweave.errors import reconcile
from isoweave.formats.bam import index_bam, join_pieces, sam_records, spell_tags, write_piece
from isoweave.formats.barcodes import BARCODE_SUFFIX
from isoweave.ragged import Ragged
from isoweave.reference.index import Index
from isoweave.tables import between, column, files_in, read_table, with_columns, with_rows

_RECORDS = 10_000  # turned into text at a time
_REVERSE = 16  # SAM flag
_TIES = 29  # bits of a rank that come from the cDNA's number, which has 31. A position has 34.


def _ranks(alignments: pa.Table) -> np.ndarray:
    """Rising along the file. The many records at one gene's poly(A) site differ in it, and so can be in many pieces."""
    return column(alignments, "forward").astype(np.int64) << _TIES | column(alignments, "cdna") >> 31 - _TIES


def cut_ranks(shards: Iterable[pa.Table], pieces: int, end: int) -> list[int]:
    """The edges of equally full pieces, of positions up to `end`."""
    some = (own.select(["forward", "cdna"]).take(np.arange(0, len(own), len(own) // 2000 + 1)) for own in shards)
    sample = np.sort(np.concatenate([_ranks(own) for own in some]))
    return [0, *sample[np.arange(1, pieces) * len(sample) // pieces].tolist(), end << _TIES]


def ranked_between(alignments: pa.Table, low: int, high: int) -> pa.Table:
    near = between(alignments, "forward", low >> _TIES, (high >> _TIES) + 1)
    ranks = _ranks(near)
    return near.take(np.flatnonzero((low <= ranks) & (ranks < high)))


def _chosen(alignments: pa.Table, verdicts: pa.Table, places: pa.Table, index: Index, corrected: bool) -> pa.Table:
    """One shard's alignments at the places chosen for their molecules, with what those were counted as."""
    own = verdicts.select(["place", "droplet", "umi", "gene", "corrected"]).take(alignments["molecule"])
    kept = np.flatnonzero(column(own, "place") == column(alignments, "place"))
    alignments, own = alignments.take(kept), own.take(kept)  # copies, so that the shard's files need not stay mapped
    rows = np.flatnonzero(column(own, "corrected") & corrected)
    if len(rows):
        calls, cigars, blocks = (
            Ragged.from_arrow(c) for c in (alignments["calls"], alignments["cigar"], places["blocks"])
        )
        place = column(own, "place")
        fixed = [realign(calls.row(row), cigars.row(row), blocks.row(place[row]), index.genome)[0] for row in rows]
        alignments = with_columns(alignments, cigar=with_rows(alignments["cigar"], rows, fixed))
    for name in "droplet", "umi", "gene":
        alignments = alignments.append_column(name, own[name])
    return alignments.select(sorted(alignments.column_names))


def _sam(
    records: pa.Table, index: Index, genes: pl.DataFrame, layout: Layout, barcodes: np.ndarray, qualities: bool
) -> pl.DataFrame:
    contig, start, _, minus = index.contigs.locate(column(records, "start"), column(records, "end"))
    gene = column(records, "gene")
    genes = genes.select(pl.all().gather(pl.Series(gene).replace(-1, None)))
    tags = {
        "CB": spell(barcodes[column(records, "droplet")], layout.barcode_length, BARCODE_SUFFIX),
        "CR": spell(column(records, "raw_barcode"), layout.barcode_length),
        "UB": spell(column(records, "umi"), layout.umi_length),
        "UR": spell(column(records, "raw_umi"), layout.umi_length),
        "GX": genes["gene_id"],
        "GN": genes["gene_name"],
    }
    place = {"flag": minus * _REVERSE, "contig": pl.Series(index.contigs.names).gather(contig), "position": start + 1}
    place |= {
        "mapq": column(records, "mapq"),
        "cigar": pl.Series(as_text(Ragged.from_arrow(records["cigar"]), minus).to_text()),
    }
    # Reads are aligned in the RNA's sense, so the transcript is on the read's own strand.
    return sam_records(
        records,
        place,
        minus,
        qualities,
        pl.concat_str(spell_tags(tags), pl.lit("ts:A:+"), separator="\t", ignore_nulls=True),
    )


def write_bam_piece(
    alignments: Path,
    places: Path,
    counted: Path,
    catalogue: Path,
    index: Path,
    library: Path,
    droplets: Path,
    bam: str,
    piece: int,
    pieces: int,
    out: Path,
) -> None:
    """Write one of so many equally full pieces of a sample's BAM file."""
    reference, shards = Index(index), files_in(alignments)
    low, high = cut_ranks(map(read_table, shards), pieces, reference.contigs.mirror)[piece : piece + 2]
    records = pa.concat_tables(
        _chosen(
            ranked_between(read_table(shard), low, high),
            read_table(judged),
            read_table(own),
            reference,
            bam == "molecules",
        )
        for shard, judged, own in zip(shards, files_in(counted / "verdicts"), files_in(places), strict=True)
    ).combine_chunks()
    order = np.lexsort((column(records, "cdna"), column(records, "forward")))
    layout, barcodes = read_layout(library), column(read_table(droplets), "barcode")
    genes = Catalogue(catalogue).features.genes
    tables = (
        _sam(records.take(order[first : first + _RECORDS]), reference, genes, layout, barcodes, bam == "reads")
        for first in range(0, len(order), _RECORDS)
    )
    write_piece(out / f"{piece:05}.bam", reference.contigs.by_name(), tables)


def join_bam(pieces: Path, counted: Path, bam: str, out: Path, threads: int = 1) -> None:
    """Join and index a sample's BAM file."""
    out.mkdir(parents=True, exist_ok=True)
    copies = [column(read_table(path), "reads") for path in files_in(counted / "verdicts")]
    expected = sum(len(reads) if bam == "molecules" else reads.sum() for reads in copies)
    join_pieces(sorted(pieces.glob("*.bam")), out / "aligned.bam")
    reconcile("BAM records", judged=expected, written=index_bam(out / "aligned.bam", threads))
