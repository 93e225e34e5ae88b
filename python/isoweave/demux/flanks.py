"""Find a layout's heads and tails in a read.

A *flank* is either, on either strand. The hits of its outer adapter, its *anchor*, say where to look, and Viterbi
decides there. A flank on the read's own strand *opens* a cDNA to its right; one on the other *closes* one to its left.
"""

from typing import NamedTuple

import numpy as np

from isoweave.demux.anchors import ANCHOR_LENGTH
from isoweave.demux.hmm import (
    FIXED,
    IN_BARCODE,
    IN_INDEX,
    IN_POLY,
    IN_UMI,
    NAT,
    Profile,
    Workspace,
    head_profile,
    load_window,
    new_workspace,
    read_out,
    tail_profile,
    trace_back,
    viterbi,
)
from isoweave.demux.layout import Layout
from isoweave.dna import ERROR_CHANCE, N, follow_poly
from isoweave.jit import inner, kernel

TAG_FLANK = 12  # states kept on each side of the barcode and UMI, to fix their position
TAG_DRIFT = 5  # bases by which the tag window allows them to shift
END_ZONE = 150  # bases at a read's end that sequencing adapters and their barcodes may take
HEAD, TAIL, NONE = 0, 1, 2
_HIT_DRIFT = 7
_BLANK, _SEARCHED, _OF_HITS = 0, 1, 3  # first slots: of no flank, of the two ends of a stretch, and of a read's hits
# Log odds needed of a flank: where one is expected; anywhere in a read (a concatemer); and for its barcode to name a
# droplet, which is more than a poly(T) inside a transcript reaches by chance.
_EXPECTED, _ANYWHERE, _PLAIN = 10 * NAT, 18 * NAT, 28 * NAT


class Model(NamedTuple):
    profiles: tuple[Profile, Profile]
    anchors: np.ndarray  # [head or tail]: the first state and the length of the outer adapter's inner end
    tag_state: int  # the first of the tag window
    fields: np.ndarray  # where the tag window, barcode, UMI and sample index start among a flank's readings
    sense: bool


class Flank(NamedTuple):
    """`left` and `right` are on the read as given."""

    left: int
    right: int
    kind: int
    opens: bool
    score: int
    clean: bool  # its barcode looks free of errors
    slot: int  # its row of the readings


class Scratch(NamedTuple):
    work: Workspace
    window: np.ndarray
    positions: np.ndarray
    readings: np.ndarray  # [slot]: calls, on the flank's own strand


@kernel
def new_scratch(model: Model, most_hits: int) -> Scratch:
    states = max(len(model.profiles[HEAD].bases), len(model.profiles[TAIL].bases))
    window, positions = np.empty(states + END_ZONE, np.uint8), np.empty(states + 1, np.int64)
    readings = np.zeros((_OF_HITS + most_hits, model.fields[-1]), np.uint8)
    return Scratch(new_workspace(states, END_ZONE), window, positions, readings)


def tag_states(head: Profile) -> tuple[int, int]:
    variable = np.flatnonzero((head.roles == IN_BARCODE) | (head.roles == IN_UMI))
    return max(0, int(variable[0]) - TAG_FLANK), min(len(head.roles), int(variable[-1]) + 1 + TAG_FLANK)


def build_model(layout: Layout) -> Model:
    profiles = head_profile(layout), tail_profile(layout)
    ends = (int(np.argmax(np.append(profile.roles != FIXED, True))) for profile in profiles)
    anchors = np.array([(max(0, end - ANCHOR_LENGTH), min(end, ANCHOR_LENGTH)) for end in ends])
    first, last = tag_states(profiles[HEAD]) if layout.barcode_length else (0, -2 * TAG_DRIFT - 1)
    sizes = 0, last - first + 2 * TAG_DRIFT + 1, layout.barcode_length, layout.umi_length, layout.index_length
    return Model(profiles, anchors, first, np.cumsum(sizes), layout.sense)


@inner
def copy_strand(read: np.ndarray, forward: bool, start: int, out: np.ndarray) -> None:
    """Calls from `start` on one strand of the read. Beyond its ends they are N."""
    out[:] = 0
    first, last = max(0, start), min(len(read), start + len(out))
    if first < last:
        target = out[first - start : last - start]
        source = read[first:last] if forward else read[len(read) - last : len(read) - first]
        if forward:
            for i in range(len(source)):
                target[i] = source[i]
        else:
            for i in range(len(source)):
                target[i] = source[np.uint64(len(source) - 1 - i)] ^ 3


