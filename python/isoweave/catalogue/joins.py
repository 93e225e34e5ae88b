"""Which joins between two places are fusions, and why each of the others is not."""

import numpy as np
import polars as pl

from isoweave.align.parts import READ_THROUGH
from isoweave.catalogue.known import is_wanted
from isoweave.catalogue.partners import Partners
from isoweave.graphs import best_of, near_pairs
from isoweave.ragged import Ragged
from isoweave.reference.blocks import introns_of, lengths_of, near
from isoweave.reference.fitting import nearest_models
from isoweave.reference.models import exons_of, genes_of
from isoweave.reference.sites import Motif, motifs_of, repeats_at

PASS = "pass"
SIDES = "left", "right"
_SAME_JOIN = 10  # bases, at both breakpoints
_SAME_PLACE = 10_000  # bases between parts outside genes: a hairpin, a circle or a duplication
_LEAST_ANCHOR = 50  # bases of each partner, in some molecule
_LEAST_SURE = 1 / 3  # of the molecules, on each side
_LEAST_SPLICED, _LEAST_UNSPLICED = 2, 3  # molecules of one sample
_LEAST_PER_MILLION = 0.1  # of that sample's molecules: what fusion callers commonly ask
_TIGHT, _ADAPTER = 3, 35  # bases between the parts: no more than errors; and as many as a primer with a tail
_AT_END, _AT_START = 30, 100  # bases from a transcript's
_TEMPLATE_SWITCH = 8  # bases that stand at both breakpoints
_DWARFED = 0.1  # of the strongest join of either gene: below it, a new splice site is more likely a misalignment
_LEAST_SHARE = 0.5  # of the joins between two genes, or at a breakpoint, that are this one if it is real


