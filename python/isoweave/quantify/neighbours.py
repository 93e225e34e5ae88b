"""Groups of cells that express alike. One cell has too few molecules to show its isoforms; a group has enough."""

import warnings

import numpy as np
from scipy.cluster.vq import kmeans2
from scipy.sparse import csr_array
from scipy.sparse.linalg import svds

_COMPONENTS = 20
_MOST_GROUPS = 40
_STARTS = 5


def root_shares(counts: csr_array) -> csr_array:
    """Unlike logarithms, square roots need no pseudocount that would tell deep cells from shallow ones."""
    return csr_array(counts.multiply(1 / np.maximum(counts.sum(axis=1), 1)[:, None])).sqrt()


def unit_rows(points: np.ndarray) -> np.ndarray:
    return points / np.maximum(np.linalg.norm(points, axis=1, keepdims=True), 1e-12)


def strongest_axes(matrix: csr_array, count: int, rng: np.random.Generator) -> np.ndarray:
    """[column, axis], with the largest singular value last."""
    if min(matrix.shape) < 2:
        return np.eye(matrix.shape[1], 1)
    _, strengths, axes = svds(matrix, min(count, min(matrix.shape) - 1), rng=rng)
    return axes[np.argsort(strengths)].T


def group_cells(counts: csr_array) -> np.ndarray:
    """A group number for each row of a cells-by-genes matrix. Groups grow with the square root of the cells."""
    groups = min(_MOST_GROUPS, int(np.sqrt(counts.shape[0] / 10)))
    counts = counts[:, np.flatnonzero(counts.sum(axis=0))]
    if groups < 2 or counts.shape[1] <= 2:
        return np.zeros(counts.shape[0], np.int64)
    shares, rng = root_shares(counts), np.random.default_rng(0)
    points = unit_rows(shares @ strongest_axes(shares, min(_COMPONENTS, 2 * groups), rng))
    with warnings.catch_warnings(action="ignore"):  # of groups that end up empty, which do no harm
        tries = [kmeans2(points, groups, iter=20, minit="++", rng=rng) for _ in range(_STARTS)]
    return min(tries, key=lambda found: ((points - found[0][found[1]]) ** 2).sum())[1].astype(np.int64)
