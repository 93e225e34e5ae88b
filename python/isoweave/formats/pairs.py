"""Short reads, paired or single, from FASTQ or BAM."""

from collections.abc import Iterator
from itertools import batched
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from isoweave.errors import InputError
from isoweave.formats.reads import Record, as_table, primary_records, read_reads

LONGEST_READ = 1000
_BLOCK_BYTES, _BLOCK_PAIRS = 1 << 24, 50_000

Block = tuple[pa.Table, ...]  # of first mates and, unless reads are single, of second ones


def _check_names(first: pa.Table, second: pa.Table, paths: tuple[Path, Path], earlier: int) -> None:
    """Of a few, since one read too many shifts all that follow."""
    rows = [0, len(first) // 2, len(first) - 1]
    names = (pc.replace_substring_regex(mates["read"].take(rows), r"[/._][123]$", "") for mates in (first, second))
    for row, one, other in zip(rows, *(own.to_pylist() for own in names), strict=True):
        if one != other:
            raise InputError(
                f"{paths[1]}, record {earlier + row + 1}: '{other}' is not the mate of '{one}' in {paths[0]}. "
                "Give the two files of one lane, with their reads in the same order."
            )


def read_fastq_pairs(first: Path, second: Path | None) -> Iterator[Block]:
    if second is None:
        yield from zip(read_reads(first, _BLOCK_BYTES))
        return
    readers, earlier = [read_reads(path, _BLOCK_BYTES) for path in (first, second)], 0
    held: list[pa.Table | None] = [None, None]
    while True:
        one, other = held = [table or next(reader, None) for table, reader in zip(held, readers, strict=True)]
        if not (one and other):
            break
        count = min(len(one), len(other))
        _check_names(one[:count], other[:count], (first, second), earlier)
        yield one[:count], other[:count]
        held, earlier = [one[count:], other[count:]], earlier + count
    if one or other:
        short, long = (second, first) if one else (first, second)
        raise InputError(
            f"{short} ends after {earlier:,} reads, but {long} goes on. If it is cut short, copy it again."
        )


def _mates(path: Path) -> Iterator[tuple[Record, ...]]:
    """A read whose mate is not in the file gets an empty one."""
    waiting: dict[str | None, tuple[bool, Record]] = {}
    for record in primary_records(path):
        own = record.query_name, record.get_forward_sequence() or "", None
        if not record.is_paired:
            yield (own,)
        elif mate := waiting.pop(record.query_name, None):
            yield (mate[1], own) if mate[0] else (own, mate[1])
        else:
            waiting[record.query_name] = record.is_read1, own
    for _, own in waiting.values():
        yield own, (own[0], "", None)


def read_bam_pairs(path: Path) -> Iterator[Block]:
    """In any order. Only the sequences are used, so that BAM and FASTQ give the same result."""
    earlier = 0
    for block in batched(_mates(path), _BLOCK_PAIRS, strict=False):
        if len(set(map(len, block))) > 1:
            raise InputError(f"{path} has both paired and single reads. Keep one kind, with 'samtools view -f 1'.")
        yield tuple(as_table(list(side), path, earlier) for side in zip(*block, strict=True))
        earlier += len(block)


def read_lane(first: Path | None, second: Path | None, bam: Path | None) -> Iterator[Block]:
    for block in read_bam_pairs(bam) if bam else read_fastq_pairs(Path(str(first)), second):
        if max(pc.max(pc.binary_length(mates["calls"])).as_py() for mates in block) > LONGEST_READ:
            raise InputError(f"{bam or first} has reads of over {LONGEST_READ} bases. Give long reads as 'reads'.")
        yield block
