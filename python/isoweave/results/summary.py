"""What became of every read: `reads.parquet`, and its totals in `summary.json`."""

import json
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from isoweave import __version__
from isoweave.demux.layout import Layout
from isoweave.demux.library import read_layout
from isoweave.dna import spell
from isoweave.errors import reconcile
from isoweave.fates import FATE_NAMES, PENDING, Fate
from isoweave.formats.barcodes import BARCODE_SUFFIX
from isoweave.quantify.matching import Kind
from isoweave.ragged import Ragged, run_offsets
from isoweave.reference.index import Index
from isoweave.tables import column, files_in, gather, notes, read_table

STAMP = {"format": 1, "version": __version__}
_CLASSES = [*(kind.name.lower() for kind in Kind), "antisense", "intergenic"]


def _lookup(names: pa.Array, numbers: np.ndarray) -> pa.Array:
    return names.take(pa.array(numbers, mask=numbers < 0))


def _classes(verdicts: pa.Table) -> np.ndarray:
    kind = column(verdicts, "kind")
    return np.where(kind >= 0, kind, len(Kind) + (column(verdicts, "fate") == Fate.INTERGENIC))


class _Judge:
    """Joins the ledger of a chunk's cDNAs with what later stages made of them."""

    def __init__(self, members: Path, verdicts: Path, index: Index, layout: Layout, droplets: pa.Table):
        self.layout, self.barcodes = layout, column(droplets, "barcode")
        self.gene_ids = index.features.genes["gene_id"].to_arrow().cast(pa.string())
        self.transcript_ids = index.features.transcripts["transcript_id"].to_arrow().cast(pa.string())
        self.molecule = np.full(notes(droplets)["cdnas"], -1, np.int32)
        self.fate = np.full(len(self.molecule), PENDING, np.uint8)
        self.first_tier = earlier = 0
        for own, judged in zip(map(read_table, files_in(members)), map(read_table, files_in(verdicts)), strict=True):
            cdna, molecule, fate = (column(own, name) for name in ("cdna", "molecule", "fate"))
            placed = molecule >= 0
            fate[placed] = column(judged, "fate")[molecule[placed]]
            self.molecule[cdna[placed]], self.fate[cdna] = earlier + molecule[placed], fate
            self.first_tier, earlier = self.first_tier + notes(own)["first_tier"], earlier + len(judged)
        self.verdicts = gather(files_in(verdicts)).drop_columns("place").combine_chunks()

    def rows(self, ledger: pa.Table, first: int) -> tuple[pa.Table, np.ndarray]:
        """The rows of `reads.parquet`, and their fates as numbers."""
        molecule, droplet = self.molecule[first : first + len(ledger)], column(ledger, "droplet")
        fate = np.minimum(column(ledger, "fate"), self.fate[first : first + len(ledger)])
        reconcile("cDNAs", found=len(fate), judged=np.count_nonzero(fate != PENDING))
        placed = molecule >= 0
        own, spread = self.verdicts.take(molecule[placed]), np.where(placed, np.cumsum(placed) - 1, -1)
        transcripts = Ragged.from_arrow(own["transcripts"])
        fitted = pa.ListArray.from_arrays(
            transcripts.offsets.astype(np.int32), self.transcript_ids.take(transcripts.flat())
        )
        table = {
            "read": ledger["read"].cast(pa.string()),
            "start": ledger["start"],
            "end": ledger["end"],
            "barcode": spell(
                np.where(droplet < 0, -1, self.barcodes[droplet]), self.layout.barcode_length, BARCODE_SUFFIX
            ),
            "umi": _lookup(spell(column(own, "umi"), self.layout.umi_length), spread),
            "molecule": pa.array(molecule, mask=~placed),
            "gene_id": _lookup(_lookup(self.gene_ids, column(own, "gene")), spread),
            "transcript_ids": _lookup(fitted, spread),
            "class": _lookup(pa.array(_CLASSES).take(_classes(own)), spread),
            "fate": pa.array(FATE_NAMES).take(fate),
        }
        return pa.table(table), fate


def _named(names: list[str], counts: np.ndarray) -> dict[str, int]:
    return dict(zip(names, counts.tolist(), strict=True))


def _describe_cells(verdicts: pa.Table, genes: pa.Table, droplets: pa.Table) -> dict[str, Any]:
    is_cell, droplet = column(droplets, "is_cell"), column(verdicts, "droplet")
    counted = column(verdicts, "fate") == Fate.COUNTED

    def median(numbers: np.ndarray) -> float:
        return float(np.median(np.bincount(numbers, minlength=len(is_cell))[is_cell]))

    return {
        "cells": int(is_cell.sum()),
        "cell_calling": notes(droplets)["method"],
        "molecules": int(counted.sum()),
        "molecule_classes": _named(
            _CLASSES, np.bincount(_classes(verdicts)[is_cell[droplet]], minlength=len(_CLASSES))
        ),
        "corrected_molecules": int(column(verdicts, "corrected")[counted].sum()),
        "median_molecules_per_cell": median(droplet[counted]),
        "median_genes_per_cell": median(column(genes, "droplet")),
    }


def write_summary(
    ledgers: Path, members: Path, counted: Path, index: Path, library: Path, droplets: Path, sample: str, out: Path
) -> None:
    """Write a sample's table of reads and its summary."""
    reference, layout, listed = Index(index), read_layout(library), read_table(droplets)
    judge, facts = _Judge(members, counted / "verdicts", reference, layout, listed), notes(listed)
    of_reads, of_cdnas = np.zeros((2, len(Fate)), np.int64)
    out.mkdir(parents=True, exist_ok=True)
    paths = files_in(ledgers)
    schema = judge.rows(read_table(paths[0])[:0], 0)[0].schema.with_metadata({"isoweave": json.dumps(STAMP)})
    coded = ["barcode", "gene_id", "transcript_ids.list.element", "class", "fate"]
    with pq.ParquetWriter(out / "reads.parquet", schema, compression="zstd", use_dictionary=coded) as writer:
        for path in paths:
            ledger = read_table(path)
            table, fate = judge.rows(ledger, facts["first_cdna"][path.name])
            writer.write_table(table)
            of_cdnas += np.bincount(fate, minlength=len(Fate))
            of_reads += np.bincount(
                np.minimum.reduceat(fate, run_offsets(column(ledger, "row"))[:-1]), minlength=len(Fate)
            )
    reconcile("Reads", given=facts["reads"], with_a_fate=of_reads.sum())
    reconcile("cDNAs", found=facts["cdnas"], with_a_fate=of_cdnas.sum())
    in_molecules = column(judge.verdicts, "reads").sum()
    reconcile("Aligned cDNAs", in_molecules=in_molecules, with_a_fate=of_cdnas[: Fate.INTERGENIC + 1].sum())
    summary = STAMP | {"sample": sample, "kit": layout.name, "reads": facts["reads"], "cdnas": facts["cdnas"]}
    summary |= _describe_cells(judge.verdicts, gather(files_in(counted / "genes")), listed)
    summary |= {
        "read_fates": _named(FATE_NAMES, of_reads),
        "cdna_fates": _named(FATE_NAMES, of_cdnas),
        "cdnas_aligned_by": {"annotation": judge.first_tier, "spearfish": int(in_molecules) - judge.first_tier},
        "renamed_sequences": reference.renamed,
        "transcripts_not_in_genome": int((~reference.features.transcripts["placed"]).sum()),
    }
    (out / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
