"""New genes of one exon. Nothing but a poly(A) site tells them from stray DNA and pre-mRNA."""

from itertools import pairwise

import numpy as np
import polars as pl

from isoweave.catalogue.spliced import Isoform
from isoweave.reference.fitting import FURTHEST_PAST
from isoweave.reference.sites import signals_before

_SITE = 24  # bases between neighbouring ends at one poly(A) site
_LEAST_WITH_SIGNAL, _LEAST_WITHOUT = 5, 15  # molecules
_SHORTEST = 200


def find_unspliced(structures: pl.DataFrame, genes: np.ndarray, genome: np.ndarray) -> list[Isoform]:
    """`genes` has a start and an end for each stretch in which, or shortly after which, no new gene can lie."""
    table = structures.filter("end_seen").sort("end", "start")
    starts, ends = (np.repeat(table[name].to_numpy(), table["molecules"].to_numpy()) for name in ("start", "end"))
    edges = np.flatnonzero(np.diff(ends, prepend=-_SITE - 1, append=np.iinfo(np.int64).max) > _SITE)
    genes = genes[np.argsort(genes[:, 0])]
    reach = np.append(-1, np.maximum.accumulate(genes[:, 1]) + FURTHEST_PAST)
    found: list[Isoform] = []
    for first, last in pairwise(edges):
        if last - first < _LEAST_WITH_SIGNAL:
            continue
        end = int(ends[(first + last) // 2])
        own = np.sort(starts[first:last][abs(ends[first:last] - end) <= _SITE])
        start, least = int(own[len(own) // 10]), _LEAST_WITHOUT
        if signals_before(np.array([end]), genome)[0]:
            least = _LEAST_WITH_SIGNAL
        if len(own) < least or end - start < _SHORTEST or start < reach[genes[:, 0].searchsorted(end)]:
            continue
        molecules = len(own)
        while found and found[-1].exons[1] > start:  # an earlier poly(A) site of the same gene
            earlier = found.pop()
            start, molecules = min(start, earlier.exons[0]), molecules + earlier.molecules
        found.append(Isoform((start, end), molecules, molecules, False, False))
    return found
