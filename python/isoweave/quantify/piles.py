"""Poly(A) sites that the catalogue lacks.

The model of ends takes every isoform to end at such a site equally often. Where many molecules end at one, their
introns and 5' ends can show that only some isoforms do.
"""

import numpy as np

from isoweave.quantify.em import estimate
from isoweave.ragged import Ragged, expand

_WIDTH = 64  # bases, of a pile and around an annotated end
_LEAST_MOLECULES = 30
_PRIOR = 10.0  # molecules, with which a pile is taken to be like the rest of its gene
_SURE = 15  # log likelihood ratio


def end_elsewhere(targets: Ragged, mature: np.ndarray, to_end: np.ndarray) -> np.ndarray:
    """The mature molecules that end at no site of the catalogue. `mature` has the posterior of options that are."""
    sure = np.add.reduceat(mature, targets.offsets[:-1]) > 0.9
    return np.flatnonzero(sure & (np.minimum.reduceat(abs(to_end), targets.offsets[:-1]) > _WIDTH))


def pile_factors(targets: Ragged, five_prime: np.ndarray, posterior: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """For each option of those molecules, how much likelier its target is to end there than the model says.

    `five_prime` is the likelihood of the 5' end alone, or 0 of what is no isoform. `ends` are the molecules' 3' ends.
    """
    _, pile, sizes = np.unique(ends // _WIDTH, return_inverse=True, return_counts=True)
    kept = sizes[pile] >= _LEAST_MOLECULES
    options, factors, pile = expand(targets.offsets, np.flatnonzero(kept)), np.ones(len(posterior)), pile[kept]
    pairs, pair = np.unique(pile[options.owners()] << 32 | targets.values[options.values], return_inverse=True)
    weights, before = five_prime[options.values], np.bincount(pair, posterior[options.values], len(pairs)) + 1e-9
    prior = _PRIOR * before / sizes[pairs >> 32]
    after = np.bincount(pair, estimate(Ragged(pair, options.offsets), weights, prior), len(pairs))
    old, new = (np.bincount(options.owners(), shares[pair] * weights) for shares in (before + prior, after + prior))
    sure = np.bincount(pile, np.log(new / old), len(sizes))[pairs >> 32] >= _SURE
    factors[options.values] = np.where(sure, (after + prior) / (before + prior), 1)[pair]
    return factors
