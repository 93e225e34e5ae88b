"""The panels of what a run found: isoforms, fusions and changes in splicing."""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from isoweave.formats.tsv import read_tsv, scan_tsv
from isoweave.report.charts import Panel, Table, bars
from isoweave.report.words import CLASSES, plural, whole

_ROWS, _SAMPLE_ROWS = 20, 10
_K_EDGES = 2, 25  # miniQuant's: under the first short reads do well, and over the second badly
_K_LABELS = "K up to 2: told apart well", "K from 2 to 25", "K over 25: unreliable", "Cannot all be told apart"
_PRESENT = 0.9  # confidence
_GENE = pl.coalesce("gene_name", "gene_id").alias("gene")


def _number(name: str) -> pl.Expr:
    return pl.col(name).cast(pl.Float64)


def _tally(values: pl.Series) -> dict[str, int]:
    return dict(values.drop_nulls().value_counts().sort(values.name).iter_rows())


def _share(value: str | None) -> str:
    return "" if value is None else f"{float(value):.0%}"


def _q(value: str | None) -> str:
    return "" if value is None else f"{float(value):.2g}" if float(value) else "<1e-300"


def _top(total: int, shown: int, file: str) -> str:
    return f"These are the first {shown}; {file} has all." if total > shown else f"{file} has more about them."


def read_catalogue(path: Path) -> pl.DataFrame:
    return scan_tsv(path).select("gene_id", "origin", "class", _number("k_value"), _number("rank"), "contig").collect()


def catalogue_panels(catalogue: pl.DataFrame) -> Iterator[Panel]:
    origins = _tally(catalogue["origin"])
    caption = f"Reads were counted against {plural(origins.get('annotated', 0), 'annotated isoform')}"
    if new := origins.get("new"):
        caption += f" and {plural(new, 'new one')}, shown here by how they compare with the annotation."
        yield Panel("New isoforms", caption, bars(_tally(catalogue.filter(origin="new")["class"]), CLASSES))
    else:
        yield Panel("New isoforms", caption + ". No new one was added.")
    genes = (
        catalogue.filter(
            pl.col("origin") != "fusion", pl.col("k_value", "contig").is_not_null().pipe(pl.all_horizontal)
        )
        .group_by("gene_id")
        .agg(pl.first("k_value", "rank"), isoforms=pl.len())
        .filter(pl.col("isoforms") > 1)
    )
    level = pl.sum_horizontal(pl.col("k_value") > edge for edge in _K_EDGES)
    levels = genes.select(pl.when(pl.col("rank") < pl.col("isoforms")).then(3).otherwise(level)).to_series().to_list()
    if levels:
        caption = (
            f"The {plural(len(genes), 'gene')} with several isoforms, by how well short reads of 150 bases could tell "
            "those apart. The higher K, the more a gene's isoform counts need long reads."
        )
        yield Panel("K-values", caption, bars({label: levels.count(i) for i, label in enumerate(_K_LABELS)}))


def assembly_panels(path: Path) -> Iterator[Panel]:
    if not path.exists():
        return
    table = read_tsv(path)
    conditions = [name.removeprefix("confidence:") for name in table.columns if name.startswith("confidence:")]
    specific = _tally(table["specific_to"])
    rows = [
        (name, whole(len(table.filter(_number(f"confidence:{name}") >= _PRESENT))), whole(specific.get(name, 0)))
        for name in conditions
    ]
    if len(rows) > 1:
        caption = (
            f"Those with a confidence of {_PRESENT} or more in assembly/isoforms.tsv. One may seem specific only "
            "because the other conditions were read less deeply."
        )
        yield Panel("Isoforms of each condition", caption, Table(["Condition", "Present", "Specific"], rows, 1))


def fusion_panels(path: Path, file: str) -> Iterator[Panel]:
    """Of a sample's table, or of the combined one."""
    if not path.exists():
        return
    table = read_tsv(path)
    counts = [pl.col(name).cast(pl.Int64) for name in table.columns if name.partition(":")[0] == "molecules"]
    combined = "molecules" not in table.columns
    spread = pl.sum_horizontal(count > 0 for count in counts) if combined else pl.col("cells").cast(pl.Int64)
    table = table.with_columns(total=pl.sum_horizontal(counts), spread=spread)
    table = table.sort(pl.col("status") != "pass", -pl.col("total"), maintain_order=True)
    if table.is_empty():
        yield Panel("Fusions", "None passed the filters.")
        return
    passed, most = table.filter(status="pass")["fusion_id"].n_unique(), _ROWS if combined else _SAMPLE_ROWS
    shown = table[:most].select(
        pl.format("{}::{}", *(pl.coalesce(f"{side}_name", f"{side}_gene") for side in ("left", "right"))).alias(
            "Genes"
        ),
        pl.col("left_breakpoint").alias("5' breakpoint"),
        pl.col("right_breakpoint").alias("3' breakpoint"),
        pl.col("status").str.replace_all("_", " ").alias("Status"),
        *([] if combined else [pl.col("in_frame").replace({"true": "yes", "false": "no"}).alias("In frame")]),
        pl.col("total").alias("Molecules"),
        pl.col("spread").alias("Samples" if combined else "Cells"),
    )
    shown = shown.drop(name for name in shown.columns if shown[name].is_null().all())
    rows = [tuple(whole(own) if isinstance(own, int) else own or "" for own in row) for row in shown.iter_rows()]
    caption = f"{plural(passed, 'fusion')} passed the filters. A row is one join. {_top(len(table), most, file)}"
    yield Panel("Fusions", caption, Table(shown.columns, rows, shown.columns.index("Molecules")), wide=True)


