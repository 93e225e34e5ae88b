"""Map short reads to the templates that they fit best, without gaps.

The genome's seeds give a read's place on every template there, and the bases are then compared. Of a pair, the mate in
the RNA's sense is *ahead*, and the reverse complement of the other is *behind*. A single read is one or the other.
Fragments with the same options are counted as one *class*.
"""

from typing import NamedTuple

import numpy as np

from isoweave.align.arms import hit_place, hit_position
from isoweave.defaults import LONGEST_FRAGMENT
from isoweave.dna import scramble
from isoweave.formats.pairs import LONGEST_READ
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged
from isoweave.reference.genome import fetch
from isoweave.reference.seeds import MOST_PLACES, Seeds, find_hits
from isoweave.short.lookup import Lookup

SHORTEST_FRAGMENT = 25
USUAL_FRAGMENT = 200  # bases, taken for single reads, which cannot show it
PLACE_STEP, LENGTH_STEP = 64, 8  # to which an option's numbers are rounded
# `backwards`: the first mate is not in the RNA's sense. `to_end`: bases from the fragment to the transcript's 3' end.
# `length`: the fragment's, or 0 if it is the same on all options; of a single read, the room that there is for it.
OPTION_FIELDS = "template", "backwards", "to_end", "length"
_MOST_OPTIONS = 500
_FEW, _UNFIT = 3, 1 << 20  # mismatches that are simply counted
_PROBE = 14  # bases of a mate without seeds, that are looked for
AHEAD, BEHIND = range(2)
_STAMP, OFFSET, _VOTES = range(3)


class Work(NamedTuple):
    codes: np.ndarray  # [ahead or behind]
    sizes: np.ndarray
    words: np.ndarray
    hits: np.ndarray
    slots: np.ndarray  # [template, ahead or behind, field]
    touched: np.ndarray
    bases: np.ndarray
    options: np.ndarray


@kernel
def new_work(templates: int) -> Work:
    return Work(
        np.empty((2, LONGEST_READ), np.uint8),
        np.empty(2, np.int64),
        np.empty((4, LONGEST_READ), np.int64),
        np.empty(MOST_PLACES * LONGEST_READ, np.int64),
        np.zeros((templates, 2, 3), np.int64),
        np.empty(templates, np.int64),
        np.empty(LONGEST_READ, np.uint8),
        np.empty((_MOST_OPTIONS + 1, len(OPTION_FIELDS)), np.int64),
    )


