"""What a shard's molecules say of splicing, summed up so that the summaries of all samples can be gathered."""

import numpy as np
import polars as pl

from isoweave.align.cigar import INTRON, MATCH, in_genome, in_read
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged
from isoweave.reference.blocks import introns_of
from isoweave.reference.fitting import nearest_models
from isoweave.reference.genome import code_at
from isoweave.reference.index import Index

# A junction is read *clean* if so many bases on each side have no fault; or if twice as many have but one mismatch,
# which may be a variant.
FLANK = 6


@inner
def _faults(
    read: np.ndarray, place: int, genome: np.ndarray, position: int, cigar: np.ndarray, step: int
) -> tuple[int, int]:
    """In the narrow and in the wide flank; an indel counts as two.

    `cigar` runs away from the junction, as `step` does from the first `place` and `position` beyond it.
    """
    length = cigar[0] >> 4 if len(cigar) and cigar[0] & 15 == MATCH else 0
    broken = not (length and len(cigar) > 1 and cigar[1] & 15 == INTRON)
    narrow, wide = 2 * (broken and length < FLANK), 2 * (broken and length < 2 * FLANK)
    for i in range(min(length, 2 * FLANK)):
        differs = read[place + step * i] & 3 != code_at(genome, position + step * i)
        narrow, wide = narrow + differs * (i < FLANK), wide + differs
    return narrow, wide


@kernel
def clean_junctions(
    reads: Ragged, rows: np.ndarray, starts: np.ndarray, cigars: Ragged, genome: np.ndarray
) -> np.ndarray:
    """For each intron of each alignment, which is of the read in that row."""
    clean, count = np.empty(len(cigars.values) // 2, np.bool_), 0
    for alignment, row in enumerate(rows):
        cigar = cigars.values[cigars.offsets[alignment] : cigars.offsets[alignment + 1]]
        place, position = reads.offsets[row], starts[alignment]
        for i, operation in enumerate(cigar):
            kind, length = operation & 15, operation >> 4
            if kind == INTRON:
                before = _faults(reads.values, place - 1, genome, position - 1, cigar[:i][::-1], -1)
                after = _faults(reads.values, place, genome, position + length, cigar[i + 1 :], 1)
                clean[count] = before[0] + after[0] == 0 or before[1] + after[1] == 1
                count += 1
            place, position = place + length * in_read(kind), position + length * in_genome(kind)
    return clean[:count]


def tally_junctions(blocks: Ragged, clean: np.ndarray) -> pl.DataFrame:
    """`molecules`, and the `clean` ones among them, by `donor` and `acceptor`."""
    table = pl.DataFrame(introns_of(blocks), schema=["donor", "acceptor"], orient="row").with_columns(clean=clean)
    counts = table.group_by("donor", "acceptor").agg(molecules=pl.len(), clean=pl.col("clean").sum())
    return counts.cast(pl.Int64).sort("donor", "acceptor")


def sites_of(blocks: pl.Expr) -> pl.Expr:
    return blocks.list.slice(1, blocks.list.len() - 2)


def tally_chains(blocks: Ragged) -> pl.DataFrame:
    """`molecules` by all their splice `sites`, and the bases of their `first` and `last` exons, in the order of the
    first `donor`."""
    table, bounds = pl.DataFrame({"blocks": pl.Series(blocks.to_list())}).filter(blocks.lengths() > 2), pl.col("blocks")
    sizes = {name: (bounds.list.get(at + 1) - bounds.list.get(at)).sum() for name, at in (("first", 0), ("last", -2))}
    counts = table.group_by(sites=sites_of(bounds)).agg(molecules=pl.len().cast(pl.Int64), **sizes)
    return counts.with_columns(donor=pl.col("sites").list.first()).sort("donor")


def tally_structures(blocks: Ragged, facts: dict[str, np.ndarray], index: Index) -> pl.DataFrame:
    """`molecules` by `blocks` and the other facts, in the order of their `start`. Only those that may be of a new
    isoform are kept: the spliced ones that fit no transcript, and the others where there is no gene."""
    nearest, fits = nearest_models(blocks, index.models, index.genome)
    table = pl.DataFrame({"start": blocks.firsts(), "blocks": pl.Series(blocks.to_list())} | facts)
    table = table.filter(np.where(blocks.lengths() > 2, ~fits, nearest < 0))
    return table.group_by(table.columns).agg(molecules=pl.len().cast(pl.Int64)).sort("start")
