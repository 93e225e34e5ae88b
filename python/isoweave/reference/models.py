"""The annotation as arrays of positions.

A *model* is a transcript at one place. A *body* is a run of overlapping models of one gene; most genes have one. A
*locus* is a run of overlapping bodies, so it lies on one strand.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.errors import InputError
from isoweave.ragged import Ragged, frozen, run_offsets, stacked
from isoweave.reference.genome import Contigs


class Models(NamedTuple):
    """Models are in the order of their bodies, and bodies and loci in that of their starts."""

    exons: np.ndarray  # the bounds of all models
    exon_offsets: np.ndarray
    transcript: np.ndarray  # of each model
    body_models: np.ndarray  # offsets
    body_gene: np.ndarray
    body_exons: np.ndarray  # the bounds of each body's exons, merged
    body_exon_offsets: np.ndarray
    locus_bodies: np.ndarray  # offsets
    loci: np.ndarray  # bounds


class Features(NamedTuple):
    """The rows of the matrices, in the annotation's order."""

    genes: pl.DataFrame  # gene_id, gene_name, gene_biotype
    # transcript_id, gene (a row of the genes), placed (the genome has its contig); and of an annotated CDS, the
    # positions coding_start and coding_end, and its phase
    transcripts: pl.DataFrame


def _coding(exons: pl.DataFrame, contigs: Contigs) -> pl.DataFrame:
    rows = _numbered(exons.drop_nulls("coding_start"), contigs).unique("transcript_id", keep="first")
    number, start, end = (rows[name].to_numpy() for name in ("number", "coding_start", "coding_end"))
    start, end = contigs.stranded(number, start, end, (rows["strand"] == "-").to_numpy())
    return rows.select("transcript_id", "phase", coding_start=start, coding_end=end)


def list_features(exons: pl.DataFrame, contigs: Contigs, gtf: Path | None) -> Features:
    genes = exons.group_by("gene_id", maintain_order=True).agg(pl.col("gene_name", "gene_biotype").drop_nulls().first())
    transcripts = exons.group_by("transcript_id", "gene_id", maintain_order=True).agg(
        pl.col("line").first(), placed=pl.col("contig").is_in(contigs.names).any()
    )
    for name, gene, line, _ in transcripts.filter(~pl.col("transcript_id").is_first_distinct()).head(1).iter_rows():
        raise InputError(
            f"{gtf}, line {line}: transcript {name} is in gene {gene} here, and in another gene earlier. "
            "Give each transcript an ID of its own."
        )
    if gtf and not transcripts["placed"].any():
        raise InputError(
            f"{gtf} names sequences such as '{exons['contig'][0]}', but the genome has '{contigs.names[0]}' and none "
            "of those. Take the genome and the annotation from the same source."
        )
    transcripts = transcripts.join(genes.with_row_index("gene"), on="gene_id", maintain_order="left")
    transcripts = transcripts.select("transcript_id", pl.col("gene").cast(pl.Int64), "placed")
    return Features(
        genes.with_columns(pl.col("gene_name").fill_null(pl.col("gene_id"))),
        transcripts.join(_coding(exons, contigs), on="transcript_id", how="left", maintain_order="left"),
    )


def _runs(rows: pl.DataFrame, name: str, *within: str) -> pl.DataFrame:
    """Number the runs of intervals that overlap or touch."""
    reach = pl.col("end").cum_max().shift()
    opens = pl.col("start") > (reach.over(within) if within else reach)
    return rows.sort(*within, "start", "end", maintain_order=True).with_columns(
        (opens.fill_null(True).cum_sum().cast(pl.Int64) - 1).alias(name)
    )


def _spans(rows: pl.DataFrame, key: str, *kept: str) -> pl.DataFrame:
    firsts = (pl.col(name).first() for name in kept)
    return rows.group_by(key, maintain_order=True).agg(pl.col("start").min(), pl.col("end").max(), *firsts)


def _bounds(rows: pl.DataFrame) -> np.ndarray:
    return rows.select("start", "end").to_numpy(order="c").ravel()


def _merged(exons: pl.DataFrame, owner: str) -> Ragged:
    blocks = _spans(_runs(exons, "block", owner), "block", owner)
    return Ragged(_bounds(blocks), 2 * run_offsets(blocks[owner].to_numpy()))


def _numbered(exons: pl.DataFrame, contigs: Contigs) -> pl.DataFrame:
    known = pl.DataFrame({"contig": contigs.names, "length": contigs.lengths}).with_row_index("number")
    return exons.join(known, on="contig", maintain_order="left")


def _place(exons: pl.DataFrame, contigs: Contigs, gtf: Path | None) -> pl.DataFrame:
    """Exons on the axis. Those with no strand are put on both."""
    exons = _numbered(exons, contigs)
    for exon in exons.filter(pl.col("end") > pl.col("length")).head(1).iter_rows(named=True):
        raise InputError(
            f"{gtf}, line {exon['line']}: the exon ends at {exon['end']}, but {exon['contig']} has {exon['length']} "
            "bases. Use the genome assembly that the annotation was made for."
        )
    exons = pl.concat(exons.filter(pl.col("strand") != other).with_columns(minus=other == "+") for other in ("-", "+"))
    start, end = contigs.stranded(*(exons[name].to_numpy() for name in ("number", "start", "end", "minus")))
    return exons.select("transcript_id", place=2 * pl.col("number") + pl.col("minus"), start=start, end=end)


def build_models(exons: pl.DataFrame, features: Features, contigs: Contigs, gtf: Path | None) -> Models:
    exons = _place(exons, contigs, gtf).join(features.transcripts.with_row_index("transcript"), on="transcript_id")
    key = pl.col("transcript").cast(pl.Int64) * 2 * len(contigs.names) + pl.col("place")
    return _arrange(exons.select("start", "end", "transcript", "gene", key=key))


def add_models(models: Models, exons: Ragged, transcripts: np.ndarray, genes: np.ndarray) -> Models:
    """With a further model for each row of `exons`."""
    if not len(transcripts):
        return models
    exons = stacked(exons_of(models), exons)
    owner, bounds = exons.owners()[::2], exons.values
    table = {"transcript": np.append(models.transcript, transcripts), "gene": np.append(genes_of(models), genes)}
    rows = {name: values[owner] for name, values in table.items()}
    return _arrange(pl.DataFrame(rows | {"key": owner, "start": bounds[::2], "end": bounds[1::2]}))


def _arrange(exons: pl.DataFrame) -> Models:
    """`key` tells the models apart, and orders those of a body."""
    models = _runs(_spans(exons, "key", "transcript", "gene").sort("key"), "run", "gene")
    bodies = _runs(_spans(models, "run", "gene"), "locus").with_row_index("body")
    models = models.join(bodies.select("run", "body"), on="run").sort("body", "key").with_row_index("model")
    exons = exons.join(models.select("key", "model", "body"), on="key")
    arrays = (
        *_merged(exons, "model"),
        models["transcript"].to_numpy().astype(np.int64),
        run_offsets(models["body"].to_numpy()),
        bodies["gene"].to_numpy(),
        *_merged(exons, "body"),
        run_offsets(bodies["locus"].to_numpy()),
        _bounds(_spans(bodies, "locus")),
    )
    return Models(*(frozen(np.ascontiguousarray(array, np.int64)) for array in arrays))


def exons_of(models: Models) -> Ragged:
    return Ragged(models.exons, models.exon_offsets)


def genes_of(models: Models) -> np.ndarray:
    """Each model's."""
    return np.repeat(models.body_gene, np.diff(models.body_models))
