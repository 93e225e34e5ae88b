"""The nodes of a splice graph: stretches of exon with no splice site or transcript end inside."""

import numpy as np
import polars as pl

from isoweave.assembly.digest import JUNCTION
from isoweave.assembly.evidence import Coverage
from isoweave.assembly.pieces import find_pieces

_FAINT = 0.3  # of the weaker junction at its stretch's ends: a piece's coverage that is no exon
_RAMP = 250  # bases over which coverage rises at a transcript's end
_TERMINAL_SIZES = 40, 110  # bases


def _join_ramps(pieces: np.ndarray, level: np.ndarray, enters: np.ndarray, leaves: np.ndarray) -> np.ndarray:
    """A transcript's end is a ramp, which may have been cut several times. Only the cut at its foot is kept.

    A junction `enters` or `leaves` some pieces.
    """
    start, end, stretch = pieces.T
    touch = np.concatenate([[False], (start[1:] == end[:-1]) & (stretch[1:] == stretch[:-1]), [False]])
    before, after = np.where(touch[:-1], np.roll(level, 1), 0), np.where(touch[1:], np.roll(level, -1), 0)
    short = end - start < _RAMP
    rising = short & touch[1:] & ~enters & (before < level) & (level < after)
    falling = short & touch[:-1] & ~leaves & (before > level) & (level > after)
    firsts = np.flatnonzero(~(np.roll(rising, 1) | falling))
    return np.array([start[firsts], end[np.append(firsts, len(end))[1:] - 1]])


def find_segments(junctions: pl.DataFrame, coverage: Coverage, span: float, low: int, high: int) -> np.ndarray:
    """[segment, start or end], in order. `span` is the bases that a fragment covers."""
    left, right, reads = (junctions[name].to_numpy() for name in (*JUNCTION, "reads"))
    sites, which = np.unique(np.concatenate([left, right, [low, high]]), return_inverse=True)
    closing, opening = (np.bincount(own, reads, len(sites)) for own in which[:-2].reshape(2, -1))
    pieces = find_pieces(*coverage, sites, (opening[:-1] > 0) & (closing[1:] > 0), span)
    pieces = pieces[np.argsort(pieces[:, 0])]
    start, end, stretch = pieces.T
    level, enters, leaves = coverage.bases(start, end) / (end - start), np.isin(start, right), np.isin(end, left)
    weight = np.where(closing + opening > 0, closing + opening, np.inf)
    kept = enters | leaves | (level >= np.maximum(0.5, _FAINT * np.minimum(weight[stretch], weight[stretch + 1])))
    start, end = _join_ramps(pieces[kept], level[kept], enters[kept], leaves[kept])
    # Isoforms that share a terminal exon's splice site often end at different places, which the ramp hides.
    enters, leaves = np.isin(start, right), np.isin(end, left)
    cuts = [
        np.where(leaves, end - size, start + size)[(enters != leaves) & (end - start >= 1.5 * size)]
        for size in _TERMINAL_SIZES
    ]
    return np.sort(np.concatenate([start, *cuts, *cuts, end])).reshape(-1, 2)
