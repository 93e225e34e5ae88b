"""What the genome says of splice sites and poly(A) sites."""

from enum import IntEnum

import numpy as np

from isoweave.dna import follow_poly
from isoweave.jit import inner, kernel
from isoweave.reference.genome import code_at, fetch

_A, _C, _G, _T = range(4)
_PRIMING_WINDOW, _PRIMING_AS = 10, 8  # oligo(dT) primes on this many As in so many bases
_SIGNAL_REACH = 40  # bases before a poly(A) site in which its signal lies
_LONGEST_REPEAT = 50


class Motif(IntEnum):
    OTHER = 0
    GT_AG = 1
    GC_AG = 2
    AT_AC = 3


@inner
def _reads(genome: np.ndarray, position: int, first: int, second: int) -> bool:
    return code_at(genome, position) == first and code_at(genome, position + 1) == second


@inner
def like_donor(genome: np.ndarray, position: int) -> bool:
    return _reads(genome, position, _G, _T)


@inner
def like_acceptor(genome: np.ndarray, position: int) -> bool:
    return _reads(genome, position - 2, _A, _G)


@kernel
def motifs_of(introns: np.ndarray, genome: np.ndarray) -> np.ndarray:
    motifs = np.zeros(len(introns), np.uint8)
    for row, (donor, acceptor) in enumerate(introns):
        if like_acceptor(genome, acceptor) and like_donor(genome, donor):
            motifs[row] = Motif.GT_AG.value
        elif like_acceptor(genome, acceptor) and _reads(genome, donor, _G, _C):
            motifs[row] = Motif.GC_AG.value
        elif _reads(genome, donor, _A, _T) and _reads(genome, acceptor - 2, _A, _C):
            motifs[row] = Motif.AT_AC.value
    return motifs


@inner
def slide(genome: np.ndarray, donor: int, acceptor: int, step: int) -> int:
    """The bases by which a junction can move, back (-1) or forth (1), and still give the same sequence."""
    moved, at = 0, min(0, step)
    while moved < _LONGEST_REPEAT and code_at(genome, donor + at) == code_at(genome, acceptor + at) <= _T:
        moved, at = moved + 1, at + step
    return moved


@kernel
def repeats_at(junctions: np.ndarray, genome: np.ndarray) -> np.ndarray:
    """The length of the sequence that stands at both sides of each junction. A polymerase can jump between the two."""
    lengths = np.empty(len(junctions), np.int64)
    for row, (donor, acceptor) in enumerate(junctions):
        lengths[row] = slide(genome, donor, acceptor, -1) + slide(genome, donor, acceptor, 1)
    return lengths


@kernel
def poly_a_at(ends: np.ndarray, genome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each 3' end: whether the genome itself has As there on which the primer may have sat; and how many bases
    beyond it would have been cut off with the poly(A) tail, had the molecule had them."""
    primed, runs = np.zeros(len(ends), np.bool_), np.zeros(len(ends), np.uint8)
    codes, before = np.empty(6 * _PRIMING_WINDOW, np.uint8), _PRIMING_WINDOW // 2
    for row, end in enumerate(ends):
        fetch(genome, end - before, codes)
        count = 0
        for i in range(3 * _PRIMING_WINDOW):
            count += int(codes[i] == _A) - int(i >= _PRIMING_WINDOW and codes[i - _PRIMING_WINDOW] == _A)
            primed[row] |= count >= _PRIMING_AS
        runs[row] = follow_poly(codes, True, before, _A) - before
    return primed, runs


@kernel
def signals_before(ends: np.ndarray, genome: np.ndarray) -> np.ndarray:
    """Whether AATAAA or ATTAAA lies shortly before each 3' end."""
    found = np.zeros(len(ends), np.bool_)
    for row, end in enumerate(ends):
        for at in range(end - _SIGNAL_REACH, end - 9):
            opens = _reads(genome, at, _A, _A) or _reads(genome, at, _A, _T)
            found[row] |= opens and _reads(genome, at + 2, _T, _A) and _reads(genome, at + 4, _A, _A)
    return found
