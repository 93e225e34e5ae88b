"""The fusions that a user asks about: a pair of genes on each line."""

import re
from pathlib import Path

import polars as pl

from isoweave.catalogue.partners import receptor_of
from isoweave.errors import InputError, reading
from isoweave.reference.index import Index
from isoweave.tables import write_table

# Partners are matched by their names, `left` and `right`.
PAIRS = pl.Schema(dict.fromkeys(["left", "right", "left_id", "right_id"], pl.String()))
_HEADER = re.compile(r"gene|fusion|partner|left|pair|name|[35]'?[ _]?(p|prime)?$", re.I)


def _names(index: Index) -> dict[str, tuple[str, str]]:
    """The gene name and an ID for each way to write a gene, in lower case."""
    genes = index.features.genes
    loci = genes.select(receptor_of(pl.col("gene_name"), pl.col("gene_biotype"))).to_series().drop_nulls().unique()
    names = {locus.lower(): (locus, locus) for locus in loci}
    rows = genes.select("gene_id", "gene_name").rows()[::-1]
    names |= {name.lower(): (name, gene) for gene, name in rows}
    for spell in (lambda gene: re.sub(r"\.\d+$", "", gene)), str:
        names |= {spell(gene).lower(): (name, gene) for gene, name in rows}
    return names


def _readings(line: str) -> list[list[str]]:
    """Each way to take a line for two names. A hyphen may be part of one, as in HLA-A."""
    fields = [field.strip("\"' ") for field in re.split(r"[,;\t]|(?<![:/-]) +(?![:/-])", line)]
    first = next(iter(fields := [field for field in fields if field]), "")
    joined = [[first[: cut.start()].strip(), first[cut.end() :].strip()] for cut in re.finditer(r"::|--|[-:/_]", first)]
    return [*joined, *[fields[:2]] * (len(fields) > 1)]


def resolve_pairs(pairs: Path, index: Path, out: Path) -> None:
    """Find the genes of a list of fusions in the annotation."""
    with reading(pairs):
        text = pairs.read_text(encoding="utf-8-sig").replace("\N{EN DASH}", "-")
    lines = [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1)]
    lines = [(number, line) for number, line in lines if line.strip(',;"') and not re.match(r"#|sep=.$", line)]
    names, found = _names(Index(index)), []
    for number, line in lines:
        readings = [[names.get(name.lower()) for name in reading] for reading in _readings(line)]
        whole = [(left, right) for left, right in readings if left and right]
        if whole:
            found.append([partner[field] for field in (0, 1) for partner in whole[0]])
        elif number != lines[0][0] or not _HEADER.search(line) or any(map(any, readings)):
            raise InputError(
                f"{pairs}, line {number}: {line!r} does not name two genes of the annotation. "
                "Write a pair as BCR::ABL1, with the annotation's names or IDs."
            )
    if not found:
        raise InputError(f"{pairs} lists no fusion. Write a pair of genes on each line, as BCR::ABL1.")
    write_table(out, pl.DataFrame(found, PAIRS, orient="row").unique(["left", "right"], maintain_order=True).to_arrow())


def is_wanted(joins: pl.DataFrame, wanted: pl.DataFrame) -> pl.Series:
    """Whether each join is of such a pair, in either order."""
    return joins.select(pl.int_range(pl.len()).is_in(matches(joins, wanted)["index"].implode())).to_series()


def matches(joins: pl.DataFrame, wanted: pl.DataFrame) -> pl.DataFrame:
    """The `index` of a join and the `pair` that it is of, by its genes' names or their receptor loci."""
    pairs = wanted.with_row_index("pair")
    pairs = pl.concat([pairs.select("pair", "left", "right"), pairs.select("pair", left="right", right="left")])
    names = (
        joins.select(index=pl.int_range(pl.len()), left=f"left_{left}", right=f"right_{right}")
        for left in ("name", "locus")
        for right in ("name", "locus")
    )
    return pl.concat(names).join(pairs, on=["left", "right"])
