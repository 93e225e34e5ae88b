"""The first two tasks of Nextflow, which check a run as `isoweave run` does and say what there is to do."""

import difflib
import json
import os
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from isoweave import __version__
from isoweave.errors import InputError
from isoweave.reference.manifest import MANIFEST
from isoweave.run import sizes
from isoweave.run.disk import Survey, address
from isoweave.run.options import Executor, Options
from isoweave.run.settings import Settings
from isoweave.run.sheet import settle
from isoweave.run.workspace import list_results

_PARAMETERS = [*Options.model_fields, *Executor.model_fields]
_BASES_PER_BYTE = 3.5  # of compressed FASTA
_INDEX_BYTES_PER_BASE = 4


@contextmanager
def _in_nextflows_words() -> Iterator[None]:
    try:
        yield
    except ValidationError as error:
        fault = error.errors()[0]
        if fault["type"] == "missing":
            raise InputError(f"Give --{fault['loc'][0]}.") from error
        raise InputError(f"--{fault['loc'][0]} cannot be {fault['input']!r}. {fault['msg']}.") from error
    except InputError as error:
        raise InputError(
            re.sub(r"(?<!\S)--[a-z]+-\w+", lambda own: "--" + own[0][2:].replace("-", "_"), str(error))
        ) from error


def _check_launch(launch: dict[str, Any]) -> None:
    """Nextflow itself ignores an unknown parameter, a stray word, and all but the last of a repeated parameter."""
    if launch["version"] != __version__:
        raise InputError(
            f"The pipeline is of version {launch['version']}, but its tasks run isoweave {__version__}. "
            "Install the same version, or give its image with --container."
        )
    for name in launch["params"].keys() - _PARAMETERS:
        if meant := difflib.get_close_matches(name.lower(), _PARAMETERS, 1, 0.8):
            raise InputError(f"There is no parameter '{name}'. Write --{meant[0]}.")
    for name, times in Counter(re.findall(r"\s--(\w+)[\s=]", launch["command"])).items():
        if times > 1 and name in _PARAMETERS:
            raise InputError(f"--{name} is given {times} times. Give it once; several files go in a sample sheet.")
    if launch["words"]:
        raise InputError(f"{launch['words'][0]} belongs to no parameter. Several files go in a sample sheet.")


def _settle(launch: Path, sheet: Path | None, survey: Survey) -> Settings:
    facts = json.loads(launch.read_bytes())
    _check_launch(facts)
    os.environ["HOME"] = facts["home"]  # what ~ means in a sheet; a container has another, or none
    given = {name: value for name, value in facts["params"].items() if value not in (None, "")}
    options = Options.model_validate({name: given[name] for name in given.keys() & Options.model_fields})
    return settle(options, survey, sheet)


def check(launch: Path, sheet: Path | None = None) -> str:
    """Check the parameters and the sheet. Returns, as JSON, the addresses that `plan` needs a survey of."""
    with _in_nextflows_words():
        settings = _settle(launch, sheet, Survey())
    return json.dumps([address(path) for path in (*settings.files(), settings.index) if path])


def _genome_gb(settings: Settings, survey: Survey) -> float:
    """Roughly, in gigabases."""
    if not (index := settings.index):
        packed = re.search(r"\.(b?gz|bz2|xz|zst)$", str(settings.fasta), re.I)
        return survey.size(Path(str(settings.fasta))) * (_BASES_PER_BYTE if packed else 1) / 1e9
    if index / MANIFEST not in survey.files:
        raise InputError(f"{address(index)} is not an isoweave index. Make one with 'isoweave index'.")
    return sum(survey.size(index / name) for name in survey.folders[index]) / _INDEX_BYTES_PER_BASE / 1e9


def plan(launch: Path, survey: Path, sheet: Path | None = None) -> str:
    """Returns, as JSON, the settings with every file found, and the sizes from which resources are worked out."""
    disk = Survey.model_validate_json(survey.read_bytes())
    with _in_nextflows_words():
        settings = _settle(launch, sheet, disk)
        for path in settings.files():
            disk.size(path)
    genome_gb, design = round(_genome_gb(settings, disk), 2), settings.design()
    samples: list[dict[str, Any]] = [
        own.model_dump()
        | {"layout_file": own.layout_file, "chunk_mb": settings.chunk_mb or own.chunk_mb(disk)}
        | {
            "meta": {
                "name": own.name,
                "genome_gb": genome_gb,
                "reads_gb": round(sum(map(disk.size, own.files())) / 1e9, 1),
            }
        }
        for own in settings.samples
    ]
    whole = {
        "name": "all",
        "genome_gb": genome_gb,
        "reads_gb": round(sum(own["meta"]["reads_gb"] for own in samples), 1),
    }
    found = settings.model_dump() | {"samples": samples, "meta": whole, "weights_file": settings.weights_file}
    found |= {"record": json.dumps(settings.record()), "results": list_results(own.name for own in settings.samples)}
    found |= {"design": design.model_dump_json(), "group_contrasts": design.group_contrasts}
    found["conditions"] = design.model_copy(update={"contrasts": [], "group_contrasts": []}).model_dump_json()
    found |= {"shards_per_block": sizes.SHARDS_PER_BLOCK, "most_bam_pieces": sizes.MOST_BAM_PIECES}
    found["hybrids"] = [own.name for own in settings.samples if own.reads and own.lanes]
    assembles = settings.discover and any(own.lanes for own in settings.samples)
    found["assembly_blocks"] = (2 + round(10 * genome_gb)) * assembles
    return json.dumps(found, default=address)
