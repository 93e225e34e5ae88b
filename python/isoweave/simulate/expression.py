"""What is expressed: by each cell type, in each condition, in each sample."""

import numpy as np

from isoweave.ragged import Ragged
from isoweave.reference.blocks import lengths_of
from isoweave.reference.models import Models, exons_of

CELL_TYPES = 3
SHORTEST_TRANSCRIPT = 200
_EXPRESSED_ISOFORMS = 4  # of a gene, at most about
_SWITCHING = 0.1  # of the genes, between cell types
_ISOFORM_VARIATION, _GENE_VARIATION = 0.2, 0.3  # between replicates, as standard deviations of logarithms


class Expression:
    """A *profile* has a row for each cell type, and a column for each model and then each fusion."""

    def __init__(self, models: Models, fusions: int, rng: np.random.Generator):
        self._body, self._rng = Ragged(models.transcript, models.body_models).owners(), rng
        self._bodies = len(models.body_gene)
        self._usable = lengths_of(exons_of(models)) >= SHORTEST_TRANSCRIPT
        self._usable &= rng.random(len(self._body)) * np.diff(models.body_models)[self._body] < _EXPRESSED_ISOFORMS
        self.usage = self.switched(np.tile(self._draw(), (CELL_TYPES, 1)), _SWITCHING, by_type=True)
        self._levels = rng.lognormal(0, 1.3, self._bodies) * rng.lognormal(0, 0.7, (CELL_TYPES, self._bodies))
        self._fusions = np.tile(rng.lognormal(-1, 0.5, fusions), (CELL_TYPES, 1))  # as common as a middling isoform

    def _draw(self) -> np.ndarray:
        usage = self._rng.gamma(0.5, size=len(self._body)) * self._usable
        return usage / np.maximum(np.bincount(self._body, usage), 1e-300)[self._body]

    def switched(self, usage: np.ndarray, share: float, by_type: bool = False) -> np.ndarray:
        """With the isoforms' shares drawn anew in so many of the genes."""
        rows = range(CELL_TYPES if by_type else 1)
        chosen = self._rng.random((len(rows), self._bodies)) < share
        return np.where(chosen[:, self._body], np.array([self._draw() for _ in rows]), usage)

    def profile(self, usage: np.ndarray, varied: bool = False) -> np.ndarray:
        shares = usage * self._levels[:, self._body]
        if varied:
            shares *= self._rng.lognormal(0, _ISOFORM_VARIATION, len(self._body))
            shares *= self._rng.lognormal(0, _GENE_VARIATION, self._bodies)[self._body]
        shares = np.column_stack([shares, self._fusions])
        return shares / shares.sum(axis=1, keepdims=True)
