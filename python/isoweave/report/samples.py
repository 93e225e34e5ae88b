"""A sample as the report knows it: its two JSON files, and the figures that follow from them."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from isoweave.design import Design

ALIGNED = "counted", "empty_droplet", "antisense", "intergenic"  # fates


def ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


@dataclass
class Sample:
    name: str
    condition: str
    folder: Path
    summary: dict[str, Any] = field(default_factory=dict)  # empty if it got no results
    quality: dict[str, Any] = field(default_factory=dict)
    spatial: bool = False

    @property
    def unit(self) -> str:
        return "spot" if self.spatial else "cell"

    @property
    def fates(self) -> dict[str, int]:
        """Of its own cDNAs. Those with another sample's index are no loss."""
        return {name: count for name, count in self.summary.get("cdna_fates", {}).items() if name != "other_sample"}

    def cdnas(self, *fates: str) -> int:
        """With any of these fates; or all."""
        return sum(count for name, count in self.fates.items() if name in fates or not fates)

    @property
    def saturation(self) -> float | None:
        """The share of the counted reads that repeat a molecule. It needs UMIs."""
        curves = self.quality.get("saturation", {})
        return 1 - curves["molecules"][-1] / curves["reads"][-1] if "molecules" in curves else None

    def figures(self) -> dict[str, float]:
        """Those of MEASURES that apply to it."""
        summary, short = self.summary, self.summary.get("short_reads", {})
        found = {name: summary.get(name) for name in MEASURES} | {
            "counted": ratio(self.cdnas("counted"), self.cdnas()),
            "saturation": self.saturation,
            "median_length": self.quality.get("lengths", {}).get("counted_cdnas", {}).get("median"),
            "fragments": short.get("fragments"),
            "mapped": ratio(short.get("mapped", 0), short.get("fragments", 0)),
        }
        return {name: value for name, value in found.items() if value is not None}


# Each figure's title and meaning.
MEASURES = {
    "reads": ("Long reads", "Long reads in the sample's files"),
    "counted": ("cDNAs counted", "The share of the sample's cDNAs that is in the counts"),
    "molecules": ("Molecules", "The sum of the gene counts"),
    "cells": ("Cells", "Cells, or spots in the tissue"),
    "median_molecules_per_cell": ("Molecules per cell", "The median over cells or spots"),
    "median_genes_per_cell": ("Genes per cell", "The median over cells or spots"),
    "saturation": ("Saturation", "The share of the counted cDNAs that repeat a molecule"),
    "median_length": ("cDNA length", "The median of the counted cDNAs, in bases"),
    "fragments": ("Short fragments", "Short reads, or pairs of them"),
    "mapped": ("Short mapped", "The share of the short fragments that fits a gene"),
}
SHARES = "counted", "saturation", "mapped"


def _read(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.exists() else {}


def read_samples(results: Path, design: Design, spatial: set[str]) -> list[Sample]:
    """In the order of the sheet, with those that got no results."""
    names = [folder.name for folder in results.iterdir() if (folder / "summary.json").exists()]
    present = {design.of(name).name for name in names}
    names += [member.name for member in design.members if member.name not in present]
    return [
        Sample(
            name,
            design.of(name).condition,
            results / name,
            _read(results / name / "summary.json"),
            _read(results / name / "quality.json"),
            name in spatial,
        )
        for name in design.in_order(names)
    ]
