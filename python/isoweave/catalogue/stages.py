"""The stage that joins the blocks' new isoforms with the annotation, and calls the fusions of all samples."""

from collections import Counter
from pathlib import Path

import numpy as np
import polars as pl

from isoweave.catalogue.assembled import CONFIDENT, read_found
from isoweave.catalogue.discovery import are_new
from isoweave.catalogue.folder import Fusions
from isoweave.catalogue.fusions import build_fusions, list_fused
from isoweave.catalogue.joins import call_joins
from isoweave.catalogue.known import PAIRS
from isoweave.catalogue.naming import Origin, add_isoforms, extended
from isoweave.catalogue.partners import Partners
from isoweave.errors import reconcile
from isoweave.molecules.chimeras import CHIMERAS
from isoweave.molecules.evidence import sites_of
from isoweave.molecules.misalignment import Corrections
from isoweave.ragged import Ragged
from isoweave.reference.index import Index, save
from isoweave.reference.seeds import build_seeds
from isoweave.tables import gather, notes, read_table


def _gather_chimeras(paths: list[Path]) -> pl.DataFrame:
    """With their `sample` and its `depth`, and a `molecule` number that no other shard has."""
    tables, depths = list(map(read_table, paths)), Counter[str]()
    for table in tables:
        depths[notes(table)["sample"]] += notes(table)["molecules"]
    shards = [(table, notes(table)["sample"]) for table in tables] or [(CHIMERAS.empty_table(), "")]
    return pl.concat(
        pl.DataFrame(table).with_columns(
            molecule=pl.col("molecule") + (number << 32),
            sample=pl.lit(sample),
            depth=pl.lit(depths[sample], pl.Int64),
        )
        for number, (table, sample) in enumerate(shards)
    )


def _confident(assembled: pl.DataFrame, isoforms: pl.DataFrame, index: Index) -> pl.DataFrame:
    """The assembled isoforms that neither the annotation nor long reads gave, in the form of those.

    Short reads hardly show which distant junctions go together, so a new combination of known ones needs a long read.
    """
    sites = sites_of(pl.col("exons"))
    table = assembled.filter("stranded", pl.col("confidence") >= CONFIDENT).with_columns(sites=sites)
    table = table.sort("confidence", descending=True, maintain_order=True).unique("sites", keep="first")
    table = table.join(isoforms.select(sites=sites), "sites", "anti").sort("exons")
    exons, annotated = (
        Ragged.from_arrow(table["exons"].to_arrow()),
        set(map(tuple, index.introns.tolist() if len(table) else ())),
    )
    new, piece = are_new(exons, index)
    combined = np.array(
        [annotated.issuperset(zip(own[::2], own[1::2], strict=True)) for own in table["sites"].to_list()], bool
    )
    nothing = (pl.lit(0, kind).alias(name) for name, kind in isoforms.drop("exons").schema.items())
    return table.filter(new & ~piece, pl.col("guided") | pl.Series(~combined)).select("exons").with_columns(nothing)


def build_catalogue(
    discoveries: Path,
    blocks: int,
    chimeras: Path,
    index: Path,
    new: bool,
    out: Path,
    wanted: Path | None = None,
    assembled: Path | None = None,
) -> None:
    """Write the catalogue folder; without `new`, it has no fusions. `chimeras` has, two folders down, every shard's."""
    reference, folders = Index(index), sorted(discoveries.iterdir())
    reconcile("Blocks", planned=blocks, found=len(folders))
    isoforms, *runs = (
        pl.DataFrame(gather(folder / f"{name}.arrow" for folder in folders))
        for name in ("isoforms", *Corrections._fields)
    )
    corrections = Corrections(*(np.array(table.to_numpy(order="c")) for table in runs))
    isoforms = pl.concat([isoforms, _confident(read_found(assembled), isoforms, reference)])
    features, models = add_isoforms(isoforms, reference)

    seen = _gather_chimeras(sorted(chimeras.glob("*/*.arrow")))[: None if new else 0]
    pairs = pl.DataFrame(read_table(wanted)) if wanted else pl.DataFrame(schema=PAIRS)
    joins, sightings = call_joins(seen, Partners(features, models, reference.contigs, reference.genome), pairs)
    fused = list_fused(seen, joins, sightings, corrections)
    added, members, variants = build_fusions(fused, joins, features, models, reference.contigs, reference.genome)
    out.mkdir(parents=True, exist_ok=True)
    save(out, build_seeds(reference.genome, Ragged.from_arrow(isoforms["exons"].to_arrow()).flat()))
    save(
        out,
        models,
        corrections,
        extended(features, added, Origin.FUSION),
        Fusions(joins, sightings, members, variants, pairs),
    )
