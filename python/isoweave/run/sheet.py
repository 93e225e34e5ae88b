"""The samples of a run, from a sample sheet or from the options of a one-sample run."""

import csv
import difflib
import json
import re
from pathlib import Path

from isoweave.demux.layout import AUTO, is_layout_file, parse_kit
from isoweave.errors import InputError, reading
from isoweave.run.folders import find_reads
from isoweave.run.settings import TABLES, Sample

_COLUMNS = "sample", "reads", "kit", *TABLES
_UNSUPPORTED = "short_1", "short_2", "short_bam"
_RESERVED = re.compile(r"\..*|combined|assembly|catalogue\.(gtf|tsv)|(transcripts|proteins)\.fa|report\.html", re.I)
_LONGEST_NAME = 200  # bytes; it becomes a folder

Row = tuple[str, dict[str, str]]  # where it is, for messages; and its values that are not empty


def _check_header(sheet: Path, header: list[str]) -> None:
    for name in filter(None, header):
        if header.count(name) > 1:
            raise InputError(f"{sheet}, header: the column '{name}' is there twice. Remove one.")
        meant = difflib.get_close_matches(name, _COLUMNS, 1, 0.8)
        if meant and meant[0] not in header:
            raise InputError(f"{sheet}, header: there is no column '{name}'. Rename it to '{meant[0]}', or remove it.")
    for name in _COLUMNS[:2]:
        if name not in header:
            raise InputError(f"{sheet}, header: the column '{name}' is missing. Start with the line 'sample,reads'.")


def _read_rows(sheet: Path) -> list[Row]:
    with reading(sheet):
        lines = sheet.read_text(encoding="utf-8-sig").split("\n")
    if any("\0" in line for line in lines):
        raise InputError(f"{sheet} is not UTF-8 text. Save it as CSV in UTF-8.")
    # Blank lines keep the line numbers right. Excel writes "sep=;" for itself.
    lines = ["\n" if re.match(r"#|sep=.$|\s*$", line) else line + "\n" for line in lines]
    delimiter = max(",\t;", key=next((line for line in lines if line.strip()), "").count)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=False)
    with reading(sheet):
        records = [
            (reader.line_num, [field.strip() for field in fields]) for fields in reader if "".join(fields).strip()
        ]
    header = [re.sub(r"[ -]", "_", name.lower()) for name in records[0][1]] if records else []
    _check_header(sheet, header)
    rows = []
    for line, fields in records[1:]:
        if any(fields[len(header) :]):
            raise InputError(
                f"{sheet}, line {line}: there are more values than columns. Quote those with a '{delimiter}'."
            )
        rows.append(
            (f"{sheet}, line {line}", {name: value for name, value in zip(header, fields, strict=False) if value})
        )
    if not rows:
        raise InputError(f"{sheet} lists no samples. Add a line for each file of reads.")
    return rows


def _check_row(where: str, values: dict[str, str]) -> None:
    for name in _COLUMNS[:2]:
        if name not in values:
            raise InputError(f"{where}: '{name}' is empty. Fill it in.")
    for name in _UNSUPPORTED:
        if name in values:
            raise InputError(f"{where}: this version of isoweave cannot use '{name}'. Leave it empty.")
    name = values["sample"]
    if _RESERVED.fullmatch(name) or re.search(r"[/\x00-\x1f]", name) or len(name.encode()) > _LONGEST_NAME:
        raise InputError(f"{where}: {name!r} cannot be the name of a sample's folder. Choose another.")
    if not is_layout_file(values.get("kit", AUTO)):
        try:
            parse_kit(values.get("kit", AUTO))
        except InputError as error:
            raise InputError(f"{where}: {error}") from error


def _join_rows(rows: list[Row], base: Path) -> tuple[Sample, ...]:
    """Rows with one name are one sample."""
    facts: dict[str, dict[str, str]] = {}
    files: dict[str, list[Path]] = {}
    seen: dict[Path, str] = {}
    for where, values in rows:
        _check_row(where, values)
        key = values["sample"].casefold()
        for path in find_reads(base / Path(values["reads"]).expanduser()):
            if path.resolve() in seen:
                raise InputError(f"{where}: {path} was given before ({seen[path.resolve()]}). List each file once.")
            seen[path.resolve()] = where
            files.setdefault(key, []).append(path)
        known = facts.setdefault(key, {})
        for name, value in values.items():
            if name == "kit":
                value = str(base / Path(value).expanduser()) if is_layout_file(value) else value.lower()
                if value == AUTO:
                    continue
            if name in _COLUMNS and name != "reads" and known.setdefault(name, value) != value:
                raise InputError(
                    f"{where}: '{name}' is {value!r} here, but {known[name]!r} in an earlier line of this sample. "
                    "Make them the same, or name the samples apart."
                )
    return tuple(
        Sample(
            name=known["sample"],
            reads=tuple(files[key]),
            kit=known.get("kit", AUTO),
            **{name: base / Path(known[name]).expanduser() for name in TABLES if name in known},
        )
        for key, known in facts.items()
    )


def list_samples(
    sheet: Path | None, reads: list[Path], kit: str | None, base: Path, **tables: Path | None
) -> tuple[Sample, ...]:
    """Paths in the sheet are relative to `base`. Options stand in for the columns that a sample leaves empty."""
    if bool(sheet) == bool(reads):
        raise InputError("Give either a sample sheet with --input, or one sample's reads with --reads.")
    if kit and not is_layout_file(kit):
        parse_kit(kit)
    rows = _read_rows(sheet) if sheet else [("--reads", {"sample": "sample", "reads": str(path)}) for path in reads]
    samples, given = _join_rows(rows, base), {name: value for name, value in (tables | {"kit": kit}).items() if value}
    for name in given.keys() & TABLES[1:] if len(samples) > 1 else ():
        raise InputError(f"--{name} would give several samples the same {name}. Use the sheet's column '{name}'.")
    return tuple(Sample.model_validate(given | sample.model_dump(exclude_defaults=True)) for sample in samples)


def plan(
    base: Path,
    out: Path,
    sheet: Path | None = None,
    reads: list[Path] | None = None,
    kit: str | None = None,
    barcode_list: Path | None = None,
    cells: Path | None = None,
    positions: Path | None = None,
    groups: Path | None = None,
) -> None:
    """Write the samples as JSON, for Nextflow to stage their files."""
    tables = {"barcode_list": barcode_list, "cells": cells, "positions": positions, "groups": groups}
    samples = list_samples(sheet, reads or [], kit, base, **tables)
    out.write_text(json.dumps([sample.model_dump(mode="json") for sample in samples]))
