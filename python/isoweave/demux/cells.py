"""From counts of cleanly read barcodes to droplets, and which of them are cells."""

from typing import NamedTuple

import numpy as np

from isoweave.dna import without_base
from isoweave.jit import kernel

# A barcode is taken for a misreading of a neighbour that is this many times as common. A single misreading reaches
# 5% of its source in a homopolymer; one that is on the vendor's list is given the benefit of more doubt.
_ECHO_RATIO, _LISTED_ECHO_RATIO = 5, 100
BULK_BINS = 4096
_LONG_RUN = 5
_SMOOTHING = 0.2  # of the natural log of counts


class Droplets(NamedTuple):
    barcodes: np.ndarray  # sorted words
    counts: np.ndarray  # clean reads
    is_cell: np.ndarray
    unseen: float  # clean reads of droplets too small to be listed
    method: str  # how the cells were chosen: given, knee, fallback, tagged or bulk


def look_up(words: np.ndarray, barcodes: np.ndarray) -> np.ndarray:
    """The place of each word among the sorted barcodes, or -1."""
    slots = np.minimum(np.searchsorted(barcodes, words), len(barcodes) - 1)
    return np.where(barcodes[slots] == words, slots, -1)


@kernel
def _deletions(words: np.ndarray, length: int) -> np.ndarray:
    shorter = np.empty((len(words), length), np.int64)
    for i in range(len(words)):
        for position in range(length):
            shorter[i, position] = without_base(words[i], length, position)
    return shorter


def strongest_neighbours(words: np.ndarray, counts: np.ndarray, length: int) -> np.ndarray:
    """For each word, the highest count among the words (itself too) that match it once each has lost a base.

    That covers a substitution, and an insertion or deletion that shifts the rest of a fixed-length word.
    """
    sources = counts > 1
    keys, which = np.unique(_deletions(words[sources], length), return_inverse=True)
    highest = np.zeros(len(keys) + 1, np.int64)
    np.maximum.at(highest, which.ravel(), np.repeat(counts[sources], length))
    keys = np.append(keys, np.iinfo(np.int64).max)
    strongest = counts.copy()
    for block in np.array_split(np.arange(len(words)), len(words) // 1_000_000 + 1):
        own = _deletions(words[block], length)
        slots = np.searchsorted(keys, own)
        strongest[block] = np.maximum(counts[block], np.where(keys[slots] == own, highest[slots], 0).max(axis=1))
    return strongest


def is_slipped(words: np.ndarray, counts: np.ndarray, length: int) -> np.ndarray:
    """Whether each of these sorted words is a commoner one less a base of a long run, as nanopores often read it."""
    slipped = np.zeros(len(words), bool)
    for shift in range(0, 2 * (length - _LONG_RUN) + 1, 2):
        run = words >> shift & (1 << 2 * _LONG_RUN) - 1
        sources = np.flatnonzero((run % ((1 << 2 * _LONG_RUN) // 3) == 0) & (counts > 1))  # AAAAA, CCCCC, ...
        shorter = (words[sources] >> shift + 2) << shift | words[sources] & (1 << shift) - 1
        for following in range(4):
            slots = look_up(shorter << 2 | following, words)
            slipped[slots[(slots >= 0) & (counts[slots] < counts[sources])]] = True
    return slipped


def cell_threshold(counts: np.ndarray) -> tuple[float, str]:
    """The count that separates cells from empty droplets.

    It is the first valley, from the top, in the density of log counts that has a good part of the reads above it and
    far more barcodes in the hill below. A gap between two sizes of cell fails the last test.
    """
    grid = np.arange(0, np.log(counts.max()) + _SMOOTHING, _SMOOTHING / 8)
    values, barcodes = np.unique(counts, return_counts=True)
    widths = np.hypot(_SMOOTHING, 0.7 / values)  # small counts are far apart on a log scale
    density = (np.exp(-0.5 * ((grid[:, None] - np.log(values)) / widths) ** 2) / widths) @ barcodes
    valleys = np.flatnonzero((density[1:-1] < density[:-2]) & (density[1:-1] <= density[2:])) + 1
    deep = [v for v in valleys[::-1] if density[v] < 0.6 * min(density[:v].max(), density[v:].max())]
    for valley, next_down in zip(deep, [*deep[1:], 0], strict=False):
        above = counts > np.exp(grid[valley])
        hill = np.count_nonzero(~above & (counts >= np.exp(grid[next_down])))
        if counts[above].sum() >= 0.2 * counts.sum() and hill >= 3 * above.sum():
            return float(np.exp(grid[valley])), "knee"
    # No empty droplets to be seen: keep what is within a factor of 20 of the cell that holds the median read.
    typical = values[np.searchsorted(np.cumsum(values * barcodes), counts.sum() / 2)]
    return max(1.5, typical / 20), "fallback"


def call_droplets(
    words: np.ndarray, counts: np.ndarray, length: int, listed: np.ndarray | None, cells: np.ndarray | None
) -> Droplets:
    """`words` are sorted and distinct. `listed` holds every barcode that can occur, and `cells` the known cells."""
    ratio = _ECHO_RATIO if listed is None else _LISTED_ECHO_RATIO
    strongest = strongest_neighbours(words, counts, length)
    real = strongest < ratio * counts
    if listed is None:
        real &= (counts >= _ECHO_RATIO) | (strongest == counts)  # small counts are too noisy for a ratio
        real &= ~is_slipped(words, counts, length)
    else:
        real &= look_up(words, listed) >= 0
    # Without a list, a barcode seen once may hold an error. Such reads tell how much is in unlisted droplets.
    lone = real & (counts == 1)
    shallow = lone.sum() > counts.sum() / 2  # so few reads that most droplets have only one
    lone &= not shallow
    kept = real if listed is not None else real & ~lone
    if cells is not None:
        barcodes = np.union1d(words[kept], cells)
        seen = np.isin(words, barcodes)
        tally = np.zeros(len(barcodes), np.int64)
        tally[np.searchsorted(barcodes, words[seen])] = counts[seen]
        return Droplets(barcodes, tally, np.isin(barcodes, cells), float((lone & ~seen).sum()), "given")
    threshold, method = cell_threshold(counts[real]) if real.any() and not shallow else (0, "fallback")
    return Droplets(words[kept], counts[kept], counts[kept] > threshold, float(lone.sum()), method)


def tagged_droplets(words: np.ndarray, counts: np.ndarray, cells: np.ndarray | None) -> Droplets:
    """Barcodes that another tool corrected are all droplets. If it left no hill of empty ones, they are all cells."""
    if cells is not None:
        return Droplets(words, counts, np.isin(words, cells), 0.0, "given")
    threshold, method = cell_threshold(counts) if len(counts) else (0, "fallback")
    return Droplets(
        words, counts, counts > (threshold if method == "knee" else 0), 0.0, method if method == "knee" else "tagged"
    )


def bulk_droplets() -> Droplets:
    """A bulk sample's reads are dealt into a fixed number of bins, which take the road of droplets."""
    return Droplets(np.arange(BULK_BINS), np.ones(BULK_BINS, np.int64), np.ones(BULK_BINS, bool), 0.0, "bulk")
