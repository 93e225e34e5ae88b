"""`quality.json`: a sample's curves and histograms, a few kilobytes whatever its size."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from isoweave.demux.segment import LONGEST_CDNA
from isoweave.fates import Fate
from isoweave.quantify.matching import Kind
from isoweave.ragged import run_offsets
from isoweave.results.ledger import STAMP
from isoweave.tables import column, files_in, notes, read_table

_LENGTH_EDGES = np.append(0, 10 ** (np.arange(20, 101) / 20)).round().astype(np.int64)  # bases, up to 100,000
_DEPTHS = np.array([0, 0.01, 0.025, 0.05, *np.arange(1, 11) / 10])  # shares of the reads
_MOST_READS = 5000  # a thing with more is as certain to be seen at each of those depths
_KNEE_POINTS = 120
_ISOFORM_EDGES = 0, 500, 1000, 2000, 4000  # bases
_STEPS = 20  # along an isoform


class Lengths:
    """Reads and counted cDNAs by their length, summed over the chunks."""

    def __init__(self) -> None:
        self._counts = {name: np.zeros(LONGEST_CDNA + 1, np.int64) for name in ("reads", "counted_cdnas")}

    def add(self, ledger: pa.Table, fate: np.ndarray) -> None:
        own = fate != Fate.OTHER_SAMPLE
        reads = column(ledger, "read_length")[own][run_offsets(column(ledger, "row")[own])[:-1]]
        cdnas = (column(ledger, "end") - column(ledger, "start"))[fate == Fate.COUNTED]
        for counts, lengths in zip(self._counts.values(), (reads, cdnas), strict=True):
            more = np.bincount(np.minimum(lengths, LONGEST_CDNA))
            counts[: len(more)] += more

    def describe(self) -> dict[str, Any]:
        return {"edges": _LENGTH_EDGES.tolist()} | {
            name: {
                "counts": np.add.reduceat(counts, _LENGTH_EDGES).tolist(),
                "median": _middle(counts),
                "n50": _middle(counts * np.arange(len(counts))),
            }
            for name, counts in self._counts.items()
        }


def _middle(weights: np.ndarray) -> int:
    return int(np.searchsorted(np.cumsum(weights), weights.sum() / 2))


def describe_knee(counts: np.ndarray, is_cell: np.ndarray) -> dict[str, list[int]]:
    """At some ranks, the droplet's clean reads and how many droplets up to there are cells."""
    keys = np.sort((2 * counts + is_cell)[counts > 0])[::-1]
    cells = np.cumsum(keys & 1)
    wanted = np.append(np.geomspace(1, len(keys), _KNEE_POINTS).round(), [cells[-1], cells[-1] + 1])
    ranks = np.unique(wanted.clip(1, len(keys))).astype(np.int64)
    return {"ranks": ranks.tolist(), "reads": (keys[ranks - 1] >> 1).tolist(), "cells": cells[ranks - 1].tolist()}


def _by_reads(reads: np.ndarray) -> np.ndarray:
    return np.bincount(np.minimum(reads, _MOST_READS).astype(np.int64), minlength=_MOST_READS + 1)


def _expected(by_reads: np.ndarray) -> np.ndarray:
    """How many are seen at each depth. One with n reads is missed only if all n are left out."""
    sizes = np.flatnonzero(by_reads)
    return ((1 - (1 - _DEPTHS[:, None]) ** sizes) * by_reads[sizes]).sum(axis=1)


def describe_saturation(shards: list[pa.Table], genes: int, cells: int, has_umis: bool) -> dict[str, list[float]]:
    """What is expected of a random share of the counted reads. Each of `shards` has all verdicts of its droplets."""
    of_genes, (molecules, in_cells) = np.zeros(genes), np.zeros((2, _MOST_READS + 1), np.int64)
    for verdicts in shards:
        counted = column(verdicts, "fate") == Fate.COUNTED
        reads, gene, droplet = (column(verdicts, name)[counted] for name in ("reads", "gene", "droplet"))
        of_genes += np.bincount(gene, reads, genes)
        molecules += _by_reads(reads)
        if cells:
            pairs = np.unique(droplet.astype(np.int64) * genes + gene, return_inverse=True)[1]
            in_cells += _by_reads(np.bincount(pairs, reads))
    curves = {"reads": _DEPTHS * of_genes.sum(), "genes": _expected(_by_reads(of_genes))}
    if has_umis:
        curves["molecules"] = _expected(molecules)
    if cells:
        curves["mean_genes_per_cell"] = _expected(in_cells) / cells
    return {name: values.round(2).tolist() for name, values in curves.items()}


def describe_completeness(options: pa.Table, is_cell: np.ndarray) -> list[dict[str, Any]]:
    """For each size of isoform, how much and which part of it molecules cover. An option weighs its `posterior`."""
    own = (column(options, "kind") == Kind.ISOFORM) & is_cell[column(options, "droplet")]
    length, weight = column(options, "length")[own], column(options, "posterior")[own]
    lost_5, lost_3 = (column(options, name)[own].clip(0) / length for name in ("from_start", "to_end"))
    percent = (100 * (1 - lost_5 - lost_3)).clip(0).round().astype(np.int64)
    places, size = (np.arange(_STEPS)[:, None] + 0.5) / _STEPS, np.searchsorted(_ISOFORM_EDGES, length, "right") - 1
    covered, found = (lost_5 <= places) & (places <= 1 - lost_3), []
    for number, shortest in enumerate(_ISOFORM_EDGES):
        weights = weight * (size == number)
        by_percent, total = np.bincount(percent, weights, 101), weights.sum()
        if total >= 1:
            found.append(
                {
                    "from_length": shortest,
                    "to_length": (*_ISOFORM_EDGES, None)[number + 1],
                    "molecules": round(total),
                    "median": _middle(by_percent) / 100,
                    "shares": (np.add.reduceat(by_percent, np.arange(0, 100, 10)) / total).round(3).tolist(),
                    "coverage": ((covered * weights).sum(axis=1) / total).round(3).tolist(),
                }
            )
    return found


def write_quality(out: Path, lengths: Lengths, counted: Path, droplets: pa.Table, genes: int, has_umis: bool) -> None:
    is_cell, bulk = column(droplets, "is_cell"), notes(droplets)["method"] == "bulk"
    shards = [read_table(path) for path in files_in(counted / "verdicts")]
    quality = STAMP | {
        "lengths": lengths.describe(),
        "saturation": describe_saturation(shards, genes, 0 if bulk else int(is_cell.sum()), has_umis),
        "completeness": describe_completeness(read_table(counted / "pooled" / "ends.arrow"), is_cell),
    }
    if not bulk:
        quality["knee"] = describe_knee(column(droplets, "count"), is_cell)
    (out / "quality.json").write_text(json.dumps(quality) + "\n")
