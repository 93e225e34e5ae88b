"""Cut reads into cDNAs.

A *flank* is the head or tail of the layout, found on either strand. A bit-parallel search for its outer adapter says
where to look, and Viterbi decides there. A flank on the read's own strand *opens* a cDNA to its right; one on the
other strand *closes* a cDNA to its left. Where a cDNA lacks a flank, Viterbi searches that end without a hint.
"""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from isoweave.demux.hmm import (
    FIXED,
    IN_BARCODE,
    IN_POLY,
    IN_UMI,
    NAT,
    Profile,
    Workspace,
    head_profile,
    load_window,
    new_workspace,
    tail_profile,
    trace_back,
    viterbi,
)
from isoweave.demux.layout import Layout
from isoweave.dna import ERROR_CHANCE, fill_masks, follow_poly, myers_step, reverse_complement
from isoweave.fates import PENDING, Fate
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged

SHORTEST_CDNA = 50
LONGEST_CDNA = 500_000  # four times titin's mRNA
TAG_FLANK = 8  # states kept on each side of the barcode and UMI, to fix their position
TAG_DRIFT = 5  # bases by which the tag window allows them to shift
_ANCHOR_LENGTH, _ANCHOR_EDITS = 22, 5  # matches random sequence once in about 50 kb
_HIT_DRIFT = 7
_END_ZONE = 150  # bases at a read's end that sequencing adapters and their barcodes may take
# Log odds needed of a flank: where one is expected, and anywhere in a read (a concatemer).
_EXPECTED, _ANYWHERE = 10 * NAT, 18 * NAT
_PLAIN = 28 * NAT  # and for its barcode to name a droplet: more than a poly(T) inside a transcript reaches by chance
_HEAD, _TAIL, _NONE = 0, 1, 2


class Model(NamedTuple):
    profiles: tuple[Profile, Profile]
    masks: np.ndarray  # [head or tail, strand, base]: Myers masks of the outer adapter's inner end
    anchors: np.ndarray  # [head or tail]: that part's first state and length
    tag_states: tuple[int, int]  # the first and past-the-last state of the tag window
    barcode_states: np.ndarray
    sense: bool


class Flank(NamedTuple):
    """`left` and `right` are on the read as given; `tag` and `barcode` on the flank's own strand."""

    left: int
    right: int
    kind: int
    opens: bool
    score: int
    tag: int  # where the tag window starts
    barcode: int  # as a word, if it looks free of errors; else -1


def tag_states(head: Profile) -> tuple[int, int]:
    variable = np.flatnonzero((head.roles == IN_BARCODE) | (head.roles == IN_UMI))
    return max(0, int(variable[0]) - TAG_FLANK), min(len(head.roles), int(variable[-1]) + 1 + TAG_FLANK)


def _build_model(layout: Layout) -> Model:
    profiles = head_profile(layout), tail_profile(layout)
    masks, anchors = np.zeros((2, 2, 4), np.int64), np.zeros((2, 2), np.int64)
    for kind, profile in enumerate(profiles):
        end = int(np.argmax(np.append(profile.roles != FIXED, True)))
        anchor = profile.bases[max(0, end - _ANCHOR_LENGTH) : end]
        anchors[kind] = end - len(anchor), len(anchor)
        fill_masks(anchor, masks[kind, 0])
        fill_masks(reverse_complement(anchor), masks[kind, 1])
    head = profiles[_HEAD]
    return Model(profiles, masks, anchors, tag_states(head), np.flatnonzero(head.roles == IN_BARCODE), layout.sense)


@kernel
def find_anchors(read: np.ndarray, masks: np.ndarray, length: int, edits: int) -> list[tuple[int, int]]:
    """Each (strand, end) at which a pattern or its reverse complement fits within `edits`, best among its like."""
    hits = [(0, 0)][:0]
    best, ends = np.full(2, edits + 1), np.zeros(2, np.int64)
    plus, minus, distance = -1, 0, length
    other_plus, other_minus, other_distance = -1, 0, length
    for position in range(len(read)):
        base = np.uint64(read[position] & 3)
        plus, minus, change = myers_step(plus, minus, masks[0, base], length - 1)
        other_plus, other_minus, other_change = myers_step(other_plus, other_minus, masks[1, base], length - 1)
        distance, other_distance = distance + change, other_distance + other_change
        if distance <= edits or other_distance <= edits:
            for strand in range(2):
                found = other_distance if strand else distance
                if found <= edits and best[strand] <= edits and position + 1 - ends[strand] > length // 2:
                    hits.append((strand, ends[strand]))
                    best[strand] = edits + 1
                if found < best[strand]:
                    best[strand], ends[strand] = found, position + 1
    for strand in range(2):
        if best[strand] <= edits:
            hits.append((strand, ends[strand]))
    return hits


