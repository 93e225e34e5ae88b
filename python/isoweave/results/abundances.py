"""A sample's abundances, with their uncertainty."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

from isoweave.catalogue.folder import Catalogue
from isoweave.formats.salmon import write_quantification
from isoweave.formats.tsv import write_tsv
from isoweave.quantify.em import LONG, SHORT
from isoweave.quantify.joint import Solver, load_reads
from isoweave.quantify.uncertainty import Estimates, estimate_with_replicates, intervals
from isoweave.reference.index import load_tables
from isoweave.reference.models import Features
from isoweave.results.ledger import STAMP, write_json

_NOMINAL_LENGTH = 1000.0  # a molecule is one transcript whatever its length, so all have the same effective one


def _per_million(values: np.ndarray) -> np.ndarray:
    return 1e6 * values / (values.sum(axis=-1, keepdims=True) + 1e-300)


def _effective_lengths(solver: Solver, reads: np.ndarray, tpm: np.ndarray, short: np.ndarray) -> np.ndarray:
    """Such that reads are in proportion to TPM times this. With short reads alone, it is their exposure."""
    if not reads[SHORT]:
        return np.full(len(short), _NOMINAL_LENGTH)
    short[solver.targets[solver.isoform]] = solver.problem.exposure[SHORT, solver.isoform]
    return np.maximum(short, 1) + reads[LONG] / reads[SHORT] * (short @ tpm) / 1e6


class _Totals(NamedTuple):
    isoforms: Estimates  # with a column for each transcript
    unique: np.ndarray
    genes: pl.DataFrame  # spliced, unspliced
    gene_tpm: np.ndarray


def _as_estimated(solver: Solver, found: Estimates, features: Features) -> _Totals:
    (genes, transcripts), (options, _, counts, _, _) = features, solver.problem
    isoforms = Estimates(*np.zeros((2, len(found.counts), len(transcripts))))
    for wide, own in zip(isoforms, found, strict=True):
        wide[:, solver.targets[solver.isoform]] = own[:, solver.isoform]
    alone = options.lengths() == 1
    unique = np.bincount(solver.targets[options.firsts()[alone]], counts[alone], len(transcripts))
    layers = {"spliced": ~solver.pre_mrna, "unspliced": solver.pre_mrna}
    by_gene = {name: np.bincount(solver.genes, found.counts[0] * own, len(genes)) for name, own in layers.items()}
    gene_tpm = np.bincount(transcripts["gene"], isoforms.tpm[0], len(genes))
    return _Totals(isoforms, unique[: len(transcripts)].astype(int), pl.DataFrame(by_gene), gene_tpm)


def _as_counted(estimated: Estimates, folder: Path) -> _Totals:
    """The sums of the matrices, with the replicates moved to lie around those."""
    by_gene, by_isoform = load_tables(folder, ("gene_totals", "isoform_totals"))
    shift, scale = (
        np.sqrt(by_isoform["count"].to_numpy()) - np.sqrt(estimated.counts[0]),
        estimated.counts[0].sum() / 1e6,
    )
    counts, shares = (np.maximum(np.sqrt(own) + shift, 0) ** 2 for own in (estimated.counts, estimated.tpm * scale))
    counts[0] = shares[0] = by_isoform["count"]
    gene_tpm = _per_million(by_gene.sum_horizontal().to_numpy())
    return _Totals(Estimates(counts, _per_million(shares)), by_isoform["unique"].to_numpy(), by_gene, gene_tpm)


def write_abundances(reads: Path, catalogue: Path, sample: str, out: Path) -> None:
    """Write `abundance.tsv`, `gene_abundance.tsv` and `salmon`; and, for short reads alone, the summary.

    `reads` is the folder that `quantify` or, if there are no long reads, `fragments` wrote.
    """
    listed, (problem, facts) = Catalogue(catalogue), load_reads(reads)
    (genes, transcripts), solver = listed.features, Solver(problem, listed.features)
    found = estimate_with_replicates(solver, np.array(facts.get("long_weights", [0.5] * solver.size)))
    totals, used = (
        _as_estimated(solver, found, listed.features),
        np.bincount(solver.problem.kinds, solver.problem.counts, 2),
    )
    if facts.get("as_counted"):
        totals, used[SHORT] = _as_counted(totals.isoforms, reads), 0
    (counts, tpm), unique, by_gene, gene_tpm = totals
    fragment = facts["short_reads"]["mean_length"] if used[SHORT] else 0
    effective = _effective_lengths(solver, used, tpm[0], listed.plain_exposure(fragment))
    low, high = intervals(tpm, (effective @ tpm[0]) / effective / (counts[0].sum() + 1))
    table = transcripts.select("transcript_id", genes["gene_id"][transcripts["gene"]])
    table = table.with_columns(count=counts[0], tpm=tpm[0], unique=unique, count_sd=counts[1:].std(axis=0, ddof=1))
    tables = {
        "abundance": table.with_columns(tpm_low=low, tpm_high=high),
        "gene_abundance": genes[:, :2].with_columns(count=by_gene.sum_horizontal(), tpm=gene_tpm).hstack(by_gene),
    }
    for name, own in tables.items():
        write_tsv(out / f"{name}.tsv", own, 4)
    quant = table.select(
        Name="transcript_id", Length=listed.lengths, EffectiveLength=effective, TPM="tpm", NumReads="count"
    )
    write_quantification(out / "salmon", quant, counts[1:].round(4))
    if not used[LONG]:
        write_json(out, STAMP | {"sample": sample, "kit": "short-reads", "short_reads": facts["short_reads"]})