def _best_of_genes(tests: pl.LazyFrame, change: str) -> pl.DataFrame:
    """A row for each gene, with the surest first."""
    order = _number("q_value"), _number("p_value"), -_number(change).abs()
    return tests.sort(order, maintain_order=True).unique("gene_id", keep="first", maintain_order=True).collect()


def difference_panels(path: Path, file: str) -> Iterator[Panel]:
    """Of a sample's `differential.tsv`, which compares groups, or of the combined one, which compares conditions."""
    if not path.exists():
        return
    tests = scan_tsv(path)
    of_conditions = "condition_1" in tests.collect_schema()
    side, most = ("condition", _ROWS) if of_conditions else ("group", _SAMPLE_ROWS)
    title = f"Splicing between {side}s"
    best = _best_of_genes(tests.filter(significant="true"), "psi_change")
    if best.is_empty():
        tested = tests.filter(pl.col("p_value").is_not_null()).select(pl.col("gene_id").n_unique()).collect().item()
        needs = "replicates of two conditions" if of_conditions else "two groups with enough molecules of a gene"
        caption = f"No gene differs significantly, of {whole(tested)} tested."
        yield Panel(title, caption if tested else f"Nothing could be tested. That needs {needs}.")
        return
    what = pl.when(level="site").then(pl.col("event").str.replace_all("_", " ").str.replace_all(",", ", "))
    extra = "group" if of_conditions else "differs_in"
    shown = best[:most].select(
        _GENE, what.otherwise("feature_id"), extra, f"{side}_1", f"{side}_2", "psi_1", "psi_2", "q_value"
    )
    rows = [
        (*(text or "" for text in row[:5]), _share(row[5]), _share(row[6]), _q(row[7])) for row in shown.iter_rows()
    ]
    headers = ["Gene", "Event or isoform", "In group" if of_conditions else "Differs in"]
    headers += [f"{side.title()} 1", f"{side.title()} 2", "PSI 1", "PSI 2", "q-value"]
    caption = (
        f"Splicing differs in {plural(len(best), 'gene')}, each shown by its surest change. PSI is the share of "
        f"molecules that include the site (of a retained intron: that are spliced) or are of the isoform. "
        f"{_top(len(best), most, file)}"
    )
    caption += " Cells are the unit of these tests, so they speak of this sample alone." * (not of_conditions)
    yield Panel(title, caption, Table(headers, rows, 5), wide=True)


def switch_panels(path: Path) -> Iterator[Panel]:
    if not path.exists():
        return
    tests = scan_tsv(path)
    best = _best_of_genes(tests, "change") if "change" in tests.collect_schema() else pl.DataFrame()
    if best.is_empty():
        yield Panel("Isoform switches", "None was found between the conditions.")
        return
    shown = best[:_ROWS].select(
        _GENE, "transcript_id", "condition_1", "condition_2", "test", "usage_1", "usage_2", "q_value"
    )
    rows = [(*row[:5], _share(row[5]), _share(row[6]), _q(row[7])) for row in shown.iter_rows()]
    caption = (
        f"An isoform's share of its gene changes by 20 points or more in {plural(len(best), 'gene')}, each shown by "
        f"its surest change. {_top(len(best), _ROWS, 'combined/switches.tsv')}"
    )
    if "sampling" in best["test"]:
        caption += " The test 'sampling' has no replicates: it says that two samples differ, not that conditions do."
    headers = ["Gene", "Isoform", "Condition 1", "Condition 2", "Test", "Share 1", "Share 2", "q-value"]
    yield Panel("Isoform switches", caption, Table(headers, rows, 5), wide=True)


def pattern_panels(path: Path, file: str) -> Iterator[Panel]:
    """Of `spatial.tsv`."""
    if not path.exists():
        return
    tests, title = scan_tsv(path), "Splicing across the tissue"
    best = _best_of_genes(tests.filter(significant="true"), "psi_sd")
    if best.is_empty():
        yield Panel(title, "No gene's splicing has a significant pattern.")
        return
    shown = best[:_SAMPLE_ROWS].select(_GENE, pl.col("event").str.replace_all("_", " "), "psi", "psi_sd", "q_value")
    rows = [(gene, event, _share(psi), _share(spread), _q(q)) for gene, event, psi, spread, q in shown.iter_rows()]
    caption = f"Splicing is patterned in {plural(len(best), 'gene')}. {_top(len(best), _SAMPLE_ROWS, file)}"
    yield Panel(title, caption, Table(["Gene", "Event", "PSI", "SD between places", "q-value"], rows, 2), wide=True)
