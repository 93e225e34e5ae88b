"""The `isoweave` command. Heavy libraries are imported late, so that help is quick and thread limits come first."""

import json
import signal
import sys
from concurrent.futures import BrokenExecutor
from pathlib import Path
from typing import Annotated, Any

import typer

from isoweave import __version__
from isoweave.errors import InputError
from isoweave.run.settings import CHUNK_MB, Bam, Sample, Settings, available_cores, require_files
from isoweave.run.stages import run_stage, use_one_thread

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)

Outdir = Annotated[Path, typer.Option(help="The folder to write to.", show_default=False)]
Threads = Annotated[int | None, typer.Option(min=1, help="Cores to use.", show_default="all")]
_FASTA, _GTF = "The genome, as FASTA, plain or compressed.", "Its annotation, as GTF or GFF3, plain or compressed."


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"isoweave {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """From raw long RNA reads to gene and isoform counts per cell."""


def _run_and_report(settings: Settings) -> None:
    from isoweave.cli.progress import show_progress
    from isoweave.run.local import SUMMARY, run_pipeline

    with show_progress() as progress:
        run_pipeline(settings, progress)
    for sample in settings.samples:
        found = json.loads((settings.outdir / sample.name / SUMMARY).read_bytes())
        typer.echo(
            f"{sample.name}: kit {found['kit']}, {found['cells']:,} cells, {found['molecules']:,} molecules from "
            f"{found['read_fates']['counted']:,} of {found['reads']:,} reads. Results: {settings.outdir / sample.name}"
        )
    if renamed := list(found["renamed_sequences"].items()):
        note = "Note: {} annotated sequences were matched to the genome's names, such as {} to {}."
        typer.echo(note.format(len(renamed), *renamed[0]), err=True)
    if missing := found["transcripts_not_in_genome"]:
        typer.echo(f"Note: {missing:,} transcripts lie on sequences that the genome lacks, and count 0.", err=True)


@app.command()
def run(
    outdir: Outdir,
    sheet: Annotated[Path | None, typer.Option("--input", help="A sample sheet.")] = None,
    reads: Annotated[
        list[Path] | None,
        typer.Option(help="One sample's FASTQ, FASTA or BAM, or a folder of them. Repeat it for more."),
    ] = None,
    fasta: Annotated[Path | None, typer.Option(help=_FASTA)] = None,
    gtf: Annotated[Path | None, typer.Option(help=_GTF)] = None,
    index: Annotated[Path | None, typer.Option(help="From 'isoweave index', in place of --fasta and --gtf.")] = None,
    kit: Annotated[str | None, typer.Option(help="Such as 10x-3p-v3.", show_default="found from the reads")] = None,
    barcode_list: Annotated[Path | None, typer.Option(help="Every barcode that the kit can have.")] = None,
    cells: Annotated[Path | None, typer.Option(help="The barcodes that are cells, if known.")] = None,
    bam: Annotated[Bam, typer.Option(help="What aligned.bam has a record for.")] = Bam.MOLECULES,
    threads: Threads = None,
    chunk_mb: Annotated[float, typer.Option(min=0.01, max=2000, help="FASTQ text in one task.")] = CHUNK_MB,
    shards: Annotated[int, typer.Option(min=0, max=4096, help="Groups of cells; 0 follows the data.")] = 0,
) -> None:
    """Count genes and isoforms per cell, from raw 10x reads."""
    from isoweave.run.sheet import list_samples

    samples = list_samples(sheet, reads or [], kit, barcode_list, cells, sheet.parent if sheet else Path())
    work: dict[str, Any] = {"threads": threads or available_cores(), "chunk_mb": chunk_mb, "shards": shards}
    _run_and_report(Settings(samples=samples, outdir=outdir, fasta=fasta, gtf=gtf, index=index, bam=bam, **work))


@app.command()
def index(
    fasta: Annotated[Path, typer.Option(help=_FASTA)],
    gtf: Annotated[Path, typer.Option(help=_GTF)],
    outdir: Outdir,
    threads: Threads = None,
) -> None:
    """Index a reference once, for 'isoweave run --index'."""
    require_files(fasta, gtf)
    typer.echo("Indexing. A human genome takes a few minutes.", err=True)
    run_stage("index", {"fasta": fasta, "gtf": gtf, "threads": threads or available_cores(), "out": outdir})
    typer.echo(f"Index: {outdir}")


@app.command()
def simulate(
    outdir: Outdir,
    fasta: Annotated[Path | None, typer.Option(help=_FASTA, show_default="a made-up genome")] = None,
    gtf: Annotated[Path | None, typer.Option(help=_GTF)] = None,
    kit: Annotated[str, typer.Option(help="The kit to imitate.")] = "10x-3p-v3",
    reads: Annotated[int, typer.Option(min=1, max=20_000_000, help="About how many reads.")] = 20_000,
    cells: Annotated[int, typer.Option(min=1, max=100_000, help="How many cells.")] = 40,
    genes: Annotated[int, typer.Option(min=1, max=50_000, help="Genes of the made-up genome.")] = 60,
    error_rate: Annotated[float, typer.Option(min=0, max=0.2, help="Of the median read.")] = 0.02,
    seed: Annotated[int, typer.Option(min=0, help="The same seed gives the same library.")] = 1,
) -> None:
    """Simulate a single-cell Nanopore library, with its truth."""
    from isoweave.simulate.library import Recipe, simulate_library

    require_files(fasta, gtf)
    simulate_library(outdir, Recipe(kit, reads, cells, genes, error_rate, seed), fasta, gtf)
    typer.echo(f"Library: {outdir}")


@app.command()
def demo(outdir: Outdir, threads: Threads = None) -> None:
    """Simulate a small library, run it, and compare the counts with the truth."""
    from isoweave.simulate.library import Recipe, simulate_library
    from isoweave.simulate.scoring import score_sample

    library, results = outdir / "library", outdir / "results"
    typer.echo("Simulating a library. The first run after an install also compiles, for a minute or two.", err=True)
    simulate_library(library, Recipe())
    samples = (Sample(name="sample", reads=(library / "reads.fastq.gz",)),)
    reference: dict[str, Any] = {"fasta": library / "genome.fa", "gtf": library / "genes.gtf"}
    _run_and_report(Settings(samples=samples, outdir=results, threads=threads or available_cores(), **reference))
    typer.echo("Against the truth:")
    for name, value in score_sample(library, results / "sample").items():
        typer.echo(f"  {name.replace('_', ' '):<26}{value:.4f}")


@app.command(
    hidden=True, add_help_option=False, context_settings={"ignore_unknown_options": True, "allow_extra_args": True}
)
def stage(context: typer.Context, name: str) -> None:
    from isoweave.cli.stage import call_stage

    call_stage(name, context.args)


def main() -> None:
    """The one place where an expected failure becomes a message."""
    use_one_thread()
    signal.signal(signal.SIGTERM, lambda *_: signal.raise_signal(signal.SIGINT))  # so that scratch files are removed
    try:
        app(prog_name="isoweave")
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    except BrokenExecutor:
        sys.exit("Error: a worker was killed, most likely for want of memory. Use fewer --threads, or more memory.")
