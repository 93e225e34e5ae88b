"""Open reading frames: the annotated one; else one from an annotated start codon; else the longest."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.dna import N
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged
from isoweave.reference.blocks import bases_in, offset_in
from isoweave.reference.genome import spliced

# By the word of a codon, and then X for one with an N.
_STANDARD = np.frombuffer(b"KNKNTTTTRSRSIIMIQHQHPPPPRRRRLLLLEDEDAAAAGGGGVVVV*Y*YSSSS*CWCLFLFX", np.uint8)
_ATG, _ATA, _AGA, _AGG, _TGA, _UNKNOWN = 14, 12, 8, 10, 56, 64
_STOP = ord("*")
_IN_FRAME = _STANDARD.copy()  # within an annotated CDS, TGA is selenocysteine
_IN_FRAME[_TGA] = ord("U")
_MITOCHONDRIAL = _STANDARD.copy()  # of animals
_MITOCHONDRIAL[[_ATA, _AGA, _AGG, _TGA]] = list(b"MSSW")
SHORTEST_PREDICTED = 100  # amino acids; shorter frames are open by chance in most RNAs
_DECAY_DISTANCE = 50  # bases from the stop codon to the last junction, beyond which an RNA is degraded


class Source(IntEnum):
    NONE = 0
    ANNOTATED = 1
    ANNOTATED_START = 2
    PREDICTED = 3


class Frames(NamedTuple):
    """`start` and `end` are 0-based offsets in the transcript, and leave out the stop codon."""

    source: np.ndarray
    start: np.ndarray
    end: np.ndarray
    decays: np.ndarray  # by nonsense-mediated decay
    has_tga: np.ndarray


@inner
def _codon(codes: np.ndarray, at: int) -> int:
    if max(codes[at], codes[at + 1], codes[at + 2]) >= N:
        return _UNKNOWN
    return np.int64(codes[at] << 4 | codes[at + 1] << 2 | codes[at + 2])  # type: ignore[return-value]


@inner
def _read_on(codes: np.ndarray, at: int) -> int:
    """To the first stop codon, or the last whole codon."""
    while at + 3 <= len(codes) and _STANDARD[_codon(codes, at)] != _STOP:
        at += 3
    return at


@inner
def longest_frame(codes: np.ndarray) -> tuple[int, int]:
    """From an ATG. The first of the longest."""
    start = end = 0
    for frame in range(3):
        at = frame
        while at + 3 <= len(codes):
            if _codon(codes, at) == _ATG:
                stop = _read_on(codes, at)
                if (stop - at, start) > (end - start, at):
                    start, end = at, stop
                at = stop
            at += 3
    return start, end


@inner
def _annotated(codes: np.ndarray, start: int, end: int, phase: int) -> tuple[int, int]:
    """Where no phase is given, it is the one with the fewest stops. A CDS may or may not include its stop codon."""
    best, fewest = phase, len(codes)
    for trial in range(3 * (phase < 0)):
        stops = 0
        for at in range(start + trial, end - 5, 3):
            stops += _STANDARD[_codon(codes, at)] == _STOP
        if stops < fewest and not (trial and _codon(codes, start) == _ATG and (end - start) % 3 == 0):
            best, fewest = trial, stops
    start += best
    end -= (end - start) % 3
    return start, end - 3 * (end > start and _STANDARD[_codon(codes, end - 3)] == _STOP)


@kernel
def _find(exons: Ragged, coding: np.ndarray, starts: np.ndarray, genome: np.ndarray) -> np.ndarray:
    found = np.zeros((len(coding), 5), np.int64)
    for row, (first, last, phase) in enumerate(coding):
        bounds = exons.values[exons.offsets[row] : exons.offsets[row + 1]]
        codes, source, has_tga = spliced(genome, bounds), Source.ANNOTATED.value, False
        start, end = offset_in(bounds, first), offset_in(bounds, last - 1) + 1
        if 0 <= start < end - 5:
            start, end = _annotated(codes, start, end, phase)
            for at in range(start, end, 3):
                has_tga |= _codon(codes, at) == _TGA
        else:
            source, start, end = Source.ANNOTATED_START.value, 0, 0
            for i in range(0, len(bounds), 2):
                for position in starts[np.searchsorted(starts, bounds[i]) : np.searchsorted(starts, bounds[i + 1])]:
                    at = bases_in(bounds[:i]) + position - bounds[i]
                    if not end and at + 3 <= len(codes) and _codon(codes, at) == _ATG:
                        start, end = at, _read_on(codes, at)
            if not end:
                source, (start, end) = Source.PREDICTED.value, longest_frame(codes)
                if end - start < 3 * SHORTEST_PREDICTED:
                    continue
        stops = end + 3 <= len(codes) and _STANDARD[_codon(codes, end)] == _STOP
        found[row] = source, start, end, int(stops and bases_in(bounds[:-2]) - end - 3 > _DECAY_DISTANCE), int(has_tga)
    return found


def find_frames(exons: Ragged, rows: np.ndarray, transcripts: pl.DataFrame, genome: np.ndarray) -> Frames:
    """For `exons` that are of these rows of the catalogue's transcripts."""
    coding = transcripts["coding_start", "coding_end", "phase"].fill_null(-1)
    starts = coding.filter(pl.col("coding_start") >= 0, pl.col("phase") <= 0)["coding_start"].unique().sort()
    found = _find(exons, coding[rows].to_numpy(order="c", writable=True), starts.to_numpy(writable=True), genome)
    source, start, end, decays, has_tga = found.T.copy()
    return Frames(source, start, end, decays > 0, has_tga > 0)


def in_mitochondria(frames: Frames, contig: np.ndarray) -> np.ndarray:
    """Which transcripts are on a sequence most of whose annotated proteins read through TGA."""
    annotated = np.bincount(contig, frames.source == Source.ANNOTATED)
    return ((annotated >= 5) & (2 * np.bincount(contig, frames.has_tga) > annotated))[contig]


@kernel
def translate(codes: Ragged, starts: np.ndarray, ends: np.ndarray, mitochondrial: np.ndarray) -> Ragged:
    offsets = np.append(0, np.cumsum((ends - starts) // 3))
    letters = np.empty(offsets[-1], np.uint8)
    for row, start in enumerate(starts):
        code = _MITOCHONDRIAL if mitochondrial[row] else _IN_FRAME
        for i in range(offsets[row + 1] - offsets[row]):
            letters[offsets[row] + i] = code[_codon(codes.values, codes.offsets[row] + start + 3 * i)]
    return Ragged(letters, offsets)


def keeps_frame(left: tuple[int, int, int], right: tuple[int, int, int]) -> bool | None:
    """Whether the 5' partner's reading frame is the 3' partner's own beyond a join. None unless both code there.

    Each is the offset of its base next to the join, and the start and end of its frame.
    """
    if not all(start <= offset < end for offset, start, end in (left, right)):
        return None
    return bool((left[0] + 1 - left[1]) % 3 == (right[0] - right[1]) % 3)
