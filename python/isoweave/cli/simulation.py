"""The commands that simulate."""

from pathlib import Path
from typing import Annotated

import typer

from isoweave.cli.options import FASTA, GTF, Outdir, Threads
from isoweave.run.disk import require_files
from isoweave.run.options import available_cores
from isoweave.simulate.recipe import Recipe

_USUAL = Recipe()
Genome = Annotated[Path | None, typer.Option(help=FASTA, show_default="a made-up genome")]
Annotation = Annotated[Path | None, typer.Option(help=GTF)]
Genes = Annotated[int, typer.Option(min=1, max=50_000, help="Genes of the made-up genome.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed gives the same reads.")]


def simulate(
    outdir: Outdir,
    fasta: Genome = None,
    gtf: Annotation = None,
    kit: Annotated[
        str, typer.Option(help="The kit to imitate, such as direct-rna or kinnex16+10x-3p-v3.")
    ] = _USUAL.kit,
    reads: Annotated[int, typer.Option(min=0, max=20_000_000, help="About how many long cDNAs.")] = _USUAL.reads,
    pairs: Annotated[int, typer.Option(min=0, max=200_000_000, help="Pairs of short reads.")] = _USUAL.pairs,
    cells: Annotated[int, typer.Option(min=1, max=100_000, help="Cells, if the kit has barcodes.")] = _USUAL.cells,
    genes: Genes = _USUAL.genes,
    error_rate: Annotated[float, typer.Option(min=0, max=0.2, help="Of the median read.")] = _USUAL.error_rate,
    like: Annotated[
        Path | None, typer.Option(help="A sample's results, whose truncation and errors to imitate.")
    ] = None,
    hide: Annotated[
        float, typer.Option(min=0, max=1, help="The chance that genes.gtf lacks an isoform.")
    ] = _USUAL.hide,
    fusions: Annotated[int, typer.Option(min=0, max=1000, help="How many fusions.")] = _USUAL.fusions,
    conditions: Annotated[int, typer.Option(min=1, max=26, help="How many conditions.")] = _USUAL.conditions,
    replicates: Annotated[int, typer.Option(min=1, max=100, help="Samples of each.")] = _USUAL.replicates,
    switches: Annotated[float, typer.Option(min=0, max=1, help="Of genes, changed by a condition.")] = _USUAL.switches,
    seed: Seed = _USUAL.seed,
) -> None:
    """Simulate single-cell or bulk long reads and short reads, with their truth."""
    options = locals()
    from isoweave.simulate.library import simulate_library

    require_files(fasta, gtf)
    simulate_library(outdir, Recipe(**{name: options[name] for name in Recipe._fields}), fasta, gtf)
    typer.echo(f"Library: {outdir}")


def train_weights(
    output: Annotated[Path, typer.Option(help="The model to write, for 'isoweave run --hybrid-weights'.")],
    fasta: Genome = None,
    gtf: Annotation = None,
    libraries: Annotated[int, typer.Option(min=3, max=1000, help="To simulate. A third is held out.")] = 9,
    reads: Annotated[int, typer.Option(min=1000, max=5_000_000, help="Long reads of the middling library.")] = 40_000,
    pairs: Annotated[int, typer.Option(min=1000, max=50_000_000, help="And its short pairs.")] = 300_000,
    genes: Genes = 1000,
    like: Annotated[Path | None, typer.Option(help="A sample's results, whose long reads to imitate.")] = None,
    seed: Seed = 1,
    threads: Threads = None,
) -> None:
    """Train the weights of long and short reads on simulations, and compare them with equal ones."""
    from isoweave.simulate import training

    require_files(fasta, gtf)
    recipe = Recipe(reads=reads, pairs=pairs, genes=genes, like=like, seed=seed)
    errors = training.train_weights(output, recipe, libraries, fasta, gtf, threads or available_cores(), typer.echo)
    typer.echo(
        "Mean relative difference in the held-out libraries: {equal:.4f} if equal, {learned:.4f} if learned.".format(
            **errors
        )
    )
