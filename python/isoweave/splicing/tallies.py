"""The stage that finds, for a block of genes and all samples at once, what the splicing tests count in each cell."""

import hashlib
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
from scipy.sparse import coo_array, csc_array, csr_array, hstack

from isoweave.catalogue.folder import Catalogue
from isoweave.dna import scramble_all
from isoweave.ragged import Ragged, run_offsets, stacked
from isoweave.reference.blocks import introns_of
from isoweave.reference.genome import Contigs
from isoweave.reference.index import read_contigs
from isoweave.reference.models import exons_of, genes_of
from isoweave.splicing.events import find_events
from isoweave.splicing.sites import (
    LEAST_MOLECULES,
    UNUSED,
    USED,
    at_poly_a_site,
    find_meta_sites,
    keys_of,
    reach_of,
)
from isoweave.tables import between, column, notes, numbered_folder, read_table, write_table

_SITE: dict[str, Any] = {
    "gene": pl.Int64,
    "event": pl.String,
    **dict.fromkeys(("included_sites", "excluded_sites", "included_isoforms", "excluded_isoforms"), pl.List(pl.Int64)),
}


class Shapes(NamedTuple):
    """By gene. The catalogue's isoforms are among them, with no molecules."""

    gene: np.ndarray
    blocks: Ragged
    low: np.ndarray
    high: np.ndarray
    molecules: np.ndarray
    transcript: np.ndarray  # or -1


def _digests(rows: Ragged) -> np.ndarray:
    """Equal for rows with the same values."""
    return np.diff(np.append(0, np.cumsum(scramble_all(rows.flat().astype(np.int64))))[rows.offsets - rows.offsets[0]])


