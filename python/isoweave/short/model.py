"""How a sample's fragments arise: their strand, their length, and where on a transcript they lie.

A transcript yields fragments in proportion to its abundance and its *exposure*, the summed density of their 3' ends.
That density follows the place in the transcript, by a curve for each size of transcript, and drops beyond a poly(A)
site that the annotation lacks. Pre-mRNA is even along its gene.
"""

from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import xlogy

from isoweave.graphs import joined_by_rows
from isoweave.quantify.em import SHORT, Problem, Rows, find_communities, of_one_kind, posteriors, solve
from isoweave.ragged import Ragged
from isoweave.short.mapping import LONGEST_FRAGMENT, PLACE_STEP, USUAL_FRAGMENT

_SIZES = np.array([700, 1200, 2000, 3500])  # edges of the transcript lengths that have a curve each
_PLACES = 20  # bins of a curve
_ROUNDS, _STEPS_A_ROUND = 6, 40
_SURE_DROP = 10  # log likelihood ratio
_LEAST_DROP, _MOST_DROP = 0.25, 0.98  # shares of the RNA that end at a new poly(A) site


class Targets(NamedTuple):
    length: np.ndarray
    mature: np.ndarray
    last_exon: np.ndarray  # its length
    group: np.ndarray  # shared by those whose last exons start at one place


class Options(NamedTuple):
    targets: Ragged  # of each class
    backwards: np.ndarray
    to_end: np.ndarray
    length: np.ndarray


class Fitted(NamedTuple):
    problem: Problem
    forward_share: float  # of the fragments whose first mate is in the RNA's sense
    mean_length: float
    new_poly_a_sites: int