@inner
def _copy(read: np.ndarray, forward: bool, start: int, out: np.ndarray) -> None:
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
def _clean_barcode(model: Model, window: np.ndarray, positions: np.ndarray) -> int:
    """The barcode, if the adapter bases before it are right and it is more likely than not to be right too."""
    head, word, errors = model.profiles[_HEAD], 0, 0.0
    for state in range(model.barcode_states[0] - 4, model.barcode_states[0]):
        if positions[state + 1] != positions[state] + 1 or window[positions[state]] & 3 != head.bases[state]:
            return -1
    for state in model.barcode_states:
        call = window[positions[state]]
        word, errors = word << 2 | call & 3, errors + ERROR_CHANCE[call >> 2]
        if positions[state + 1] != positions[state] + 1:
            return -1
    return word if errors < 0.7 else -1


@kernel
def _fit_flank(read: np.ndarray, model: Model, kind: int, opens: bool, start: int, band: int, work: Workspace) -> Flank:
    """The best flank whose first state lies within `band` bases from `start`, on its own strand."""
    profile = model.profiles[kind]
    window = np.empty(len(profile.bases) + band, np.uint8)
    positions = np.empty(len(profile.bases) + 1, np.int64)
    _copy(read, opens, start, window)
    load_window(window, work)
    score, state, end = viterbi(profile, band, work)
    outer, inner = start + trace_back(profile, state, end, work, positions), start + end
    if profile.roles[-1] == IN_POLY:
        inner = follow_poly(read, opens, inner, profile.bases[-1])
    tag, barcode = 0, -1
    if kind == _HEAD:
        first = model.barcode_states[0]
        tag = start + positions[first] - (first - model.tag_states[0]) - TAG_DRIFT
        barcode = _clean_barcode(model, window, positions) if score >= _PLAIN else -1
    outer, inner = min(max(0, outer), len(read)), min(max(0, inner), len(read))
    left, right = (outer, inner) if opens else (len(read) - inner, len(read) - outer)
    return Flank(left, right, kind, opens, score, tag, barcode)


