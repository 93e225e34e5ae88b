"""The RNA that droplets capture."""

from typing import NamedTuple

import numpy as np

from isoweave.ragged import Ragged, frozen
from isoweave.reference.blocks import lengths_of
from isoweave.reference.genome import spliced
from isoweave.reference.models import Models, exons_of
from isoweave.reference.sites import poly_a_at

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


def _profiles(models: Models, fusions: int, rng: np.random.Generator) -> np.ndarray:
    """Each cell type's share of each model and fusion. Types differ in the level of every gene and in the isoforms of
    some. A fusion is as common as a middling isoform."""
    body = Ragged(models.transcript, models.body_models).owners()
    bodies = len(models.body_gene)
    usage = np.tile(rng.gamma(0.5, size=len(body)), (CELL_TYPES, 1))
    usage = np.where((rng.random((CELL_TYPES, bodies)) < 0.1)[:, body], rng.gamma(0.5, size=usage.shape), usage)
    usage = usage * (lengths_of(exons_of(models)) >= SHORTEST_TRANSCRIPT)
    usage /= np.maximum(np.add.reduceat(usage, models.body_models[:-1], axis=1), 1e-300)[:, body]
    levels = rng.lognormal(0, 1.3, bodies) * rng.lognormal(0, 0.7, (CELL_TYPES, bodies))
    shares = np.column_stack([usage * levels[:, body], np.tile(rng.lognormal(-1, 0.5, fusions), (CELL_TYPES, 1))])
    return shares / shares.sum(axis=1, keepdims=True)


def capture(
    genome: np.ndarray, models: Models, exons: Ragged, cells: int, count: int, rng: np.random.Generator
) -> tuple[Molecules, np.ndarray]:
    """So many molecules, and the type of each cell. `exons` are those of the models, and then of the fusions."""
    sizes = np.append(rng.lognormal(0, 0.45, cells), np.full(_EMPTY_PER_CELL * cells, _EMPTY_SIZE))
    droplet, types = rng.choice(len(sizes), count, p=sizes / sizes.sum()), rng.integers(CELL_TYPES, size=cells)
    source = np.where(droplet < cells, types[np.minimum(droplet, cells - 1)], rng.integers(CELL_TYPES, size=count))
    model = np.empty(count, np.int64)
    for number, profile in enumerate(_profiles(models, len(exons.offsets) - len(models.exon_offsets), rng)):
        model[source == number] = rng.choice(len(profile), np.count_nonzero(source == number), p=profile)
    length = lengths_of(exons)[model]
    end = length - rng.poisson(3, count)
    end = np.where(rng.random(count) < _INTERNALLY_PRIMED, rng.integers(SHORTEST_TRANSCRIPT - 50, end), end)
    reach = 100 + rng.lognormal(np.log(_MEDIAN_REACH), 0.7, count).astype(np.int64)
    start = np.maximum(np.minimum(rng.geometric(1 / 12, count), 60), end - reach)

    mature, has_introns = np.ones(count, bool), (exons.lengths()[model] > 2) & (model < len(models.transcript))
    for row in np.flatnonzero((rng.random(count) < _PRE_MRNA) & has_introns):
        first, last = exons.row(model[row])[[0, -1]]
        tries = rng.integers(first + SHORTEST_TRANSCRIPT - 50, last, 400)
        sites = tries[poly_a_at(tries, genome)[1] >= 10]
        if len(sites):
            mature[row], start[row], end[row] = False, max(first, sites[0] - reach[row]), sites[0]
    return Molecules(droplet, model, mature, start, end), types


def cdna_of(molecules: Molecules, row: int, genome: np.ndarray, exons: Ragged) -> np.ndarray:
    start, end = molecules.start[row], molecules.end[row]
    if molecules.mature[row]:
        return spliced(genome, exons.row(molecules.model[row]))[start:end]
    return spliced(genome, frozen(np.array([start, end])))
