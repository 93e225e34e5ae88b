"""Figures of splicing, sized for a journal's page."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
import numpy as np
import polars as pl
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.collections import PathCollection
from matplotlib.figure import Figure, SubFigure
from scipy.special import betainc

from isoweave.errors import InputError
from isoweave.formats.h5ad import table_of
from isoweave.report.structures import Scale, draw_isoforms, draw_junctions, group_junctions
from isoweave.splicing.counts import labels_of, site_counts
from isoweave.splicing.differential import differential
from isoweave.splicing.heterogeneity import fit_groups

_WIDTH = 7.2  # inches: two columns
_MOST_GROUPS, _MOST_TISSUES = 12, 4
# Okabe and Ito's colours, which most colour-blind readers tell apart, and then Tol's.
COLOURS = "#0072B2 #E69F00 #009E73 #CC79A7 #56B4E9 #D55E00 #332288 #999933 #882255 #44AA99 #661100 #777777".split()  # noqa: SIM905
_STYLE = {
    "font.size": 7,
    "axes.titlesize": 7.5,
    "axes.titlelocation": "left",
    "axes.linewidth": 0.6,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "text.parse_math": False,  # names are text, dollar signs and all
    "pdf.fonttype": 42,  # text stays text, for editors
    "svg.fonttype": "none",
    "svg.hashsalt": "isoweave",
    "savefig.dpi": 300,
}


@contextmanager
def style() -> Iterator[None]:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        yield


def _choose_site(sites: AnnData, groupby: str) -> str:
    """That which differs most between groups, or else has most molecules on its rarer side."""
    tests = differential(sites, groupby=groupby)
    included, covered = (own.sum(axis=0) for own in site_counts(sites, slice(None)))
    return tests["feature_id"][0] if len(tests) else sites.var_names[np.minimum(included, covered - included).argmax()]


def _draw_distributions(
    axes: Axes, included: np.ndarray, covered: np.ndarray, group: np.ndarray, names: list[str]
) -> None:
    """Each cell as a dot, sized by its molecules; and the fitted distribution of PSI as its middle 50% and 90%."""
    rng, grid = np.random.default_rng(0), np.linspace(0, 1, 501)
    for number, (mean, phi) in enumerate(fit_groups(included, covered, group, len(names))):
        own = np.flatnonzero((group == number) & (covered > 0))
        jitter, sizes = rng.uniform(-0.36, 0.08, len(own)), np.minimum(2.5 * covered[own] ** 0.7, 30)
        alpha = float(np.clip(40 / max(1, len(own)), 0.08, 0.5))
        axes.scatter(
            number + jitter, included[own] / covered[own], sizes, COLOURS[number], alpha=alpha, lw=0, rasterized=True
        )
        if len(own):
            size = 1 / max(phi, 1e-4) - 1
            ends = grid[
                betainc(mean * size, (1 - mean) * size, grid).searchsorted([0.05, 0.25, 0.75, 0.95]).clip(0, 500)
            ]
            if (covered[own] > 1).sum() >= 10:
                axes.vlines([number + 0.26] * 2, ends[:2], ends[:1:-1], COLOURS[number], lw=[0.8, 3])
            axes.plot(number + 0.26, mean, "o", ms=3.5, mfc="white", mec="black", mew=0.7)
    slanted = len(names) * max(map(len, names)) > 40
    axes.set_xticks(
        range(len(names)), names, rotation=40 * slanted, ha="right" if slanted else "center", rotation_mode="anchor"
    )
    axes.set(
        ylim=(-0.04, 1.04), xlim=(-0.6, len(names) - 0.4), ylabel="PSI", title="Cells, and the fitted distribution"
    )


def _draw_map(
    axes: Axes, places: np.ndarray, title: str, tissue: bool, shown: np.ndarray, **marks: Any
) -> PathCollection:
    size = float(np.clip(5000 / len(places), 0.6, 14 if tissue else 4))
    axes.set(aspect="equal", title=title, yinverted=tissue)  # a tissue's rows count downwards
    axes.set_axis_off()
    axes.scatter(places[:, 0], places[:, 1], size, "#e2e2e2", lw=0, rasterized=True)
    return axes.scatter(places[shown, 0], places[shown, 1], size, lw=0, rasterized=True, **marks)


def _list_maps(sites: AnnData) -> list[tuple[str, np.ndarray, np.ndarray]]:
    """A title, cells and their places: for the first tissues, and for the UMAP if some cells are in none."""
    places = np.asarray(sites.obsm.get("spatial", np.full((sites.n_obs, 2), np.nan)))
    sample, names = labels_of(sites, "sample") if "sample" in sites.obs else (np.zeros(sites.n_obs), ["tissue"])
    placed = ~np.isnan(places[:, 0])
    maps = [(name, np.flatnonzero(placed & (sample == number))) for number, name in enumerate(names)]
    found = [(name, own, places[own]) for name, own in maps if len(own)][:_MOST_TISSUES]
    if "X_umap" in sites.obsm and not placed.all():
        found.append(("UMAP", np.arange(sites.n_obs), np.asarray(sites.obsm["X_umap"])))
    return found


def _draw_site(figure: SubFigure, sites: AnnData, group: np.ndarray, names: list[str], maps: list) -> None:
    included, covered = (own.toarray().ravel().astype(np.int64) for own in site_counts(sites, slice(None)))
    grid = figure.add_gridspec(max(1, len(maps)), 3 if maps else 1, width_ratios=[1.25, 1, 1] if maps else None)
    _draw_distributions(figure.add_subplot(grid[0, 0]), included, covered, group, names)
    for row, (title, cells, places) in enumerate(maps):
        own, tissue = np.flatnonzero(group[cells] >= 0), title != "UMAP"
        colours = np.array(COLOURS)[group[cells[own]]]
        _draw_map(figure.add_subplot(grid[row, 1]), places, f"Groups: {title}", tissue, shown=own, c=colours)
        own, axes = (
            np.argsort(covered[cells], kind="stable")[(covered[cells] == 0).sum() :],
            figure.add_subplot(grid[row, 2]),
        )
        psi = included[cells[own]] / covered[cells[own]]
        dots = _draw_map(axes, places, f"PSI: {title}", tissue, shown=own, c=psi, cmap="viridis", vmin=0, vmax=1)
        figure.colorbar(dots, ax=axes, shrink=0.55, aspect=14, ticks=[0, 0.5, 1], label="PSI (grey: not covered)")


def plot_gene(
    gene: str,
    sites: AnnData,
    junctions: AnnData,
    isoforms: dict[str, np.ndarray],
    *,
    groupby: str = "group",
    site: str | None = None,
) -> Figure:
    """A gene's isoforms, its junctions' molecules in each group, and one site's PSI by group and on the map of cells.

    `gene` is its ID, and `isoforms` has each one's exons, as from `read_isoforms`. The 12 largest groups are shown.
    """
    sites, junctions = (data[:, data.var["gene_id"] == gene].copy() for data in (sites, junctions))
    if site is not None and site not in sites.var_names:
        raise InputError(f"{gene} has no site {site}. Its sites are: {', '.join(sites.var_names) or 'none'}.")
    if not junctions.n_vars:
        raise InputError(f"{gene} has no junction with 5 molecules in these cells. Choose another gene.")
    group, names = labels_of(sites, groupby)
    largest = np.sort(np.argsort(-np.bincount(group[group >= 0]), kind="stable")[:_MOST_GROUPS])
    group, names = np.where(np.isin(group, largest), largest.searchsorted(group), -1), [names[own] for own in largest]
    sites = sites[:, [site or _choose_site(sites, groupby)]].copy() if sites.n_vars else sites
    table, counts = group_junctions(junctions[sites.obs_names], group, len(names))
    scale, maps = Scale(isoforms, table), _list_maps(sites)
    heights = [0.5] * len(names) + [0.15 * len(isoforms) + 0.1]
    parts = [sum(heights) + 0.65, *[2.1 * max(1, len(maps))] * sites.n_vars]
    with style():
        figure = Figure((_WIDTH, sum(parts)), layout="constrained")
        top, *bottom = figure.subfigures(len(parts), height_ratios=parts, squeeze=False).ravel()
        *tracks, lowest = top.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False).ravel()
        title = f"{junctions.var['gene_name'].iloc[0]}: molecules at each junction"
        top.suptitle(title, x=0.01, ha="left", fontweight="bold", fontsize=8)
        for number, axes in enumerate(tracks):
            draw_junctions(axes, scale, table, counts[number], names[number], COLOURS[number])
        facts = table_of(sites.var, "site_id").row(0, named=True) if sites.n_vars else {}
        draw_isoforms(lowest, scale, isoforms, table["contig"][0], facts)
        for part in bottom:
            title = f"{facts['site_id']}: {facts['event'].replace('_', ' ').replace(',', ', ')}"
            part.suptitle(title, x=0.01, ha="left", fontweight="bold", fontsize=8)
            _draw_site(part, sites, group, names, maps)
    return figure


def plot_heterogeneity(table: pl.DataFrame) -> Figure:
    """Mean PSI against phi, from what `heterogeneity` gives. The sites whose phi is most surely high are named."""
    table = table.with_columns(width=pl.col("phi_high") - pl.col("phi_low")).sort("width", descending=True)
    named = (
        table.filter(pl.col("phi_low") > 0.05)
        .sort("phi_low", descending=True)
        .unique("gene_name", keep="first", maintain_order=True)
    )
    with style():
        figure = Figure((_WIDTH / 2, 2.9), layout="constrained")
        axes = figure.subplots()
        size = float(np.clip(4000 / max(1, len(table)), 2, 12))
        dots = axes.scatter(
            table["psi"], table["phi"], size, table["width"], cmap="viridis", vmin=0, vmax=0.5, lw=0, rasterized=True
        )
        taken: list[tuple[float, float]] = []
        for name, psi, phi, low, high in named.select("gene_name", "psi", "phi", "phi_low", "phi_high")[
            :10
        ].iter_rows():
            if all(abs(psi - x) > 0.25 or abs(phi - y) > 0.05 for x, y in taken):
                taken.append((psi, phi))
                axes.vlines(psi, low, high, "#555555", lw=0.5, zorder=0)
                side = {"xytext": (3, 0)} if psi < 0.75 else {"xytext": (-3, 0), "ha": "right"}
                axes.annotate(name, (psi, phi), textcoords="offset points", va="center", size=6, style="italic", **side)
        axes.set(xlim=(-0.02, 1.02), ylim=(-0.03, 1.03), xlabel="Mean PSI", ylabel="Dispersion between cells, φ")
        axes.set_title(f"{len(table):,} splice sites")
        figure.colorbar(dots, shrink=0.6, aspect=16, extend="max", label="Width of the 95% interval of φ")
    return figure
