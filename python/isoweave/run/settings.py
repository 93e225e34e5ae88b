"""What a user asks of a run: its options and its samples."""

from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, model_validator

from isoweave.defaults import EQUAL, LEARNED
from isoweave.demux.layout import is_layout_file
from isoweave.design import Design
from isoweave.run import sizes
from isoweave.run.disk import Disk
from isoweave.run.options import Options, available_cores

TABLES = "barcode_list", "cells", "positions", "groups"  # the files of barcodes that a sample may have
DEFAULT_CONDITION = "all"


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

    @property
    def layout_file(self) -> Path | None:
        return Path(self.kit) if is_layout_file(self.kit) else None

    def tables(self) -> dict[str, Path | None]:
        return {name: getattr(self, name) for name in TABLES}

    def files(self) -> list[Path]:
        short = (path for lane in self.lanes for _, path in lane)
        return [path for path in (*self.reads, *short, *self.tables().values(), self.layout_file) if path]

    def chunk_mb(self, disk: Disk) -> float:
        return sizes.chunk_mb(sum(map(disk.size, self.reads)))


class Settings(Options):
    samples: tuple[Sample, ...]
    keep_pooled: bool = False  # each sample's problem, among its results: for training weights

    @model_validator(mode="after")
    def _has_a_design(self) -> Self:
        self.design()
        return self

    def design(self) -> Design:
        return Design.plan(self.samples, self.contrast or ())

    @property
    def discover(self) -> bool:
        return not self.no_discover

    @property
    def cores(self) -> int:
        return self.threads or available_cores()

    @property
    def weights_file(self) -> Path | None:
        return None if self.hybrid_weights in (EQUAL, LEARNED) else Path(self.hybrid_weights)

    def files(self) -> list[Path]:
        shared = [path for path in (self.fasta, self.gtf, self.known_fusions, self.weights_file) if path]
        return shared + [path for sample in self.samples for path in sample.files()]

    def record(self) -> dict[str, Any]:
        """All on which the results depend."""
        return self.model_dump(mode="json", exclude={"threads", "outdir", "keep_pooled"})
