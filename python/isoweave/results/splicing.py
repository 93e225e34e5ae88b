"""The splicing counts and tests of each sample, and of the conditions."""

from collections.abc import Sequence
from pathlib import Path

import polars as pl
from anndata import AnnData

from isoweave.design import Design
from isoweave.formats.h5ad import join_h5ad, read_h5ad, to_anndata, write_h5ad
from isoweave.formats.tsv import read_tsv, write_tsv
from isoweave.results.ledger import STAMP
from isoweave.splicing.conditions import compare_conditions
from isoweave.splicing.differential import differential
from isoweave.splicing.heterogeneity import heterogeneity
from isoweave.splicing.markers import markers
from isoweave.splicing.spatial import spatial_patterns
from isoweave.splicing.tallies import read_tallies

KEYS = {"sites": "site_id", "isoform_sets": "set_id", "junctions": "junction_id"}


def write_tests(path: Path, table: pl.DataFrame) -> None:
    numbers = (own.map_elements("{:.4g}".format, pl.String) for own in table.select(pl.col(pl.Float64)))
    write_tsv(path, table.with_columns(numbers))


def read_tests(path: Path) -> pl.DataFrame:
    numbers = pl.selectors.matches("^(psi|phi|wasserstein|cells|molecules)|_value$")
    return read_tsv(path).cast({numbers: pl.Float64})


def write_group_tests(sites: AnnData, sets: AnnData, pairs: Sequence[tuple[str, str]], threads: int, out: Path) -> None:
    """Of one sample, which may lack some of the groups in `pairs`."""
    present = [pair for pair in pairs if set(pair) <= set(sites.obs["group"])] if pairs else None
    write_tests(out / "differential.tsv", differential(sites, sets, pairs=present, threads=threads))
    write_tests(out / "markers.tsv", markers(sets, threads=threads))


def write_splicing(tallies: Path, cells: Path, design: Path, sample: str, threads: int, out: Path) -> None:
    """Write a sample's `splicing` folder."""
    own, found = pl.read_parquet(cells, glob=False).filter(sample=sample).drop("cell"), {}
    own, stamp = own.select("barcode", pl.exclude("barcode")), STAMP | {"sample": sample}
    for kind in KEYS:
        names = ("included", "covered") if kind == "sites" else (kind,)
        features, layers = read_tallies(tallies, sample, kind, names, len(own))
        found[kind] = to_anndata(layers.pop(kind, None), layers, own, features, stamp)
        write_h5ad(out / f"{kind}.h5ad", found[kind])
    pairs = Design.read(design).group_contrasts
    write_group_tests(found["sites"], found["isoform_sets"], pairs, threads, out)
    write_tests(out / "heterogeneity.tsv", heterogeneity(found["sites"], threads=threads))
    if "spatial" in found["sites"].obsm:
        write_tests(out / "spatial.tsv", spatial_patterns(found["sites"], threads=threads))


def write_condition_tests(sites: AnnData, sets: AnnData, design: Design, threads: int, out: Path) -> None:
    present = [pair for pair in design.contrasts if set(pair) <= set(sites.obs["condition"])]
    write_tests(out / "differential.tsv", compare_conditions(sites, sets, contrasts=present, threads=threads))


def combine_splicing(samples: list[Path], cells: Path, design: Path, threads: int, out: Path) -> None:
    """Merge the samples' `splicing` folders, and compare the conditions."""
    table, plan = pl.read_parquet(cells, glob=False), Design.read(design)
    folders = {read_h5ad(folder / "sites.h5ad", "uns").uns["isoweave"]["sample"]: folder for folder in samples}
    stamp = STAMP | {"design": plan.model_dump_json()}
    for kind, key in KEYS.items():
        sources = [folders[name] / f"{kind}.h5ad" for name in table["sample"].unique(maintain_order=True)]
        join_h5ad(sources, out / f"{kind}.h5ad", table, key, stamp)
    if plan.contrasts:
        write_condition_tests(read_h5ad(out / "sites.h5ad"), read_h5ad(out / "isoform_sets.h5ad"), plan, threads, out)
