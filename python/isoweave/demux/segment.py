"""Cut reads into cDNAs: the stretches between a flank that opens and one that closes."""

import numpy as np
import polars as pl
import pyarrow as pa

from isoweave.demux.anchors import find_anchors
from isoweave.demux.flanks import (
    END_ZONE,
    HEAD,
    NONE,
    TAIL,
    Flank,
    Model,
    Scratch,
    build_model,
    copy_strand,
    find_flanks,
    new_scratch,
    no_flank,
    search_end,
)
from isoweave.demux.layout import Layout
from isoweave.dna import CODES, N, to_words
from isoweave.fates import PENDING, Fate
from isoweave.formats.reads import ALIGNMENT_COLUMNS
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged

SHORTEST_CDNA = 50
LONGEST_CDNA = 500_000  # four times titin's mRNA
_TAG_QUALITY = 20  # of a UMI that another tool found, and may or may not have corrected
_FIELDS = "row", "start", "end", "outer_start", "outer_end", "fate", "score", "head_seen", "tail_seen", "clean"


@inner
def _complete(read: np.ndarray, model: Model, before: Flank, after: Flank, work: Scratch) -> tuple[Flank, Flank]:
    """The flanks that open and close the stretch between two neighbours. One that is missing is searched for."""
    left = before if before.opens else no_flank(before.right, True)
    right = no_flank(after.left, False) if after.opens else after
    if right.left - left.right >= SHORTEST_CDNA:
        for _ in range(2):
            new_left, new_right = left, right
            if left.kind == NONE:
                new_left = search_end(read, model, int(right.kind == HEAD), left.opens, left.right, work)
            if right.kind == NONE:
                new_right = search_end(read, model, int(left.kind == HEAD), right.opens, right.left, work)
            if left.kind != NONE or right.kind != NONE or new_left.score == new_right.score == 0:
                return new_left, new_right
            left, right = (new_left, right) if new_left.score >= new_right.score else (left, new_right)
    return left, right


@inner
def _fate(left: Flank, right: Flank, needs_head: bool) -> int:
    if left.kind == right.kind and (needs_head or left.kind != NONE):
        return (Fate.R1_R1.value, Fate.TSO_TSO.value, Fate.NO_ADAPTER.value)[left.kind]
    if needs_head and left.kind != HEAD and right.kind != HEAD:
        return Fate.NO_BARCODE_ADAPTER.value
    if right.left - left.right < SHORTEST_CDNA:
        return Fate.TOO_SHORT.value
    return Fate.TOO_LONG.value if right.left - left.right > LONGEST_CDNA else PENDING


@kernel
def _segment(reads: Ragged, hits: Ragged, model: Model) -> tuple[np.ndarray, Ragged, np.ndarray]:
    work = new_scratch(model, np.diff(hits.offsets).max() if len(hits.values) else 0)
    table, readings = (
        np.empty((len(reads.offsets), len(_FIELDS)), np.int64),
        np.empty((len(reads.offsets), model.fields[-1]), np.uint8),
    )
    cdnas, cdna_ends = np.empty(reads.offsets[-1] - reads.offsets[0], np.uint8), [0]
    for number in range(len(reads.offsets) - 1):
        read = reads.values[reads.offsets[number] : reads.offsets[number + 1]]
        flanks = find_flanks(read, hits.values[hits.offsets[number] : hits.offsets[number + 1]], model, work)
        for i in range(len(flanks) - 1):
            before, after, rows = flanks[i], flanks[i + 1], len(cdna_ends) - 1
            outside = not before.opens and after.opens and len(flanks) > 2  # some other stretch has a flank
            if outside and after.left - before.right < END_ZONE + SHORTEST_CDNA:
                continue
            left, right = _complete(read, model, before, after, work)
            if outside and left.kind == right.kind == NONE:
                continue
            fate = _fate(left, right, model.fields[3] > 0)
            head, tail = (right, left) if right.kind == HEAD or left.kind == TAIL else (left, right)
            forward, start, end = head.opens == model.sense, left.right, max(left.right, right.left)
            used = min(end - start, len(cdnas) - cdna_ends[-1]) if fate == PENDING else 0
            copy_strand(
                read, forward, start if forward else len(read) - end, cdnas[cdna_ends[-1] : cdna_ends[-1] + used]
            )
            cdna_ends.append(cdna_ends[-1] + used)
            if rows == len(table):
                table, readings = np.concatenate((table, table)), np.concatenate((readings, readings))
            seen = int(head.kind == HEAD), int(tail.kind == TAIL)
            table[rows] = (
                number,
                start,
                end,
                left.left,
                right.right,
                fate,
                left.score + right.score,
                *seen,
                int(head.clean),
            )
            for j in range(model.fields[-1]):
                readings[rows, j] = work.readings[head.slot, j]
            if tail.kind == TAIL and model.fields[4] > model.fields[3]:
                index = work.readings[tail.slot, model.fields[3] :]
                if index.any():  # it is on the other strand
                    copy_strand(index, False, 0, readings[rows, model.fields[3] :])
    return (
        table[: len(cdna_ends) - 1],
        Ragged(cdnas[: cdna_ends[-1]], np.array(cdna_ends)),
        readings[: len(cdna_ends) - 1],
    )


