"""The catalogue folder: the annotation with all that a run added to it, which every sample is then counted against.

New genes and transcripts follow the annotated ones, and fusions follow those. A fusion is a gene that has no model.
"""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.molecules.misalignment import Corrections
from isoweave.ragged import Ragged
from isoweave.reference.index import load_tables, map_arrays
from isoweave.reference.models import Features, Models, exons_of


class Fusions(NamedTuple):
    joins: pl.DataFrame  # the candidates, each with its `status`; see `call_joins`
    sightings: pl.DataFrame  # the `join` for each `left` and `right` breakpoint as molecules show them
    members: pl.DataFrame  # each fusion's `gene`, and its `joins` from 5' to 3'
    isoforms: pl.DataFrame  # transcript, gene; and for each partner, its `segments` and the `sources` that fit them
    wanted: pl.DataFrame  # the pairs that the user asked for


class Catalogue:
    """Its genes and transcripts also have an `origin`, and new transcripts the fields of `Isoform`."""

    def __init__(self, folder: Path):
        self.folder = folder
        self.models = Models(*map_arrays(folder, Models._fields))

    def exons_of(self, transcripts: np.ndarray) -> Ragged:
        """At the first place of each."""
        listed, firsts = np.unique(self.models.transcript, return_index=True)
        return exons_of(self.models).take(firsts[listed.searchsorted(transcripts)])

    @cached_property
    def corrections(self) -> Corrections:
        return Corrections(*(runs.copy() for runs in map_arrays(self.folder, Corrections._fields)))

    @cached_property
    def features(self) -> Features:
        return Features(*load_tables(self.folder, Features._fields))

    @cached_property
    def fusions(self) -> Fusions:
        return Fusions(*load_tables(self.folder, Fusions._fields))
