"""Longcell's meta splice sites: the splice sites of a gene that go together, or exclude each other.

A *shape* stands for the molecules that say the same of every site. It says USED, UNUSED or, of a site that it does not
reach, nothing. A *key* is twice a site's position, plus one for an acceptor.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse.csgraph import connected_components

from isoweave.ragged import Ragged
from isoweave.reference.blocks import introns_of
from isoweave.reference.fitting import SHORTEST_OVERHANG

USED, UNUSED = 1, -1
MARGIN = 2 * SHORTEST_OVERHANG  # bases past a site before it counts as unused; fewer are often a ragged end
LEAST_MOLECULES, _LEAST_SHARE = 5, 0.005  # on a site's rarer side
_MOST_SITES = 2000  # of a gene; those with most molecules on their rarer side
_SIMILARITY = 0.95  # Longcell's
_CONFLICTS = 0.2  # of the rarer side. Two sites that are nearly always used are similar whatever the exceptions do.
_PILE_WIDTH, _PILE_SHARE = 24, 0.02  # bases to each side, and of the gene's tails


class MetaSite(NamedTuple):
    keys: np.ndarray
    signs: np.ndarray  # USED for the sites that an including molecule uses
    says: np.ndarray  # of each shape: USED if it includes the meta site, UNUSED if it excludes it, else 0


def keys_of(blocks: Ragged) -> Ragged:
    return Ragged.from_lengths((2 * introns_of(blocks) + [0, 1]).ravel(), blocks.lengths() - 2)


def at_poly_a_site(gene: np.ndarray, ends: np.ndarray, tail: np.ndarray) -> np.ndarray:
    """Whether each molecule ends in a tail where many of its gene do. Lone ends are as likely broken RNA."""
    places = gene.astype(np.int64) << 36 | ends
    tails = np.sort(places[tail])
    near = tails.searchsorted(places + _PILE_WIDTH, "right") - tails.searchsorted(places - _PILE_WIDTH)
    return tail & (near >= np.maximum(LEAST_MOLECULES, _PILE_SHARE * np.bincount(gene, tail)[gene]))


def reach_of(blocks: Ragged, finished: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The range of keys of which each row can say that they are unused.

    A 5' end may always be a truncation. An RNA that is `finished` has none of the sites after its end.
    """
    starts = np.minimum(blocks.firsts() + MARGIN, blocks.values[blocks.offsets[:-1] + 1])
    ends = np.maximum(blocks.lasts() - MARGIN, blocks.values[blocks.offsets[1:] - 2])
    return 2 * starts, np.where(finished, (1 << 36) - 1, 2 * ends + 1)


def read_sites(sites: np.ndarray, keys: Ragged, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """What each shape says of each of these sites, which are sorted keys."""
    says = -((sites >= low[:, None]) & (sites <= high[:, None])).astype(np.int8)
    column = np.minimum(sites.searchsorted(keys.flat()), len(sites) - 1)
    listed = sites[column] == keys.flat()
    says[keys.owners()[listed], column[listed]] = USED
    return says


def _varied(used: np.ndarray, unused: np.ndarray) -> np.ndarray:
    return np.minimum(used, unused) >= np.maximum(LEAST_MOLECULES, _LEAST_SHARE * (used + unused))


def _variable_sites(keys: Ragged, low: np.ndarray, high: np.ndarray, molecules: np.ndarray) -> np.ndarray:
    sites, which = np.unique(keys.flat(), return_inverse=True)
    used, size = np.bincount(which, molecules[keys.owners()], len(sites)), len(sites) + 1
    steps = np.bincount(sites.searchsorted(low), molecules, size)
    unused = np.cumsum(steps - np.bincount(sites.searchsorted(high, "right"), molecules, size))[:-1] - used
    kept = np.flatnonzero(_varied(used, unused))
    return np.sort(sites[kept[np.argsort(-np.minimum(used, unused)[kept], kind="stable")[:_MOST_SITES]]])


def _links(says: np.ndarray, molecules: np.ndarray) -> np.ndarray:
    """For each pair of sites: 1 if they go together, -1 if they exclude each other, else 0."""
    used, unused = ((says == state).astype(float) for state in (USED, UNUSED))
    both, neither, first = (
        (one.T * molecules) @ other for one, other in ((used, used), (unused, unused), (used, unused))
    )
    shared, covering = both + neither + first + first.T, molecules @ (used + unused)
    links = np.zeros(shared.shape, np.int8)
    for sign, rarer, conflicts in (
        (1, np.minimum(both, neither), first + first.T),
        (-1, np.minimum(first, first.T), both + neither),
    ):
        alike = (2 * conflicts <= (1 - _SIMILARITY) * shared) & (conflicts <= _CONFLICTS * rarer) & (rarer > 0)
        links[alike & (3 * shared >= covering + covering[:, None])] = sign  # no more molecules cover just one
    return links


def find_meta_sites(keys: Ragged, low: np.ndarray, high: np.ndarray, molecules: np.ndarray) -> list[MetaSite]:
    """Of one gene, from its shapes and the `molecules` of each. Inclusion is the side with more sites, or the first."""
    sites = _variable_sites(keys, low, high, molecules)
    if not len(sites):
        return []
    says, found = read_sites(sites, keys, low, high), []
    links = _links(says, molecules)
    # Each site has a node for its use and one for its absence, so that signs follow chains of links.
    labels = connected_components(np.block([[links > 0, links < 0], [links < 0, links > 0]]), directed=False)[1]
    own, group = labels[: len(sites)], np.minimum(*labels.reshape(2, -1))
    for label in dict.fromkeys(group.tolist()):
        members = np.flatnonzero(group == label)
        signs = np.where(own[members] == own[members[0]], USED, UNUSED)
        signs *= -1 if signs.sum() < 0 else 1
        verdict = np.sign(says[:, members] @ signs).astype(np.int8)
        if _varied(molecules @ (verdict == USED), molecules @ (verdict == UNUSED)):
            found.append(MetaSite(sites[members], signs, verdict))
    return found
