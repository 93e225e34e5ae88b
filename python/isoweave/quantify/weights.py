"""The likelihood of each option of a sample's molecules. Options stay on disk, and are read a shard at a time."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from isoweave.quantify.em import Rows, posteriors
from isoweave.quantify.ends import EndModel, Ends, learn_ends, likelihoods
from isoweave.quantify.joint import Solver, long_reads
from isoweave.quantify.matching import Kind
from isoweave.quantify.piles import end_elsewhere, pile_factors
from isoweave.quantify.targets import count_targets, number_targets
from isoweave.ragged import Ragged, expand, run_offsets
from isoweave.reference.models import Features
from isoweave.tables import column, read_table
from isoweave.threads import in_threads

_LEARNING_MOLECULES = 60_000


class Shard(NamedTuple):
    path: Path  # of its options
    droplets: np.ndarray  # of each molecule
    targets: Ragged
    weights: np.ndarray  # of each option

    def rows(self) -> Rows:
        return Rows(self.targets, self.weights, np.ones(len(self.droplets)))

    def posteriors(self, abundance: np.ndarray) -> np.ndarray:
        return posteriors(self.targets, self.weights, abundance)


def _ends(options: pa.Table) -> Ends:
    return Ends(column(options, "kind") == Kind.ISOFORM, *(column(options, name) for name in Ends._fields[1:]))


def _targets(options: pa.Table, features: Features) -> Ragged:
    """Each molecule's. The options may be of several shards."""
    kind, gene, transcript = (column(options, name) for name in ("kind", "gene", "transcript"))
    targets = number_targets(kind, gene, transcript, features)
    return Ragged(targets.astype(np.int32), run_offsets(column(options, "molecule"), column(options, "droplet")))


def open_shard(path: Path, features: Features) -> Shard:
    """Its weights are yet to be written."""
    options = read_table(path)
    targets = _targets(options, features)
    return Shard(path, column(options, "droplet")[targets.offsets[:-1]], targets, np.empty(len(options)))


def sample_of(options: pa.Table, molecules: int, shards: Sequence[Shard]) -> pa.Table:
    """A shard's part of about so many, by the low bits of their hash; the high ones will draw the molecule's gene."""
    return options.filter(column(options, "chance") * 2**20 % 1 < molecules / sum(len(own.droplets) for own in shards))


def by_target(targets: np.ndarray, abundance: np.ndarray, count: int) -> np.ndarray:
    """With next to nothing for the other targets."""
    every = np.full(count, 1e-30)
    every[targets] = abundance
    return every


def _weigh_piles(shards: Sequence[Shard], model: EndModel, features: Features, threads: int) -> None:
    solver = Solver(long_reads((shard.rows() for shard in shards), threads), features)
    abundance = by_target(solver.targets, solver.best(solver.problem), count_targets(features))

    def elsewhere(shard: Shard) -> tuple[np.ndarray, ...]:
        options, posterior = read_table(shard.path), shard.posteriors(abundance)
        mature = column(options, "kind") == Kind.ISOFORM
        own = expand(shard.targets.offsets, end_elsewhere(shard.targets, posterior * mature, column(options, "to_end")))
        five_prime = likelihoods(_ends(options.take(own.values)), model)[1] * mature[own.values]
        ends = column(options, "end")[own.firsts()]
        return own.values, shard.targets.values[own.values], own.lengths(), five_prime, posterior[own.values], ends

    chosen, *parts = zip(*in_threads(elsewhere, shards, threads), strict=True)
    targets, lengths, *facts = map(np.concatenate, parts)
    factors = Ragged.from_lengths(
        pile_factors(Ragged.from_lengths(targets, lengths), *facts), np.array(list(map(len, chosen)))
    )
    for number, (shard, rows) in enumerate(zip(shards, chosen, strict=True)):
        shard.weights[rows] *= factors.row(number)


def weigh_options(shards: Sequence[Shard], features: Features, threads: int) -> None:
    """Learn where the sample's molecules start and end, and write the shards' weights."""
    parts = in_threads(lambda shard: sample_of(read_table(shard.path), _LEARNING_MOLECULES, shards), shards, threads)
    sample = pa.concat_tables(parts)
    model = learn_ends(_ends(sample), _targets(sample, features))
    weights = in_threads(lambda shard: likelihoods(_ends(read_table(shard.path)), model)[0], shards, threads)
    for shard, own in zip(shards, weights, strict=True):
        shard.weights[:] = own
    _weigh_piles(shards, model, features, threads)
