"""A simulated single-cell library: reads, their reference, and the truth about both."""

import tempfile
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from xopen import xopen

from isoweave.demux.layout import Layout, preset
from isoweave.dna import CALL_LETTERS, spell, to_words
from isoweave.errors import InputError
from isoweave.formats.barcodes import BARCODE_SUFFIX
from isoweave.ragged import Ragged
from isoweave.reference.index import read_reference
from isoweave.reference.models import Models
from isoweave.simulate.amplicons import amplicon, either_strand, without_barcode
from isoweave.simulate.molecules import SHORTEST_TRANSCRIPT, Molecules, capture, cdna_of, transcript_lengths
from isoweave.simulate.reference import write_reference
from isoweave.simulate.sequencer import sequence

_COPIES = 2.2  # reads of a molecule, on average
_TSO_TSO, _CONCATEMERS, _CHIMERAS, _BROKEN = 0.08, 0.025, 0.008, 0.06  # shares of reads
_BATCH = 2000  # reads


class Recipe(NamedTuple):
    kit: str = "10x-3p-v3"
    reads: int = 20_000
    cells: int = 40
    genes: int = 60
    error_rate: float = 0.02
    seed: int = 1


class _Tube(NamedTuple):
    layout: Layout
    genome: np.ndarray
    models: Models
    molecules: Molecules
    barcodes: np.ndarray  # codes, for each droplet
    umis: np.ndarray  # and for each molecule

    def cdna(self, molecule: int) -> np.ndarray:
        return cdna_of(self.molecules, molecule, self.genome, self.models)


def _copy(tube: _Tube, molecule: int, rng: np.random.Generator) -> np.ndarray:
    """A PCR copy. In a chimera, the half far from the barcode is another molecule's."""
    cdna = tube.cdna(molecule)
    if rng.random() < _CHIMERAS:
        other, half = tube.cdna(int(rng.integers(len(tube.umis)))), len(cdna) // 2
        cdna = np.concatenate([cdna[:half], other] if tube.layout.sense else [other, cdna[half:]])
    return amplicon(tube.layout, tube.barcodes[tube.molecules.droplet[molecule]], tube.umis[molecule], cdna)


def _strands(tube: _Tube, rng: np.random.Generator) -> Iterator[tuple[np.ndarray, list[int]]]:
    """What enters each pore, and the molecules whose barcodes are in it."""
    copies = iter(rng.permutation(np.repeat(np.arange(len(tube.umis)), rng.geometric(1 / _COPIES, len(tube.umis)))))
    for molecule in copies:
        ligated = rng.integers(4, size=rng.integers(20, 45), dtype=np.uint8)  # stands for the sequencing adapter
        if rng.random() < _TSO_TSO:
            yield np.concatenate([ligated, without_barcode(tube.layout, tube.cdna(molecule))]), []
        first, members = _copy(tube, molecule, rng), [molecule]
        if rng.random() < _BROKEN:  # read from the barcode's end, and given up within the cDNA
            yield np.concatenate([ligated, first[: rng.integers(min(200, len(first) - 1), len(first))]]), members
            continue
        members += islice(copies, int(rng.random() < _CONCATEMERS))
        inserts = [first, *(_copy(tube, other, rng) for other in members[1:])]
        yield np.concatenate([ligated, *(either_strand(insert, rng) for insert in inserts), ligated[:12]]), members


def _write_reads(path: Path, tube: _Tube, error_rate: float, rng: np.random.Generator) -> pl.DataFrame:
    """Returns the read and molecule of each barcoded cDNA."""
    strands, names, molecules, number = _strands(tube, rng), [], [], 0
    with xopen(path, "wb", threads=0) as fastq:
        while batch := list(islice(strands, _BATCH)):
            lengths = np.array([len(codes) for codes, _ in batch])
            reads = sequence(
                Ragged.from_lengths(np.concatenate([codes for codes, _ in batch]), lengths), error_rate, rng
            )
            for row, (_, members) in enumerate(batch):
                calls, number = reads.row(row), number + 1
                fastq.write(
                    b"@read%d\n%s\n+\n%s\n" % (number, CALL_LETTERS[calls].tobytes(), (33 + (calls >> 2)).tobytes())
                )
                names += [number] * len(members)
                molecules += members
    return pl.DataFrame({"read": names, "molecule": molecules}).with_columns(read=pl.format("read{}", "read"))


def simulate_library(outdir: Path, recipe: Recipe, fasta: Path | None = None, gtf: Path | None = None) -> None:
    """Write `reads.fastq.gz` and `truth/`; and, unless they are given, `genome.fa` and `genes.gtf`."""
    layout, rng = preset(recipe.kit), np.random.default_rng(recipe.seed)
    if not layout.barcode_length:
        raise InputError(f"Kit {layout.name} has no barcodes. Choose a single-cell or spatial kit to simulate.")
    if bool(fasta) != bool(gtf):
        raise InputError("Give both --fasta and --gtf, or neither for a made-up genome.")
    (outdir / "truth").mkdir(parents=True, exist_ok=True)
    if not (fasta and gtf):
        fasta, gtf = outdir / "genome.fa", outdir / "genes.gtf"
        if (fasta.exists() or gtf.exists()) and not (outdir / "truth" / "cells.tsv").exists():
            raise InputError(f"{outdir} has a genome.fa or genes.gtf that would be overwritten. Choose another folder.")
        write_reference(fasta, gtf, recipe.genes, rng)
    with tempfile.TemporaryDirectory(dir=outdir) as scratch:
        _, genome, (genes, transcripts), models, _ = read_reference(fasta, gtf, Path(scratch))
        if transcript_lengths(models).max() < SHORTEST_TRANSCRIPT:
            raise InputError(
                f"{gtf} has no transcript of {SHORTEST_TRANSCRIPT} bases or more. Give a fuller annotation."
            )
        count = max(1, round(recipe.reads / _COPIES / (1 + _TSO_TSO - _CONCATEMERS)))
        molecules, types = capture(genome, models, recipe.cells, count, rng)
        droplets = max(recipe.cells, molecules.droplet.max() + 1)
        barcodes = rng.integers(4, size=(droplets, layout.barcode_length), dtype=np.uint8)
        umis = rng.integers(4, size=(count, layout.umi_length), dtype=np.uint8)
        tube = _Tube(layout, genome, models, molecules, barcodes, umis)
        reads = _write_reads(outdir / "reads.fastq.gz", tube, recipe.error_rate, rng)
    names = pl.Series(spell(to_words(barcodes), layout.barcode_length, BARCODE_SUFFIX))
    sources = transcripts[models.transcript[molecules.model]]
    truth = sources.select(
        barcode=names[molecules.droplet],
        umi=pl.Series(spell(to_words(umis), layout.umi_length)),
        gene_id=genes["gene_id"][sources["gene"]],
        transcript_id=pl.when(pl.Series(molecules.mature)).then("transcript_id"),
    )
    tables = {
        "reads": reads.select("read").hstack(truth[reads["molecule"]]),
        "molecules": truth,
        "cells": pl.DataFrame({"barcode": names[: recipe.cells], "cell_type": types + 1}),
    }
    for name, table in tables.items():
        table.write_csv(outdir / "truth" / f"{name}.tsv", separator="\t")
