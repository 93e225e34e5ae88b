"""Isoforms and junctions, drawn from 5' to 3' with their introns shortened.

Positions here are boundaries between the bases of a contig, counted from 0.
"""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from anndata import AnnData
from matplotlib.axes import Axes
from scipy.sparse import csr_array

from isoweave.formats.annotation import read_exons
from isoweave.formats.h5ad import table_of
from isoweave.splicing.counts import indicator
from isoweave.splicing.usage import read_sets

_MOST_ISOFORMS, _LEAST_SHARE = 12, 0.01  # of the gene's molecules, and of those at its commonest junction
_SIDES = {"included": "#222222", "excluded": "#999999", None: "#d0d0d0"}
_SITE = "#D55E00"


def read_isoforms(catalogue: Path | str, isoform_sets: AnnData, gene: str) -> dict[str, np.ndarray]:
    """The exons, as [exon, start or end], of the isoforms that have 1% of a gene's molecules; the commonest first."""
    own = isoform_sets[:, isoform_sets.var["gene_id"] == gene].copy()
    sets = read_sets(own, own)
    table = sets.isoforms.with_columns(share=sets.shares(sets.counts.sum(axis=0)))
    names = table.filter(pl.col("share") >= _LEAST_SHARE).sort("share", descending=True)["transcript_id"][
        :_MOST_ISOFORMS
    ]
    exons = read_exons(Path(catalogue)).filter(pl.col("transcript_id").is_in(names.implode()))
    exons = exons.filter(pl.col("contig") == pl.first("contig")).sort("start")
    found = {name: exons.filter(transcript_id=name)["start", "end"].to_numpy() for name in names}
    return {name: own for name, own in found.items() if len(own)}


def group_junctions(junctions: AnnData, group: np.ndarray, groups: int) -> tuple[pl.DataFrame, np.ndarray]:
    """The junctions that are not rare in every group, and their molecules as [group, junction]."""
    counts = (indicator(group, groups) @ csr_array(junctions.X)).toarray()
    kept = (counts >= _LEAST_SHARE * counts.max(axis=1, keepdims=True, initial=1)).any(axis=0) | (not counts.any())
    return table_of(junctions.var, "junction_id").with_columns(pl.col("start") - 1).filter(kept), counts[:, kept]


class Scale:
    """Long exons are shortened too, so that small ones show."""

    def __init__(self, isoforms: dict[str, np.ndarray], junctions: pl.DataFrame):
        exons = np.concatenate([np.empty((0, 2)), *isoforms.values()])
        self.minus = junctions["strand"][0] == "-"
        self.edges = np.unique(np.append(exons, junctions["start", "end"].to_numpy()))
        exonic = ((exons[:, :1] <= self.edges[:-1]) & (self.edges[:-1] < exons[:, 1:])).any(axis=0)
        sizes = np.diff(self.edges)
        drawn = np.minimum(sizes, np.where(exonic, 14 * sizes**0.5, 35 * sizes**0.2))
        self.places = np.append(0, np.cumsum(drawn)) / drawn.sum()

    def __call__(self, positions: np.ndarray) -> np.ndarray:
        places = np.interp(positions, self.edges, self.places)
        return 1 - places if self.minus else places


def draw_junctions(
    axes: Axes, scale: Scale, junctions: pl.DataFrame, counts: np.ndarray, name: str, colour: str
) -> None:
    """Arcs as thick as their share. Of those that overlap, the shortest go below the line."""
    spans, turn = np.sort(scale(junctions["start", "end"].to_numpy()), axis=1), np.linspace(0, np.pi, 40)
    above = np.ones(len(spans), bool)
    for row in np.argsort(spans[:, 0] - spans[:, 1], kind="stable")[1:]:
        met = (
            (spans[:, 0] < spans[row, 1]) & (spans[:, 1] > spans[row, 0]) & (np.ptp(spans, axis=1) > np.ptp(spans[row]))
        )
        above[row] = 2 * above[met].sum() <= met.sum()
    labels: list[tuple[float, float]] = []
    for row in np.argsort(-counts, kind="stable")[: np.count_nonzero(counts)]:
        (left, right), share = spans[row], counts[row] / counts.max()
        middle, height = (left + right) / 2, (0.45 + 0.55 * min(1, 3 * (right - left))) * (1 if above[row] else -1)
        axes.plot(middle + (right - left) / 2 * np.cos(turn), height * np.sin(turn), colour, lw=0.3 + 2.2 * share)
        if all(
            abs(middle - x) > 0.008 * len(f"{counts.max():.0f}") + 0.004 or abs(height - y) > 0.5 for x, y in labels
        ):
            labels.append((middle, height))
            box = {"facecolor": "white", "lw": 0, "pad": 0.5}
            axes.text(middle, height, f"{counts[row]:.0f}", ha="center", va="center", size=5.5, bbox=box)
    axes.axhline(0, color="#cccccc", lw=0.4, zorder=0)
    axes.set(ylim=(-1.3 if not above.all() else -0.2, 1.3), yticks=[0], yticklabels=[name])
    axes.tick_params(length=0, labelcolor=colour)
    axes.spines[:].set_visible(False)


def draw_isoforms(axes: Axes, scale: Scale, isoforms: dict[str, np.ndarray], contig: str, site: dict[str, Any]) -> None:
    """Shaded by their side of the `site`, if there is one, whose splice sites are marked."""
    listed = {
        name: (site.get(name) or "").split(",")
        for side in list(_SIDES)[:2]
        for name in (f"{side}_isoforms", f"{side}_sites")
    }
    for row, (name, exons) in enumerate(isoforms.items()):
        side = next((side for side in list(_SIDES)[:2] if name in listed[f"{side}_isoforms"]), None)
        places, colour = np.sort(scale(exons), axis=1), _SIDES[side if site else "included"]
        axes.hlines(row, places.min(), places.max(), colour, lw=0.6)
        label = side or "neither"
        axes.barh(row, np.ptp(places, axis=1), 0.62, places[:, 0], color=colour, label=label)
    marks = np.array([int(own) - 0.5 for own in listed["included_sites"] if own])
    axes.vlines(scale(marks), -0.6, len(isoforms) - 0.4, _SITE, lw=0.5, ls=(0, (3, 2)), label="splice sites of the PSI")
    if site:
        handles = dict(zip(*axes.get_legend_handles_labels()[::-1], strict=True))
        place: dict[str, Any] = {"loc": "outside upper right", "ncols": 4, "handlelength": 1.2, "borderaxespad": 0.2}
        axes.figure.legend(handles.values(), handles.keys(), **place)
    ticks = scale.edges[np.unique(scale.places.searchsorted(np.linspace(0.05, 0.92, 5)))]
    axes.set_xticks(scale(ticks), [f"{tick:,.0f}" for tick in ticks])
    axes.set_yticks(range(len(isoforms)), list(isoforms), size=6)
    axes.set(xlim=(-0.01, 1.01), ylim=(len(isoforms) - 0.3, -0.7))
    axes.set_xlabel(f"{contig}, {'minus' if scale.minus else 'plus'} strand, from 5' to 3' (not to scale)")
    axes.tick_params(axis="y", length=0)
    axes.spines["left"].set_visible(False)
