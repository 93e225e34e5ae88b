"""The samples of a run, from a sample sheet or from the options of a one-sample run."""

import csv
import difflib
import re
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import Field

from isoweave.demux.layout import AUTO, is_layout_file, parse_kit
from isoweave.errors import InputError, reading
from isoweave.run.disk import Disk, address, locate
from isoweave.run.options import Library, Options
from isoweave.run.settings import TABLES, Lane, Sample, Settings


class Columns(Library):
    sample: str = Field(description="Its name. Rows with one name are one sample.")
    reads: Path | None = Field(None, description="Long reads: FASTQ, FASTA or BAM, or a folder of them.")
    short_1: Path | None = Field(None, description="A lane of short reads, or their first mates.")
    short_2: Path | None = Field(None, description="Their second mates.")
    short_bam: Path | None = Field(None, description="Or short reads as BAM.")
    condition: str | None = Field(None, description="Samples that share one are replicates.")
    subject: str | None = Field(None, description="Pairs samples across conditions.")


_SHORT = {"short_1": "first", "short_2": "second", "short_bam": "bam"}  # the fields of a lane
_COLUMNS, READ_COLUMNS = list(Columns.model_fields), ("reads", *_SHORT)
_FACTS = [name for name in _COLUMNS if name not in READ_COLUMNS]  # which all rows of a sample share
_RESERVED = re.compile(
    r"\..*|combined|assembly|catalogue\.(gtf|tsv)|(transcripts|proteins)\.fa|report\.html|run\.json|multiqc"
    r"|gene_(id|name)|transcript_id",
    re.I,
)
_LONGEST_NAME = 200  # bytes; it becomes a folder

Row = tuple[str, dict[str, str]]  # where it is, for messages; and its values that are not empty


def _check_header(sheet: Path, header: list[str]) -> None:
    for name in filter(None, header):
        if header.count(name) > 1:
            raise InputError(f"{sheet}, header: the column '{name}' is there twice. Remove one.")
        meant = difflib.get_close_matches(name, _COLUMNS, 1, 0.8)
        if meant and meant[0] not in header and name not in _COLUMNS:
            raise InputError(f"{sheet}, header: there is no column '{name}'. Rename it to '{meant[0]}', or remove it.")
    for name, *others in ["sample"], READ_COLUMNS:
        if not {name, *others} & set(header):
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
    if "sample" not in values:
        raise InputError(f"{where}: 'sample' is empty. Fill it in.")
    if not values.keys() & {*READ_COLUMNS}:
        raise InputError(f"{where}: 'reads' is empty, and there are no short reads. Fill one in.")
    if "short_2" in values and "short_1" not in values:
        raise InputError(f"{where}: there is a 'short_2' but no 'short_1'. Give single reads as 'short_1'.")
    if "short_1" in values and "short_bam" in values:
        raise InputError(f"{where}: 'short_1' and 'short_bam' may be the same reads. Give one, or a line for each.")
    name = values["sample"]
    if _RESERVED.fullmatch(name) or re.search(r"[/\x00-\x1f]", name) or len(name.encode()) > _LONGEST_NAME:
        raise InputError(f"{where}: {name!r} cannot be the name of a sample's folder. Choose another.")
    if not is_layout_file(values.get("kit", AUTO)):
        try:
            parse_kit(values.get("kit", AUTO))
        except InputError as error:
            raise InputError(f"{where}: {error}") from error


def _check_design(rows: list[Row], facts: dict[str, dict[str, str]]) -> None:
    """A slip in a condition or subject would silently make a group of its own."""
    for name in "condition", "subject":
        spellings: dict[str, str] = {}
        for where, values in rows:
            if name in values and spellings.setdefault(values[name].casefold(), values[name]) != values[name]:
                raise InputError(
                    f"{where}: the {name} {values[name]!r} is {spellings[values[name].casefold()]!r} earlier. "
                    "Write both alike."
                )
    for where, values in rows if any("condition" in known for known in facts.values()) else ():
        if "condition" not in facts[values["sample"].casefold()]:
            raise InputError(f"{where}: 'condition' is empty, but other samples have one. Fill it in.")


