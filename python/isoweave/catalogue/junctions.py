"""Which new junctions are real, and for which junction each of the others is a misreading.

A misplaced junction leaves errors next to it, so it is hardly ever read *clean*; a real one is as often as any other.
"""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.graphs import best_of, near_pairs
from isoweave.ragged import frozen
from isoweave.reference.genome import spliced
from isoweave.reference.sites import Motif, motifs_of, repeats_at

_NEAR = 9  # bases, within which errors move a splice site
_CLEAN_SHARE = 0.3  # of the run's own share of clean junctions
_LEAST_BESIDE = 3  # clean molecules, for a junction beside a stronger one
_LEAST_WITHOUT_MOTIF = 5
# Bases that stand at both ends of an intron, from which on it is more likely a jump of the reverse transcriptase.
_SWITCH_WITHOUT_MOTIF, _SWITCH = 5, 12


class Junctions(NamedTuple):
    real: dict[tuple[int, int], int]  # the molecules of each annotated or credible junction
    snaps: np.ndarray  # rows of a donor and acceptor as seen, and as meant
    # For a real junction, each real one so near that its reads are mistaken for this one, and at what odds.
    twins: dict[tuple[int, int], list[tuple[tuple[int, int], float]]]


def _credible(table: pl.DataFrame, points: np.ndarray, clean_rate: float, genome: np.ndarray) -> np.ndarray:
    molecules, clean = table["molecules"].to_numpy(), table["clean"].to_numpy()
    repeats = repeats_at(points, genome)
    plausible = np.where(
        motifs_of(points, genome) == Motif.OTHER,
        (clean >= _LEAST_WITHOUT_MOTIF) & (repeats < _SWITCH_WITHOUT_MOTIF),
        (clean >= 1) & (repeats < _SWITCH),
    )
    return plausible & (molecules >= 2) & (clean >= _CLEAN_SHARE * clean_rate * molecules)


def _confusion(seen: list[int], meant: list[int], clean_rate: float, genome: np.ndarray) -> float:
    """The odds that one real junction is read as another. Noisy reads lose a unit of a tandem repeat far more often
    than they make any other such error: in half of the reads at 89% identity."""
    odds, lost = (1 - clean_rate) / clean_rate, seen[1] - seen[0] - meant[1] + meant[0]
    if lost > 0:
        units = spliced(genome, frozen(np.array([seen[0] - lost, *meant, seen[1] + lost]))).tolist()
        if len(units) == 3 * lost and units[lost:-lost] in (units[:lost], units[-lost:]):
            return max(0.1 * odds, 1.5 * odds**2)
    return 0.1 * odds


def judge_junctions(
    seen: pl.DataFrame, annotated: np.ndarray, clean_rate: float, tolerance: int, genome: np.ndarray
) -> Junctions:
    """`seen` has tallies of junctions. One that is not real snaps to the strongest real one within `tolerance`."""
    known = pl.DataFrame(annotated, schema=["donor", "acceptor"], orient="row").with_columns(known=True)
    table = seen.group_by("donor", "acceptor").sum().join(known, on=["donor", "acceptor"], how="full", coalesce=True)
    table = table.fill_null(0).fill_null(False).sort("donor", "acceptor")
    points = table.select("donor", "acceptor").to_numpy(order="c", writable=True)
    molecules, clean, is_known = (table[name].to_numpy() for name in ("molecules", "clean", "known"))
    real = is_known | _credible(table, points, clean_rate, genome)
    ranks = np.argsort(np.lexsort((~is_known, -molecules)))

    one, other = near_pairs(points, max(_NEAR, tolerance))
    shifts = points[other] - points[one]
    close = abs(shifts).max(axis=1, initial=0)
    # Errors alone make a clean junction beside a real one now and then: in about 1% of the reads at 89% identity.
    noise = np.maximum(_LEAST_BESIDE, (0.002 + 0.05 * (1 - clean_rate)) * clean[other])
    dwarfed = (ranks[other] < ranks[one]) & (clean[one] < noise)
    alike = (shifts[:, 0] == shifts[:, 1]) & (close <= repeats_at(points, genome)[one])
    alike &= is_known[other] | (ranks[other] < ranks[one])
    real[one[~is_known[one] & real[other] & (close <= _NEAR) & (dwarfed | alike)]] = False

    allowed = ~real[one] & real[other] & (close <= tolerance)
    meant = best_of(one[allowed], other[allowed], ranks)
    totals = np.bincount(meant, molecules, len(meant)).astype(np.int64)
    snaps = np.column_stack([points, points[meant]])[meant != np.arange(len(meant))]
    twins = defaultdict(list)
    both = (totals[one] > 0) & (totals[other] > 0) & real[one] & real[other] & (close <= _NEAR)
    for junction, twin in zip(points[one[both]].tolist(), points[other[both]].tolist(), strict=True):
        twins[tuple(junction)].append((tuple(twin), _confusion(junction, twin, clean_rate, genome)))
    return Junctions(dict(zip(map(tuple, points[real].tolist()), totals[real].tolist(), strict=True)), snaps, twins)


def find_shadows(chains: pl.DataFrame, junctions: Junctions) -> set[tuple[int, ...]]:
    """The splice sites of chains that are no commoner than misreadings of a chain with a twin junction would be."""
    donors = pl.Series([donor for donor, _ in junctions.twins], dtype=pl.Int64).implode()
    chains = chains.filter(pl.col("sites").list.eval(pl.element().is_in(donors)).list.any())
    counts = {tuple(sites): molecules for sites, molecules in chains.select("sites", "molecules").iter_rows()}
    shadows = set()
    for sites, molecules in counts.items():
        expected = sum(
            odds * counts.get((*sites[:i], *twin, *sites[i + 2 :]), 0)
            for i in range(0, len(sites), 2)
            for twin, odds in junctions.twins.get(sites[i : i + 2], ())
        )
        if molecules <= expected + 2 * expected**0.5:
            shadows.add(sites)
    return shadows
