"""The last tier: spearfish's spliced aligner over the whole genome. No other module calls it."""

import functools
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa
import spearfish

from isoweave.align.cigar import (
    CLIP,
    DELETION,
    EDIT_COST,
    INSERTION,
    INTRON,
    MATCH,
    PLACEMENTS,
    blocks_of,
    parse,
    realign,
)
from isoweave.dna import CALL_LETTERS, LETTERS
from isoweave.ragged import Ragged, frozen
from isoweave.reference.genome import spliced
from isoweave.reference.index import Index
from isoweave.reference.models import introns_of

_BED = "transcripts.bed"
_PART = f"spearfish-{spearfish.__version__}.sfg"
# spearfish panics if an annotated exon comes near the end of the last contig, so the last is one of Ns.
_PADDING = 300_000
_USUAL_INTRON, _LONGEST_INTRON = 200_000, 1_500_000  # the second takes twice the time, so it is a second try
_SHORT_INTRON = 15, 40  # spearfish may write an intron of this length as a deletion
_PLACEABLE = 40  # bases of a clip that are worth aligning alone
_CHIMERA = 60  # and that are taken for the cDNA proper, if they lie next to the barcode
_DOUBTFUL = 10  # MAPQ
_RIVAL = 0.95  # of the best hit's score, that another needs to be looked at
_MOST_COPIES = 32
_PIECE = 1 << 24


class Placement(NamedTuple):
    start: int
    end: int
    cigar: np.ndarray
    score: int
    mapq: int
    clips: tuple[int, int]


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
    genome = spearfish.GenomeIndex.load(folder / _PART, annotation=folder / _BED)
    settings = {"base_level": "edits", "min_intron": 20, "min_score": 50, "sense_reads": True}
    settings |= {"secondary": _MOST_COPIES, "max_loci": _MOST_COPIES}
    return {
        longest: spearfish.SplicedMapper(genome, "ont", threads=1, max_intron=longest, **settings)
        for longest in (_USUAL_INTRON, _LONGEST_INTRON)
    }


def _bounds(start: int, cigar: np.ndarray) -> np.ndarray:
    return blocks_of(np.array([start]), Ragged(frozen(cigar), frozen(np.array([0, len(cigar)])))).values


def _to_placement(hit: spearfish.SplicedAlignment, index: Index, calls: np.ndarray, part: slice) -> Placement:
    """For a hit of a part of a read. It is cut back to its outermost matches."""
    cigar, start, edits = parse(hit.cigar), int(index.contigs.starts[hit.sequence_id]) + hit.start, hit.edits
    if hit.strand == "-":
        cigar, start = cigar[::-1].copy(), index.contigs.mirror - (start + hit.end - hit.start)
    if edits is None:  # a secondary hit has its exons right, but is not aligned base by base
        cigar, edits = realign(calls[part], cigar, _bounds(start, cigar), index.genome)
    kinds, lengths = cigar & 15, cigar >> 4
    first, last = np.flatnonzero(kinds == MATCH)[[0, -1]]
    in_read = part.start + np.cumsum(lengths * ((kinds != DELETION) & (kinds != INTRON)))
    in_genome = start + np.cumsum(lengths * ((kinds != INSERTION) & (kinds != CLIP)))
    clips = int(in_read[first] - lengths[first]), int(len(calls) - in_read[last])
    cigar = np.concatenate([[clips[0] << 4 | CLIP], cigar[first : last + 1], [clips[1] << 4 | CLIP]], dtype=np.int32)
    score = hit.query_end - hit.query_start - EDIT_COST * edits
    return Placement(in_genome[first] - lengths[first], in_genome[last], cigar[cigar != CLIP], score, hit.mapq, clips)


