"""A sample's fusions: those that passed, those that did not, their isoforms, and the molecules that show them."""

from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl

from isoweave.catalogue.folder import Catalogue
from isoweave.catalogue.fusions import sighted
from isoweave.catalogue.joins import PASS, SIDES
from isoweave.catalogue.known import matches
from isoweave.catalogue.proteins import find_frames, keeps_frame
from isoweave.demux.library import read_layout
from isoweave.dna import spell
from isoweave.formats.barcodes import BARCODE_SUFFIX
from isoweave.formats.tsv import write_tsv
from isoweave.reference.blocks import offset_in
from isoweave.reference.genome import Contigs
from isoweave.reference.index import Index
from isoweave.tables import column, files_in, read_table

JOIN_COLUMNS = "left_gene", "right_gene", "left_breakpoint", "right_breakpoint", "left_name", "right_name"
_FACTS = *JOIN_COLUMNS, "left_strand", "right_strand", "spliced", "molecules", "cells", "reads"
_BY_ISOFORM = "fusion_id", "join_number", "left_transcripts", "right_transcripts", "in_frame"
_ISOFORM_JOINS = pl.Schema(
    {"transcript": pl.Int64(), "gene": pl.Int64(), "join_number": pl.Int64()}
    | {"left_transcripts": pl.String(), "right_transcripts": pl.String(), "in_frame": pl.Boolean()}
)


def _locate(joins: pl.DataFrame, contigs: Contigs) -> pl.DataFrame:
    """A breakpoint is the partner's base next to the join."""
    for side in SIDES:
        base = joins[side].to_numpy() - (side == "left")
        place = contigs.describe(base, base + 1).select("strand", breakpoint=pl.format("{}:{}", "contig", "end"))
        joins = joins.hstack(place.select(pl.all().name.prefix(f"{side}_"))).rename({f"{side}_id": f"{side}_gene"})
    return joins


def _isoform_joins(catalogue: Catalogue, genome: np.ndarray) -> pl.DataFrame:
    """A row for each join of each fusion isoform. Its frame is that of the best-fitting transcript on each side."""
    transcripts, rows = catalogue.features.transcripts, catalogue.fusions.isoforms.rows()
    best = np.unique([own[0] for *_, sources in rows for own in sources if own]).astype(np.int64)
    exons = catalogue.exons_of(best)
    frames, found = find_frames(exons, best, transcripts, genome), []

    def frame_at(sources: list[int], position: int) -> tuple[int, int, int]:
        i = best.searchsorted(sources[0]) if sources else None
        return (0, 0, 0) if i is None else (offset_in(exons.row(i), position), frames.start[i], frames.end[i])

    for transcript, gene, segments, sources in rows:
        for number, (left, right) in enumerate(pairwise(sources), 1):
            in_frame = keeps_frame(frame_at(left, segments[number - 1][-1] - 1), frame_at(right, segments[number][0]))
            names = (",".join(transcripts["transcript_id"].gather(own)) or None for own in (left, right))
            found.append((transcript, gene, number, *names, in_frame))
    return pl.DataFrame(found, _ISOFORM_JOINS, orient="row")


def _molecules(chimeras: Path, counted: Path, catalogue: Catalogue, is_cell: np.ndarray) -> pl.DataFrame:
    """A row for each candidate `join` of each of the cells' molecules, which are numbered through the sample."""
    found, earlier = [], 0
    for own, verdicts in zip(*(map(read_table, files_in(f)) for f in (chimeras, counted / "verdicts")), strict=True):
        rows = sighted(pl.DataFrame(own), catalogue.fusions.sightings).drop_nulls("join")
        facts = pl.DataFrame(verdicts.select(["droplet", "umi", "reads", "gene"]).take(rows["molecule"].to_numpy()))
        found.append(facts.with_columns(rows["join"], rows["molecule"] + earlier, pl.col("gene").cast(pl.Int64)))
        earlier += len(verdicts)
    table = pl.concat(found)
    return table.filter(is_cell[table["droplet"]])


