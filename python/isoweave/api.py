"""The splicing tests and figures, for AnnData objects. See docs/splicing.md."""

from isoweave.report.figures import plot_gene, plot_heterogeneity
from isoweave.report.structures import read_isoforms
from isoweave.splicing.clusters import cluster
from isoweave.splicing.conditions import compare_conditions
from isoweave.splicing.differential import differential
from isoweave.splicing.heterogeneity import heterogeneity
from isoweave.splicing.markers import markers
from isoweave.splicing.spatial import spatial_patterns

__all__ = [
    "cluster",
    "compare_conditions",
    "differential",
    "heterogeneity",
    "markers",
    "plot_gene",
    "plot_heterogeneity",
    "read_isoforms",
    "spatial_patterns",
]
