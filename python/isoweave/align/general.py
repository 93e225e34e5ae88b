"""The last tier: spearfish's spliced aligner over the whole genome. No other module calls it."""

import functools
import tempfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import polars as pl
import spearfish

from isoweave.align.cigar import EDIT_COST, Placement, bounds_of, parse, realign, trimmed
from isoweave.dna import CALL_LETTERS, LETTERS
from isoweave.ragged import Ragged, frozen
from isoweave.reference.genome import spliced
from isoweave.reference.index import Index

_BED = "transcripts.bed"
_PART = f"spearfish-{spearfish.__version__}.sfg"
# spearfish panics if an annotated exon comes near the end of the last contig, so the last is one of Ns.
_PADDING = 300_000
USUAL_INTRON, LONGEST_INTRON = 200_000, 1_500_000  # the second takes twice the time, so it is a second try
_EITHER_STRAND = 0  # in place of those: the mapper that does not take a read to be in the RNA's sense
DOUBTFUL = 10  # MAPQ
_RIVAL = 0.95  # of the best hit's score, that another needs to be looked at
_MOST_COPIES = 32
_PIECE = 1 << 24


class AlignerFailed(Exception):
    """spearfish panicked on a read."""


def _write_bed(index: Index, path: Path) -> None:
    """BED12, with contigs named by their number."""
    exons = Ragged(index.models.exons.reshape(-1, 2), index.models.exon_offsets // 2)
    contig, start, end, minus = index.contigs.locate(*exons.values.T)
    blocks = pl.DataFrame({"model": exons.owners(), "contig": contig, "start": start, "end": end, "minus": minus})
    first, last = pl.col("start").min(), pl.col("end").max()
    models = blocks.sort("model", "start").group_by("model", maintain_order=True)
    models.agg(
        pl.col("contig").first(),
        first,
        last,
        pl.col("minus").first(),
        count=pl.len(),
        sizes=(pl.col("end") - pl.col("start")).cast(pl.String),
        offsets=(pl.col("start") - first).cast(pl.String),
    ).select(
        "contig",
        "start",
        "end",
        "model",
        score=0,
        strand=pl.when("minus").then(pl.lit("-")).otherwise(pl.lit("+")),
        thick_start="start",
        thick_end="end",
        colour=0,
        count="count",
        sizes=pl.col("sizes").list.join(","),
        offsets=pl.col("offsets").list.join(","),
    ).write_csv(path, separator="\t", include_header=False)


def add_to_index(index: Index, threads: int) -> None:
    """Build spearfish's part of an index from the rest of it."""
    _write_bed(index, index.folder / _BED)
    with tempfile.NamedTemporaryFile(suffix=".fa", dir=index.folder) as fasta:
        for number, (start, length) in enumerate(zip(index.contigs.starts, index.contigs.lengths, strict=True)):
            fasta.write(b">%d\n" % number)
            for first in range(start, start + length, _PIECE):
                codes = spliced(index.genome, frozen(np.array([first, min(first + _PIECE, start + length)])))
                fasta.writelines([codes.tobytes().translate(LETTERS.tobytes().ljust(256)), b"\n"])
        fasta.write(b">padding\n%s\n" % (b"N" * _PADDING))
        fasta.flush()
        spearfish.GenomeIndex.build(fasta.name, output=index.folder / _PART, threads=threads)


@functools.lru_cache(maxsize=1)
def _mappers(folder: Path) -> dict[int, spearfish.SplicedMapper]:
    genome = spearfish.GenomeIndex.load(
        folder / _PART, annotation=folder / _BED if (folder / _BED).stat().st_size else None
    )
    shared = {
        "base_level": "edits",
        "min_intron": 20,
        "min_score": 50,
        "secondary": _MOST_COPIES,
        "max_loci": _MOST_COPIES,
    }
    own: dict[int, dict[str, int]] = {_EITHER_STRAND: {}}
    own |= {longest: {"max_intron": longest, "sense_reads": True} for longest in (USUAL_INTRON, LONGEST_INTRON)}
    return {
        key: spearfish.SplicedMapper(genome, "ont", threads=1, **shared, **settings) for key, settings in own.items()
    }


def _map(mapper: spearfish.SplicedMapper, read: bytes) -> spearfish.SplicedRead:
    try:
        return mapper.map(read)
    except BaseException as error:
        if type(error).__name__ == "PanicException":  # which cannot be imported, and is no Exception
            raise AlignerFailed from error
        raise


def _to_placement(hit: spearfish.SplicedAlignment, index: Index, calls: np.ndarray, first: int, last: int) -> Placement:
    cigar, start, edits = parse(hit.cigar), int(index.contigs.starts[hit.sequence_id]) + hit.start, hit.edits
    if hit.strand == "-":
        cigar, start = cigar[::-1].copy(), index.contigs.mirror - (start + hit.end - hit.start)
    if edits is None:  # a secondary hit has its exons right, but is not aligned base by base
        cigar, edits = realign(calls[first:last], cigar, bounds_of(start, cigar), index.genome)
    score = hit.query_end - hit.query_start - EDIT_COST * edits
    return Placement(*trimmed(start, cigar, first, len(calls)), score, hit.mapq)


def best_places(
    index: Index, calls: np.ndarray, first: int, last: int, longest_intron: int = USUAL_INTRON
) -> list[Placement]:
    """Where a stretch of a read fits best, ties included."""
    hits = _map(_mappers(index.folder)[longest_intron], CALL_LETTERS[calls[first:last]].tobytes()).alignments
    places: dict[tuple[int, int], Placement] = {}
    for hit in hits if hits and hits[0].mapq < DOUBTFUL else hits[:1]:
        if hit.score >= _RIVAL * hits[0].score and (hit.sequence_id, hit.start) not in places:
            places[hit.sequence_id, hit.start] = _to_placement(hit, index, calls, first, last)
    best = max((place.score for place in places.values()), default=0)
    tied = [place for place in places.values() if place.score > best - EDIT_COST]
    return tied if len(tied) == 1 else [place._replace(mapq=0) for place in tied]


def rough_places(index: Index, reads: Iterable[bytes]) -> np.ndarray:
    """Where on the forward strand each short read starts, of those that align."""
    mapper, places = _mappers(index.folder)[_EITHER_STRAND], []
    for read in reads:
        with suppress(AlignerFailed):
            if hit := _map(mapper, read).best:
                places.append(index.contigs.starts[hit.sequence_id] + hit.start)
    return np.array(places, np.int64)


def reads_backwards(index: Index, calls: np.ndarray) -> bool:
    """Whether a read's splice motifs show it to be the reverse complement of its RNA."""
    hit = _map(_mappers(index.folder)[_EITHER_STRAND], CALL_LETTERS[calls].tobytes()).best
    return hit is not None and hit.transcript_strand not in (".", hit.strand)
