"""Cells as points: on the embedding and in the tissue. Where there are many, neighbours are drawn as one."""

import math
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.formats.tsv import scan_tsv
from isoweave.report.charts import Panel
from isoweave.report.words import plural, whole

_PALETTE = (
    *("#0b6aa8", "#e8850c", "#2e9e5b", "#cf3a3a", "#8a5cc2", "#8a5a3c", "#e377b9", "#b0b31c", "#19b5c4", "#1f2f5c"),
    *("#8fbbe8", "#f7c173", "#98d68a", "#f59c96", "#c9b3e0", "#0f5c46", "#8c1857", "#5f6b12"),
)
_RAMP = "#f3d43b", "#7cc65a", "#24998a", "#33628d", "#43206b"
_OTHER = "#c3c9d0"
_POINTS = 160_000  # of all tissue maps together, at about 8 bytes each
_MOST_POINTS = 20_000  # of one map
_FINEST = 600  # steps across a map
_COLUMNS = dict.fromkeys(("sample", "condition", "group"), pl.Categorical) | dict.fromkeys(
    ("molecules", "x", "y", "umap_1", "umap_2"), pl.Float32
)


class Map(NamedTuple):
    box: str
    dot: float
    layers: list[tuple[str, str]]  # colour and path
    legend: list[tuple[str, str]]
    kind: str = "map"


class _Colouring(NamedTuple):
    numbers: np.ndarray  # of each cell
    legend: list[tuple[str, str]]  # each number's colour and label


def read_cells(path: Path) -> pl.DataFrame:
    """What the maps need of `cells.tsv`. A column that it lacks is null."""
    if not path.exists():
        return pl.DataFrame(schema=_COLUMNS)
    table = scan_tsv(path)
    present = table.collect_schema().names()
    columns = (
        (pl.col(name) if name in present else pl.lit(None)).cast(kind).alias(name) for name, kind in _COLUMNS.items()
    )
    return table.select(columns).collect(engine="streaming")


def _commonest(labels: pl.Series) -> list[str]:
    """As many as there are colours, by name."""
    counts = labels.drop_nulls().alias("label").value_counts().cast({"label": pl.String})
    return sorted(counts.sort("count", "label", descending=[True, False])["label"][: len(_PALETTE)])


def _by_label(labels: pl.Series, names: list[str]) -> _Colouring:
    numbers = labels.cast(pl.String).cast(pl.Enum(names), strict=False).to_physical().fill_null(len(names))
    return _Colouring(numbers.to_numpy(), [*zip(_PALETTE, names, strict=False), (_OTHER, "other or none")])


def _by_amount(amounts: np.ndarray) -> _Colouring:
    lows = np.unique(np.quantile(amounts, np.arange(len(_RAMP)) / len(_RAMP), method="lower"))
    highs = [*(lows[1:] - 1), amounts.max()]
    labels = [whole(low) + f" to {whole(high)}" * bool(high > low) for low, high in zip(lows, highs, strict=True)]
    return _Colouring(np.searchsorted(lows, amounts, "right") - 1, list(zip(_RAMP, labels, strict=False)))


def _draw(places: np.ndarray, colouring: _Colouring, most: int, filled: float) -> Map:
    """With over `most` cells, each square of a grid shows one of its cells, taken at random. Unlike a vote, that keeps
    rare groups in proportion. `filled` is the share of the map that the dots are to cover."""
    steps = _FINEST if len(places) <= most else math.isqrt(most) - 1
    places = places - places.min(axis=0)
    grid = (places * (steps / (places.max() or 1))).round().astype(np.int64)
    width, height = grid.max(axis=0).tolist()
    chosen = np.full((height + 1) * (width + 1), -1)
    keys = np.random.default_rng(0).integers(0, 1 << 30, len(grid)) << 32 | np.arange(len(grid))
    np.maximum.at(chosen, grid[:, 1] * (width + 1) + grid[:, 0], keys)
    chosen = chosen[chosen >= 0] & (1 << 32) - 1
    grid, numbers, layers, legend = grid[chosen], colouring.numbers[chosen], [], []
    for number in np.flatnonzero(np.bincount(colouring.numbers)).tolist():
        moves = np.diff(grid[numbers == number], axis=0, prepend=0).tolist()
        layers.append((colouring.legend[number][0], "".join(f"m{x} {y}h0" for x, y in moves)))
        legend.append(colouring.legend[number])
    spread = math.sqrt(filled * max(width * height, steps) / len(grid))
    dot = round(min(max(spread, steps / 200), steps / 30), 1) if steps == _FINEST else 1.3
    side = max(width, height, steps / 2) + 2 * dot
    tall = max(height + 2 * dot, side / 2)
    box = f"{(width - side) / 2:g} {(height - tall) / 2:g} {side:g} {tall:g}"
    return Map(box, dot, sorted(layers, key=lambda layer: -len(layer[1])), legend)


def _placed(cells: pl.DataFrame, *axes: str) -> pl.DataFrame:
    return cells.filter(pl.col(axis).is_finite() for axis in axes)


def _thinned(count: int, most: int) -> str:
    return " Where they crowd, one stands for its neighbours." * (count > most)


def embedding_panels(cells: pl.DataFrame) -> Iterator[Panel]:
    groups, cells = _commonest(cells["group"]), _placed(cells, "umap_1", "umap_2")
    if len(cells) < 2:
        return
    places = cells.select("umap_1", -pl.col("umap_2")).to_numpy()
    captions = {
        "group": f"A UMAP of {plural(len(cells), 'cell')} or spots. Those that lie together are alike, but distances "
        "between islands mean little." + _thinned(len(cells), _MOST_POINTS),
        "sample": "Shifts between samples are taken out, but an island of one sample may still be a batch effect.",
        "condition": "The same cells.",
    }
    samples = cells["sample"].n_unique()
    shown = {"group": True, "sample": samples > 1, "condition": 1 < cells["condition"].n_unique() < samples}
    for label in filter(shown.get, captions):
        colouring = _by_label(cells[label], groups if label == "group" else _commonest(cells[label]))
        yield Panel(f"Embedding, by {label}", captions[label], _draw(places, colouring, _MOST_POINTS, 0.1))


def tissue_panels(cells: pl.DataFrame) -> dict[str, list[Panel]]:
    """For each sample that has positions. Rows of the image run downwards."""
    groups, found = _commonest(cells["group"]), {}
    tissues = _placed(cells, "x", "y").partition_by("sample")
    for own in tissues:
        places, most = own["x", "y"].to_numpy(), max(16, min(_MOST_POINTS, _POINTS // (2 * len(tissues))))
        caption = f"{plural(len(own), 'spot')} at their positions." + _thinned(len(own), most)
        amounts = _by_amount(own["molecules"].fill_null(0).to_numpy())
        found[own["sample"][0]] = [
            Panel("Tissue, by group", caption, _draw(places, _by_label(own["group"], groups), most, 0.8)),
            Panel("Tissue, by molecules", "Molecules counted in each spot.", _draw(places, amounts, most, 0.8)),
        ]
    return found
