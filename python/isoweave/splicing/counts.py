"""Counts of cells by features, as the tests take them from AnnData."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise, starmap
from typing import NamedTuple

import numpy as np
import polars as pl
from anndata import AnnData
from scipy.sparse import csc_array, csr_array, issparse, sparray

from isoweave.errors import InputError
from isoweave.formats.h5ad import table_of

_AT_ONCE = 4_000_000  # values
_MOST_SITES = 1000  # at once, so that threads have something to share


def in_blocks[Result](work: Callable[[slice], Result], matrix: sparray, threads: int) -> list[Result]:
    """Call `work` with runs of the columns that are small enough to copy. There is at least one."""
    columns = matrix.shape[1]
    blocks = 1 + max((matrix.nnz if issparse(matrix) else matrix.size) // _AT_ONCE, columns // _MOST_SITES)
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(work, starmap(slice, pairwise(np.linspace(0, columns, blocks + 1).astype(int)))))


def site_counts(sites: AnnData, columns: slice, cells: np.ndarray | slice = slice(None)) -> tuple[csc_array, csc_array]:
    """The including and the covering molecules, each with a value for just the cells that cover the site."""
    included, covered = (
        csc_array(sites.layers[name][:, columns][cells], dtype=float) for name in ("included", "covered")
    )
    both = in_order(covered + 1j * included)
    parts = both.data.imag, both.data.real
    if ((parts[0] < 0) | (parts[0] > parts[1]) | (both.data != both.data.round())).any():
        raise InputError("The layers must hold whole numbers of molecules, with no more 'included' than 'covered'.")
    first, second = (csc_array((np.ascontiguousarray(part), both.indices, both.indptr), both.shape) for part in parts)
    return first, second


def in_order(matrix: sparray) -> csc_array:
    """With its rows sorted in each column."""
    matrix = csc_array(matrix)
    matrix.sum_duplicates()
    return matrix


def like(matrix: csc_array, values: np.ndarray) -> csc_array:
    """Other values in the same places."""
    assert (
        matrix.has_canonical_format
    )  # or scipy would later sort the indices that the two share, and move one's values
    return csc_array((values, matrix.indices, matrix.indptr), matrix.shape)


def columns_of(matrix: csc_array) -> np.ndarray:
    """The column of each stored value."""
    return np.repeat(np.arange(matrix.shape[1]), np.diff(matrix.indptr))


def indicator(labels: np.ndarray, count: int) -> csr_array:
    """[label, item]. A negative label is none."""
    items = np.flatnonzero(labels >= 0)
    return csr_array((np.ones(len(items)), (labels[items], items)), (count, len(labels)))


def features_of(data: AnnData, key: str) -> pl.DataFrame:
    """`var`, with its index as `key`. Without genes, each feature is its own."""
    table = table_of(data.var, key)
    for name, source in ("gene_id", key), ("gene_name", "gene_id"):
        table = table if name in table.columns else table.with_columns(pl.col(source).alias(name))
    return table


def labels_of(data: AnnData, name: str) -> tuple[np.ndarray, list[str]]:
    """Each cell's number among the sorted values of a column of `obs`, or -1; and those values."""
    if name not in data.obs:
        raise InputError(f"The cells have no '{name}'. Choose one of: {', '.join(data.obs)}.")
    values = data.obs[name].astype("category").cat.remove_unused_categories().cat
    return values.codes.to_numpy().astype(np.int64), list(map(str, values.categories))


class Comparisons(NamedTuple):
    names: pl.DataFrame  # group_1, group_2
    sides: np.ndarray  # [comparison, side, group]


def plan_comparisons(groups: list[str], pairs: Sequence[tuple[str, str]] | None) -> Comparisons:
    """The named pairs of groups; or each group against the rest, of which two groups make one test."""
    own = dict(zip(groups, np.eye(len(groups), dtype=bool), strict=True))
    if pairs is not None or len(groups) <= 2:
        names = list(pairwise(groups) if pairs is None else pairs)
        sides = [(own[first], own[second]) for first, second in names]
    else:
        names, sides = [("rest", name) for name in groups], [(~own[name], own[name]) for name in groups]
    table = pl.DataFrame(names, {"group_1": pl.String, "group_2": pl.String}, orient="row")
    return Comparisons(table, np.array(sides, bool).reshape(len(names), 2, len(groups)))
