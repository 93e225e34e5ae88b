"""The options of molecules that cross a fusion's join. No other molecule counts for a fusion."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import polars as pl

from isoweave.catalogue.folder import Catalogue
from isoweave.catalogue.fusions import Fused, list_fused
from isoweave.quantify.matching import OPTION_FIELDS, Kind
from isoweave.ragged import frozen
from isoweave.reference.blocks import bases_in
from isoweave.reference.fitting import SHORTEST_OVERHANG, fit_transcript


def _fit(fused: Fused, first: int, segments: Sequence[np.ndarray], genome: np.ndarray) -> tuple[bool, int, int]:
    """As `fit_transcript`, for a molecule whose parts are of the segments from `first` on."""
    last = first + len(fused.parts)
    fits = [fit_transcript(*pair, genome, 0) for pair in zip(fused.parts, segments[first:last], strict=True)]
    before, after = sum(map(bases_in, segments[:first])), sum(map(bases_in, segments[last:]))
    within = (not first or fits[0][1] >= -SHORTEST_OVERHANG) and (
        last == len(segments) or fits[-1][2] >= -SHORTEST_OVERHANG
    )
    return within and all(fit[0] for fit in fits), before + fits[0][1], after + fits[-1][2]


def fusion_options(chimeras: pl.DataFrame, catalogue: Catalogue, genome: np.ndarray) -> tuple[list[Fused], np.ndarray]:
    """The molecules, and rows of OPTION_FIELDS whose `place` is a number among them."""
    joins, sightings, members, isoforms, _ = catalogue.fusions
    fusions, by_gene = defaultdict(list), defaultdict(list)  # the first by each run of their joins
    for gene, own in members.iter_rows():
        for first, run in {(0, tuple(own)), *((first, (join,)) for first, join in enumerate(own))}:
            fusions[run].append((gene, first))
    for transcript, gene, segments, _ in isoforms.iter_rows():
        by_gene[gene].append((transcript, [frozen(np.array(bounds)) for bounds in segments]))
    molecules, options = list[Fused](), list[tuple[int, ...]]()
    for whole in list_fused(chimeras, joins, sightings, catalogue.corrections):
        fused = next((one for one in (whole, *map(whole.at, whole.joins)) if one.joins in fusions), None)
        if fused is None:
            continue
        place, bases, found = len(molecules), sum(map(bases_in, fused.parts)), list[tuple[int, ...]]()
        for gene, first in fusions[fused.joins]:
            for transcript, segments in by_gene[gene]:
                fits, *lacking = _fit(fused, first, segments, genome)
                last_exon = segments[-1][-1] - segments[-1][-2]
                found += [(place, Kind.ISOFORM, gene, transcript, *lacking, bases + sum(lacking), last_exon)] * fits
        options += found or [
            (place, Kind.UNKNOWN_ISOFORM, gene, -1, 0, 0, bases, 0) for gene, _ in fusions[fused.joins]
        ]
        molecules.append(fused)
    return molecules, np.array(options, np.int32).reshape(-1, len(OPTION_FIELDS))
