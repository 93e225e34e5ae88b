"""Fusions and their isoforms, from the molecules that cross the joins that passed.

A fusion is one join, or two in a row. Each of its isoforms has a *segment* for each partner: the bounds of a
transcript, cut at the breakpoints.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby, product
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from isoweave.catalogue.joins import PASS, SIDES
from isoweave.catalogue.naming import digest
from isoweave.molecules.misalignment import Corrections
from isoweave.ragged import Ragged, frozen
from isoweave.reference.blocks import ending_at, offset_in, starting_at
from isoweave.reference.fitting import fit_transcript, models_in
from isoweave.reference.genome import Contigs
from isoweave.reference.models import Features, Models, exons_of

_LEAST_MOLECULES = 2  # for a further isoform, or for a fusion whose join is also in a longer one
_LEAST_SHARE = 0.02  # of a fusion's molecules, for a further isoform
_MOST_MOLECULES, _MOST_SEGMENTS = 500, 12  # that are tried: for each fusion, and for each of its partners
_RUNS_ON = 30  # bases past a breakpoint
_BOUNDS = pl.List(pl.Int64)
_ISOFORMS = {
    "transcript_id": pl.String(),
    "gene": pl.Int64(),
    "segments": pl.List(_BOUNDS),
    "sources": pl.List(_BOUNDS),
}


class Fused(NamedTuple):
    molecule: int
    joins: tuple[int, ...]
    parts: list[np.ndarray]  # bounds, cut at the breakpoints
    start_seen: bool
    end_seen: bool

    def at(self, join: int) -> Fused:
        """As a molecule of one of its joins alone."""
        first = self.joins.index(join)
        seen = self.start_seen and first == 0, self.end_seen and first == len(self.joins) - 1
        return Fused(self.molecule, (join,), self.parts[first : first + 2], *seen)


class _Segment(NamedTuple):
    bounds: np.ndarray
    sources: list[int]  # the transcripts that fit the same molecules, best first; none if it is as the molecules show
    fitting: np.ndarray  # of each molecule


def sighted(chimeras: pl.DataFrame, sightings: pl.DataFrame) -> pl.DataFrame:
    """With the `join` of each row, if it is a candidate."""
    points = pl.col("left").list.last(), pl.col("right").list.first()
    return chimeras.hstack(chimeras.select(points).join(sightings, on=SIDES, how="left", maintain_order="left")[:, 2:])


def list_fused(chimeras: pl.DataFrame, joins: pl.DataFrame, sightings: pl.DataFrame, fixes: Corrections) -> list[Fused]:
    """The molecules with a join that passed. The rows of a molecule follow each other."""
    passed = joins.filter(status=PASS).select("join", at_left="left", at_right="right")
    rows = sighted(chimeras, sightings).with_columns(
        rows=pl.len().over("molecule"), first=pl.col("molecule").is_first_distinct()
    )
    rows = rows.join(passed, on="join", maintain_order="left")
    for side in SIDES:
        blocks, _ = fixes.apply(Ragged.from_arrow(rows[side].to_arrow()), np.zeros(len(rows), bool))
        rows = rows.with_columns(pl.Series(side, blocks.to_list()))
    found = []
    for molecule, group in groupby(rows.iter_rows(named=True), lambda row: row["molecule"]):
        own = list(group)
        parts = [np.array(own[0]["left"])]
        for row in own:
            parts[-1:] = ending_at(parts[-1], row["at_left"]), starting_at(np.array(row["right"]), row["at_right"])
        seen = (
            own[0]["start_seen"] and own[0]["first"],
            own[0]["end_seen"] and not (own[-1]["first"] and own[-1]["rows"] > 1),
        )
        found.append(Fused(molecule, tuple(row["join"] for row in own), list(map(frozen, parts)), *seen))
    return found


def _group(fused: list[Fused], points: dict[int, dict[str, Any]]) -> dict[tuple[int, ...], list[Fused]]:
    """The molecules of each fusion. One join of a longer fusion is also a fusion if molecules pass the other by."""
    groups = defaultdict(list)
    for molecule in fused:
        groups[molecule.joins].append(molecule)
    for joins in [joins for joins in groups if len(joins) > 1 and len(groups[joins]) < _LEAST_MOLECULES]:
        groups[joins[:1]] += [molecule.at(joins[0]) for molecule in groups.pop(joins)]
    for head, tail in [joins for joins in groups if len(joins) > 1]:
        groups[head,] = [one for one in groups[head,] if one.parts[1][-1] > points[tail]["left"] + _RUNS_ON]
        groups[tail,] = [one for one in groups[tail,] if one.parts[0][0] < points[head]["right"] - _RUNS_ON]
    return {joins: groups[joins] for joins in sorted(groups) if len(groups[joins]) >= _LEAST_MOLECULES}


def _cut_models(models: Models, start: int | None, end: int | None) -> Iterator[tuple[int, np.ndarray]]:
    """The transcripts with an exon at each given breakpoint, cut there."""
    inside = [position for position in (start, end and end - 1) if position]
    edge = int(models.loci.searchsorted(inside[0], side="right"))
    for model in range(*models_in(models, edge // 2)) if edge % 2 else ():
        bounds = exons_of(models).row(model)
        if all(offset_in(bounds, position) >= 0 for position in inside):
            bounds = ending_at(bounds, end) if end else bounds
            yield int(models.transcript[model]), frozen(starting_at(bounds, start) if start else bounds)


def _segments(
    parts: list[np.ndarray], start: int | None, end: int | None, models: Models, coding: np.ndarray, genome: np.ndarray
) -> list[_Segment]:
    """One for each set of these parts that something fits. `start` and `end` are breakpoints, where there are any."""
    options = []
    for transcript, bounds in _cut_models(models, start, end):
        fits, before, after = np.array([fit_transcript(part, bounds, genome, 0) for part in parts]).T
        if fits.any():
            at_end = (np.minimum(abs(before if end else after), 100)[fits > 0]).mean()
            options.append(((-fits.sum(), at_end, -coding[transcript], transcript), bounds, fits > 0))
    by_molecules: dict[bytes, _Segment] = {}
    for (*_, transcript), bounds, fitting in sorted(options, key=lambda option: option[0]):
        by_molecules.setdefault(fitting.tobytes(), _Segment(bounds, [], fitting)).sources.append(transcript)
    segments = list(by_molecules.values())[: _MOST_SEGMENTS - 2]
    others = [part for row, part in enumerate(parts) if not any(segment.fitting[row] for segment in segments)]
    for sites, _ in Counter(tuple(part[1:-1].tolist()) for part in others).most_common(2):
        firsts, lasts = zip(*(part[[0, -1]] for part in others if tuple(part[1:-1].tolist()) == sites), strict=True)
        bounds = frozen(np.array([min(firsts), *sites, max(lasts)]))
        segments.append(_Segment(bounds, [], np.array([fit_transcript(part, bounds, genome, 0)[0] for part in parts])))
    return segments


def _cover(choices: list[list[_Segment]]) -> Iterator[tuple[_Segment, ...]]:
    """The fewest isoforms that explain the molecules, chosen greedily."""
    isoforms = list(product(*choices))
    fitting = np.array([np.logical_and.reduce([segment.fitting for segment in isoform]) for isoform in isoforms])
    least, best = max(_LEAST_MOLECULES, _LEAST_SHARE * fitting.shape[1]), int(fitting.sum(axis=1).argmax())
    while True:
        yield isoforms[best]
        fitting = fitting & ~fitting[best]
        best = int(fitting.sum(axis=1).argmax())
        if fitting[best].sum() < least:
            return


def build_fusions(
    fused: list[Fused], joins: pl.DataFrame, features: Features, models: Models, contigs: Contigs, genome: np.ndarray
) -> tuple[Features, pl.DataFrame, pl.DataFrame]:
    """The features to add; and the `members` and `isoforms` of `Fusions`."""
    points = {row["join"]: row for row in joins.filter(status=PASS).iter_rows(named=True)}
    coding = features.transcripts.select((pl.col("coding_end") - pl.col("coding_start")).fill_null(0)).to_numpy()[:, 0]
    genes, isoforms = [], dict[str, tuple]()
    for gene, (members, molecules) in enumerate(_group(fused, points).items(), len(features.genes)):
        own = [points[join] for join in members]
        ids, names = (
            "::".join([own[0][f"left_{fact}"], *(row[f"right_{fact}"] for row in own)]) for fact in ("id", "name")
        )
        genes.append(
            (f"{ids}.{digest(contigs, [row[side] for row in own for side in SIDES], 6)}", names, gene, members)
        )
        molecules = sorted(molecules, key=lambda one: np.concatenate(one.parts).tolist())
        molecules = molecules[:: len(molecules) // _MOST_MOLECULES + 1]
        edges = zip([None, *(row["right"] for row in own)], [*(row["left"] for row in own), None], strict=True)
        choices = [
            _segments([one.parts[i] for one in molecules], start, end, models, coding, genome)
            for i, (start, end) in enumerate(edges)
        ]
        for isoform in _cover(choices):
            bounds = [segment.bounds.tolist() for segment in isoform]
            name = f"{ids}.T{digest(contigs, np.concatenate(bounds)[1:-1].tolist(), 8)}"
            isoforms.setdefault(name, (name, gene, bounds, [segment.sources for segment in isoform]))
    schema = {"gene_id": pl.String(), "gene_name": pl.String(), "gene": pl.Int64(), "joins": _BOUNDS}
    by_gene, by_isoform = (
        pl.DataFrame(genes, schema, orient="row"),
        pl.DataFrame(list(isoforms.values()), _ISOFORMS, orient="row"),
    )
    added = Features(by_gene[:, :2], by_isoform[:, :2].with_columns(placed=True))
    return added, by_gene[:, 2:], by_isoform[:, 1:].with_row_index("transcript", len(features.transcripts))