def _distinct(ties: np.ndarray, *keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each distinct row of keys, in their order, the row with the least of `ties`; and each row's number."""
    order = np.lexsort((ties, *keys[::-1]))
    runs, number = Ragged(order, run_offsets(*(key[order] for key in keys))), np.empty(len(order), np.int64)
    number[order] = runs.owners()
    return runs.firsts(), number


def _find_shapes(shown: pa.Table, catalogue: Catalogue) -> tuple[Shapes, np.ndarray]:
    """And the shape of each molecule."""
    gene, blocks = column(shown, "gene").astype(np.int64), Ragged.from_arrow(shown["blocks"])
    models = np.flatnonzero(np.isin(genes_of(catalogue.models), gene))
    finished = np.append(at_poly_a_site(gene, blocks.lasts(), column(shown, "tail")), np.ones(len(models), bool))
    transcript = np.append(np.full(len(gene), -1), catalogue.models.transcript[models])
    gene = np.append(gene, genes_of(catalogue.models)[models])
    blocks = stacked(blocks, exons_of(catalogue.models).take(models))
    keys, (low, high) = keys_of(blocks), reach_of(blocks, finished)
    sites = np.unique(gene[keys.owners()] << 36 | keys.values)
    reach = sites.searchsorted(gene << 36 | low), sites.searchsorted(gene << 36 | high, "right")
    longest = (blocks.firsts() - blocks.lasts() << 32) + (blocks.firsts() & 0xFFFFFFFF)
    rows, shape = _distinct(longest, gene, transcript, _digests(keys), *reach, finished)
    molecules = np.bincount(shape[: len(shown)], minlength=len(rows))
    return Shapes(gene[rows], blocks.take(rows), low[rows], high[rows], molecules, transcript[rows]), shape[
        : len(shown)
    ]


def _find_sites(shapes: Shapes) -> tuple[pl.DataFrame, csr_array]:
    """A row for each meta site; and what each shape says of each."""
    keys, rows, says, which = keys_of(shapes.blocks), [], [np.empty(0, np.int8)], [np.empty(0, np.int64)]
    for first, last in pairwise(run_offsets(shapes.gene)):
        molecules, transcript = shapes.molecules[first:last], shapes.transcript[first:last]
        if molecules.sum() < 2 * LEAST_MOLECULES:
            continue
        own, blocks = (Ragged(rows.values, rows.offsets[first : last + 1]) for rows in (keys, shapes.blocks))
        for site in find_meta_sites(own, shapes.low[first:last], shapes.high[first:last], molecules):
            sides = [site.keys[site.signs == side].tolist() for side in (USED, UNUSED)]
            sides += [
                np.unique(transcript[(site.says == side) & (transcript >= 0)]).tolist() for side in (USED, UNUSED)
            ]
            rows.append((shapes.gene[first], find_events(site, blocks, own, molecules), *sides))
            says.append(site.says[site.says != 0])
            which.append(first + np.flatnonzero(site.says))
    offsets = np.cumsum(list(map(len, says)))
    matrix = csc_array((np.concatenate(says), np.concatenate(which), offsets), (len(shapes.gene), len(rows)))
    return pl.DataFrame(rows, _SITE, orient="row"), matrix.tocsr()


def _locate(keys: np.ndarray, contigs: Contigs) -> pl.DataFrame:
    """The exon's base at each site, 1-based."""
    base = (keys >> 1) - 1 + (keys & 1)
    return contigs.describe(base, base + 1).select("contig", "strand", position="end")


def _joined(rows: Ragged, texts: pl.Series) -> pl.Series:
    """`texts` has one for each value."""
    return (
        pl.Series(Ragged(texts.to_arrow(), rows.offsets - rows.offsets[0]).to_list()).list.join(",").replace("", None)
    )


def _describe_sites(sites: pl.DataFrame, names: pl.Series, contigs: Contigs) -> pl.DataFrame:
    lists = {name: Ragged.from_arrow(sites[name].to_arrow()) for name in list(_SITE)[2:]}
    texts = {
        name: _joined(own, names[own.flat()] if "isoforms" in name else _locate(own.flat(), contigs)[:, 2].cast(str))
        for name, own in lists.items()
    }
    members, anchors = pl.concat_list("included_sites", "excluded_sites"), lists["included_sites"].firsts()
    edges = [
        _locate(keys.to_numpy(), contigs)["position"]
        for keys in sites.select(a=members.list.min(), b=members.list.max())
    ]
    return _locate(anchors, contigs).select(
        sites["gene"],
        pl.format("{}:{}:{}", "contig", "position", pl.Series(["donor", "acceptor"])[anchors & 1]).alias("site_id"),
        "contig",
        "strand",
        start=pl.min_horizontal(edges),
        end=pl.max_horizontal(edges),
        event=sites["event"],
        **texts,
    )


def _find_junctions(shapes: Shapes, contigs: Contigs) -> tuple[pl.DataFrame, csr_array]:
    """A row for each junction with enough molecules, and the shapes that have each."""
    introns = introns_of(shapes.blocks)
    shape = np.repeat(np.arange(len(shapes.gene)), shapes.blocks.lengths() // 2 - 1)
    rows, number = _distinct(shape, shapes.gene[shape], *introns.T)
    kept = np.flatnonzero(np.bincount(number, shapes.molecules[shape], len(rows)) >= LEAST_MOLECULES)
    matrix = csr_array((np.ones(len(shape), np.int8), (shape, number)), (len(shapes.gene), len(rows)))[:, kept]
    table = contigs.describe(*introns[rows[kept]].T)
    name = pl.format("{}:{}-{}", "contig", "start", "end")
    return table.select(pl.Series("gene", shapes.gene[shape[rows[kept]]]), name.alias("junction_id"), pl.all()), matrix


def _find_sets(shown: pa.Table, names: pl.Series) -> tuple[pl.DataFrame, csr_array]:
    """A row for each set of isoforms that some molecule fits, and the molecules of each."""
    fitted = Ragged.from_arrow(shown["transcripts"])
    molecules = np.flatnonzero(fitted.lengths())
    gene, digests = column(shown, "gene")[molecules].astype(np.int64), _digests(fitted)[molecules]
    rows, number = _distinct(molecules, gene, digests)
    sets = fitted.take(molecules[rows])
    table = pl.DataFrame({"gene": gene[rows]}).with_columns(
        set_id=pl.col("gene").cum_count().over("gene"), transcript_ids=_joined(sets, names[sets.flat()])
    )
    return table, csr_array((np.ones(len(number), np.int8), (molecules, number)), (len(shown), len(rows)))


def _file_of(sample: str) -> str:
    """Not its name, which Nextflow might stage through a shell."""
    return f"{hashlib.sha256(sample.encode()).hexdigest()}.arrow"


def tally_splicing(shown: Path, catalogue: Path, index: Path, block: int, blocks: int, out: Path) -> None:
    """`shown` has a folder of shards for each sample. Writes, to the block's folder in `out`, a table of the features
    of each kind; and for each layer, the molecules of each sample, cell and feature."""
    listed, contigs = Catalogue(catalogue), read_contigs(index)
    (genes, transcripts), shards = listed.features, [read_table(path) for path in sorted(shown.glob("*/*.arrow"))]
    samples = sorted({notes(shard)["sample"] for shard in shards})
    parts = [between(shard, "gene", *(len(genes) * edge // blocks for edge in (block, block + 1))) for shard in shards]
    sample = np.repeat([samples.index(notes(shard)["sample"]) for shard in shards], list(map(len, parts)))
    molecules = pa.concat_tables(parts)
    shapes, shape = _find_shapes(molecules, listed)
    (sites, says), (junctions, crossed) = _find_sites(shapes), _find_junctions(shapes, contigs)
    sets, fitted = _find_sets(molecules, transcripts["transcript_id"])
    sites, folder = _describe_sites(sites, transcripts["transcript_id"], contigs), numbered_folder(out, block)
    folder.mkdir(parents=True, exist_ok=True)
    for name, table in ("sites", sites), ("junctions", junctions), ("isoform_sets", sets):
        own = genes[table["gene"], :2]
        table = table.select(
            pl.format("{}:{}", own["gene_id"], pl.nth(1)).alias(table.columns[1]), *own, pl.col(table.columns[2:])
        )
        table.write_parquet(folder / f"{name}.parquet")
    cell, everyone = column(molecules, "cell"), np.arange(len(shape))
    layers = {"included": (says == USED, shape), "covered": (says != 0, shape), "junctions": (crossed, shape)}
    for number, name in enumerate(samples):
        own = sample == number
        for layer, (matrix, rows) in (layers | {"isoform_sets": (fitted, everyone)}).items():
            size = cell.max(initial=-1) + 1, matrix.shape[0]
            counts = coo_array(csr_array((np.ones(own.sum(), np.float32), (cell[own], rows[own])), size) @ matrix)
            found = {"cell": counts.row.astype(np.int32), "feature": counts.col.astype(np.int32), "count": counts.data}
            write_table(folder / layer / _file_of(name), pa.table(found))


def read_tallies(
    tallies: Path, sample: str, kind: str, layers: Sequence[str], cells: int
) -> tuple[pl.DataFrame, dict[str, csc_array]]:
    """The features of a kind; and for each of its layers, a sample's cells by those."""
    folders = sorted(tallies.iterdir())
    tables = [pl.read_parquet(folder / f"{kind}.parquet", glob=False) for folder in folders]

    def read(folder: Path, features: int) -> csc_array:
        own = read_table(folder / _file_of(sample))
        return csc_array((column(own, "count"), (column(own, "cell"), column(own, "feature"))), (cells, features))

    blocks = list(zip(folders, map(len, tables), strict=True))
    return pl.concat(tables), {name: hstack([read(folder / name, size) for folder, size in blocks]) for name in layers}
