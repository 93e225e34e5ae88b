"""How near a sample's results are to a simulation's truth."""

from pathlib import Path

import numpy as np
import polars as pl
from scipy.io import mmread

from isoweave.formats.annotation import read_exons

_FINDABLE = 5  # molecules, with which an isoform or fusion counts as missed if it is not found


def _table(path: Path, header: bool = True) -> pl.DataFrame:
    return pl.read_csv(path.read_bytes(), separator="\t", has_header=header, infer_schema=False)


def read_counts(folder: Path, feature: str) -> pl.DataFrame:
    """A matrix folder as rows of `barcode`, the feature's ID and `count`."""
    matrix = mmread(folder / "matrix.mtx.gz", spmatrix=False)
    barcodes, features = (_table(folder / f"{name}.tsv.gz", False).to_series() for name in ("barcodes", "features"))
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


def _discoveries(library: Path, results: Path, mature: pl.DataFrame) -> tuple[dict[str, float], dict[str, str]]:
    """The scores, and the true name of each new isoform and fusion that is right."""
    true, given, listed = map(
        intron_chains, (library / "truth" / "genes.gtf", library / "genes.gtf", results.parent / "catalogue.gtf")
    )
    hidden, new = true.join(given, on="chain", how="anti"), listed.join(given, on="chain", how="anti")
    findable = mature.group_by("transcript_id").len().filter(pl.col("len") >= _FINDABLE)
    chains = (set(table["chain"]) for table in (new, hidden, hidden.join(findable, on="transcript_id")))
    fusions, called = _table(library / "truth" / "fusions.tsv"), _table(results / "fusions.tsv")
    pair = pl.format("{}::{}", "left_gene", "right_gene")
    common = fusions.filter(pair.is_in(findable["transcript_id"].implode()))
    joins = (set(table[fusions.columns].rows()) for table in (called, fusions, common))
    names = dict(new.join(hidden, on="chain").select("transcript_id", "transcript_id_right").rows())
    fused = _table(results / "fusions" / "isoforms.tsv").join(called.select("fusion_id", pair=pair), on="fusion_id")
    names |= dict(fused.select("transcript_id", "pair").rows()) | dict(fused.select("fusion_id", "pair").rows())
    return _retrieval("new_isoform", *chains) | _retrieval("fusion", *joins), names


def score_sample(library: Path, results: Path) -> dict[str, float]:
    """An error is the sum of absolute differences from the true counts of the true cells, as a share of their total."""
    cells = _table(library / "truth" / "cells.tsv")
    one = {"count": pl.lit(1.0)}
    reads, molecules = (
        _table(library / "truth" / f"{name}.tsv").with_columns(**one) for name in ("reads", "molecules")
    )
    found = (
        pl.read_parquet(results / "reads.parquet", columns=["read", "barcode"], glob=False)
        .drop_nulls()
        .with_columns(**one)
    )
    called = _table(results / "genes" / "barcodes.tsv.gz", False).to_series()
    reads_of_cells, molecules = reads.join(cells, on="barcode"), molecules.join(cells, on="barcode")
    mature = molecules.drop_nulls("transcript_id")
    scores, names = _discoveries(library, results, mature)
    genes, isoforms = (
        read_counts(results / folder, key).with_columns(pl.col(key).replace(names)).join(cells, on="barcode")
        for folder, key in (("genes", "gene_id"), ("isoforms", "transcript_id"))
    )
    return {
        "barcode_precision": _shared(reads, found) / len(found),
        "barcode_recall": _shared(reads_of_cells, found) / len(reads_of_cells),
        "cell_f1": 2 * len(set(called) & set(cells["barcode"])) / (len(called) + len(cells)),
        "gene_error": _error(molecules, genes, "barcode", "gene_id"),
        "isoform_error": _error(mature, isoforms, "barcode", "transcript_id"),
        "cell_type_isoform_error": _error(mature, isoforms, "cell_type", "transcript_id"),
    } | scores


def relative_differences(true: np.ndarray, found: np.ndarray) -> np.ndarray:
    return abs(true - found) / np.maximum(true + found, 1e-300)


def score_abundances(library: Path, results: Path) -> dict[str, float]:
    """Of a simulation that hides no isoform. `error` is the sum of absolute differences in TPM, as a share of all;
    `mard` the median, over genes with several isoforms, of their mean relative difference; and `coverage` the share of
    the expressed isoforms whose interval holds the truth."""
    both = _table(results / "abundance.tsv").join(
        _table(library / "truth" / "abundance.tsv").rename({"gene_id": "true_gene"}), on="transcript_id", how="full"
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
    true, found = (set(_table(path / "switches.tsv")["gene_id"]) for path in (library / "truth", results / "combined"))
    return {"changed": len(true), "reported": len(found), "false": len(found - true)}
