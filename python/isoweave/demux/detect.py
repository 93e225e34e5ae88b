"""Tell the kit from the first reads."""

import numpy as np
import pyarrow as pa

from isoweave.demux.hmm import NAT
from isoweave.demux.layout import AUTO, Layout, preset, presets
from isoweave.demux.segment import segment_reads
from isoweave.errors import InputError
from isoweave.fates import PENDING
from isoweave.tables import column

_CONVINCING = 30 * NAT  # more than the Read 1 primer, which all kits share, can score alone
_LEAST_SHARE = 0.05  # unenriched 3' libraries may be over half TSO artefacts, and old reads often hide their adapters


def _votes(calls: pa.ChunkedArray, layouts: list[Layout]) -> np.ndarray:
    """For each layout, the reads that it explains best. A tie goes to the earlier one."""
    scores = np.zeros((len(layouts), len(calls)))
    for layout, own in zip(layouts, scores, strict=True):
        segments = segment_reads(calls, layout)
        usable = column(segments, "fate") == PENDING
        np.maximum.at(own, column(segments, "row")[usable], column(segments, "score")[usable])
    best = scores.max(axis=0)
    return np.bincount(np.argmax(scores >= best - NAT, axis=0)[best >= _CONVINCING], minlength=len(layouts))


def detect_layout(calls: pa.ChunkedArray, kit: str, source: str) -> Layout:
    """The layout of the reads. A kit that is named is held against them."""
    given = None if kit.lower() == AUTO else preset(kit)
    # A longer UMI fits the reads of a shorter one as well, by taking in part of the poly(T). So the shorter is first.
    layouts = sorted(presets(), key=lambda layout: layout.umi_length)
    votes = _votes(calls, layouts)
    found = layouts[int(votes.argmax())]
    if votes.max() < max(1, _LEAST_SHARE * len(calls)):
        raise InputError(
            f"{source}: only {votes.max()} of the first {len(calls)} reads show the adapters and barcode of a 10x 3' "
            "or 5' kit. If the basecaller trimmed them off, basecall again with trimming off (dorado: --no-trim)."
        )
    if given and votes[layouts.index(given)] < votes.max() / 2:
        raise InputError(
            f"{source}: the kit was given as {kit}, but {votes.max()} of the first {len(calls)} reads look like "
            f"{found.name} and {votes[layouts.index(given)]} like {kit}. Correct the kit, or leave it out."
        )
    return given or found
