"""SQANTI's structural classes, and the events by which a structure differs from the nearest annotated one."""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged, frozen
from isoweave.reference.blocks import is_in, overlap
from isoweave.reference.fitting import INTRONIC, exons_at, nearest_models
from isoweave.reference.index import Index
from isoweave.reference.models import Models
from isoweave.reference.regions import regions_of


class Class(IntEnum):
    FULL_SPLICE_MATCH = 0
    INCOMPLETE_SPLICE_MATCH = 1
    NOVEL_IN_CATALOG = 2
    NOVEL_NOT_IN_CATALOG = 3
    GENIC = 4
    GENIC_INTRON = 5
    ANTISENSE = 6
    INTERGENIC = 7
    FUSION = 8


CLASS_NAMES = [kind.name.lower().replace("_splice", "-splice") for kind in Class]
EVENTS = (
    *("skipped_exon", "added_exon", "shifted_donor", "shifted_acceptor", "retained_intron", "new_intron"),
    *("new_start", "new_end", "read_through"),
)
_SKIPPED, _ADDED, _DONOR, _ACCEPTOR, _RETAINED, _NEW_INTRON, _START, _END, _READ_THROUGH = (
    1 << bit for bit in range(len(EVENTS))
)
_OTHER_END = 100  # bases from the annotated one


class Classified(NamedTuple):
    classes: np.ndarray
    events: np.ndarray  # a bit for each of EVENTS
    nearest: np.ndarray  # model, or -1


@inner
def _touched(exons: np.ndarray, start: int, end: int) -> tuple[int, int]:
    """The slice of `exons` with those that a block overlaps."""
    first = last = 0
    for i in range(0, len(exons), 2):
        first += 2 * (exons[i + 1] <= start)
        last += 2 * (exons[i] < end)
    return first, last


@inner
def find_events(bounds: np.ndarray, exons: np.ndarray, start_seen: bool, end_seen: bool) -> int:
    """An end that was not `seen` may be truncated, and is new only where it leaves the transcript's exons."""
    events, reached = 0, -1
    for i in range(0, len(bounds), 2):
        start, end, opens, closes = bounds[i], bounds[i + 1], i == 0, i == len(bounds) - 2
        first, last = _touched(exons, start, end)
        if first == last:
            events |= _START if opens or end <= exons[0] else _END if closes or start >= exons[-1] else _ADDED
            continue
        events |= _RETAINED * (last - first > 2) | _SKIPPED * (0 <= reached < first) | _NEW_INTRON * (reached > first)
        if opens:
            early = exons[first] - start >= (INTRONIC if first else _OTHER_END)
            events |= _START * (early or (start_seen and (first > 0 or start - exons[0] >= _OTHER_END)))
        elif reached <= first:
            events |= _START if first == 0 else _ACCEPTOR * (start != exons[first])
        if closes:
            late = end - exons[last - 1] >= (INTRONIC if last < len(exons) else _OTHER_END)
            events |= _END * (late or (end_seen and (last < len(exons) or exons[-1] - end >= _OTHER_END)))
        elif bounds[i + 2] >= exons[last - 1]:
            events |= _END if last == len(exons) else _DONOR * (end != exons[last - 1])
        reached = last
    return events


@inner
def _is_piece(bounds: np.ndarray, exons: np.ndarray) -> bool:
    """Whether its splice sites are a run of the transcript's."""
    first = np.searchsorted(exons, bounds[1])
    same = first % 2 == 1 and first + len(bounds) - 2 < len(exons)
    for i in range(1, (len(bounds) - 1) * same):
        same &= bounds[i] == exons[first + i - 1]
    return bool(same)


@kernel
def _classify(
    blocks: Ragged, seen: np.ndarray, nearest: np.ndarray, fits: np.ndarray, models: Models, sites: tuple
) -> tuple[np.ndarray, np.ndarray]:
    classes, events = np.full(len(nearest), Class.INTERGENIC.value, np.uint8), np.zeros(len(nearest), np.uint16)
    for row in np.flatnonzero(nearest >= 0):
        bounds, exons = blocks.values[blocks.offsets[row] : blocks.offsets[row + 1]], exons_at(models, nearest[row])
        found = find_events(bounds, exons, seen[row, 0], seen[row, 1])
        annotated = first_locus = last_locus = 0
        for i in range(1, len(bounds) - 1 if not fits[row] else 0):
            if is_in(sites[0] if i % 2 else sites[1], bounds[i]):
                annotated, last_locus = annotated + 1, int(np.searchsorted(models.loci, bounds[i]))
                first_locus = first_locus or last_locus
        if fits[row] or (len(bounds) > 2 and _is_piece(bounds, exons)):
            kind = Class.FULL_SPLICE_MATCH if len(bounds) == len(exons) else Class.INCOMPLETE_SPLICE_MATCH
            found &= _START | _END
        elif first_locus != last_locus:
            kind, found = Class.FUSION, _READ_THROUGH
        elif not overlap(bounds, exons):
            kind, found = Class.GENIC_INTRON, 0
        elif len(bounds) == 2:
            kind, found = Class.NOVEL_IN_CATALOG if found & _RETAINED else Class.GENIC, found & _RETAINED
        else:
            kind = Class.NOVEL_IN_CATALOG if annotated == len(bounds) - 2 else Class.NOVEL_NOT_IN_CATALOG
        classes[row], events[row] = kind.value, found
    return classes, events


def is_antisense(blocks: Ragged, loci: np.ndarray, mirror: int) -> np.ndarray:
    opposite = Ragged(frozen(mirror - blocks.flat()[::-1]), frozen(blocks.offsets[-1] - blocks.offsets[::-1]))
    return regions_of(opposite, loci)[::-1] % 2 == 1


def classify(blocks: Ragged, seen: np.ndarray, index: Index) -> Classified:
    """Against the given annotation. `seen` says of each 5' and 3' end whether it is the RNA's own."""
    nearest, fits = nearest_models(blocks, index.models, index.genome)
    classes, events = _classify(blocks, seen, nearest, fits, index.models, index.sites)
    classes[(nearest < 0) & is_antisense(blocks, index.models.loci, index.contigs.mirror)] = Class.ANTISENSE
    return Classified(classes, events, nearest)


def name_events(events: np.ndarray) -> pa.Array:
    """Joined by commas, or null."""
    masks, which = np.unique(events, return_inverse=True)
    names = [",".join(name for bit, name in enumerate(EVENTS) if mask >> bit & 1) or None for mask in masks.tolist()]
    return pa.array(names, pa.string()).take(which)
