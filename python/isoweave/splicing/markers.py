"""Isoforms whose expression marks a group, by the rank-sum test that IFDlong takes from Seurat."""

import numpy as np
import polars as pl
from anndata import AnnData
from scipy.sparse import csc_array
from scipy.special import ndtr

from isoweave.quantify.significance import FALSE_DISCOVERIES, adjusted
from isoweave.ragged import Ragged, run_offsets
from isoweave.splicing.betabinomial import LEAST_CELLS
from isoweave.splicing.counts import columns_of, in_blocks, in_order, indicator, labels_of, like
from isoweave.splicing.usage import read_sets

_LEAST_POSTERIOR = 0.05  # or each isoform would have a trace in every cell that has its gene
_LEAST_DETECTED, _LEAST_LOG2_CHANGE = 0.1, 0.25  # Seurat's
_PER = 10_000  # molecules of a cell


def rank_sum_scores(values: csc_array, group: np.ndarray, groups: int) -> np.ndarray:
    """[group, feature]: the z-score of a group's ranks among all cells. Stored values are positive."""
    cells, column, sizes = values.shape[0], columns_of(values), np.bincount(group, minlength=groups)[:, None]
    order = np.lexsort((values.data, column))
    ties, zeros = Ragged(order, run_offsets(column[order], values.data[order])), cells - np.diff(values.indptr)
    above = np.empty(len(order))  # the rank of the zeros
    above[order] = (
        ((ties.offsets[:-1] + ties.offsets[1:]) / 2)[ties.owners()] - values.indptr[column] + zeros[column] / 2
    )
    mean, square = (like(values, own).sum(axis=0) / cells for own in (above, above**2))
    variance = sizes * (cells - sizes) / max(1, cells - 1) * (square - mean**2)
    return ((indicator(group, groups) @ like(values, above)).toarray() - sizes * mean) / np.sqrt(variance + 1e-12)


def markers(isoform_sets: AnnData, *, groupby: str = "group", threads: int = 1) -> pl.DataFrame:
    """The isoforms that a group's cells express more than the others do, at a false discovery rate of 5%.

    A molecule that fits several isoforms is shared alike in all cells, so that no marker is made by the sharing.
    """
    group, names = labels_of(isoform_sets, groupby)
    sets, group = read_sets(isoform_sets, isoform_sets[group >= 0]), group[group >= 0]
    posteriors, depth = sets.posteriors(), np.maximum(sets.counts.sum(axis=1), 1)
    posteriors = csc_array(posteriors.multiply(posteriors >= _LEAST_POSTERIOR))
    member, sizes = indicator(group, len(names)), np.bincount(group, minlength=len(names))[:, None]
    others = len(group) - sizes

    def test(columns: slice) -> pl.DataFrame:
        counts = in_order(sets.counts @ posteriors[:, columns])
        values, facts = like(counts, _PER * counts.data / depth[counts.indices]), dict[str, np.ndarray]()
        for name, matrix in ("expression", values), ("detected", counts >= 0.5):
            own = (member @ matrix).toarray()
            facts |= {f"{name}_in": own / sizes, f"{name}_out": (own.sum(axis=0) - own) / np.maximum(others, 1)}
        facts["log2_change"] = np.log2(
            (facts["expression_in"] + _PER / depth.sum()) / (facts["expression_out"] + _PER / depth.sum())
        )
        facts["p_value"] = 2 * ndtr(-abs(rank_sum_scores(values, group, len(names))))
        seen = np.maximum(facts["detected_in"], facts["detected_out"]) >= _LEAST_DETECTED
        rows = np.nonzero(seen & (np.minimum(sizes, others) >= LEAST_CELLS))
        table = pl.DataFrame({name: own[rows] for name, own in facts.items()})
        return (
            pl.DataFrame({"group": pl.Series(names, dtype=pl.String)[rows[0]]})
            .hstack(sets.isoforms[columns][rows[1]])
            .hstack(table)
        )

    tests = pl.concat(in_blocks(test, posteriors, threads))
    tests = tests.with_columns(q_value=adjusted(tests["p_value"]))
    found = tests.filter(pl.col("q_value") <= FALSE_DISCOVERIES, pl.col("log2_change") >= _LEAST_LOG2_CHANGE)
    return found.sort(pl.col("group").cast(pl.Enum(names)), "p_value", "transcript_id")
