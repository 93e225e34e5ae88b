"""False discovery rates, over tests and over genes."""

import polars as pl

FALSE_DISCOVERIES = 0.05


def simes(p_values: pl.Expr) -> pl.Expr:
    """The p-value of the claim that none of these differs."""
    return (p_values * p_values.count() / p_values.rank("max")).min()


def adjusted(p_values: pl.Series) -> pl.Series:
    """By Benjamini and Hochberg's rule. Nulls stay."""
    order = p_values.arg_sort(descending=True, nulls_last=True)
    scaled = p_values * p_values.count() / p_values.rank("max")
    return scaled[order].cum_min()[order.arg_sort()].clip(0, 1)


def with_q_values(tests: pl.DataFrame) -> pl.DataFrame:
    """Add `test_q_value`, the gene's `q_value` and `significant`; and put the surest genes first.

    A gene is judged once, over all its comparisons. Each `level` of tests has an equal part in that.
    """
    level = ["level"] * ("level" in tests.columns)
    levels = tests.drop_nulls("p_value").group_by("gene_id", *level).agg(p=simes(pl.col("p_value")))
    genes = levels.group_by("gene_id").agg(p=simes(pl.col("p")))
    genes = genes.with_columns(q_value=adjusted(genes["p"]))
    tests = tests.with_columns(test_q_value=adjusted(tests["p_value"])).join(
        genes, "gene_id", "left", maintain_order="left"
    )
    significant = (pl.col("q_value") <= FALSE_DISCOVERIES) & (pl.col("test_q_value") <= FALSE_DISCOVERIES)
    tests = tests.with_columns(significant=significant.fill_null(False))
    return tests.sort("p", "gene_id", "p_value", nulls_last=True, maintain_order=True).drop("p")
