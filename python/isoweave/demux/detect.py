"""Tell from the first reads how a library was made."""

import re

import numpy as np
import polars as pl
import pyarrow as pa

from isoweave.demux.arrays import array_votes
from isoweave.demux.flanks import TAG_DRIFT, TAG_FLANK
from isoweave.demux.hmm import NAT, head_profile, tail_profile
from isoweave.demux.layout import LONGEST_WORD, Barcode, Kit, Layout, Umi, preset, presets
from isoweave.demux.segment import given_tags, segment_reads
from isoweave.dna import CALL_LETTERS, ERROR_CHANCE, N
from isoweave.errors import InputError
from isoweave.fates import PENDING
from isoweave.ragged import Ragged
from isoweave.tables import column

_UNTRIM = "If the basecaller trimmed them off, basecall again with trimming off (dorado: --no-trim)."
_BASES = 400_000  # of reads on which every layout is tried
_CONVINCING = 30 * NAT  # more than the Read 1 primer, which many kits share, can score alone
# A longer barcode or UMI fits the reads of a shorter one as well, by taking in part of the poly(T). So each base costs.
_FREE_BASE = NAT // 4
_LEAST_SHARE = 0.05  # unenriched 3' libraries may be over half TSO artefacts, and old reads often hide their adapters
# A poly(T) or the 5' kits' switch oligo, after a stretch that may be a barcode and UMI.
_HIDDEN_BARCODE = "^.{16,120}?([^T].?[^T]T{14}|TTTCTTATATGGG)"
# The two bases in the middle of a 16-base 10x barcode are AG, CA, GT or TC. These are their reverse complements.
_REVERSED_10X = "^.{7}(CT|TG|AC|GA).{7}$"


def _first_bases(reads: pa.Table) -> pa.Table:
    return reads[: max(8, np.searchsorted(np.cumsum(Ragged.from_arrow(reads["calls"]).lengths()), _BASES))]


