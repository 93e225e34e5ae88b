"""What a simulated tissue has and its annotation lacks: hidden isoforms, and fusions."""

from pathlib import Path

import numpy as np
import polars as pl

from isoweave.align.parts import READ_THROUGH
from isoweave.formats.annotation import write_as_gtf
from isoweave.reference.blocks import bases_in
from isoweave.reference.index import Reference
from isoweave.reference.models import Models, exons_of, genes_of

_LEAST_PART, _LONGEST_TAIL = 150, 1200  # bases of a fusion's partners. cDNAs have to reach the join.


def choose_hidden(models: Models, share: float, rng: np.random.Generator) -> np.ndarray:
    """Transcripts whose introns are no piece of another's. A gene keeps its first."""
    hidden, exons = [], exons_of(models)
    for first, last in zip(models.body_models[:-1], models.body_models[1:], strict=True):
        for model in first + 1 + np.flatnonzero(rng.random(last - first - 1) < share):
            own, *others = (exons.row(i)[1:-1].tobytes() for i in (model, *range(first, last)))
            if sum(own in other for other in others) == 1:
                hidden.append(models.transcript[model])
    return np.unique(hidden).astype(np.int64)


def write_annotation(source: Path, reference: Reference, hidden: np.ndarray, outdir: Path) -> None:
    """`truth/genes.gtf` has all transcripts, and `genes.gtf` those that are not hidden."""
    write_as_gtf(source, outdir / "truth" / "genes.gtf", reference.renamed)
    lines = pl.Series((outdir / "truth" / "genes.gtf").read_text().splitlines(keepends=True))
    names = reference.features.transcripts["transcript_id"][hidden].implode()
    left_out = lines.str.extract(r'transcript_id "?([^";]+)').is_in(names).fill_null(False)
    (outdir / "genes.gtf").write_text("".join(lines.filter(~left_out)))


def choose_fusions(reference: Reference, count: int, rng: np.random.Generator) -> tuple[list[np.ndarray], pl.DataFrame]:
    """The bounds of at most so many, joined at splice sites; and their genes and breakpoints."""
    exons, genes, used = exons_of(reference.models), genes_of(reference.models), set[int]()
    spliced, fusions, rows = np.flatnonzero(exons.lengths() > 2), list[np.ndarray](), []
    for pair in rng.choice(spliced, (100 * count, 2)) if len(spliced) else ():
        left, right = (exons.row(model) for model in pair)
        left, right = left[: 2 * rng.integers(1, len(left) // 2)], right[2 * rng.integers(1, len(right) // 2) :]
        fits = bases_in(left) >= _LEAST_PART <= bases_in(right) <= _LONGEST_TAIL
        apart = len({*genes[pair]} - used) == 2 and not 0 <= right[0] - left[-1] <= READ_THROUGH
        if fits and apart and len(fusions) < count:
            used.update(genes[pair])
            fusions.append(np.append(left, right))
            bases = np.array([left[-1] - 1, right[0]])
            places = (f"{contig}:{at}" for contig, _, _, at in reference.contigs.describe(bases, bases + 1).rows())
            rows.append((*reference.features.genes["gene_id"][genes[pair]], *places))
    names = "left_gene", "right_gene", "left_breakpoint", "right_breakpoint"
    return fusions, pl.DataFrame(rows, dict.fromkeys(names, pl.String), orient="row")