def _placements(index: Index, calls: np.ndarray, part: slice, longest_intron: int = _USUAL_INTRON) -> list[Placement]:
    """Where a part of a read fits best, ties included."""
    hits = _mappers(index.folder)[longest_intron].map(CALL_LETTERS[calls[part]].tobytes()).alignments
    places: dict[tuple[int, int], Placement] = {}
    for hit in hits if hits and hits[0].mapq < _DOUBTFUL else hits[:1]:
        if hit.score >= _RIVAL * hits[0].score and (hit.sequence_id, hit.start) not in places:
            places[hit.sequence_id, hit.start] = _to_placement(hit, index, calls, part)
    best = max((place.score for place in places.values()), default=0)
    return [place for place in places.values() if place.score > best - EDIT_COST]


def _place_read(index: Index, calls: np.ndarray, barcode_first: bool) -> list[Placement]:
    """Of a chimera, the part next to the barcode is the droplet's own."""
    whole = _placements(index, calls, slice(0, None))
    if not whole:
        return whole
    best, own = whole[0], whole[:0]
    long_intron = len(whole) == 1 and best.mapq < _DOUBTFUL
    for leading, clip in zip((True, False), best.clips, strict=True):
        if clip >= _PLACEABLE:
            parts = _placements(index, calls, slice(0, clip) if leading else slice(len(calls) - clip, None))
            gaps = (best.start - part.end if leading else part.start - best.end for part in parts)
            long_intron |= any(_USUAL_INTRON // 2 < gap < _LONGEST_INTRON for gap in gaps)
            own = parts if leading == barcode_first and clip >= _CHIMERA else own
    if long_intron and (again := _placements(index, calls, slice(0, None), _LONGEST_INTRON)):
        if again[0].score > best.score + _PLACEABLE // 2:
            return again
        whole = again if again[0].score >= best.score else whole
    return own or whole


@functools.lru_cache(maxsize=1)
def _short_introns(folder: Path) -> np.ndarray:
    introns = introns_of(Index(folder).models)
    return np.unique(introns[introns[:, 1] - introns[:, 0] <= _SHORT_INTRON[1]], axis=0)


def _with_short_introns(index: Index, calls: np.ndarray, place: Placement) -> np.ndarray:
    """The CIGAR with each annotated short intron spliced out, where that saves most of its length in edits."""
    cigar, introns = place.cigar, _short_introns(index.folder)
    for donor, acceptor in introns[slice(*np.searchsorted(introns[:, 0], [place.start, place.end]))]:
        if (cigar[cigar & 15 == DELETION] >> 4).sum() < _SHORT_INTRON[0]:
            break
        bounds = _bounds(place.start, cigar)
        slot = np.searchsorted(bounds, donor)
        if slot % 2 and acceptor < bounds[slot]:
            _, edits = realign(calls, cigar, bounds, index.genome)
            other, fewer = realign(calls, cigar, np.insert(bounds, slot, [donor, acceptor]), index.genome)
            cigar = other if edits - fewer > (acceptor - donor) / 2 else cigar
    return cigar


def _place_all(
    reads: Ragged, rows: np.ndarray, index: Index, barcode_first: bool, failed: list[int]
) -> Iterator[tuple]:
    for row in rows:
        try:
            places = _place_read(index, reads.row(row), barcode_first)
        except BaseException as error:
            if type(error).__name__ != "PanicException":  # which cannot be imported, and is no Exception
                raise
            failed.append(row)
            continue
        for place in places:
            cigar = _with_short_introns(index, reads.row(row), place)
            yield row, place.start, cigar, place.score, place.mapq if len(places) == 1 else 0


def align_anywhere(reads: Ragged, rows: np.ndarray, index: Index, barcode_first: bool) -> tuple[pa.Table, np.ndarray]:
    """The placements of these rows, and the rows on which the aligner itself failed."""
    failed: list[int] = []
    columns = list(zip(*_place_all(reads, rows, index, barcode_first, failed), strict=True))
    table = pa.table(columns, schema=PLACEMENTS) if columns else PLACEMENTS.empty_table()
    return table, np.array(failed, np.int64)