def _votes(reads: pa.Table, layouts: list[Layout]) -> np.ndarray:
    """For each layout, the reads that it explains best. A tie goes to the earlier one."""
    scores = np.zeros((len(layouts), len(reads)))
    for layout, own in zip(layouts, scores, strict=True):
        cdnas = segment_reads(reads, layout)
        usable = (column(cdnas, "fate") == PENDING) & (column(cdnas, "score") >= _CONVINCING)
        if layout.barcode_length:  # the adapter before the barcode is on the read
            usable &= Ragged.from_arrow(cdnas["tag"]).to_rows()[:, TAG_DRIFT + TAG_FLANK // 2] > 3
        else:  # any one of its adapters is shared with other kits, so most of both sides has to be there
            fixed = sum(np.count_nonzero(side(layout).bases != N) for side in (head_profile, tail_profile))
            usable &= column(cdnas, "start_seen") & column(cdnas, "end_seen")
            usable &= column(cdnas, "score") >= 0.55 * fixed * np.log(4) * NAT
        free = _FREE_BASE * np.count_nonzero(head_profile(layout).bases == N)
        np.add.at(own, column(cdnas, "row")[usable], column(cdnas, "score")[usable] - free)
    best = scores.max(axis=0)
    return np.bincount(np.argmax(scores >= best - NAT, axis=0)[best > 0], minlength=len(layouts))


def _both_ends(calls: pa.ChunkedArray) -> tuple[pl.Series, pl.Series]:
    """The first bases of each strand."""
    reads = Ragged.from_arrow(calls)
    own = [reads.row(row) for row in range(len(calls))]
    ends = [calls[:150] for calls in own], [calls[:-151:-1] ^ 3 for calls in own]
    forward, backward = (
        pl.Series([CALL_LETTERS[end].tobytes().decode() for end in strand], dtype=pl.String) for strand in ends
    )
    return forward, backward


def _share(texts: pl.Series, pattern: str) -> float:
    return int(texts.str.contains(pattern).sum()) / max(1, len(texts))


def _bare_layout(reads: pa.Table) -> Layout:
    """Direct RNA is all on one strand, with what is left of poly(A) at its end."""
    forward, backward = (_share(strand, "^.{0,15}T{5}") for strand in _both_ends(reads["calls"]))
    return preset(
        "direct-rna" if len(reads) >= 50 and backward > max(0.3, 8 * forward) and is_noisy(reads) else "trimmed-cdna"
    )


def tagged_layout(reads: pa.Table, source: str) -> tuple[Layout, bool] | None:
    """If the reads come with barcodes: a layout for those, and whether they are reverse complements, as Iso-Seq's."""
    tags = given_tags(reads).drop_nulls("barcode")
    if len(tags) < max(1, 4 * _LEAST_SHARE * len(reads)):
        return None
    barcode, umi = (
        int(np.median(tags[name].drop_nulls().str.len_chars().to_list() or 0)) for name in ("barcode", "umi")
    )
    if _share(tags["barcode"], "^[ACGTN]+$") < 0.5 or max(barcode, umi) > LONGEST_WORD:
        raise InputError(
            f"{source}: barcodes such as '{tags['barcode'][0]}', or their UMIs, are not sequences of up to "
            f"{LONGEST_WORD} bases. Give the raw reads."
        )
    head = (Barcode(barcode=barcode), Umi(umi=umi)) if umi else (Barcode(barcode=barcode),)
    distinct = tags["barcode"].unique()
    return Layout(names=("tagged",), cdna="either", head=head), len(distinct) >= 10 and _share(
        distinct, _REVERSED_10X
    ) > 0.9


def detect_layout(reads: pa.Table, kit: Kit, source: str) -> Layout:
    """The layout of the reads. One that is given is held against them."""
    reads, given = _first_bases(reads), kit.layout
    layouts = sorted(
        (layout for layout in presets() if not layout.bare), key=lambda layout: len(head_profile(layout).bases)
    )
    if given and not given.bare:
        twins = [layout for layout in layouts if (layout.head, layout.tail) == (given.head, given.tail)]
        layouts = [given if layout in twins else layout for layout in layouts] if twins else [given, *layouts]
    votes = _votes(reads, layouts)
    found = layouts[int(votes.argmax())] if votes.max() >= max(1, _LEAST_SHARE * len(reads)) else None
    own = votes[layouts.index(given)] if given in layouts else 0
    if given and found and own < votes.max() / 2:
        raise InputError(
            f"{source}: the kit was given as {given.name}, but {votes.max()} of the first {len(reads)} reads look like "
            f"{found.name} and {own} like {given.name}. Correct the kit, or leave it out."
        )
    layout = given or found or _bare_layout(reads)
    if not found and not layout.bare:
        raise InputError(
            f"{source}: only {own} of the first {len(reads)} reads show the adapters of {layout.name}. "
            f"{_UNTRIM} For bulk reads, leave out the kit."
        )
    if not given and not layout.barcode_length and layout.name != "direct-rna":
        forward, backward = (
            _share(strand, _HIDDEN_BARCODE) for strand in _both_ends(segment_reads(reads, layout)["calls"])
        )
        if forward > 0.12 and forward + backward > 0.2:
            raise InputError(
                f"{source}: the reads seem to have barcodes, but not the adapters of a known kit. {_UNTRIM} "
                "Otherwise give the kit or a layout file."
            )
    return layout


def detect_array(reads: pa.Table, layout: Layout, kit: Kit, source: str) -> str | None:
    reads = _first_bases(reads)
    votes = {} if layout.bare else array_votes(reads, segment_reads(reads, layout))
    found = max(votes, key=votes.__getitem__, default=None)
    if kit.array and found and votes.get(kit.array, 0) < 0.95 * votes[found]:
        raise InputError(
            f"{source}: the array was given as {kit.array}, but the reads look like {found}. Correct the kit."
        )
    if kit.array and not found and not segmented_by(reads):
        raise InputError(f"{source}: the first reads do not show the adapters of {kit.array}. Leave it out of the kit.")
    return kit.array if kit.array and found else found


def segmented_by(reads: pa.Table) -> str | None:
    """The tool that has already cut these reads out of arrays, by the names that it gives them."""
    patterns = {"skera": r"/ccs/(fwd/|rev/)?\d+_\d+$", "longbow": r"/1\d{12}/ccs$"}
    return next((tool for tool, pattern in patterns.items() if _share(pl.Series(reads["read"]), pattern) > 0.5), None)


def is_noisy(reads: pa.Table) -> bool:
    return bool(ERROR_CHANCE[Ragged.from_arrow(reads["calls"]).flat() >> 2].mean() > 0.011)


def detect_platform(reads: pa.Table) -> str:
    """By the reads' names, or else by their qualities."""
    name = reads["read"][0].as_py()
    if re.search(r"/ccs|(molecule|transcript)/\d", name):
        return "pacbio"
    return "nanopore" if re.search(r"[0-9a-f]{8}-[0-9a-f]{4}-", name) or is_noisy(reads) else "pacbio"
