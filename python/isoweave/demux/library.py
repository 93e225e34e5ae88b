"""What is known of a sample before its reads are scattered: a small folder that the sample's tasks get."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from pydantic import BaseModel, computed_field

from isoweave.demux.arrays import check_order
from isoweave.demux.cells import look_up
from isoweave.demux.detect import detect_array, detect_layout, detect_platform, segmented_by, tagged_layout
from isoweave.demux.indexes import find_indexes, keep_sample
from isoweave.demux.layout import Kit, Layout, parse_kit
from isoweave.demux.segment import segment_reads
from isoweave.design import Design
from isoweave.dna import reverse_words
from isoweave.errors import EmptySample, InputError
from isoweave.fates import PENDING
from isoweave.formats.barcodes import read_barcodes, read_groups, read_positions
from isoweave.formats.reads import read_reads
from isoweave.tables import column, read_table, write_table

_FIRST_READS, _FIRST_BYTES = 1500, 1 << 23
_ENOUGH = 100  # reads or barcodes to judge by
_FILES_CHECKED = 8  # a basecaller may write thousands
_LEAST_LISTED = 0.25  # of cleanly read barcodes. Vendor lists for different kits share up to a tenth.


class Library(BaseModel):
    sample: str
    layout: Layout
    platform: str
    array: str | None = None
    segmented_by: str | None = None
    reverse_tags: bool = False
    sample_indexes: tuple[str, ...] = ()  # all in the reads
    sample_index: str | None = None  # this sample's

    @property
    def kit(self) -> str:
        return f"{self.array}+{self.layout.name}" if self.array else self.layout.name

    @computed_field  # type: ignore[prop-decorator]
    @property
    def has_cells(self) -> bool:
        return self.layout.barcode_length > 0

    def find_cdnas(self, reads: pa.Table) -> pa.Table:
        cdnas = segment_reads(reads, self.layout, self.reverse_tags)
        cdnas = check_order(reads, cdnas, self.array) if self.array else cdnas
        return keep_sample(cdnas, self.sample_indexes, self.sample_index) if self.sample_index else cdnas


def _first_reads(paths: list[Path]) -> pa.Table | None:
    blocks: list[pa.Table] = []
    for block in (block for path in paths for block in read_reads(path, _FIRST_BYTES // 2)):
        blocks.append(block)
        if sum(map(len, blocks)) >= _FIRST_READS or sum(block.nbytes for block in blocks) >= _FIRST_BYTES:
            break
    return pa.concat_tables(blocks, promote_options="default")[:_FIRST_READS].combine_chunks() if blocks else None


def _detect(reads: pa.Table, kit: Kit, sample: str, source: str) -> Library:
    layout, reverse = tagged_layout(reads, source) or (detect_layout(reads, kit, source), False)
    array, platform = detect_array(reads, layout, kit, source), detect_platform(reads)
    return Library(
        sample=sample,
        layout=layout,
        platform=platform,
        array=array,
        segmented_by=segmented_by(reads),
        reverse_tags=reverse,
    )


def _as_read(words: np.ndarray, clean: np.ndarray, length: int) -> tuple[np.ndarray, int]:
    """Listed barcodes on the strand on which the reads have them, and how many of the clean ones they then match."""
    seen = np.unique(np.concatenate([clean, reverse_words(clean, length)]))
    listed = words[look_up(words, seen) >= 0] if len(seen) else seen
    same, opposite = (int(np.isin(own, listed).sum()) for own in (clean, reverse_words(clean, length)))
    return (reverse_words(words, length), opposite) if opposite > 2 * same else (words, same)


def _read_lists(
    library: Library, clean: np.ndarray, source: Path, paths: dict[str, Path | None], read: Callable[..., pl.DataFrame]
) -> dict[str, pa.Table]:
    length, tables = library.layout.barcode_length, {}
    for name, path in paths.items():
        if not path:
            continue
        if not length:
            raise InputError(
                f"{source} looks like {library.kit}, which has no barcodes, so {path} cannot be used. Leave it out."
            )
        table = read(path, length).to_arrow()
        words, found = _as_read(column(table, "barcode"), clean, length)
        if name == "barcode_list" and len(clean) >= _ENOUGH and found < _LEAST_LISTED * len(clean):
            raise InputError(
                f"{path} has only {found} of the first {len(clean)} well-read barcodes of {source}. "
                f"Give the list for kit {library.layout.name}, or none."
            )
        tables[name] = table.set_column(0, "barcode", pa.array(words))
    return tables


def inspect(
    reads: list[Path],
    sample: str,
    kit: str,
    out: Path,
    barcode_list: Path | None = None,
    cells: Path | None = None,
    positions: Path | None = None,
    groups: Path | None = None,
    shared_groups: bool = False,
) -> str:
    """Find how a sample was made, hold its other files against that, and say what was found.

    Writes a numbered folder in `out`; or, if the reads have several sample indexes, one for each.
    """
    first, asked = _first_reads(reads), parse_kit(kit)
    if first is None:
        raise EmptySample(f"{reads[0]} holds no reads. Give the files of sample {sample}.")
    library = _detect(first, asked, sample, str(reads[0]))
    for path in reads[1 :: len(reads) // _FILES_CHECKED + 1]:
        later = _first_reads([path])
        if (
            later
            and len(later) >= _ENOUGH
            and (other := _detect(later, asked, sample, str(path))).layout != library.layout
        ):
            raise InputError(
                f"{path} looks like {other.kit}, but {reads[0]} like {library.kit}. Make them separate samples."
            )
    cdnas = library.find_cdnas(first)
    cdnas = cdnas.filter(column(cdnas, "fate") == PENDING)
    clean = column(cdnas, "clean_barcode")
    lists = partial(_read_lists, library, clean[clean >= 0], reads[0])
    tables = lists({"barcode_list": barcode_list, "cells": cells}, read_barcodes)
    tables |= lists({"positions": positions}, read_positions)
    tables["probe"] = cdnas[:_FIRST_READS].select(["calls", "oriented"])
    indexes = find_indexes(cdnas, library.layout.index_length)
    for number, index in enumerate(indexes if len(indexes) > 1 else [None]):
        own = {"sample": f"{sample}_{index}" if index else sample, "sample_indexes": indexes, "sample_index": index}
        if library.has_cells or not shared_groups:
            names = [str(own["sample"]), sample]
            tables |= lists({"groups": groups}, partial(read_groups, sample=names, shared=shared_groups))
        for name, table in tables.items():
            write_table(out / str(number) / f"{name}.arrow", table)
        (out / str(number) / "library.json").write_text(library.model_copy(update=own).model_dump_json())
    split = f", in {len(indexes)} samples by their index" * (len(indexes) > 1)
    segmented = f", already segmented by {library.segmented_by}" * bool(library.segmented_by)
    return f"{sample}: {library.kit}, {library.platform}{segmented}{split}"


def check_libraries(libraries: list[Path], design: Path, hybrid: list[str] | None = None) -> None:
    """That the samples which sample indexes gave rise to make sense, and that all have the groups which the contrasts
    name. `hybrid` are the samples that have short reads too."""
    plan, found = Design.read(design), list(map(read_library, libraries))
    split = [own.sample for own in found if own.sample_index]
    if {member.name for member in plan.members}.intersection(split):
        raise InputError("A sample has the name that a part of another gets from its sample index. Rename it.")
    for name in {plan.of(own).name for own in split}.intersection(hybrid or ()):
        raise InputError(
            f"Sample {name} has several sample indexes, so its short reads belong to none. "
            "Split its long reads with 'isoweave demux' first."
        )
    tables = filter(None, (read_given(folder, "groups") for folder in libraries))
    names = (name for table in tables for name in table["group"].unique().to_pylist())
    plan.check_groups(names)


def read_library(folder: Path) -> Library:
    return Library.model_validate_json((folder / "library.json").read_bytes())


def read_layout(folder: Path) -> Layout:
    return read_library(folder).layout


def read_given(folder: Path, name: str) -> pa.Table | None:
    """A table that the user gave, or the `probe`: the first cDNAs."""
    path = folder / f"{name}.arrow"
    return read_table(path) if path.exists() else None
