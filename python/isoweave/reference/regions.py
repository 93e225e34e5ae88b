"""Where an alignment lies. *Regions* number the loci (odd) and the gaps between them (even) along the axis."""

import numpy as np

from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged


@inner
def overlap(bounds: np.ndarray, other: np.ndarray) -> int:
    """The bases that two rows of blocks share."""
    bases = i = j = 0
    while i < len(bounds) and j < len(other):
        bases += max(0, min(bounds[i + 1], other[j + 1]) - max(bounds[i], other[j]))
        if bounds[i + 1] < other[j + 1]:
            i += 2
        else:
            j += 2
    return bases


@kernel
def regions_of(blocks: Ragged, loci: np.ndarray) -> np.ndarray:
    """The locus that holds most bases of each alignment, or else the gap in which it starts."""
    regions = np.empty(len(blocks.offsets) - 1, np.int64)
    for row in range(len(regions)):
        bounds = blocks.values[blocks.offsets[row] : blocks.offsets[row + 1]]
        regions[row] = np.searchsorted(loci, bounds[0], side="right")
        region, most = regions[row] | 1, 0
        while region < len(loci) and loci[region - 1] < bounds[-1]:
            bases = overlap(bounds, loci[region - 1 : region + 1])
            if bases > most:
                regions[row], most = region, bases
            region += 2
    return regions
