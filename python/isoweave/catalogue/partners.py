"""What the annotation and the sequence say of the two genes of a join."""

import functools
import re
from typing import Any

import numpy as np
import polars as pl
from numpy.lib.stride_tricks import sliding_window_view

from isoweave.dna import to_words
from isoweave.ragged import frozen
from isoweave.reference.blocks import ending_at, starting_at
from isoweave.reference.genome import Contigs, spliced
from isoweave.reference.models import Features, Models, exons_of

# A segment of an immunoglobulin or T-cell receptor, such as IGHV3-23, Igkc or TRBJ2-7, and the name of its locus.
_SEGMENT = r"(?i)^(IG[HKL]|TR[ABDG])(?:[VDJC][0-9IV(-].*|[ACDEGM][0-9]?[ABC]?|[VJ])$"
_LOCUS_MARGIN = 100_000  # bases. Breakpoints lie between the segments, and by the enhancers beyond them.
_WORD = 13
# Shares of the shorter coding sequence's words that are in the other: about 80% and 70% identity.
_PARALOGUES, _FAMILY = 0.05, 0.01


def receptor_of(names: pl.Expr, biotypes: pl.Expr) -> pl.Expr:
    is_segment = biotypes.str.contains("^(IG|TR)_|_(segment|region)").fill_null(True)
    return pl.when(is_segment).then(names.str.extract(_SEGMENT).str.to_uppercase())


class Partners:
    def __init__(self, features: Features, models: Models, contigs: Contigs, genome: np.ndarray):
        self.features, self.models, self.contigs, self.genome = features, models, contigs, genome
        self._words = functools.lru_cache(1024)(self._list_words)

    def places(self, positions: np.ndarray) -> pl.DataFrame:
        """The `contig` of each, and where it is `at` on that."""
        contig, at, _, _ = self.contigs.locate(positions, positions)
        return pl.DataFrame({"contig": contig, "at": at})

    def distances(self, joins: pl.DataFrame) -> pl.Series:
        """Between the breakpoints, whatever their strands; null if they are on two contigs."""
        left, right = (self.places(joins[side].to_numpy()) for side in ("left", "right"))
        return (left["at"] - right["at"]).abs().set(left["contig"] != right["contig"], None)

    def receptors_at(self, positions: np.ndarray) -> pl.Series:
        """The receptor locus at each position, on either strand, or null."""
        loci = self.features.genes.select(locus=receptor_of(pl.col("gene_name"), pl.col("gene_biotype")))
        starts = self.places(self.models.body_exons[self.models.body_exon_offsets[:-1]])
        segments, asked = (
            starts.hstack(loci[self.models.body_gene]).drop_nulls(),
            self.places(positions).with_row_index(),
        )
        near: dict[str, Any] = {"strategy": "nearest", "tolerance": _LOCUS_MARGIN, "check_sortedness": False}
        return asked.sort("at").join_asof(segments.sort("at"), on="at", by="contig", **near).sort("index")["locus"]

    def _list_words(self, model: int) -> np.ndarray:
        """Of the coding sequence if there is one, since unrelated genes share the repeats in their UTRs."""
        bounds = exons_of(self.models).row(model)
        start, end = self.features.transcripts["coding_start", "coding_end"].row(int(self.models.transcript[model]))
        if start is not None and bounds[0] <= start < end <= bounds[-1]:
            bounds = starting_at(ending_at(bounds, end), start)
        codes = spliced(self.genome, frozen(bounds))
        return np.unique(to_words(sliding_window_view(codes, min(_WORD, len(codes)))))

    def kinship(self, models: tuple[int, int], names: tuple[str, str]) -> str | None:
        """A shared root of the names, as of KRT8 and KRT18, counts only with some likeness: RUNX1T1 is no RUNX gene."""
        one, other = map(self._words, models)
        shared = len(np.intersect1d(one, other, assume_unique=True)) / max(200, min(len(one), len(other)))
        roots = {re.sub(r"\d.*", "", name).upper() for name in names}
        return (
            "paralogues" if shared >= _PARALOGUES else "gene_family" if shared >= _FAMILY and len(roots) == 1 else None
        )
