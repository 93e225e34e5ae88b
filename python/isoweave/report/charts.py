"""The geometry of the report's charts. These hold only numbers and plain text; the templates make the markup."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from isoweave.report.words import brief

LEFT, RIGHT, TOP, BOTTOM = 52, 326, 10, 180  # of the plotted area, in a drawing of 340 by 220
BLUE, ORANGE, GREY = "#0b6aa8", "#d9730d", "#98a2ad"


class Line(NamedTuple):
    label: str
    colour: str
    x: Sequence[float]
    y: Sequence[float]


class Axis(NamedTuple):
    title: str
    ticks: list[float]  # the first and last are its ends
    log: bool = False
    write: Callable[[float], str] = brief

    def place(self, value: float, start: int, end: int) -> float:
        low, high, own = (math.log(one) if self.log else one for one in (self.ticks[0], self.ticks[-1], value))
        return round(start + (end - start) * (own - low) / (high - low), 1)


class Chart(NamedTuple):
    x_title: str
    y_title: str
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]
    lines: list[tuple[str, str]]  # colour and points
    legend: list[tuple[str, str]]  # colour and label
    kind: str = "chart"


class Bars(NamedTuple):
    rows: list[tuple[str, int, float]]  # label, count and share
    kind: str = "bars"


class Grid(NamedTuple):
    x_title: str
    y_title: str
    labels: list[str]
    squares: list[tuple[int, int, str, float]]  # row, column, colour and opacity
    legend: list[tuple[str, str]]
    kind: str = "grid"


class Table(NamedTuple):
    headers: list[str]
    rows: Sequence[Sequence[str]]
    texts: int  # how many of the first columns are text, not numbers
    kind: str = "table"


class Panel(NamedTuple):
    title: str
    caption: str
    body: tuple | None = None  # any of the above, or a map
    wide: bool = False


def linear_axis(title: str, highest: float, write: Callable[[float], str] = brief, least_step: float = 1) -> Axis:
    """From zero, in at most five round steps."""
    rough = max(highest / 5, least_step)
    power = 10 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return Axis(title, [step * i for i in range(max(1, math.ceil(highest / step - 1e-9)) + 1)], write=write)


def share_axis(title: str, highest: float = 1) -> Axis:
    return linear_axis(title, highest, "{:.0%}".format, 0.01)


def log_axis(title: str, lowest: float, highest: float) -> Axis:
    first = math.floor(math.log10(lowest))
    return Axis(title, [10**i for i in range(first, max(first + 1, math.ceil(math.log10(highest))) + 1)], log=True)


def chart(x: Axis, y: Axis, lines: Iterable[Line]) -> Chart:
    drawn, legend = [], dict[str, str]()
    for line in lines:
        points = [
            f"{x.place(a, LEFT, RIGHT):g},{y.place(b, BOTTOM, TOP):g}" for a, b in zip(line.x, line.y, strict=True)
        ]
        drawn.append((line.colour, " ".join(points if len(points) > 1 else points * 2)))
        legend |= {line.colour: line.label} if line.label else {}
    x_ticks = [(x.place(tick, LEFT, RIGHT), x.write(tick)) for tick in x.ticks]
    y_ticks = [(y.place(tick, BOTTOM, TOP), y.write(tick)) for tick in y.ticks]
    return Chart(x.title, y.title, x_ticks, y_ticks, drawn, list(legend.items()))


def bars(counts: Mapping[str, int], labels: Mapping[str, str] | None = None) -> Bars:
    """Of those that occur, in the order of any `labels`."""
    total, labels = sum(counts.values()), labels or {}
    names = dict.fromkeys([*labels, *counts])
    return Bars([(labels.get(name, name), counts[name], counts[name] / total) for name in names if counts.get(name)])
