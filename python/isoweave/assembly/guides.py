"""The isoforms that the annotation and long reads propose to the assembly of short reads."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from isoweave.assembly.digest import JUNCTION
from isoweave.assembly.graph import Locus
from isoweave.ragged import Ragged

ANNOTATED, DISCOVERED = -1.0, 3.0  # log odds of presence, before the short reads are seen
_ONE_MOLECULE = -1.0
_TERMINAL_EXON = 100  # bases, for a chain of introns
_HELD = 0.2  # of a chain's molecules: with so many, a longer chain makes it a truncation


class Guide(NamedTuple):
    exons: tuple[int, ...]  # on the forward strand
    log_odds: float
    molecules: int  # of a chain of long reads; else 0


def forwards(exons: Ragged, mirror: int) -> pl.DataFrame:
    """`exons` on the forward strand, and their `strand`."""
    minus, own = pl.Series(exons.firsts() >= mirror // 2), pl.col("exons")
    table = pl.DataFrame({"exons": pl.Series(exons.to_list()), "strand": 1 - 2 * minus.cast(pl.Int64)})
    return table.with_columns(exons=pl.when(minus).then(mirror - own.list.reverse()).otherwise(own))


def from_chains(chains: pl.DataFrame, mirror: int) -> pl.DataFrame:
    """From `molecules` by splice `sites`. Noisy reads make no junction known, so the strand is null."""
    sites, table = pl.col("sites"), chains.group_by("sites").agg(pl.sum("molecules"))
    exons = table.select(pl.concat_list(sites.list.first() - _TERMINAL_EXON, sites, sites.list.last() + _TERMINAL_EXON))
    return forwards(Ragged.from_arrow(exons.to_series().to_arrow()), mirror).with_columns(
        table["molecules"], strand=None, log_odds=_ONE_MOLECULE + 1.5 * table["molecules"].log()
    )


class Guides:
    def __init__(self, tables: Iterable[pl.DataFrame], low: int, high: int):
        """Each table has `exons`, `strand`, `log_odds` and perhaps `molecules`."""
        table, exons = pl.concat([*tables, pl.DataFrame(schema={"molecules": pl.Int64})], how="diagonal_relaxed"), pl.col("exons")
        table = table.filter(exons.list.len() > 2, exons.list.get(1, null_on_oob=True).is_between(low, high))
        ends = {end: exons.list.slice(1, exons.list.len() - 2).list.gather_every(2, at) for at, end in enumerate(JUNCTION)}
        introns = table.drop_nulls("strand").select("strand", **ends).explode(JUNCTION)
        self.junctions = introns.group_by(JUNCTION).agg(pl.col("strand").unique().sum())
        self._by_first: dict[tuple[int, int], list[Guide]] = defaultdict(list)
        for bounds, log_odds, molecules in table.select(exons, "log_odds", pl.col("molecules").fill_null(0)).iter_rows():
            self._by_first[bounds[1], bounds[2]].append(Guide(tuple(bounds), log_odds, molecules))

    def of(self, locus: Locus) -> list[Guide]:
        """Those with only its junctions, the likeliest first."""
        introns = set(map(tuple, locus.bounds[locus.junctions[:, :2], [1, 0]].tolist()))
        found = [
            guide
            for intron in introns & self._by_first.keys()
            for guide in self._by_first[intron]
            if introns.issuperset(zip(guide.exons[1:-1:2], guide.exons[2::2], strict=True))
        ]
        listed, holders = {guide.exons[1:-1] for guide in found if not guide.molecules}, defaultdict[tuple, float](float)
        for guide in found if any(guide.molecules for guide in found) else ():
            sites = guide.exons[1:-1]
            for cut in range(2, len(sites), 2):
                for piece in sites[:cut], sites[cut:]:
                    holders[piece] += guide.molecules or 2
        whole = (own for own in found if not own.molecules or own.exons[1:-1] in listed or holders[own.exons[1:-1]] < _HELD * own.molecules)
        return sorted(whole, key=lambda guide: (-guide.log_odds, guide.exons))
