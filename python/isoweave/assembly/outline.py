"""What assembly needs of a reference, for reads that came aligned: a part of an index, with or without a genome."""

import json
from pathlib import Path

import polars as pl

from isoweave.errors import InputError
from isoweave.formats.alignments import read_header
from isoweave.formats.annotation import read_exons
from isoweave.reference.agreement import reconcile_names
from isoweave.reference.genome import lay_out
from isoweave.reference.index import read_reference, save
from isoweave.reference.manifest import INDEX_FORMAT, MANIFEST
from isoweave.reference.models import build_models, list_features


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
        contigs, exons = lay_out(list(lengths), list(lengths.values())), read_exons(gtf)
        renamed = reconcile_names(exons["contig"].unique(maintain_order=True), contigs.names)
        exons = exons.with_columns(pl.col("contig").replace(renamed))
        features = list_features(exons, contigs, gtf)
        models = build_models(exons, features, contigs, gtf)
    save(out, models, features)
    sizes = dict(zip(contigs.names, contigs.lengths.tolist(), strict=True))
    (out / MANIFEST).write_text(json.dumps({"format": INDEX_FORMAT, "contigs": sizes}))
