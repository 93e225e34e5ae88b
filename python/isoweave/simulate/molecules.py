"""The RNA that droplets capture."""

from typing import NamedTuple

import numpy as np

from isoweave.quantify.matching import poly_a_at
from isoweave.ragged import Ragged, frozen
from isoweave.reference.genome import spliced
from isoweave.reference.models import Models

CELL_TYPES = 3
_EMPTY_PER_CELL, _EMPTY_SIZE = 25, 0.004  # droplets, and their RNA as a share of a cell's
_PRE_MRNA, _INTERNALLY_PRIMED = 0.12, 0.03
_MEDIAN_REACH = 1300  # bases that reverse transcription covers
SHORTEST_TRANSCRIPT = 200


class Molecules(NamedTuple):
    droplet: np.ndarray  # cells come first
    model: np.ndarray
    mature: np.ndarray
    start: np.ndarray  # in the transcript; for pre-mRNA, positions
    end: np.ndarray


def transcript_lengths(models: Models) -> np.ndarray:
    return np.add.reduceat(np.diff(models.exons)[::2], models.exon_offsets[:-1] // 2)


def _profiles(models: Models, rng: np.random.Generator) -> np.ndarray:
    """Each cell type's share of each model. Types differ in the level of every gene and in the isoforms of some."""
    body = Ragged(models.transcript, models.body_models).owners()
    bodies = len(models.body_gene)
    usage = np.tile(rng.gamma(0.5, size=len(body)), (CELL_TYPES, 1))
    usage = np.where((rng.random((CELL_TYPES, bodies)) < 0.1)[:, body], rng.gamma(0.5, size=usage.shape), usage)
    usage = usage * (transcript_lengths(models) >= SHORTEST_TRANSCRIPT)
    usage /= np.maximum(np.add.reduceat(usage, models.body_models[:-1], axis=1), 1e-300)[:, body]
    levels = rng.lognormal(0, 1.3, bodies) * rng.lognormal(0, 0.7, (CELL_TYPES, bodies))
    shares = usage * levels[:, body]
    return shares / shares.sum(axis=1, keepdims=True)


def capture(
    genome: np.ndarray, models: Models, cells: int, count: int, rng: np.random.Generator
) -> tuple[Molecules, np.ndarray]:
    """So many molecules, and the type of each cell."""
    sizes = np.append(rng.lognormal(0, 0.45, cells), np.full(_EMPTY_PER_CELL * cells, _EMPTY_SIZE))
    droplet, types = rng.choice(len(sizes), count, p=sizes / sizes.sum()), rng.integers(CELL_TYPES, size=cells)
    source = np.where(droplet < cells, types[np.minimum(droplet, cells - 1)], rng.integers(CELL_TYPES, size=count))
    model = np.empty(count, np.int64)
    for number, profile in enumerate(_profiles(models, rng)):
        model[source == number] = rng.choice(len(profile), np.count_nonzero(source == number), p=profile)
    length = transcript_lengths(models)[model]
    end = length - rng.poisson(3, count)
    end = np.where(rng.random(count) < _INTERNALLY_PRIMED, rng.integers(SHORTEST_TRANSCRIPT - 50, end), end)
    reach = 100 + rng.lognormal(np.log(_MEDIAN_REACH), 0.7, count).astype(np.int64)
    start = np.maximum(np.minimum(rng.geometric(1 / 12, count), 60), end - reach)

    exons, mature = Ragged(models.exons, models.exon_offsets), np.ones(count, bool)
    for row in np.flatnonzero((rng.random(count) < _PRE_MRNA) & (exons.lengths()[model] > 2)):
        first, last = exons.row(model[row])[[0, -1]]
        tries = rng.integers(first + SHORTEST_TRANSCRIPT - 50, last, 400)
        sites = tries[poly_a_at(tries, genome)[1] >= 10]
        if len(sites):
            mature[row], start[row], end[row] = False, max(first, sites[0] - reach[row]), sites[0]
    return Molecules(droplet, model, mature, start, end), types


def cdna_of(molecules: Molecules, row: int, genome: np.ndarray, models: Models) -> np.ndarray:
    start, end = molecules.start[row], molecules.end[row]
    if molecules.mature[row]:
        return spliced(genome, Ragged(models.exons, models.exon_offsets).row(molecules.model[row]))[start:end]
    return spliced(genome, frozen(np.array([start, end])))
