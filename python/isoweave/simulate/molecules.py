"""The RNA that droplets, or a tube, capture."""

from typing import NamedTuple

import numpy as np

from isoweave.ragged import Ragged, frozen
from isoweave.reference.blocks import lengths_of
from isoweave.reference.genome import spliced
from isoweave.reference.sites import poly_a_at
from isoweave.simulate.expression import CELL_TYPES, SHORTEST_TRANSCRIPT

_EMPTY_PER_CELL, _EMPTY_SIZE = 25, 0.004  # droplets, and their RNA as a share of a cell's
_PRE_MRNA_IN_CELLS, _PRE_MRNA_IN_BULK, _INTERNALLY_PRIMED = 0.12, 0.03, 0.03
_MEDIAN_REACH = 1300  # bases that reverse transcription covers
_SHORTEST_CDNA = 60
_NEIGHBOURS = 25  # molecules of a profile, on each side in the order of length, whose truncation may be taken


class Rnas(NamedTuple):
    genome: np.ndarray
    exons: Ragged  # of the models, and then of the fusions
    models: int


class Molecules(NamedTuple):
    droplet: np.ndarray  # cells come first
    model: np.ndarray
    mature: np.ndarray
    start: np.ndarray  # in the transcript; for pre-mRNA, positions
    end: np.ndarray


def truncate_like(known: np.ndarray, length: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Starts and ends like those of `known` molecules of about the same length, as miniSim takes them.

    What is kept is as long as theirs, unless they reach the 5' end.
    """
    known = known[np.argsort(known[:, 0], kind="stable")]
    rows = known[:, 0].searchsorted(length) + rng.integers(-_NEIGHBOURS, _NEIGHBOURS + 1, len(length))
    whole, at_start, at_end = known[rows.clip(0, len(known) - 1)].T
    end = np.maximum(length - at_end, np.minimum(length, 2 * _SHORTEST_CDNA))
    start = np.where(at_start < _SHORTEST_CDNA, at_start, end - (whole - at_start - at_end))
    return start.clip(0, end - _SHORTEST_CDNA), end


def capture(
    rnas: Rnas, profile: np.ndarray, cells: int, count: int, truncations: np.ndarray | None, rng: np.random.Generator
) -> tuple[Molecules, np.ndarray]:
    """So many molecules, and the type of each cell. With no `cells`, they are a bulk sample of all types."""
    droplet, types, source = (
        np.zeros(count, np.int64),
        rng.integers(CELL_TYPES, size=cells),
        rng.integers(CELL_TYPES, size=count),
    )
    if cells:
        sizes = np.append(rng.lognormal(0, 0.45, cells), np.full(_EMPTY_PER_CELL * cells, _EMPTY_SIZE))
        droplet = rng.choice(len(sizes), count, p=sizes / sizes.sum())
        source = np.where(droplet < cells, types[np.minimum(droplet, cells - 1)], source)
    model = np.empty(count, np.int64)
    for number, shares in enumerate(profile):
        model[source == number] = rng.choice(len(shares), np.count_nonzero(source == number), p=shares)
    length = lengths_of(rnas.exons)[model]
    end = length - rng.poisson(3, count)
    end = np.where(rng.random(count) < _INTERNALLY_PRIMED, rng.integers(SHORTEST_TRANSCRIPT - 50, end), end)
    reach = 100 + rng.lognormal(np.log(_MEDIAN_REACH), 0.7, count).astype(np.int64)
    start = np.maximum(np.minimum(rng.geometric(1 / 12, count), 60), end - reach)
    if truncations is not None:
        start, end = truncate_like(truncations, length, rng)

    mature, has_introns = np.ones(count, bool), (rnas.exons.lengths()[model] > 2) & (model < rnas.models)
    for row in np.flatnonzero((rng.random(count) < (_PRE_MRNA_IN_CELLS if cells else _PRE_MRNA_IN_BULK)) & has_introns):
        first, last = rnas.exons.row(model[row])[[0, -1]]
        tries = rng.integers(first + SHORTEST_TRANSCRIPT - 50, last, 400)
        sites = tries[poly_a_at(tries, rnas.genome)[1] >= 10]
        if len(sites):
            mature[row], start[row], end[row] = False, max(first, sites[0] - reach[row]), sites[0]
    return Molecules(droplet, model, mature, start, end), types


def cdna_of(molecules: Molecules, row: int, rnas: Rnas) -> np.ndarray:
    start, end = molecules.start[row], molecules.end[row]
    if molecules.mature[row]:
        return spliced(rnas.genome, rnas.exons.row(molecules.model[row]))[start:end]
    return spliced(rnas.genome, frozen(np.array([start, end])))
