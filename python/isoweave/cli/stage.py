"""`isoweave stage NAME`: the commands that Nextflow's processes call, made from the stage functions' signatures."""

import inspect
from typing import Annotated, Any

import typer

from isoweave.errors import EmptySample
from isoweave.run.stages import STAGES, load_stage

_EMPTY_SAMPLE = 65  # the exit status on which conf/base.config lets the other samples go on


def call_stage(name: str, arguments: list[str]) -> None:
    """Each parameter is an option, except a required list, which is the arguments. A result is printed."""
    if name not in STAGES:
        raise typer.BadParameter(f"The stages are: {', '.join(STAGES)}.")
    stage = load_stage(name)

    def command(**values: Any) -> None:
        try:
            result = stage(**values)
        except EmptySample as error:
            typer.echo(f"Error: {error}", err=True)
            raise typer.Exit(_EMPTY_SAMPLE) from error
        if result is not None:
            typer.echo(result)

    parameters = [
        parameter
        if parameter.default is parameter.empty and getattr(parameter.annotation, "__origin__", None) is list
        else parameter.replace(annotation=Annotated[parameter.annotation, typer.Option()])
        for parameter in inspect.signature(stage).parameters.values()
    ]
    command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command(name, help=stage.__doc__)(command)
    app(arguments, prog_name=f"isoweave stage {name}")