@inner
def penalty(read: np.ndarray, template: np.ndarray) -> int:
    """Its mismatches. With more than a few, as at an indel or an adapter, half of it may be left out at a price."""
    count = 0
    for i in range(len(read)):
        count += read[i] != template[i]
    if count <= _FEW:
        return count
    best = score = 0
    for i in range(len(read)):
        score = max(0, score + (1 if read[i] == template[i] else -4))
        best = max(best, score)
    return min(count, _FEW + 1 + (len(read) - best) // 5) if 5 * best >= 2 * len(read) and best >= 20 else _UNFIT


@inner
def _compare(
    read: np.ndarray, template: int, offset: int, lookup: Lookup, genome: np.ndarray, bases: np.ndarray
) -> int:
    if template >= len(lookup.starts) - 1:
        fetch(genome, offset, bases[: len(read)])
        return penalty(read, bases)
    first, last = lookup.starts[template] + offset, lookup.starts[template + 1]
    if offset >= 0 and first + len(read) <= last:
        return penalty(read, lookup.codes[first:last])
    for i in range(len(read)):
        bases[i] = lookup.codes[first + i] if offset + i >= 0 and first + i < last else 255
    return penalty(read, bases)


@inner
def vote(side: int, stamp: int, seeds: Seeds, lookup: Lookup, work: Work, touched: int) -> int:
    """Give each template under a hit the offset that most hits there agree on. Returns the count of those touched."""
    hits = work.hits[: find_hits(work.codes[side, : work.sizes[side]], seeds, work.words, work.hits)]
    i = 0
    while i < len(hits):
        position, first = hit_position(hits[i]), i
        start, segment = position - hit_place(hits[i]), np.searchsorted(lookup.edges, position, side="right")
        end = lookup.edges[min(int(segment), len(lookup.edges) - 1)]
        i += 1
        while i < len(hits) and hit_position(hits[i]) - hit_place(hits[i]) == start and hit_position(hits[i]) < end:
            i += 1
        for entry in range(lookup.offsets[segment], lookup.offsets[segment + 1]):
            template, offset = lookup.templates[entry], start + lookup.shifts[entry]
            slot = work.slots[template, side]
            if slot[_STAMP] != stamp:
                if work.slots[template, 1 - side, _STAMP] != stamp:
                    work.touched[touched], touched = template, touched + 1
                slot[_STAMP], slot[OFFSET], slot[_VOTES] = stamp, offset, 0
            slot[_VOTES] += i - first if slot[OFFSET] == offset else first - i
            if slot[_VOTES] < 0:
                slot[OFFSET], slot[_VOTES] = offset, -slot[_VOTES]
    return touched


@inner
def _rescue(template: int, side: int, stamp: int, lookup: Lookup, work: Work) -> None:
    """Look for the middle of a mate that has no seed on a transcript, near the mate that has."""
    codes, middle = lookup.codes[lookup.starts[template] : lookup.starts[template + 1]], work.sizes[side] // 2
    probe, near = work.codes[side, middle : middle + _PROBE], work.slots[template, 1 - side, OFFSET]
    for at in range(
        max(0, near - LONGEST_FRAGMENT // 2 * (1 - side)),
        min(len(codes) - _PROBE, near + LONGEST_FRAGMENT // 2 * side + work.sizes[side]),
    ):
        same = 0
        while same < _PROBE and codes[at + same] == probe[same]:
            same += 1
        if same == _PROBE:
            work.slots[template, side, _STAMP], work.slots[template, side, OFFSET] = stamp, at - middle
            return


@inner
def fit_template(template: int, stamp: int, lookup: Lookup, genome: np.ndarray, work: Work) -> tuple[int, int, int]:
    """The penalty, `to_end` and `length`. Bases beyond the fragment are adapter, and are not compared."""
    ahead, behind, sizes = work.slots[template, AHEAD], work.slots[template, BEHIND], work.sizes
    if (sizes[AHEAD] and ahead[_STAMP] != stamp) or (sizes[BEHIND] and behind[_STAMP] != stamp):
        return _UNFIT, 0, 0
    start, end, mature = ahead[OFFSET], behind[OFFSET] + sizes[BEHIND], template < len(lookup.starts) - 1
    size = lookup.starts[template + 1] - lookup.starts[template] if mature else 1 << 40
    if not sizes[BEHIND]:
        found = _compare(work.codes[AHEAD, : sizes[AHEAD]], template, start, lookup, genome, work.bases)
        return found, max(0, size - start - USUAL_FRAGMENT), min(size - start, 3 * USUAL_FRAGMENT)
    length = end - start if sizes[AHEAD] else min(end, 3 * USUAL_FRAGMENT)
    if not SHORTEST_FRAGMENT <= length <= LONGEST_FRAGMENT:
        return _UNFIT, 0, 0
    kept = min(length, sizes[BEHIND]) if sizes[AHEAD] else sizes[BEHIND]
    found = _compare(
        work.codes[BEHIND, sizes[BEHIND] - kept : sizes[BEHIND]], template, end - kept, lookup, genome, work.bases
    )
    if sizes[AHEAD] and found < _UNFIT:
        found += _compare(work.codes[AHEAD, : min(length, sizes[AHEAD])], template, start, lookup, genome, work.bases)
    return found, max(0, size - end), length


@inner
def load_mates(ahead: np.ndarray, behind: np.ndarray, work: Work) -> None:
    work.sizes[AHEAD], work.sizes[BEHIND] = len(ahead), len(behind)
    one, other, reverse = work.codes[AHEAD], work.codes[BEHIND], behind[::-1]
    for i in range(len(ahead)):
        one[i] = ahead[i] & 3
    for i in range(len(behind)):
        other[i] = reverse[i] & 3 ^ 3


@inner
def _map_fragment(
    first: np.ndarray, second: np.ndarray, stamp: int, seeds: tuple, lookup: Lookup, genome: np.ndarray, work: Work
) -> int:
    """Write its options, and return their number. The seeds of new exons are tried only if it does not fit without."""
    count, best = 0, _UNFIT - 1
    for attempt in range(2):
        for backwards in range(2):
            load_mates(second if backwards else first, first if backwards else second, work)
            own, touched = stamp + 2 * attempt + backwards, 0
            for side in range(2):
                hopeless = side == BEHIND and work.sizes[AHEAD] > 0 and not touched and not attempt
                for source in range(0 if hopeless else attempt + 1):
                    touched = vote(side, own, seeds[source], lookup, work, touched)
            for template in work.touched[:touched]:
                for side in range(2 * attempt * (template < len(lookup.starts) - 1)):
                    if work.sizes[side] >= 2 * _PROBE and work.slots[template, side, _STAMP] != own:
                        _rescue(template, side, own, lookup, work)
                found, to_end, length = fit_template(template, own, lookup, genome, work)
                if found <= best:
                    count, best = count * (found == best), found
                    row = work.options[min(count, _MOST_OPTIONS)]
                    row[0], row[1], row[2], row[3] = template, backwards, to_end, length
                    count += 1
        if count and best <= _FEW:
            break
        count, best = (count, best) if attempt else (0, _UNFIT - 1)
    return count if count <= _MOST_OPTIONS else 0


@inner
def _round(options: np.ndarray, models: int, paired: bool, lengths: np.ndarray) -> int:
    """Round in place, tally the length if it is certain, and return a hash that is the same in any order."""
    lowest, same, key = 0, paired, 0
    for i in range(len(options)):
        lowest = i if options[i, 0] < options[lowest, 0] else lowest
        same &= options[i, 3] == options[0, 3]
    lengths[options[0, 3]] += same and options[lowest, 0] < models
    shift = options[lowest, 2] % PLACE_STEP - PLACE_STEP // 2  # one for all, or every offset would make a class
    for row in options:
        row[2] = row[2] - shift + PLACE_STEP if row[0] < models else 0
        row[3] = 0 if same else row[3] // LENGTH_STEP * LENGTH_STEP + LENGTH_STEP // 2
        key ^= scramble(scramble(row[0] << 12 | row[3] << 1 | row[1]) + row[2])
        row[2] -= PLACE_STEP * (row[0] < models)
    return key


@kernel
def map_block(
    first: Ragged, second: Ragged, seeds: tuple, lookup: Lookup, genome: np.ndarray, templates: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each class's key, fragments and number of options; those options; and a histogram of lengths.

    For single reads, `second` has no rows.
    """
    count, paired = len(first.offsets) - 1, len(second.offsets) > 1
    work = new_work(templates)
    classes, options = (
        np.empty((count, 3), np.int64),
        np.empty((4 * count + _MOST_OPTIONS, len(OPTION_FIELDS)), np.int32),
    )
    lengths, table, found, written = (
        np.zeros(LONGEST_FRAGMENT + 1, np.int64),
        np.full(2 * count + 1, -1, np.int32),
        0,
        0,
    )
    for row in range(count):
        one = first.values[first.offsets[row] : first.offsets[row + 1]]
        other = second.values[second.offsets[row] : second.offsets[row + 1]] if paired else one[:0]
        if len(one) < SHORTEST_FRAGMENT or (paired and len(other) < SHORTEST_FRAGMENT):
            continue
        own = work.options[: _map_fragment(one, other, 4 * row + 1, seeds, lookup, genome, work)]
        if not len(own):
            continue
        key = _round(own, len(lookup.starts) - 1, paired, lengths)
        slot = key % len(table)
        while table[slot] >= 0 and classes[table[slot], 0] != key:
            slot = (slot + 1) % len(table)
        if table[slot] < 0:
            if written + len(own) > len(options):
                options = np.concatenate((options, options))
            for i in range(len(own)):
                for field in range(len(OPTION_FIELDS)):
                    options[written + i, field] = own[i, field]
            classes[found, 0], classes[found, 1], classes[found, 2] = key, 0, len(own)
            table[slot], found, written = found, found + 1, written + len(own)
        classes[table[slot], 1] += 1
    return classes[:found].copy(), options[:written].copy(), lengths
