"""A profile HMM for the technical sequence on one side of a cDNA, and Viterbi over it.

The profile has a state for each base of the layout, read from outside towards the cDNA. A state emits its base (any
base, in a barcode or UMI), may emit extra bases, and may be skipped. The chance of each kind of error follows the
base qualities. Scores are log odds against random sequence, as integers so that ties are exact.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from isoweave.demux.layout import Adapter, Barcode, Layout, Part, Poly, SampleIndex, Spacer, Umi
from isoweave.dna import ERROR_CHANCE, N, encode, reverse_complement
from isoweave.jit import inner, kernel
from isoweave.vectors import LANES, add, larger, load, repeated, running_largest, store, subtract

NAT = 100  # score units
NEVER = -(10**7)
POLY_STATES = 10  # a longer run is followed outside the profile
_CUT_ADAPTER = -3 * NAT  # about one adapter in twenty lacks its outer bases
_SHORT_POLY = -1 * NAT
INSERT, SKIP = 5, 6  # rows of the score table, after the four bases and N
_INSERTED = 7  # a further row of a window: the sum of INSERT up to each position
_SHORT_SPACER = -NAT // 2  # for each base left out
FIXED, IN_BARCODE, IN_UMI, IN_INDEX, IN_SPACER, OPTIONAL, IN_POLY = range(7)


class Profile(NamedTuple):
    bases: np.ndarray  # a code for each state; N where any base will do
    roles: np.ndarray  # FIXED, IN_BARCODE and so on
    enter: np.ndarray  # the score for starting once i states are behind
    leave: np.ndarray  # and for stopping there


def odds_table(error: np.ndarray, indel_share: float, unseen_skip: float) -> np.ndarray:
    """For each call, the odds of a state that wants A, C, G, T or anything; of an extra base; and of a skip.

    `error` is the chance that each call is wrong. `unseen_skip` is that of a deletion that no quality hints at.
    """
    calls, table = np.arange(256), np.empty((7, 256))
    for base in range(4):
        table[base] = np.where(calls & 3 == base, 4 * (1 - error), 4 * 0.6 * error / 3)
    table[N] = 1 - indel_share * error
    table[:5, :4] = 1
    table[INSERT], table[SKIP] = indel_share * error, indel_share * error + unseen_skip
    return table


# Basecallers miss some errors whatever the quality.
_ERROR = np.minimum(0.5, ERROR_CHANCE[np.arange(256) >> 2] + 0.004)
_SCORES = np.round(NAT * np.log(odds_table(_ERROR, 0.3, 0.004))).astype(np.int32)


def _states(part: Part) -> tuple[np.ndarray, list[int]]:
    match part:
        case Adapter():
            return encode(part.adapter), [FIXED] * len(part.adapter)
        case Poly():
            return encode(part.poly * POLY_STATES), [IN_POLY] * POLY_STATES
        case Barcode():
            roles = [IN_BARCODE] * part.barcode
        case Umi():
            roles = [IN_UMI] * part.umi
        case SampleIndex():
            roles = [IN_INDEX] * part.sample_index
        case Spacer():
            roles = [IN_SPACER] * part.spacer[0] + [OPTIONAL] * (part.spacer[1] - part.spacer[0])
    return np.full(len(roles), N, np.uint8), roles


def _profile(states: Sequence[tuple[np.ndarray, list[int]]]) -> Profile:
    bases = np.concatenate([codes for codes, _ in states])
    roles = np.array([role for _, own in states for role in own], np.uint8)
    enter, leave = np.full((2, len(bases) + 1), NEVER, np.int32)
    enter[: len(states[0][0]) + 1] = _CUT_ADAPTER
    leave[:-1][roles == IN_POLY] = _SHORT_POLY
    enter[0] = leave[-1] = 0
    return Profile(bases, roles, enter, leave)


def head_profile(layout: Layout) -> Profile:
    return _profile([_states(part) for part in layout.head])


def tail_profile(layout: Layout) -> Profile:
    """Read inwards, so on the other strand."""
    return _profile([(reverse_complement(codes), roles) for codes, roles in map(_states, reversed(layout.tail))])


class Workspace(NamedTuple):
    emissions: np.ndarray  # the score table, looked up for each position of the window
    paths: np.ndarray  # [states behind, drift]: the best score of a path that has used states + drift bases


@kernel
def new_workspace(states: int, band: int) -> Workspace:
    return Workspace(np.zeros((8, states + band + LANES), np.int32), np.zeros((states + 1, band + LANES), np.int32))


@inner
def load_window(window: np.ndarray, work: Workspace) -> None:
    emissions, inserted, before = work.emissions, 0, NEVER
    for position in range(len(window)):
        for row in range(SKIP):
            emissions[row, position] = _SCORES[row, window[position]]
        inserted, skip = inserted + _SCORES[INSERT, window[position]], _SCORES[SKIP, window[position]]
        emissions[_INSERTED, position] = inserted
        emissions[SKIP, position], before = max(skip, before), skip  # it lies between two bases: the worse one tells


@inner
def _least_skip(profile: Profile, state: int) -> int:
    return _SHORT_SPACER if profile.roles[state - 1] == OPTIONAL else NEVER


@inner
def viterbi(profile: Profile, band: int, work: Workspace) -> tuple[int, int, int]:
    """The best path's score, and the states behind it and window position at its end.

    The loaded window has `states + band` calls, and state i may lie at positions i to i + band - 1.
    """
    emissions, paths = work
    bases, enter, leave = profile.bases, profile.enter, profile.leave
    best, best_state, best_end = NEVER, 0, 0
    for drift in range(band):
        paths[0, drift] = enter[0]
    for state in range(1, len(bases) + 1):
        above, row, wanted = paths[state - 1], paths[state], emissions[bases[state - 1]]
        entry, least, running = repeated(enter[state]), repeated(_least_skip(profile, state)), repeated(2 * NEVER)
        above[band] = NEVER
        for drift in range(0, band, LANES):
            emitted = add(load(above, drift), load(wanted, state - 1 + drift))
            skipped = add(load(above, drift + 1), larger(least, load(emissions[SKIP], state + drift)))
            inserted = load(emissions[_INSERTED], state - 1 + drift)  # without which extra bases cost nothing
            running = running_largest(running, subtract(larger(larger(emitted, skipped), entry), inserted))
            store(row, drift, add(running, inserted))
        if leave[state] > NEVER:
            for drift in range(band):
                if row[drift] + leave[state] > best:
                    best, best_state, best_end = row[drift] + leave[state], state, state + drift
    return best, best_state, best_end


@inner
def trace_back(profile: Profile, state: int, end: int, work: Workspace, positions: np.ndarray) -> int:
    """Write the window position at which each state begins on the last path found, and return the path's start.

    States before and after the path are placed as if without errors.
    """
    emissions, paths = work
    for later in range(state, len(profile.bases) + 1):
        positions[later] = end + later - state
    drift = end - state
    while state > 0:
        score, position = paths[state, drift], state + drift
        if score == paths[state - 1, drift] + emissions[profile.bases[state - 1], position - 1]:
            state -= 1
        elif score == paths[state - 1, drift + 1] + max(_least_skip(profile, state), emissions[SKIP, position]):
            state, drift = state - 1, drift + 1
        elif score == profile.enter[state]:
            break
        else:
            drift -= 1
            continue
        positions[state] = state + drift
    for earlier in range(state):
        positions[earlier] = earlier + drift
    return state + drift


@inner
def read_out(profile: Profile, role: int, window: np.ndarray, positions: np.ndarray, out: np.ndarray) -> None:
    """The calls of all states in a role. Each part is read on from its start, so an indel shifts only its own rest."""
    count = position = 0
    for state in range(len(profile.roles)):
        if profile.roles[state] == role:
            position = position + 1 if state and profile.roles[state - 1] == role else positions[state]
            out[count] = window[position] if 0 <= position < len(window) else 0
            count += 1
