"""The files that tell Nextflow and Seqera Platform of the options and the sheet, made from their definitions."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from isoweave.run.options import GROUPS, Executor
from isoweave.run.sheet import READ_COLUMNS, Columns

_DRAFT = {"$schema": "https://json-schema.org/draft/2020-12/schema"}
_SHEET = "assets/schema_input.json"
_KEPT = "type", "format", "enum", "minimum", "maximum", "default", "description"


def _properties(model: type[BaseModel]) -> dict[str, dict[str, Any]]:
    """Seqera's form takes one plain type for each, and no null."""
    schema, found = model.model_json_schema(), {}
    for name, own in schema["properties"].items():
        plain = own.get("anyOf", [own])[0]
        plain = schema["$defs"][plain["$ref"].rpartition("/")[2]] if "$ref" in plain else plain
        own = plain | own | {"type": plain.get("items", plain)["type"]}
        found[name] = {key: own[key] for key in _KEPT if own.get(key) is not None}
        if "otherwise" in own:
            found[name]["help_text"] = f"Without it: {own['otherwise']}."
    return found


def _parameters() -> dict[str, Any]:
    groups: dict[str, Any] = {}
    for group in *GROUPS, Executor:
        required = [name for name, field in group.model_fields.items() if field.is_required()]
        own = {"title": group.__doc__, "type": "object", "properties": _properties(group)}
        groups[group.__name__.lower()] = own | ({"required": required} if required else {})
    groups["inputs"]["properties"]["input"] |= {"mimetype": "text/csv", "schema": _SHEET}
    references = [{"$ref": f"#/$defs/{name}"} for name in groups]
    return _DRAFT | {"title": "isoweave parameters", "type": "object", "$defs": groups, "allOf": references}


def _sheet() -> dict[str, Any]:
    row: dict[str, Any] = {"type": "object", "properties": _properties(Columns), "required": ["sample"]}
    row["anyOf"] = [{"required": [name]} for name in READ_COLUMNS if name != "short_2"]
    row["dependentRequired"] = {"short_2": ["short_1"]}
    return _DRAFT | {"title": "isoweave sample sheet", "type": "array", "items": row}


def write_schemas(out: Path) -> None:
    """`out` is the root of the pipeline."""
    parameters = _parameters()
    defaults = [
        f"    {name} = {json.dumps(own.get('default'))}\n".replace('"', "'")
        for group in parameters["$defs"].values()
        for name, own in group["properties"].items()
    ]
    for name, text in {
        "nextflow_schema.json": json.dumps(parameters, indent=2),
        _SHEET: json.dumps(_sheet(), indent=2),
        "conf/params.config": f"// Written by `make schemas`, from run/options.py.\nparams {{\n{''.join(defaults)}}}",
    }.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        (out / name).write_text(text + "\n")
