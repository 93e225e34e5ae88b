"""The stage that looks at one block of the genome through the summaries of all samples."""

from collections import Counter
from itertools import compress
from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa

from isoweave.catalogue.classes import Class, classify
from isoweave.catalogue.junctions import Junctions, find_shadows, judge_junctions
from isoweave.catalogue.spliced import Isoform, find_spliced
from isoweave.catalogue.unspliced import find_unspliced
from isoweave.molecules.misalignment import MEANT, SEEN, Corrections, find_corrections
from isoweave.ragged import Ragged
from isoweave.reference.blocks import near
from isoweave.reference.genome import Contigs
from isoweave.reference.index import Index
from isoweave.reference.models import exons_of
from isoweave.reference.sites import poly_a_at, signals_before
from isoweave.tables import between, notes, numbered_folder, read_table, write_table

ISOFORMS = pa.schema(
    zip(Isoform._fields, [pa.large_list(pa.int64()), pa.int64(), pa.int64(), pa.bool_(), pa.bool_()], strict=True)
)
_AT_SITE = 30  # bases from an annotated poly(A) site
_SHARDS_AT_ONCE = 256


def _stretch(contigs: Contigs, block: int, blocks: int) -> tuple[int, int]:
    """A block is whole strands of contigs, so no molecule is in two."""
    edges = np.sort(
        np.concatenate([contigs.starts, contigs.mirror - contigs.starts - contigs.lengths, [contigs.mirror]])
    )
    low, high = edges[edges.searchsorted(np.array([block, block + 1]) * contigs.mirror // blocks)].tolist()
    return low, high


def _gather(shards: list[Path], name: str, key: str, low: int, high: int, *counts: str) -> pl.DataFrame:
    """Summed as they come, since most rows recur."""
    total: list[pl.DataFrame] = []
    for first in range(0, len(shards), _SHARDS_AT_ONCE):
        tables = (read_table(shard / f"{name}.arrow") for shard in shards[first : first + _SHARDS_AT_ONCE])
        more = pl.concat([*total, pl.DataFrame(pa.concat_tables(between(table, key, low, high) for table in tables))])
        total = [more.group_by(pl.exclude(counts)).sum()]
    return total[0]


def are_new(blocks: Ragged, index: Index) -> tuple[np.ndarray, np.ndarray]:
    """Whether each could be a new isoform; and whether it is so only because an end lies well into an intron."""
    classes, events, _ = classify(blocks, np.zeros((len(blocks.offsets) - 1, 2), bool), index)
    piece = classes == Class.INCOMPLETE_SPLICE_MATCH
    return np.where(piece, events > 0, classes != Class.FULL_SPLICE_MATCH), piece


def _describe(structures: pl.DataFrame, corrections: Corrections, index: Index) -> pl.DataFrame:
    """Corrected, and without those that the annotation then explains. A 3' end on As of the genome counts as not seen,
    unless it is annotated or has a poly(A) signal."""
    blocks = Ragged.from_arrow(structures["blocks"].to_arrow())
    blocks, _ = corrections.apply(blocks, structures["trusted"].to_numpy(writable=True))
    ends = blocks.lasts()
    annotated = near(exons_of(index.models).lasts(), ends, _AT_SITE)
    primed = (
        poly_a_at(ends, index.genome)[0] & ~annotated & ~(signals_before(ends, index.genome) & (blocks.lengths() > 2))
    )
    new, known = are_new(blocks, index)
    facts = {"blocks": pl.Series(blocks.to_list()), "end": pl.Series(ends), "known": pl.Series(known)}
    return structures.with_columns(pl.col("end_seen") & pl.Series(~primed), **facts).filter(new)


def _find_isoforms(
    structures: pl.DataFrame, chains: pl.DataFrame, junctions: Junctions, hazard: float, index: Index
) -> list[Isoform]:
    has_introns = pl.col("blocks").list.len() > 2
    found = find_spliced(
        structures.filter(has_introns), junctions.real, find_shadows(chains, junctions), index.models, hazard
    )
    exons = Ragged.from_lists([isoform.exons for isoform in found])
    found = list(compress(found, are_new(exons, index)[0]))
    genes = np.concatenate([index.models.loci.reshape(-1, 2), np.column_stack([exons.firsts(), exons.lasts()])])
    return sorted(found + find_unspliced(structures.filter(~has_introns), genes, index.genome))


def _write(folder: Path, found: list[Isoform], corrections: Corrections) -> None:
    write_table(folder / "isoforms.arrow", pa.Table.from_pylist([isoform._asdict() for isoform in found], ISOFORMS))
    for name, runs in corrections._asdict().items():
        write_table(folder / f"{name}.arrow", pa.table(list(runs.T), SEEN + MEANT))


def discover(
    evidence: Path, block: int, blocks: int, index: Path, junction_tolerance: int, new: bool, out: Path
) -> None:
    """Find the misaligned junctions of one block of the genome and, with `new`, its new isoforms.

    `evidence` has, two folders down, that of every shard. Writes a numbered folder in `out`.
    """
    reference, shards = Index(index), sorted(evidence.glob("*/*"))
    if not shards:  # no sample has long reads
        _write(numbered_folder(out, block), [], Corrections(*np.empty((2, 0, len(SEEN + MEANT)), np.int64)))
        return
    stretch, totals = _stretch(reference.contigs, block, blocks), Counter[str]()
    for shard in shards:
        totals.update(notes(read_table(shard / "junctions.arrow"))["totals"])
    slips = find_corrections(_gather(shards, "attributions", SEEN[0], *stretch, "reads"))
    junctions = judge_junctions(
        _gather(shards, "junctions", "donor", *stretch, "molecules", "clean"),
        reference.introns[slice(*reference.sites[0].searchsorted(stretch))],
        (totals["clean"] + 1) / (totals["introns"] + 2),
        junction_tolerance,
        reference.genome,
    )
    corrections = Corrections(slips.to_numpy(order="c", writable=True), np.insert(junctions.snaps, [2, 2, 4, 4], 0, 1))
    found = []
    if new:
        structures = _describe(_gather(shards, "structures", "start", *stretch, "molecules"), corrections, reference)
        chains = _gather(shards, "chains", "donor", *stretch, "molecules", "first", "last")
        hazard = (totals["molecules"] + 1) / (totals["bases"] + 1000)
        found = _find_isoforms(structures, chains, junctions, hazard, reference)
    _write(numbered_folder(out, block), found, corrections)
