"""The catalogue folder: the annotation with all that a run added to it, which every sample is then counted against.

New genes and transcripts follow the annotated ones, and fusions follow those. A fusion is a gene that has no model.
"""

from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.molecules.misalignment import Corrections
from isoweave.ragged import Ragged, stacked
from isoweave.reference.blocks import lengths_of
from isoweave.reference.index import load_features, load_tables, map_arrays, map_models
from isoweave.reference.models import Features, exons_of
from isoweave.reference.seeds import Seeds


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
        self.models = map_models(folder)
        self.seeds = Seeds(*map_arrays(folder, Seeds._fields))  # of the new isoforms' exons

    def exons_of(self, transcripts: np.ndarray) -> Ragged:
        """At the first place of each."""
        listed, firsts = np.unique(self.models.transcript, return_index=True)
        return exons_of(self.models).take(firsts[listed.searchsorted(transcripts)])

    @cached_property
    def structures(self) -> tuple[np.ndarray, Ragged]:
        """The transcripts that have a place in the genome, and the exons of each."""
        rows, fusions = np.unique(self.models.transcript), self.fusions.isoforms
        joined = Ragged.from_lists([np.concatenate(segments) for segments in fusions["segments"].to_list()])
        return np.append(rows, fusions["transcript"]), stacked(self.exons_of(rows), joined)

    @cached_property
    def lengths(self) -> np.ndarray:
        """Of each transcript; 0 if it has no place."""
        rows, exons = self.structures
        return np.bincount(rows, lengths_of(exons), len(self.features.transcripts)).astype(np.int64)

    def plain_exposure(self, fragment: float) -> np.ndarray:
        """The places in each transcript for a fragment of this length. Short reads are not mapped to fusions."""
        has_model = np.bincount(self.models.transcript, minlength=len(self.lengths)) > 0
        return np.maximum(self.lengths - fragment + 1, 1) * has_model

    @cached_property
    def corrections(self) -> Corrections:
        return Corrections(*(runs.copy() for runs in map_arrays(self.folder, Corrections._fields)))

    @cached_property
    def features(self) -> Features:
        return load_features(self.folder)

    @cached_property
    def fusions(self) -> Fusions:
        return Fusions(*load_tables(self.folder, Fusions._fields))
