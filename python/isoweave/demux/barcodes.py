"""Give each cDNA its droplet, by a posterior over the droplets that it could have come from.

The likelihood of a droplet is the HMM's score with that barcode written into the profile, so it weighs qualities and
position together. The prior is the droplet's abundance. Cells, known empty droplets and a droplet that is on no list
all compete, and a read is assigned only if one of them is nearly certain.
"""

from typing import NamedTuple

import numpy as np

from isoweave.demux.cells import strongest_neighbours
from isoweave.demux.hmm import (
    IN_BARCODE,
    IN_UMI,
    NAT,
    NEVER,
    Profile,
    Workspace,
    head_profile,
    load_window,
    new_workspace,
    trace_back,
    viterbi,
)
from isoweave.demux.layout import Layout
from isoweave.demux.segment import TAG_DRIFT, tag_states
from isoweave.dna import N, base_of, word_distance
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged

UNKNOWN, AMBIGUOUS = -1, -2
_CERTAIN = 0.95
_UNFOUND = 0.1  # least prior of an unlisted droplet, which also stands for a listed one too garbled to be looked up
_MISPLACED = 0.05  # about the share of reads that break off inside the barcode, or have a poly(T) taken for a head
_MOST_EDITS = 5
_MOST_CANDIDATES = 8
_BAND = 2 * TAG_DRIFT + 1
_SHIFT = 3  # bases by which a piece of a barcode may lie off its expected place


class Lookup(NamedTuple):
    """The droplets whose barcode has a given piece at a given position."""

    piece_length: int
    droplets: Ragged  # row: position << 2 * piece_length | piece
    least_pieces: int  # that a candidate shares with the read


class Corrector(NamedTuple):
    profile: Profile
    barcode_states: np.ndarray
    umi_states: np.ndarray
    barcodes: np.ndarray
    unrivalled: np.ndarray  # no droplet one edit away is larger
    log_priors: np.ndarray
    log_unseen: float
    log_misplaced: float  # the prior that the window holds no barcode
    lookups: tuple[Lookup, Lookup]  # of cells, and of the more numerous empty droplets


class Corrected(NamedTuple):
    droplet: np.ndarray  # or UNKNOWN or AMBIGUOUS
    raw_barcode: np.ndarray
    umi: np.ndarray  # a row of calls for each cDNA