def _binary(matrix: np.ndarray) -> pa.Array:
    return Ragged.from_rows(np.ascontiguousarray(matrix)).to_binary()


def _by_adapters(reads: pa.Table, layout: Layout) -> dict[str, object]:
    model, calls = build_model(layout), Ragged.from_arrow(reads["calls"])
    anchors = (own.bases[first:][:length] for own, (first, length) in zip(model.profiles, model.anchors, strict=True))
    numbers, cdnas, readings = _segment(calls, find_anchors(calls, *anchors), model)
    found = dict(zip(_FIELDS, np.ascontiguousarray(numbers.T), strict=True))
    tag, barcode, umi, index = np.split(readings, model.fields[1:-1], axis=1)
    head, tail, clean = (found.pop(name) == 1 for name in _FIELDS[-3:])
    return found | {
        "start_seen": head if layout.sense else tail,
        "end_seen": tail if layout.sense else head,
        "oriented": head | tail,
        "raw_barcode": to_words(barcode),
        "clean_barcode": np.where(clean & (found["fate"] == PENDING), to_words(barcode), -1),
        "tag": _binary(tag),
        "umi": _binary(umi),
        "sample_index": _binary(index),
        "calls": cdnas.to_binary(),
    }


def given_tags(reads: pa.Table) -> pl.DataFrame:
    """The `barcode` and `umi` that another tool found: in BAM tags, or in a name that starts `BARCODE_UMI#`."""
    names = pl.Series(reads["read"]).str.extract_groups(r"^(?<barcode>[ACGTN]{6,})_(?<umi>[ACGTN]{4,})#")
    tags = pl.DataFrame(reads.select(["barcode", "umi"])) if "barcode" in reads.column_names else names.struct.unnest()
    return tags.select(
        barcode=pl.coalesce("barcode", names.struct["barcode"]).str.replace(r"-\d+$", ""),
        umi=pl.coalesce("umi", names.struct["umi"]),
    )


def _codes(texts: pl.Series, length: int) -> np.ndarray:
    fixed = texts.fill_null("").str.replace_all("[^ACGT]", "N").str.pad_end(length, "N").str.head(length)
    return CODES[Ragged.from_arrow(fixed.to_arrow().cast(pa.large_string())).flat()].reshape(len(texts), length)


def _whole(reads: pa.Table, layout: Layout, reverse_tags: bool) -> dict[str, object]:
    """Each read is one cDNA. An alignment that came with it stays."""
    lengths, tags = Ragged.from_arrow(reads["calls"]).lengths(), given_tags(reads)
    barcode, umi = _codes(tags["barcode"], layout.barcode_length), _codes(tags["umi"], layout.umi_length)
    named = (barcode != N).all(axis=1) & ((umi != N).any(axis=1) | (not layout.umi_length))
    umi = np.where(umi == N, 0, _TAG_QUALITY << 2 | umi).astype(np.uint8)
    barcode, umi = (barcode[:, ::-1] ^ 3, umi[:, ::-1] ^ 3) if reverse_tags else (barcode, umi)
    fate = np.select(
        [lengths < SHORTEST_CDNA, lengths > LONGEST_CDNA, ~named],
        [Fate.TOO_SHORT, Fate.TOO_LONG, Fate.BARCODE_UNKNOWN],
        PENDING,
    )
    seen = np.ones(len(reads), bool)
    return {name: reads[name] for name in ("calls", *ALIGNMENT_COLUMNS) if name in reads.column_names} | {
        "row": np.arange(len(reads)),
        "start": 0 * lengths,
        "end": lengths,
        "fate": fate,
        "start_seen": seen,
        "end_seen": seen,
        "oriented": seen & layout.sense,
        "raw_barcode": to_words(barcode),
        "clean_barcode": np.where((fate == PENDING) & (layout.barcode_length > 0), to_words(barcode), -1),
        "umi": _binary(umi),
    }


def segment_reads(reads: pa.Table, layout: Layout, reverse_tags: bool = False) -> pa.Table:
    """A row for each cDNA, and at least one for each read.

    `row` is the read's. `start` and `end` lie on it as given, as do `outer_start` and `outer_end`, which take in the
    adapters. `start_seen` and `end_seen` say that the RNA's 5' and 3' end are the cDNA's own. If the fate is pending,
    `calls` has the cDNA, in the RNA's sense if `oriented`; and `tag` has the calls around the barcode and UMI.
    """
    table = pa.table(_whole(reads, layout, reverse_tags) if layout.bare else _by_adapters(reads, layout))
    narrow = {"start": pa.int32(), "end": pa.int32(), "fate": pa.uint8()}
    return table.cast(pa.schema([(field.name, narrow.get(field.name, field.type)) for field in table.schema]))
