"""Where an alignment lies. *Regions* number the loci (odd) and the gaps between them (even) along the axis."""

import numpy as np

from isoweave.jit import kernel
from isoweave.ragged import Ragged
from isoweave.reference.blocks import overlap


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
