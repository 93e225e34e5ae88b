"""The isoforms that the annotation and long reads propose to the assembly of short reads."""

from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

import polars as pl

from isoweave.assembly.digest import JUNCTION
from isoweave.assembly.graph import Locus
from isoweave.ragged import Ragged

ANNOTATED, DISCOVERED = -1.0, 5.0  # log odds of presence, before the short reads are seen
_ONE_MOLECULE = 2.5  # the same, of a long read all of whose junctions the short reads have
_OWN_END = 30  # bases past a longer chain's splice site, at which a chain is no truncation of that
_MOST_GUIDES, _LEAST_SHARE = 100, 0.002  # of a locus, and of its molecules
_KNOWN = 3  # long-read molecules, for which one short read is enough to make a junction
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
    """From `molecules` by splice `sites`. Aligned reads may be of either strand, so theirs is not taken."""
    sites, table = pl.col("sites"), chains.group_by("sites").sum()
    first, last = (pl.col(name) // pl.col("molecules") for name in ("first", "last"))
    exons = table.select(pl.concat_list(sites.list.first() - first, sites, sites.list.last() + last))
    return forwards(Ragged.from_arrow(exons.to_series().to_arrow()), mirror).with_columns(
        table["molecules"], strand=0, log_odds=_ONE_MOLECULE + 4 * table["molecules"].log()
    )


def _holds(longer: Guide, piece: Guide) -> bool:
    """Whether the molecules of a chain may well be truncated ones of a longer isoform."""
    exons, own = longer.exons, piece.exons
    if len(exons) <= len(own) or 0 < longer.molecules < _HELD * piece.molecules or own[1] not in exons:
        return False
    first = exons.index(own[1]) - 1
    last = first + len(own) - 1
    inside = (first == 0 or own[0] > exons[first] - _OWN_END) and (
        last >= len(exons) - 1 or own[-1] < exons[last] + _OWN_END
    )
    return inside and last < len(exons) and exons[first + 1 : last] == own[1:-1]


class Guides:
    def __init__(self, tables: Iterable[pl.DataFrame], low: int, high: int):
        """Each table has `exons`, `strand`, `log_odds` and perhaps `molecules`."""
        table, exons = (
            pl.concat([*tables, pl.DataFrame(schema={"molecules": pl.Int64})], how="diagonal_relaxed"),
            pl.col("exons"),
        )
        table = table.filter(exons.list.len() > 2, exons.list.get(1, null_on_oob=True).is_between(low, high))
        ends = {
            end: exons.list.slice(1, exons.list.len() - 2).list.gather_every(2, at) for at, end in enumerate(JUNCTION)
        }
        introns = table.select("strand", pl.col("molecules").fill_null(_KNOWN), **ends).explode(JUNCTION)
        known = introns.group_by(JUNCTION).agg(pl.col("strand").unique().sum(), pl.sum("molecules"))
        self.junctions = known.filter(pl.col("molecules") >= _KNOWN).drop("molecules")
        self._by_first: dict[tuple[int, int], list[Guide]] = defaultdict(list)
        for bounds, log_odds, molecules in table.select(
            exons, "log_odds", pl.col("molecules").fill_null(0)
        ).iter_rows():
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
        found.sort(key=lambda guide: (-guide.log_odds, guide.exons))
        found, least = found[:_MOST_GUIDES], _LEAST_SHARE * sum(guide.molecules for guide in found)
        listed = {guide.exons[1:-1] for guide in found if not guide.molecules}
        return [
            guide
            for guide in found
            if not guide.molecules
            or guide.exons[1:-1] in listed
            or (guide.molecules >= least and not any(_holds(other, guide) for other in found))
        ]
