"""A sample's abundances, with their uncertainty."""

from pathlib import Path

import numpy as np
import polars as pl

from isoweave.catalogue.folder import Catalogue
from isoweave.formats.salmon import write_quantification
from isoweave.quantify.em import LONG, SHORT
from isoweave.quantify.joint import Solver, read_reads
from isoweave.quantify.uncertainty import estimate_with_replicates, intervals
from isoweave.reference.index import load_tables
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


def write_abundances(reads: Path, catalogue: Path, sample: str, out: Path) -> None:
    """Write `abundance.tsv`, `gene_abundance.tsv` and `salmon`; and, for short reads alone, the summary.

    `reads` is the folder that `quantify` or, if there are no long reads, `fragments` wrote.
    """
    listed, (problem, facts) = Catalogue(catalogue), read_reads(reads)
    (genes, transcripts), solver = listed.features, Solver(problem, listed.features)
    found = estimate_with_replicates(solver, np.array(facts.get("long_weights", [0.5] * solver.size)))
    counts, tpm = np.zeros((2, len(found.counts), len(transcripts)))
    counts[:, solver.targets[solver.isoform]], tpm[:, solver.targets[solver.isoform]] = (
        own[:, solver.isoform] for own in found
    )
    gene, (options, _, weights, kinds, _) = transcripts["gene"].to_numpy(), solver.problem
    if facts.get("as_counted"):  # so that the tables are the sums of the matrices
        by_gene, by_isoform = load_tables(reads, ("gene_totals", "isoform_totals"))
        shift = np.sqrt(by_isoform["count"].to_numpy()) - np.sqrt(counts[0])
        scale = counts[0].sum() / 1e6
        counts, tpm = (np.maximum(np.sqrt(own) + shift, 0) ** 2 for own in (counts, tpm * scale))
        counts[0] = tpm[0] = by_isoform["count"]
        tpm, unique = _per_million(tpm), by_isoform["unique"].to_numpy()
        gene_tpm = _per_million(by_gene.sum_horizontal().to_numpy())
    else:
        alone = options.lengths() == 1
        unique = np.bincount(solver.targets[options.firsts()[alone]], weights[alone], len(transcripts))[
            : len(transcripts)
        ].astype(int)
        unspliced = np.bincount(solver.genes, found.counts[0] * solver.pre_mrna, len(genes))
        spliced = np.bincount(solver.genes, found.counts[0] * ~solver.pre_mrna, len(genes))
        by_gene, gene_tpm = (
            pl.DataFrame({"spliced": spliced, "unspliced": unspliced}),
            np.bincount(gene, tpm[0], len(genes)),
        )

    used, lengths = np.bincount(kinds, weights, 2) * [1, not facts.get("as_counted")], listed.lengths
    effective = _effective_lengths(
        solver, used, tpm[0], listed.plain_exposure(facts.get("short_reads", {}).get("mean_length", 0))
    )
    low, high = intervals(tpm, (effective @ tpm[0]) / effective / (counts[0].sum() + 1))
    table = transcripts.select("transcript_id", genes["gene_id"][gene])
    table = table.with_columns(count=counts[0], tpm=tpm[0], unique=unique, count_sd=counts[1:].std(axis=0, ddof=1))
    tables = {
        "abundance": table.with_columns(tpm_low=low, tpm_high=high),
        "gene_abundance": genes[:, :2].with_columns(count=by_gene.sum_horizontal(), tpm=gene_tpm).hstack(by_gene),
    }
    out.mkdir(parents=True, exist_ok=True)
    for name, own in tables.items():
        own.write_csv(out / f"{name}.tsv", separator="\t", float_precision=4)
    quant = table.select(Name="transcript_id", Length=lengths, EffectiveLength=effective, TPM="tpm", NumReads="count")
    write_quantification(out / "salmon", quant, counts[1:].round(4))
    if not used[LONG]:
        write_json(out, STAMP | {"sample": sample, "kit": "short-reads", "short_reads": facts["short_reads"]})
