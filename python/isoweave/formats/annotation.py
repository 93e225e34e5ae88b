"""The exons of a GTF or GFF3 file. The dialect is told line by line, so a hand-made GTF may follow a GFF3."""

from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

import polars as pl
from xopen import xopen

from isoweave.errors import InputError, reading

_FIELDS = ["contig", "source", "feature", "start", "end", "score", "strand", "frame", "attributes"]
_BLOCK = 1 << 26  # characters
_GFF3 = r"(?:^|;)\s*(?:ID|Parent)="
_ESCAPES = {f"%{ord(letter):02X}": letter for letter in ",;=&% "}
# A transcript's blocks are its lines of the first of these kinds that it has. Hand-added genes often lack exons.
_KINDS = "exon", "cds|.*utr|(start|stop)_codon", ".*(rna|transcript|gene_segment)", "(.*_|pseudo)?gene"
_EXON, _PART, _TRANSCRIPT, _GENE = range(4)
_NAMES = "gene_id", "gene_name", "transcript_id"
_BIOTYPE = "(?:gene_biotype|gene_type)"
# Intervals are 0-based and half-open. The last three tell of the exon's transcript: the span of its CDS lines, and the
# bases before their first whole codon.
EXONS = pl.Schema(
    {"line": pl.UInt32(), "contig": pl.String(), "strand": pl.String(), "start": pl.Int64(), "end": pl.Int64()}
    | dict.fromkeys([*_NAMES, "gene_biotype"], pl.String())
    | dict.fromkeys(["coding_start", "coding_end", "phase"], pl.Int64())
)


def _gtf(name: str) -> pl.Expr:
    value = pl.col("attributes").str.extract(rf'(?:^|;)\s*{name} +("[^"]*"|[^";\s]+)').str.strip_chars('"')
    return value.str.replace_all("\t", " ").replace("", None)


def _gff3(name: str) -> pl.Expr:
    return pl.col("attributes").str.extract(rf"(?:^|;)\s*{name}=([^;\t\n]+)").str.strip_chars_end()


def _blocks_of_lines(path: Path) -> Iterator[pl.DataFrame]:
    first = 1
    with reading(path), xopen(path, "rt", encoding="utf-8-sig", threads=0) as file:
        while lines := file.readlines(_BLOCK):
            block = pl.DataFrame({"text": lines}).with_row_index("line", first)
            sequences = block["text"].str.contains("^(##FASTA|>)").arg_true()  # which may end a GFF3 file
            yield block[: sequences[0]] if len(sequences) else block
            if len(sequences):
                return
            first += len(lines)


def _refuse(rows: pl.DataFrame, path: Path, fault: pl.Expr, remedy: str) -> None:
    for line, cause in rows.select("line", fault.alias("fault")).drop_nulls().sort("line").head(1).iter_rows():
        raise InputError(f"{path}, line {line}: {cause}. {remedy}")


