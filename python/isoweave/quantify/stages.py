"""The stage from a sample's options to its counts."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.sparse import csr_array

from isoweave.catalogue.classes import Class
from isoweave.catalogue.folder import Catalogue
from isoweave.demux.library import read_library
from isoweave.errors import EmptySample, reconcile
from isoweave.fates import Fate
from isoweave.graphs import joined_by_rows
from isoweave.quantify.counting import Counts, count_molecules
from isoweave.quantify.em import posteriors, solve_long
from isoweave.quantify.hybrid import long_weights
from isoweave.quantify.joint import Reads, Solver, join_reads, load_reads, long_reads, save_reads
from isoweave.quantify.neighbours import group_cells
from isoweave.quantify.shown import list_shown
from isoweave.quantify.targets import count_targets
from isoweave.quantify.weights import Shard, by_target, open_shard, sample_of, weigh_options
from isoweave.ragged import Ragged, run_offsets
from isoweave.tables import column, files_in, gather, notes, numbered, read_table, with_columns, write_table
from isoweave.threads import in_threads

_PROFILE_MOLECULES = 8000  # whose ends are kept, for simulations to imitate
_FAINT = 1e-3  # a posterior that is left out when cells are compared
_POOLED_WEIGHT = 20.0  # molecules for each community, with which the whole sample's shares enter a group's


def _pool(
    shards: list[Shard], is_cell: np.ndarray, catalogue: Catalogue, short: Path | None, choice: str, threads: int
) -> tuple[np.ndarray, Reads, dict[str, Any]]:
    """Each target's abundance by all that the cells and any short reads show; that problem, and the facts about it."""
    reads = long_reads((shard.rows().take(np.flatnonzero(is_cell[shard.droplets])) for shard in shards), threads)
    facts: dict[str, Any] = {}
    if short:
        fragments, facts = load_reads(short)
        reads = join_reads(
            reads, fragments, catalogue.plain_exposure(facts["short_reads"]["mean_length"]), catalogue.features
        )
    solver = Solver(reads, catalogue.features)
    chosen = long_weights(solver, choice)
    abundance = by_target(solver.targets, solver.best(solver.weighted(chosen)), count_targets(catalogue.features))
    return abundance, reads, facts | {"long_weights": chosen.tolist()}


def _group_droplets(
    shards: list[Shard], abundance: np.ndarray, is_cell: np.ndarray, genes: int, threads: int
) -> np.ndarray:
    """Similar cells are a group. Empty droplets are group 0."""
    cells = np.cumsum(is_cell) - 1

    def count(shard: Shard) -> tuple[np.ndarray, ...]:
        options = read_table(shard.path)
        droplet, gene, pooled = column(options, "droplet"), column(options, "gene"), shard.posteriors(abundance)
        own = is_cell[droplet] & (pooled >= _FAINT)
        keys, which = np.unique(cells[droplet[own]] * genes + gene[own], return_inverse=True)
        return np.bincount(which, pooled[own]), *(side.astype(np.int32) for side in np.divmod(keys, genes))

    counts, *places = map(np.concatenate, zip(*in_threads(count, shards, threads), strict=True))
    groups = np.zeros(len(is_cell), np.int32)
    groups[is_cell] = 1 + group_cells(csr_array((counts, places), (is_cell.sum(), genes)))
    return groups


def _in_groups(shard: Shard, groups: np.ndarray, count: int) -> Shard:
    """With `count` targets of its own for each group."""
    values = np.repeat(groups[shard.droplets], shard.targets.lengths()) * count + shard.targets.values
    return shard._replace(targets=Ragged(values, shard.targets.offsets))


def _within_groups(shards: list[Shard], abundance: np.ndarray, groups: np.ndarray, threads: int) -> np.ndarray:
    """Each target's abundance in each group."""
    count = len(abundance)
    problem, grouped = long_reads((_in_groups(shard, groups, count).rows() for shard in shards), threads)
    targets = Ragged(grouped[problem.options.values] % count, problem.options.offsets)
    molecules = posteriors(targets, problem.likelihoods, abundance) * np.repeat(problem.counts, targets.lengths())
    molecules, community = np.bincount(targets.values, molecules, count), joined_by_rows(targets, count)
    prior = _POOLED_WEIGHT * molecules / np.maximum(np.bincount(community, molecules), 1e-30)[community]
    return by_target(grouped, solve_long(problem, prior[grouped % count]), (groups.max() + 1) * count)


