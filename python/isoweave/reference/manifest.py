"""What marks a folder as an index."""

import json
import zlib
from pathlib import Path
from typing import Any

from isoweave.errors import InputError, reading

INDEX_FORMAT = 2
MANIFEST = "isoweave-index.json"
ANNOTATION = "annotation.gtf"


def write_manifest(folder: Path, contigs: dict[str, int], **facts: object) -> None:
    (folder / MANIFEST).write_text(json.dumps({"format": INDEX_FORMAT, **facts, "contigs": contigs}))


def read_manifest(folder: Path) -> dict[str, Any]:
    if not (folder / MANIFEST).is_file():
        raise InputError(f"{folder} is not an isoweave index. Make one with 'isoweave index'.")
    with reading(folder / MANIFEST):
        manifest = json.loads((folder / MANIFEST).read_bytes())
    if manifest["format"] != INDEX_FORMAT:
        raise InputError(
            f"{folder} has format {manifest['format']}, and this isoweave reads {INDEX_FORMAT}. "
            "Upgrade if that is newer, or make it again with 'isoweave index'."
        )
    return manifest


def fingerprint(path: Path) -> list[int]:
    """A file's size and the checksum of its first 256 MB: quick, and enough to tell two references apart."""
    with reading(path), path.open("rb") as file:
        return [path.stat().st_size, zlib.crc32(file.read(1 << 28))]


def check_sources(index: Path, fasta: Path | None = None, gtf: Path | None = None) -> None:
    """Refuse a genome or annotation that the index was not made from."""
    manifest = read_manifest(index)
    for name, path in ("fasta", fasta), ("gtf", gtf):
        if path and fingerprint(path) != manifest[name]:
            raise InputError(
                f"{path} is not the file from which the index {index} was made. "
                f"Leave out --{name} to use the index, or --index to use the file."
            )
