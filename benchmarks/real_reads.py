"""Hold the first alignment tier against minimap2 and spearfish, on the sequences in a BAM file of real reads.

Usage: python benchmarks/real_reads.py READS.bam GENOME.fa GENES.gtf [--list]
"""

import argparse
import json
import tempfile
from pathlib import Path

import mappy
import numpy as np
import pysam
import spearfish

from isoweave.align.annotated import align_annotated, calibrate
from isoweave.align.cigar import blocks_of
from isoweave.align.stages import build_index
from isoweave.dna import N, encode
from isoweave.ragged import Ragged
from isoweave.reference.index import Index
from isoweave.tables import column

ASSUMED_QUALITY = 30  # of reads that have none


def read_bam(path):
    """The name, sequence and calls of each primary record, as it was sequenced."""
    with pysam.AlignmentFile(str(path), check_sq=False) as bam:
        for record in bam.fetch(until_eof=True):
            if not (record.is_secondary or record.is_supplementary) and record.query_sequence:
                bases = record.get_forward_sequence()
                codes, qualities = encode(bases), record.get_forward_qualities() or [ASSUMED_QUALITY] * len(bases)
                calls = np.clip(qualities, 1, 63).astype(np.uint8) << 2 | codes
                yield record.query_name, bases, np.where(codes == N, 0, calls).astype(np.uint8)


def first_tier(reads, index):
    """For each accepted read, its placements as (contig, start, end, introns). Both strands are tried."""
    both = [strand for calls in reads for strand in (calls, calls[::-1] ^ 3)]
    calls = Ragged.from_arrow(Ragged.from_lengths(np.concatenate(both), list(map(len, both))).to_binary())
    placements = align_annotated(calls, index, calibrate(calls, index))
    blocks = blocks_of(column(placements, "start"), Ragged.from_arrow(placements["cigar"]))
    found = {}
    for number, row in enumerate(column(placements, "row")):
        contig, starts, ends, _ = index.contigs.locate(blocks.row(number)[::2], blocks.row(number)[1::2])
        starts, ends = sorted(starts.tolist()), sorted(ends.tolist())
        introns = tuple(zip(ends[:-1], starts[1:], strict=True))
        found.setdefault(row // 2, []).append((index.contigs.names[contig[0]], starts[0], ends[-1], introns))
    return found


def by_minimap2(aligner, bases):
    for hit in aligner.map(bases):
        introns, position = [], hit.r_st
        for length, kind in hit.cigar:
            if kind == pysam.CREF_SKIP:
                introns.append((position, position + length))
            position += length * (kind != pysam.CINS)
        return hit.ctg, hit.r_st, hit.r_en, tuple(introns)
    return None


def compare(bam, fasta, gtf):
    """The figures, and a line for each read on which we differ."""
    names, sequences, calls = zip(*read_bam(bam), strict=True)
    with tempfile.TemporaryDirectory() as scratch:
        build_index(fasta, 1, Path(scratch), gtf)
        ours = first_tier(calls, Index(Path(scratch)))
    minimap2 = mappy.Aligner(str(fasta), preset="splice")
    other = spearfish.SplicedMapper(spearfish.GenomeIndex.build(fasta, annotation=gtf), "ont", base_level="edits")
    same_locus, same_introns, differences = [], [], []
    for row, places in ours.items():
        theirs, third = by_minimap2(minimap2, sequences[row]), other.map(sequences[row]).best
        here = [
            place
            for place in places
            if theirs and place[0] == theirs[0] and place[1] < theirs[2] and theirs[1] < place[2]
        ]
        same_locus.append(bool(here))
        agreed = theirs and third and theirs[3] == tuple(third.introns)
        if agreed:
            same_introns.append(any(place[3] == theirs[3] for place in here))
        if not here or (agreed and not same_introns[-1]):
            differences.append(f"{names[row]}\n  isoweave {places}\n  minimap2 {theirs}")
    figures = {
        "reads": len(names),
        "accepted": len(ours),
        "same_locus": float(np.mean(same_locus)),
        "peers_agree": len(same_introns),
        "same_introns": float(np.mean(same_introns)),
    }
    return figures, differences


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "bam", "fasta", "gtf":
        parser.add_argument(name, type=Path)
    parser.add_argument("--list", action="store_true", help="show each read on which the aligners differ")
    options = parser.parse_args()
    figures, differences = compare(options.bam, options.fasta, options.gtf)
    print(*differences * options.list, json.dumps(figures), sep="\n")
