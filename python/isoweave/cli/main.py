"""The `isoweave` command. Heavy libraries are imported late, so that help is quick and thread limits come first."""

import json
import signal
import sys
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Annotated, Any

import typer

from isoweave import __version__
from isoweave.cli.assembly import assemble
from isoweave.cli.finished import plot, splicing
from isoweave.cli.options import (
    FASTA,
    Annotation,
    BarcodeList,
    Cells,
    Kit,
    Outdir,
    Positions,
    Threads,
    run_signature,
    with_signature,
)
from isoweave.cli.simulation import simulate, train_weights
from isoweave.defaults import READ_LENGTH
from isoweave.errors import InputError
from isoweave.run.disk import Disk, require_files
from isoweave.run.options import Export, Options, available_cores
from isoweave.run.stages import run_stage, use_one_thread
from isoweave.simulate.recipe import Recipe

# Help is plain text, since loading rich would make it take half as long again.
app = typer.Typer(
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"max_content_width": 120},
)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"isoweave {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """From raw long RNA reads to isoform counts, new isoforms, fusions and splicing statistics."""


def _report(folders: list[Path]) -> None:
    for folder in folders:
        found = json.loads((folder / "summary.json").read_bytes())
        facts = [found["kit"], *(f"{found[name]:,} {name}" for name in ("cells", "molecules") if name in found)]
        if "reads" in found:
            facts.append(f"{next(iter(found['read_fates'].values())):,} of {found['reads']:,} reads used")
        if short := found.get("short_reads"):
            facts.append(f"{short['mapped']:,} of {short['fragments']:,} short fragments used")
        typer.echo(f"{found['sample']}: {', '.join(facts)}. Results: {folder}")
    if renamed := list(found.get("renamed_sequences", {}).items()):
        note = "Note: {} annotated sequences were matched to the genome's names, such as {} to {}."
        typer.echo(note.format(len(renamed), *renamed[0]), err=True)
    if missing := found.get("transcripts_not_in_genome"):
        typer.echo(f"Note: {missing:,} transcripts lie on sequences that the genome lacks, and count 0.", err=True)


def _run_and_report(options: Options) -> None:
    from isoweave.cli.progress import show_progress
    from isoweave.run.local import run_pipeline
    from isoweave.run.sheet import settle

    settings = settle(options, Disk())
    with show_progress() as (progress, say):
        folders = run_pipeline(settings, progress, say)
    _report(folders)
    typer.echo(f"Report: {options.outdir / 'report.html'}")


def run(**options: Any) -> None:
    """Find and count genes, isoforms and fusions, per cell or in bulk, from raw long reads.

    Repeat an option of reads to give more of the sample's files."""
    _run_and_report(Options(**options))


app.command()(with_signature(run, run_signature()))


@app.command()
def demux(
    reads: Annotated[list[Path], typer.Option(help="FASTQ, FASTA or BAM, or a folder of them. Repeat it for more.")],
    outdir: Outdir,
    kit: Kit = None,
    barcode_list: BarcodeList = None,
    cells: Cells = None,
    positions: Positions = None,
    form: Annotated[Export, typer.Option("--format", help="Of the cDNAs; BAM is unaligned.")] = Export.FASTQ,
    threads: Threads = None,
) -> None:
    """Cut reads into oriented cDNAs and give them their barcodes, with no reference."""
    from isoweave.cli.progress import show_progress
    from isoweave.run.local import run_demux
    from isoweave.run.sheet import list_samples

    (sample,) = list_samples(
        None, {"reads": reads}, Path(), Disk(), kit=kit, barcode_list=barcode_list, cells=cells, positions=positions
    )
    with show_progress() as (progress, say):
        folders = run_demux(sample, outdir, form, threads or available_cores(), progress, say)
    _report(folders)


@app.command()
def index(
    fasta: Annotated[Path, typer.Option(help=FASTA)],
    outdir: Outdir,
    gtf: Annotation = None,
    threads: Threads = None,
) -> None:
    """Index a reference once, for 'isoweave run --index'."""
    require_files(fasta, gtf)
    typer.echo("Indexing. A human genome takes a few minutes.", err=True)
    run_stage("index", {"fasta": fasta, "gtf": gtf, "threads": threads or available_cores(), "out": outdir})
    typer.echo(f"Index: {outdir}")


@app.command()
def kvalue(
    gtf: Annotated[Path, typer.Option(help="An annotation, as GTF or GFF3, plain or compressed.")],
    output: Annotated[Path, typer.Option(help="The table to write.")],
    read_length: Annotated[
        int, typer.Option(min=3, help="Of the reads that are to tell isoforms apart.")
    ] = READ_LENGTH,
) -> None:
    """Say for each gene how hard its isoforms are to tell apart with reads of some length."""
    from isoweave.reference.kvalues import write_k_values

    require_files(gtf)
    write_k_values(gtf, output, read_length)


app.command()(assemble)
app.command()(splicing)
app.command()(plot)
app.command()(simulate)
app.command()(train_weights)


@app.command()
def demo(outdir: Outdir, threads: Threads = None) -> None:
    """Simulate a small library, run it, and compare the counts with the truth."""
    from isoweave.simulate.library import simulate_library
    from isoweave.simulate.scoring import score_sample

    library, results = outdir / "library", outdir / "results"
    typer.echo("Simulating a library.", err=True)
    simulate_library(library, Recipe())
    reference: dict[str, Any] = {"fasta": library / "genome.fa", "gtf": library / "genes.gtf"}
    _run_and_report(Options(reads=[library / "reads.fastq.gz"], outdir=results, threads=threads, **reference))
    typer.echo("Against the truth:")
    for name, value in score_sample(library, results / "sample").items():
        typer.echo(f"  {name.replace('_', ' '):<26}{value:.4f}")


@app.command(
    hidden=True, add_help_option=False, context_settings={"ignore_unknown_options": True, "allow_extra_args": True}
)
def stage(context: typer.Context, name: str, workers: int = 1) -> None:
    from isoweave.cli.stage import call_stage

    call_stage(name, context.args, workers)


def main() -> None:
    """The one place where an expected failure becomes a message."""
    use_one_thread()
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # so that workers are stopped
    try:
        app(prog_name="isoweave")
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except BrokenExecutor:
        sys.exit("Error: a worker was killed, most likely for want of memory. Use fewer --threads, or more memory.")
