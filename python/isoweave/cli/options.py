"""The options of a run as Typer takes them, for `run` and for the commands that share some."""

import inspect
from pathlib import Path
from typing import Annotated, Any, get_args

import typer

from isoweave.run.options import Options


def option(name: str) -> Any:
    field = Options.model_fields[name]
    extra: Any = field.json_schema_extra
    low, high = (next((getattr(own, key) for own in field.metadata if hasattr(own, key)), None) for key in ("ge", "le"))
    shown = extra.get("otherwise", field.default is not None and not field.is_required())
    flag = "--" + name.replace("_", "-")
    kind = "<path>" if "format" in extra else None
    return typer.Option(flag, help=field.description, metavar=kind, min=low, max=high, show_default=shown)


def run_signature() -> inspect.Signature:
    parameters = []
    for name, field in Options.model_fields.items():
        repeated = [get_args(own)[0] for own in get_args(field.annotation) if get_args(own)]
        kind = repeated[0] | None if repeated else field.annotation
        default = inspect.Parameter.empty if field.is_required() else field.default
        annotation = Annotated[kind, option(name)]  # type: ignore[valid-type]
        parameters.append(
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=annotation)
        )
    return inspect.Signature(parameters)


def with_signature(command: Any, signature: inspect.Signature) -> Any:
    command.__signature__ = signature
    command.__annotations__ = {name: own.annotation for name, own in signature.parameters.items()}
    return command


Outdir = Annotated[Path, option("outdir")]
Threads = Annotated[int | None, option("threads")]
Kit = Annotated[str | None, option("kit")]
BarcodeList = Annotated[Path | None, option("barcode_list")]
Cells = Annotated[Path | None, option("cells")]
Positions = Annotated[Path | None, option("positions")]
Index = Annotated[Path | None, option("index")]
Contrasts = Annotated[list[str] | None, option("contrast")]
Annotation = Annotated[Path | None, option("gtf")]
FASTA, GTF = (Options.model_fields[name].description for name in ("fasta", "gtf"))
