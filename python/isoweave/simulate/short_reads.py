"""Stranded pairs of short reads, with a 3' bias, some pre-mRNA, and adapters where a fragment is short."""

from pathlib import Path

import numpy as np
from xopen import xopen

from isoweave.dna import encode
from isoweave.ragged import Ragged, frozen
from isoweave.reference.blocks import lengths_of
from isoweave.reference.genome import spliced
from isoweave.simulate.molecules import Rnas
from isoweave.simulate.sequencer import write_records

_READ, _FRAGMENT, _SPREAD, _SHORTEST = 100, 200, 55, 50  # bases
_PRE_MRNA, _ERRORS, _QUALITY = 0.04, 0.002, 36
_ADAPTER = np.resize(encode("AGATCGGAAGAGCACACGTCTGAACTCCAGTCAC"), _READ)
_BATCH = 50_000


def _fragments(rnas: Rnas, codes: Ragged, models: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
    """Bases, and the start and the size of each fragment among them."""
    lengths, exons = codes.lengths()[models], rnas.exons
    sizes = rng.normal(_FRAGMENT, _SPREAD, len(models)).astype(np.int64).clip(_SHORTEST, lengths)
    starts = codes.offsets[models] + (rng.power(1.2, len(models)) * (lengths - sizes + 1)).astype(np.int64)
    rows = np.flatnonzero(
        (rng.random(len(models)) < _PRE_MRNA) & (exons.lengths()[models] > 2) & (models < rnas.models)
    )
    first = rng.integers(exons.firsts()[models[rows]], exons.lasts()[models[rows]] - sizes[rows])
    unspliced = spliced(rnas.genome, frozen(np.column_stack([first, first + sizes[rows]]).ravel()))
    starts[rows] = len(codes.values) + np.cumsum(sizes[rows]) - sizes[rows]
    return np.append(codes.values, unspliced) & 3, starts[:, None], sizes[:, None]


def write_short_reads(paths: list[Path], rnas: Rnas, shares: np.ndarray, pairs: int, rng: np.random.Generator) -> None:
    """The first mate is the reverse complement of the RNA, as with dUTP."""
    expressed, places = np.flatnonzero(shares), np.arange(_READ)
    rnas = Rnas(rnas.genome, rnas.exons.take(expressed), int(expressed.searchsorted(rnas.models)))
    codes = Ragged.from_lengths(spliced(rnas.genome, rnas.exons.values), lengths_of(rnas.exons))
    odds = shares[expressed] * np.maximum(codes.lengths() - _FRAGMENT, _SPREAD / 2)
    with xopen(paths[0], "wb", threads=0) as first, xopen(paths[1], "wb", threads=0) as second:
        for done in range(0, pairs, _BATCH):
            bases, starts, sizes = _fragments(
                rnas, codes, rng.choice(len(odds), min(_BATCH, pairs - done), p=odds / odds.sum()), rng
            )
            within = np.minimum(places, sizes - 1)
            for file, read in (first, bases[starts + sizes - 1 - within] ^ 3), (second, bases[starts + within]):
                read = np.where(places < sizes, read, _ADAPTER[places - sizes.clip(0, _READ)])
                read[rng.random(read.shape) < _ERRORS] ^= 1
                write_records(file, done, Ragged.from_rows(read | _QUALITY << 2))
