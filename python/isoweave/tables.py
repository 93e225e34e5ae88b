"""The Arrow files that stages exchange. They are not compressed, so that readers can map them and take a part."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from isoweave.ragged import whole


def write_table(path: Path, table: pa.Table, **facts: object) -> None:
    """`facts` are kept as JSON, for `notes` to give back."""
    write_parts(path, table.schema.with_metadata({"notes": json.dumps(facts)}), [table])


def notes(table: pa.Table) -> dict[str, Any]:
    return json.loads(table.schema.metadata[b"notes"])


def files_in(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.arrow"))


def numbered(folder: Path, number: int) -> Path:
    return folder / f"{number:05}.arrow"


def numbered_folder(folder: Path, number: int) -> Path:
    return folder / f"{number:05}"


def write_parts(path: Path, schema: pa.Schema, parts: Iterable[pa.Table]) -> None:
    """One record batch for each part, empty ones too."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with pa.ipc.new_file(str(path), schema) as writer:
        for part in parts:
            writer.write_batch(pa.record_batch([whole(column) for column in part.columns], schema=schema))


def read_table(path: Path, part: int = 0) -> pa.Table:
    return pa.Table.from_batches([pa.ipc.open_file(pa.memory_map(str(path))).get_batch(part)])


def gather(paths: Iterable[Path], part: int = 0) -> pa.Table:
    return pa.concat_tables((read_table(path, part) for path in paths), promote_options="default")


def column(table: pa.Table, name: str) -> np.ndarray:
    """A writable copy, so that kernels always meet one array type."""
    return np.array(table[name].to_numpy())


def with_columns(table: pa.Table, **columns: object) -> pa.Table:
    """With these columns added or replaced."""
    return pa.table(dict(zip(table.column_names, table.columns, strict=True)) | columns)


def with_rows(values: pa.ChunkedArray, rows: Sequence[int] | np.ndarray, replacements: list) -> pa.ChunkedArray:
    """A column with these rows replaced."""
    if not replacements:
        return values
    source = np.arange(len(values))
    source[rows] = len(values) + np.arange(len(rows))
    return pa.chunked_array([*values.chunks, pa.array(replacements, values.type)]).take(source)


def between(table: pa.Table, key: str, low: int, high: int) -> pa.Table:
    """The rows with low <= key < high, of a table sorted by that key."""
    first, last = np.searchsorted(table[key].to_numpy(), [low, high])
    return table.slice(first, last - first)
