"""A sample's count matrices."""

from pathlib import Path

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.sparse import csr_array

from isoweave.catalogue.folder import Catalogue
from isoweave.catalogue.naming import Origin, origin_names
from isoweave.demux.library import read_given, read_layout, read_library
from isoweave.dna import spell
from isoweave.errors import reconcile
from isoweave.fates import Fate
from isoweave.formats.barcodes import BARCODE_SUFFIX
from isoweave.formats.matrix_market import write_matrix
from isoweave.quantify.matching import Kind
from isoweave.results.ledger import STAMP
from isoweave.tables import column, files_in, gather, read_table


def _matrix(counts: pa.Table, layer: str, shape: tuple[int, int]) -> csr_array:
    matrix = csr_array((column(counts, layer), (column(counts, "droplet"), counts.column(1).to_numpy())), shape)
    matrix.eliminate_zeros()
    return matrix


def _describe_cells(listed: pa.Table, verdicts: pa.Table, library: Path) -> pl.DataFrame:
    """A row for each droplet, with its counted reads and molecules and what the user said of it."""
    own = verdicts.select(["droplet", "reads"]).filter(column(verdicts, "fate") == Fate.COUNTED)
    reads, molecules = (
        np.bincount(column(own, "droplet"), weights, len(listed)) for weights in (column(own, "reads"), None)
    )
    cells = pl.DataFrame(
        {"barcode": column(listed, "barcode"), "reads": reads.astype(np.int64), "molecules": molecules}
    )
    for given in filter(None, (read_given(library, name) for name in ("groups", "positions"))):
        cells = cells.join(pl.DataFrame(given), on="barcode", how="left", maintain_order="left")
    names = spell(column(listed, "barcode"), read_layout(library).barcode_length, BARCODE_SUFFIX)
    return cells.with_columns(barcode=pl.Series(names)).drop("in_tissue", strict=False)


def write_matrices(counted: Path, catalogue: Path, library: Path, droplets: Path, out: Path) -> None:
    """Check a sample's counts and, unless it is bulk, write its matrices and h5ad files."""
    (genes, transcripts), listed = Catalogue(catalogue).features, read_table(droplets)
    by_gene, by_isoform, verdicts = (gather(files_in(counted / name)) for name in ("genes", "isoforms", "verdicts"))
    rows = np.flatnonzero(column(listed, "is_cell"))
    layers = {name: _matrix(by_gene, name, (len(listed), len(genes))) for name in ("spliced", "unspliced")}
    raw = layers["spliced"] + layers["unspliced"]
    layers = {name: layer[rows] for name, layer in layers.items()}
    isoforms, unique = (
        _matrix(by_isoform, name, (len(listed), len(transcripts)))[rows] for name in ("count", "unique")
    )

    fate = column(verdicts, "fate")
    in_cells = fate == Fate.COUNTED
    reconcile("Molecules in droplets", judged=np.count_nonzero(fate <= Fate.EMPTY_DROPLET), raw_genes=raw.sum())
    reconcile("Molecules in cells", judged=np.count_nonzero(in_cells), genes=raw[rows].sum())
    known = np.count_nonzero(in_cells & (column(verdicts, "kind") == Kind.ISOFORM))
    reconcile("Molecules of isoforms", judged=known, isoforms=round(isoforms.sum()))

    fused, origin = np.flatnonzero(genes["origin"] == Origin.FUSION), origin_names(pl.col("origin"))
    genes = genes.select("gene_id", "gene_name", origin)
    transcripts = transcripts.select("transcript_id", *genes[transcripts["gene"], :2], origin)
    if read_layout(library).barcode_length:
        from isoweave.formats.h5ad import to_anndata, write_h5ad  # which takes a second to load

        cells = _describe_cells(listed, verdicts, library)
        names = transcripts.select("transcript_id", name=pl.format("{}-{}", "gene_name", "transcript_id"))
        shown = np.flatnonzero((np.diff(raw.indptr) > 0) | column(listed, "is_cell"))
        write_matrix(out / "raw_genes", raw[shown], cells["barcode"][shown], genes[:, :2])
        write_matrix(out / "genes", raw[rows], cells["barcode"][rows], genes[:, :2])
        if len(fused):  # Scanpy and Seurat fail on a matrix with no features
            write_matrix(out / "fusions", raw[rows][:, fused], cells["barcode"][rows], genes[fused, :2])
        write_matrix(out / "isoforms", isoforms.astype(np.float32), cells["barcode"][rows], names)
        stamp = STAMP | {"sample": read_library(library).sample}
        write_h5ad(out / "genes.h5ad", to_anndata(raw[rows], layers, cells[rows], genes, stamp))
        write_h5ad(out / "isoforms.h5ad", to_anndata(isoforms, {"unique": unique}, cells[rows], transcripts, stamp))
