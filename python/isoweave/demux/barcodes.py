"""Give each cDNA its droplet, by a posterior over the droplets that it could have come from.

The likelihood of a droplet is that of the HMM with that barcode written into the profile, so it weighs qualities and
position together. The prior is the droplet's abundance. Cells, known empty droplets and a droplet that is on no list
all compete, and a read is assigned only if one of them is nearly certain.
"""

from functools import reduce
from typing import NamedTuple

import numpy as np

from isoweave.demux.cells import strongest_neighbours
from isoweave.demux.flanks import TAG_DRIFT, tag_states
from isoweave.demux.hmm import (
    IN_BARCODE,
    IN_UMI,
    NEVER,
    Profile,
    Workspace,
    head_profile,
    load_window,
    new_workspace,
    read_out,
    trace_back,
    viterbi,
)
from isoweave.demux.layout import Layout
from isoweave.demux.likelihood import load_odds, log_likelihood
from isoweave.dna import N, base_of, myers_step
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged

UNKNOWN, AMBIGUOUS = -1, -2
_CERTAIN = 0.94
_UNFOUND = 0.1  # least prior of an unlisted droplet, which also stands for a listed one too garbled to be looked up
_MISPLACED = 0.05  # about the share of reads that break off inside the barcode, or have a poly(T) taken for a head
_MOST_EDITS = 5
_MOST_CANDIDATES = 8
_LEAST_PIECES = 2  # that a candidate shares with the read
_BAND = 2 * TAG_DRIFT + 1
_SHIFT = 3  # bases by which a piece of a barcode may lie off its expected place
_MARGIN = _SHIFT + 1


class Lookup(NamedTuple):
    """The droplets whose barcode has a given piece at a given position."""

    piece_length: int
    droplets: Ragged  # row: position << 2 * piece_length | piece


class Corrector(NamedTuple):
    profile: Profile
    barcode_states: np.ndarray
    barcodes: np.ndarray
    planes: np.ndarray  # [droplet]: the low and the high bits of its codes, the first base lowest
    unrivalled: np.ndarray  # no droplet one edit away is larger
    log_priors: np.ndarray
    log_unseen: float
    log_misplaced: float  # the prior that the window holds no barcode
    lookups: tuple[Lookup, Lookup]  # of cells, and of the more numerous empty droplets


class _Scratch(NamedTuple):
    work: Workspace
    positions: np.ndarray
    odds: np.ndarray
    row: np.ndarray
    text: np.ndarray
    votes: np.ndarray
    voted: np.ndarray
    lanes: np.ndarray
    nearest: np.ndarray  # edits << 32 | droplet, in order


