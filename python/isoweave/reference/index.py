"""The index folder: what isoweave works out once from a genome and its annotation. Workers map its arrays."""

import json
import shutil
from functools import cached_property
from pathlib import Path

import numpy as np
import polars as pl
from xopen import xopen

from isoweave.formats.fasta import read_fasta
from isoweave.formats.gtf import read_exons
from isoweave.ragged import frozen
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


def read_reference(fasta: Path, gtf: Path, folder: Path) -> tuple[Contigs, np.ndarray, Features, Models]:
    """The packed genome is kept in `folder`."""
    exons = read_exons(gtf)
    contigs = pack_genome(read_fasta(fasta), fasta, folder / _GENOME)
    features = list_features(exons, contigs, gtf)
    models = build_models(exons, features, contigs, gtf)
    return contigs, _map_genome(folder), features, Models(*(frozen(np.ascontiguousarray(array)) for array in models))


def write_index(fasta: Path, gtf: Path, folder: Path) -> Index:
    contigs, genome, features, models = read_reference(fasta, gtf, folder)
    for name, array in (models._asdict() | build_seeds(genome, models)._asdict()).items():
        np.save(folder / f"{name}.npy", array)
    for name, table in features._asdict().items():
        table.write_parquet(folder / f"{name}.parquet")
    with xopen(gtf, "rt", encoding="utf-8-sig", threads=0) as given, xopen(folder / ANNOTATION, "wt") as kept:
        shutil.copyfileobj(given, kept)
    lengths = dict(zip(contigs.names, contigs.lengths.tolist(), strict=True))
    manifest = {"format": INDEX_FORMAT, "fasta": fingerprint(fasta), "gtf": fingerprint(gtf), "contigs": lengths}
    (folder / MANIFEST).write_text(json.dumps(manifest))
    return Index(folder)
