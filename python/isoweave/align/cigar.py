"""Alignments as a start position and BAM's CIGAR operations, `length << 4 | kind`, in the RNA's sense."""

from typing import NamedTuple

import edlib
import numpy as np
import pyarrow as pa

from isoweave.dna import CALL_LETTERS, LETTERS
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged, frozen
from isoweave.reference.genome import spliced

MATCH, INSERTION, DELETION, INTRON, CLIP = range(5)
_KINDS = np.full(256, -1)  # hard clips and padding take no bases of the record, and are left out
_KINDS[list(b"M=XIDNS")] = MATCH, MATCH, MATCH, INSERTION, DELETION, INTRON, CLIP
_SYMBOLS = np.frombuffer(b"MIDNS", np.uint8)

# A row for each place where a cDNA fits best. `score` is aligned bases less EDIT_COST for each edit.
PLACEMENTS = pa.schema(
    {
        "row": pa.int64(),
        "start": pa.int64(),
        "cigar": pa.large_list(pa.int32()),
        "score": pa.int64(),
        "mapq": pa.uint8(),
    }
)
EDIT_COST = 4  # random sequence gains about two bases an edit, and the worst reads about six
UNIQUE = 60  # MAPQ
NEAR_JUNCTION = 14  # bases, within which an indel may be splicing


class Placement(NamedTuple):
    cigar: np.ndarray
    bounds: np.ndarray
    first: int  # the aligned stretch of the read
    last: int
    score: int
    mapq: int


@inner
def push(cigar: np.ndarray, count: int, kind: int, length: int) -> int:
    """Add an operation to the `count` that there are, and return the new count."""
    if length == 0:
        return count
    if count and cigar[count - 1] & 15 == kind:
        cigar[count - 1] += length << 4
        return count
    cigar[count] = length << 4 | kind
    return count + 1


