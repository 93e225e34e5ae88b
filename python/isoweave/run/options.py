"""The options of a run, defined once. The command line, Nextflow's parameters and Seqera's form are made from these."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from isoweave.defaults import EQUAL, Basis
from isoweave.errors import InputError

JUNCTION_TOLERANCE, WIDEST_TOLERANCE = 9, 30  # bases; the first is IFDlong's


class Bam(StrEnum):
    MOLECULES = "molecules"
    READS = "reads"
    NONE = "none"


class Export(StrEnum):
    FASTQ = "fastq"
    BAM = "bam"


def available_cores() -> int:
    return os.process_cpu_count() or 1


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str | Path) else value


def split_contrasts(options: str | list[str] | None) -> list[str]:
    """An option may hold several, with commas between them."""
    return [contrast for option in _listed(options) or () for contrast in option.split(",")]


def _option(description: str, default: Any = None, /, otherwise: str = "", form: str = "", **limits: Any) -> Any:
    """`otherwise` says what happens without it; `form` is the JSON Schema format of a path."""
    extra: dict[str, Any] = {name: value for name, value in [("otherwise", otherwise), ("format", form)] if value}
    return Field(default, description=description, json_schema_extra=extra, **limits)


Paths = Annotated[list[Path], BeforeValidator(_listed)]
_FILE, _FOLDER, _EITHER = "file-path", "directory-path", "path"


class Group(BaseModel):
    """Options that belong together. The first line of its docstring is its title."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


class Inputs(Group):
    """Reads and results"""

    outdir: Path = _option("The folder to write to.", ..., form=_FOLDER)
    input: Path | None = _option("A sample sheet.", form=_FILE)
    reads: Paths | None = _option("Or one sample's long reads: FASTQ, FASTA or BAM, or a folder of them.", form=_EITHER)
    short_1: Paths | None = _option("Its short reads or first mates, a file for each lane.", form=_FILE)
    short_2: Paths | None = _option("Their second mates.", form=_FILE)
    short_bam: Paths | None = _option("Its short reads, as BAM.", form=_FILE)


class Reference(Group):
    """Reference"""

    fasta: Path | None = _option("The genome, as FASTA, plain or compressed.", form=_FILE)
    gtf: Path | None = _option(
        "Its annotation, as GTF or GFF3, plain or compressed.", otherwise="built from the reads", form=_FILE
    )
    index: Path | None = _option("From 'isoweave index', in place of the genome and its annotation.", form=_FOLDER)


class Library(Group):
    """Libraries"""

    kit: str | None = _option("Such as 10x-3p-v3, or a layout file.", otherwise="found from the reads")
    barcode_list: Path | None = _option("Every barcode that the kit can have.", form=_FILE)
    cells: Path | None = _option("The barcodes that are cells, if known.", form=_FILE)
    positions: Path | None = _option("The barcodes of spots or beads, with their coordinates.", form=_FILE)
    groups: Path | None = _option("Barcodes and their groups, such as cell types.", otherwise="clusters", form=_FILE)


class Analysis(Group):
    """Analysis"""

    bam: Bam = _option("What aligned.bam has a record for.", Bam.MOLECULES)
    no_discover: bool = _option("Count only annotated isoforms: no new ones, fusions or assembly.", False)
    known_fusions: Path | None = _option("Pairs of genes to report, found or not.", form=_FILE)
    junction_tolerance: int = _option(
        "Bases by which a misread splice site is put right.", JUNCTION_TOLERANCE, ge=0, le=WIDEST_TOLERANCE
    )
    hybrid_weights: str = _option("Of long and short reads: equal, learned, or a model's file.", EQUAL)
    contrast: Annotated[list[str], BeforeValidator(split_contrasts)] | None = _option(
        "Two conditions or two groups to compare, as A:B, with commas between several.",
        otherwise="every pair of conditions; each group against the rest",
    )
    cluster_on: Basis = _option("The counts on which cells are clustered.", Basis.GENES)


class Work(Group):
    """Dividing the work"""

    threads: int | None = _option("Cores to use.", otherwise="all", ge=1)
    chunk_mb: float | None = _option("FASTQ text in one chunk.", otherwise="follows the data", ge=0.01, le=2000)
    shards: int = _option("Groups of cells; 0 follows the data.", 0, ge=0, le=4096)


class Executor(Group):
    """Where Nextflow runs"""

    container: str | None = _option("The image, or the path of a SIF file.", otherwise="the installed isoweave")
    queue: str | None = _option("The Slurm partition or AWS Batch queue.")
    simulate: bool = _option("Run a small simulated library, in place of reads and a reference.", False)


GROUPS = Inputs, Reference, Library, Analysis, Work


class Options(Work, Analysis, Library, Reference, Inputs):  # pydantic lists the fields of the last base first
    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if not self.index and not self.fasta:
            raise InputError("Give the genome with --fasta and its annotation with --gtf, or an index with --index.")
        if self.no_discover and not (self.index or self.gtf):
            raise InputError("--no-discover counts only annotated isoforms. Give an annotation with --gtf.")
        if self.no_discover and self.known_fusions:
            raise InputError("--no-discover does not look for fusions. Leave out either it or --known-fusions.")
        return self