class _Points:
    """3' ends on targets, with the bins that they fall in."""

    def __init__(self, targets: Targets, target: np.ndarray, to_end: np.ndarray, mean_length: float, cells: np.ndarray):
        self.target, length = target, targets.length[target]
        along = np.clip((length - to_end - mean_length) / np.maximum(length - mean_length, 1), 0, 0.999)
        curve = _SIZES.searchsorted(length) * _PLACES + (along * _PLACES).astype(int)
        self.bin = np.where(targets.mature[target], curve, (len(_SIZES) + 1) * _PLACES)
        # A group's first cell is all that comes before its last exons.
        into = np.maximum(0, (targets.last_exon[target] - np.maximum(to_end, 0)) // PLACE_STEP + 1)
        self.cell = cells[targets.group[target]] + into * targets.mature[target]


def _length_density(histogram: np.ndarray) -> np.ndarray:
    """With a prior that is worth 20 fragments, and is all that single reads have."""
    prior = np.exp(-0.5 * ((np.arange(LONGEST_FRAGMENT + 1) - USUAL_FRAGMENT) / 60) ** 2) + 1e-4
    density = gaussian_filter1d(histogram.astype(float), 3) + 20 * prior / prior.sum()
    return density / density.sum()


def _curves(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Smoothed, since places are rounded. A curve says nothing of a size as a whole, so each averages 1."""
    observed, expected = (gaussian_filter1d(own.reshape(-1, _PLACES), 1.5) + 100 for own in (observed, expected))
    return (observed / expected * (expected.sum(axis=1) / observed.sum(axis=1))[:, None]).ravel()


def find_drops(observed: np.ndarray, expected: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """For each cell, the share of its group's RNA that reaches it: 1, or less after the one likeliest drop."""
    group = Ragged(observed, cells).owners()

    def before_and_after(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        sums = np.append(0, np.cumsum(values))
        return np.maximum(sums[:-1] - sums[cells[group]], 0), np.maximum(sums[cells[group + 1]] - sums[:-1], 0)

    (seen, later), (due, later_due) = before_and_after(observed), before_and_after(expected)
    rates = [
        (count + 1e-9) / (own + 1e-9)
        for count, own in ((seen, due), (later, later_due), (seen + later, due + later_due))
    ]
    gain = xlogy(seen, rates[0] / rates[2]) + xlogy(later, rates[1] / rates[2])
    gain[(rates[1] > (1 - _LEAST_DROP) * rates[0]) | (np.arange(len(gain)) < cells[group] + 2)] = 0
    best = np.lexsort((-gain, group))[cells[:-1]][group]
    dropped = (gain[best] >= _SURE_DROP) & (np.arange(len(gain)) >= best)
    return np.where(dropped, np.maximum(rates[1] / rates[0], 1 - _MOST_DROP)[best], 1)


def fit_fragments(
    options: Options, counts: np.ndarray, histogram: np.ndarray, paired: bool, targets: Targets
) -> Fitted:
    """Fit the model and the abundances in turn."""
    density, size = _length_density(histogram), len(targets.length)
    fitting, mean_length = np.cumsum(density), float(density @ np.arange(len(density)))
    by_length = np.append(1, density[1:]) if paired else fitting
    by_length = np.maximum(by_length[np.minimum(options.length, LONGEST_FRAGMENT)], 1e-9)

    longest = np.zeros(targets.group.max() + 1, np.int64)
    np.maximum.at(longest, targets.group, targets.last_exon)
    cells = np.append(0, np.cumsum(longest // PLACE_STEP + 2))
    steps = Ragged.from_lengths(np.empty(0), np.where(targets.mature, -(-targets.length // PLACE_STEP), 1))
    owner = steps.owners()
    near = (np.arange(len(owner)) - steps.offsets[owner]) * PLACE_STEP
    room, through = targets.length[owner] - near, np.append(0, np.cumsum(fitting))

    def ends_within(bases: np.ndarray) -> np.ndarray:
        """The expected number of places for a fragment in so many bases."""
        return through[np.clip(bases, 0, len(fitting))] + np.maximum(bases - len(fitting), 0)

    width = ends_within(room) - ends_within(room - PLACE_STEP) * targets.mature[owner]
    grid = _Points(targets, owner, near + PLACE_STEP // 2, mean_length, cells)
    seen = _Points(targets, options.targets.values, options.to_end, mean_length, cells)

    bins, rows = (len(_SIZES) + 1) * _PLACES + 1, options.targets
    curves, reaching, strands, abundance = np.ones(bins), np.ones(cells[-1]), np.array([0.5, 0.5]), None
    communities, repeated = find_communities(rows, joined_by_rows(rows, size)), np.repeat(counts, rows.lengths())
    for remaining in range(_ROUNDS, -1, -1):
        exposure = np.maximum(np.bincount(owner, width * curves[grid.bin] * reaching[grid.cell], size), 1)
        likelihoods = by_length * strands[options.backwards] * curves[seen.bin] * reaching[seen.cell]
        problem = of_one_kind(Rows(rows, likelihoods, counts), SHORT, exposure)
        if not remaining:
            break
        start = (
            None
            if abundance is None
            else abundance + 0.02 * np.bincount(communities.labels, abundance)[communities.labels]
        )
        shares = repeated * posteriors(
            rows, likelihoods, solve(problem, communities, np.zeros((2, size)), start, _STEPS_A_ROUND)
        )
        abundance = np.bincount(rows.values, shares, size) / exposure + 1e-30
        strands = np.bincount(options.backwards, shares, 2) + 1
        strands, due = strands / strands.sum(), abundance[owner] * width
        reaching = find_drops(
            np.bincount(seen.cell, shares, cells[-1]), np.bincount(grid.cell, due * curves[grid.bin], cells[-1]), cells
        )
        # So that a few deep genes do not set the curves, each target counts for at most 1,000 fragments.
        say = np.minimum(1, 1000 / (abundance * exposure))
        observed = np.bincount(seen.bin, shares * say[seen.target], bins)
        curves[:-1] = _curves(observed[:-1], np.bincount(grid.bin, due * say[owner] * reaching[grid.cell], bins)[:-1])
    return Fitted(problem, float(strands[0]), mean_length, int(np.count_nonzero(reaching[cells[1:] - 1] < 1)))