def _join_rows(rows: list[Row], base: Path, disk: Disk) -> tuple[Sample, ...]:
    """Rows with one name are one sample."""
    facts, files, lanes = (
        dict[str, dict[str, str]](),
        defaultdict[str, list[Path]](list),
        defaultdict[str, list[Lane]](list),
    )
    seen: dict[str, str] = {}

    def located(name: str) -> Path:
        return locate(name, base)

    for where, values in rows:
        _check_row(where, values)
        key, long = values["sample"].casefold(), disk.find_reads(located(values["reads"])) if "reads" in values else []
        short = {field: located(values[name]) for name, field in _SHORT.items() if name in values}
        for path in *long, *short.values():
            if (identity := disk.identity(path)) in seen:
                raise InputError(f"{where}: {address(path)} was given before ({seen[identity]}). List each file once.")
            seen[identity] = where
        files[key] += long
        lanes[key] += [Lane(**short)] * bool(short)
        known = facts.setdefault(key, {})
        for name, value in values.items():
            if name == "kit":
                value = str(located(value)) if is_layout_file(value) else value.lower()
                if value == AUTO:
                    continue
            if name in _FACTS and known.setdefault(name, value) != value:
                raise InputError(
                    f"{where}: '{name}' is {value!r} here, but {known[name]!r} in an earlier line of this sample. "
                    "Make them the same, or name the samples apart."
                )
    _check_design(rows, facts)
    return tuple(
        Sample.model_validate(
            {"name": known.pop("sample"), "reads": files[key], "lanes": lanes[key]}
            | {name: located(value) if name in TABLES else value for name, value in known.items()}
        )
        for key, known in facts.items()
    )


def list_samples(
    sheet: Path | None, files: Mapping[str, Sequence[Path] | None], base: Path, disk: Disk, **shared: Path | str | None
) -> tuple[Sample, ...]:
    """`files` are those of a one-sample run, by their column. Paths in the sheet are relative to `base`, and `shared`
    options stand in for the columns that a sample leaves empty."""
    listed = {name: list(map(str, paths)) for name, paths in files.items() if paths}
    if bool(sheet) == bool(listed):
        raise InputError("Give either a sample sheet with --input, or one sample's reads with --reads or --short-1.")
    if "short_2" in listed and len(listed["short_2"]) != len(listed.get("short_1", ())):
        raise InputError("Give --short-1 and --short-2 as often as each other, once for each lane.")
    if shared.get("kit") and not is_layout_file(str(shared["kit"])):
        parse_kit(str(shared["kit"]))
    rows = _read_rows(sheet) if sheet else list[Row]()
    for names in ["reads"], ["short_1", "short_2"], ["short_bam"]:
        for paths in zip(*(listed[name] for name in names if name in listed), strict=True):
            rows.append(
                (f"--{names[0].replace('_', '-')}", {"sample": "sample"} | dict(zip(names, paths, strict=False)))
            )
    samples, given = _join_rows(rows, base, disk), {name: value for name, value in shared.items() if value}
    for name in given.keys() & {"cells", "positions"} if len(samples) > 1 else ():
        raise InputError(f"--{name} would give several samples the same {name}. Use the sheet's column '{name}'.")
    return tuple(
        Sample.model_validate(
            given
            | {"shared_groups": "groups" in given and len(samples) > 1 and not sample.groups}
            | sample.model_dump(exclude_defaults=True)
        )
        for sample in samples
    )


def settle(options: Options, disk: Disk, copy: Path | None = None) -> Settings:
    """Both front ends check a run here, before any work starts. `copy` is where the sheet is, if it was staged."""
    files, shared = options.model_dump(include={*READ_COLUMNS}), options.model_dump(include={*Library.model_fields})
    base = options.input.parent if options.input else Path()
    return Settings(**dict(options), samples=list_samples(copy or options.input, files, base, disk, **shared))
