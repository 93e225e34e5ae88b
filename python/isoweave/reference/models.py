"""The annotation as arrays of positions.

A *model* is a transcript at one place. A *body* is a run of overlapping models of one gene; most genes have one. A
*locus* is a run of overlapping bodies, so it lies on one strand. *Bounds* are the positions start, end, start, end, ...
of a row of blocks, such as exons.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.errors import InputError
from isoweave.ragged import Ragged, run_offsets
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

    genes: pl.DataFrame  # gene_id, gene_name
    transcripts: pl.DataFrame  # transcript_id, gene (a row of the genes), placed (the genome has its contig)


def list_features(exons: pl.DataFrame, contigs: Contigs, gtf: Path) -> Features:
    genes = exons.group_by("gene_id", maintain_order=True).agg(pl.col("gene_name").drop_nulls().first())
    transcripts = exons.group_by("transcript_id", "gene_id", maintain_order=True).agg(
        pl.col("line").first(), placed=pl.col("contig").is_in(contigs.names).any()
    )
    for name, gene, line, _ in transcripts.filter(~pl.col("transcript_id").is_first_distinct()).head(1).iter_rows():
        raise InputError(
            f"{gtf}, line {line}: transcript {name} is in gene {gene} here, and in another gene earlier. "
            "Give each transcript an ID of its own."
        )
    if not transcripts["placed"].any():
        raise InputError(
            f"{gtf} names sequences such as '{exons['contig'][0]}', but the genome has '{contigs.names[0]}' and none "
            "of those. Take the genome and the annotation from the same source."
        )
    transcripts = transcripts.join(genes.with_row_index("gene"), on="gene_id", maintain_order="left")
    return Features(
        genes.with_columns(pl.col("gene_name").fill_null(pl.col("gene_id"))),
        transcripts.select("transcript_id", pl.col("gene").cast(pl.Int64), "placed"),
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


def _place(exons: pl.DataFrame, contigs: Contigs, gtf: Path) -> pl.DataFrame:
    """Exons on the axis. Those with no strand are put on both."""
    known = pl.DataFrame({"contig": contigs.names, "length": contigs.lengths}).with_row_index("number")
    exons = exons.join(known, on="contig", maintain_order="left")
    for exon in exons.filter(pl.col("end") > pl.col("length")).head(1).iter_rows(named=True):
        raise InputError(
            f"{gtf}, line {exon['line']}: the exon ends at {exon['end']}, but {exon['contig']} has {exon['length']} "
            "bases. Use the genome assembly that the annotation was made for."
        )
    exons = pl.concat(exons.filter(pl.col("strand") != other).with_columns(minus=other == "+") for other in ("-", "+"))
    start, end = contigs.stranded(*(exons[name].to_numpy() for name in ("number", "start", "end", "minus")))
    return exons.select("transcript_id", place=2 * pl.col("number") + pl.col("minus"), start=start, end=end)


def build_models(exons: pl.DataFrame, features: Features, contigs: Contigs, gtf: Path) -> Models:
    exons = _place(exons, contigs, gtf).join(features.transcripts.with_row_index("transcript"), on="transcript_id")
    exons = exons.with_columns(key=pl.col("transcript").cast(pl.Int64) * 2 * len(contigs.names) + pl.col("place"))
    models = _runs(_spans(exons, "key", "transcript", "gene").sort("key"), "run", "gene")
    bodies = _runs(_spans(models, "run", "gene"), "locus").with_row_index("body")
    models = models.join(bodies.select("run", "body"), on="run").sort("body", "key").with_row_index("model")
    exons = exons.join(models.select("key", "model", "body"), on="key")
    return Models(
        *_merged(exons, "model"),
        models["transcript"].to_numpy().astype(np.int64),
        run_offsets(models["body"].to_numpy()),
        bodies["gene"].to_numpy(),
        *_merged(exons, "body"),
        run_offsets(bodies["locus"].to_numpy()),
        _bounds(_spans(bodies, "locus")),
    )


def introns_of(models: Models) -> np.ndarray:
    """A row of donor and acceptor for each intron of each model."""
    within = np.ones(len(models.exons) // 2 + 1, bool)
    within[models.exon_offsets // 2] = False
    return models.exons[1:-1].reshape(-1, 2)[within[1:-1]]
