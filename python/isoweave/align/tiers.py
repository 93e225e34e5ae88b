"""Place reads, each by the cheapest tier that explains it."""

from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from isoweave.align.annotated import align_annotated
from isoweave.align.copies import align_copies, first_copies
from isoweave.align.fits import Tolerance
from isoweave.align.given import given_placements
from isoweave.align.parts import align_anywhere, in_one_part
from isoweave.align.shifts import with_shifts
from isoweave.ragged import Ragged, run_offsets
from isoweave.reference.index import Index
from isoweave.tables import column, with_columns


class Placed(NamedTuple):
    placements: pa.Table  # by row and start
    joins: pa.Table
    failed: np.ndarray  # the rows on which the aligner itself failed
    tiers: dict[str, int]  # the rows that each placed


def _unplaced(count: int, *placements: pa.Table) -> np.ndarray:
    return np.flatnonzero(np.bincount(column(pa.concat_tables(placements), "row"), minlength=count) == 0)


def place_reads(
    cdnas: pa.Table,
    index: Index,
    tolerance: Tolerance,
    barcode_first: bool,
    joined: bool = True,
    tags: np.ndarray | None = None,
) -> Placed:
    """`cdnas` has `calls` in the RNA's sense. Without `joined`, the joins of chimeras are not worked out.

    Reads with equal `tags` are likely copies of one molecule."""
    reads = Ragged.from_arrow(cdnas["calls"])
    given = in_one_part(given_placements(cdnas, index), reads, index)
    rows = _unplaced(len(cdnas), given)
    quick = align_annotated(Ragged.from_arrow(cdnas["calls"].take(rows)) if len(given) else reads, index, tolerance)
    quick = with_columns(quick, row=rows[column(quick, "row")])
    rows = _unplaced(len(cdnas), given, quick)
    firsts = rows if tags is None else first_copies(reads, rows, tags)
    anywhere = partial(
        align_anywhere, reads, index=index, tolerance=tolerance, barcode_first=barcode_first, joined=joined
    )
    slow, joins, failed = anywhere(rows[firsts == rows])
    whole = slow.filter(~np.isin(column(slow, "row"), column(joins, "row")))
    rows, firsts = rows[firsts != rows], firsts[firsts != rows]
    copies = align_copies(reads, rows, firsts, whole, index.genome, tolerance)
    more, more_joins, more_failed = anywhere(np.setdiff1d(rows, column(copies, "row")))
    joins, failed = pa.concat_tables([joins, more_joins]).sort_by("row"), np.append(failed, more_failed)
    tiers = {"given": given, "annotation": quick, "copy": copies, "spearfish": pa.concat_tables([slow, more])}
    placements = pa.concat_tables(tiers.values())
    row, start = column(placements, "row"), column(placements, "start")
    order = np.lexsort((start, row))
    counts = {name: int(np.count_nonzero(np.bincount(column(table, "row")))) for name, table in tiers.items()}
    placements = placements.take(order[run_offsets(row[order], start[order])[:-1]])
    return Placed(with_shifts(placements, reads, index.genome), joins, failed, counts)
