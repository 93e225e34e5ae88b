"""`isoweave plot`: figures from the files of a finished run."""

import difflib
from pathlib import Path

import polars as pl
from anndata import AnnData
from matplotlib.figure import Figure

from isoweave.errors import InputError
from isoweave.formats.h5ad import table_of
from isoweave.report.figures import plot_gene, plot_heterogeneity, style
from isoweave.report.structures import read_isoforms
from isoweave.results.finished import given_groups, open_combined
from isoweave.results.splicing import read_tests

_UNDATED: dict[str, dict] = {".png": {}, ".svg": {"Date": None}, ".pdf": {"CreationDate": None}}


def _find_gene(sets: AnnData, asked: str) -> str:
    genes = table_of(sets.var, "set_id")["gene_id", "gene_name"].unique(maintain_order=True)
    for key in pl.col("gene_id"), pl.col("gene_name"), pl.col("gene_id").str.replace(r"\.\d+$", ""):
        found = genes.filter(key.str.to_lowercase() == asked.strip().lower())["gene_id"]
        if len(found) > 1:
            raise InputError(f"Several genes are called {asked}: {', '.join(found)}. Give one of these IDs.")
        if len(found):
            return found[0]
    names = {name.lower(): name for name in genes["gene_name"]}
    near = [names[name] for name in difflib.get_close_matches(asked.lower(), names, 3)]
    raise InputError(
        f"No cell has a mature molecule of a gene {asked}. "
        + (f"Did you mean {' or '.join(near)}?" if near else "Check its name.")
    )


def _draw(results: Path, gene: str | None, site: str | None, sample: str | None, groups: Path | None) -> Figure:
    sites = open_combined(results, "sites")
    samples = list(dict.fromkeys(sites.obs["sample"]))
    if sample not in samples and (sample or (not gene and len(samples) > 1)):
        raise InputError(f"Choose a sample with --sample: {', '.join(samples)}.")
    if not gene:
        return plot_heterogeneity(read_tests(results / (sample or samples[0]) / "splicing" / "heterogeneity.tsv"))
    sets, junctions = (open_combined(results, name) for name in ("isoform_sets", "junctions"))
    if groups:
        sites.obs["group"] = given_groups(sites, groups).to_list()
    gene, sites = _find_gene(sets, gene), sites[sites.obs["sample"] == sample] if sample else sites
    return plot_gene(gene, sites, junctions, read_isoforms(results / "catalogue.gtf", sets, gene), site=site)


def plot_results(
    results: Path, gene: str | None, site: str | None, sample: str | None, groups: Path | None, output: Path
) -> None:
    if output.suffix.lower() not in _UNDATED:
        raise InputError(f"{output} does not end in .png, .svg or .pdf. Choose one of those.")
    if not gene and (site or groups):
        raise InputError("--site and --groups are for the figure of a gene. Name one with --gene.")
    figure = _draw(results, gene, site, sample, groups)
    output.parent.mkdir(parents=True, exist_ok=True)
    with style():
        figure.savefig(output, metadata=_UNDATED[output.suffix.lower()])
