"""`isoweave stage NAME`: the commands that Nextflow's processes call, made from the stage functions' signatures."""

import inspect
from itertools import groupby, repeat
from typing import Annotated, Any

import typer

from isoweave.cli.options import with_signature
from isoweave.errors import EmptySample, InputError
from isoweave.run.stages import STAGES, load_stage

_BAD_INPUT, _EMPTY_SAMPLE = 64, 65  # the exit statuses that conf/base.config does not retry
_EACH = ":::"


def _parse(name: str, arguments: list[str]) -> Any:
    """Each parameter is an option, except a required list, which is the arguments."""
    stage = load_stage(name)
    parameters = [
        parameter
        if parameter.default is parameter.empty and getattr(parameter.annotation, "__origin__", None) is list
        else parameter.replace(annotation=Annotated[parameter.annotation, typer.Option()])
        for parameter in inspect.signature(stage).parameters.values()
    ]
    app = typer.Typer(add_completion=False)
    app.command(name, help=stage.__doc__)(with_signature(lambda **values: values, inspect.Signature(parameters)))
    return app(arguments, prog_name=f"isoweave stage {name}", standalone_mode=False)


def _call(name: str, arguments: list[str]) -> Any:
    values = _parse(name, arguments)
    return load_stage(name)(**values) if isinstance(values, dict) else None  # or help was asked for


def call_stage(name: str, arguments: list[str], workers: int) -> None:
    """A result is printed. Each `:::` starts the further options of one call, and `workers` share the calls."""
    if name not in STAGES:
        raise typer.BadParameter(f"The stages are: {', '.join(STAGES)}.")
    common, *own = [list(words) for marker, words in groupby(arguments, _EACH.__eq__) if not marker] or [[]]
    calls = [common + more for more in own or [[]]]
    try:
        if min(workers, len(calls)) > 1:
            from isoweave.run.workers import start_workers

            with start_workers(min(workers, len(calls))) as executor:
                results = list(executor.map(_call, repeat(name), calls))
        else:
            results = [_call(name, call) for call in calls]
    except InputError as error:
        typer.echo(f"Error: {error}", err=True)
        raise typer.Exit(_EMPTY_SAMPLE if isinstance(error, EmptySample) else _BAD_INPUT) from error
    for result in results:
        if result is not None:
            typer.echo(result)
