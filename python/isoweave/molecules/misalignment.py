"""Learn from molecules with several copies which introns are misalignments, and put them right in those with few.

The *attribution table* counts, over all cells, the reads that show a *run* (one intron, or two in a row) by the run
that their molecule has in its place. A run is four positions, padded with zeros.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.jit import kernel
from isoweave.molecules.consensus import introns_within
from isoweave.ragged import Ragged, frozen
from isoweave.reference.blocks import bases_in

SEEN = [f"seen_{i}" for i in range(4)]
MEANT = [f"meant_{i}" for i in range(4)]
TRUSTED = 3  # agreeing reads, with which a molecule keeps its structure
_LARGEST_SLIP = 50  # bases of exon that a misalignment gains or loses
_LEAST_OUTVOTED = 3


@kernel
def _swaps(blocks: Ragged, outvoted: np.ndarray) -> np.ndarray:
    """The seen and meant run of each (outvoted, winning) pair of alignments that differ by one small slip."""
    swaps, count = np.zeros((len(outvoted), 8), np.int64), 0
    for loser, winner in outvoted:
        lost = blocks.values[blocks.offsets[loser] : blocks.offsets[loser + 1]]
        won = blocks.values[blocks.offsets[winner] : blocks.offsets[winner + 1]]
        (first, last), (won_first, won_last) = introns_within(lost, won), introns_within(won, lost)
        seen, meant = lost[first:last], won[won_first:won_last]
        while len(seen) and len(meant) and seen[0] == meant[0] and seen[1] == meant[1]:
            seen, meant = seen[2:], meant[2:]
        while len(seen) and len(meant) and seen[-1] == meant[-1] and seen[-2] == meant[-2]:
            seen, meant = seen[:-2], meant[:-2]
        if not 0 < len(seen) <= 4 or len(meant) > 4 or seen[0] <= won[0] or seen[-1] >= won[-1]:
            continue
        slip = bases_in(seen) - bases_in(meant)
        if abs(slip) <= _LARGEST_SLIP and (len(meant) == 0 or lost[0] < meant[0] < meant[-1] < lost[-1]):
            for i in range(4):
                swaps[count, i] = seen[i] if i < len(seen) else 0
                swaps[count, 4 + i] = meant[i] if i < len(meant) else 0
            count += 1
    return swaps[:count]


def _runs(blocks: Ragged, alignments: np.ndarray, introns: int) -> tuple[np.ndarray, np.ndarray]:
    """Each run of so many introns in these alignments, and which of them it is in."""
    counts = np.maximum(0, blocks.lengths()[alignments] // 2 - introns)
    owners = np.repeat(np.arange(len(alignments)), counts)
    ordinals = np.arange(len(owners)) - np.repeat(np.cumsum(counts) - counts, counts)
    runs = np.zeros((len(owners), 4), np.int64)
    runs[:, : 2 * introns] = blocks.values[
        (blocks.offsets[alignments][owners] + 2 * ordinals)[:, None] + np.arange(1, 2 * introns + 1)
    ]
    return runs, owners


def attribute(blocks: Ragged, winners: np.ndarray, agreeing: np.ndarray, outvoted: np.ndarray) -> pl.DataFrame:
    """One shard's part of the attribution table, sorted. Alignments are rows of `blocks`."""
    rows = [_swaps(blocks, outvoted)]
    reads = [np.ones(len(rows[0]), np.int64)]
    for introns in 1, 2:
        runs, owners = _runs(blocks, winners[agreeing > 1], introns)
        rows.append(np.tile(runs, 2))
        reads.append(agreeing[agreeing > 1][owners])
    table = pl.DataFrame(np.concatenate(rows), schema=SEEN + MEANT, orient="row").with_columns(
        reads=np.concatenate(reads)
    )
    return table.group_by(SEEN + MEANT).sum().sort(SEEN + MEANT)


def find_corrections(attributions: pl.DataFrame) -> pl.DataFrame:
    """The runs that are outvoted at least half as often as they are confirmed, each with the run that was meant."""
    table = attributions.group_by(SEEN + MEANT).agg(pl.col("reads").sum())
    upheld = pl.all_horizontal(pl.col(seen) == pl.col(meant) for seen, meant in zip(SEEN, MEANT, strict=True))
    confirmed = table.filter(upheld)
    swaps = (
        table.filter(~upheld)
        .with_columns(outvoted=pl.col("reads").sum().over(SEEN))
        .join(confirmed.select(*SEEN, own="reads"), on=SEEN, how="left")
        .join(confirmed.select(*MEANT, rival="reads"), on=MEANT, how="left")
        .with_columns(pl.col("own").fill_null(0), pl.max_horizontal("rival", "reads"))
        .filter(
            pl.col("outvoted") >= _LEAST_OUTVOTED,
            pl.col("own") <= 2 * pl.col("outvoted"),
            pl.col("rival") > pl.col("own"),
        )
    )
    return (
        swaps.sort(*SEEN, -pl.col("reads"), *MEANT).unique(SEEN, keep="first", maintain_order=True).select(SEEN + MEANT)
    )


@kernel
def apply_corrections(blocks: Ragged, exempt: np.ndarray, corrections: np.ndarray) -> tuple[Ragged, np.ndarray]:
    """The alignments with each listed run replaced where its replacement fits, and which were changed."""
    donors = corrections[:, 0].copy()
    values, offsets = np.empty(2 * len(blocks.values), np.int64), np.zeros(len(blocks.offsets), np.int64)
    changed, at = np.zeros(len(exempt), np.bool_), 0
    for row in range(len(exempt)):
        bounds = blocks.values[blocks.offsets[row] : blocks.offsets[row + 1]]
        values[at], i = bounds[0], 1
        at += 1
        while i < len(bounds) - 1:
            slot, taken, written = len(donors) if exempt[row] else np.searchsorted(donors, bounds[i]), 2, 2
            values[at], values[at + 1] = bounds[i], bounds[i + 1]
            while slot < len(donors) and donors[slot] == bounds[i]:
                seen, meant = corrections[slot, :4], corrections[slot, 4:]
                seen, meant = seen[seen > 0], meant[meant > 0]
                if i + len(seen) < len(bounds) and (bounds[i : i + len(seen)] == seen).all():
                    fits = len(meant) == 0 or values[at - 1] < meant[0] < meant[-1] < bounds[i + len(seen)]
                    if fits:
                        taken, written, changed[row] = len(seen), len(meant), True
                        for j in range(written):
                            values[at + j] = meant[j]
                slot += 1
            at, i = at + written, i + taken
        values[at] = bounds[-1]
        offsets[row + 1] = at = at + 1
    return Ragged(values[:at], offsets), changed


class Corrections(NamedTuple):
    """Rows of SEEN and MEANT, in order."""

    slips: np.ndarray  # from the attribution table
    snaps: np.ndarray  # of junctions to a real one nearby

    def apply(self, blocks: Ragged, trusted: np.ndarray) -> tuple[Ragged, np.ndarray]:
        """The corrected alignments, and which were changed."""
        blocks, slipped = apply_corrections(blocks, trusted, self.slips)
        blocks, snapped = apply_corrections(Ragged(*map(frozen, blocks)), np.zeros_like(trusted), self.snaps)
        return Ragged(*map(frozen, blocks)), slipped | snapped
