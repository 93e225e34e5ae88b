"""The genome on one axis that runs along both strands.

Contigs are laid end to end, with Ns between them, and the reverse complement of the whole follows. A *position* is a
0-based boundary between bases on that axis, and `mirror - position` is the same boundary on the other strand. So every
transcript and every read runs forwards, 5' to 3', and no other code has a case for the minus strand.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.dna import N
from isoweave.errors import InputError
from isoweave.jit import inner, kernel
from isoweave.reference.blocks import bases_in

POSITION_BITS = 35
LARGEST_GENOME = 16_000_000_000
LONGEST_CONTIG = 2**31 - 1  # BAM's limit
_GAP = 256  # Ns around each contig: more than an alignment can cross


class Contigs(NamedTuple):
    names: list[str]
    starts: np.ndarray
    lengths: np.ndarray
    mirror: int

    def stranded(
        self, contig: np.ndarray, start: np.ndarray, end: np.ndarray, minus: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Intervals on contigs as intervals on the axis."""
        return self.flip(self.starts[contig] + start, self.starts[contig] + end, minus)

    def flip(self, start: np.ndarray, end: np.ndarray, where: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.where(where, self.mirror - end, start), np.where(where, self.mirror - start, end)

    def locate(self, start: np.ndarray, end: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """The inverse of `stranded`."""
        minus = start >= self.mirror // 2
        start, end = self.flip(start, end, minus)
        contig = np.searchsorted(self.starts, start, side="right") - 1
        return contig, start - self.starts[contig], end - self.starts[contig], minus

    def describe(self, start: np.ndarray, end: np.ndarray) -> pl.DataFrame:
        """As users read them: `contig`, `strand`, and the first and last base from 1 as `start` and `end`."""
        contig, start, end, minus = self.locate(start, end)
        place = {"contig": pl.Series(self.names)[contig], "strand": pl.Series(["+", "-"])[minus.astype(int)]}
        return pl.DataFrame(place | {"start": start + 1, "end": end})

    def by_name(self) -> dict[str, int]:
        """Their lengths."""
        return dict(zip(self.names, self.lengths.tolist(), strict=True))


def lay_out(names: list[str], lengths: list[int]) -> Contigs:
    edges = _GAP + np.cumsum([0, *(length + length % 2 + _GAP for length in lengths)])
    return Contigs(names, edges[:-1], np.array(lengths), 2 * int(edges[-1]))


def pack_genome(sequences: Iterable[tuple[str, np.ndarray]], source: Path, target: Path) -> Contigs:
    """Write the forward strand, two codes a byte with the first in the low bits."""
    names, lengths, total = [], [], 0
    gap = np.full(_GAP // 2, N | N << 4, np.uint8)
    with target.open("wb") as file:
        file.write(gap.data)
        for name, codes in sequences:
            total += len(codes) + _GAP
            if len(codes) > LONGEST_CONTIG or total > LARGEST_GENOME:
                raise InputError(
                    f"{source}, sequence {name}: isoweave takes sequences of up to 2.1 Gb and genomes of up to 16 Gb. "
                    "Split the sequence, or leave some out."
                )
            even = np.append(codes, np.uint8(N)) if len(codes) % 2 else codes
            file.writelines([(even[::2] | even[1::2] << 4).data, gap.data])
            names.append(name)
            lengths.append(len(codes))
    if not names:
        raise InputError(f"{source} holds no sequence. Give the genome as FASTA.")
    return lay_out(names, lengths)


@inner
def mirror_of(genome: np.ndarray) -> int:
    return 4 * len(genome)


@inner
def _forward_code(genome: np.ndarray, position: int) -> int:
    return genome[np.uint64(position >> 1)] >> ((position & 1) << 2) & 7


@inner
def code_at(genome: np.ndarray, position: int) -> int:
    if position < 2 * len(genome):
        return _forward_code(genome, position)
    return min(_forward_code(genome, mirror_of(genome) - 1 - position) ^ 3, N)


@inner
def fetch(genome: np.ndarray, start: int, out: np.ndarray) -> None:
    """Fill `out` with the codes from `start`. Past the end of that strand they are N."""
    size = 2 * len(genome)
    known = max(0, min(len(out), (size if start < size else 2 * size) - start)) if start >= 0 else 0
    out[known:] = N
    if not known:
        return
    out[0], out[known - 1] = code_at(genome, start), code_at(genome, start + known - 1)
    whole = out[start & 1 : known]  # from the first whole byte on, in loops that vectorise
    if start < size:
        packed = genome[start + 1 >> 1 :]
        for i in range(len(whole) // 2):
            whole[2 * i], whole[2 * i + 1] = packed[i] & 7, packed[i] >> 4
    else:
        last = len(genome) - 1 - (start - size + 1 >> 1)
        for i in range(len(whole) // 2):
            both = genome[np.uint64(last - i)] ^ 0x33
            whole[2 * i], whole[2 * i + 1] = min(both >> 4, N), min(both & 7, N)


@inner
def fetch_blocks(genome: np.ndarray, bounds: np.ndarray, out: np.ndarray) -> int:
    """Join the blocks (start, end, start, end, ...) in `out`, and return their length."""
    length = 0
    for i in range(0, len(bounds), 2):
        size = bounds[i + 1] - bounds[i]
        fetch(genome, bounds[i], out[length : length + size])
        length += size
    return length


@kernel
def spliced(genome: np.ndarray, bounds: np.ndarray) -> np.ndarray:
    codes = np.empty(bases_in(bounds), np.uint8)
    fetch_blocks(genome, bounds, codes)
    return codes
