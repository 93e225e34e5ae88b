"""FASTQ, parsed a block at a time with no Python object per read."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa
from xopen import xopen

from isoweave.errors import InputError, reading
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged

LONGEST_RECORD = 200_000_000  # bytes; fifty times the longest read on record
_CACHED = 1 << 19  # bytes of text that are still in the processor's cache when they have been unpacked
_NEWLINE, _SPACE, _AT, _PLUS = b"\n @+"
_FAULTS = (
    "",
    "it does not start with '@'",
    "its third line does not start with '+'",
    "its sequence and qualities differ in length",
    "it holds a character that is neither a base nor a quality",
)


@kernel
def _line_ends(text: np.ndarray) -> np.ndarray:
    ends = [0][:0]
    for block in range(0, len(text), 64):
        part = text[block : block + 64]
        found = 0
        for i in range(len(part)):  # has no branch, so it compiles to vector instructions
            found |= part[i] == _NEWLINE
        if found:
            for i in range(len(part)):
                if part[i] == _NEWLINE:
                    ends.append(block + i)
    return np.array(ends)


@inner
def pack(letters: np.ndarray, qualities: np.ndarray, calls: np.ndarray) -> bool:
    """Write calls, and say whether all characters were fit. Arithmetic in place of tables lets this vectorise."""
    unfit = False
    for i in range(len(letters)):
        letter = np.uint8(letters[i] & 0xDF)
        code = np.uint8((letter >> 1 ^ letter >> 2) & 3)  # of A, C, G, T and U
        known = (letter == 65) | (letter == 67) | (letter == 71) | (letter == 84) | (letter == 85)
        quality = np.uint8(min(max(qualities[i], np.uint8(34)), np.uint8(96)) - 33)
        calls[i] = np.uint8(quality << 2 | code) if known else np.uint8(0)
        unfit |= (letter < 65) | (letter > 90) | (qualities[i] < 33) | (qualities[i] > 126)
    return not unfit


@kernel
def _parse(text: np.ndarray) -> tuple[Ragged, Ragged, int, int]:
    """The names and calls of the whole records before any fault, the bytes that they took, and the fault."""
    line_ends = _line_ends(text)
    names, calls = np.empty(len(text), np.uint8), np.empty(len(text) // 2, np.uint8)
    name_ends, call_ends = np.zeros(len(line_ends) // 4 + 1, np.int64), np.zeros(len(line_ends) // 4 + 1, np.int64)
    starts, ends = np.empty(4, np.int64), np.empty(4, np.int64)
    records = line = used = fault = 0
    while line < len(line_ends):
        if text[used] <= _SPACE and line_ends[line] - used <= 1:  # a blank line between records
            used, line = line_ends[line] + 1, line + 1
            continue
        if text[used] != _AT:
            fault = 1
        if fault or line + 4 > len(line_ends):
            break
        for i in range(4):
            starts[i], ends[i] = line_ends[line + i - 1] + 1 if i else used, line_ends[line + i]
            while ends[i] > starts[i] and text[ends[i] - 1] <= _SPACE:
                ends[i] -= 1
        written, length = call_ends[records], ends[1] - starts[1]
        if text[starts[2]] != _PLUS:
            fault = 2
        elif ends[3] - starts[3] != length:
            fault = 3
        elif not pack(text[starts[1] : ends[1]], text[starts[3] : ends[3]], calls[written : written + length]):
            fault = 4
        at, position = name_ends[records], used + 1
        while text[position] > _SPACE:
            names[at] = text[position]
            fault = 4 if text[position] > 126 else fault
            at, position = at + 1, position + 1
        if fault:
            break
        records += 1
        name_ends[records], call_ends[records] = at, written + length
        used, line = line_ends[line + 3] + 1, line + 4
    return (
        Ragged(names[: name_ends[records]].copy(), name_ends[: records + 1]),
        Ragged(calls[: call_ends[records]], call_ends[: records + 1]),
        used,
        fault,
    )


def _read_pieces(path: Path, block_bytes: int) -> Iterator[tuple[pa.Table, int]]:
    """Each with the bytes of its text."""
    text, held, records, finished = np.empty(block_bytes + 1, np.uint8), 0, 0, False
    with reading(path):
        file = xopen(path, "rb", threads=0)
    with file:
        while not finished:
            if held == len(text) - 1:  # one record fills the buffer
                text = np.concatenate([text, text])
            with reading(path):
                fresh = file.readinto(text[held:-1])  # type: ignore[attr-defined]
            finished, size = fresh == 0, held + fresh
            text[size] = _NEWLINE  # which the file's last line may lack
            names, calls, used, fault = _parse(text[: size + finished])
            records += len(names.offsets) - 1
            held = max(0, size - used)
            if fault or (finished and held) or held > LONGEST_RECORD:
                cause = _FAULTS[fault] or "the file ends inside it" * finished or "it is over 200 MB long"
                raise InputError(
                    f"{path}, record {records + 1}: {cause}. Give FASTQ with four lines a record, plain or compressed; "
                    "if the file is cut short, copy it again."
                )
            if len(names.offsets) > 1:
                yield pa.table({"read": names.to_text(), "calls": calls.to_binary()}), used
            text[:held] = text[size - held : size]


def read_fastq(path: Path, block_bytes: int) -> Iterator[pa.Table]:
    """Tables of `read` (the name up to the first blank) and `calls`, from about `block_bytes` of text each."""
    pieces, size = [], 0
    for piece, used in _read_pieces(path, min(block_bytes, _CACHED)):
        pieces.append(piece)
        size += used
        if size > block_bytes - _CACHED:
            yield pa.concat_tables(pieces)
            pieces, size = [], 0
    if pieces:
        yield pa.concat_tables(pieces)
