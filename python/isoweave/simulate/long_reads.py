"""From molecules to long reads, with the artefacts of PCR, ligation and the pore."""

from collections.abc import Iterator
from itertools import batched, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from xopen import xopen

from isoweave.demux.layout import Layout, array_adapters, arrays
from isoweave.dna import encode
from isoweave.ragged import Ragged
from isoweave.simulate.amplicons import amplicon, either_strand, without_barcode
from isoweave.simulate.molecules import Molecules, Rnas, cdna_of
from isoweave.simulate.sequencer import Errors, sequence, write_records

_COPIES = 2.2  # reads of a molecule that has a UMI, on average
_TSO_TSO, _CONCATEMERS, _CHIMERAS, _BROKEN = 0.08, 0.025, 0.008, 0.06  # shares of reads
_BATCH = 2000  # reads
_TAIL = encode("A" * 20)  # what is read of it in direct RNA

Strand = tuple[np.ndarray, list[int]]  # what is sequenced, and the molecules that it shows


class Tube(NamedTuple):
    layout: Layout
    rnas: Rnas
    molecules: Molecules
    barcodes: np.ndarray  # codes, for each droplet
    umis: np.ndarray  # and for each molecule

    def cdna(self, molecule: int) -> np.ndarray:
        return cdna_of(self.molecules, molecule, self.rnas)


def molecules_for(reads: int, layout: Layout) -> int:
    """Those that give about so many cDNAs."""
    return max(
        1,
        round(
            reads / (_COPIES if layout.umi_length else 1) / (1 + _TSO_TSO * (layout.barcode_length > 0) - _CONCATEMERS)
        ),
    )


def _copy(tube: Tube, molecule: int, rng: np.random.Generator) -> np.ndarray:
    """A PCR copy. In a chimera, the half far from the barcode is another molecule's."""
    cdna = tube.cdna(molecule)
    if rng.random() < _CHIMERAS:
        other, half = tube.cdna(int(rng.integers(len(tube.umis)))), len(cdna) // 2
        cdna = np.concatenate([cdna[:half], other] if tube.layout.sense else [other, cdna[half:]])
    return amplicon(tube.layout, tube.barcodes[tube.molecules.droplet[molecule]], tube.umis[molecule], cdna)


def _in_pores(tube: Tube, copies: Iterator[int], rng: np.random.Generator) -> Iterator[Strand]:
    for molecule in copies:
        ligated = rng.integers(4, size=rng.integers(20, 45), dtype=np.uint8)  # stands for the sequencing adapter
        if tube.layout.barcode_length and rng.random() < _TSO_TSO:
            yield np.concatenate([ligated, without_barcode(tube.layout, tube.cdna(molecule))]), []
        first, members = _copy(tube, molecule, rng), [molecule]
        if rng.random() < _BROKEN:  # read from the barcode's end, and given up within the cDNA
            yield np.concatenate([ligated, first[: rng.integers(min(200, len(first) - 1), len(first))]]), members
            continue
        members += islice(copies, int(rng.random() < _CONCATEMERS))
        inserts = [first, *(_copy(tube, other, rng) for other in members[1:])]
        yield np.concatenate([ligated, *(either_strand(insert, rng) for insert in inserts), ligated[:12]]), members


def _in_arrays(tube: Tube, copies: Iterator[int], array: str, rng: np.random.Generator) -> Iterator[Strand]:
    adapters = [encode(array_adapters()[name]) for name in arrays()[array]]
    while members := list(islice(copies, len(adapters) - 1)):
        pieces = [
            piece for adapter, own in zip(adapters, members, strict=False) for piece in (adapter, _copy(tube, own, rng))
        ]
        yield either_strand(np.concatenate([*pieces, adapters[len(members)]]), rng), members


def _bare(tube: Tube, copies: Iterator[int], rng: np.random.Generator) -> Iterator[Strand]:
    for molecule in copies:
        rna = np.append(tube.cdna(molecule), _TAIL)
        yield rna if tube.layout.sense else either_strand(rna, rng), [molecule]


def write_long_reads(
    path: Path, tube: Tube, array: str | None, errors: Errors, rng: np.random.Generator
) -> pl.DataFrame:
    """Returns the read and molecule of each cDNA that has a barcode, or needs none."""
    times = rng.geometric(1 / _COPIES if tube.layout.umi_length else 1, len(tube.umis))
    copies = iter(rng.permutation(np.repeat(np.arange(len(tube.umis)), times)))
    strands = (
        _in_arrays(tube, copies, array, rng) if array else (_bare if tube.layout.bare else _in_pores)(tube, copies, rng)
    )
    names, molecules, done = list[int](), list[int](), 0
    with xopen(path, "wb", threads=0) as fastq:
        for batch in batched(strands, _BATCH, strict=False):
            templates = Ragged.from_lengths(
                np.concatenate([codes for codes, _ in batch]), np.array([len(codes) for codes, _ in batch])
            )
            write_records(fastq, done, sequence(templates, errors, rng))
            for _, members in batch:
                done += 1
                names += [done] * len(members)
                molecules += members
    return pl.DataFrame({"read": names, "molecule": molecules}).with_columns(read=pl.format("read{}", "read"))
