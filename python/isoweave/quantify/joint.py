"""A sample's long and short reads as one problem, small enough to be solved many times.

Within a community of genes that share reads, the two kinds agree on the shares of the isoforms. Each may have its own
idea of the community's level, since both have biases that go by gene.
"""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from isoweave.graphs import joined_by_rows
from isoweave.quantify.alike import merge_alike
from isoweave.quantify.em import LONG, SHORT, Problem, Rows, find_communities, of_one_kind, posteriors, solve
from isoweave.quantify.matching import Kind
from isoweave.quantify.targets import describe_targets
from isoweave.ragged import Ragged
from isoweave.reference.models import Features
from isoweave.tables import column, notes, read_table, write_table

_GENE_BIAS = 0.05  # by which either kind of read is off for a gene, however deep


class Reads(NamedTuple):
    """A `Problem` whose targets are numbered among those that it has."""

    problem: Problem
    targets: np.ndarray  # their numbers in the catalogue

    def rows(self) -> Rows:
        """With the catalogue's numbers."""
        options, likelihoods, counts, _, _ = self.problem
        return Rows(Ragged(self.targets[options.values], options.offsets), likelihoods, counts)


def long_reads(parts: Iterable[Rows], threads: int = 1) -> Reads:
    options, likelihoods, counts = merge_alike(parts, threads)
    targets, numbers = np.unique(options.values, return_inverse=True)
    rows = Rows(Ragged(numbers, options.offsets), likelihoods, counts)
    return Reads(of_one_kind(rows, LONG, np.ones(len(targets))), targets)


def join_reads(long: Reads, short: Reads, short_exposure: np.ndarray, features: Features) -> Reads:
    """`short_exposure` is roughly that of every transcript, since one that no fragment shows had its chance too."""
    targets = np.union1d(long.targets, short.targets)
    kinds, exposure = describe_targets(targets, features)[0], np.zeros((2, len(targets)))
    exposure[LONG] = kinds != Kind.SHORT_PRE_MRNA
    exposure[SHORT, kinds == Kind.ISOFORM] = short_exposure[targets[kinds == Kind.ISOFORM]]
    exposure[SHORT, targets.searchsorted(short.targets)] = short.problem.exposure[SHORT]
    options = Ragged.from_lengths(
        np.concatenate([targets.searchsorted(own.targets)[own.problem.options.values] for own in (long, short)]),
        np.concatenate([own.problem.options.lengths() for own in (long, short)]),
    )
    likelihoods, counts, row_kinds = map(np.append, long.problem[1:4], short.problem[1:4], strict=True)
    return Reads(Problem(options, likelihoods, counts, row_kinds, exposure), targets)


class Solver:
    def __init__(self, reads: Reads, features: Features):
        self.problem, self.targets = reads
        kinds, self.genes = describe_targets(self.targets, features)
        self.isoform, options = kinds == Kind.ISOFORM, self.problem.options
        self.pre_mrna = (kinds == Kind.PRE_MRNA) | (kinds == Kind.SHORT_PRE_MRNA)
        by_gene = joined_by_rows(Ragged(self.genes[options.values], options.offsets), len(features.genes))
        self.communities = find_communities(options, np.unique(by_gene[self.genes], return_inverse=True)[1])
        self.size = len(self.communities.members.offsets) - 1
        # Of each option, in an array by kind of read and target.
        self.slots = np.repeat(self.problem.kinds, options.lengths()) * len(self.targets) + options.values

    def by_community(self, values: np.ndarray) -> np.ndarray:
        """Sums over its isoforms."""
        return np.bincount(self.communities.labels, values * self.isoform, self.size)

    def weighted(self, long_weights: np.ndarray) -> Problem:
        """With a weight from 0 to 1 for each community's long reads, and the rest for its short ones."""
        own = long_weights[self.communities.labels[self.problem.options.firsts()]]
        return self.problem._replace(
            counts=2 * self.problem.counts * np.where(self.problem.kinds == LONG, own, 1 - own)
        )

    def solve(self, problem: Problem, prior: np.ndarray | float = 0.0, **limits: Any) -> np.ndarray:
        """`prior` has pseudocounts of isoforms. They are of long reads, if there are any."""
        pseudocounts = np.zeros_like(problem.exposure)
        pseudocounts[problem.kinds.min(initial=SHORT)] = prior * self.isoform
        return solve(problem, self.communities, pseudocounts, **limits)

    def best(self, problem: Problem) -> np.ndarray:
        """The likeliest abundances, without the isoforms that cannot pay half a read for being there. One doubtful read
        could otherwise draw to an absent isoform all those that fit it as well as another."""
        return self.solve(problem, start=self.solve(problem, -0.5, start=self.solve(problem)))

    def expected(self, problem: Problem, abundance: np.ndarray) -> np.ndarray:
        """The reads of each kind and target."""
        shares = posteriors(problem.options, problem.likelihoods, abundance)
        counts = np.bincount(
            self.slots, shares * np.repeat(problem.counts, problem.options.lengths()), 2 * len(abundance)
        )
        return counts.reshape(2, -1)

    def tpm(self, problem: Problem, abundance: np.ndarray) -> np.ndarray:
        """Each kind of read gives a community's level. They are averaged by how well it can know that."""
        labels, reads = (
            self.communities.labels,
            np.array(list(map(self.by_community, self.expected(problem, abundance)))),
        )
        shares = abundance * self.isoform / (self.by_community(abundance)[labels] + 1e-300)
        exposure = np.array([self.by_community(shares * own) for own in problem.exposure]) + 1e-300
        depths = (reads / exposure).sum(axis=1, keepdims=True) + 1e-300
        due = depths * exposure * reads.sum(axis=0) / (depths * exposure + 1e-300).sum(axis=0)
        weights = due / (1 + _GENE_BIAS**2 * due)
        levels = (weights * reads / exposure / depths).sum(axis=0) / (weights.sum(axis=0) + 1e-300)
        return 1e6 * shares * levels[labels] / (levels.sum() + 1e-300)


def save_reads(folder: Path, reads: Reads, **facts: object) -> None:
    (options, likelihoods, counts, kinds, exposure), targets = reads
    rows = {"options": options.to_list(), "likelihoods": Ragged(likelihoods, options.offsets).to_list()}
    write_table(folder / "rows.arrow", pa.table(rows | {"counts": counts, "kinds": kinds}), **facts)
    write_table(
        folder / "targets.arrow", pa.table({"target": targets, "long": exposure[LONG], "short": exposure[SHORT]})
    )


def load_reads(folder: Path) -> tuple[Reads, dict[str, Any]]:
    rows, targets = read_table(folder / "rows.arrow"), read_table(folder / "targets.arrow")
    options, likelihoods = (
        Ragged(*map(np.array, Ragged.from_arrow(rows[name]))) for name in ("options", "likelihoods")
    )
    exposure = np.stack([column(targets, "long"), column(targets, "short")])
    problem = Problem(options, likelihoods.values, column(rows, "counts"), column(rows, "kinds"), exposure)
    return Reads(problem, column(targets, "target")), notes(rows)
