"""What a user asks of a run. Both front ends check it here, before any work starts."""

import os
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from isoweave.defaults import EQUAL, LEARNED, Basis
from isoweave.demux.layout import is_layout_file
from isoweave.design import Design
from isoweave.errors import InputError

TABLES = "barcode_list", "cells", "positions", "groups"  # the files of barcodes that a sample may have
CHUNK_MB = 48.0
JUNCTION_TOLERANCE, WIDEST_TOLERANCE = 9, 30  # bases; the first is IFDlong's
SHARDS_PER_BLOCK = 16
MOST_BAM_PIECES = 128
MOST_LANE_THREADS = 6  # which one thread can feed with short reads
DEFAULT_CONDITION = "all"


class Bam(StrEnum):
    MOLECULES = "molecules"
    READS = "reads"
    NONE = "none"


class Export(StrEnum):
    FASTQ = "fastq"
    BAM = "bam"


class Lane(BaseModel):
    """Short reads: one or two FASTQ files, or BAM."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    first: Path | None = None
    second: Path | None = None
    bam: Path | None = None


class Sample(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    name: str
    reads: tuple[Path, ...] = ()
    lanes: tuple[Lane, ...] = ()
    condition: str = DEFAULT_CONDITION
    subject: str | None = None
    kit: str = "auto"
    barcode_list: Path | None = None
    cells: Path | None = None
    positions: Path | None = None
    groups: Path | None = None
    shared_groups: bool = False  # that file was given for all samples, so it has to say whose each barcode is

    def tables(self) -> dict[str, Path | None]:
        return {name: getattr(self, name) for name in TABLES}

    def files(self) -> list[Path]:
        layout = Path(self.kit) if is_layout_file(self.kit) else None
        short = (path for lane in self.lanes for _, path in lane)
        return [path for path in (*self.reads, *short, *self.tables().values(), layout) if path]


def available_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    samples: tuple[Sample, ...]
    outdir: Path
    fasta: Path | None = None
    gtf: Path | None = None
    index: Path | None = None
    bam: Bam = Bam.MOLECULES
    discover: bool = True
    known_fusions: Path | None = None
    junction_tolerance: Annotated[int, Field(ge=0, le=WIDEST_TOLERANCE)] = JUNCTION_TOLERANCE
    hybrid_weights: str = EQUAL  # or LEARNED, or a file
    contrasts: tuple[str, ...] = ()
    cluster_on: Basis = Basis.GENES
    keep_pooled: bool = False  # each sample's problem, among its results: for training weights
    threads: Annotated[int, Field(ge=1)] = Field(default_factory=available_cores)
    chunk_mb: Annotated[float, Field(gt=0)] = CHUNK_MB
    shards: Annotated[int, Field(ge=0)] = 0  # 0: as many as the data call for

    @model_validator(mode="after")
    def _hangs_together(self) -> Self:
        if not self.index and not self.fasta:
            raise InputError("Give the genome with --fasta and its annotation with --gtf, or an index with --index.")
        if not self.discover and not (self.index or self.gtf):
            raise InputError("--no-discover counts only annotated isoforms. Give an annotation with --gtf.")
        Design.plan(self.samples, self.contrasts)
        if not self.discover and self.known_fusions:
            raise InputError("--no-discover does not look for fusions. Leave out either it or --known-fusions.")
        return self

    @property
    def weights_file(self) -> Path | None:
        return None if self.hybrid_weights in (EQUAL, LEARNED) else Path(self.hybrid_weights)

    def files(self) -> list[Path]:
        shared = [path for path in (self.fasta, self.gtf, self.known_fusions, self.weights_file) if path]
        return shared + [path for sample in self.samples for path in sample.files()]


def require_files(*paths: Path | None) -> None:
    """Pipes are refused too, since inputs are read more than once."""
    for path in filter(None, paths):
        if not path.is_file():
            raise InputError(
                f"{path} {'is not a plain file' if path.exists() else 'does not exist'}. Give the path of a file."
            )
