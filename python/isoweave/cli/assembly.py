"""`isoweave assemble`."""

from pathlib import Path
from typing import Annotated

import typer

from isoweave.cli.options import FASTA, GTF, Index, Outdir, Threads
from isoweave.run.disk import Disk
from isoweave.run.options import available_cores


def assemble(
    sheet: Annotated[Path, typer.Option("--input", help="A sample sheet.", show_default=False)],
    outdir: Outdir,
    fasta: Annotated[Path | None, typer.Option(help=f"{FASTA} Aligned short reads need none.")] = None,
    gtf: Annotated[Path | None, typer.Option(help=GTF)] = None,
    index: Index = None,
    threads: Threads = None,
) -> None:
    """Find the isoforms that are present in each condition, from short reads, long reads or both."""
    from isoweave.cli.progress import show_progress
    from isoweave.run.local import run_assembly
    from isoweave.run.sheet import list_samples

    samples, reference = list_samples(sheet, {}, sheet.parent, Disk()), {"index": index, "fasta": fasta, "gtf": gtf}
    with show_progress() as (progress, say):
        run_assembly(samples, reference, outdir, threads or available_cores(), progress, say)
    typer.echo(f"Results: {outdir / 'assembly'}")