def _build_lookup(barcodes: np.ndarray, members: np.ndarray, length: int, shortest: int) -> Lookup:
    """Pieces are as short as keeps the rows of the table short."""
    size = int(np.clip(np.ceil(np.log2(len(members) + 1) / 2) - 2, shortest, length // 2))
    positions = np.arange(length - size + 1)
    keys = positions << 2 * size | barcodes[members, None] >> 2 * (length - size - positions) & (1 << 2 * size) - 1
    order = np.argsort(keys, axis=None, kind="stable")
    rows = np.bincount(keys.ravel(), minlength=len(positions) << 2 * size)
    return Lookup(size, Ragged.from_lengths(members[order // len(positions)], rows), 2)


def build_corrector(
    layout: Layout, barcodes: np.ndarray, counts: np.ndarray, is_cell: np.ndarray, unseen: float
) -> Corrector:
    head = head_profile(layout)
    first, last = tag_states(head)
    roles = head.roles[first:last]
    enter, leave = np.full((2, last - first + 1), NEVER, np.int32)
    enter[0] = leave[-1] = 0
    length = layout.barcode_length
    return Corrector(
        Profile(head.bases[first:last], roles, enter, leave),
        np.flatnonzero(roles == IN_BARCODE),
        np.flatnonzero(roles == IN_UMI),
        barcodes,
        strongest_neighbours(barcodes, counts, length) == counts,
        np.log(counts + is_cell * 1.0),
        float(np.log(max(unseen, _UNFOUND * counts.sum(), 1))),
        float(np.log(max(_MISPLACED * counts.sum(), 1))),
        (
            _build_lookup(barcodes, np.flatnonzero(is_cell), length, 4),
            _build_lookup(barcodes, np.flatnonzero(~is_cell), length, 6),
        ),
    )


@kernel
def _shortlist(tag: np.ndarray, corrector: Corrector, votes: np.ndarray) -> list[tuple[int, int]]:
    """The (edits, droplet) nearest to the read. `votes` is left as it was found, all zero."""
    length, expected = len(corrector.barcode_states), corrector.barcode_states[0] + TAG_DRIFT
    text = tag[expected - _SHIFT - 1 : expected + length + _SHIFT + 1]
    masks, nearest, voted = np.empty(4, np.int64), [(0, 0)][:0], [0][:0]
    for size, (members, rows), least in corrector.lookups:
        piece = 0
        for end in range(expected - _SHIFT, expected + length + _SHIFT):
            piece = (piece << 2 | tag[end] & 3) & (1 << 2 * size) - 1
            at = end + 1 - size - expected
            for position in range(max(0, at - _SHIFT), min(length - size, at + _SHIFT) + 1):
                row = position << 2 * size | piece
                for slot in range(rows[row], rows[row + 1]):
                    droplet = members[slot]
                    votes[droplet] += 1
                    if votes[droplet] == 1:
                        voted.append(droplet)
                    if votes[droplet] == least:
                        edits = word_distance(corrector.barcodes[droplet], length, text, masks)
                        if edits <= _MOST_EDITS:
                            place = len(nearest)
                            while place and nearest[place - 1] > (edits, droplet):
                                place -= 1
                            nearest.insert(place, (edits, droplet))
    for droplet in voted:
        votes[droplet] = 0
    return nearest[:_MOST_CANDIDATES]


@inner
def _write_barcode(profile: Profile, states: np.ndarray, word: int) -> None:
    for position, state in enumerate(states):
        profile.bases[state] = base_of(word, len(states), position) if word >= 0 else N


@kernel
def _choose(
    tag: np.ndarray, corrector: Corrector, profile: Profile, work: Workspace, votes: np.ndarray, positions: np.ndarray
) -> int:
    """The droplet that is nearly certain, with the `positions` of the states on its path; or UNKNOWN or AMBIGUOUS."""
    nearest, states = _shortlist(tag, corrector, votes), corrector.barcode_states
    load_window(tag, work)
    best, listed, chosen = -np.inf, -np.inf, UNKNOWN
    for edits, droplet in nearest:
        if edits > nearest[0][0] + 2:
            break
        _write_barcode(profile, states, corrector.barcodes[droplet])
        score, state, end = viterbi(profile, _BAND, work)
        weight = score / NAT + corrector.log_priors[droplet]
        listed = np.logaddexp(listed, weight)
        if weight > best:
            best, chosen = weight, droplet
            trace_back(profile, state, end, work, positions)
    # A read that ends inside the barcode has N for the rest of it.
    if chosen == UNKNOWN or tag[max(0, positions[states[0]])] < 4:
        return UNKNOWN
    _write_barcode(profile, states, UNKNOWN)
    unlisted = viterbi(profile, _BAND, work)[0] / NAT + corrector.log_unseen
    profile.bases[: states[0]] = N  # without the adapter, all that speaks for a barcode here is what follows it
    unlisted = np.logaddexp(unlisted, max(0, viterbi(profile, _BAND, work)[0]) / NAT + corrector.log_misplaced)
    profile.bases[: states[0]] = corrector.profile.bases[: states[0]]
    if best - np.logaddexp(listed, unlisted) >= np.log(_CERTAIN):
        return chosen
    return AMBIGUOUS if listed > unlisted else UNKNOWN


@kernel
def correct_barcodes(tags: Ragged, clean: np.ndarray, corrector: Corrector) -> Corrected:
    """`clean` has the barcodes that look free of errors. One that is an unrivalled droplet's needs no posterior."""
    count, states, umi_states = len(tags.offsets) - 1, corrector.barcode_states, corrector.umi_states
    result = Corrected(np.full(count, UNKNOWN), np.zeros(count, np.int64), np.zeros((count, len(umi_states)), np.uint8))
    profile = Profile(corrector.profile.bases.copy(), *corrector.profile[1:])
    work, positions = new_workspace(len(profile.bases), _BAND), np.empty(len(profile.bases) + 1, np.int64)
    votes = np.zeros(len(corrector.barcodes), np.uint8)
    slots = np.minimum(np.searchsorted(corrector.barcodes, clean), len(votes) - 1)
    exact = (corrector.barcodes[slots] == clean) & corrector.unrivalled[slots]
    for row in range(count):
        tag = tags.values[tags.offsets[row] : tags.offsets[row + 1]]
        for state in states:
            result.raw_barcode[row] = result.raw_barcode[row] << 2 | tag[state + TAG_DRIFT] & 3
        result.droplet[row] = slots[row] if exact[row] else _choose(tag, corrector, profile, work, votes, positions)
        if result.droplet[row] >= 0:
            # The UMI starts where the corrected barcode ends; an indel within it shifts its far end.
            start = umi_states[0] + TAG_DRIFT if exact[row] else positions[umi_states[0]]
            for i in range(len(umi_states)):
                result.umi[row, i] = tag[min(start + i, len(tag) - 1)]
    return result
