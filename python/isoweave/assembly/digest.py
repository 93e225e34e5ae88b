"""A lane of short reads, reduced to what assembly needs. Its size follows the expressed genome, not the reads.

Positions are on the forward strand of the axis. Each table is in the order of its positions.
"""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import polars as pl

from isoweave.defaults import LONGEST_FRAGMENT
from isoweave.errors import InputError
from isoweave.formats.alignments import BACKWARDS, FIELDS, SIZE, Placed
from isoweave.jit import kernel
from isoweave.ragged import Ragged
from isoweave.reference.blocks import introns_of, lengths_of
from isoweave.reference.fitting import SHORTEST_OVERHANG
from isoweave.reference.genome import mirror_of
from isoweave.reference.sites import Motif, motifs_of
from isoweave.tables import write_table

GRID = 8  # bases. The ends of reads are drawn in to it, so that they recur.
JUNCTION = ["left", "right"]
PAIR = [*JUNCTION, "next_left", "next_right"]
_KEYS = {"steps": ["key"], "junctions": JUNCTION, "pairs": PAIR}
_SLOTS = 1 << 16
_FIRST_EXON = 150  # bases, as usual
_STRANDED = 0.9  # of the spliced reads, with one orientation to their introns


@kernel
def list_steps(blocks: Ragged, backwards: np.ndarray) -> np.ndarray:
    """Rows of a position, an orientation, and the change of coverage there. Most that recur are summed."""
    steps, slots, count = np.empty((len(blocks.values), 3), np.int64), np.full(_SLOTS, -1), 0
    for read in range(len(backwards)):
        first, last = blocks.offsets[read], blocks.offsets[read + 1] - 1
        start = min(-(-blocks.values[first] // GRID) * GRID, blocks.values[first + 1])
        end = max(blocks.values[last] // GRID * GRID, blocks.values[last - 1], start)
        for i in range(first, last + 1):
            position = start if i == first else end if i == last else blocks.values[i]
            slot = (2 * position + backwards[read]) % (_SLOTS - 1)
            row = slots[slot]
            if row < 0 or steps[row, 0] != position or steps[row, 1] != backwards[read]:
                row = slots[slot] = count
                steps[row, 0], steps[row, 1], steps[row, 2], count = position, backwards[read], 0, count + 1
            steps[row, 2] += 1 - 2 * ((i - first) % 2)
    return steps[:count]


def _crossings(placed: Placed) -> pl.DataFrame:
    """A row for each intron of each read, with the `anchor`: the read's bases on its shorter side."""
    spliced = np.flatnonzero(placed.blocks.lengths() > 2)
    blocks = placed.blocks.take(spliced)
    owner, (left, right) = np.repeat(spliced, blocks.lengths() // 2 - 1), introns_of(blocks).T
    summed, read = np.append(0, np.cumsum(np.diff(blocks.values)[::2])), spliced.searchsorted(owner)
    before = summed[np.arange(len(owner)) + read + 1] - summed[blocks.offsets[read] // 2]
    anchor = np.minimum(before, lengths_of(blocks)[read] - before)
    table = pl.DataFrame(dict(zip(FIELDS, placed.facts[owner].T, strict=True)))
    return table.with_columns(left=left, right=right, anchor=anchor).filter(pl.col("anchor") >= SHORTEST_OVERHANG)


def _pairs(crossings: pl.DataFrame) -> pl.DataFrame:
    own = crossings.select("fragment", *JUNCTION).unique()
    both = own.join(own.rename(dict(zip(JUNCTION, PAIR[2:], strict=True))), on="fragment")
    return both.filter(pl.col("right") < pl.col("next_left")).group_by(PAIR).agg(fragments=pl.len().cast(pl.Int64))


def _total(parts: list[pl.DataFrame], keys: list[str]) -> pl.DataFrame:
    return pl.concat(parts).sort(keys).group_by(keys, maintain_order=True).sum()


def _with_strands(junctions: pl.DataFrame, genome: np.ndarray | None) -> pl.DataFrame:
    """`strand` becomes that of the motif or, with no genome, the aligner's."""
    if genome is None:
        return junctions.with_columns(pl.col("strand").sign())
    introns = junctions.select(JUNCTION).to_numpy(order="c", writable=True)
    plus, minus = (motifs_of(own, genome) != Motif.OTHER for own in (introns, mirror_of(genome) - introns[:, ::-1]))
    return junctions.with_columns(strand=plus.astype(np.int64) - minus)


def _tilt(junctions: pl.DataFrame) -> float:
    """The power of the distance from the 5' end by which coverage rises, as along runs of the commonest junctions."""
    reads, plus = pl.col("reads"), pl.col("strand") > 0
    table = junctions.filter(pl.col("strand") != 0, reads >= 5, *(reads == reads.max().over(end) for end in JUNCTION))
    ends = {end: pl.when(plus).then(end).otherwise(-pl.col(other)) for end, other in (JUNCTION, JUNCTION[::-1])}
    exon = pl.col("left") - pl.col("right").shift(fill_value=-(1 << 40))
    table = table.with_columns(**ends).sort("left").with_columns(exon=exon, run=(~exon.is_between(1, 500)).cum_sum())
    at = _FIRST_EXON + pl.col("exon").cum_sum() - pl.col("exon").first()
    table = table.with_columns(at=at.over("run")).filter(
        pl.col("at") >= 2 * _FIRST_EXON, pl.col("run").shift(-1) == pl.col("run")
    )
    runs = table.group_by("run").agg(pl.col("at", "reads").log().last() - pl.col("at", "reads").log().first())
    slopes = runs.filter(pl.col("at") > 0.4).select(reads / pl.col("at")).to_numpy()
    return float(np.clip(np.median(slopes) * len(slopes) / (len(slopes) + 10), 0, 1)) if len(slopes) else 0.0


def write_digest(
    reads: Iterable[Placed], by_position: bool, genome: np.ndarray | None, out: Path, source: str, **facts: object
) -> None:
    """Unless `reads` are in order `by_position`, mates have to follow each other."""
    parts: dict[str, list[pl.DataFrame]] = {name: [] for name in _KEYS}
    nothing = Placed(Ragged(np.empty(0, np.int64), np.zeros(1, np.int64)), np.empty((0, len(FIELDS)), np.int64))
    waiting, sizes, count, bases = _crossings(nothing), np.zeros(LONGEST_FRAGMENT + 2, np.int64), 0, 0
    for placed in (own for source in (reads, [nothing]) for own in source):
        steps = list_steps(placed.blocks, placed.facts[:, BACKWARDS].copy())
        parts["steps"].append(pl.DataFrame({"key": 2 * steps[:, 0] + steps[:, 1], "change": steps[:, 2]}))
        crossings = _crossings(placed)
        sums = pl.col("backwards", "strand", "unique", "anchor").sum()
        parts["junctions"].append(crossings.group_by(JUNCTION).agg(sums, reads=pl.len().cast(pl.Int64)))
        waiting = pl.concat([waiting, crossings])
        open_rows = pl.lit(False)
        if len(placed.facts):
            ahead = pl.col("mate") >= placed.blocks.firsts()[-1] - LONGEST_FRAGMENT
            open_rows = ahead.any().over("fragment") if by_position else pl.col("fragment") == placed.facts[-1, 0]
        parts["pairs"].append(_pairs(waiting.filter(~open_rows)))
        waiting = waiting.filter(open_rows)
        sizes += np.bincount(
            placed.facts[placed.blocks.lengths() == 2, SIZE].clip(0, len(sizes) - 1), minlength=len(sizes)
        )
        count, bases = count + len(placed.facts), bases + int(lengths_of(placed.blocks).sum())
        for name, own in parts.items():
            if sum(map(len, own[1:])) > max(2_000_000, len(own[0])):
                parts[name] = [_total(own, _KEYS[name])]
    if bases > count * LONGEST_FRAGMENT // 2:
        raise InputError(f"{source} has reads of {bases // count} bases on average. Give long reads as 'reads'.")
    tables = {name: _total(own, _KEYS[name]) for name, own in parts.items()}
    junctions = tables["junctions"] = _with_strands(tables["junctions"], genome)
    known = junctions.filter(pl.col("strand") != 0)
    against = known.select(
        pl.when(strand=1).then("backwards").otherwise(pl.col("reads") - pl.col("backwards")).sum()
    ).item()
    share = (against + 5) / (known["reads"].sum() + 10)
    facts |= {"reads": count, "bases": bases, "sizes": sizes[:-1].tolist(), "spliced": junctions["reads"].sum()}
    facts |= {
        "tilt": _tilt(junctions),
        "has_strands": 2 * len(known) > len(junctions),
        "anchors": junctions["anchor"].sum(),
        "orientation": (share < 1 - _STRANDED) - (share > _STRANDED),
    }
    place = {"position": pl.col("key") // 2, "backwards": (pl.col("key") % 2).cast(pl.Int8)}
    tables["steps"] = tables["steps"].filter(pl.col("change") != 0).select(pl.col("change").cast(pl.Int32), **place)
    for name, table in tables.items():
        write_table(out / f"{name}.arrow", table.to_arrow(), **facts)
