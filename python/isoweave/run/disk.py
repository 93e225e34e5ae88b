"""Where a run's input files are: on this machine, or wherever Nextflow has looked for them."""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from pydantic import BaseModel

from isoweave.errors import InputError

_READS = re.compile(r"[^.].*\.(?:(?P<FASTQ>fastq|fq)|(?P<FASTA>fasta|fa)|(?P<BAM>bam))(?:\.(?:gz|bz2|xz|zst))?", re.I)
_LEFT_OUT = re.compile(r"\..*|(.*_)?(fail|skip)|fail_reads", re.I)
_LIBRARY = re.compile(r"barcode\d+|unclassified", re.I)
_SCHEME = re.compile(r"^(?!file:)([a-z][a-z0-9]+):/+")


def locate(name: str, base: Path) -> Path:
    return Path(name) if _SCHEME.match(name) else base / Path(name).expanduser()


def address(path: Path | str) -> str:
    """A `Path` keeps only one of the slashes in `s3://`."""
    return _SCHEME.sub(r"\1://", str(path))


def require_files(*paths: Path | None) -> None:
    for path in filter(None, paths):
        Disk().size(path)


class Disk:
    """This machine's."""

    def contents(self, path: Path) -> Iterable[Path] | None:
        """The files under a folder, relative to it; or None for anything else."""
        walk = os.walk(path, followlinks=True)
        return (
            (Path(own, name).relative_to(path) for own, _, names in walk for name in names) if path.is_dir() else None
        )

    def identity(self, path: Path) -> str:
        return str(path.resolve())

    def size(self, path: Path) -> int:
        """Pipes are refused too, since inputs are read more than once."""
        if not path.is_file():
            raise _no_file(path, path.exists())
        return path.stat().st_size

    def find_reads(self, path: Path) -> list[Path]:
        """A file is itself. In a folder, such as MinKNOW's, failed reads are left out, and nothing is pooled that may
        be two samples."""
        if (contents := self.contents(path)) is None:
            return [path]
        kept = [file for file in contents if not any(map(_LEFT_OUT.fullmatch, file.parent.parts))]
        twice = {own.with_name("bam_pass") for file in kept for own in file.parents if own.name == "fastq_pass"}
        by_format: dict[str, list[Path]] = {}
        for file in sorted(kept, key=lambda file: (file.parent.parts, file.name)):
            if (found := _READS.fullmatch(file.name)) and twice.isdisjoint(file.parents):
                by_format.setdefault(str(found.lastgroup), []).append(file)
        if len(by_format) != 1:
            held = " and ".join(sorted(by_format)) + " files, which may be the same reads" if by_format else "no reads"
            raise InputError(f"{address(path)} holds {held}. Give a folder with FASTQ, FASTA or BAM files of one kind.")
        (files,) = by_format.values()
        libraries = sorted({name for file in files for name in _LIBRARY.findall(str(file))})
        if len(libraries) > 1:
            raise InputError(
                f"{address(path)} holds reads of {libraries[0]} and {libraries[1]}, which are different libraries. "
                "Give each one's folder a line of its own in a sample sheet."
            )
        return [path / file for file in files]


class Survey(BaseModel, Disk):
    """What Nextflow found at the addresses that it was asked about. A task sees only the files that are staged to it,
    and reads may be too large for that."""

    files: dict[Path, tuple[str, int]] = {}  # the address without links, and the bytes
    folders: dict[Path, list[Path]] = {}

    def contents(self, path: Path) -> Iterable[Path] | None:
        return self.folders.get(path)

    def identity(self, path: Path) -> str:
        return self.files[path][0] if path in self.files else str(path)

    def size(self, path: Path) -> int:
        if path not in self.files:
            raise _no_file(path, path in self.folders)
        return self.files[path][1]


def _no_file(path: Path, exists: bool) -> InputError:
    return InputError(
        f"{address(path)} {'is not a plain file' if exists else 'does not exist'}. Give the path of a file."
    )
