"""The kind of event at a meta site, told from a typical molecule of each side."""

import numpy as np

from isoweave.ragged import Ragged
from isoweave.splicing.sites import MARGIN, MetaSite

_GOES_ON = 0.2  # if so many of the molecules with an exon have a further one, it is no first or last exon


def name_event(including: list[int], excluding: list[int], key: int) -> str:
    """From the bounds of a molecule that uses the site with this key, and of one that does not."""
    position, ends = key >> 1, ["first_exon", "last_exon"]
    if position >= excluding[-1]:
        return "alternative_last_exon"
    if key & 1:  # an acceptor is a donor when read backwards
        including, excluding = ([-bound for bound in bounds[::-1]] for bounds in (including, excluding))
        position, ends = -position, ends[::-1]
    at, blocks = including.index(position), list(zip(excluding[::2], excluding[1::2], strict=True))
    for start, end in blocks:
        if start < position and including[at + 1] < end:
            return "retained_intron"
        if start < position and including[at - 1] < end:
            if end == excluding[-1]:
                return f"alternative_{ends[1]}"
            return "alternative_acceptor" if key & 1 else "alternative_donor"
    if at == 1:
        return f"alternative_{ends[0]}"
    others = [block for block in blocks if including[at - 2] < block[0] and block[1] < including[at + 1]]
    for block, name in zip((blocks[0], blocks[-1]), ends, strict=True):
        if block in others:
            return f"alternative_{name}"
    return "mutually_exclusive_exons" if others else "cassette_exon"


def _event_at(key: int, lacking: np.ndarray, blocks: Ragged, keys: Ragged, molecules: np.ndarray) -> str | None:
    """`lacking` marks the shapes of the other side."""
    owners = keys.owners()
    at = np.flatnonzero((keys.flat() == key) & (molecules[owners] > 0))
    shapes, weights = owners[at], molecules * lacking * (blocks.firsts() + MARGIN < key >> 1) * blocks.lengths()
    weights[shapes] = 0
    inner = at + keys.offsets[0] != (keys.offsets[shapes + 1] - 1 if key & 1 else keys.offsets[shapes])
    if molecules[shapes[inner]].sum() >= _GOES_ON * molecules[shapes].sum():
        shapes = shapes[inner]
    including, excluding = shapes[np.argmax(molecules[shapes])], np.argmax(weights)
    return name_event(blocks.row(including).tolist(), blocks.row(excluding).tolist(), key) if weights.any() else None


def find_events(site: MetaSite, blocks: Ragged, keys: Ragged, molecules: np.ndarray) -> str:
    """Those of its splice sites from 5' to 3', each kind once. `blocks` and `keys` are those of the gene's shapes."""
    members = zip(site.keys.tolist(), site.signs, strict=True)
    events = (_event_at(key, site.says == -sign, blocks, keys, molecules) for key, sign in members)
    return ",".join(dict.fromkeys(filter(None, events))) or "other"
