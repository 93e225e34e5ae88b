"""Options that several commands have."""

from pathlib import Path
from typing import Annotated

import typer

Outdir = Annotated[Path, typer.Option(help="The folder to write to.", show_default=False)]
Threads = Annotated[int | None, typer.Option(min=1, help="Cores to use.", show_default="all")]
Kit = Annotated[
    str | None, typer.Option(help="Such as 10x-3p-v3, or a layout file.", show_default="found from the reads")
]
BarcodeList = Annotated[Path | None, typer.Option(help="Every barcode that the kit can have.")]
Cells = Annotated[Path | None, typer.Option(help="The barcodes that are cells, if known.")]
Positions = Annotated[Path | None, typer.Option(help="The barcodes of spots or beads, with their coordinates.")]
Index = Annotated[Path | None, typer.Option(help="From 'isoweave index', in place of --fasta and --gtf.")]
Contrasts = Annotated[
    list[str] | None,
    typer.Option(
        help="Two conditions or two groups to compare, as A:B.",
        show_default="every pair of conditions; each group against the rest",
    ),
]
READS = "One sample's FASTQ, FASTA or BAM, or a folder of them. Repeat it for more."
FASTA, GTF = "The genome, as FASTA, plain or compressed.", "Its annotation, as GTF or GFF3, plain or compressed."
Annotation = Annotated[Path | None, typer.Option(help=GTF, show_default="built from the reads")]
