"""Tell which reads of one droplet and locus are copies of one molecule.

Reads with the same UMI start as one cluster. From the largest down, a cluster joins a larger one if the odds favour a
misreading over another molecule: the likelihood ratio of the two UMIs, given their base qualities, against the number
of molecules that it could resemble by chance. A second round, *scatter reduction*, gives weak clusters whose UMI was
badly misread another chance, with the evidence that PCR copies start and end at the same bases.
"""

from typing import NamedTuple

import numpy as np

from isoweave.dna import ERROR_CHANCE, to_words, without_base, word_distance
from isoweave.jit import inner, kernel
from isoweave.ragged import run_offsets

WELL_SUPPORTED = 3  # reads
_DWARFED = 20  # a molecule with this many times the reads can yield one misreading several times
_MARGIN = 2.0  # log odds asked of the first round, which leaves close calls to the second
_NEIGHBOURS = 32  # on each side, in the order of their ends, with which a cluster is compared in full
_BAND = 3
_SAME_END = 6  # bases
_ENDS_AGREE = 0.8  # for copies of a molecule

_ERROR = np.minimum(0.5, ERROR_CHANCE + 0.006)  # of either of two reads, by the lower quality
_MATCH, _MISMATCH, _GAP = np.log(4 * (1 - _ERROR)), np.log(4 * 0.2 * _ERROR), np.log(0.3 * _ERROR + 0.004)


class Tagged(NamedTuple):
    """Reads, or clusters of them."""

    droplet: np.ndarray
    group: np.ndarray  # within a droplet; only the members of a group are compared
    umi: np.ndarray  # a row of calls
    ends: np.ndarray  # a row of two positions, 5' and 3'
    seen: np.ndarray  # for each end, whether it is the cDNA's own and not where the read broke off


@inner
def log_odds(one: np.ndarray, other: np.ndarray, row: np.ndarray) -> float:
    """That two UMIs are readings of one. An indel shifts the far end out of view, so there an overhang is free."""
    length, best = len(one), -np.inf
    row[:] = -np.inf
    for i in range(length + 1):
        diagonal = -np.inf if i <= _BAND else row[i - _BAND - 1]
        left = -np.inf
        for j in range(max(0, i - _BAND), min(length, i + _BAND) + 1):
            behind = min(one[max(0, i - 1)], other[max(0, j - 1)]) >> 2
            ahead = min(one[min(i, length - 1)], other[min(j, length - 1)]) >> 2
            score = max(row[j], left) + _GAP[min(behind, ahead)] if i or j else 0.0
            if i and j:
                score = max(score, diagonal + (_MISMATCH if (one[i - 1] ^ other[j - 1]) & 3 else _MATCH)[behind])
            diagonal, row[j], left = row[j], score, score
            if i == length or j == length:
                best = max(best, score)
    return best


@inner
def _end_evidence(clusters: Tagged, one: int, other: int, side: int, ends: np.ndarray) -> float:
    """Log odds from one end of two clusters. `ends` has that end of all in their group, sorted."""
    end = clusters.ends[one, side]
    if abs(end - clusters.ends[other, side]) > _SAME_END:
        return np.log(1 - _ENDS_AGREE) * (clusters.seen[one, side] and clusters.seen[other, side])
    bystanders = np.searchsorted(ends, end + _SAME_END + 1) - np.searchsorted(ends, end - _SAME_END) - 2
    return max(0.0, np.log(_ENDS_AGREE * (len(ends) - 1) / (bystanders + 0.3)))


