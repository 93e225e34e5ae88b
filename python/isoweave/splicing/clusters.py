"""Clusters of cells, over all samples at once, and a map of them."""

from collections.abc import Callable, Iterator

import numpy as np
from anndata import AnnData
from fastumap import umap_project
from graspologic_native import leiden_csr
from scipy.sparse import csr_array, vstack
from scipy.special import softmax

from isoweave.quantify.neighbours import root_shares, strongest_axes, unit_rows
from isoweave.splicing.counts import labels_of

_MOST_LANDMARKS = 12_000  # cells that are clustered and laid out. The others follow their neighbours among those.
_COMPONENTS, _NEIGHBOURS = 30, 15
_RESOLUTION = 0.5  # cell types rather than states: the tests need many cells in each
_LEAST_CELLS = 20  # fewer are one cluster
_AT_ONCE = 1024  # cells
_WIDTH, _DIVERSITY, _ROUNDS = 0.1, 2.0, 10  # Harmony's sigma, theta and iterations


def _project(matrices: Callable[[], Iterator[csr_array]], landmarks: np.ndarray) -> np.ndarray:
    """Every cell on the landmarks' principal components, scaled to length 1."""
    chosen, first = [], 0
    for counts in matrices():
        chosen.append(counts[landmarks[(landmarks >= first) & (landmarks < first + counts.shape[0])] - first])
        first += counts.shape[0]
    shares = root_shares(vstack(chosen, "csr"))
    genes = np.flatnonzero(shares.sum(axis=0))
    axes = strongest_axes(shares[:, genes], _COMPONENTS, np.random.default_rng(0))
    points = np.concatenate([root_shares(counts)[:, genes] @ axes for counts in matrices()])
    # The strongest axis is what all cells share. Where a cell lies on it says how deep it was read, not what it is.
    return unit_rows(points[:, :-1].astype(np.float32))


def align_samples(points: np.ndarray, sample: np.ndarray) -> np.ndarray:
    """Take each sample's own shift out of each kind of cell, as Harmony (Korsunsky et al. 2019) does."""
    shares, moved = np.bincount(sample) / len(sample), points
    kinds = int(np.clip(len(sample) // 100, 2, 50))
    seeds = np.random.default_rng(0).choice(len(sample), kinds, replace=False)
    centres = points[seeds]
    member = csr_array((np.ones(len(sample), points.dtype), (sample, np.arange(len(sample)))))
    favour = np.zeros((len(shares), kinds), points.dtype)
    # Kinds start so wide that each holds all samples, which takes out the shift that all cells of a sample share.
    for width in np.geomspace(10 * _WIDTH, _WIDTH, _ROUNDS * (len(shares) > 1)).tolist():
        centres = unit_rows(centres + width * moved[seeds])  # or those that met while wide would never part
        for _ in range(5):  # soft k-means, in which a kind draws the samples of which it has too few
            weights = softmax(2 * moved @ centres.T / width + favour[sample], axis=1)
            seen, centres = member @ weights, unit_rows(weights.T @ moved)
            expected = np.outer(shares, seen.sum(axis=0))
            favour += (_DIVERSITY * np.log((2 * expected + 1) / (seen + expected + 1)) - favour) / 2
        means, moved = weights.T @ points / (seen.sum(axis=0)[:, None] + 1e-9), points.copy()
        for number, counts in enumerate(seen):
            own = sample == number
            shifts = (weights[own].T @ points[own] - counts[:, None] * means) / (counts + 1 + expected[number] / 5)[
                :, None
            ]
            moved[own] -= weights[own] @ shifts
        moved = unit_rows(moved)
    return moved


def _nearest(points: np.ndarray, landmarks: np.ndarray, count: int) -> np.ndarray:
    """Of points on the unit sphere."""
    blocks = (points[first : first + _AT_ONCE] for first in range(0, len(points), _AT_ONCE))
    return np.concatenate([np.argpartition(-block @ landmarks.T, count - 1)[:, :count].copy() for block in blocks])


def _leiden(neighbours: np.ndarray) -> np.ndarray:
    """On the graph that joins neighbours by how many neighbours they share."""
    cells, count = neighbours.shape
    near = csr_array((np.ones(neighbours.size), neighbours.ravel(), np.arange(cells + 1) * count), (cells, cells))
    graph = csr_array((near @ near.T).multiply((near + near.T) > 0))
    graph.data /= 2 * count - graph.data
    graph.setdiag(0)
    graph.eliminate_zeros()
    graph.sort_indices()
    arrays = graph.indptr.astype(np.int64), graph.indices.astype(np.int32), graph.data
    found = leiden_csr(*arrays, cells, resolution=_RESOLUTION, iterations=3, seed=0)[1]
    return np.array([found[cell] for cell in range(cells)])


def find_clusters(matrices: Callable[[], Iterator[csr_array]], sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's cluster, from 1 for the largest; and its place in a UMAP.

    `matrices` gives the counts of all cells, in as many pieces as memory calls for. `sample` numbers their samples.
    """
    landmarks = np.sort(np.random.default_rng(0).permutation(len(sample))[:_MOST_LANDMARKS])
    points = _project(matrices, landmarks)
    if len(points) < _LEAST_CELLS or points.shape[1] < 2:
        return np.ones(len(points), np.int64), np.pad(points, [(0, 0), (0, 2)])[:, :2]
    points = align_samples(points, sample)
    neighbours = _nearest(points, points[landmarks], _NEIGHBOURS)
    labels, layout = _leiden(neighbours[landmarks]), np.asarray(umap_project(points[landmarks], 2, min_dist=0.3))
    votes = labels[neighbours]
    winner = (votes[:, :, None] == votes[:, None]).sum(axis=2).argmax(axis=1)
    own = votes[np.arange(len(votes)), winner]
    places = np.mean(layout[neighbours], axis=1, where=(votes == own[:, None])[:, :, None])
    own[landmarks], places[landmarks] = labels, layout
    return 1 + np.argsort(np.argsort(-np.bincount(own), kind="stable"))[own], places.astype(float)


def cluster(counts: AnnData) -> tuple[np.ndarray, np.ndarray]:
    """Each cell's cluster, from 1 for the largest, and its place in a UMAP; from the raw counts in `X`.

    If `obs` has `sample`, the shifts between samples are taken out first.
    """
    sample = labels_of(counts, "sample")[0] if "sample" in counts.obs else np.zeros(counts.n_obs, np.int64)
    return find_clusters(lambda: iter([csr_array(counts.X)]), sample)