def _parse(block: pl.DataFrame, path: Path) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The GTF rows, and the GFF3 rows."""
    kind = pl.coalesce(
        pl.when(pl.col("feature").str.contains(f"(?i)^({pattern})$")).then(number)
        for number, pattern in enumerate(_KINDS)
    )
    rows = (
        block.filter(~pl.col("text").str.contains(r"^(#|\s*$|track |browser )"))
        .select("line", pl.col("text").str.splitn("\t", 9).struct.rename_fields(_FIELDS).struct.unnest())
        .with_columns(
            start=pl.col("start").cast(pl.Int64, strict=False) - 1,
            end=pl.col("end").cast(pl.Int64, strict=False),
            kind=kind,
            gff3=pl.col("attributes").str.contains(_GFF3),
        )
    )
    fault = (
        pl.when(pl.col("attributes").is_null())
        .then(pl.lit("it does not have nine tab-separated columns"))
        .when(pl.col("kind").is_null())
        .then(None)
        .when(~pl.col("start").is_between(0, pl.col("end") - 1).fill_null(False))
        .then(pl.lit("its start and end are not whole numbers with 1 <= start <= end"))
        .when(~pl.col("strand").is_in(["+", "-", ".", "?"]))
        .then(pl.lit("its strand is not '+', '-' or '.'"))
    )
    _refuse(rows, path, fault, "Give the annotation as GTF or GFF3.")
    place = "line", "kind", "feature", "contig", "strand", "start", "end", "frame"
    gtf = rows.filter(~pl.col("gff3"), pl.col("kind").is_not_null())
    gtf = gtf.select(*place, *(_gtf(name).alias(name) for name in _NAMES), gene_biotype=_gtf(_BIOTYPE))
    name = pl.coalesce(_gff3("gene_name"), _gff3("gene"), _gff3("Name"))
    biotype = pl.coalesce(_gff3(_BIOTYPE), _gff3("biotype"), pl.col("feature").str.extract("^(pseudogene)$"))
    return gtf, rows.filter("gff3").select(*place, id=_gff3("ID"), parent=_gff3("Parent"), name=name, biotype=biotype)


def _plain(column: str) -> pl.Expr:
    """Without the prefix that Ensembl or RefSeq gives a GFF3 ID, so that it is the one in their GTF."""
    return pl.col(column).str.replace("^(gene:|transcript:|gene-|rna-)", "").str.replace_many(_ESCAPES)


def _follow_parents(rows: pl.DataFrame, path: Path) -> pl.DataFrame:
    """GFF3 rows with the names that GTF would give them."""
    is_part = (pl.col("kind") <= _PART).fill_null(False)
    # A gene and its transcript may share an ID. The transcript is then the one with a parent.
    nodes = rows.filter(~is_part, pl.col("id").is_not_null()).sort(pl.col("parent").is_null(), maintain_order=True)
    nodes = nodes.select("id", "name", "biotype", "feature", up=pl.col("parent").str.split(",").list.first())
    owners, names = (
        nodes.unique("id", keep="first"),
        nodes.unique("id", keep="last").select(gene_id="id", gene_name="name", gene_biotype="biotype"),
    )
    parts = rows.filter(is_part).with_columns(owner=pl.col("parent").str.split(",")).explode("owner")
    wholes = rows.filter(pl.col("kind") > _PART).with_columns(owner="id")
    joined = pl.concat([parts, wholes]).join(owners, left_on="owner", right_on="id", how="left", suffix="_above")
    orphan = pl.when(pl.col("kind") == _EXON, pl.col("feature_above").is_null())
    _refuse(joined, path, orphan.then(pl.lit("no line has this exon's Parent as its ID")), "Add its transcript.")
    return (
        joined.filter(~pl.col("feature_above").is_in(["protein", "polypeptide"]))
        .join(owners.select(up="id", top="up"), on="up", how="left")  # a miRNA hangs from a primary transcript
        .with_columns(gene_id=pl.coalesce("top", "up", "owner"))
        .join(names, on="gene_id", how="left")
        .with_columns(
            _plain("gene_id"), _plain("gene_name"), transcript_id=pl.when(pl.col("kind") != _GENE).then(_plain("owner"))
        )
    )


def _read_rows(path: Path) -> tuple[pl.DataFrame, bool]:
    """The lines that describe transcripts, each with its names; and whether any was GFF3."""
    blocks = [_parse(block, path) for block in _blocks_of_lines(path)]
    if not blocks:
        raise InputError(f"{path} is empty. Give the annotation as GTF or GFF3.")
    gtf, gff3 = (pl.concat(parts) for parts in zip(*blocks, strict=True))
    rows = pl.concat([gtf, _follow_parents(gff3, path).select(gtf.columns)]).sort("line", "transcript_id")
    nameless = pl.col("gene_id").is_null() & pl.col("transcript_id").is_null()
    fault = pl.when(nameless, pl.col("kind") == _EXON).then(pl.lit("the exon lacks both gene_id and transcript_id"))
    _refuse(rows, path, fault, 'Add them, as in: gene_id "GFP"; transcript_id "GFP";')
    return rows.filter(~nameless), not gff3.is_empty()


def _name_all(rows: pl.DataFrame) -> pl.DataFrame:
    """Lines that name only their transcript get its gene from its other lines; failing that, one ID stands for both."""
    in_transcript = pl.col("transcript_id").is_not_null()
    known = pl.when(in_transcript).then(pl.col("gene_id").first(ignore_nulls=True).over("transcript_id"))
    rows = rows.with_columns(gene_id=pl.coalesce("gene_id", known, "transcript_id"))
    return (
        rows.with_columns(pl.col("gene_name", "gene_biotype").first(ignore_nulls=True).over("gene_id"))
        .filter(in_transcript | (pl.col("kind") == _EXON) | ~in_transcript.any().over("gene_id"))
        .with_columns(pl.col("transcript_id").fill_null(pl.col("gene_id")))
    )


def _blocks(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.filter(pl.col("kind") == pl.col("kind").min().over("transcript_id"))


def _coding(rows: pl.DataFrame) -> pl.DataFrame:
    outwards = pl.when(strand="-").then(-pl.col("start")).otherwise("start")
    return (
        rows.filter(feature="CDS")
        .group_by("transcript_id", "contig")
        .agg(
            coding_start=pl.col("start").min(),
            coding_end=pl.col("end").max(),
            phase=pl.col("frame").cast(pl.Int64, strict=False).get(outwards.arg_min()),
        )
    )


def read_exons(path: Path | None) -> pl.DataFrame:
    """Rows of `EXONS`. With no file there are none."""
    if path is None:
        return pl.DataFrame(schema=EXONS)
    rows = _name_all(_read_rows(path)[0])
    exons = _blocks(rows).join(_coding(rows), on=["transcript_id", "contig"], how="left", maintain_order="left")
    if exons.is_empty():
        raise InputError(f"{path} has no transcripts. Give the annotation as GTF or GFF3.")
    return exons.with_columns(pl.col("strand").replace("?", ".")).select(list(EXONS))


def write_as_gtf(source: Path, target: Path, renamed: dict[str, str]) -> None:
    """A GTF file is kept whole. Of a GFF3 file, the exons and coding sequences are. Sequences are `renamed`."""
    with target.open("wb") as file:
        for block in _blocks_of_lines(source):
            if block["text"].str.contains(r"^([^\t]*\t){8}(?:[^\t]*;)?\s*(?:ID|Parent)=").any():
                break
            contig = pl.col("text").str.extract(r"^([^\t]*)")
            line = contig.replace(renamed) + pl.col("text").str.slice(contig.str.len_chars())
            block.select(line.str.strip_suffix("\n")).write_csv(file, include_header=False, quote_style="never")
        else:
            return
    rows = _name_all(_read_rows(source)[0])
    exons = _blocks(rows).with_columns(feature=pl.lit("exon"), frame=pl.lit("."))
    lines = pl.concat([exons, rows.filter(feature="CDS")]).with_columns(pl.col("contig").replace(renamed))
    lines = lines.sort(pl.col("line").min().over("transcript_id"), "transcript_id", maintain_order=True)
    with target.open("wb") as file:
        write_gtf_lines(file, lines, *_NAMES, "gene_biotype")


def write_gtf_lines(file: BinaryIO, rows: pl.DataFrame, *attributes: str) -> None:
    """`rows` have `contig`, `feature`, `start`, `end`, `strand` and `frame`. Null attributes are left out."""
    texts = (pl.col(name).cast(pl.String).str.replace_all('"', "'") for name in attributes)
    pairs = (pl.format(f'{name} "{{}}";', text) for name, text in zip(attributes, texts, strict=True))
    rows.select(
        "contig",
        pl.lit("isoweave").alias("source"),
        "feature",
        pl.col("start") + 1,
        "end",
        pl.lit(".").alias("score"),
        pl.col("strand").replace("?", "."),
        "frame",
        pl.concat_str(pairs, separator=" ", ignore_nulls=True).alias("attributes"),
    ).write_csv(file, separator="\t", include_header=False, quote_style="never")
