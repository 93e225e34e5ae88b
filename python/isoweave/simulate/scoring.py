"""How near a sample's results are to a simulation's truth."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.io import mmread

from isoweave.formats.annotation import read_exons
from isoweave.formats.tsv import read_tsv

_FINDABLE = 5  # molecules, with which an isoform or fusion counts as missed if it is not found


def read_counts(folder: Path, feature: str) -> pl.DataFrame:
    """A matrix folder as rows of `barcode`, the feature's ID and `count`."""
    matrix = mmread(folder / "matrix.mtx.gz", spmatrix=False)
    barcodes, features = (read_tsv(folder / f"{name}.tsv.gz", False).to_series() for name in ("barcodes", "features"))
    return pl.DataFrame({"barcode": barcodes[matrix.col], feature: features[matrix.row], "count": matrix.data * 1.0})


def _paired(true: pl.DataFrame, found: pl.DataFrame, *keys: str) -> tuple[pl.Series, pl.Series]:
    left, right = (table.group_by(keys).agg(pl.col("count").sum()) for table in (true, found))
    both = left.join(right, on=keys, how="full").fill_null(0)
    return both["count"], both["count_right"]


def _error(true: pl.DataFrame, found: pl.DataFrame, *keys: str) -> float:
    expected, observed = _paired(true, found, *keys)
    return float((expected - observed).abs().sum()) / float(expected.sum())


def _shared(true: pl.DataFrame, found: pl.DataFrame) -> float:
    expected, observed = _paired(true, found, "read", "barcode")
    return float(expected.clip(upper_bound=observed).sum())


def intron_chains(gtf: Path) -> pl.DataFrame:
    """Each spliced transcript's introns, as text."""
    exons = read_exons(gtf).sort("start").group_by("transcript_id", "contig", "strand")
    sites = pl.format("{}-{}", pl.col("end").head(pl.len() - 1), pl.col("start").tail(pl.len() - 1)).str.join(",")
    table = exons.agg(chain=sites).filter(pl.col("chain") != "")
    return table.select("transcript_id", chain=pl.concat_str("contig", "strand", "chain"))


def _retrieval(name: str, found: set, real: set, findable: set) -> dict[str, float]:
    precision = len(found & real) / len(found) if found else 1.0
    return {
        f"{name}_precision": precision,
        f"{name}_recall": len(found & findable) / len(findable) if findable else 1.0,
    }


class Truth:
    """Of a simulated library of cells. Each method scores one kind of result, whichever tool it is from."""

    def __init__(self, library: Path):
        self._library, self.cells = library, read_tsv(library / "truth" / "cells.tsv")
        self._molecules = self._counted("molecules").join(self.cells, on="barcode")
        self._mature = self._molecules.drop_nulls("transcript_id")
        self._findable = self._mature.group_by("transcript_id").len().filter(pl.col("len") >= _FINDABLE)
        self._names: dict[str, str] = {}  # the true one of each new isoform and fusion that was scored and is right

    def _counted(self, name: str) -> pl.DataFrame:
        return read_tsv(self._library / "truth" / f"{name}.tsv").with_columns(count=1.0)

    def barcodes(self, found: pl.DataFrame) -> dict[str, float]:
        """`found` has the `read` and `barcode` of each cDNA that was given one."""
        reads, found = self._counted("reads"), found.with_columns(count=1.0)
        of_cells = reads.join(self.cells, on="barcode")
        return {
            "barcode_precision": _shared(reads, found) / len(found),
            "barcode_recall": _shared(of_cells, found) / len(of_cells),
        }

    def new_isoforms(self, gtf: Path) -> dict[str, float]:
        true, given, listed = map(intron_chains, (self._library / "truth/genes.gtf", self._library / "genes.gtf", gtf))
        hidden, new = true.join(given, on="chain", how="anti"), listed.join(given, on="chain", how="anti")
        self._names |= dict(new.join(hidden, on="chain").select("transcript_id", "transcript_id_right").rows())
        tables = new, hidden, hidden.join(self._findable, on="transcript_id")
        return _retrieval("new_isoform", *(set(table["chain"]) for table in tables))

    def fusions(self, called: pl.DataFrame, isoforms: pl.DataFrame | None = None) -> dict[str, float]:
        """Both have columns as in `fusions.tsv` and `fusions/isoforms.tsv`."""
        true, pair = read_tsv(self._library / "truth" / "fusions.tsv"), pl.format("{}::{}", "left_gene", "right_gene")
        if isoforms is not None:
            fused = isoforms.join(called.select("fusion_id", pair=pair), on="fusion_id")
            self._names |= dict(fused["transcript_id", "pair"].rows() + fused["fusion_id", "pair"].rows())
        common = true.filter(pair.is_in(self._findable["transcript_id"].implode()))
        return _retrieval("fusion", *(set(table[true.columns].rows()) for table in (called, true, common)))

    def counts(self, genes: pl.DataFrame, isoforms: pl.DataFrame) -> dict[str, float]:
        """As `read_counts` gives them. Score the new isoforms and fusions first, so that their counts are recognised.

        An error is the sum of absolute differences from the true counts of the true cells, as a share of their total.
        """
        genes, isoforms = (
            own.with_columns(pl.col(key).replace(self._names)).join(self.cells, on="barcode")
            for own, key in ((genes, "gene_id"), (isoforms, "transcript_id"))
        )
        return {
            "gene_error": _error(self._molecules, genes, "barcode", "gene_id"),
            "isoform_error": _error(self._mature, isoforms, "barcode", "transcript_id"),
            "cell_type_isoform_error": _error(self._mature, isoforms, "cell_type", "transcript_id"),
        }


