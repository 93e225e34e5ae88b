"""What each molecule could be: its *options*.

An option's *target* is a transcript, a gene's pre-mRNA, or an isoform of a gene that the annotation lacks.
"""

from enum import IntEnum

import numpy as np

from isoweave.align.arms import SHORTEST_OVERHANG
from isoweave.dna import follow_poly
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged
from isoweave.reference.genome import code_at, fetch
from isoweave.reference.models import Models
from isoweave.reference.regions import overlap, regions_of


class Kind(IntEnum):
    KNOWN_ISOFORM = 0
    PRE_MRNA = 1
    UNKNOWN_ISOFORM = 2


# For a transcript, lengths are in its own bases; otherwise, in those of the gene's body. `from_start` and `to_end` are
# what the molecule lacks at the 5' and 3' end, negative where it runs past. `last_exon` is that exon's length.
OPTION_FIELDS = "place", "kind", "gene", "transcript", "from_start", "to_end", "length", "last_exon"
FURTHEST_PAST = 2048  # bases beyond a transcript's end: annotated ends are often that far short
_INTRONIC = 50  # bases in an intron that make a molecule unspliced, and not a transcript with a ragged end
_EXONIC = 20  # bases in a gene's exons that tie a molecule to it
_PRIMING_WINDOW, _PRIMING_AS = 10, 8  # oligo(dT) primes on this many As in so many bases


@inner
def _same_splice(genome: np.ndarray, one: np.ndarray, other: np.ndarray) -> bool:
    """Whether removing either of two introns leaves the same sequence, as when both ends lie in a short repeat."""
    shift = other[0] - one[0]
    if shift != other[1] - one[1] or abs(shift) > SHORTEST_OVERHANG:
        return False
    same = True
    for i in range(min(0, shift), max(0, shift)):
        same &= code_at(genome, one[0] + i) == code_at(genome, one[1] + i)
    return same


@inner
def fit_transcript(bounds: np.ndarray, exons: np.ndarray, genome: np.ndarray) -> tuple[bool, int, int]:
    """Whether a molecule is spliced like a transcript where they overlap; and its `from_start` and `to_end`."""
    first = 0
    while first < len(exons) - 2 and exons[first + 1] <= bounds[0] + (SHORTEST_OVERHANG if len(bounds) == 2 else 0):
        first += 2
    last = first + len(bounds) - 2
    if last >= len(exons) or bounds[0] >= exons[-1] or bounds[-1] <= exons[0]:
        return False, 0, 0
    for i in range(1, len(bounds) - 1, 2):
        if not _same_splice(genome, bounds[i : i + 2], exons[first + i : first + i + 2]):
            return False, 0, 0
    from_start, to_end = bounds[0] - exons[first], exons[last + 1] - bounds[-1]
    # A few bases that belong beyond a junction often align to the intron instead.
    fits = from_start >= -(SHORTEST_OVERHANG if first else FURTHEST_PAST)
    fits &= to_end >= -(SHORTEST_OVERHANG if last + 2 < len(exons) else FURTHEST_PAST)
    for i in range(0, first, 2):
        from_start += exons[i + 1] - exons[i]
    for i in range(last + 2, len(exons), 2):
        to_end += exons[i + 1] - exons[i]
    return fits, from_start, to_end


@inner
def _bases(bounds: np.ndarray) -> int:
    return bounds[1::2].sum() - bounds[::2].sum()


@inner
def _shared_sites(bounds: np.ndarray, exons: np.ndarray) -> int:
    shared, j = 0, 1
    for i in range(1, len(bounds) - 1):
        while j < len(exons) - 1 and exons[j] < bounds[i]:
            j += 1
        shared += j < len(exons) - 1 and exons[j] == bounds[i] and (i - j) % 2 == 0
    return shared


@inner
def _write(options: np.ndarray, count: int, row: tuple) -> int:
    for field in range(len(row)):
        options[count, field] = row[field]
    return count + 1


