"""Rows with the same targets and nearly the same ratios of likelihoods become one, with the mean of those."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from isoweave.dna import scramble_all
from isoweave.quantify.em import Rows, normalised
from isoweave.ragged import Ragged, expand, run_offsets
from isoweave.threads import in_threads

_ALIKE = 0.7  # the width, in natural logs, of the likelihood ratios that are merged
_NEGLIGIBLE = 1e-6  # of a row's best likelihood
_UNITS = 2**24  # of a likelihood. Sums of whole numbers are exact, and so do not depend on how the rows were cut.


class _Sums(NamedTuple):
    hashes: np.ndarray
    options: Ragged
    likelihoods: np.ndarray
    counts: np.ndarray


def _hashed(options: Ragged, likelihoods: np.ndarray, counts: np.ndarray) -> _Sums:
    keys, which = np.unique(options.owners() << 32 | options.values, return_inverse=True)
    row, target, weights = keys >> 32, keys & 0xFFFFFFFF, np.bincount(which, likelihoods)
    weights = weights / np.maximum.reduceat(weights, run_offsets(row)[:-1])[row]
    row, target, weights = (values[weights >= _NEGLIGIBLE] for values in (row, target, weights))
    offsets, steps = run_offsets(row), np.round(-np.log(weights) / _ALIKE).astype(np.int64)
    hashes = np.bitwise_xor.reduceat(scramble_all(target << 8 | steps), offsets[:-1])
    return _Sums(hashes, Ragged(target, offsets), np.ceil(normalised(weights, offsets) * _UNITS) * counts[row], counts)


def _summed(parts: Sequence[_Sums]) -> _Sums:
    columns = ((own.hashes, own.options.values, own.options.lengths(), *own[2:]) for own in parts)
    hashes, targets, lengths, likelihoods, counts = map(np.concatenate, zip(*columns, strict=True))
    offsets = Ragged.from_lengths(targets, lengths).offsets
    hashes, firsts, merged = np.unique(hashes, return_index=True, return_inverse=True)
    kept = expand(offsets, firsts)
    slots = np.repeat(kept.offsets[merged] - offsets[:-1], lengths) + np.arange(len(targets))
    options = Ragged(targets[kept.values], kept.offsets)
    return _Sums(hashes, options, np.bincount(slots, likelihoods), np.bincount(merged, counts))


def merge_alike(parts: Iterable[Rows], threads: int = 1) -> Rows:
    """Of the parts together. Memory follows the size of the result, not that of all parts."""
    held: list[_Sums] = []
    for part in in_threads(lambda rows: _summed([_hashed(*rows)]), parts, threads):
        held.append(part)
        if sum(len(own.hashes) for own in held[1:]) > len(held[0].hashes):
            held = [_summed(held)]
    _, options, likelihoods, counts = _summed(held)
    return Rows(options, normalised(likelihoods, options.offsets), counts)
