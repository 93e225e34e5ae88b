"""Introns and exons that are too short for spearfish, which writes them as deletions and insertions."""

import functools
import re
from itertools import islice
from pathlib import Path

import numpy as np

from isoweave.align.cigar import DELETION, INTRON, Placement, in_genome, in_read, net_indel, realign
from isoweave.dna import decode
from isoweave.jit import inner, kernel
from isoweave.ragged import frozen
from isoweave.reference.genome import spliced
from isoweave.reference.index import Index

_SHORT_INTRON = 15, 40
_MICRO_EXON = 5, 30  # a shorter one, with its two motifs, is found by chance in many introns
_SLIDE = 3  # bases by which chance matches move an insertion
_LEAST_INTRON = 30  # bases on each side of a micro-exon
_LONGEST_SEARCH = 100_000


@functools.lru_cache(maxsize=1)
def _short_introns(folder: Path) -> tuple[np.ndarray, np.ndarray]:
    introns = Index(folder).introns
    donors, acceptors = introns[introns[:, 1] - introns[:, 0] <= _SHORT_INTRON[1]].T
    return donors.copy(), acceptors.copy()


def _if_better(index: Index, calls: np.ndarray, place: Placement, bounds: np.ndarray, bases: int) -> Placement:
    """With other bounds, if they explain most of so many bases."""
    _, edits = realign(calls, place.cigar, place.bounds, index.genome)
    cigar, fewer = realign(calls, place.cigar, bounds, index.genome)
    return place._replace(cigar=cigar, bounds=bounds) if edits - fewer > bases / 2 else place


@inner
def _mostly_deleted(cigar: np.ndarray, position: int, start: int, end: int) -> bool:
    """Whether half as many bases as this stretch has are deleted in or near it."""
    deleted = 0
    for operation in cigar:
        kind, length = operation & 15, operation >> 4
        if kind == DELETION and start - _SHORT_INTRON[1] - length < position < end + _SHORT_INTRON[1]:
            deleted += length
        position += length * in_genome(kind)
    return 2 * deleted > end - start


def _with_short_introns(index: Index, calls: np.ndarray, place: Placement) -> Placement:
    donors, acceptors = _short_introns(index.folder)
    for i in range(donors.searchsorted(place.bounds[0]), donors.searchsorted(place.bounds[-1])):
        slot = np.searchsorted(place.bounds, donors[i])
        in_exon = slot % 2 and acceptors[i] < place.bounds[slot]
        if in_exon and _mostly_deleted(place.cigar, place.bounds[0], donors[i], acceptors[i]):
            bounds = np.insert(place.bounds, slot, [donors[i], acceptors[i]])
            place = _if_better(index, calls, place, bounds, acceptors[i] - donors[i])
    return place


@kernel
def inserts_at_introns(cigar: np.ndarray) -> list[tuple[int, int, int]]:
    """For each intron with as many bases inserted near it as a micro-exon has: its number, where in the read that exon
    would start, and its length."""
    found, intron, place = [(0, 0, 0) for _ in range(0)], 0, 0
    for i, operation in enumerate(cigar):
        if operation & 15 == INTRON:
            before, after = net_indel(cigar[:i][::-1]), net_indel(cigar[i + 1 :])
            if _MICRO_EXON[0] <= before + after <= _MICRO_EXON[1]:
                found.append((intron, place - before, before + after))
            intron += 1
        place += (operation >> 4) * in_read(operation & 15)
    return found


def _with_micro_exons(index: Index, calls: np.ndarray, place: Placement) -> Placement:
    """An exon is taken where its bases stand once in the intron, between an acceptor and a donor."""
    for intron, first, length in reversed(inserts_at_introns(place.cigar)):
        start, end = place.bounds[2 * intron + 1] + _LEAST_INTRON, place.bounds[2 * intron + 2] - _LEAST_INTRON
        if 0 < end - start <= _LONGEST_SEARCH:
            words = (decode(calls[at : at + length] & 3) for at in range(max(0, first - _SLIDE), first + _SLIDE + 1))
            found = re.finditer(
                f"[CT]AG({'|'.join(words)})GT", decode(spliced(index.genome, frozen(np.array([start, end]))))
            )
            options = (
                np.insert(place.bounds, 2 * intron + 2, start + np.array(exon.span(1))) for exon in islice(found, 4)
            )
            better = [
                new for bounds in options if (new := _if_better(index, calls, place, bounds, length)) is not place
            ]
            place = better[0] if len(better) == 1 else place
    return place


def with_tiny_blocks(index: Index, calls: np.ndarray, place: Placement) -> Placement:
    """With annotated short introns spliced out, and new micro-exons put in."""
    return _with_micro_exons(index, calls, _with_short_introns(index, calls, place))
