"""Connected components."""

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from isoweave.ragged import Ragged


def joined_by_rows(rows: Ragged, nodes: int) -> np.ndarray:
    """A label for each node, shared by nodes that occur in one row."""
    later = np.ones(len(rows.values) + 1, bool)
    later[rows.offsets] = False
    links = np.flatnonzero(later)
    graph = coo_array((np.ones(len(links), bool), (rows.values[links - 1], rows.values[links])), (nodes, nodes))
    return connected_components(graph, directed=False)[1]
