"""miniQuant's K-value: the condition number of the matrix that says which regions of a gene each isoform's reads show.

Exon edges cut a gene into *segments*. A *region* is a run of segments, consecutive in an isoform, that a read can span.
"""

from pathlib import Path

import numpy as np
import polars as pl

from isoweave.defaults import READ_LENGTH
from isoweave.dna import scramble
from isoweave.formats.annotation import read_exons
from isoweave.formats.tsv import write_tsv
from isoweave.jit import kernel
from isoweave.ragged import Ragged, frozen, run_offsets
from isoweave.reference.genome import lay_out
from isoweave.reference.index import annotate
from isoweave.reference.models import Features, Models, exons_of, genes_of


@kernel
def region_matrix(isoforms: Ragged, read_length: int) -> np.ndarray:
    """A row for each region and a column for each isoform, by the paper's rule. Segments of one base are left out."""
    edges, rows, entries = np.unique(isoforms.values), {0: -1}, [(0, 0, 0) for _ in range(0)]
    own = np.empty(len(edges), np.int64)
    for isoform in range(len(isoforms.offsets) - 1):
        count = 0
        for i in range(isoforms.offsets[isoform], isoforms.offsets[isoform + 1], 2):
            for segment in range(
                np.searchsorted(edges, isoforms.values[i]), np.searchsorted(edges, isoforms.values[i + 1])
            ):
                own[count] = segment
                count += edges[segment + 1] - edges[segment] > 1
        for first in range(count):
            key = total = between = 0
            for last in range(first, count):
                size = edges[own[last] + 1] - edges[own[last]]
                key, total = scramble(key + own[last] + 1), total + size
                if total > read_length:
                    weight = size - read_length + 1 if last == first else read_length - 1 - between
                    entries.append((rows.setdefault(key, len(rows) - 1), isoform, weight))
                between += size * (last > first)
                if between > read_length - 2:
                    break
    matrix = np.zeros((len(rows) - 1, len(isoforms.offsets) - 1))
    for row, isoform, weight in entries:
        matrix[row, isoform] = weight
    return matrix


def k_value(isoforms: Ragged, read_length: int) -> tuple[float | None, int]:
    """And the rank. There is none if no isoform is longer than a read."""
    matrix = region_matrix(isoforms, read_length)
    if len(matrix) == 0 or matrix.shape[1] == 1:
        return (1.0, 1) if len(matrix) else (None, 0)
    values = np.linalg.svd(matrix / np.maximum(matrix.sum(axis=0), 1), compute_uv=False)
    values = values[values**2 > matrix.shape[1] * np.finfo(float).eps * values[0] ** 2]
    return values[0] / values[-1], len(values)


def k_values(models: Models, features: Features, read_length: int = READ_LENGTH) -> pl.DataFrame:
    """`k_value`, `rank` and `isoforms` of each gene. A transcript at several places counts at its first."""
    own = np.unique(models.transcript, return_index=True)[1]
    own = own[np.argsort(genes_of(models)[own], kind="stable")]
    genes, exons = genes_of(models)[own], exons_of(models).take(own)
    found: list[tuple[float | None, int, int]] = [(None, 0, 0)] * len(features.genes)
    for first, last in zip((edges := run_offsets(genes).tolist())[:-1], edges[1:], strict=True):
        offsets = exons.offsets[first : last + 1]
        isoforms = Ragged(exons.values[offsets[0] : offsets[-1]], frozen(offsets - offsets[0]))
        found[genes[first]] = *k_value(isoforms, read_length), last - first
    return pl.DataFrame(found, {"k_value": pl.Float64, "rank": pl.Int64, "isoforms": pl.Int64}, orient="row")


def write_k_values(gtf: Path, output: Path, read_length: int) -> None:
    """It needs no genome: each sequence is taken to end with its last exon."""
    exons = read_exons(gtf)
    contigs = lay_out(*map(list, exons.group_by("contig", maintain_order=True).agg(pl.max("end"))))
    features, models, _ = annotate(exons, contigs, gtf)
    table = features.genes[:, :1].hstack(k_values(models, features, read_length))
    write_tsv(output, table, 6)
