"""What each molecule could be: its *options*.

An option's *target* is a transcript of the catalogue, a gene's pre-mRNA, or an isoform that the catalogue lacks.
"""

from enum import IntEnum

import numpy as np

from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged
from isoweave.reference.blocks import bases_in, shared_sites
from isoweave.reference.fitting import EXONIC, INTRONIC, body_at, exons_at, fit_transcript, hold, models_in
from isoweave.reference.models import Models
from isoweave.reference.regions import regions_of


class Kind(IntEnum):
    ISOFORM = 0
    PRE_MRNA = 1
    UNKNOWN_ISOFORM = 2
    SHORT_PRE_MRNA = 3  # as short reads show it, at a rate of their own


# For a transcript, lengths are in its own bases; otherwise, in those of the gene's body. `from_start` and `to_end` are
# what the molecule lacks at the 5' and 3' end, negative where it runs past. `last_exon` is that exon's length.
OPTION_FIELDS = "place", "kind", "gene", "transcript", "from_start", "to_end", "length", "last_exon"
_EXACTLY, _NEARLY, _BY_GENE = range(3)  # the attempts


@inner
def _write(options: np.ndarray, count: int, row: tuple) -> int:
    for field in range(len(row)):
        options[count, field] = row[field]
    return count + 1


@inner
def _has_only_listed_sites(bounds: np.ndarray, locus: int, models: Models) -> bool:
    first, last = models_in(models, locus)
    for i in range(1, len(bounds) - 1):
        listed = False
        for j in range(models.exon_offsets[first] + i % 2, models.exon_offsets[last], 2):
            listed |= models.exons[j] == bounds[i]
        if not listed:
            return False
    return True


@inner
def _list_options(
    place: int, bounds: np.ndarray, locus: int, models: Models, genome: np.ndarray, tolerance: int, options: np.ndarray
) -> int:
    count, bases, best = 0, bases_in(bounds), 0
    for attempt in _EXACTLY, _NEARLY, _BY_GENE:
        if attempt == _NEARLY and not (len(bounds) > 2 and _has_only_listed_sites(bounds, locus, models)):
            continue
        for body in range(models.locus_bodies[locus], models.locus_bodies[locus + 1]):
            merged = body_at(models, body)
            held, exonic, inside = hold(bounds, merged)
            if not held:
                continue
            gene, sites, has_introns = models.body_gene[body], 0, False
            for model in range(models.body_models[body], models.body_models[body + 1]):
                exons = exons_at(models, model)
                has_introns |= len(exons) > 2
                if attempt == _BY_GENE:
                    sites = max(sites, shared_sites(bounds, exons))
                elif inside - exonic < INTRONIC:
                    fits, from_start, to_end = fit_transcript(bounds, exons, genome, tolerance * attempt)
                    if fits and min(0, from_start) + min(0, to_end) + bases >= EXONIC:
                        ends = from_start, to_end, bases + from_start + to_end, exons[-1] - exons[-2]
                        count = _write(
                            options, count, (place, Kind.ISOFORM.value, gene, models.transcript[model], *ends)
                        )
            ends = bounds[0] - merged[0], merged[-1] - bounds[-1], merged[-1] - merged[0], 0
            if attempt != _BY_GENE:
                if len(bounds) == 2 and has_introns and 2 * inside >= bases:
                    count = _write(options, count, (place, Kind.PRE_MRNA.value, gene, -1, *ends))
                continue
            rank = (sites << 40) + (exonic << 20) + inside
            if rank >= best:
                kind = Kind.PRE_MRNA.value if inside - exonic >= INTRONIC else Kind.UNKNOWN_ISOFORM.value
                count, best = _write(options, count * (rank == best), (place, kind, gene, -1, *ends)), rank
        if count:
            break
    return count


@kernel
def find_options(blocks: Ragged, models: Models, genome: np.ndarray, tolerance: int) -> np.ndarray:
    """A row of OPTION_FIELDS for each option of each alignment.

    One that no transcript explains may have been misread from one of two real splice sites to the other, so it is
    tried again with `tolerance`. If it is no plain pre-mRNA either, it goes to the gene with which it shares most
    splice sites, then most exon.
    """
    regions, count = regions_of(blocks, models.loci), 0
    options = np.empty((4 * len(regions), len(OPTION_FIELDS)), np.int32)
    for place in np.flatnonzero(regions % 2):
        first, last = models_in(models, regions[place] // 2)
        while count + 2 * (last - first) > len(options):
            options = np.concatenate((options, options))
        bounds = blocks.values[blocks.offsets[place] : blocks.offsets[place + 1]]
        count += _list_options(int(place), bounds, regions[place] // 2, models, genome, tolerance, options[count:])
    return options[:count]
