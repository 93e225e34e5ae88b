"""Whether an annotation is of the genome that came with it."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from isoweave.errors import InputError
from isoweave.reference.blocks import introns_of
from isoweave.reference.models import Models, exons_of
from isoweave.reference.sites import Motif, motifs_of

_ENOUGH_INTRONS = 20
_LEAST_CANONICAL = 0.3  # of introns: 98% on the right assembly, and under 1% by chance


def _stem(name: str) -> str:
    stem = re.sub("^chr", "", name.lower())
    return "mt" if stem == "m" else stem


def reconcile_names(annotated: Iterable[str], sequences: list[str]) -> dict[str, str]:
    """The genome's name for each annotated sequence that it calls otherwise, as `chr1` for `1`, if that is clear."""
    ours, theirs = defaultdict[str, list[str]](list), defaultdict[str, list[str]](list)
    for names, by_stem in (annotated, ours), (sequences, theirs):
        for name in names:
            by_stem[_stem(name)].append(name)
    return {
        names[0]: theirs[stem][0]
        for stem, names in ours.items()
        if len(names) == len(theirs[stem]) == 1 and names != theirs[stem]
    }


def check_splice_sites(genome: np.ndarray, models: Models, fasta: Path, gtf: Path | None) -> None:
    introns = introns_of(exons_of(models))
    found = np.count_nonzero(motifs_of(introns, genome) == Motif.GT_AG)
    if len(introns) >= _ENOUGH_INTRONS and found < _LEAST_CANONICAL * len(introns):
        raise InputError(
            f"Only {found:,} of the {len(introns):,} introns in {gtf} read GT...AG in {fasta}, so the two are of "
            "different assemblies. Use the genome that the annotation was made for."
        )
