"""Genes and IDs for new isoforms. An ID is a hash of the structure, so separate runs agree on it."""

import hashlib
from enum import IntEnum

import numpy as np
import polars as pl

from isoweave.catalogue.classes import Class, classify
from isoweave.graphs import joined_by_rows
from isoweave.ragged import Ragged
from isoweave.reference.blocks import overlap_runs
from isoweave.reference.genome import Contigs
from isoweave.reference.index import Index
from isoweave.reference.models import Features, Models, add_models, genes_of

_ROUNDED_END = 100  # bases. A transcript of one exon has no splice site to be named after.


class Origin(IntEnum):
    ANNOTATED = 0
    NEW = 1
    FUSION = 2


def origin_names(origins: pl.Expr) -> pl.Expr:
    return origins.replace_strict({origin.value: origin.name.lower() for origin in Origin}, return_dtype=pl.String)


def digest(contigs: Contigs, positions: list[int], length: int = 12) -> str:
    """Of positions by contig name and strand, so that the order of the genome's sequences does not matter."""
    contig, offsets, _, minus = contigs.locate(np.array(positions), np.array(positions))
    text = ",".join(
        f"{contigs.names[c]}:{at}{'+-'[m]}" for c, at, m in zip(contig, offsets, minus.tolist(), strict=True)
    )
    return hashlib.sha256(text.encode()).hexdigest()[:length]


def _landmarks(contigs: Contigs, exons: list[int]) -> list[int]:
    if len(exons) > 2:
        return exons[1:-1]
    _, start, end, minus = contigs.locate(np.array(exons[:1]), np.array(exons[1:]))
    return [exons[1] - int(-start[0] if minus[0] else end[0]) % _ROUNDED_END]


def name_isoforms(contigs: Contigs, exons: list[list[int]]) -> pl.DataFrame:
    """Each one's `transcript_id`, and the `gene_id` of a new gene whose commonest isoform it is."""
    landmarks = (_landmarks(contigs, bounds) for bounds in exons)
    names = [(f"IWT{digest(contigs, sites)}", f"IWG{digest(contigs, sites[-2:])}") for sites in landmarks]
    return pl.DataFrame(names, {"transcript_id": pl.String, "gene_id": pl.String}, orient="row")


def overlapping(exons: Ragged) -> np.ndarray:
    """A label for each row, shared by those whose exons overlap, directly or through others."""
    runs = overlap_runs(exons.flat()[::2], exons.flat()[1::2])
    rows = Ragged(runs, (exons.offsets - exons.offsets[0]) // 2)
    return joined_by_rows(rows, len(runs))[rows.firsts()]


def add_isoforms(isoforms: pl.DataFrame, index: Index) -> tuple[Features, Models]:
    """An isoform is of the gene whose transcript is most like it. Those that share no exon with one are new genes."""
    (genes, transcripts), exons = index.features, Ragged.from_arrow(isoforms["exons"].to_arrow())
    classes, _, nearest = classify(exons, np.zeros((len(isoforms), 2), bool), index)
    of_gene = ~np.isin(classes, [Class.GENIC_INTRON, Class.ANTISENSE, Class.INTERGENIC])
    isoforms = isoforms.with_columns(
        *name_isoforms(index.contigs, isoforms["exons"].to_list()),
        gene=pl.when(pl.Series(of_gene)).then(pl.Series(np.append(genes_of(index.models), 0)[nearest])),
        group=overlapping(exons),
    )
    best = pl.col("gene", "gene_id").sort_by("molecules", descending=True, maintain_order=True).first(ignore_nulls=True)
    isoforms = isoforms.with_columns(best.over("group").name.prefix("best_"))
    isoforms = isoforms.with_columns(gene=pl.coalesce("gene", "best_gene"), gene_id="best_gene_id")
    new = isoforms.filter(pl.col("gene").is_null()).select(pl.col("gene_id").unique(maintain_order=True))
    numbers = pl.col("gene_id").replace_strict(new["gene_id"], len(genes) + np.arange(len(new)), default=None)
    isoforms = isoforms.with_columns(pl.col("gene").fill_null(numbers.cast(pl.Int64)), placed=True)
    added = Features(
        new.with_columns(gene_name="gene_id"), isoforms.drop("exons", "gene_id", "group", "best_gene", "best_gene_id")
    )
    annotated = Features(*(table.with_columns(origin=pl.lit(Origin.ANNOTATED, pl.UInt8)) for table in index.features))
    rows = len(transcripts) + np.arange(len(isoforms))
    return extended(annotated, added, Origin.NEW), add_models(index.models, exons, rows, isoforms["gene"].to_numpy())


def extended(features: Features, added: Features, origin: Origin) -> Features:
    marked = (table.with_columns(origin=pl.lit(origin, pl.UInt8)) for table in added)
    return Features(*(pl.concat(tables, how="diagonal") for tables in zip(features, marked, strict=True)))
