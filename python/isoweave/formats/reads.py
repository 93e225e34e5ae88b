"""Long reads in any of the forms that instruments and basecallers write."""

import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import dnaio
import numpy as np
import pyarrow as pa
import pysam
from xopen import xopen

from isoweave.errors import InputError, reading
from isoweave.formats.fastq import pack, read_fastq
from isoweave.ragged import Ragged

_ASSUMED_QUALITY = chr(33 + 20)  # where there are none. The aligner learns how far off this is.

# Of a read that came aligned: its sequence's name, its 0-based start there, whether it is on the reverse strand, and
# its CIGAR as text.
ALIGNMENT_COLUMNS = "contig", "position", "reverse", "cigar"
_FROM_BAM = pa.schema(
    {"barcode": pa.large_string(), "umi": pa.large_string()}
    | dict(zip(ALIGNMENT_COLUMNS, (pa.large_string(), pa.int64(), pa.bool_(), pa.large_string()), strict=True))
)
_NOT_PRIMARY = pysam.FSECONDARY | pysam.FSUPPLEMENTARY
_BARCODE_TAGS, _UMI_TAGS = ("CB", "XC"), ("UB", "XM", "UR")  # corrected ones first

Record = tuple[Any, ...]  # name, bases, and qualities as FASTQ has them; from BAM, the fields of _FROM_BAM too


def _fasta_records(path: Path) -> Iterator[Record]:
    with reading(path), xopen(path, "rb", threads=0) as file:
        for record in dnaio.FastaReader(file):
            yield record.id, record.sequence, None


def primary_records(path: Path) -> Iterator[pysam.AlignedSegment]:
    pysam.set_verbosity(0)
    with reading(path), pysam.AlignmentFile(str(path), check_sq=False) as bam:
        yield from (record for record in bam.fetch(until_eof=True) if not record.flag & _NOT_PRIMARY)


def _bam_records(path: Path) -> Iterator[Record]:
    """Each read once, as it was sequenced."""
    for record in primary_records(path):
        qualities = record.query_qualities_str
        forward = qualities[::-1] if qualities and record.is_reverse else qualities
        tags = (
            next((str(record.get_tag(n)) for n in names if record.has_tag(n)), None)
            for names in (_BARCODE_TAGS, _UMI_TAGS)
        )
        place: Record = (record.reference_name, record.reference_start, record.is_reverse, record.cigarstring)
        place = (None,) * 4 if record.is_unmapped else place
        yield record.query_name or "", record.get_forward_sequence() or "", forward, *tags, *place


def as_table(records: list[Record], path: Path, earlier: int) -> pa.Table:
    names, bases, qualities, *more = zip(*records, strict=True)
    filled = (given or _ASSUMED_QUALITY * len(own) for own, given in zip(bases, qualities, strict=True))
    letters, scores = (
        np.frombuffer(bytearray("".join(text), "ascii", "replace"), np.uint8) for text in (bases, filled)
    )
    calls = Ragged.from_lengths(np.empty(len(letters), np.uint8), np.array(list(map(len, bases))))
    if not pack(letters, scores, calls.values):
        number = next((i for i, own in enumerate(bases) if re.search("[^A-Za-z]", own)), 0)
        raise InputError(f"{path}, record {earlier + number + 1}: it holds a character that is no base. Remove it.")
    extra = {field.name: pa.array(values, field.type) for field, values in zip(_FROM_BAM, more, strict=False)}
    return pa.table({"read": pa.array(names, pa.large_string()), "calls": calls.to_binary()} | extra)


def _in_blocks(records: Iterable[Record], path: Path, block_bytes: int) -> Iterator[pa.Table]:
    block: list[Record] = []
    size = earlier = 0
    for record in records:
        block.append(record)
        size += len(record[0]) + 2 * len(record[1])
        if size >= block_bytes:
            yield as_table(block, path, earlier)
            block, size, earlier = [], 0, earlier + len(block)
    if block:
        yield as_table(block, path, earlier)


def read_reads(path: Path, block_bytes: int) -> Iterator[pa.Table]:
    """Tables of `read` and `calls` from FASTQ, FASTA or BAM, each worth about `block_bytes` of FASTQ text."""
    with reading(path), xopen(path, "rb", threads=0) as file:
        start = file.read(4)
    if start == b"BAM\1":
        return _in_blocks(_bam_records(path), path, block_bytes)
    return _in_blocks(_fasta_records(path), path, block_bytes) if start[:1] == b">" else read_fastq(path, block_bytes)
