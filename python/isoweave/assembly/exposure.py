"""The reads that a candidate gives each feature of a locus, for one fragment at each of its bases.

Fragments start wherever they fit, so coverage falls towards both ends of a transcript.
"""

import numpy as np

from isoweave.jit import inner, kernel


@inner
def _ramp(at: float, read: float, starts: float) -> float:
    """The bases before a place that reads cover, if one starts at each of the first `starts`."""
    total = 0.0
    for shift, sign in (0.0, 1), (read, -1), (starts, -1), (read + starts, 1):
        total += sign * max(0.0, at - shift) ** 2 / 2
    return total


@inner
def _showing(first: float, last: float, one: float, other: float, width: float, starts: float) -> float:
    """The starts at which the read at offset `one` shows the junction at `first`, and `other` that at `last`.

    `width` is the length of a read less both overhangs, and junctions are given less one overhang.
    """
    return max(0.0, min(first - one, last - other, starts) - max(first - one - width, last - other - width, 0.0))


@inner
def _lift(at: float, length: float, fragment: float, tilt: float) -> float:
    """The density of the fragments over a place, if it rises as a power towards the right or, negative, the left."""
    at, starts = at if tilt > 0 else length - at, max(length - fragment, 1.0)
    middle = (max(0.0, at - fragment) + min(at, starts)) / 2
    return (1 + abs(tilt)) * min(1.0, (middle + 1) / starts) ** abs(tilt) if tilt else 1.0


@kernel
def expose(
    paths: np.ndarray,
    sizes: np.ndarray,
    numbers: np.ndarray,
    read: float,
    overhang: float,
    fragments: np.ndarray,
    paired: bool,
    tilts: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """[path, segment] bases, [path, junction] reads and [path, pair] fragments; and those pairs of junctions.

    `numbers` has the junction from each segment to each other, or -1. A single read is at either end of its fragment.
    """
    junctions, width = numbers.max() + 1, read - 2 * overhang + 1
    bases, reads = np.zeros(paths.shape), np.zeros((len(paths), junctions))
    together, listed = np.zeros((len(paths), 12 * junctions)), np.empty((12 * junctions, 2), np.int64)
    columns, count, plain = np.full((junctions, junctions), -1), 0, (1 if paired else 0.5) / len(fragments)
    met, places = np.empty(junctions, np.int64), np.empty(junctions)
    for path in range(len(paths)):
        length = 0.0
        for segment in range(len(sizes)):
            length += sizes[segment] * paths[path, segment]
        tilt = tilts[path]
        for fragment in fragments:
            starts, mate = max(length - fragment + 1, length / 8), max(0.0, min(fragment, length * 7 / 8) - read)
            at, last, passed, area = 0.0, -1, 0, 0.0
            for segment in range(len(sizes)):
                if not paths[path, segment]:
                    continue
                if last >= 0 and numbers[last, segment] >= 0:
                    junction, here = numbers[last, segment], at - overhang + 1
                    share = plain * _lift(at, length, fragment, tilt)
                    met[passed], places[passed], passed = junction, here, passed + 1
                    for offset in 0.0, mate:
                        reads[path, junction] += share * _showing(here, here, offset, offset, width, starts)
                    for i in range(passed - 2, -1, -1):
                        if here - places[i] >= mate * paired + width:
                            break
                        if not paired:
                            seen = _showing(places[i], here, 0.0, 0.0, width, starts) + _showing(
                                places[i], here, mate, mate, width, starts
                            )
                        elif mate < width:
                            seen = _showing(places[i], here, 0.0, 0.0, width + mate, starts)
                        else:
                            seen = 0.0
                            for one, other in (0.0, 0.0), (0.0, mate), (mate, mate):
                                seen += _showing(places[i], here, one, other, width, starts)
                        if columns[met[i], junction] < 0 and count < len(listed):
                            columns[met[i], junction], listed[count, 0], listed[count, 1] = count, met[i], junction
                            count += 1
                        if columns[met[i], junction] >= 0:
                            together[path, columns[met[i], junction]] += share * seen
                at, last = at + sizes[segment], segment
                share = plain * _lift(at - sizes[segment] / 2, length, fragment, tilt)
                reached = _ramp(at, read, starts) + _ramp(at - mate, read, starts)
                bases[path, segment], area = bases[path, segment] + share * (reached - area), reached
    return bases, reads, together[:, :count], listed[:count]
