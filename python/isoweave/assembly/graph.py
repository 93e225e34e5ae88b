"""The splice graphs of a stretch of the genome, from all samples of a condition.

A graph runs along the forward strand, and holds both strands unless every sample is stranded: reads that could be of
either gene are then shared as between any two isoforms. An intron has a `left` and a `right` end.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from isoweave.assembly.digest import JUNCTION, PAIR
from isoweave.assembly.evidence import Coverage, Digests
from isoweave.assembly.segments import find_segments
from isoweave.ragged import Ragged, run_offsets

_LEAST_SHARE, _LEAST_SHARE_ALONE = 0.003, 0.02  # of the coverage beside a junction; if few samples have it
_FEW_SAMPLES = 0.2  # IntAPT's
_SHORTEST_INTRON, _LONG_INTRON = 25, 100_000
_LONE_ANCHOR = 15  # bases on each side of a junction that only one read has
_MOST_JUNCTIONS = 300  # of a locus


class Locus(NamedTuple):
    bounds: np.ndarray  # [segment, start or end]
    bases: np.ndarray  # [segment, sample]
    junctions: np.ndarray  # [junction; the segment before, the one after, and its strand or 0]
    reads: np.ndarray  # [junction, sample]
    pairs: np.ndarray  # [pair, its two junctions], of those that fragments show together
    fragments: np.ndarray  # [pair, sample]
    crossing: np.ndarray  # the coverage from each segment into the next, if they touch; else -1


def credible_junctions(
    by_sample: pl.DataFrame, coverage: Coverage, digests: Digests, known: pl.DataFrame
) -> pl.DataFrame:
    """In order, with their `reads` and `strand`. `known` has the junctions and strands of annotation and long reads."""
    table = by_sample.group_by(JUNCTION).agg(pl.sum("reads", "unique", "anchor", "strand"), samples=pl.len())
    table = table.join(known, JUNCTION, "left", suffix="_known").sort(JUNCTION)
    samples, (left, right) = len(digests.samples), (table[name].to_numpy() for name in JUNCTION)
    sides = pl.DataFrame({"before": coverage.bases(left - 1, left), "after": coverage.bases(right, right + 1)})
    reads, size, weaker = pl.col("reads"), pl.col("right") - pl.col("left"), pl.min_horizontal("before", "after")
    alone = pl.col("samples") < max(min(2, samples), _FEW_SAMPLES * samples)
    share = pl.when(alone | (size > _LONG_INTRON)).then(_LEAST_SHARE_ALONE).otherwise(_LEAST_SHARE)
    stronger = pl.max_horizontal(reads.max().over("left"), reads.max().over("right"))
    supported = (reads >= share * pl.max_horizontal(weaker, stronger * 0.5)) & (10 * pl.col("unique") >= reads)
    supported &= (size >= _SHORTEST_INTRON) & (
        (reads > 1) | ((pl.col("anchor") >= _LONE_ANCHOR) & (size <= _LONG_INTRON))
    )
    if all(facts["has_strands"] for facts in digests.facts):  # so one with none has no motif
        supported &= pl.col("strand") != 0
    supported &= ~alone | (reads <= 2 * pl.col("samples") + 2) | (samples < 4)  # or it would be in more of them
    table = table.hstack(sides).filter(supported | pl.col("strand_known").is_not_null())
    strand = pl.when(pl.col("strand_known") != 0).then("strand_known").otherwise(pl.col("strand").sign())
    return table.select(*JUNCTION, "reads", strand=strand)


def _by_sample(table: pl.DataFrame, row: str, value: str, shape: tuple[int, int]) -> np.ndarray:
    return coo_array((table[value].to_numpy().astype(float), (table[row], table["sample"])), shape).toarray()


def _connect(table: pl.DataFrame, bounds: np.ndarray, touching: np.ndarray) -> tuple[pl.DataFrame, Ragged]:
    """The junctions by `locus`, with the segments `before` and `after` them; and each locus's segments."""
    before, after = (
        np.minimum(bounds[:, side].searchsorted(table[name]), len(bounds) - 1)
        for side, name in ((1, "left"), (0, "right"))
    )
    table = table.with_columns(before=before, after=after)
    table = table.filter(
        (bounds[before, 1] == table["left"].to_numpy()) & (bounds[after, 0] == table["right"].to_numpy())
    )
    while True:  # the weakest junctions of a tangle are dropped until it falls apart
        links = np.append(table["before"], touching), np.append(table["after"], touching + 1)
        count, labels = connected_components(coo_array((np.ones(len(links[0])), links), (len(bounds),) * 2), False)
        table = table.with_columns(locus=labels[table["before"]])
        limit = pl.max_horizontal(pl.len() * 0.8, _MOST_JUNCTIONS)
        kept = table.filter((pl.col("reads").rank("ordinal", descending=True) <= limit).over("locus"))
        if len(kept) == len(table):
            break
        table = kept
    return table.sort("locus", *JUNCTION).with_row_index("junction"), Ragged.by_label(
        np.arange(len(labels)), labels, count
    )


def find_loci(digests: Digests, low: int, high: int, strand: int, known: pl.DataFrame) -> Iterator[Locus]:
    """On one strand or, with 0, on both."""
    coverage, by_sample, samples = (
        digests.coverage(low, high, strand),
        digests.junctions(low, high),
        len(digests.samples),
    )
    table = credible_junctions(by_sample, coverage, digests, known)
    table = table.filter(pl.col("strand") == strand) if strand else table
    if table.is_empty():
        return
    bounds = find_segments(table, coverage, digests.protocol.read * (1 + digests.protocol.paired), low, high)
    if not len(bounds):
        return
    touching = np.flatnonzero(bounds[1:, 0] == bounds[:-1, 1])
    table, members = _connect(table, bounds, touching)
    numbers = table.select(*JUNCTION, "junction", "locus")
    reads = _by_sample(by_sample.join(numbers, JUNCTION), "junction", "reads", (len(table), samples))
    pairs = (
        digests.pairs(low, high)
        .join(numbers, JUNCTION)
        .join(numbers, left_on=[*PAIR[2:], "locus"], right_on=[*JUNCTION, "locus"])
    )
    pairs = pairs.with_columns(pair=pl.struct("junction", "junction_right").rank("dense") - 1)
    listed = pairs.unique("pair").sort("pair")["junction", "junction_right"].to_numpy().astype(np.int64).reshape(-1, 2)
    fragments, bases = (
        _by_sample(pairs, "pair", "fragments", (len(listed), samples)),
        digests.bases(low, high, strand, *bounds.T),
    )
    crossing, edge = np.full(len(bounds), -1.0), bounds[touching, 1]
    crossing[touching] = np.minimum(coverage.bases(edge - 8, edge), coverage.bases(edge, edge + 8)) / 8
    junctions, locus = table["before", "after", "strand"].to_numpy().astype(np.int64), table["locus"].to_numpy()
    for first, last in pairwise(run_offsets(locus)):
        own, rows = members.row(locus[first]), slice(*listed[:, 0].searchsorted([first, last]))
        local = np.column_stack([own.searchsorted(junctions[first:last, :2]), junctions[first:last, 2]])
        yield Locus(
            bounds[own], bases[own], local, reads[first:last], listed[rows] - first, fragments[rows], crossing[own]
        )
