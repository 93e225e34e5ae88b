"""Extend an alignment from a known point for as long as it pays.

Wave e holds, for each diagonal (template place less read place), the furthest read place that e edits reach. Diagonals
that fall behind are dropped, so the work grows with the edits and not with the length.
"""

import numpy as np

from isoweave.align.cigar import DELETION, EDIT_COST, INSERTION, MATCH
from isoweave.jit import inner
from isoweave.vectors import COMPARED, equal_run

READ_STOP, TEMPLATE_STOP = 6, 7  # follow the last base, in place of a test for the end
WAVE_WIDTH = 64
GIVE_UP = 45  # fall in score at which the extension stops: a burst of about fifteen edits
_LAG = 24  # bases
_EDGE = 2  # diagonals on each side of a wave that are marked as dead, which spares the next one a test
_ORIGIN = WAVE_WIDTH + 2 * _EDGE  # the column with the diagonal of a wave's column 0
WAVE_COLUMNS = _ORIGIN + 1
_DEAD = -(1 << 30)


@inner
def _reached(waves: np.ndarray, wave: int, diagonal: int) -> int:
    """Of a live diagonal, or of one of the two on each side of those."""
    row = np.uint64(wave)
    return waves[row, np.uint64(diagonal - waves[row, _ORIGIN])]


@inner
def _arrive(waves: np.ndarray, wave: int, diagonal: int, read_length: int, template_length: int) -> tuple[int, int]:
    """The furthest read place on a diagonal just after edit number `wave`, and that edit (MATCH for a mismatch)."""
    limit = min(read_length, template_length - diagonal)
    changed, deleted = _reached(waves, wave - 1, diagonal) + 1, _reached(waves, wave - 1, diagonal - 1)
    inserted = _reached(waves, wave - 1, diagonal + 1) + 1
    best = max(changed, deleted, inserted)
    if best > limit:
        changed, deleted = changed if changed <= limit else _DEAD, deleted if deleted <= limit else _DEAD
        best = max(changed, deleted, inserted if inserted <= limit else _DEAD)
    return best, MATCH if best == changed else DELETION if best == deleted else INSERTION


@inner
def extend(read: np.ndarray, template: np.ndarray, waves: np.ndarray) -> tuple[int, int, int]:
    """The bases of read and template in the best-scoring start of an alignment, and its edits.

    Both sequences end in their stop code, and their memory goes on for COMPARED bytes. `waves` has a row for each
    edit allowed.
    """
    read_length, template_length = len(read) - 1, len(template) - 1
    best, best_diagonal, best_wave, first, last = 0, 0, 0, 0, 0
    for wave in range(len(waves)):
        furthest, leader, row, origin = _DEAD, 0, np.uint64(wave), first - _EDGE
        for diagonal in range(first, last + 1):
            place = _arrive(waves, wave, diagonal, read_length, template_length)[0] if wave else 0
            if place >= 0:
                run = COMPARED
                while run == COMPARED:
                    run = equal_run(read, place, template, place + diagonal)
                    place += run
            waves[row, np.uint64(diagonal - origin)] = place
            if place > furthest:
                furthest, leader = place, diagonal
        if furthest - EDIT_COST * wave > best - EDIT_COST * best_wave:
            best, best_diagonal, best_wave = furthest, leader, wave
        first, last = max(first, leader - WAVE_WIDTH // 2 + 2), min(last, leader + WAVE_WIDTH // 2 - 2)
        while first < leader and waves[row, np.uint64(first - origin)] < furthest - _LAG:
            first += 1
        while last > leader and waves[row, np.uint64(last - origin)] < furthest - _LAG:
            last -= 1
        waves[row, _ORIGIN] = origin
        for step in range(1, _EDGE + 1):
            waves[row, np.uint64(first - step - origin)] = waves[row, np.uint64(last + step - origin)] = _DEAD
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
