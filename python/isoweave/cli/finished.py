"""The commands that work on a finished run."""

from pathlib import Path
from typing import Annotated

import typer

from isoweave.cli.options import Contrasts, Outdir, Threads
from isoweave.defaults import Basis
from isoweave.errors import InputError
from isoweave.run.disk import require_files
from isoweave.run.options import available_cores, split_contrasts

Results = Annotated[Path, typer.Option(help="The --outdir of a finished run.", show_default=False)]
Groups = Annotated[
    Path | None,
    typer.Option(
        help="Barcodes and their groups; with several samples, also a 'sample' column.", show_default="the run's"
    ),
]


def splicing(
    results: Results,
    outdir: Outdir,
    groups: Groups = None,
    cluster_on: Annotated[
        Basis | None, typer.Option(help="In place of --groups: cluster the cells on these counts.")
    ] = None,
    contrast: Contrasts = None,
    threads: Threads = None,
) -> None:
    """Redo a run's splicing tests, with other groups of cells or other contrasts."""
    from isoweave.results.finished import redo_tests
    from isoweave.run.workspace import clear_tests, publish, workspace

    require_files(groups)
    if groups and cluster_on:
        raise InputError("Give either --groups or --cluster-on.")
    if (outdir / "catalogue.gtf").exists():
        raise InputError(
            f"{outdir} holds a run, whose h5ad files would no longer match its tests. Choose another --outdir."
        )
    with workspace(outdir, None, []) as scratch:
        found = redo_tests(
            results, groups, cluster_on, split_contrasts(contrast), threads or available_cores(), scratch / "results"
        )
        clear_tests(outdir)
        publish(scratch / "results", outdir)
    for path, genes in found.items():
        typer.echo(f"{outdir / path}: {genes:,} genes differ")


def plot(
    results: Results,
    output: Annotated[Path, typer.Option(help="The figure to write: a .png, .svg or .pdf file.", show_default=False)],
    gene: Annotated[
        str | None, typer.Option(help="A name or ID.", show_default="mean PSI against phi, for all genes")
    ] = None,
    site: Annotated[
        str | None, typer.Option(help="One of the gene's sites, by ID.", show_default="that which differs most")
    ] = None,
    sample: Annotated[str | None, typer.Option(help="The sample to show.", show_default="all")] = None,
    groups: Groups = None,
) -> None:
    """Draw a gene's isoforms, junctions and PSI; or a sample's splicing heterogeneity."""
    from isoweave.report.plots import plot_results

    require_files(groups)
    plot_results(results, gene, site, sample, groups, output)
    typer.echo(f"Figure: {output}")
