"""Where a BAM file's reads lie. Only a few fields of each record are wanted, so they are picked from its bytes,
which spares a Python object for each of a sample's 100 million records."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pysam
from xopen import xopen

from isoweave.errors import InputError, reading
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged

_AT_ONCE = 1 << 24  # bytes
_PAIRED, _REVERSE, _SECOND = 0x1, 0x10, 0x80
_LEFT_OUT = 0x4 | 0x100 | 0x200 | 0x800  # unmapped, secondary, failed or supplementary
_SKIP, _ON_GENOME = 3, 0b110000101  # the CIGAR operation N; and a bit each for M, D, = and X
# `fragment`: a number that mates share. `backwards`: the first mate is on the minus strand. `strand`: 1 or -1 if the
# aligner knows that of its introns. `size`: the fragment's, if known. `mate`: where that starts, or -1.
FIELDS = "fragment", "backwards", "strand", "unique", "size", "mate"
FRAGMENT, BACKWARDS, STRAND, UNIQUE, SIZE, MATE = range(len(FIELDS))


class Placed(NamedTuple):
    """Reads on the forward strand of the genome's axis."""

    blocks: Ragged
    facts: np.ndarray  # [read, FIELDS]


def read_header(path: Path) -> tuple[dict[str, int], bool]:
    """The length of each sequence, of which an unaligned file has none; and whether it is sorted by position."""
    with reading(path), pysam.AlignmentFile(str(path), check_sq=False) as file:
        if not file.is_bam:
            raise InputError(f"{path} is not BAM. Convert it with 'samtools view -b'.")
        return dict(zip(file.references, file.lengths, strict=True)), "\tSO:coordinate" in str(file.header)[:200]


@inner
def _integer(data: np.ndarray, at: int) -> int:
    return np.int32(data[at] | data[at + 1] << 8 | data[at + 2] << 16 | data[at + 3] << 24)  # type: ignore[return-value]


@inner
def _width(kind: int) -> int:
    """Of a tag's value of the types A, c, C; s, S; or i, I, f."""
    return 1 if kind == 65 or kind | 32 == 99 else 2 if kind | 32 == 115 else 4


@inner
def _read_tags(data: np.ndarray, at: int, end: int, facts: np.ndarray, reverse: bool) -> None:
    """XS gives the RNA's strand, minimap2's ts the same against the read's, and NH the read's number of places."""
    while at + 3 < end:
        name, kind, at = data[at] << 8 | data[at + 1], data[at + 2], at + 3
        if kind == 65 and (name == 0x5853 or name == 0x7473) and (data[at] == 43 or data[at] == 45):
            facts[STRAND] = (44 - np.int64(data[at])) * (-1 if reverse and name == 0x7473 else 1)
        elif name == 0x4E48 and data[at] > 1:
            facts[UNIQUE] = 0
        if kind == 90 or kind == 72:  # text
            while at < end and data[at]:
                at += 1
            at += 1
        elif kind == 66:  # an array
            at += 5 + max(0, _integer(data, at + 1)) * _width(data[at])
        else:
            at += _width(kind)


@kernel
def pick_records(data: np.ndarray, starts: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, int]:
    """`Placed`'s arrays, and the bytes that they took, or -1 at a record that makes no sense.

    `starts` has each sequence's position on the axis, or -1 to leave its reads out.
    """
    bounds, offsets = np.empty(len(data) // 2, np.int64), np.zeros(len(data) // 36 + 2, np.int64)
    facts, at, count, filled = np.empty((len(data) // 36 + 1, len(FIELDS)), np.int64), 0, 0, 0
    while at + 36 <= len(data):
        end, contig, bases = at + 4 + _integer(data, at), _integer(data, at + 4), _integer(data, at + 20)
        cigar, flag = at + 36 + data[at + 12], _integer(data, at + 16) >> 16 & 0xFFFF
        sequence = cigar + 4 * (_integer(data, at + 16) & 0xFFFF)
        tags = sequence + (bases + 1) // 2 + bases
        if bases < 0 or tags > end or contig >= len(starts):
            return bounds[:0], offsets[:1], facts[:0], -1
        if end > len(data):
            break
        if not flag & _LEFT_OUT and contig >= 0 and starts[contig] >= 0 and sequence > cigar:
            own, position, name = facts[count], starts[contig] + _integer(data, at + 8), 0
            bounds[filled] = position
            for place in range(cigar, sequence, 4):
                kind, length = data[place] & 15, _integer(data, place) >> 4 & 0xFFFFFFF
                if kind == _SKIP:
                    bounds[filled + 1], bounds[filled + 2], filled = position, position + length, filled + 2
                position += length * (kind == _SKIP or _ON_GENOME >> kind & 1)
            bounds[filled + 1], filled = position, filled + 2
            last = cigar - 1 - 2 * (data[cigar - 3] == 46 or data[cigar - 3] == 47) * (flag & _PAIRED)  # less /1 or .1
            for place in range(at + 36, last if filled - offsets[count] > 2 else 0):
                name = name * 1_099_511_628_211 + data[place]
            mated = flag & _PAIRED and _integer(data, at + 24) == contig
            own[FRAGMENT], own[BACKWARDS] = name, (flag & _REVERSE > 0) != (flag & _SECOND > 0)
            own[STRAND], own[UNIQUE], own[SIZE] = 0, data[at + 13] > 0, abs(_integer(data, at + 32)) * mated
            own[MATE] = starts[contig] + _integer(data, at + 28) if mated else -1
            if filled - offsets[count] > 2:
                _read_tags(data, tags, end, own, flag & _REVERSE > 0)
            count += 1
            offsets[count] = filled
        at = end
    return bounds[:filled], offsets[: count + 1], facts[:count], at


def read_placed(path: Path, starts: np.ndarray) -> Iterator[Placed]:
    """The primary alignments. Only spliced ones have their `fragment`, `strand` and `unique` looked up."""
    with reading(path), path.open("rb") as packed, xopen(packed, "rb", format="gz", threads=0) as file:

        def number() -> int:
            return int.from_bytes(file.read(4), "little")

        file.read(4)
        file.read(number())
        for _ in range(number()):
            file.read(number() + 4)
        data, rest = np.empty(_AT_ONCE, np.uint8), 0
        while more := file.readinto(data[rest:].data):  # type: ignore[attr-defined]
            bounds, offsets, facts, used = pick_records(data[: rest + more], starts)
            if used < 0 or (not used and rest + more == len(data)):
                raise ValueError("a record is damaged")
            rest += more - used
            data[:rest] = data[used : used + rest]
            yield Placed(Ragged(bounds, offsets), facts)
        if rest:
            raise ValueError("its last record is incomplete")
