"""The index folder: what isoweave works out once from a genome and its annotation. Workers map its arrays."""

from functools import cached_property, lru_cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.formats.annotation import read_exons, write_as_gtf
from isoweave.formats.fasta import read_fasta
from isoweave.ragged import frozen
from isoweave.reference.agreement import check_splice_sites, reconcile_names
from isoweave.reference.blocks import introns_of
from isoweave.reference.genome import Contigs, lay_out, pack_genome
from isoweave.reference.manifest import ANNOTATION, MANIFEST, fingerprint, read_manifest, write_manifest
from isoweave.reference.models import Features, Models, build_models, exons_of, list_features
from isoweave.reference.seeds import Seeds, build_seeds

_GENOME = "genome.bin"


def save(folder: Path, *groups: NamedTuple) -> None:
    """A file for each of their arrays and tables."""
    for name, value in (field for group in groups for field in group._asdict().items()):
        if isinstance(value, pl.DataFrame):
            value.write_parquet(folder / f"{name}.parquet")
        else:
            np.save(folder / f"{name}.npy", value)


def map_arrays(folder: Path, names: tuple[str, ...]) -> list[np.ndarray]:
    return [frozen(np.load(folder / f"{name}.npy", mmap_mode="r")) for name in names]


def load_tables(folder: Path, names: tuple[str, ...]) -> list[pl.DataFrame]:
    return [pl.read_parquet(folder / f"{name}.parquet", glob=False) for name in names]


def map_models(folder: Path) -> Models:
    return Models(*map_arrays(folder, Models._fields))


def load_features(folder: Path) -> Features:
    return Features(*load_tables(folder, Features._fields))


def read_contigs(folder: Path) -> Contigs:
    """Of an index, of which only the manifest need be there."""
    lengths = read_manifest(folder)["contigs"]
    return lay_out(list(lengths), list(lengths.values()))


class Index:
    def __init__(self, folder: Path):
        self.folder = folder
        manifest = read_manifest(folder)
        self._made = (folder / MANIFEST).stat().st_mtime_ns
        self.contigs = read_contigs(folder)
        self.renamed: dict[str, str] = manifest["renamed"]
        self.genome = _map_genome(folder)
        self.models = map_models(folder)
        self.seeds = Seeds(*map_arrays(folder, Seeds._fields))

    @cached_property
    def features(self) -> Features:
        return load_features(self.folder)

    @cached_property
    def introns(self) -> np.ndarray:
        """Each annotated donor and acceptor pair once, in order."""
        return _splicing(self.folder, self._made)[0]

    @cached_property
    def sites(self) -> tuple[np.ndarray, np.ndarray]:
        """The annotated donors, and acceptors, in order."""
        return _splicing(self.folder, self._made)[1]


@lru_cache(maxsize=1)
def _splicing(folder: Path, _made: int) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
    """Worked out once in a worker, for all its tasks."""
    table = pl.DataFrame(introns_of(exons_of(map_models(folder))), orient="row").unique()
    introns = table.sort(pl.all()).to_numpy(order="c", writable=True)
    return introns, (introns[:, 0].copy(), np.sort(introns[:, 1]))


def _map_genome(folder: Path) -> np.ndarray:
    return frozen(np.memmap(folder / _GENOME, np.uint8, "r"))


def map_genome(folder: Path) -> np.ndarray | None:
    """An outline of an index may have none."""
    return _map_genome(folder) if (folder / _GENOME).exists() else None


class Reference(NamedTuple):
    contigs: Contigs
    genome: np.ndarray
    features: Features
    models: Models
    renamed: dict[str, str]  # the genome's name for each annotated sequence that it calls otherwise


def annotate(exons: pl.DataFrame, contigs: Contigs, gtf: Path | None) -> tuple[Features, Models, dict[str, str]]:
    """Put an annotation on these sequences: the last fields of a `Reference`."""
    renamed = reconcile_names(exons["contig"].unique(maintain_order=True), contigs.names)
    exons = exons.with_columns(pl.col("contig").replace(renamed))
    features = list_features(exons, contigs, gtf)
    return features, build_models(exons, features, contigs, gtf), renamed


def read_reference(fasta: Path, gtf: Path | None, folder: Path) -> Reference:
    """The packed genome is kept in `folder`."""
    exons = read_exons(gtf)
    contigs, genome = pack_genome(read_fasta(fasta), fasta, folder / _GENOME), _map_genome(folder)
    features, models, renamed = annotate(exons, contigs, gtf)
    check_splice_sites(genome, models, fasta, gtf)
    return Reference(contigs, genome, features, models, renamed)


def write_index(fasta: Path, gtf: Path | None, folder: Path) -> Index:
    contigs, genome, features, models, renamed = read_reference(fasta, gtf, folder)
    save(folder, models, build_seeds(genome, models.body_exons, models.loci), features)
    (folder / ANNOTATION).touch()
    if gtf:
        write_as_gtf(gtf, folder / ANNOTATION, renamed)
    write_manifest(folder, contigs.by_name(), fasta=fingerprint(fasta), gtf=gtf and fingerprint(gtf), renamed=renamed)
    return Index(folder)
