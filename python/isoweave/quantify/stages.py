"""The stage from a sample's options to its counts."""

from itertools import pairwise, starmap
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
from isoweave.quantify.em import Problem, estimate, posteriors
from isoweave.quantify.ends import Ends, learn_ends, likelihoods
from isoweave.quantify.hybrid import long_weights
from isoweave.quantify.joint import Reads, Solver, join_reads, long_reads, read_reads, write_reads
from isoweave.quantify.matching import Kind
from isoweave.quantify.neighbours import group_cells
from isoweave.quantify.piles import pile_factors
from isoweave.quantify.shown import list_shown
from isoweave.quantify.targets import number_targets
from isoweave.ragged import Ragged, expand, run_offsets
from isoweave.reference.models import Features
from isoweave.tables import column, files_in, gather, notes, numbered, read_table, with_columns, write_table

_LEARNING_MOLECULES = 60_000
_PROFILE_MOLECULES = 8000  # whose ends are kept, for simulations to imitate
_POOLED_WEIGHT = 20.0  # molecules for each community, with which the whole sample's shares enter a group's


def _ends(options: pa.Table) -> Ends:
    return Ends(column(options, "kind") == Kind.ISOFORM, *(column(options, name) for name in Ends._fields[1:]))


def _targets(shards: list[pa.Table], features: Features) -> Ragged:
    """Each molecule's."""
    values, lengths = [], []
    for options in shards:
        values.append(
            number_targets(column(options, "kind"), column(options, "gene"), column(options, "transcript"), features)
        )
        lengths.append(np.diff(run_offsets(column(options, "molecule"))))
    return Ragged.from_lengths(np.concatenate(values).astype(np.int64), np.concatenate(lengths))


def _sample(shards: list[pa.Table], molecules: int, of: int) -> list[pa.Table]:
    """About so many, by the low bits of their hash, since the high ones will draw the molecule's gene."""
    return [options.filter(column(options, "chance") * 2**20 % 1 < molecules / of) for options in shards]


def _posteriors(targets: Ragged, weights: np.ndarray, solver: Solver, problem: Problem) -> np.ndarray:
    abundance = np.full(max(targets.values.max(), solver.targets[-1]) + 1, 1e-30)
    abundance[solver.targets] = solver.best(problem)
    return posteriors(targets, weights, abundance)


def _likelihoods(shards: list[pa.Table], targets: Ragged, features: Features) -> np.ndarray:
    sample = _sample(shards, _LEARNING_MOLECULES, len(targets.offsets) - 1)
    model = learn_ends(_ends(pa.concat_tables(sample)), _targets(sample, features))
    weights, five_prime = np.concatenate([likelihoods(_ends(options), model) for options in shards], axis=1)
    solver = Solver(long_reads(targets, weights, np.ones(len(targets.offsets) - 1)), features)
    ends, to_end, kind = (column(pa.concat_tables(shards), name) for name in ("end", "to_end", "kind"))
    five_prime *= kind == Kind.ISOFORM
    return weights * pile_factors(
        targets, five_prime, _posteriors(targets, weights, solver, solver.problem), ends, to_end
    )


def _pool(
    targets: Ragged, weights: np.ndarray, in_cells: np.ndarray, catalogue: Catalogue, short: Path | None, choice: str
) -> tuple[np.ndarray, Reads, dict[str, Any]]:
    """Each option's posterior by all that the cells and any short reads show; that problem, and the facts about it."""
    own = expand(targets.offsets, np.flatnonzero(in_cells))
    reads = long_reads(Ragged(targets.values[own.values], own.offsets), weights[own.values], np.ones(in_cells.sum()))
    facts: dict[str, Any] = {}
    if short:
        fragments, facts = read_reads(short)
        reads = join_reads(
            reads, fragments, catalogue.plain_exposure(facts["short_reads"]["mean_length"]), catalogue.features
        )
    solver = Solver(reads, catalogue.features)
    chosen = long_weights(solver, choice)
    return (
        _posteriors(targets, weights, solver, solver.weighted(chosen)),
        reads,
        facts | {"long_weights": chosen.tolist()},
    )


def _within_groups(
    shards: list[pa.Table], targets: Ragged, weights: np.ndarray, pooled: np.ndarray, is_cell: np.ndarray, genes: int
) -> np.ndarray:
    """The posteriors within each group of similar cells. Empty droplets are a group of their own."""
    count = targets.values.max() + 1
    droplet, gene = (column(pa.concat_tables(shards), name) for name in ("droplet", "gene"))
    expression = csr_array((pooled, (droplet, gene)), (len(is_cell), genes))
    groups = np.zeros(len(is_cell), np.int64)
    groups[is_cell] = 1 + group_cells(expression[np.flatnonzero(is_cell)])
    abundance, community = np.bincount(targets.values, pooled, count), joined_by_rows(targets, count)
    prior = _POOLED_WEIGHT * abundance / np.maximum(np.bincount(community, abundance), 1e-30)[community]
    prior = np.tile(prior, groups.max() + 1)
    return estimate(Ragged(groups[droplet] * count + targets.values, targets.offsets), weights, prior)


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
) -> None:
    """Count a sample's molecules, with the help of any `short` reads.

    Writes a table for each shard to `verdicts`, `genes`, `isoforms` and, of cells, `shown` in `out`; and to `pooled`
    what is said of the sample as a whole.
    """
    listed, shards, own = read_table(droplets), [read_table(path) for path in files_in(options)], Catalogue(catalogue)
    reconcile("Shards", planned=notes(listed)["shards"], matched=len(shards), placed=len(files_in(places)))
    is_cell, targets, bulk = (
        column(listed, "is_cell"),
        _targets(shards, own.features),
        notes(listed)["method"] == "bulk",
    )
    in_cells = is_cell[column(pa.concat_tables(shards), "droplet")[targets.offsets[:-1]]]
    if not in_cells.any():
        raise EmptySample(
            f"Sample {read_library(library).sample}: no read aligns to a gene. "
            "Check that the genome and annotation are those of the sample's species."
        )
    weights = _likelihoods(shards, targets, own.features)
    pooled, reads, facts = _pool(targets, weights, in_cells, own, short, hybrid_weights)
    write_reads(out / "pooled", reads, sample=read_library(library).sample, as_counted=not (bulk and short), **facts)
    found = pooled if bulk else _within_groups(shards, targets, weights, pooled, is_cell, len(own.features.genes))
    by_shard = Ragged.from_lengths(found, np.array([len(shard) for shard in shards]))
    for number, (shard, rows) in enumerate(zip(shards, starmap(slice, pairwise(by_shard.offsets)), strict=True)):
        counts, placed = count_molecules(shard, found[rows], is_cell), read_table(numbered(places, number))
        verdicts = _verdicts(placed, shard, counts, is_cell)
        for name, table in ("verdicts", verdicts), ("genes", counts.genes), ("isoforms", counts.isoforms):
            write_table(numbered(out / name, number), table)
        if not bulk:
            shown = list_shown(placed, shard, weights[rows], pooled[rows], is_cell)
            write_table(numbered(out / "shown", number), shown, sample=read_library(library).sample)
    for name, features in zip(("gene", "isoform"), own.features, strict=True):
        _totals(gather(files_in(out / f"{name}s")), is_cell, len(features)).write_parquet(
            out / "pooled" / f"{name}_totals.parquet"
        )
    ends = _sample(
        [with_columns(shard, posterior=by_shard.row(i)) for i, shard in enumerate(shards)],
        _PROFILE_MOLECULES,
        len(in_cells),
    )
    write_table(out / "pooled" / "ends.arrow", pa.concat_tables(ends).combine_chunks())
