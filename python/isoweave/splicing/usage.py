"""The usage of a gene's isoforms, from the sets of isoforms that its molecules fit.

A molecule that fits several counts as such: the likelihood is that of a mixture. So a group whose molecules are merely
shorter, and fit more, does not seem to have other isoforms.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from anndata import AnnData
from scipy.sparse import csc_array, csr_array
from scipy.special import chdtrc

from isoweave.errors import InputError
from isoweave.quantify.em import LONG, Rows, find_communities, of_one_kind, solve
from isoweave.ragged import Ragged
from isoweave.splicing.counts import Comparisons, columns_of, features_of, in_order, indicator, like
from isoweave.splicing.moments import Moments, correlation, sum_moments

_LEAST_MOLECULES, _LEAST_SHARE = 3, 0.01  # of a gene's, for which an isoform has to be the best explanation
_LEAST_CELLS = 5  # on each side


class Sets(NamedTuple):
    counts: csc_array  # [cell, set]
    members: csr_array  # [set, isoform]
    isoforms: pl.DataFrame  # transcript_id, gene_id, gene_name
    gene: np.ndarray  # of each isoform, numbered without gaps

    @property
    def set_genes(self) -> np.ndarray:
        return self.gene[self.members.indices[self.members.indptr[:-1]]]

    def shares(self, molecules: np.ndarray) -> np.ndarray:
        """Each isoform's of its gene, given the molecules of each set."""
        options = Ragged(self.members.indices.astype(np.int64), self.members.indptr.astype(np.int64))
        problem = of_one_kind(Rows(options, self.members.data, molecules), LONG, np.ones(len(self.gene)))
        found = solve(problem, find_communities(options, self.gene), np.zeros_like(problem.exposure))
        return found / np.bincount(self.gene, found)[self.gene]

    def posteriors(self) -> csr_array:
        """[set, isoform], by the shares among all cells."""
        shares = self.shares(self.counts.sum(axis=0))
        return csr_array(self.members.multiply(shares).multiply(1 / (self.members @ shares)[:, None]))

    def moments(self, unit: np.ndarray, units: int) -> Moments:
        """Of the molecules' posteriors for each isoform."""
        posteriors, molecules = self.posteriors(), in_order(self.molecules()[:, self.gene])
        return sum_moments(self.counts @ posteriors, self.counts @ posteriors.power(2), molecules, unit, units)

    def molecules(self) -> csc_array:
        """[cell, gene]."""
        return in_order(self.counts @ indicator(self.set_genes, self.gene.max(initial=-1) + 1).T)


def read_sets(sets: AnnData, cells: AnnData) -> Sets:
    """With a row for each of `cells`, which may be some of its own."""
    if missing := cells.obs_names.difference(sets.obs_names).tolist():
        raise InputError(f"The isoform sets lack the cell {missing[0]}. Take them from the same samples as the sites.")
    table = features_of(sets, "set_id").with_row_index("set")
    table = table.with_columns(transcript_id=pl.col("transcript_ids").str.split(",")).explode("transcript_id")
    table = table.with_columns(isoform=pl.struct("gene_id", "transcript_id").rank("dense") - 1)
    isoforms = table.unique("isoform").sort("isoform").select("transcript_id", "gene_id", "gene_name")
    counts = csc_array(sets.X, dtype=float)[sets.obs_names.get_indexer(cells.obs_names)]
    members = csr_array((np.ones(len(table)), (table["set"], table["isoform"])), (counts.shape[1], len(isoforms)))
    return Sets(counts, members, isoforms, isoforms["gene_id"].rle_id().to_numpy().astype(np.int64))


def informative(sets: Sets) -> Sets:
    """With the isoforms that molecules call for, in genes with two or more; and the sets that tell those apart."""
    molecules, members = sets.counts.sum(axis=0), sets.members
    rank = np.argsort(np.argsort(-sets.shares(molecules).round(6), kind="stable"))
    best = np.argsort(rank)[np.minimum.reduceat(rank[members.indices], members.indptr[:-1])]
    needed = np.bincount(best, molecules, len(rank))
    called = needed >= np.maximum(_LEAST_MOLECULES, _LEAST_SHARE * np.bincount(sets.gene, needed)[sets.gene])
    choices = np.bincount(sets.gene, called)
    kept = np.flatnonzero(called & (choices[sets.gene] > 1))
    sizes = np.diff(members[:, kept].indptr)
    rows = np.flatnonzero((sizes > 0) & (sizes < choices[sets.set_genes]))
    gene = np.unique(sets.gene[kept], return_inverse=True)[1]
    return Sets(in_order(sets.counts[:, rows]), members[rows][:, kept], sets.isoforms[kept], gene)


def compare_usage(sets: Sets, group: np.ndarray, comparisons: Comparisons) -> pl.DataFrame:
    """A likelihood-ratio test for each gene and comparison, described by the isoform that changes most.

    The molecules of a cell count for less the more alike they are (Rao and Scott's correction).
    """
    groups, genes, of_set = comparisons.sides.shape[2], sets.gene.max(initial=-1) + 1, sets.set_genes
    moments, counts, column = sets.moments(group, groups), sets.counts, columns_of(sets.counts)
    first, freedom = sets.gene.searchsorted(np.arange(genes)), np.bincount(sets.gene) - 1
    sizes = sets.molecules()[counts.indices, of_set[column]] if counts.nnz else counts.data
    alike = correlation(moments, sets.gene)[first][of_set[column]]
    by_group, tables = indicator(group, groups) @ like(counts, counts.data / (1 + (sizes - 1) * alike)), []
    pooled: dict[bytes, np.ndarray] = {}
    for number, sides in enumerate(comparisons.sides):
        own, key = sides.astype(float) @ by_group, sides.any(axis=0).tobytes()
        if key not in pooled:
            pooled[key] = sets.shares(own.sum(axis=0))
        shares, null = [sets.shares(np.ascontiguousarray(side)) for side in own], sets.members @ pooled[key]
        gains = sum(side * np.log(sets.members @ found / null) for side, found in zip(own, shares, strict=True))
        cells, molecules = (sides @ field[:, first] for field in moments[:2])
        most = np.lexsort((-abs(shares[0] - shares[1]).round(4), sets.gene))[first]
        facts = {"comparison": np.full(genes, number), "by_either": 2 * np.bincount(of_set, gains, genes)}
        for side in range(2):
            facts |= {f"cells_{side + 1}": cells[side], f"molecules_{side + 1}": molecules[side]}
            facts |= {f"psi_{side + 1}": shares[side][most]}
        facts["p_value"] = chdtrc(freedom, small_sample(facts.pop("by_either"), cells.min(axis=0)))
        table = sets.isoforms[most].rename({"transcript_id": "feature_id"}).hstack(pl.DataFrame(facts))
        tables.append(table.filter(cells.min(axis=0) >= _LEAST_CELLS))
    return pl.concat(tables)


def small_sample(statistic: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Bartlett's correction, of the size that it has for the mean and variance of so many normal values."""
    return np.maximum(statistic, 0) / (1 + 2 / np.maximum(cells, 1))