@kernel
def _find_flanks(read: np.ndarray, model: Model, work: Workspace) -> list[Flank]:
    """Left to right, between two marks for the read's ends. Of flanks that overlap, the better one stays."""
    found = [Flank(0, 0, _NONE, False, 0, 0, -1)]
    for kind in range(2):
        first, length = model.anchors[kind]
        for strand, end in find_anchors(read, model.masks[kind], length, _ANCHOR_EDITS * length // _ANCHOR_LENGTH):
            start = (len(read) - end if strand else end - length) - first
            flank = _fit_flank(read, model, kind, strand == 0, start - _HIT_DRIFT, 2 * _HIT_DRIFT + 1, work)
            if flank.score >= (_EXPECTED if start < _END_ZONE else _ANYWHERE):
                slot = len(found)
                while found[slot - 1].left > flank.left:
                    slot -= 1
                found.insert(slot, flank)
    flanks = found[:1]
    for flank in found[1:]:
        # Flanks that face each other may share a poly(A) tail, as in an adapter dimer.
        if flanks[-1].right - flank.left < 10 or (flanks[-1].opens and not flank.opens):
            flanks.append(flank)
        elif flank.score > flanks[-1].score:
            flanks[-1] = flank
    flanks.append(Flank(len(read), len(read), _NONE, True, 0, 0, -1))
    return flanks


@kernel
def _search_end(read: np.ndarray, model: Model, kind: int, opens: bool, edge: int, work: Workspace) -> Flank:
    """A flank just inside `edge`, or a mark at the edge that there is none."""
    start = (edge if opens else len(read) - edge) - model.anchors[kind].sum() - 2 * TAG_DRIFT
    flank = _fit_flank(read, model, kind, opens, start, _END_ZONE, work)
    # A poly(A) run alone is found in many transcripts: it has to be very plain to stand for a flank.
    return flank if flank.score >= _EXPECTED else Flank(edge, edge, _NONE, opens, 0, 0, -1)


@kernel
def _complete(read: np.ndarray, model: Model, before: Flank, after: Flank, work: Workspace) -> tuple[Flank, Flank]:
    """The flanks that open and close the stretch between two neighbours."""
    left = before if before.opens else Flank(before.right, before.right, _NONE, True, 0, 0, -1)
    right = Flank(after.left, after.left, _NONE, False, 0, 0, -1) if after.opens else after
    if right.left - left.right >= SHORTEST_CDNA:
        for _ in range(2):
            new_left, new_right = left, right
            if left.kind == _NONE:
                new_left = _search_end(read, model, int(right.kind == _HEAD), left.opens, left.right, work)
            if right.kind == _NONE:
                new_right = _search_end(read, model, int(left.kind == _HEAD), right.opens, right.left, work)
            if left.kind != _NONE or right.kind != _NONE or new_left.score == new_right.score == 0:
                return new_left, new_right
            left, right = (new_left, right) if new_left.score >= new_right.score else (left, new_right)
    return left, right


@inner
def _fate(left: Flank, right: Flank) -> int:
    if left.kind == right.kind:
        return (Fate.R1_R1.value, Fate.TSO_TSO.value, Fate.NO_ADAPTER.value)[left.kind]
    if left.kind != _HEAD and right.kind != _HEAD:
        return Fate.NO_BARCODE_ADAPTER.value
    if right.left - left.right < SHORTEST_CDNA:
        return Fate.TOO_SHORT.value
    return Fate.TOO_LONG.value if right.left - left.right > LONGEST_CDNA else PENDING


@kernel
def _segment(reads: Ragged, model: Model) -> tuple[np.ndarray, Ragged, np.ndarray]:
    work = new_workspace(max(len(model.profiles[0].bases), len(model.profiles[1].bases)), _END_ZONE)
    rows = [(0, 0, 0, 0, 0, 0, 0, 0, 0)][:0]
    cdnas, cdna_ends = np.empty(reads.offsets[-1] - reads.offsets[0], np.uint8), [0]
    for number in range(len(reads.offsets) - 1):
        read = reads.values[reads.offsets[number] : reads.offsets[number + 1]]
        flanks = _find_flanks(read, model, work)
        earlier = len(rows)
        for i in range(len(flanks) - 1):
            before, after = flanks[i], flanks[i + 1]
            outside = not before.opens and after.opens and len(flanks) > 2
            if outside and after.left - before.right < _END_ZONE + SHORTEST_CDNA:
                continue
            left, right = _complete(read, model, before, after, work)
            fate = _fate(left, right)
            head, tail = (left, right) if left.kind == _HEAD else (right, left)
            forward, start, end = head.opens == model.sense, left.right, max(left.right, right.left)
            if len(rows) > earlier and fate == Fate.NO_ADAPTER.value:
                continue
            used = end - start if fate == PENDING else 0
            _copy(read, forward, start if forward else len(read) - end, cdnas[cdna_ends[-1] : cdna_ends[-1] + used])
            cdna_ends.append(cdna_ends[-1] + used)
            score = left.score + right.score
            rows.append(
                (number, start, end, fate, int(tail.kind == _TAIL), score, head.barcode, int(head.opens), head.tag)
            )
    table = np.empty((9, len(rows)), np.int64)
    tags = np.empty((len(rows), model.tag_states[1] - model.tag_states[0] + 2 * TAG_DRIFT + 1), np.uint8)
    for i, row in enumerate(rows):
        for field in range(9):
            table[field, i] = row[field]
        _copy(reads.values[reads.offsets[row[0]] : reads.offsets[row[0] + 1]], row[7] == 1, row[8], tags[i])
    return table, Ragged(cdnas[: cdna_ends[-1]], np.array(cdna_ends)), tags


def segment_reads(calls: pa.ChunkedArray, layout: Layout) -> pa.Table:
    """A row for each cDNA, and at least one for each read.

    `row` is the read's, and `start` and `end` lie on it as given. `complete` says that the tail was seen too. `calls`
    (in the RNA's sense), `tag` (the calls around barcode and UMI) and `clean_barcode` are set if the fate is pending.
    """
    fields, cdnas, tags = _segment(Ragged.from_arrow(calls), _build_model(layout))
    row, start, end, fate, complete, score, barcode = fields[:7]
    return pa.table(
        {
            "row": row,
            "start": start.astype(np.int32),
            "end": end.astype(np.int32),
            "fate": fate.astype(np.uint8),
            "complete": complete == 1,
            "score": score,
            "clean_barcode": np.where(fate == PENDING, barcode, -1),
            "tag": Ragged.from_rows(tags).to_binary(),
            "calls": cdnas.to_binary(),
        }
    )