@kernel
def _deletion_index(words: np.ndarray, length: int) -> tuple[np.ndarray, np.ndarray]:
    keys = np.empty(len(words) * length, np.int64)
    for i in range(len(keys)):
        keys[i] = without_base(words[i // length], length, i % length)
    order = np.argsort(keys, kind="mergesort")
    return keys[order], order // length


@kernel
def _link(
    clusters: Tagged, words: np.ndarray, sizes: np.ndarray, groups: np.ndarray, priors: np.ndarray, scatter: bool
) -> np.ndarray:
    """The cluster that each joins, or itself. Those of a group come largest first.

    Candidates are one edit away or end nearby, so a group of n takes n log n.
    """
    length = clusters.umi.shape[1]
    parents, compared = np.arange(len(words)), np.full(len(words), -1)
    row, masks, candidates = (
        np.empty(length + 1),
        np.empty(4, np.int64),
        np.empty(4 * length**2 + 3 * _NEIGHBOURS, np.int64),
    )
    for group in range(len(groups) - 1):
        first, count = groups[group], groups[group + 1] - groups[group]
        if count == 1:
            continue
        by_end = np.argsort(clusters.ends[first : first + count, 0], kind="mergesort")
        starts, ranks = clusters.ends[first : first + count, 0][by_end], np.argsort(by_end, kind="mergesort")
        ends = np.sort(clusters.ends[first : first + count, 1])
        keys, owners = _deletion_index(words[first : first + count * (count > _NEIGHBOURS)], length)
        for one in range(first + 1, first + count):
            if scatter and sizes[one] >= WELL_SUPPORTED:
                continue
            nearby = by_end[max(0, ranks[one - first] - _NEIGHBOURS) : ranks[one - first] + _NEIGHBOURS + 1]
            found = len(nearby)
            candidates[:found] = nearby
            for position in range(length if len(keys) else 0):
                key = without_base(words[one], length, position)
                slot = np.searchsorted(keys, key)
                while slot < len(keys) and keys[slot] == key and found < len(candidates):
                    if slot == 0 or keys[slot - 1] != key or owners[slot - 1] != owners[slot]:
                        candidates[found], found = owners[slot], found + 1
                    slot += 1
            best = 0.0
            for i in range(found):
                other = first + candidates[i]
                if other >= one or parents[other] != other or compared[other] == one:
                    continue
                compared[other] = one
                rival = sizes[other] < _DWARFED * sizes[one]
                if rival and sizes[one] >= WELL_SUPPORTED:
                    continue
                if word_distance(words[other], length, clusters.umi[one], masks) > length // 3 + 1:
                    continue
                odds = log_odds(clusters.umi[one], clusters.umi[other], row) + np.log(sizes[other] / count)
                odds += priors[one] - 3.0 * (rival and sizes[one] > 1)  # two reads would have made one mistake
                if scatter:
                    odds += _end_evidence(clusters, one, other, 0, starts) + _end_evidence(
                        clusters, one, other, 1, ends
                    )
                if odds > best:
                    best, parents[one] = odds, other
    return parents


def cluster_umis(reads: Tagged) -> tuple[np.ndarray, np.ndarray]:
    """For each read, the number of its molecule; and each molecule's UMI. Earlier reads stand for their equals."""
    words = to_words(reads.umi)
    order = np.lexsort((words, reads.group))
    runs = run_offsets(reads.group[order], words[order])
    member = np.empty(len(words), np.int64)
    member[order] = np.repeat(np.arange(len(runs) - 1), np.diff(runs))
    clusters = Tagged(*(field[order[runs[:-1]]] for field in reads))
    clusters = clusters._replace(umi=np.maximum.reduceat(reads.umi[order], runs[:-1]))  # the best quality of each base
    for scatter in False, True:
        sizes, words = np.bincount(member), to_words(clusters.umi)
        order = np.lexsort((words, ERROR_CHANCE[clusters.umi >> 2].sum(axis=1), -sizes, clusters.group))
        clusters = Tagged(*(field[order] for field in clusters))
        # The odds that a read is a copy at all, from how often its droplet's reads are.
        distinct = np.bincount(clusters.droplet)
        priors = np.log((np.bincount(reads.droplet) - distinct + 1) / (distinct + 1))[clusters.droplet]
        groups = run_offsets(clusters.group)
        parents = _link(clusters, words[order], sizes[order], groups, priors - (0 if scatter else _MARGIN), scatter)
        kept, joined = np.unique(parents, return_inverse=True)
        member, clusters = joined[np.argsort(order)][member], Tagged(*(field[kept] for field in clusters))
    return member, to_words(clusters.umi)
