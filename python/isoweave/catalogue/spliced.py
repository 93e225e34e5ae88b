"""New spliced isoforms, from the molecules that no annotated transcript explains.

A *chain* is the splice sites of a molecule. Most chains are pieces of longer ones, so a chain becomes an isoform only
if enough molecules need it, and its ends are either real or can be completed along the annotation.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.catalogue.termini import KnownPaths, Pile, find_pile
from isoweave.molecules.evidence import sites_of
from isoweave.reference.fitting import SHORTEST_OVERHANG
from isoweave.reference.models import Models

_LEAST_MOLECULES = 2
_LEAST_SHARE = 0.01  # of the molecules at the chain's least used splice site
_MOST_CHAINS = 300  # through one junction. Of a tangled locus, the best-supported are kept.
_ANNOTATED_END = 100  # bases within which an end is the annotated one
_SURE, _POSSIBLE = 1e-3, 0.25  # chances of a pile of ends by truncation alone
_LEAST_PILE = 3
_LEAST_REACH = 12  # bases into a terminal exon, in some molecule. Fewer may be of another exon.
_DOMINANT = 4  # times the molecules that go on, for a piece of a longer new chain to be an isoform too
_LEAST_TO_COMPLETE = 4


class Isoform(NamedTuple):
    exons: tuple[int, ...]  # bounds
    molecules: int  # that it explains, and that no annotated transcript does
    full_length: int  # those with all of its introns
    completed_start: bool
    completed_end: bool


class _Chain:
    """Its molecules are rows of `ends`, `seen` and `weights`. The two columns are for the 5' and 3' side."""

    def __init__(self, sites: tuple[int, ...], ends: np.ndarray, seen: np.ndarray, weights: np.ndarray, known: bool):
        self.sites, self.ends, self.seen, self.weights, self.known = sites, ends, seen, weights, known
        self.molecules, self.free = int(weights.sum()), np.ones(len(weights), bool)
        self.pieces: list[tuple[_Chain, int, np.ndarray]] = []  # each with its offset here, and its rows that fit
        self.holder: _Chain | None = None  # the best-supported longer chain that it is a piece of
        self.passing = [0, 0]  # molecules that have this chain, and a further intron on that side

    def introns(self) -> Iterator[tuple[int, int]]:
        return zip(self.sites[::2], self.sites[1::2], strict=True)

    def fitting(self, sites: tuple[int, ...], offset: int) -> np.ndarray:
        """Its molecules that fit longer splice sites, in which its own start at `offset`."""
        after = offset + len(self.sites)
        low, high = sites[offset - 1] if offset else -np.inf, sites[after] if after < len(sites) else np.inf
        return (self.ends[:, 0] >= low - SHORTEST_OVERHANG) & (self.ends[:, 1] <= high + SHORTEST_OVERHANG)

    def mostly(self, rows: np.ndarray) -> bool:
        return 2 * self.weights[rows].sum() > self.molecules

    def support(self) -> int:
        """The molecules that it would explain, but for those that another, commoner chain may have left."""
        own = {piece for piece, _, rows in self.pieces if piece.mostly(rows)}
        return sum(
            int(piece.weights[rows & piece.free].sum())
            for piece, _, rows in self.pieces
            if piece is self
            or not any(
                rival and rival not in own and rival.molecules > self.molecules for rival in (piece, piece.holder)
            )
        )

    def outer_ends(self, side: int, seen_only: bool = True) -> np.ndarray:
        """Of its own molecules, and at the 3' side of its pieces that end in the same exon."""
        found = []
        for piece, offset, rows in self.pieces:
            if piece is self or (side > 0 and offset + len(piece.sites) == len(self.sites)):
                rows = rows & (piece.seen[:, int(side > 0)] | (not seen_only))
                found.append(np.repeat(side * piece.ends[rows, int(side > 0)], piece.weights[rows]))
        return np.sort(np.concatenate(found))


def _list_chains(structures: pl.DataFrame, junctions: Mapping[tuple[int, int], int], shadows: set) -> list[_Chain]:
    """Those with only real junctions that are no shadows, best-supported first."""
    table = structures.with_columns(sites=sites_of(pl.col("blocks")))
    groups = table.with_row_index().group_by("sites").agg("index", pl.sum("molecules"), pl.col("known").any())
    ends, seen = table.select("start", "end").to_numpy(), table.select("start_seen", "end_seen").to_numpy()
    weights, chains, crowding = table["molecules"].to_numpy(), [], Counter[tuple[int, int]]()
    for sites, rows, _, known in groups.sort(-pl.col("molecules"), "sites").iter_rows():
        introns = list(zip(sites[::2], sites[1::2], strict=True))
        if tuple(sites) not in shadows and all(
            intron in junctions and crowding[intron] < _MOST_CHAINS for intron in introns
        ):
            crowding.update(introns)
            chains.append(_Chain(tuple(sites), ends[rows], seen[rows], weights[rows], known))
    return chains