@inner
def _is_clean(head: Profile, window: np.ndarray, positions: np.ndarray) -> bool:
    """Whether the four bases before each part of the barcode are right, and it is likelier right than wrong too."""
    errors, clean = 0.0, True
    for state in range(len(head.roles)):
        if head.roles[state] == IN_BARCODE or head.roles[min(state + 4, len(head.roles) - 1)] == IN_BARCODE:
            if positions[state + 1] != positions[state] + 1 or not 0 <= positions[state] < len(window):
                return False
            call = window[positions[state]]
            errors += ERROR_CHANCE[call >> 2] * (head.roles[state] == IN_BARCODE)
            clean &= head.bases[state] == N or call & 3 == head.bases[state]
    return clean and errors < 0.7


@inner
def no_flank(edge: int, opens: bool) -> Flank:
    return Flank(edge, edge, NONE, opens, 0, False, _BLANK)


@inner
def _fit_flank(
    read: np.ndarray, model: Model, kind: int, opens: bool, start: int, band: int, scratch: Scratch, slot: int
) -> Flank:
    """The best flank whose first state lies within `band` bases from `start`, on its own strand."""
    profile, fields, work, positions = model.profiles[kind], model.fields, scratch.work, scratch.positions
    window, readings = scratch.window[: len(profile.bases) + band], scratch.readings[slot]
    readings[:] = 0
    copy_strand(read, opens, start, window)
    load_window(window, work)
    score, state, end = viterbi(profile, band, work)
    outer, inner = start + trace_back(profile, state, end, work, positions), start + end
    if profile.roles[-1] == IN_POLY:
        inner = follow_poly(read, opens, inner, profile.bases[-1])
    for field, role in enumerate((IN_BARCODE, IN_UMI, IN_INDEX)):
        if fields[field + 2] > fields[field + 1]:
            read_out(profile, role, window, positions, readings[fields[field + 1] :])
    clean = False
    if kind == HEAD and fields[1]:
        first = min(model.tag_state + TAG_FLANK, len(profile.bases))
        copy_strand(
            read, opens, start + positions[first] - (first - model.tag_state) - TAG_DRIFT, readings[: fields[1]]
        )
        clean = score >= _PLAIN and _is_clean(profile, window, positions)
    outer, inner = min(max(0, outer), len(read)), min(max(0, inner), len(read))
    left, right = (outer, inner) if opens else (len(read) - inner, len(read) - outer)
    return Flank(left, right, kind, opens, score, clean, slot)


@kernel
def find_flanks(read: np.ndarray, hits: np.ndarray, model: Model, scratch: Scratch) -> list[Flank]:
    """Left to right, between two marks for the read's ends. Of flanks that overlap, the better one stays."""
    found = [no_flank(0, False)]
    for hit in range(len(hits)):
        kind, strand, end = hits[hit, 0], hits[hit, 1], hits[hit, 2]
        start = (len(read) - end if strand else end - model.anchors[kind, 1]) - model.anchors[kind, 0]
        band = 2 * _HIT_DRIFT + 1
        flank = _fit_flank(read, model, kind, strand == 0, start - _HIT_DRIFT, band, scratch, _OF_HITS + hit)
        if flank.score >= (_EXPECTED if start < END_ZONE else _ANYWHERE):
            place = len(found)
            while found[place - 1].left > flank.left:
                place -= 1
            found.insert(place, flank)
    flanks = found[:1]
    for flank in found[1:]:
        # A faint adapter on the inner side of a plainer one of its kind is a look-alike in the transcript, unless it
        # may bring a barcode of its own.
        inner, outer = (flank, flanks[-1]) if flank.opens else (flanks[-1], flank)
        again = flank.kind == flanks[-1].kind and flank.opens == flanks[-1].opens and not model.fields[3]
        if again and inner.score < min(_PLAIN, outer.score):
            flanks[-1] = outer
        # Flanks that face each other may share a poly(A) tail, as in an adapter dimer.
        elif flanks[-1].right - flank.left < 10 or (flanks[-1].opens and not flank.opens):
            flanks.append(flank)
        elif flank.score > flanks[-1].score:
            flanks[-1] = flank
    flanks.append(no_flank(len(read), True))
    return flanks


@inner
def search_end(read: np.ndarray, model: Model, kind: int, opens: bool, edge: int, scratch: Scratch) -> Flank:
    """A flank just inside `edge`, found without a hint; or a mark at the edge that there is none."""
    start = (edge if opens else len(read) - edge) - model.anchors[kind].sum() - 2 * TAG_DRIFT
    flank = _fit_flank(read, model, kind, opens, start, END_ZONE, scratch, _SEARCHED + opens)
    # A poly(A) run alone is found in many transcripts: it has to be very plain to stand for a flank.
    return flank if flank.score >= _EXPECTED else no_flank(edge, opens)
