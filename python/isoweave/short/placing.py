"""Short reads on the genome, for assembly: by the annotation's seeds where they fit that, and else by mappy."""

import tempfile
from collections.abc import Iterable, Iterator
from functools import partial
from pathlib import Path

import mappy
import numpy as np
import pyarrow as pa

from isoweave.align.general import rough_places
from isoweave.dna import CALL_LETTERS, LETTERS
from isoweave.formats.alignments import FIELDS, Placed
from isoweave.formats.pairs import Block
from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged, frozen
from isoweave.reference.genome import mirror_of, spliced
from isoweave.reference.index import Index
from isoweave.reference.models import exons_of
from isoweave.reference.seeds import Seeds
from isoweave.short.lookup import Lookup, build_lookup
from isoweave.short.mapping import AHEAD, BEHIND, OFFSET, SHORTEST_FRAGMENT, fit_template, load_mates, new_work, vote
from isoweave.threads import in_threads

_MOST_MISMATCHES = 2  # of a fragment. With more, it may be spliced where its template is not.
_MOST_BLOCKS = 16  # of a read
_BATCH = 5000  # fragments
_SCOUTS = 200_000  # of the fragments left, that are aligned roughly to find their loci
_WINDOW, _MOST_WINDOWS = 32_768, 8_000  # with both neighbours of each, mappy has at most 800 Mb to index
_DENSE_UP_TO = 400_000_000  # bases, for which twice the seeds fit in as much memory. They find more short overhangs.


@inner
def _to_genome(exons: np.ndarray, start: int, end: int, out: np.ndarray) -> int:
    """The bounds of a stretch of a transcript, and their number."""
    count = before = 0
    for i in range(0, len(exons), 2):
        low, high = max(exons[i], exons[i] + start - before), min(exons[i + 1], exons[i] + end - before)
        if low < high and count < len(out):
            out[count], out[count + 1], count = low, high, count + 2
        before += exons[i + 1] - exons[i]
    return count