@kernel
def parse_all(texts: Ragged, backwards: np.ndarray) -> Ragged:
    values, offsets = np.empty(texts.offsets[-1] - texts.offsets[0], np.int32), np.zeros(len(backwards) + 1, np.int64)
    for row in range(len(backwards)):
        cigar, count, length = values[offsets[row] :], 0, 0
        for letter in texts.values[texts.offsets[row] : texts.offsets[row + 1]]:
            if 48 <= letter <= 57:
                length = 10 * length + (letter - 48)
            else:
                count, length = push(cigar, count, _KINDS[letter], length * (_KINDS[letter] >= 0)), 0
        for i in range(count // 2 * backwards[row]):
            cigar[i], cigar[count - 1 - i] = cigar[count - 1 - i], cigar[i]
        offsets[row + 1] = offsets[row] + count
    return Ragged(values[: offsets[-1]], offsets)


def parse(text: str) -> np.ndarray:
    return parse_all(
        Ragged(np.frombuffer(text.encode(), np.uint8), frozen(np.array([0, len(text)]))), np.zeros(1, bool)
    ).values


@inner
def splice(plain: np.ndarray, bounds: np.ndarray, cigar: np.ndarray) -> int:
    """Turn an alignment to joined blocks into one to the genome, and return the number of operations."""
    count, block, room = 0, 0, bounds[1] - bounds[0]
    for operation in plain:
        kind, length = operation & 15, operation >> 4
        if kind in (MATCH, DELETION):
            while length > room:
                count = push(cigar, count, kind, room)
                count = push(cigar, count, INTRON, bounds[block + 2] - bounds[block + 1])
                length, block = length - room, block + 2
                room = bounds[block + 1] - bounds[block]
            room -= length
        count = push(cigar, count, kind, length)
    return count


@inner
def in_read(kind: int) -> bool:
    return kind != DELETION and kind != INTRON


@inner
def in_genome(kind: int) -> bool:
    return kind != INSERTION and kind != CLIP


@inner
def net_indel(cigar: np.ndarray) -> int:
    """Inserted less deleted bases near the start of these operations."""
    net = passed = 0
    for operation in cigar:
        kind, length = operation & 15, operation >> 4
        if passed > NEAR_JUNCTION or kind == INTRON:
            break
        net, passed = net + length * (int(kind == INSERTION) - int(kind == DELETION)), passed + length * in_genome(kind)
    return net


@inner
def net_at_intron(cigar: np.ndarray, intron: int) -> int:
    """On both sides of the operation with this number."""
    return net_indel(cigar[:intron][::-1]) + net_indel(cigar[intron + 1 :])


@inner
def _fill_bounds(position: int, cigar: np.ndarray, bounds: np.ndarray) -> int:
    bounds[0], at = position, 0
    for operation in cigar:
        kind, length = operation & 15, operation >> 4
        if kind == INTRON:
            bounds[at + 1], bounds[at + 2] = position, position + length
            at += 2
        position += length * in_genome(kind)
    bounds[at + 1] = position
    return at + 2


@kernel
def blocks_of(starts: np.ndarray, cigars: Ragged) -> Ragged:
    """The bounds of each alignment's exons."""
    introns = np.count_nonzero(cigars.values[cigars.offsets[0] : cigars.offsets[-1]] & 15 == INTRON)
    bounds, offsets = np.empty(2 * (len(starts) + introns), np.int64), np.zeros(len(starts) + 1, np.int64)
    for row, start in enumerate(starts):
        cigar = cigars.values[cigars.offsets[row] : cigars.offsets[row + 1]]
        offsets[row + 1] = offsets[row] + _fill_bounds(start, cigar, bounds[offsets[row] :])
    return Ragged(bounds, offsets)


@kernel
def bounds_of(start: int, cigar: np.ndarray) -> np.ndarray:
    bounds = np.empty(2 * np.count_nonzero(cigar & 15 == INTRON) + 2, np.int64)
    _fill_bounds(start, cigar, bounds)
    return bounds


@kernel
def trimmed(start: int, cigar: np.ndarray, skipped: int, length: int) -> tuple[np.ndarray, np.ndarray, int, int]:
    """The first fields of a `Placement`, cut back to its outermost matches. `cigar` begins `skipped` bases into a read
    of that `length`."""
    matches = np.flatnonzero(cigar & 15 == MATCH)
    first = last = skipped
    for i, operation in enumerate(cigar[: matches[-1] + 1]):
        last += (operation >> 4) * in_read(operation & 15)
        if i < matches[0]:
            first, start = last, start + (operation >> 4) * in_genome(operation & 15)
    result = np.empty(len(cigar) + 2, np.int32)
    count = push(result, 0, CLIP, first)
    for operation in cigar[matches[0] : matches[-1] + 1]:
        count = push(result, count, operation & 15, operation >> 4)
    result = result[: push(result, count, CLIP, length - last)]
    return result, bounds_of(start, result), first, last


def clipped(operations: np.ndarray) -> np.ndarray:
    """The bases that each of these first or last operations leaves unaligned."""
    return np.where(operations & 15 == CLIP, operations >> 4, 0).astype(np.int64)


def realign(calls: np.ndarray, cigar: np.ndarray, bounds: np.ndarray, genome: np.ndarray) -> tuple[np.ndarray, int]:
    """The best alignment of the same bases to other exons, from end to end, and its edits."""
    before, after = clipped(cigar[[0, -1]])
    read = CALL_LETTERS[calls[before : len(calls) - after]].tobytes()
    found = edlib.align(read, LETTERS[spliced(genome, frozen(bounds))].tobytes(), task="path")
    plain = parse(f"{before}S{found['cigar']}{after}S")
    result = np.empty(len(plain) + len(bounds), np.int32)
    return result[: splice(plain, bounds, result)], found["editDistance"]


@kernel
def as_text(cigars: Ragged, backwards: np.ndarray) -> Ragged:
    text = np.empty(10 * (cigars.offsets[-1] - cigars.offsets[0]), np.uint8)
    offsets, at = np.zeros(len(backwards) + 1, np.int64), 0
    for row in range(len(backwards)):
        first, last = cigars.offsets[row], cigars.offsets[row + 1]
        for i in range(last - first):
            operation = cigars.values[last - 1 - i if backwards[row] else first + i]
            length, digits = operation >> 4, 1
            while length >= 10**digits:
                digits += 1
            for digit in range(digits):
                text[at + digits - 1 - digit], length = 48 + length % 10, length // 10
            text[at + digits] = _SYMBOLS[operation & 15]
            at += digits + 1
        offsets[row + 1] = at
    return Ragged(text[:at], offsets)
