"""How likely a transcript is to yield a molecule with the ends that were seen. The model is learned from each sample.

The 3' end is where the primer sat: at the annotated poly(A) site, at another site in the last exon, or anywhere, most
often on a run of As. Pre-mRNA has only the last of these. From there reverse transcription runs until it stops, with a
hazard that depends on how far it has come, or until it reaches the RNA's start, which lies near the annotated one.
"""

from typing import NamedTuple

import numpy as np

from isoweave.quantify.em import estimate
from isoweave.ragged import Ragged
from isoweave.reference.fitting import FURTHEST_PAST

_STEPS = np.array([2, 4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 512, 1024, FURTHEST_PAST])
_OFFSETS = np.concatenate([-_STEPS[::-1], [0], _STEPS])  # bin edges, in bases inwards from an annotated end
_WIDTHS = np.diff(_OFFSETS)
_NEAR_SITE, _NEAR_START = 64, 256  # further in, an end is no longer the annotated one
# Cleavage is ragged in its own way at each site, so near a site the learned density is averaged with a flat one.
_AT_SITE = (_OFFSETS[:-1] >= -12) & (_OFFSETS[1:] <= 24)
_REACHES = np.append(0, np.geomspace(50, 600_000, 56))  # bin edges, in bases of cDNA
_LAST_EXONS = np.array([200, 400, 800, 1600])  # longer last exons hold more poly(A) sites, so each size has its mixture
_A_RICH = 0.03  # the share of positions in human genes that `poly_a_at` marks
_ROUNDS, _STEPS_A_ROUND = 6, 25
_FLOOR = 1e-3  # of survival, and of the chance to have started: real molecules break every rule


class Ends(NamedTuple):
    """For each option; see OPTION_FIELDS."""

    mature: np.ndarray
    from_start: np.ndarray
    to_end: np.ndarray
    length: np.ndarray
    last_exon: np.ndarray
    bases: np.ndarray  # of the molecule
    a_rich: np.ndarray
    a_run: np.ndarray
    start_seen: np.ndarray  # if not, the molecule goes on beyond the read
    end_seen: np.ndarray


class EndModel(NamedTuple):
    site: np.ndarray  # density of the 3' end in each bin of offsets
    mixtures: np.ndarray  # [size of last exon]: the shares of site, last exon and anywhere
    a_rich: np.ndarray  # [pre-mRNA, mature]: the share of the ends from anywhere that are on As
    start: np.ndarray  # density of the RNA's start in each bin of offsets
    hazard: np.ndarray  # for each base, in each bin of reaches


def _bin(edges: np.ndarray, values: np.ndarray) -> np.ndarray:
    return np.clip(np.searchsorted(edges, values, side="right") - 1, 0, len(edges) - 2)


def _density(bins: np.ndarray, weights: np.ndarray, nearest: int, ragged: bool = False) -> np.ndarray:
    """A histogram of offsets, with a heavy-tailed prior that is worth 30 molecules."""
    prior = (_OFFSETS[:-1] < nearest) * _WIDTHS / (10 + abs(_OFFSETS[:-1] + _WIDTHS / 2)) ** 1.7
    counts = np.bincount(bins, weights, len(_WIDTHS)) + 30 * prior / prior.sum()
    if ragged:
        even = counts[_AT_SITE].sum() * _WIDTHS[_AT_SITE] / _WIDTHS[_AT_SITE].sum()
        counts[_AT_SITE] = (counts[_AT_SITE] + even) / 2
    return counts / counts.sum() / _WIDTHS