@inner
def _list_options(
    place: int, bounds: np.ndarray, locus: int, models: Models, genome: np.ndarray, options: np.ndarray
) -> int:
    count, bases, best = 0, _bases(bounds), 0
    for fallback in False, True:
        for body in range(models.locus_bodies[locus], models.locus_bodies[locus + 1]):
            merged = models.body_exons[models.body_exon_offsets[body] : models.body_exon_offsets[body + 1]]
            if merged[0] >= bounds[-1] or merged[-1] <= bounds[0]:
                continue
            gene, exonic = models.body_gene[body], overlap(bounds, merged)
            inside = overlap(bounds, merged[:: len(merged) - 1])
            if exonic < _EXONIC and 2 * inside < bases:
                continue
            sites, has_introns = 0, False
            for model in range(models.body_models[body], models.body_models[body + 1]):
                exons = models.exons[models.exon_offsets[model] : models.exon_offsets[model + 1]]
                has_introns |= len(exons) > 2
                if fallback:
                    sites = max(sites, _shared_sites(bounds, exons))
                elif inside - exonic < _INTRONIC:
                    fits, from_start, to_end = fit_transcript(bounds, exons, genome)
                    if fits and min(0, from_start) + min(0, to_end) + bases >= _EXONIC:
                        ends = from_start, to_end, bases + from_start + to_end, exons[-1] - exons[-2]
                        count = _write(
                            options, count, (place, Kind.KNOWN_ISOFORM.value, gene, models.transcript[model], *ends)
                        )
            ends = bounds[0] - merged[0], merged[-1] - bounds[-1], merged[-1] - merged[0], 0
            if not fallback:
                if len(bounds) == 2 and has_introns and 2 * inside >= bases:
                    count = _write(options, count, (place, Kind.PRE_MRNA.value, gene, -1, *ends))
                continue
            rank = (sites << 40) + (exonic << 20) + inside
            if rank >= best:
                kind = Kind.PRE_MRNA.value if inside - exonic >= _INTRONIC else Kind.UNKNOWN_ISOFORM.value
                count, best = _write(options, count * (rank == best), (place, kind, gene, -1, *ends)), rank
        if count:
            break
    return count


@kernel
def find_options(blocks: Ragged, models: Models, genome: np.ndarray) -> np.ndarray:
    """A row of OPTION_FIELDS for each option of each alignment.

    One that no transcript explains, and that is not plain pre-mRNA, goes to the gene with which it shares most splice
    sites, then most exon.
    """
    regions, count = regions_of(blocks, models.loci), 0
    options = np.empty((4 * len(regions), len(OPTION_FIELDS)), np.int32)
    for place in range(len(regions)):
        if regions[place] % 2 == 0:
            continue
        locus = regions[place] // 2
        most = 2 * (models.body_models[models.locus_bodies[locus + 1]] - models.body_models[models.locus_bodies[locus]])
        while count + most > len(options):
            options = np.concatenate((options, options))
        bounds = blocks.values[blocks.offsets[place] : blocks.offsets[place + 1]]
        count += _list_options(place, bounds, locus, models, genome, options[count:])
    return options[:count]


@kernel
def poly_a_at(ends: np.ndarray, genome: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each 3' end: whether the genome itself has As there on which the primer may have sat; and how many bases
    beyond it would have been cut off with the poly(A) tail, had the molecule had them."""
    primed, runs = np.zeros(len(ends), np.bool_), np.zeros(len(ends), np.uint8)
    codes, before = np.empty(6 * _PRIMING_WINDOW, np.uint8), _PRIMING_WINDOW // 2
    for row, end in enumerate(ends):
        fetch(genome, end - before, codes)
        count = 0
        for i in range(3 * _PRIMING_WINDOW):
            count += int(codes[i] == 0) - int(i >= _PRIMING_WINDOW and codes[i - _PRIMING_WINDOW] == 0)
            primed[row] |= count >= _PRIMING_AS
        runs[row] = follow_poly(codes, True, before, 0) - before
    return primed, runs
