"""What became of every read: `reads.parquet`, and the part of `summary.json` that needs no reference."""

import json
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from isoweave import __version__
from isoweave.demux.arrays import ARRAY_COLUMNS, tally_arrays
from isoweave.demux.layout import arrays
from isoweave.demux.library import Library, read_library
from isoweave.dna import spell
from isoweave.errors import reconcile
from isoweave.formats.barcodes import BARCODE_SUFFIX
from isoweave.ragged import run_offsets
from isoweave.tables import column, files_in, notes, read_table

FORMAT = 1
STAMP = {"format": FORMAT, "version": __version__}
_FEW_VALUES = [
    "barcode",
    "gene_id",
    "transcript_ids.list.element",
    "category",
    "class",
    "events",
    "fate",
    *ARRAY_COLUMNS[2:],
]

# Given a chunk's ledger and the number of its first cDNA: more columns, and the final fates.
Judge = Callable[[pa.Table, int], tuple[dict[str, pa.Array], np.ndarray]]


def lookup(names: pa.Array, numbers: np.ndarray) -> pa.Array:
    """Null for a negative number."""
    return names.take(pa.array(numbers, mask=numbers < 0))


def named(names: Sequence[str], counts: np.ndarray) -> dict[str, int]:
    return dict(zip(names, counts.tolist(), strict=True))


def _rows(ledger: pa.Table, library: Library, barcodes: pa.Array, judged: dict[str, pa.Array]) -> pa.Table:
    table = {"read": ledger["read"].cast(pa.string()), "start": ledger["start"], "end": ledger["end"]}
    table |= {"barcode": lookup(barcodes, column(ledger, "droplet"))} | judged
    if library.array:
        table |= {name: ledger[name] for name in ARRAY_COLUMNS[:2]}
        table |= {name: lookup(pa.array(arrays()[library.array]), column(ledger, name)) for name in ARRAY_COLUMNS[2:]}
    return pa.table(table)


def _describe_arrays(paths: list[Path], array: str) -> dict[str, Any]:
    adjacency, lengths = map(sum, zip(*(tally_arrays(read_table(path), array) for path in paths), strict=True))
    sizes = {elements: reads for elements, reads in enumerate(np.array(lengths).tolist()) if reads}
    return {"adapters": [*arrays()[array], None], "adjacency": np.array(adjacency).tolist(), "lengths": sizes}


def write_reads_table(
    ledgers: Path, folder: Path, droplets: pa.Table, judge: Judge, fates: list[str], out: Path
) -> dict[str, Any]:
    """Returns the summary. `folder` is the library's, and `fates` are the names to use."""
    library, facts, paths = read_library(folder), notes(droplets), files_in(ledgers)
    barcodes = spell(column(droplets, "barcode"), library.layout.barcode_length, BARCODE_SUFFIX)
    of_reads, of_cdnas = np.zeros((2, len(fates)), np.int64)

    def rows(ledger: pa.Table, first: int) -> pa.Table:
        judged, fate = judge(ledger, first)
        of_cdnas[:] += np.bincount(fate, minlength=len(fates))
        of_reads[:] += np.bincount(
            np.minimum.reduceat(fate, run_offsets(column(ledger, "row"))[:-1]), minlength=len(fates)
        )
        return _rows(ledger, library, barcodes, judged | {"fate": pa.array(fates).take(fate)})

    out.mkdir(parents=True, exist_ok=True)
    schema = rows(read_table(paths[0])[:0], 0).schema.with_metadata({"isoweave": json.dumps(STAMP)})
    with pq.ParquetWriter(out / "reads.parquet", schema, compression="zstd", use_dictionary=_FEW_VALUES) as writer:
        for path in paths:
            writer.write_table(rows(read_table(path), facts["first_cdna"][path.name]))
    reconcile("Reads", given=facts["reads"], with_a_fate=of_reads.sum())
    reconcile("cDNAs", found=facts["cdnas"], with_a_fate=of_cdnas.sum())
    summary = STAMP | {"sample": library.sample, "kit": library.kit}
    summary |= library.model_dump(include={"platform", "segmented_by", "sample_index"}, exclude_none=True)
    summary |= {"reads": facts["reads"], "cdnas": facts["cdnas"]}
    if library.layout.barcode_length:
        summary |= {"cells": int(column(droplets, "is_cell").sum()), "cell_calling": facts["method"]}
    summary |= {"read_fates": named(fates, of_reads), "cdna_fates": named(fates, of_cdnas)}
    return summary | ({"arrays": _describe_arrays(paths, library.array)} if library.array else {})


def write_json(out: Path, summary: dict[str, Any]) -> None:
    (out / "summary.json").write_text(json.dumps(summary, indent=2) + "\n")