def score_sample(library: Path, results: Path) -> dict[str, float]:
    truth, called = Truth(library), set(read_tsv(results / "genes" / "barcodes.tsv.gz", False).to_series())
    found = truth.new_isoforms(results.parent / "catalogue.gtf")
    if (results / "fusions.tsv").exists():
        found |= truth.fusions(read_tsv(results / "fusions.tsv"), read_tsv(results / "fusions" / "isoforms.tsv"))
    return (
        truth.barcodes(pl.read_parquet(results / "reads.parquet", columns=["read", "barcode"], glob=False).drop_nulls())
        | {"cell_f1": 2 * len(called.intersection(truth.cells["barcode"])) / (len(called) + len(truth.cells))}
        | truth.counts(read_counts(results / "genes", "gene_id"), read_counts(results / "isoforms", "transcript_id"))
        | found
    )


def relative_differences(true: np.ndarray, found: np.ndarray) -> np.ndarray:
    return abs(true - found) / np.maximum(true + found, 1e-300)


def score_abundances(library: Path, results: Path) -> dict[str, float]:
    """Of a simulation that hides no isoform. `error` is the sum of absolute differences in TPM, as a share of all;
    `mard` the median, over genes with several isoforms, of their mean relative difference; and `coverage` the share of
    the expressed isoforms whose interval holds the truth."""
    both = read_tsv(results / "abundance.tsv").join(
        read_tsv(library / "truth" / "abundance.tsv").rename({"gene_id": "true_gene"}), on="transcript_id", how="full"
    )
    both = both.with_columns(pl.col("^tpm.*$").cast(float).fill_null(0))
    true, found = both["tpm_right"].to_numpy(), both["tpm"].to_numpy()
    expressed = both.with_columns(difference=relative_differences(true, found)).filter(true > 0)
    genes = expressed.group_by("true_gene").agg(pl.mean("difference"), pl.len()).filter(pl.col("len") > 1)
    return {
        "error": float(abs(true - found).sum() / 1e6),
        "mard": float(np.median(genes["difference"])),
        "coverage": expressed.select(pl.col("tpm_right").is_between("tpm_low", "tpm_high").mean()).item(),
    }


def score_switches(library: Path, results: Path) -> dict[str, int]:
    """Genes, of a simulation with two conditions."""
    true, found = (
        set(read_tsv(path / "switches.tsv")["gene_id"]) for path in (library / "truth", results / "combined")
    )
    return {"changed": len(true), "reported": len(found), "false": len(found - true)}
