"""How much a community's long reads weigh against its short ones: equally, or as a gradient-boosted model predicts."""

from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np

from isoweave.defaults import EQUAL, LEARNED
from isoweave.errors import InputError
from isoweave.quantify.em import LONG, SHORT
from isoweave.quantify.joint import Solver

WEIGHTS = np.array([0.1, 0.3, 0.5, 0.7, 0.8, 0.9, 0.95])  # of the long reads, that are chosen from


def describe_communities(solver: Solver) -> np.ndarray:
    """A row of features for each: its structure, its reads, and how ambiguous they are."""
    problem, labels, size = solver.problem, solver.communities.labels, solver.size
    row_labels, choices = labels[problem.options.firsts()], problem.options.lengths()
    isoforms, lengths = solver.by_community(np.ones(len(labels))), problem.exposure[SHORT]
    features = [isoforms, np.bincount(labels[np.unique(solver.genes, return_index=True)[1]], minlength=size)]
    longest, shortest = np.zeros(size), np.full(size, 1e6)
    np.maximum.at(longest, labels[solver.isoform], lengths[solver.isoform])
    np.minimum.at(shortest, labels[solver.isoform], lengths[solver.isoform])
    features += [longest, shortest, solver.by_community(lengths) / np.maximum(isoforms, 1)]
    abundance = solver.solve(problem)
    shares = abundance * solver.isoform / (solver.by_community(abundance)[labels] + 1e-300)
    features += [solver.by_community(shares * lengths), solver.by_community(shares**2)]
    mature = solver.expected(problem, abundance)
    for kind in LONG, SHORT:
        counts = problem.counts * (problem.kinds == kind)
        reads = np.bincount(row_labels, counts, size)
        features += [reads, solver.by_community(mature[kind]) / (reads + 1)]
        features += [np.bincount(row_labels, counts * own, size) / (reads + 1) for own in (choices == 1, choices)]
    return np.column_stack(features)


def with_each_weight(features: np.ndarray) -> np.ndarray:
    """A row for each community and each of WEIGHTS, which is the last column."""
    return np.column_stack([np.repeat(features, len(WEIGHTS), axis=0), np.tile(WEIGHTS, len(features))])


def load_model(choice: str) -> Any:
    """`choice` is LEARNED, for the package's own, or a file."""
    import xgboost  # which takes longer to load than a small sample takes to count

    source = files("isoweave.quantify").joinpath("weights.json") if choice == LEARNED else Path(choice)
    try:
        return xgboost.Booster({"nthread": 1}, model_file=bytearray(source.read_bytes() or b"empty"))
    except xgboost.core.XGBoostError as error:
        raise InputError(f"{choice} is no model of weights. Make one with 'isoweave train-weights'.") from error


def check_model(model: Path) -> None:
    """Refuse a file that is no model of weights."""
    load_model(str(model.absolute()))


def choose_weights(features: np.ndarray, choice: str) -> np.ndarray:
    """The weight with the lowest predicted error."""
    errors = load_model(choice).inplace_predict(with_each_weight(features))
    return WEIGHTS[errors.reshape(-1, len(WEIGHTS)).argmin(axis=1)]


def long_weights(solver: Solver, choice: str) -> np.ndarray:
    """`choice` may also be EQUAL, as it is with one kind of read."""
    if choice == EQUAL or len(set(solver.problem.kinds[[0, -1]])) == 1:
        return np.full(solver.size, 0.5)
    return choose_weights(describe_communities(solver), choice)
