"""Extend an alignment from a known point for as long as it pays.

Wave e holds, for each diagonal (template place less read place), the furthest read place that e edits reach. Diagonals
that fall behind are dropped, so the work grows with the edits and not with the length.
"""

import numpy as np

from isoweave.align.cigar import DELETION, EDIT_COST, INSERTION, MATCH
from isoweave.jit import inner

READ_STOP, TEMPLATE_STOP = 6, 7  # follow the last base, in place of a test for the end
WAVE_WIDTH = 64
GIVE_UP = 45  # fall in score at which the extension stops: a burst of about fifteen edits
_LAG = 24  # bases
_FIRST, _LAST = WAVE_WIDTH, WAVE_WIDTH + 1  # columns with a wave's first and last live diagonal
_ORIGIN = WAVE_WIDTH + 2  # and with the diagonal of its column 0
WAVE_COLUMNS = WAVE_WIDTH + 3
_DEAD = -(1 << 30)


@inner
def _reached(waves: np.ndarray, wave: int, diagonal: int) -> int:
    row = np.uint64(wave)
    if waves[row, _FIRST] <= diagonal <= waves[row, _LAST]:
        return waves[row, np.uint64(diagonal - waves[row, _ORIGIN])]
    return _DEAD


@inner
def _arrive(waves: np.ndarray, wave: int, diagonal: int, read_length: int, template_length: int) -> tuple[int, int]:
    """The furthest read place on a diagonal just after edit number `wave`, and that edit (MATCH for a mismatch)."""
    limit = min(read_length, template_length - diagonal)
    best, kind = _DEAD, MATCH
    place = _reached(waves, wave - 1, diagonal) + 1
    if place <= limit:
        best = place
    place = _reached(waves, wave - 1, diagonal - 1)
    if best < place <= limit:
        best, kind = place, DELETION
    place = _reached(waves, wave - 1, diagonal + 1) + 1
    if best < place <= limit:
        best, kind = place, INSERTION
    return best, kind


@inner
def extend(read: np.ndarray, template: np.ndarray, waves: np.ndarray) -> tuple[int, int, int]:
    """The bases of read and template in the best-scoring start of an alignment, and its edits.

    Both sequences end in their stop code. `waves` has a row for each edit allowed.
    """
    read_length, template_length = len(read) - 1, len(template) - 1
    best, best_diagonal, best_wave, first, last = 0, 0, 0, 0, 0
    for wave in range(len(waves)):
        furthest, leader = _DEAD, 0
        for diagonal in range(first, last + 1):
            place = _arrive(waves, wave, diagonal, read_length, template_length)[0] if wave else 0
            if place >= 0:
                while read[np.uint64(place)] == template[np.uint64(place + diagonal)]:
                    place += 1
            waves[wave, np.uint64(diagonal - first)] = place
            if place > furthest:
                furthest, leader = place, diagonal
        if furthest - EDIT_COST * wave > best - EDIT_COST * best_wave:
            best, best_diagonal, best_wave = furthest, leader, wave
        origin = first
        first, last = max(first, leader - WAVE_WIDTH // 2 + 2), min(last, leader + WAVE_WIDTH // 2 - 2)
        while first < leader and waves[wave, first - origin] < furthest - _LAG:
            first += 1
        while last > leader and waves[wave, last - origin] < furthest - _LAG:
            last -= 1
        waves[wave, _FIRST], waves[wave, _LAST], waves[wave, _ORIGIN] = first, last, origin
        if furthest == read_length or furthest - EDIT_COST * wave < best - EDIT_COST * best_wave - GIVE_UP:
            break
        first, last = first - 1, last + 1
    return best, best + best_diagonal, best_wave


@inner
def trace(
    waves: np.ndarray, count: int, diagonal: int, read_length: int, template_length: int, edits: np.ndarray
) -> None:
    """Write the kind, read place and template place of each of the last extension's edits, in order."""
    for wave in range(count, 0, -1):
        place, kind = _arrive(waves, wave, diagonal, read_length, template_length)
        edits[wave - 1, 0] = kind
        edits[wave - 1, 1] = place - (kind != DELETION)
        edits[wave - 1, 2] = place + diagonal - (kind != INSERTION)
        diagonal += (kind == INSERTION) - (kind == DELETION)
