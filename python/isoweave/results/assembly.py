"""The isoforms of each condition: `assembly/`."""

from pathlib import Path
from urllib.parse import quote

import numpy as np
import polars as pl

from isoweave.catalogue.assembled import CONFIDENT, read_found
from isoweave.catalogue.naming import name_isoforms, overlapping
from isoweave.defaults import ASSEMBLY_HEADER
from isoweave.design import Design
from isoweave.formats.annotation import write_gtf_lines
from isoweave.formats.tsv import write_tsv
from isoweave.molecules.evidence import sites_of
from isoweave.ragged import Ragged
from isoweave.reference.genome import Contigs
from isoweave.reference.index import load_features, map_models, read_contigs
from isoweave.reference.models import exons_of

REPORTED = 0.4  # confidence, from which on an isoform is in its condition's GTF
_ABSENT = 0.1  # in all conditions but one, for it to be specific to that


def _listed(catalogue: Path) -> pl.DataFrame:
    """A row for each model."""
    models, (genes, transcripts) = (
        map_models(catalogue),
        load_features(catalogue),
    )
    names = transcripts.select("transcript_id", *genes[transcripts["gene"], :2])[models.transcript]
    table = names.with_columns(transcript=models.transcript, model=pl.Series(exons_of(models).to_list()))
    return table.with_columns(sites=sites_of(pl.col("model")))


def _match(short: pl.DataFrame, listed: pl.DataFrame) -> pl.DataFrame:
    """With the `transcript` that has its introns and the nearest ends, if any."""
    ends = sum(abs(pl.col("exons").list.get(end) - pl.col("model").list.get(end)) for end in (0, -1))
    pairs = (
        short.drop("transcript")
        .with_row_index()
        .join(listed, left_on=sites_of(pl.col("exons")), right_on="sites", how="left")
    )
    best = pairs.sort("index", ends, "transcript").unique("index", keep="first", maintain_order=True)
    return best.with_columns(exons=pl.coalesce("model", "exons")).select(short.columns)


def _name(found: pl.DataFrame, listed: pl.DataFrame, contigs: Contigs) -> pl.DataFrame:
    """One that is not listed is of the gene with which it shares most splice sites, or else of a new one."""
    found = found.join(listed.unique("transcript")[:, :4], "transcript", "left", maintain_order="left").with_row_index()
    own = found.filter(pl.col("transcript").is_null()).select("index", site=sites_of(pl.col("exons"))).explode("site")
    shared = own.join(listed.select("gene_id", "gene_name", site="sites").explode("site").unique(), "site")
    best = shared.group_by("index", "gene_id", "gene_name").len().sort("len", "gene_id").unique("index", keep="last")
    found = found.update(best.drop("len"), on="index")
    new = found.filter(pl.col("transcript").is_null())
    new = new.with_columns(name_isoforms(contigs, new["exons"].to_list()).rename({"gene_id": "new_gene"}))
    new = new.with_columns(locus=overlapping(Ragged.from_arrow(new["exons"].to_arrow())))
    commonest = (
        pl.col("new_gene").sort_by(pl.col("rates").list.sum(), "new_gene", descending=True).first().over("locus")
    )
    found = found.update(new.select("index", "transcript_id", pl.col("gene_id").fill_null(commonest)), on="index")
    return found.with_columns(pl.col("gene_name").fill_null(pl.col("gene_id")))


