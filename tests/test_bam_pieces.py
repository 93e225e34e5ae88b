"""How a BAM file is cut into pieces."""

from itertools import pairwise

import numpy as np
import pyarrow as pa

from isoweave.results.alignments import cut_ranks, ranked_between


def test_pieces_are_equally_full_and_in_order_though_most_records_start_at_one_place():
    rng, last = np.random.default_rng(0), 16_000_000_000
    forward = np.sort([0, last, *[5000] * 8000, *rng.integers(last, size=1998)])
    table = pa.table({"forward": forward, "cdna": rng.choice(2**31, len(forward), replace=False).astype(np.int32)})
    edges = cut_ranks([table, table[:0]], 8, 2 * last)
    pieces = [ranked_between(table, low, high) for low, high in pairwise(edges)]
    assert max(map(len, pieces)) < 1.3 * len(table) / 8
    order = [("forward", "ascending"), ("cdna", "ascending")]
    assert pa.concat_tables(piece.sort_by(order) for piece in pieces) == table.sort_by(order)