def _build_lookup(barcodes: np.ndarray, members: np.ndarray, length: int, shortest: int) -> Lookup:
    """Pieces are as short as keeps the rows of the table short."""
    size = int(np.clip(np.ceil(np.log2(len(members) + 1) / 2) - 2, shortest, length // 2))
    positions = np.arange(length - size + 1)
    keys = positions << 2 * size | barcodes[members, None] >> 2 * (length - size - positions) & (1 << 2 * size) - 1
    order = np.argsort(keys, axis=None, kind="stable")
    rows = np.bincount(keys.ravel(), minlength=len(positions) << 2 * size)
    return Lookup(size, Ragged.from_lengths(members[order // len(positions)].astype(np.uint32), rows))


def build_corrector(
    layout: Layout, barcodes: np.ndarray, counts: np.ndarray, is_cell: np.ndarray, unseen: float
) -> Corrector:
    head = head_profile(layout)
    first, last = tag_states(head)
    roles = head.roles[first:last]
    enter, leave = np.full((2, last - first + 1), NEVER, np.int32)
    enter[0] = leave[-1] = 0
    length, priors = layout.barcode_length, counts + is_cell * 1.0
    return Corrector(
        Profile(head.bases[first:last], roles, enter, leave),
        np.flatnonzero(roles == IN_BARCODE),
        barcodes,
        reduce(np.add, ((barcodes[:, None] >> 2 * (length - 1 - at) + np.arange(2) & 1) << at for at in range(length))),
        strongest_neighbours(barcodes, counts, length) == counts,
        np.log(priors),
        float(np.log(max(unseen, _UNFOUND * priors.sum(), 1))),
        float(np.log(max(_MISPLACED * priors.sum(), 1))),
        (
            _build_lookup(barcodes, np.flatnonzero(is_cell), length, 4),
            _build_lookup(barcodes, np.flatnonzero(~is_cell), length, 6),
        ),
    )


@kernel
def _new_scratch(corrector: Corrector) -> _Scratch:
    states = len(corrector.profile.bases)
    return _Scratch(
        new_workspace(states, _BAND),
        np.empty(states + 1, np.int64),
        np.empty((7, states + _BAND)),
        np.empty(_BAND + 1),
        np.empty(len(corrector.barcode_states) + 2 * _MARGIN, np.uint8),
        np.zeros(len(corrector.barcodes), np.uint8),
        np.empty(len(corrector.barcodes) + 1, np.uint32),
        np.empty((6, len(corrector.barcodes) + 3), np.int64),
        np.empty(_MOST_CANDIDATES + 1, np.int64),
    )


@inner
def _vote(text: np.ndarray, length: int, lookup: Lookup, votes: np.ndarray, voted: np.ndarray) -> int:
    """Count the pieces that droplets share with the text. List those that share any, and return their number."""
    size, (members, rows), piece, count = lookup.piece_length, lookup.droplets, 0, 0
    for end in range(_MARGIN - _SHIFT, _MARGIN + length + _SHIFT):
        piece = (piece << 2 | text[end] & 3) & (1 << 2 * size) - 1
        at = end + 1 - size - _MARGIN
        for position in range(max(0, at - _SHIFT), min(length - size, at + _SHIFT) + 1):
            row = position << 2 * size | piece
            for slot in range(rows[row], rows[row + 1]):
                droplet = voted[np.uint64(count)] = members[np.uint64(slot)]
                count += votes[droplet] == 0
                votes[droplet] += 1
    return count


@inner
def _compare(text: np.ndarray, length: int, planes: np.ndarray, droplets: np.ndarray, lanes: np.ndarray) -> None:
    """Write to `lanes[0]` the fewest edits with which each barcode lies in the text. The inner loop vectorises."""
    fewest, lows, highs, pluses, minuses, edits = lanes[0], lanes[1], lanes[2], lanes[3], lanes[4], lanes[5]
    for i in range(len(droplets)):
        lows[i], highs[i] = planes[droplets[i], 0], planes[droplets[i], 1]
        pluses[i], minuses[i], edits[i], fewest[i] = -1, 0, length, length
    for call in text:
        low, high = -np.int64(call & 1), -np.int64(call >> 1 & 1)
        for i in range(len(droplets) + 3 & -4):
            differs = (lows[i] ^ low) | (highs[i] ^ high)
            pluses[i], minuses[i], change = myers_step(pluses[i], minuses[i], ~differs, length - 1)
            edits[i] = distance = edits[i] + change
            fewest[i] = min(fewest[i], distance)


@inner
def _shortlist(corrector: Corrector, scratch: _Scratch) -> int:
    """Write the droplets `nearest` to the `text`, and return their number. `votes` is left all zero."""
    text, votes, voted, lanes, nearest = scratch.text, scratch.votes, scratch.voted, scratch.lanes, scratch.nearest
    length, count = len(corrector.barcode_states), 0
    for lookup in corrector.lookups:
        kept = 0
        for droplet in voted[: _vote(text, length, lookup, votes, voted)]:
            voted[np.uint64(kept)], kept, votes[droplet] = droplet, kept + (votes[droplet] >= _LEAST_PIECES), 0
        _compare(text, length, corrector.planes, voted[:kept], lanes)
        for i in range(kept):
            if lanes[0, i] <= _MOST_EDITS:
                place, found = count, lanes[0, i] << 32 | voted[i]
                while place and nearest[place - 1] > found:
                    nearest[place], place = nearest[place - 1], place - 1
                nearest[place], count = found, min(count + 1, _MOST_CANDIDATES)
    return count


@inner
def _write_barcode(profile: Profile, states: np.ndarray, word: int) -> None:
    for position, state in enumerate(states):
        profile.bases[state] = base_of(word, len(states), position) if word >= 0 else N


@inner
def _place(profile: Profile, scratch: _Scratch) -> None:
    """Write the `positions` of the states on the best path."""
    _, state, end = viterbi(profile, _BAND, scratch.work)
    trace_back(profile, state, end, scratch.work, scratch.positions)


@inner
def _read_barcode(tag: np.ndarray, profile: Profile, states: np.ndarray, scratch: _Scratch) -> None:
    """Write the `text` of the barcode: its parts joined, with _MARGIN bases on each side."""
    text, positions, last = scratch.text, scratch.positions, len(states) - 1
    while last and states[last - 1] == states[last] - 1:
        last -= 1
    if last:
        _place(profile, scratch)
    else:  # the window was cut so that its first part is in place
        positions[states[0]] = states[0] + TAG_DRIFT
    read_out(profile, IN_BARCODE, tag, positions, text[_MARGIN:])
    for i in range(_MARGIN):
        text[i] = tag[max(0, positions[states[0]] - _MARGIN + i)]
        text[_MARGIN + len(states) + i] = tag[min(len(tag) - 1, positions[states[last]] + len(states) - last + i)]


@inner
def _choose(tag: np.ndarray, corrector: Corrector, profile: Profile, scratch: _Scratch) -> int:
    """The droplet that is nearly certain, with the `positions` of the states on its path; or UNKNOWN or AMBIGUOUS."""
    states, odds, row = corrector.barcode_states, scratch.odds, scratch.row
    load_window(tag, scratch.work)
    load_odds(tag, odds)
    _write_barcode(profile, states, UNKNOWN)
    _read_barcode(tag, profile, states, scratch)
    unlisted = log_likelihood(profile, odds, row) + corrector.log_unseen
    profile.bases[: states[0]] = N  # without the adapter, all that speaks for a barcode here is what follows it
    unlisted = np.logaddexp(unlisted, max(0, log_likelihood(profile, odds, row)) + corrector.log_misplaced)
    for state in range(states[0]):
        profile.bases[state] = corrector.profile.bases[state]
    best, listed, chosen = -np.inf, -np.inf, UNKNOWN
    for found in scratch.nearest[: _shortlist(corrector, scratch)]:
        edits, droplet = divmod(found, 1 << 32)
        if edits <= (scratch.nearest[0] >> 32) + 2:
            _write_barcode(profile, states, corrector.barcodes[droplet])
            weight = log_likelihood(profile, odds, row) + corrector.log_priors[droplet]
            listed = np.logaddexp(listed, weight)
            if weight > best:
                best, chosen = weight, droplet
    if best - np.logaddexp(listed, unlisted) < np.log(_CERTAIN):
        return AMBIGUOUS if listed > unlisted else UNKNOWN
    _write_barcode(profile, states, corrector.barcodes[chosen])
    _place(profile, scratch)
    return chosen if tag[max(0, scratch.positions[states[0]])] > 3 else UNKNOWN  # N, if the read ends inside it


@kernel
def correct_barcodes(tags: Ragged, exact: np.ndarray, umis: np.ndarray, corrector: Corrector) -> np.ndarray:
    """Each cDNA's droplet, or UNKNOWN or AMBIGUOUS. Its row of `umis` is read anew from where that barcode puts it.

    `exact` has the droplets of the barcodes that look free of errors. One that is unrivalled needs no posterior.
    """
    profile = Profile(corrector.profile.bases.copy(), *corrector.profile[1:])
    scratch, droplets = _new_scratch(corrector), exact.copy()
    for row in range(len(exact)):
        if exact[row] < 0 or not corrector.unrivalled[exact[row]]:
            tag = tags.values[tags.offsets[row] : tags.offsets[row + 1]]
            droplets[row] = _choose(tag, corrector, profile, scratch)
            if droplets[row] >= 0:
                read_out(profile, IN_UMI, tag, scratch.positions, umis[row])
    return droplets
