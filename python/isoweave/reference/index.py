"""The index folder: what isoweave works out once from a genome and its annotation. Workers map its arrays."""

import json
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.formats.annotation import read_exons, write_as_gtf
from isoweave.formats.fasta import read_fasta
from isoweave.ragged import frozen
from isoweave.reference.agreement import check_splice_sites, reconcile_names
from isoweave.reference.genome import Contigs, lay_out, pack_genome
from isoweave.reference.manifest import ANNOTATION, INDEX_FORMAT, MANIFEST, fingerprint, read_manifest
from isoweave.reference.models import Features, Models, build_models, list_features
from isoweave.reference.seeds import Seeds, build_seeds

_GENOME = "genome.bin"


class Index:
    def __init__(self, folder: Path):
        self.folder = folder
        manifest = read_manifest(folder)
        self.contigs = lay_out(list(manifest["contigs"]), list(manifest["contigs"].values()))
        self.renamed: dict[str, str] = manifest["renamed"]
        self.genome = _map_genome(folder)
        self.models = Models(*map(self._array, Models._fields))
        self.seeds = Seeds(*map(self._array, Seeds._fields))

    def _array(self, name: str) -> np.ndarray:
        return frozen(np.load(self.folder / f"{name}.npy", mmap_mode="r"))

    @cached_property
    def features(self) -> Features:
        return Features(*(pl.read_parquet(self.folder / f"{name}.parquet", glob=False) for name in Features._fields))


def _map_genome(folder: Path) -> np.ndarray:
    return frozen(np.memmap(folder / _GENOME, np.uint8, "r"))


class Reference(NamedTuple):
    contigs: Contigs
    genome: np.ndarray
    features: Features
    models: Models
    renamed: dict[str, str]  # the genome's name for each annotated sequence that it calls otherwise


def read_reference(fasta: Path, gtf: Path, folder: Path) -> Reference:
    """The packed genome is kept in `folder`."""
    exons = read_exons(gtf)
    contigs, genome = pack_genome(read_fasta(fasta), fasta, folder / _GENOME), _map_genome(folder)
    renamed = reconcile_names(exons["contig"].unique(maintain_order=True), contigs.names)
    exons = exons.with_columns(pl.col("contig").replace(renamed))
    features = list_features(exons, contigs, gtf)
    models = Models(*(frozen(np.ascontiguousarray(array)) for array in build_models(exons, features, contigs, gtf)))
    check_splice_sites(genome, models, fasta, gtf)
    return Reference(contigs, genome, features, models, renamed)


def write_index(fasta: Path, gtf: Path, folder: Path) -> Index:
    contigs, genome, features, models, renamed = read_reference(fasta, gtf, folder)
    for name, array in (models._asdict() | build_seeds(genome, models)._asdict()).items():
        np.save(folder / f"{name}.npy", array)
    for name, table in features._asdict().items():
        table.write_parquet(folder / f"{name}.parquet")
    write_as_gtf(gtf, folder / ANNOTATION, renamed)
    lengths = dict(zip(contigs.names, contigs.lengths.tolist(), strict=True))
    sources = {"fasta": fingerprint(fasta), "gtf": fingerprint(gtf)}
    (folder / MANIFEST).write_text(
        json.dumps({"format": INDEX_FORMAT, **sources, "renamed": renamed, "contigs": lengths})
    )
    return Index(folder)
