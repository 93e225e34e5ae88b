"""Place reads, each by the cheapest tier that explains it."""

import numpy as np
import pyarrow as pa

from isoweave.align.annotated import Tolerance, align_annotated
from isoweave.align.general import align_anywhere
from isoweave.ragged import Ragged, run_offsets
from isoweave.reference.index import Index
from isoweave.tables import column


def place_reads(
    reads: Ragged, index: Index, tolerance: Tolerance, barcode_first: bool
) -> tuple[pa.Table, np.ndarray, int]:
    """Placements by row and start; the rows on which the aligner failed; and the rows that the first tier took."""
    quick = align_annotated(reads, index, tolerance)
    left = np.flatnonzero(np.bincount(column(quick, "row"), minlength=len(reads.offsets) - 1) == 0)
    slow, failed = align_anywhere(reads, left, index, barcode_first)
    placements = pa.concat_tables([quick, slow])
    row, start = column(placements, "row"), column(placements, "start")
    order = np.lexsort((start, row))
    return (
        placements.take(order[run_offsets(row[order], start[order])[:-1]]),
        failed,
        len(reads.offsets) - 1 - len(left),
    )
