"""The digests of a condition's samples, over one stretch of the genome."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.assembly.digest import JUNCTION, PAIR
from isoweave.reference.fitting import SHORTEST_OVERHANG
from isoweave.tables import between, column, notes, read_table

_QUANTILES = np.array([0.06, 0.27, 0.5, 0.73, 0.94])  # of fragment lengths, which stand for all
_USUAL_SIZES = np.array([140.0, 175, 200, 225, 260])  # for single reads, which cannot show theirs


class Protocol(NamedTuple):
    """Of the condition's average read."""

    read: float  # aligned bases
    overhang: float  # the bases that it needs past a junction, were there one such limit
    sizes: np.ndarray  # of fragments
    paired: bool
    tilt: float  # coverage goes as this power of the distance from the 5' end


class Coverage(NamedTuple):
    positions: np.ndarray
    depths: np.ndarray  # from each position on
    areas: np.ndarray  # up to each position

    @classmethod
    def from_steps(cls, positions: np.ndarray, changes: np.ndarray) -> Coverage:
        order = np.argsort(positions, kind="stable")
        positions = np.concatenate([[0], positions[order], [1 << 40]])
        depths, last = np.cumsum(np.concatenate([[0], changes[order], [0]])), np.append(np.diff(positions) > 0, True)
        positions, depths = positions[last], depths[last].astype(float)
        return cls(positions, depths, np.append(0, np.cumsum(depths[:-1] * np.diff(positions))))

    def bases(self, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        return np.interp(ends, self.positions, self.areas) - np.interp(starts, self.positions, self.areas)


class Digests:
    """A sample's lanes are one sample."""

    def __init__(self, folders: Sequence[Path]):
        self.folders, self.facts = folders, [notes(read_table(folder / "steps.arrow")) for folder in folders]
        self.samples = sorted({facts["sample"] for facts in self.facts})
        self.sample = [self.samples.index(facts["sample"]) for facts in self.facts]
        self.depths = np.bincount(self.sample, [facts["bases"] + 1 for facts in self.facts])
        self.stranded = all(facts["orientation"] for facts in self.facts)
        reads, bases, spliced, anchors, sizes = (
            np.sum([facts[name] for facts in self.facts], axis=0)
            for name in ("reads", "bases", "spliced", "anchors", "sizes")
        )
        read, paired = max(25.0, bases / max(1, reads)), bool(sizes[1:].sum() > sizes[0])
        # Anchors are spread evenly from the limit to half of the read.
        overhang = float(np.clip(2 * anchors / max(1, spliced) - read / 2, SHORTEST_OVERHANG, read / 3))
        sizes = 1.0 + np.cumsum(sizes[1:]).searchsorted(_QUANTILES * sizes[1:].sum()) if paired else _USUAL_SIZES
        tilt = float(np.mean([facts["tilt"] for facts in self.facts]))
        self.protocol = Protocol(read, overhang, np.maximum(sizes, read), paired, tilt)

    def _table(self, name: str, keys: list[str], low: int, high: int) -> pl.DataFrame:
        parts = (between(read_table(folder / f"{name}.arrow"), keys[0], low, high) for folder in self.folders)
        return pl.concat(
            pl.DataFrame(own).with_columns(sample=number) for own, number in zip(parts, self.sample, strict=True)
        )

    def junctions(self, low: int, high: int) -> pl.DataFrame:
        return self._table("junctions", JUNCTION, low, high).group_by(*JUNCTION, "sample").sum()

    def pairs(self, low: int, high: int) -> pl.DataFrame:
        return self._table("pairs", PAIR, low, high)

    def steps(self, lane: int, low: int, high: int, strand: int) -> tuple[np.ndarray, np.ndarray]:
        """Positions and changes of a lane's coverage, on one strand or, with 0, on both."""
        table = between(read_table(self.folders[lane] / "steps.arrow"), "position", low, high)
        own = (1 - 2 * column(table, "backwards")) * self.facts[lane]["orientation"] * strand >= 0
        return column(table, "position")[own], column(table, "change")[own]

    def coverage(self, low: int, high: int, strand: int) -> Coverage:
        """Of all samples together, added one by one. No read may cross `low`."""
        positions, changes = np.empty((2, 0), np.int64)
        for lane in range(len(self.folders)):
            more = self.steps(lane, low, high, strand)
            total = Coverage.from_steps(np.append(positions, more[0]), np.append(changes, more[1]))
            positions, changes = total.positions[1:-1], np.diff(total.depths)[:-1].astype(np.int64)
        return total

    def bases(self, low: int, high: int, strand: int, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
        """[interval, sample]."""
        found = np.zeros((len(starts), len(self.samples)))
        for lane, sample in enumerate(self.sample):
            found[:, sample] += Coverage.from_steps(*self.steps(lane, low, high, strand)).bases(starts, ends)
        return found
