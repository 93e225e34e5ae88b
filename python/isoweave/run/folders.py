"""The files of reads in a folder, such as MinKNOW's."""

import os
import re
from pathlib import Path

from isoweave.errors import InputError

_READS = re.compile(r"[^.].*\.(?:(?P<FASTQ>fastq|fq)|(?P<FASTA>fasta|fa)|(?P<BAM>bam))(?:\.(?:gz|bz2|xz|zst))?", re.I)
_LEFT_OUT = re.compile(r"\..*|(.*_)?(fail|skip)|fail_reads", re.I)
_LIBRARY = re.compile(r"barcode\d+|unclassified", re.I)


def find_reads(path: Path) -> list[Path]:
    """A file is itself. In a folder, failed reads are left out, and nothing is pooled that may be two samples."""
    if not path.is_dir():
        return [path]
    by_format: dict[str, list[Path]] = {}
    for folder, inner, names in os.walk(path, followlinks=True):
        inner[:] = sorted(name for name in inner if not _LEFT_OUT.fullmatch(name))
        if "fastq_pass" in inner and "bam_pass" in inner:  # the same reads twice
            inner.remove("bam_pass")
        for name in sorted(names):
            if found := _READS.fullmatch(name):
                by_format.setdefault(str(found.lastgroup), []).append(Path(folder, name))
    if len(by_format) != 1:
        held = " and ".join(sorted(by_format)) + " files, which may be the same reads" if by_format else "no reads"
        raise InputError(f"{path} holds {held}. Give a folder with FASTQ, FASTA or BAM files of one kind.")
    (files,) = by_format.values()
    libraries = sorted({name for file in files for name in _LIBRARY.findall(str(file.relative_to(path)))})
    if len(libraries) > 1:
        raise InputError(
            f"{path} holds reads of {libraries[0]} and {libraries[1]}, which are different libraries. "
            "Give each one's folder a line of its own in a sample sheet."
        )
    return files
