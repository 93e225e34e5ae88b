"""What assembly needs of a reference, for reads that came aligned: a part of an index, with or without a genome."""

from pathlib import Path

from isoweave.errors import InputError
from isoweave.formats.alignments import read_header
from isoweave.formats.annotation import read_exons
from isoweave.reference.genome import lay_out
from isoweave.reference.index import annotate, read_reference, save
from isoweave.reference.manifest import write_manifest


def write_outline(bams: list[Path], out: Path, fasta: Path | None = None, gtf: Path | None = None) -> None:
    out.mkdir(parents=True, exist_ok=True)
    if fasta:
        contigs, _, features, models, _ = read_reference(fasta, gtf, out)
    else:
        lengths: dict[str, int] = {}
        for path in bams:
            own = read_header(path)[0]
            if lengths and not own.keys() & lengths.keys():
                raise InputError(f"{path} names none of the sequences of {bams[0]}. Align all samples to one genome.")
            lengths = own | lengths  # a length that differs is refused when the file is read
        contigs = lay_out(list(lengths), list(lengths.values()))
        features, models, _ = annotate(read_exons(gtf), contigs, gtf)
    save(out, models, features)
    write_manifest(out, contigs.by_name())
