"""Neighbours and connected components."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from isoweave.ragged import Ragged, run_offsets


def joined_by_rows(rows: Ragged, nodes: int) -> np.ndarray:
    """A label for each node, shared by nodes that occur in one row."""
    later = np.ones(len(rows.values) + 1, bool)
    later[rows.offsets] = False
    links = np.flatnonzero(later)
    graph = coo_array((np.ones(len(links), bool), (rows.values[links - 1], rows.values[links])), (nodes, nodes))
    return connected_components(graph, directed=False)[1]


def near_pairs(points: np.ndarray, distance: int) -> tuple[np.ndarray, np.ndarray]:
    """The rows that differ by at most `distance` in every column, each pair in both orders."""
    one, other = KDTree(points).query_pairs(distance, p=np.inf, output_type="ndarray").T
    return np.append(one, other), np.append(other, one)


def best_of(nodes: np.ndarray, neighbours: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each node, the one of its neighbours with the lowest rank; or itself, if it has none."""
    order, best = np.lexsort((-ranks[neighbours], nodes)), np.arange(len(ranks))
    last = run_offsets(nodes[order])[1:] - 1
    best[nodes[order[last]]] = neighbours[order[last]]
    return best
