"""The stage that assembles one block of the loci, in each condition."""

from collections.abc import Iterator
from itertools import islice, pairwise, product
from pathlib import Path

import numpy as np
import polars as pl

from isoweave.assembly.evidence import Digests
from isoweave.assembly.graph import find_loci
from isoweave.assembly.guides import ANNOTATED, DISCOVERED, Guides, forwards, from_chains
from isoweave.assembly.loci import Assembled, assemble_locus
from isoweave.catalogue.assembled import FOUND, write_found
from isoweave.design import Design
from isoweave.ragged import Ragged
from isoweave.reference.genome import Contigs
from isoweave.reference.index import map_models, read_contigs
from isoweave.reference.models import exons_of
from isoweave.tables import between, gather, notes, read_table

_STRETCH = 100_000_000  # bases whose coverage is in memory at once, unless a sequence is longer


def _stretches(contigs: Contigs) -> list[tuple[int, int]]:
    """Of whole sequences."""
    firsts = contigs.starts[np.unique(contigs.starts // _STRETCH, return_index=True)[1]]
    return list(pairwise([*(firsts - 1).tolist(), contigs.mirror // 2]))


def _chains(shards: list[Path], low: int, high: int, mirror: int) -> Iterator[pl.DataFrame]:
    for table in (read_table(shard / "chains.arrow") for shard in shards):
        for stretch in (low, high), (mirror - high, mirror - low):
            yield pl.DataFrame(between(table, "donor", *stretch))


def _table(found: list[Assembled], mirror: int) -> pl.DataFrame:
    rows = [
        ([mirror - bound for bound in own.exons[::-1]] if own.strand < 0 else own.exons, own.strand != 0, *own[2:5])
        for own in found
    ]
    return pl.DataFrame(
        rows, {name: FOUND[name] for name in ("exons", "stranded", "confidence", "converged", "guided")}, orient="row"
    )


def assemble(
    digests: Path,
    index: Path,
    design: Path,
    block: int,
    blocks: int,
    out: Path,
    discoveries: Path | None = None,
    evidence: Path | None = None,
) -> None:
    """`digests` has a folder for each lane. Guides are the annotation, the `discoveries`, and the chains in `evidence`,
    which has every shard's two folders down."""
    contigs, plan, lanes = (
        read_contigs(index),
        Design.read(design),
        sorted(digests.iterdir()),
    )
    sample, mirror = [notes(read_table(lane / "steps.arrow"))["sample"] for lane in lanes], contigs.mirror
    listed = [forwards(exons_of(map_models(index)), mirror).with_columns(log_odds=ANNOTATED)]
    if discoveries:
        new = gather(folder / "isoforms.arrow" for folder in discoveries.iterdir())
        listed.append(forwards(Ragged.from_arrow(new["exons"]), mirror).with_columns(log_odds=DISCOVERED))
    shards, stretches, tables = sorted(evidence.glob("*/*")) if evidence else [], _stretches(contigs), []
    parts = -(-blocks // len(stretches))
    for (low, high), part in islice(product(stretches, range(parts)), block, None, blocks):
        for condition, names in plan.by_condition(set(sample)).items():
            own = Digests([lane for lane, name in zip(lanes, sample, strict=True) if name in names])
            long = [
                shard
                for shard in shards
                if plan.of(notes(read_table(shard / "chains.arrow"))["sample"]).condition == condition
            ]
            chains = [from_chains(pl.concat(_chains(long, low, high, mirror)), mirror)] if long else []
            guides, found = Guides(listed + chains, low, high), []
            for strand in (1, -1) if own.stranded else (0,):
                for locus in islice(find_loci(own, low, high, strand, guides.junctions), part, None, parts):
                    found += assemble_locus(locus, own.protocol, own.depths, guides.of(locus))
            rates = np.array([isoform.abundances for isoform in found]).reshape(-1, len(own.samples))
            tables.append((condition, own.samples, _table(found, mirror), rates))
    write_found(out, block, tables)
