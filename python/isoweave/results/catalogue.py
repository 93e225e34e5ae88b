"""The transcripts that a run's counts refer to: `catalogue.gtf`, `catalogue.tsv` and their sequences."""

import shutil
from pathlib import Path

import numpy as np
import polars as pl

from isoweave.catalogue.classes import CLASS_NAMES, Class, classify, name_events
from isoweave.catalogue.folder import Catalogue
from isoweave.catalogue.naming import Origin, origin_names
from isoweave.catalogue.proteins import Frames, Source, find_frames, in_mitochondria, translate
from isoweave.dna import LETTERS
from isoweave.formats.annotation import write_gtf_lines
from isoweave.formats.fasta import write_fasta
from isoweave.formats.tsv import write_tsv
from isoweave.ragged import Ragged
from isoweave.reference.blocks import lengths_of
from isoweave.reference.genome import Contigs, spliced
from isoweave.reference.index import Index
from isoweave.reference.kvalues import k_values
from isoweave.reference.manifest import ANNOTATION

_AT_ONCE = 10_000  # transcripts
_TAGS = "gene_id", "transcript_id", "gene_name"


def _describe(table: pl.DataFrame, exons: Ragged, frames: Frames, index: Index) -> pl.DataFrame:
    new = np.flatnonzero(table["origin"] == Origin.NEW)
    found = classify(exons.take(new), np.ones((len(new), 2), bool), index)
    classes = np.where(table["origin"] == Origin.FUSION, Class.FUSION, Class.FULL_SPLICE_MATCH)
    events, nearest = np.zeros(len(table), np.uint16), np.full(len(table), -1)
    classes[new], events[new], nearest[new] = (
        found.classes,
        found.events,
        np.append(index.models.transcript, -1)[found.nearest],
    )
    place = index.contigs.describe(exons.firsts(), exons.lasts())
    orf = pl.DataFrame({"orf_start": frames.start + 1, "orf_end": frames.end, "nmd": frames.decays})
    sides = (pl.when(f"completed_{side}").then(pl.lit(side)) for side in ("start", "end"))
    return (
        table.hstack(place)
        .hstack(orf)
        .select(
            "transcript_id",
            pl.Series("class", CLASS_NAMES)[classes],
            pl.Series("events", name_events(events)),
            index.features.transcripts["transcript_id"]
            .gather(pl.Series(nearest).replace(-1, None))
            .alias("nearest_transcript"),
            "molecules",
            "full_length",
            pl.concat_str(sides, separator=",", ignore_nulls=True).replace("", None).alias("completed"),
            pl.when(pl.col("origin") != Origin.FUSION).then(pl.col("contig", "start", "end", "strand")),
            pl.Series("exons", exons.lengths() // 2),
            pl.Series("length", lengths_of(exons)),
            pl.Series("orf", [None, *(source.name.lower() for source in list(Source)[1:])])[frames.source],
            pl.when(pl.Series(frames.source != Source.NONE)).then(pl.col(orf.columns)),
        )
    )


def _gtf_lines(table: pl.DataFrame, exons: Ragged, contigs: Contigs) -> pl.DataFrame:
    """A line for each new transcript, then its exons and the parts of them that code."""
    owner, (start, end) = exons.owners()[::2], exons.values.reshape(-1, 2).T
    blocks = pl.DataFrame({"row": owner, "first": start, "last": end}).hstack(
        table[owner].select("orf_start", "orf_end")
    )
    size = pl.col("last") - pl.col("first")
    before = size.cum_sum().over("row") - size
    coding = blocks.drop_nulls().select(
        "row",
        first=pl.col("first") + (pl.col("orf_start") - 1 - before).clip(0),
        last=pl.min_horizontal("last", pl.col("first") + pl.col("orf_end") - before),
        frame=((pl.col("orf_start") - 1 - before).clip(upper_bound=0) % 3).cast(pl.String),
    )
    parts = {
        "transcript": blocks.group_by("row").agg(pl.min("first"), pl.max("last")),
        "exon": blocks[:, :3],
        "CDS": coding.filter(size > 0),
    }
    lines = pl.concat((part.with_columns(feature=pl.lit(name)) for name, part in parts.items()), how="diagonal")
    lines = lines.sort("row", maintain_order=True).with_columns(pl.col("frame").fill_null("."))
    _, start, end, _ = contigs.locate(lines["first"].to_numpy(), lines["last"].to_numpy())
    facts = pl.when(feature="transcript").then(pl.col("class", "events", "completed"))
    return lines.hstack(table[lines["row"]].drop("orf_start", "orf_end")).with_columns(facts, start=start, end=end)


def _write_sequences(out: Path, table: pl.DataFrame, exons: Ragged, frames: Frames, index: Index) -> None:
    contig = index.contigs.locate(exons.firsts(), exons.firsts() + 1)[0]
    mitochondrial = in_mitochondria(frames, contig)
    names = table.select(pl.format("{} gene_id={}", "transcript_id", "gene_id")).to_series()
    with (out / "transcripts.fa").open("wb") as transcripts, (out / "proteins.fa").open("wb") as proteins:
        for first in range(0, len(table), _AT_ONCE):
            rows = np.arange(first, min(len(table), first + _AT_ONCE))
            own, coding = exons.take(rows), frames.source[rows] != Source.NONE
            codes = Ragged.from_lengths(spliced(index.genome, own.values), lengths_of(own))
            write_fasta(transcripts, names[rows], Ragged(LETTERS[codes.values], codes.offsets))
            letters = translate(codes, frames.start[rows], frames.end[rows], mitochondrial[rows])
            write_fasta(proteins, names[rows[coding]], letters.take(np.flatnonzero(coding)))


def write_catalogue(catalogue: Path, index: Path, out: Path) -> None:
    """Write the files that all samples share. Fusions are in each but the GTF, which cannot hold them."""
    listed, reference = Catalogue(catalogue), Index(index)
    (genes, transcripts), (rows, exons) = listed.features, listed.structures
    frames = find_frames(exons, rows, transcripts, reference.genome)
    names = transcripts.select("transcript_id", *genes[transcripts["gene"], :2], origin_names(pl.col("origin")))
    table = names.join(
        _describe(transcripts[rows], exons, frames, reference), on="transcript_id", how="left", maintain_order="left"
    )
    table = table.hstack(k_values(listed.models, listed.features)[transcripts["gene"], :2])
    write_tsv(out / "catalogue.tsv", table, 4)
    _write_sequences(out, table[rows], exons, frames, reference)
    new = np.flatnonzero(transcripts["origin"][rows] == Origin.NEW)
    shutil.copyfile(index / ANNOTATION, out / "catalogue.gtf")
    with (out / "catalogue.gtf").open("ab") as file:
        lines = _gtf_lines(table[rows[new]], exons.take(new), reference.contigs)
        write_gtf_lines(file, lines, *_TAGS, "class", "events", "completed")