@kernel
def place_block(
    first: Ragged, second: Ragged, seeds: Seeds, lookup: Lookup, genome: np.ndarray, exons: Ragged, templates: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """`Placed`'s arrays, with rows as fragments' numbers; and whether each is left. A tie goes to the first."""
    count, paired, work = len(first.offsets) - 1, len(second.offsets) > 1, new_work(templates)
    bounds, offsets = np.empty(4 * _MOST_BLOCKS * count, np.int64), np.zeros(2 * count + 1, np.int64)
    facts, left, reads = np.empty((2 * count, len(FIELDS)), np.int64), np.zeros(count, np.bool_), 0
    blocks, stretches = np.empty(2 * _MOST_BLOCKS, np.int64), np.empty((2, 2), np.int64)
    for row in range(count):
        one = first.values[first.offsets[row] : first.offsets[row + 1]]
        other = second.values[second.offsets[row] : second.offsets[row + 1]] if paired else one[:0]
        if len(one) < SHORTEST_FRAGMENT:
            continue
        best, chosen, turned, size = _MOST_MISMATCHES + 1, -1, 0, 0
        for backwards in range(2):
            load_mates(other if backwards else one, one if backwards else other, work)
            stamp = 2 * row + backwards + 1
            for template in work.touched[
                : vote(BEHIND, stamp, seeds, lookup, work, vote(AHEAD, stamp, seeds, lookup, work, 0))
            ]:
                found, _, length = fit_template(template, stamp, lookup, genome, work) if best else (0, 0, 0)
                if found < best:
                    best, chosen, turned, size = found, template, backwards, length * paired * (len(other) > 0)
                    for side in range(2):
                        start, bases = work.slots[template, side, OFFSET], work.sizes[side]
                        kept = min(bases, size) if size else bases
                        stretches[side, 0] = start + (bases - kept) * side
                        stretches[side, 1] = stretches[side, 0] + kept
        left[row] = chosen < 0
        for side in range(2 * (chosen >= 0)):
            start, end = stretches[side, 0], stretches[side, 1]
            blocks[0], blocks[1], filled = start, end, 2 * (start < end)
            if chosen < len(exons.offsets) - 1:
                filled = _to_genome(exons.values[exons.offsets[chosen] : exons.offsets[chosen + 1]], start, end, blocks)
            minus = blocks[0] >= mirror_of(genome) // 2
            for i in range(filled):
                bounds[offsets[reads] + i] = mirror_of(genome) - blocks[filled - 1 - i] if minus else blocks[i]
            own = facts[reads]
            own[0], own[1], own[2], own[3], own[4], own[5] = row, turned != minus, 1 - 2 * minus, 1, size, -1
            offsets[reads + 1], reads = offsets[reads] + filled, reads + (filled > 0)
    return bounds[: offsets[reads]].copy(), offsets[: reads + 1], facts[:reads], left


def _find_loci(index: Index, reads: Iterable[bytes]) -> np.ndarray:
    """[locus, start or end]: the windows that most of these reads align to, and their neighbours."""
    contigs, (windows, hits) = index.contigs, np.unique(rough_places(index, reads) // _WINDOW, return_counts=True)
    windows = np.unique(windows[np.argsort(-hits, kind="stable")[:_MOST_WINDOWS], None] + [-1, 0, 1])
    edges = (np.setxor1d(windows, windows + 1) * _WINDOW).clip(0, contigs.mirror // 2)
    cuts = contigs.starts[edges.searchsorted(contigs.starts) % 2 == 1]  # or an intron could lead to the next contig
    loci = np.sort(np.concatenate([edges, cuts, cuts])).reshape(-1, 2)
    return loci[loci[:, 0] < loci[:, 1]]


def _align(aligner: mappy.Aligner, loci: np.ndarray, batch: pa.RecordBatch) -> Placed:
    buffer, blocks, facts = mappy.ThreadBuffer(), [], []
    for number, mates in enumerate(zip(*(own.to_pylist() for own in batch.columns), strict=True)):
        # One by one: given both mates at once, mappy loses nearly every second one under this preset.
        found = (next(aligner.map(mate, buf=buffer), None) if mate else None for mate in mates)
        hits = {side: hit for side, hit in enumerate(found) if hit}
        spans = [end for hit in hits.values() for end in (hit.r_st, hit.r_en)]
        size = max(spans) - min(spans) if len(hits) == 2 and hits[0].ctg == hits[1].ctg else 0
        for side, hit in hits.items():
            at = int(loci[int(hit.ctg), 0]) + hit.r_st
            bounds = [at]
            for length, kind in hit.cigar:
                bounds += [at, at + length] * (kind == 3)
                at += length * (kind != 1)
            blocks.append([*bounds, at])
            facts.append((number, (hit.strand < 0) != side, 0, hit.mapq > 0, size, -1))
    return Placed(Ragged(*map(np.array, Ragged.from_lists(blocks))), np.array(facts, np.int64).reshape(-1, len(FIELDS)))


def _place(blocks: Iterator[Block], index: Index, threads: int, scratch: Path) -> Iterator[Placed]:
    models, exons = index.models, exons_of(index.models)
    lookup, templates = build_lookup(models, index.genome), len(models.transcript) + len(models.body_gene)

    def seed(block: Block) -> tuple[Placed, pa.Table]:
        one, other = (Ragged.from_arrow(mates["calls"]) for mates in (*block, block[0][:0])[:2])
        bounds, offsets, facts, left = place_block(one, other, index.seeds, lookup, index.genome, exons, templates)
        rest = [own.take(np.flatnonzero(left)) for own in (one, other)[: len(block)]]
        texts = [Ragged(CALL_LETTERS[own.values], own.offsets).to_text() for own in rest]
        return Placed(Ragged(bounds, offsets), facts), pa.table(
            [*texts, pa.nulls(left.sum(), pa.large_string())][:2], schema=schema
        )

    schema, count = pa.schema([(name, pa.large_string()) for name in ("first", "second")]), 0
    with pa.ipc.new_file(str(scratch / "left"), schema) as writer:
        for placed, left in in_threads(seed, blocks, threads):
            writer.write_table(left, _BATCH)
            count += len(left)
            yield placed
    with pa.memory_map(str(scratch / "left")) as file:
        batches = pa.ipc.open_file(file).read_all().to_batches()
        share = min(1.0, _SCOUTS / max(1, count))
        loci = _find_loci(
            index, (read.encode() for own in batches for read in own[0][: round(share * len(own))].to_pylist())
        )
        if not len(loci):
            return
        with (scratch / "loci.fa").open("wb") as fasta:
            for number, bounds in enumerate(loci):
                fasta.writelines([b">%d\n" % number, LETTERS[spliced(index.genome, frozen(bounds))].data, b"\n"])
        density = {"w": 2} if np.ptp(loci, axis=1).sum() <= _DENSE_UP_TO else {}
        aligner = mappy.Aligner(str(scratch / "loci.fa"), preset="splice:sr", n_threads=threads, **density)
        if not aligner:
            raise OSError(f"mappy could not index {scratch / 'loci.fa'}")
        yield from in_threads(partial(_align, aligner, loci), iter(batches), threads)


def place_mates(blocks: Iterator[Block], index: Index, threads: int, scratch: Path) -> Iterator[Placed]:
    """Mates follow each other. Needs room in `scratch` for the reads that fit no annotated gene."""
    scratch.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=scratch) as folder:
        for number, placed in enumerate(_place(blocks, index, threads, Path(folder))):
            placed.facts[:, 0] += number << 32
            yield placed
