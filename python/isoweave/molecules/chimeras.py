"""The joins of molecules. A chimera that arose during PCR is in only some of a molecule's copies, and is outvoted."""

import numpy as np
import pyarrow as pa

from isoweave.align.parts import JOINS
from isoweave.ragged import Ragged, expand, run_offsets
from isoweave.reference.blocks import bases_in, ending_at, starting_at
from isoweave.tables import column, with_columns

# A row for each join of a molecule, and whether the molecule's outer ends are the cDNA's own.
CHIMERAS = pa.schema(
    [*list(JOINS)[1:-2], ("molecule", pa.int64()), ("start_seen", pa.bool_()), ("end_seen", pa.bool_())]
)
_SAME_JOIN = 20  # bases
_MOST_TRIED = 4  # reads of a molecule
_RUNS_ON = 40  # bases past a breakpoint with which a copy shows that it has none there


def _runs_on(bounds: np.ndarray, left: int, right: int) -> bool:
    return any(
        bounds[0] < breakpoint < bounds[-1] and bases_in(beyond(bounds, breakpoint)) >= _RUNS_ON
        for breakpoint, beyond in ((left, starting_at), (right, ending_at))
    )


def vote_on_joins(joins: pa.Table, reads: np.ndarray, molecules: Ragged, blocks: Ragged) -> pa.Table:
    """The joins of the one read that stands for each chimeric molecule, with its `molecule`.

    `reads` has the read of each join, `molecules` the reads of each molecule, and `blocks` each read's own part.
    """
    member = np.empty(len(molecules.values), np.int64)
    member[molecules.values] = molecules.owners()
    left, right = Ragged.from_arrow(joins["left"]).lasts(), Ragged.from_arrow(joins["right"]).firsts()
    offsets, unaligned = run_offsets(reads), column(joins, "before") + column(joins, "after")
    spans = dict(zip(reads[offsets[:-1]].tolist(), range(len(offsets) - 1), strict=True))
    points = np.column_stack([left, right]).tolist()

    def own(read: int) -> list[list[int]]:
        return points[offsets[spans[read]] : offsets[spans[read] + 1]] if read in spans else []

    def upheld(join: list[int], copies: list[int]) -> bool:
        votes = 0
        for read in copies:
            same = any(abs(join[0] - other[0]) + abs(join[1] - other[1]) <= _SAME_JOIN for other in own(read))
            votes += 1 if same else -int(_runs_on(blocks.row(read), *join))
        return votes > 0

    chosen = []
    for molecule in np.unique(member[reads]).tolist():
        copies = molecules.row(molecule).tolist()
        chimeric = [read for read in copies if read in spans]
        chimeric.sort(key=lambda read: (-len(own(read)), unaligned[offsets[spans[read]]]))
        chosen += [spans[read] for read in chimeric[:_MOST_TRIED] if all(upheld(join, copies) for join in own(read))][
            :1
        ]
    rows = expand(offsets, np.array(chosen, np.int64)).values
    return with_columns(joins.take(rows), molecule=member[reads[rows]])