def _tally(molecules: pl.DataFrame, key: str, has_cells: bool) -> pl.DataFrame:
    return (
        molecules.unique([key, "molecule"])
        .group_by(key)
        .agg(molecules=pl.len(), cells=pl.when(has_cells).then(pl.n_unique("droplet")), reads=pl.sum("reads"))
    )


def _count_isoforms(catalogue: Catalogue, counted: Path, genome: np.ndarray) -> pl.DataFrame:
    """`_isoform_joins` with IDs and counts, each fusion's commonest first."""
    (genes, transcripts), joins = catalogue.features, _isoform_joins(catalogue, genome)
    counts = pl.read_parquet(counted / "pooled" / "isoform_totals.parquet", glob=False)["count"]
    own = {"transcript_id": transcripts["transcript_id"][joins["transcript"]], "count": counts[joins["transcript"]]}
    joins = joins.with_columns(**own, fusion_id=genes["gene_id"][joins["gene"]])
    return joins.sort("gene", -pl.col("count"), "transcript", "join_number")


def _with_absent(shown: pl.DataFrame, wanted: pl.DataFrame, has_cells: bool) -> pl.DataFrame:
    absent = wanted.with_row_index("pair").join(matches(shown, wanted), on="pair", how="anti", maintain_order="left")
    absent = absent.select(left_gene="left_id", right_gene="right_id", left_name="left", right_name="right")
    absent = absent.with_columns(status=pl.lit("absent"), molecules=0, cells=pl.when(has_cells).then(0), reads=0)
    return pl.concat([shown, absent], how="diagonal_relaxed")


def write_fusions(
    chimeras: Path, counted: Path, catalogue: Path, index: Path, library: Path, droplets: Path, out: Path
) -> None:
    """Write `fusions.tsv`, and the tables in `fusions`."""
    listed, reference, layout, cells = Catalogue(catalogue), Index(index), read_layout(library), read_table(droplets)
    fusions, has_cells, order = listed.fusions, layout.barcode_length > 0, -pl.col("molecules").cast(pl.Int64)
    joins, isoforms = _locate(fusions.joins, reference.contigs), _count_isoforms(listed, counted, reference.genome)
    molecules = _molecules(chimeras, counted, listed, column(cells, "is_cell"))
    write_tsv(out / "fusions" / "isoforms.tsv", isoforms.select("transcript_id", *_BY_ISOFORM, "count"), 4)

    rejected = joins.filter(pl.col("status") != PASS).join(_tally(molecules, "join", has_cells), on="join")
    write_tsv(out / "fusions" / "rejected.tsv", rejected.sort(order, "join").select(*_FACTS, reason="status"))

    passed = fusions.members.with_columns(join_number=pl.int_ranges(1, pl.col("joins").list.len() + 1))
    passed = passed.explode("joins", "join_number").join(joins, left_on="joins", right_on="join")
    passed = passed.join(_tally(molecules, "gene", has_cells), on="gene")
    passed = passed.join(isoforms.unique(["gene", "join_number"], keep="first"), on=["gene", "join_number"])
    shown = _with_absent(
        pl.concat([passed, rejected.filter("wanted")], how="diagonal_relaxed"), fusions.wanted, has_cells
    )
    shown = shown.sort(pl.col("status") != PASS, order, "fusion_id", "join_number", *JOIN_COLUMNS)
    write_tsv(out / "fusions.tsv", shown.select(*_FACTS, "status", *_BY_ISOFORM))

    molecules = molecules.join(joins, on="join").join(isoforms["gene", "fusion_id"].unique(), on="gene", how="left")
    molecules = molecules.sort("join", "molecule")
    barcodes = spell(column(cells, "barcode")[molecules["droplet"]], layout.barcode_length, BARCODE_SUFFIX)
    tags = {"barcode": pl.Series(barcodes), "umi": pl.Series(spell(molecules["umi"].to_numpy(), layout.umi_length))}
    write_tsv(
        out / "fusions" / "molecules.tsv",
        molecules.with_columns(**tags).select(*JOIN_COLUMNS, "status", "fusion_id", *tags, "molecule", "reads"),
    )
