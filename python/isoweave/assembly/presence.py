"""Which of the catalogue's isoforms a condition's long reads show, by the same sampler as for short reads.

The likelihood of a community's molecules is replaced by the normal one with the same top and curvature. That
understates how sure a molecule is that fits nothing else, so each also has a worth to the isoforms that explain it.
"""

from collections.abc import Sequence
from functools import reduce
from pathlib import Path

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from isoweave.assembly.posterior import LEAST_CONFIDENCE, build_model, converge
from isoweave.catalogue.assembled import write_found
from isoweave.catalogue.folder import Catalogue
from isoweave.design import Design
from isoweave.graphs import joined_by_rows
from isoweave.quantify.em import LONG, Rows
from isoweave.quantify.joint import Reads, Solver, load_reads, long_reads
from isoweave.quantify.targets import count_targets, describe_targets
from isoweave.ragged import Ragged, stacked
from isoweave.reference.models import Features

# Log odds of an isoform's presence. They are low, as a molecule that only it fits is counted twice.
_ISOFORM, _OTHER = -5.0, 2.0
_FITS = 0.05  # of a molecule's best likelihood
_STRAYS, _STRAYS_EACH = 0.03, 0.001  # molecules to expect that fit just an absent isoform; and for each of its gene's
_MOST_CANDIDATES = 60  # of a community: those with most molecules


def _long_rows(reads: Reads, wanted: np.ndarray) -> Rows:
    """Those of some communities, whose targets are `wanted`."""
    rows = reads.rows()
    return rows.take(np.flatnonzero((reads.problem.kinds == LONG) & wanted[rows.options.firsts()]))


def _in_block(samples: Sequence[Reads], features: Features, block: int, blocks: int) -> np.ndarray:
    """For each target, whether its community is of this block."""
    genes = describe_targets(np.arange(count_targets(features)), features)[1]
    rows = (_long_rows(own, np.ones(len(genes), bool)).options for own in samples)
    linked = reduce(stacked, (Ragged(genes[own.values], own.offsets) for own in rows))
    return joined_by_rows(linked, len(features.genes))[genes] % blocks == block


def _molecules(solver: Solver, abundance: np.ndarray) -> np.ndarray:
    return solver.expected(solver.problem, abundance)[LONG]


def judge_community(
    weights: np.ndarray, counts: np.ndarray, molecules: np.ndarray, isoform: np.ndarray, seed: int
) -> np.ndarray:
    """[confidence or convergence, target], from likelihoods as [row, target] and the targets' likeliest molecules."""
    scaled = weights / (weights @ (molecules + 0.05))[:, None]
    fits = weights >= _FITS * weights.max(axis=1, keepdims=True)
    gram = scaled.T @ (scaled * counts[:, None])
    classes, which = np.unique(fits, axis=0, return_inverse=True)
    sure = max(0.3, -np.log(_STRAYS + _STRAYS_EACH * counts.sum()))  # against a molecule's being misaligned
    worth = classes.T * sure * np.bincount(which.ravel(), counts)
    log_odds = np.where(isoform, _ISOFORM, _OTHER)
    model = build_model(gram, 2 * counts @ scaled - 1, counts @ fits + 2, log_odds, worth)
    found = converge(model, int((molecules > 0.5).sum()) + 3, seed)
    return np.array([found.confidence, found.converged])


def _judge(solver: Solver) -> np.ndarray:
    (options, likelihoods, counts, _, _), communities = solver.problem, solver.communities
    molecules, found = _molecules(solver, solver.solve(solver.problem)), np.zeros((2, len(solver.targets)))
    rows = Ragged.by_label(np.arange(len(counts)), communities.labels[options.firsts()], solver.size)
    table = csr_array((likelihoods, options.values, options.offsets), (len(counts), len(molecules)))
    for community in range(solver.size):
        own, members = rows.row(community), communities.members.row(community)
        members = np.sort(members[np.argsort(-molecules[members], kind="stable")[:_MOST_CANDIDATES]])
        if solver.isoform[members].any():
            weights = table[own][:, members].toarray()
            own, weights = own[weights.any(axis=1)], weights[weights.any(axis=1)]
            seed = int(solver.targets[members[0]])
            found[:, members] = judge_community(weights, counts[own], molecules[members], solver.isoform[members], seed)
    return found


def _rates(rows: Rows, features: Features) -> np.ndarray:
    solver = Solver(long_reads([rows]), features)
    molecules = _molecules(solver, solver.best(solver.problem))
    return np.bincount(solver.targets[solver.isoform], molecules[solver.isoform], len(features.transcripts))


def judge_presence(pooled: Path, catalogue: Path, design: Path, block: int, blocks: int, out: Path) -> None:
    """For one block of the communities, in each condition. `pooled` has a folder from `quantify` for each sample."""
    listed, plan, tables = Catalogue(catalogue), Design.read(design), []
    folders = {load_reads(folder)[1]["sample"]: folder for folder in pooled.iterdir()}
    for condition, names in plan.by_condition(folders).items():
        whole = [load_reads(folders[name])[0] for name in names]
        wanted = _in_block(whole, listed.features, block, blocks)
        samples = [_long_rows(own, wanted) for own in whole]
        solver = Solver(long_reads(samples), listed.features)
        confidence, converged = _judge(solver)
        kept = solver.isoform & (confidence >= LEAST_CONFIDENCE) & np.isin(solver.targets, listed.models.transcript)
        transcripts = solver.targets[kept]
        rates = np.column_stack([_rates(own, listed.features)[transcripts] for own in samples])
        table = pl.DataFrame(
            {"transcript": transcripts, "confidence": confidence[kept], "converged": converged[kept] > 0}
        )
        exons = pl.Series("exons", listed.exons_of(transcripts).to_list())
        tables.append((condition, names, table.with_columns(exons, stranded=True), rates))
    write_found(out, block, tables)