def _partner_models(blocks: Ragged, points: np.ndarray, side: str, partners: Partners) -> np.ndarray:
    """The model of each part. One with no intron may also lie over a small gene, so its breakpoint decides."""
    exons, genes = exons_of(partners.models), np.append(genes_of(partners.models), -1)
    nearest = nearest_models(blocks, partners.models, partners.genome)[0]
    owners = np.repeat(np.arange(len(genes) - 1), exons.lengths() // 2 - 1)
    sites = pl.DataFrame({"point": introns_of(exons)[:, SIDES.index(side)], "model": owners, "gene": genes[owners]})
    rows = np.flatnonzero(blocks.lengths() == 2)
    others = (
        pl.DataFrame({"row": rows, "point": points[rows], "own": genes[nearest[rows]]})
        .join(sites.group_by("point", "gene").agg(pl.min("model")), on="point")
        .filter((pl.col("gene") != pl.col("own")).all().over("row"))
        .group_by("row")
        .agg(pl.min("model"))
    )
    nearest[others["row"]] = others["model"]
    return nearest


def _describe(chimeras: pl.DataFrame, partners: Partners) -> pl.DataFrame:
    """Each join of each molecule, with its breakpoints, partners and anchors; but none within one gene."""
    models = partners.models
    for side in SIDES:
        blocks = Ragged.from_arrow(chimeras[side].to_arrow())
        points = blocks.lasts() if side == "left" else blocks.firsts()
        model, facts = _partner_models(blocks, points, side, partners), {"": points, "_anchor": lengths_of(blocks)}
        facts |= {"_model": model, "_gene": np.append(genes_of(models), -1)[model]}
        chimeras = chimeras.with_columns(**{side + name: values for name, values in facts.items()})
    genic, apart = pl.min_horizontal("left_gene", "right_gene") >= 0, partners.distances(chimeras) > _SAME_PLACE
    return chimeras.filter(
        pl.when(genic).then(pl.col("left_gene") != pl.col("right_gene")).otherwise(apart.fill_null(True))
    )


def _cluster(seen: pl.DataFrame, partners: Partners) -> pl.DataFrame:
    """Each pair of breakpoints, with the `join` that it is a reading of: the likeliest one nearby."""
    table = seen.group_by(SIDES).agg(pl.len(), pl.col("gap").median()).sort(SIDES)
    points, introns = table.select(SIDES).to_numpy(order="c", writable=True), introns_of(exons_of(partners.models))
    annotated = near(introns[:, 0], points[:, 0], 0) & near(introns[:, 1], points[:, 1], 0)
    at_sites = annotated | ((motifs_of(points, partners.genome) != Motif.OTHER) & (table["gap"].to_numpy() <= _TIGHT))
    ranks = np.argsort(
        np.argsort(-table["len"].to_numpy().astype(np.int64) * (2 + at_sites + annotated), kind="stable")
    )
    one, other = near_pairs(points, _SAME_JOIN)
    peak = np.ones(len(points), bool)
    peak[one[ranks[other] < ranks[one]]] = False
    join = best_of(one[peak[other]], other[peak[other]], ranks)
    return table.select(
        *SIDES,
        join=join,
        at_left=points[join, 0],
        at_right=points[join, 1],
        spliced=at_sites[join],
        annotated=annotated[join],
    )


def _commonest(name: str) -> pl.Expr:
    return pl.col(name).mode().max()


def _sum_up(seen: pl.DataFrame) -> pl.DataFrame:
    """A row for each join."""
    in_sample = pl.len().over("join", "sample")
    least = pl.when("spliced").then(_LEAST_SPLICED).otherwise(_LEAST_UNSPLICED)
    seen = seen.with_columns(
        enough=in_sample >= pl.max_horizontal(least, pl.col("depth") * _LEAST_PER_MILLION / 1e6),
        **{f"{side}_joins": pl.len().over(f"at_{side}") for side in SIDES},
        pair_joins=pl.len().over("left_gene", "right_gene"),
    )
    return seen.group_by("join").agg(
        *(pl.col(f"at_{side}").first().alias(side) for side in SIDES),
        *(_commonest(f"{side}_model") for side in SIDES),
        pl.col("spliced", "annotated").first(),
        pl.col("enough", "left_anchor", "right_anchor", "left_joins", "right_joins", "pair_joins").max(),
        pl.col("left_sure", "right_sure").mean(),
        pl.col("gap").median(),
        molecules=pl.len(),
    )


def _name(joins: pl.DataFrame, partners: Partners) -> pl.DataFrame:
    """A partner that is in no gene is named after its receptor locus, or else `intergenic`."""
    for side in SIDES:
        gene = pl.Series(np.append(genes_of(partners.models), -1)[joins[f"{side}_model"]]).replace(-1, None)
        own = partners.features.genes.select(pl.all().gather(gene), locus=partners.receptors_at(joins[side].to_numpy()))
        facts = own.select(
            "locus",
            id=pl.coalesce("gene_id", "locus", pl.lit("intergenic")),
            name=pl.coalesce("gene_name", "locus", pl.lit("intergenic")),
            pseudogene=pl.col("gene_biotype").str.contains("pseudogene") & pl.col("locus").is_null(),
        )
        joins = joins.hstack(facts.select(pl.all().name.prefix(f"{side}_")))
    return joins


def _status(joins: pl.DataFrame, partners: Partners) -> pl.Series:
    """The first reason against each join. Those that depend on chance come last."""
    points, exons = joins.select(SIDES).to_numpy(order="c", writable=True), exons_of(partners.models)
    end_to_end = near(exons.lasts(), points[:, 0], _AT_END) & near(exons.firsts(), points[:, 1], _AT_START)
    unspliced, genic = ~pl.col("spliced"), [pl.col(f"{side}_model") >= 0 for side in SIDES]
    rivals = pl.max_horizontal("left_joins", "right_joins", pl.when(*genic).then("pair_joins"))
    strongest = pl.max_horizontal(
        pl.when(own).then(pl.col("molecules").max().over(f"{side}_id")) for side, own in zip(SIDES, genic, strict=True)
    )
    kinship = [
        partners.kinship(row[:2], row[2:]) if min(row[:2]) >= 0 else None
        for row in joins.select("left_model", "right_model", "left_name", "right_name").iter_rows()
    ]
    reasons = {
        "receptor_rearrangement": pl.col("left_locus") == pl.col("right_locus"),
        "read_through": (pl.col("right") - pl.col("left")).is_between(0, READ_THROUGH)
        & partners.distances(joins).is_not_null(),
        "concatemer": unspliced & ((pl.col("gap") >= _ADAPTER) | (pl.Series(end_to_end) & (pl.col("gap") > _TIGHT))),
        "no_gene": pl.all_horizontal(pl.col(f"{side}_id") == "intergenic" for side in SIDES),
        "pseudogene": pl.col("left_pseudogene") | pl.col("right_pseudogene"),
        **{name: pl.lit(pl.Series(kinship, dtype=pl.String)) == name for name in ("paralogues", "gene_family")},
        "short_anchor": pl.min_horizontal("left_anchor", "right_anchor") < _LEAST_ANCHOR,
        "repeat": pl.any_horizontal(
            (pl.col(f"{side}_sure") < _LEAST_SURE) & pl.col(f"{side}_locus").is_null() for side in SIDES
        ),
        "pcr_chimera": unspliced
        & (
            pl.Series(repeats_at(points, partners.genome) >= _TEMPLATE_SWITCH)
            | (pl.col("molecules") < _LEAST_SHARE * rivals)
        ),
        "misaligned": ~pl.col("annotated") & (pl.col("molecules") < _DWARFED * strongest),
        "too_few_molecules": ~pl.col("enough"),
    }
    first = pl.coalesce(*(pl.when(holds).then(pl.lit(name)) for name, holds in reasons.items()), pl.lit(PASS))
    return joins.with_columns(status=first)["status"]


def call_joins(chimeras: pl.DataFrame, partners: Partners, wanted: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The candidates, and the sightings of each. `chimeras` also have their `sample` and its `depth` in molecules.

    A join in one molecule that is at no splice site is a PCR chimera, and is a candidate only if it is `wanted`.
    """
    seen = _describe(chimeras, partners)
    sightings = _cluster(seen, partners)
    joins = _name(_sum_up(seen.join(sightings, on=SIDES)).sort("join"), partners)
    joins = joins.with_columns(wanted=is_wanted(joins, wanted))
    joins = joins.filter(pl.col("spliced") | pl.col("wanted") | (pl.col("molecules") > 1))
    joins = joins.with_columns(_status(joins, partners))
    facts = (f"{side}{fact}" for fact in ("", "_id", "_name", "_locus") for side in SIDES)
    return (
        joins.select("join", *facts, "spliced", "wanted", "status"),
        sightings.select(*SIDES, "join").join(joins, on="join", how="semi", maintain_order="left"),
    )
