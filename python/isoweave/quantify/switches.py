"""Isoforms whose *usage*, their share of the gene, differs between two conditions.

miniQuant's rule asks for 10 TPM of the gene in both, and a change of 0.2. Here the change also has to be significant.
Samples are compared on the logit of usage, by a t-test whose variances borrow from all isoforms, as limma's do.
"""

from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import digamma, polygamma, stdtr

from isoweave.quantify.replicates import arrange, regress
from isoweave.quantify.significance import FALSE_DISCOVERIES, adjusted

LEAST_TPM, LEAST_CHANGE = 10, 0.2
_LEAST_READS = 10  # of the gene, in a condition's average sample
_FLOOR = 0.02  # of usage. Logits below it would be ruled by isoforms that are all but absent.


class Usage(NamedTuple):
    """Of one sample, for each transcript."""

    usage: np.ndarray
    logit: np.ndarray
    variance: np.ndarray  # of that, among the inferential replicates
    gene_tpm: np.ndarray
    gene_reads: np.ndarray


def measure_usage(quant: pl.DataFrame, replicates: np.ndarray, gene: np.ndarray) -> Usage:
    reads, tpm = (np.bincount(gene, quant[name])[gene] for name in ("NumReads", "TPM"))
    rates = replicates / np.maximum(quant["EffectiveLength"].to_numpy(), 1)
    usages = [own / (np.bincount(gene, own)[gene] + 1e-300) for own in (quant["TPM"].to_numpy(), *rates)]
    floor = _FLOOR + 0.5 / (reads + 1)
    logits = np.log((np.array(usages) + floor) / (1 - np.array(usages) + floor))
    return Usage(usages[0], logits[0], logits[1:].var(axis=0, ddof=1) + 1 / (reads + 0.5) ** 2, tpm, reads)


def _moderate(residual: np.ndarray, sampling: np.ndarray, usage: np.ndarray, freedom: int) -> tuple[np.ndarray, float]:
    """Each variance drawn towards what is usual for its sampling variance and usage; and the degrees of freedom."""
    shape = (
        usage * (1 - usage) * (1 + 2 * _FLOOR) / (usage + _FLOOR) / (1 - usage + _FLOOR)
    ) ** 2  # what the floor leaves
    bias = digamma(freedom / 2) - np.log(freedom / 2)
    logs, trials = np.log(residual + 1e-6) - bias, np.geomspace(1e-4, 10, 100)
    biological = trials[np.argmin([abs(np.mean(logs - np.log(sampling + shape * trial))) for trial in trials])]
    usual = sampling + shape * biological
    excess, freedoms = (
        np.var(logs - np.log(usual)) - polygamma(1, freedom / 2),
        np.geomspace(1, min(30, len(logs) / 4 + 1), 50),
    )
    borrowed = freedoms[np.argmin(abs(polygamma(1, freedoms / 2) - excess))]
    usual *= np.exp(digamma(borrowed / 2) - np.log(borrowed / 2))
    return np.maximum((borrowed * usual + freedom * residual) / (borrowed + freedom), sampling), borrowed + freedom


def compare_usage(
    samples: list[Usage], second: np.ndarray, subjects: list[str | None], gene: np.ndarray
) -> pl.DataFrame:
    """A row for each isoform that can be tested. `second` marks the samples of the second condition.

    Subjects are blocks, unless none is in both conditions; then each one's samples are averaged.
    """
    units = arrange(second, subjects)
    average, second = units.member / units.member.sum(axis=1, keepdims=True), units.second
    fields = Usage(*(average @ np.array(field) for field in zip(*samples, strict=True)))
    (before, after), tpm, reads = (
        [field[side].mean(axis=0) for side in (~second, second)] for field in (fields.usage, *fields[3:])
    )
    testable = (np.minimum(*tpm) >= LEAST_TPM) & (np.minimum(*reads) >= _LEAST_READS)
    rows = np.flatnonzero(testable & (np.maximum(before, after) >= _FLOOR) & (np.minimum(before, after) <= 1 - _FLOOR))
    fit = regress(fields.logit[:, rows], np.ones((len(second), len(rows))), units)
    variance, test, degrees = fields.variance[:, rows].mean(axis=0), "sampling", 2.0 * 29
    if freedom := fit.freedom.max(initial=0):
        variance, degrees = _moderate(fit.squares / freedom, variance, (before + after)[rows] / 2, freedom)
        test = units.test
    p_values = 2 * stdtr(degrees, -abs(fit.effect) * np.sqrt(fit.precision / variance))
    table = pl.DataFrame(
        {"transcript": rows, "gene": gene[rows], "usage_1": before[rows], "usage_2": after[rows], "p_value": p_values}
    )
    # Bonferroni within a gene, but two isoforms are one test, since their shares sum to one.
    genes = (
        table.group_by("gene")
        .agg(p=(pl.min("p_value") * pl.when(pl.len() > 2).then(pl.len()).otherwise(1)).clip(0, 1))
        .sort("gene")
    )
    genes = genes.select("gene", q_value=adjusted(genes["p"]))
    return table.join(genes, on="gene", maintain_order="left").with_columns(
        change=pl.col("usage_2") - pl.col("usage_1"), test=pl.lit(test)
    )


def switched(tests: pl.DataFrame) -> pl.DataFrame:
    significant = pl.max_horizontal("q_value", "p_value") <= FALSE_DISCOVERIES
    return tests.filter(significant, pl.col("change").abs() >= LEAST_CHANGE)
