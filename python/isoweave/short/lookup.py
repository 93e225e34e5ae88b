"""What the mapper needs of the catalogue: its sequences, and the transcripts at each place of the genome."""

from typing import NamedTuple

import numpy as np

from isoweave.ragged import Ragged, frozen
from isoweave.reference.blocks import lengths_of
from isoweave.reference.genome import spliced
from isoweave.reference.models import Models, exons_of


class Lookup(NamedTuple):
    """A *template* is a model, or after those a gene's body as it is in the genome. Their edges cut the axis into
    *segments*, and `offsets` gives each one's entries in the next two arrays."""

    edges: np.ndarray
    offsets: np.ndarray
    templates: np.ndarray
    shifts: np.ndarray  # from a position to the offset in the template; 0 for a body
    codes: np.ndarray  # of all models, end to end
    starts: np.ndarray  # of each model there, then the total


def build_lookup(models: Models, genome: np.ndarray) -> Lookup:
    exons, bodies = exons_of(models), Ragged(models.body_exons, models.body_exon_offsets)
    starts, sizes, owner = np.append(0, np.cumsum(lengths_of(exons))), np.diff(exons.values)[::2], exons.owners()[::2]
    shifts = np.append(np.cumsum(sizes) - sizes - starts[owner] - exons.values[::2], np.zeros_like(models.body_gene))
    templates = np.append(owner, len(models.transcript) + np.arange(len(models.body_gene)))
    edges = np.unique(models.exons)
    first = edges.searchsorted(np.append(exons.values[::2], bodies.firsts()))
    has_introns = np.maximum.reduceat(exons.lengths(), models.body_models[:-1]) > 2  # or its pre-mRNA is the transcript
    last = edges.searchsorted(np.append(exons.values[1::2], np.where(has_introns, bodies.lasts(), bodies.firsts())))
    spans = Ragged.from_lengths(first, last - first)
    block = spans.owners()
    segment = 1 + first[block] + np.arange(len(block)) - spans.offsets[block]  # segment i ends at edge i
    block = block[np.argsort(segment, kind="stable")]
    offsets = np.append(0, np.cumsum(np.bincount(segment, minlength=len(edges) + 1)))
    return Lookup(
        *map(frozen, (edges, offsets, templates[block], shifts[block], spliced(genome, models.exons), starts))
    )
