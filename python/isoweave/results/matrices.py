"""A sample's count matrices and its pseudobulk abundances."""

from pathlib import Path

import anndata
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from scipy.sparse import csr_array, csr_matrix

from isoweave.demux.library import read_layout
from isoweave.dna import spell
from isoweave.errors import reconcile
from isoweave.fates import Fate
from isoweave.formats.barcodes import BARCODE_SUFFIX
from isoweave.formats.matrix_market import write_matrix
from isoweave.quantify.matching import Kind
from isoweave.reference.index import Index
from isoweave.results.summary import STAMP
from isoweave.tables import column, files_in, gather, read_table


def _matrix(counts: pa.Table, layer: str, shape: tuple[int, int]) -> csr_array:
    matrix = csr_array((column(counts, layer), (column(counts, "droplet"), counts.column(1).to_numpy())), shape)
    matrix.eliminate_zeros()
    return matrix


def _frame(table: pl.DataFrame) -> pd.DataFrame:
    """Indexed by the first column, with plain Python strings, which every release of anndata can store and load."""
    columns = {
        series.name: pd.Series(series.to_numpy(), dtype=object if series.dtype == pl.String else None)
        for series in table
    }
    index = pd.Index(columns.pop(table.columns[0]), dtype=object)
    return pd.DataFrame(columns).set_axis(index)


def _write_h5ad(
    path: Path, counts: csr_array, layers: dict[str, csr_array], cells: pl.DataFrame, features: pl.DataFrame
) -> None:
    layers = {name: csr_matrix(layer, dtype=np.float32) for name, layer in layers.items()}
    data = anndata.AnnData(
        csr_matrix(counts, dtype=np.float32), _frame(cells), _frame(features), {"isoweave": STAMP}, layers=layers
    )
    data.write_h5ad(path, compression="gzip", compression_opts=1)


def write_matrices(counted: Path, index: Path, library: Path, droplets: Path, out: Path) -> None:
    """Write a sample's matrices, h5ad files and abundances."""
    (genes, transcripts), listed = Index(index).features, read_table(droplets)
    by_gene, by_isoform, verdicts = (gather(files_in(counted / name)) for name in ("genes", "isoforms", "verdicts"))
    barcodes = pl.Series(
        "barcode", spell(column(listed, "barcode"), read_layout(library).barcode_length, BARCODE_SUFFIX)
    )
    rows = np.flatnonzero(column(listed, "is_cell"))
    layers = {name: _matrix(by_gene, name, (len(listed), len(genes))) for name in ("spliced", "unspliced")}
    raw = layers["spliced"] + layers["unspliced"]
    isoforms, unique = (
        _matrix(by_isoform, name, (len(listed), len(transcripts)))[rows] for name in ("count", "unique")
    )

    fate = column(verdicts, "fate")
    in_cells = fate == Fate.COUNTED
    reconcile("Molecules in droplets", judged=np.count_nonzero(fate <= Fate.EMPTY_DROPLET), raw_genes=raw.sum())
    reconcile("Molecules in cells", judged=np.count_nonzero(in_cells), genes=raw[rows].sum())
    known = np.count_nonzero(in_cells & (column(verdicts, "kind") == Kind.KNOWN_ISOFORM))
    reconcile("Molecules of known isoforms", judged=known, isoforms=round(isoforms.sum()))

    transcripts = transcripts.select("transcript_id").hstack(genes[transcripts["gene"]])
    names = transcripts.select("transcript_id", name=pl.format("{}-{}", "gene_name", "transcript_id"))
    shown = np.flatnonzero((np.diff(raw.indptr) > 0) | column(listed, "is_cell"))
    write_matrix(out / "raw_genes", raw[shown], barcodes[shown], genes)
    write_matrix(out / "genes", raw[rows], barcodes[rows], genes)
    write_matrix(out / "isoforms", isoforms.astype(np.float32), barcodes[rows], names)

    reads = np.bincount(column(verdicts, "droplet")[in_cells], column(verdicts, "reads")[in_cells], len(listed))
    cells = barcodes[rows].to_frame().with_columns(reads=reads[rows].astype(np.int64), molecules=raw[rows].sum(axis=1))
    _write_h5ad(out / "genes.h5ad", raw[rows], {name: layer[rows] for name, layer in layers.items()}, cells, genes)
    _write_h5ad(out / "isoforms.h5ad", isoforms, {"unique": unique}, cells, transcripts)

    # A molecule is one transcript whatever its length, so TPM is the share of molecules.
    totals = isoforms.sum(axis=0)
    abundance = transcripts.select("transcript_id", "gene_id", count=totals, tpm=totals * 1e6 / max(known, 1))
    abundance.with_columns(unique=unique.sum(axis=0)).write_csv(
        out / "abundance.tsv", separator="\t", float_precision=4
    )
