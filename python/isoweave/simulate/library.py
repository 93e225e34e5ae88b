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
from isoweave.ragged import Ragged, stacked
from isoweave.reference.blocks import lengths_of
from isoweave.reference.index import read_reference
from isoweave.reference.models import exons_of
from isoweave.simulate.amplicons import amplicon, either_strand, without_barcode
from isoweave.simulate.molecules import SHORTEST_TRANSCRIPT, Molecules, capture, cdna_of
from isoweave.simulate.novelty import choose_fusions, choose_hidden, write_annotation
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
    hide: float = 0.4
    fusions: int = 4
    seed: int = 1


class _Tube(NamedTuple):
    layout: Layout
    genome: np.ndarray
    exons: Ragged
    molecules: Molecules
    barcodes: np.ndarray  # codes, for each droplet
    umis: np.ndarray  # and for each molecule

    def cdna(self, molecule: int) -> np.ndarray:
        return cdna_of(self.molecules, molecule, self.genome, self.exons)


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
    """Write `reads.fastq.gz`, `genes.gtf` and `truth/`; and, unless it is given, `genome.fa`."""
    layout, rng = preset(recipe.kit), np.random.default_rng(recipe.seed)
    if not layout.barcode_length:
        raise InputError(f"Kit {layout.name} has no barcodes. Choose a single-cell or spatial kit to simulate.")
    if bool(fasta) != bool(gtf):
        raise InputError("Give both --fasta and --gtf, or neither for a made-up genome.")
    ours = (outdir / "truth" / "cells.tsv").exists()
    for path in [outdir / "genes.gtf"] + [outdir / "genome.fa"] * (not fasta):
        if path.exists() and (not ours or (gtf and path.samefile(gtf))):
            raise InputError(f"{outdir} has a {path.name} that would be overwritten. Choose another folder.")
    (outdir / "truth").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=outdir) as scratch:
        if not (fasta and gtf):
            fasta, gtf = outdir / "genome.fa", Path(scratch, "genes.gtf")
            write_reference(fasta, gtf, recipe.genes, rng)
        _, genome, (genes, transcripts), models, _ = reference = read_reference(fasta, gtf, Path(scratch))
        if lengths_of(exons_of(models)).max() < SHORTEST_TRANSCRIPT:
            raise InputError(
                f"{gtf} has no transcript of {SHORTEST_TRANSCRIPT} bases or more. Give a fuller annotation."
            )
        count = max(1, round(recipe.reads / _COPIES / (1 + _TSO_TSO - _CONCATEMERS)))
        write_annotation(gtf, reference, choose_hidden(models, recipe.hide, rng), outdir)
        fused, fusions = choose_fusions(reference, recipe.fusions, rng)
        exons = stacked(exons_of(models), Ragged.from_lists(fused))
        molecules, types = capture(genome, models, exons, recipe.cells, count, rng)
        droplets = max(recipe.cells, molecules.droplet.max() + 1)
        barcodes = rng.integers(4, size=(droplets, layout.barcode_length), dtype=np.uint8)
        umis = rng.integers(4, size=(count, layout.umi_length), dtype=np.uint8)
        tube = _Tube(layout, genome, exons, molecules, barcodes, umis)
        reads = _write_reads(outdir / "reads.fastq.gz", tube, recipe.error_rate, rng)
    names = pl.Series(spell(to_words(barcodes), layout.barcode_length, BARCODE_SUFFIX))
    sources = transcripts.select("transcript_id", gene_id=genes["gene_id"][transcripts["gene"]])[models.transcript]
    pairs = pl.format("{}::{}", "left_gene", "right_gene")
    truth = pl.concat([sources, fusions.select(transcript_id=pairs, gene_id=pairs)])[molecules.model].select(
        barcode=names[molecules.droplet],
        umi=pl.Series(spell(to_words(umis), layout.umi_length)),
        gene_id="gene_id",
        transcript_id=pl.when(pl.Series(molecules.mature)).then("transcript_id"),
    )
    tables = {
        "reads": reads.select("read").hstack(truth[reads["molecule"]]),
        "molecules": truth,
        "fusions": fusions,
        "cells": pl.DataFrame({"barcode": names[: recipe.cells], "cell_type": types + 1}),
    }
    for name, table in tables.items():
        table.write_csv(outdir / "truth" / f"{name}.tsv", separator="\t")