def _verdicts(places: pa.Table, options: pa.Table, counts: Counts, is_cell: np.ndarray) -> pa.Table:
    """A row for each molecule of a shard: the place chosen for it, and what it was counted as."""
    offsets = run_offsets(column(places, "molecule"))
    place, chosen = offsets[:-1].copy(), options.take(counts.chosen)
    genic = column(chosen, "molecule")
    place[genic] = column(chosen, "place")
    droplet = column(places, "droplet")[place]
    fate = np.where(column(places, "class")[place] == Class.ANTISENSE, Fate.ANTISENSE, Fate.INTERGENIC).astype(np.uint8)
    fate[genic] = np.where(is_cell[droplet[genic]], Fate.COUNTED, Fate.EMPTY_DROPLET)
    gene, kind, fitted = (
        np.full(len(place), -1, np.int32),
        np.full(len(place), -1, np.int8),
        np.zeros(len(place), np.int64),
    )
    gene[genic], kind[genic], fitted[genic] = (
        column(chosen, "gene"),
        column(chosen, "kind"),
        counts.transcripts.lengths(),
    )
    table = {"place": place, "droplet": droplet, "fate": fate, "gene": gene, "kind": kind}
    table |= {name: places[name].take(place) for name in ("umi", "reads", "corrected", "class", "events")}
    return pa.table(table | {"transcripts": Ragged.from_lengths(counts.transcripts.values, fitted).to_list()})


def _totals(table: pa.Table, is_cell: np.ndarray, size: int) -> pl.DataFrame:
    """Over the cells, for each of `size` features."""
    own = table.filter(is_cell[column(table, "droplet")])
    sums = {name: np.bincount(own.column(1), own[name], size) for name in own.column_names[2:]}
    return pl.DataFrame(sums).cast({name: pl.Int64 for name in sums if name != "count"})


def quantify(
    places: Path,
    options: Path,
    catalogue: Path,
    library: Path,
    droplets: Path,
    hybrid_weights: str,
    out: Path,
    short: Path | None = None,
    threads: int = 1,
) -> None:
    """Count a sample's molecules, with the help of any `short` reads.

    Writes a table for each shard to `verdicts`, `genes`, `isoforms` and, of cells, `shown` in `out`; and to `pooled`
    what is said of the sample as a whole.
    """
    listed, own, sample = read_table(droplets), Catalogue(catalogue), read_library(library).sample
    shards = [open_shard(path, own.features) for path in files_in(options)]
    reconcile("Shards", planned=notes(listed)["shards"], matched=len(shards), placed=len(files_in(places)))
    is_cell, bulk = column(listed, "is_cell"), notes(listed)["method"] == "bulk"
    if not any(is_cell[shard.droplets].any() for shard in shards):
        raise EmptySample(
            f"Sample {sample}: no read aligns to a gene. "
            "Check that the genome and annotation are those of the sample's species."
        )
    weigh_options(shards, own.features, threads)
    pooled, reads, facts = _pool(shards, is_cell, own, short, hybrid_weights, threads)
    save_reads(out / "pooled", reads, sample=sample, as_counted=not (bulk and short), **facts)
    groups, abundance = np.zeros(len(is_cell), np.int32), pooled
    if not bulk:
        groups = _group_droplets(shards, pooled, is_cell, len(own.features.genes), threads)
        abundance = _within_groups(shards, pooled, groups, threads)

    def count(number: int) -> pa.Table:
        """Returns a sample of the shard's ends."""
        shard = shards[number]
        table, placed = read_table(shard.path), read_table(numbered(places, number))
        posterior = _in_groups(shard, groups, len(pooled)).posteriors(abundance)
        counts = count_molecules(table, posterior, is_cell)
        verdicts = _verdicts(placed, table, counts, is_cell)
        for name, found in ("verdicts", verdicts), ("genes", counts.genes), ("isoforms", counts.isoforms):
            write_table(numbered(out / name, number), found)
        if not bulk:
            shown = list_shown(placed, table, shard.weights, shard.posteriors(pooled), is_cell)
            write_table(numbered(out / "shown", number), shown, sample=sample)
        return sample_of(with_columns(table, posterior=posterior), _PROFILE_MOLECULES, shards)

    ends = list(in_threads(count, range(len(shards)), threads))
    for name, features in zip(("gene", "isoform"), own.features, strict=True):
        _totals(gather(files_in(out / f"{name}s")), is_cell, len(features)).write_parquet(
            out / "pooled" / f"{name}_totals.parquet"
        )
    write_table(out / "pooled" / "ends.arrow", pa.concat_tables(ends).combine_chunks())
