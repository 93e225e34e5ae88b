"""Hold a molecule's blocks against transcripts and genes."""

import numpy as np

from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged
from isoweave.reference.blocks import bases_in, overlap, shared_sites
from isoweave.reference.models import Models
from isoweave.reference.regions import regions_of
from isoweave.reference.sites import slide

SHORTEST_OVERHANG = 8  # bases past a junction that show it; fewer match by chance
FURTHEST_PAST = 2048  # bases beyond a transcript's end: annotated ends are often that far short
EXONIC = 20  # bases in a gene's exons that tie a molecule to it
INTRONIC = 50  # bases in an intron that make a molecule unspliced, and not a transcript with a ragged end


@kernel
def exons_at(models: Models, model: int) -> np.ndarray:
    return models.exons[models.exon_offsets[model] : models.exon_offsets[model + 1]]


@kernel
def body_at(models: Models, body: int) -> np.ndarray:
    return models.body_exons[models.body_exon_offsets[body] : models.body_exon_offsets[body + 1]]


@inner
def models_in(models: Models, locus: int) -> tuple[int, int]:
    return models.body_models[models.locus_bodies[locus]], models.body_models[models.locus_bodies[locus + 1]]


@inner
def _same_splice(genome: np.ndarray, one: np.ndarray, other: np.ndarray) -> bool:
    """Whether removing either of two introns leaves the same sequence, as when both ends lie in a short repeat."""
    shift = other[0] - one[0]
    if shift != other[1] - one[1] or abs(shift) > SHORTEST_OVERHANG:
        return False
    return slide(genome, one[0], one[1], 1 if shift > 0 else -1) >= abs(shift)


@inner
def fit_transcript(bounds: np.ndarray, exons: np.ndarray, genome: np.ndarray, tolerance: int) -> tuple[bool, int, int]:
    """Whether a molecule is spliced like a transcript where they overlap, to within `tolerance` bases; and the
    transcript's bases that it lacks at the 5' and at the 3' end, negative where it runs past."""
    first = 0
    while first < len(exons) - 2 and exons[first + 1] <= bounds[0] + (SHORTEST_OVERHANG if len(bounds) == 2 else 0):
        first += 2
    last = first + len(bounds) - 2
    if last >= len(exons) or bounds[0] >= exons[-1] or bounds[-1] <= exons[0]:
        return False, 0, 0
    for i in range(1, len(bounds) - 1, 2):
        one, other = bounds[i : i + 2], exons[first + i : first + i + 2]
        if max(abs(one[0] - other[0]), abs(one[1] - other[1])) > tolerance and not _same_splice(genome, one, other):
            return False, 0, 0
    from_start, to_end = bounds[0] - exons[first], exons[last + 1] - bounds[-1]
    # A few bases that belong beyond a junction often align to the intron instead.
    fits = from_start >= -(SHORTEST_OVERHANG if first else FURTHEST_PAST)
    fits &= to_end >= -(SHORTEST_OVERHANG if last + 2 < len(exons) else FURTHEST_PAST)
    return fits, from_start + bases_in(exons[:first]), to_end + bases_in(exons[last + 2 :])


@inner
def hold(bounds: np.ndarray, body: np.ndarray) -> tuple[bool, int, int]:
    """Whether a molecule is of a gene's body; and its bases in the body's exons, and in the body."""
    if body[0] >= bounds[-1] or body[-1] <= bounds[0]:
        return False, 0, 0
    exonic, inside = overlap(bounds, body), overlap(bounds, body[:: len(body) - 1])
    return exonic >= EXONIC or 2 * inside >= bases_in(bounds), exonic, inside


@inner
def likeness(bounds: np.ndarray, exons: np.ndarray) -> int:
    """Ranks transcripts by the splice sites that they share with a molecule, then by exon."""
    return (shared_sites(bounds, exons) << 32) + overlap(bounds, exons)


@kernel
def nearest_models(blocks: Ragged, models: Models, genome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each row, the model most like it (-1 if it is of no gene), and whether it fits that.

    Of those that it fits, one with no further intron comes first, then the one with the nearest 3' end.
    """
    regions = regions_of(blocks, models.loci)
    nearest, fitting = np.full(len(regions), -1), np.zeros(len(regions), np.bool_)
    for row, region in enumerate(regions):
        bounds, best = blocks.values[blocks.offsets[row] : blocks.offsets[row + 1]], (False, -1, 0)
        for body in range(models.locus_bodies[region // 2], models.locus_bodies[(region + 1) // 2]):
            held, exonic, inside = hold(bounds, body_at(models, body))
            for model in range(models.body_models[body], models.body_models[body + 1] * held):
                exons = exons_at(models, model)
                fits, from_start, to_end = fit_transcript(bounds, exons, genome, 0)
                if fits and (len(bounds) > 2 or (exonic >= EXONIC and inside - exonic < INTRONIC)):
                    rank = True, int(len(exons) == len(bounds)), -(abs(to_end) << 20) - abs(from_start)
                elif not best[0]:
                    rank = False, likeness(bounds, exons), -abs(len(exons) - len(bounds))
                else:
                    continue
                if rank > best:
                    best, nearest[row], fitting[row] = rank, model, rank[0]
    return nearest, fitting