def _write_gtf(path: Path, table: pl.DataFrame, contigs: Contigs) -> None:
    exons = Ragged.from_arrow(table["exons"].to_arrow())
    rows = np.append(np.arange(len(table)), exons.owners()[::2])
    bounds = np.append(exons.firsts(), exons.flat()[::2]), np.append(exons.lasts(), exons.flat()[1::2])
    contig, start, end, minus = contigs.locate(*bounds)
    whole = pl.Series(np.arange(len(rows)) < len(table))
    lines = (
        table[rows]
        .with_columns(
            pl.when(whole).then(pl.col("confidence").round(3)),
            pl.when(whole).then(pl.col("converged")),
            contig=pl.Series(contigs.names)[contig],
            feature=pl.when(whole).then(pl.lit("transcript")).otherwise(pl.lit("exon")),
            strand=pl.when("stranded").then(pl.Series(["+", "-"])[minus.astype(int)]).otherwise(pl.lit(".")),
            frame=pl.lit("."),
        )
        .with_columns(start=start, end=end, row=rows, number=contig)
    )
    lines = lines.sort("number", pl.min("start").over("row"), "transcript_id", pl.col("feature") == "exon", "start")
    with path.open("wb") as file:
        file.write(ASSEMBLY_HEADER)
        file.flush()
        write_gtf_lines(file, lines, "gene_id", "transcript_id", "gene_name", "confidence", "converged")


def _tabulate(
    found: pl.DataFrame, confidences: pl.DataFrame, plan: Design, conditions: list[str]
) -> dict[str, pl.DataFrame]:
    reported = confidences.filter(pl.col("confidence") >= REPORTED)
    names = (
        reported.select("transcript_id", "gene_id", "gene_name")
        .unique("transcript_id", keep="first")
        .sort("gene_id", "transcript_id")
    )

    def column(table: pl.DataFrame, value: str, name: str) -> pl.Series:
        return names.join(table, "transcript_id", "left", maintain_order="left")[value].fill_null(0).alias(name)

    sure = [column(confidences.filter(condition=own), "confidence", f"confidence:{own}") for own in conditions]
    table = np.column_stack(sure)
    alone = ((table > _ABSENT).sum(axis=1) == 1) & (table.max(axis=1) >= CONFIDENT) & (len(conditions) > 1)
    specific = pl.when(pl.Series(alone)).then(pl.Series(conditions)[table.argmax(axis=1)])
    # A sample with both kinds of reads gets the mean of their estimates.
    rates = found.join(reported, ["condition", "transcript_id"], "semi").explode("samples", "rates")
    share = (
        pl.col("rates") / (pl.sum("rates").over("samples", "kind") + 1e-300) / pl.col("kind").n_unique().over("samples")
    )
    tpm = rates.with_columns(tpm=1e6 * share).group_by("transcript_id", "samples").agg(pl.sum("tpm"))
    samples = plan.in_order(found["samples"].explode().drop_nulls().unique())
    return {
        "isoforms": names.hstack(sure).with_columns(specific_to=specific),
        "abundance": names[:, :2].hstack([column(tpm.filter(samples=name), "tpm", name) for name in samples]),
    }


def write_assembly(
    catalogue: Path, index: Path, design: Path, out: Path, assembled: Path | None = None, present: Path | None = None
) -> None:
    """From what short reads `assembled` and what long reads showed `present`; an isoform has the higher confidence of
    the two."""
    contigs, listed, plan = read_contigs(index), _listed(catalogue), Design.read(design)
    kinds = _match(read_found(assembled), listed), read_found(present)
    found = _name(pl.concat(table.with_columns(kind=kind) for kind, table in enumerate(kinds)), listed, contigs)
    best = found.sort("confidence", descending=True, maintain_order=True)
    best = best.unique(["condition", "transcript_id"], keep="first", maintain_order=True)
    conditions = list(dict.fromkeys(member.condition for member in plan.members))
    out.mkdir(parents=True, exist_ok=True)
    for condition in conditions:
        name = "".join(
            quote(letter, "") if letter in "/%\\" or not letter.isprintable() else letter for letter in condition
        )
        _write_gtf(out / f"{name}.gtf", best.filter(pl.col("confidence") >= REPORTED, condition=condition), contigs)
    tables = _tabulate(found, best, plan, conditions)
    for name, table in tables.items():
        write_tsv(out / f"{name}.tsv", table, 3)
