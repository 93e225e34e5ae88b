"""One structure for each molecule: its copies vote, and the fullest read of the winning side stands for them."""

from typing import NamedTuple

import numpy as np

from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged
from isoweave.reference.fitting import SHORTEST_OVERHANG

_MOST_CANDIDATES = 16


class Consensus(NamedTuple):
    read: np.ndarray  # that stands for each molecule
    agreeing: np.ndarray  # reads, that one included
    outvoted: np.ndarray  # rows of (a read that disagrees, its molecule's read)


@inner
def introns_within(bounds: np.ndarray, other: np.ndarray) -> tuple[int, int]:
    """The slice of `bounds` with those introns on which another alignment has a say."""
    first, last = 1, len(bounds) - 1
    while first < last and bounds[first + 1] <= other[0] + SHORTEST_OVERHANG:
        first += 2
    while first < last and bounds[last - 2] >= other[-1] - SHORTEST_OVERHANG:
        last -= 2
    return first, last


@inner
def agree(one: np.ndarray, other: np.ndarray) -> bool:
    """Whether two alignments overlap, and are spliced alike where they do."""
    (first, last), (other_first, other_last) = introns_within(one, other), introns_within(other, one)
    same = one[0] < other[-1] and other[0] < one[-1] and last - first == other_last - other_first
    for i in range(last - first if same else 0):
        same &= one[first + i] == other[other_first + i]
    return same


@inner
def _supports(read: int, candidate: int, placements: np.ndarray, blocks: Ragged) -> bool:
    own = blocks.values[blocks.offsets[placements[candidate]] : blocks.offsets[placements[candidate] + 1]]
    for placement in range(placements[read], placements[read + 1]):
        if agree(own, blocks.values[blocks.offsets[placement] : blocks.offsets[placement + 1]]):
            return True
    return False


@kernel
def vote(molecules: Ragged, scores: np.ndarray, placements: np.ndarray, blocks: Ragged) -> Consensus:
    """`molecules` lists the reads of each, best score first; `placements` are each read's offsets into `blocks`.

    A vote weighs as much as the shorter of the two reads, so a stub that fits everything cannot win.
    """
    count = len(molecules.offsets) - 1
    chosen, agreeing = np.empty(count, np.int64), np.zeros(count, np.int64)
    outvoted, losers = np.empty((len(molecules.values), 2), np.int64), 0
    for molecule in range(count):
        reads = molecules.values[molecules.offsets[molecule] : molecules.offsets[molecule + 1]]
        most = -1
        for candidate in reads[:_MOST_CANDIDATES]:
            weight = votes = 0
            for read in reads:
                if read == candidate or _supports(read, candidate, placements, blocks):
                    weight, votes = weight + max(1, min(scores[read], scores[candidate])), votes + 1
            if weight > most:
                most, chosen[molecule], agreeing[molecule] = weight, candidate, votes
            if votes == len(reads):
                break
        for read in reads[: len(reads) * (agreeing[molecule] < len(reads))]:
            if not _supports(read, chosen[molecule], placements, blocks):
                outvoted[losers, 0], outvoted[losers, 1] = read, chosen[molecule]
                losers += 1
    return Consensus(chosen, agreeing, outvoted[:losers])