def _link(chains: list[_Chain]) -> None:
    """Tell each chain its pieces, itself among them."""
    holders = defaultdict(list)
    for chain in chains:
        for number, intron in enumerate(chain.introns()):
            holders[intron].append((chain, 2 * number))
    for piece in chains:
        for chain, offset in holders[piece.sites[0], piece.sites[1]]:
            if chain.sites[offset : offset + len(piece.sites)] == piece.sites:
                rows = piece.fitting(chain.sites, offset)
                chain.pieces.append((piece, offset, rows))
                if chain is not piece and piece.mostly(rows):
                    piece.holder = piece.holder or chain
                    piece.passing[0] += chain.molecules * (offset > 0)
                    piece.passing[1] += chain.molecules * (offset + len(piece.sites) < len(chain.sites))


class _Builder:
    def __init__(self, junctions: Mapping[tuple[int, int], int], models: Models, hazard: float):
        self.paths, self.hazard = KnownPaths(models, junctions), hazard
        self.depths = Counter[int]()
        for (donor, acceptor), molecules in junctions.items():
            self.depths[donor] += molecules
            self.depths[-acceptor] += molecules
        self.isoforms: dict[tuple[int, ...], Isoform] = {}

    def needed(self, chain: _Chain) -> float:
        depth = min(max(self.depths[donor], self.depths[-acceptor]) for donor, acceptor in chain.introns())
        return max(_LEAST_MOLECULES, _LEAST_SHARE * depth)

    def _pile(self, chain: _Chain, side: int) -> Pile | None:
        site = side * chain.sites[-1 if side > 0 else 0]
        return find_pile(chain.outer_ends(side), site, chain.passing[side > 0], self.hazard)

    def stands_out(self, chain: _Chain) -> bool:
        """Whether it has ends of its own, although longer chains hold it."""
        piles = ((self._pile(chain, side), chain.passing[side > 0]) for side in (-1, 1) if chain.passing[side > 0])
        return all(pile and pile.chance < _SURE and pile.molecules >= _DOMINANT * passing for pile, passing in piles)

    def outer_bounds(self, chain: _Chain, side: int) -> tuple[int, ...]:
        """Its bounds beyond its outermost splice site: an end, a known path, or none if it cannot be told."""
        site, pile = side * chain.sites[-1 if side > 0 else 0], self._pile(chain, side)
        end = pile.end if pile else int(chain.outer_ends(side, seen_only=False)[-1])
        if chain.outer_ends(side, seen_only=False)[-1] - site < _LEAST_REACH:
            return ()
        ways = self.paths.ways(site, end, side)
        nearest = min(ways.ends, key=lambda known: abs(known - end), default=None)
        if nearest is not None and abs(nearest - end) <= _ANNOTATED_END:
            return (nearest,)
        if pile is None:
            return ways.path
        sure = pile.chance < _SURE and pile.molecules >= _LEAST_PILE
        if len(ways.path) == 1:  # in an exon that ends a transcript
            return (end,) if sure or end > ways.path[0] else ways.path
        if side > 0 and not chain.known:  # a tail was seen there
            return (end,) if pile.molecules >= 2 or not ways.path else ways.path
        if ways.path or chain.known:
            return (end,) if sure else ways.path
        return (end,) if pile.chance < _POSSIBLE else ()

    def take(self, chain: _Chain) -> None:
        support = chain.support()
        if support < self.needed(chain) or not chain.free.any():
            return
        before, after = self.outer_bounds(chain, -1), self.outer_bounds(chain, 1)
        completed = len(before) > 1, len(after) > 1
        if not before or not after or (any(completed) and support < _LEAST_TO_COMPLETE):
            return
        exons = (*(-position for position in before[::-1]), *chain.sites, *after)
        isoform = Isoform(exons, support, chain.molecules * (not any(completed)), *completed)
        earlier = self.isoforms.get(exons[1:-1])
        self.isoforms[exons[1:-1]] = earlier._replace(molecules=earlier.molecules + support) if earlier else isoform
        for piece, _, rows in chain.pieces:
            piece.free &= ~rows


def find_spliced(
    structures: pl.DataFrame, junctions: Mapping[tuple[int, int], int], shadows: set, models: Models, hazard: float
) -> list[Isoform]:
    """`structures` have `blocks`, `start`, `end`, whether those were `seen`, `molecules`, and whether their chain is a
    piece of a `known` one. `hazard` is the chance that a cDNA stops at any one base."""
    chains, builder = _list_chains(structures, junctions, shadows), _Builder(junctions, models, hazard)
    _link(chains)
    for chain in chains:
        if any(chain.passing) and chain.molecules >= _LEAST_PILE and builder.stands_out(chain):
            builder.take(chain)
    for chain in sorted(chains, key=lambda chain: -len(chain.sites)):
        builder.take(chain)
    return list(builder.isoforms.values())