class _Binned:
    """Options, with all that does not depend on the model worked out once."""

    def __init__(self, ends: Ends):
        self.ends = ends
        # Where a read broke off before the 3' end, that is taken to be the annotated one.
        reach = np.where(ends.end_seen | ~ends.mature, ends.bases, ends.bases + np.maximum(ends.to_end, 0))
        # As at the end of the RNA itself were cut off with its tail.
        to_site = np.maximum(ends.to_end - ends.a_run, np.minimum(ends.to_end, _STEPS[0]))
        self.site, self.start, self.reach = (
            _bin(_OFFSETS, to_site),
            _bin(_OFFSETS, ends.from_start),
            _bin(_REACHES, reach),
        )
        self.into_reach = np.minimum(reach, _REACHES[-1]) - _REACHES[self.reach]
        self.into_start = np.clip(ends.from_start - _OFFSETS[self.start] + 0.5, 0, None)
        self.size = np.searchsorted(_LAST_EXONS, ends.last_exon)
        self.in_last_exon = ((ends.to_end >= 0) & (ends.to_end < ends.last_exon)) / np.maximum(ends.last_exon, 200)
        self.anywhere = ((ends.to_end >= 0) | ~ends.mature) / np.maximum(ends.length, 200)

    def three_prime(self, model: EndModel) -> np.ndarray:
        """The density by each way of priming."""
        ends, shares = self.ends, model.mixtures.T[:, self.size] * self.ends.mature
        on_as = model.a_rich[ends.mature.astype(np.intp)]
        anywhere = self.anywhere * np.where(ends.a_rich, on_as / _A_RICH, (1 - on_as) / (1 - _A_RICH))
        return np.stack(
            [shares[0] * model.site[self.site], shares[1] * self.in_last_exon, (shares[2] + ~ends.mature) * anywhere]
        )

    def five_prime(self, model: EndModel) -> np.ndarray:
        """The density of having stopped early, and of having reached the start."""
        hazard = model.hazard[self.reach]
        passed = np.append(0, np.cumsum(model.hazard * np.diff(_REACHES)))
        survival = np.maximum(np.exp(-passed[self.reach] - hazard * self.into_reach), _FLOOR)
        start = model.start[self.start]
        started = np.append(0, np.cumsum(model.start * _WIDTHS))[self.start] + start * self.into_start
        started, seen = np.maximum(started, _FLOOR), self.ends.start_seen
        return survival * np.stack([started * np.where(seen, hazard, 1), start * seen])

    def combine(self, three_prime: np.ndarray, five_prime: np.ndarray) -> np.ndarray:
        ends = self.ends
        unseen = np.where(ends.to_end < -_NEAR_SITE, 0.02, 1.0)
        broken = np.where(ends.mature, unseen * five_prime.sum(axis=0), self.anywhere)
        return np.where(ends.end_seen, three_prime.sum(axis=0) * five_prime.sum(axis=0), broken) + 1e-30

    def refit(self, posterior: np.ndarray, three_prime: np.ndarray, five_prime: np.ndarray) -> EndModel:
        ends, weights = self.ends, posterior * self.ends.end_seen
        primed, (stopped, finished) = (
            weights * ways / (ways.sum(axis=0) + 1e-300) for ways in (three_prime, five_prime)
        )
        mixtures = np.stack([np.bincount(self.size, way * ends.mature, len(_LAST_EXONS) + 1) for way in primed], axis=1)
        mixtures = mixtures + np.array([16, 2, 2])
        on_as, anywhere = (np.bincount(ends.mature, counts, 2) for counts in (primed[2] * ends.a_rich, primed[2]))
        bins, widths = len(_REACHES) - 1, np.diff(_REACHES)
        ending = np.bincount(self.reach, weights, bins)
        exposure = (ending.sum() - np.cumsum(ending)) * widths + np.bincount(
            self.reach, weights * self.into_reach, bins
        )
        stops = np.bincount(self.reach, stopped * ends.start_seen, bins)
        usual = (stops.sum() + 1) / (exposure.sum() + 2000)
        return EndModel(
            _density(self.site, primed[0], _NEAR_SITE, ragged=True),
            mixtures / mixtures.sum(axis=1, keepdims=True),
            (on_as + np.array([7, 2])) / (anywhere + 10),
            _density(self.start, finished * ends.mature, _NEAR_START),
            (stops + 5) / (exposure + 5 / usual),
        )


def likelihoods(ends: Ends, model: EndModel) -> np.ndarray:
    """Two rows: of both ends, and of the 5' end alone."""
    binned = _Binned(ends)
    five_prime = binned.five_prime(model)
    return np.stack([binned.combine(binned.three_prime(model), five_prime), five_prime.sum(axis=0) + 1e-30])


def learn_ends(ends: Ends, options: Ragged) -> EndModel:
    """Fit the model and the abundances in turn. `options` has each molecule's targets."""
    binned, nothing = _Binned(ends), np.zeros(len(ends.mature))
    targets, numbers = np.unique(options.values, return_inverse=True)
    model = binned.refit(nothing, np.zeros((3, len(nothing))), np.zeros((2, len(nothing))))  # the priors alone
    for _ in range(_ROUNDS):
        ways = binned.three_prime(model), binned.five_prime(model)
        posterior = estimate(
            Ragged(numbers, options.offsets), binned.combine(*ways), np.zeros(len(targets)), _STEPS_A_ROUND
        )
        model = binned.refit(posterior, *ways)
    return model
