"""A made-up genome with alternatively spliced genes, so that a simulation needs no download."""

from pathlib import Path

import numpy as np

from isoweave.dna import decode, encode, reverse_complement

_GENES_PER_CONTIG = 40
_SPACER = 1500  # bases on each side of a gene
_DONOR, _ACCEPTOR = encode("GTAAGT"), encode("TTTCAG")
_SHIFT = 24  # bases between an exon's two donors

Exons = list[tuple[int, int]]


def _isoforms(exons: Exons, rng: np.random.Generator) -> list[Exons]:
    """The full one, then some with a skipped exon, an earlier donor, a later start or an earlier end."""
    variants = [exons]
    for event in rng.permutation(4)[: rng.integers(4)] if len(exons) > 2 else ():
        i = int(rng.integers(1, len(exons) - 1))
        start, end = exons[i]
        choices = (
            exons[:i] + exons[i + 1 :],
            [*exons[:i], (start, end - _SHIFT), *exons[i + 1 :]],
            [(start - 100, end), *exons[i + 1 :]],
            [*exons[:i], (start, end + 250)],
        )
        variants.append(choices[event])
    return variants


def _gene(rng: np.random.Generator) -> tuple[np.ndarray, list[Exons]]:
    count = 1 if rng.random() < 0.05 else int(rng.integers(3, 12))
    sizes = np.empty(2 * count - 1, np.int64)
    sizes[::2], sizes[1::2] = rng.integers(70, 260, count), 400 + rng.exponential(1500, count - 1)
    sizes[-1] += 250 + int(rng.exponential(500))
    bounds = (_SPACER + np.cumsum([0, *sizes])).tolist()
    codes = rng.integers(4, size=bounds[-1] + _SPACER, dtype=np.uint8)
    for donor, acceptor in zip(bounds[1:-1:2], bounds[2::2], strict=True):
        codes[donor : donor + 6] = codes[donor - _SHIFT : donor - _SHIFT + 6] = _DONOR
        codes[acceptor - 6 : acceptor] = _ACCEPTOR
        middle = (donor + acceptor) // 2 + 60
        codes[middle : middle + 16] = 0  # As, on which pre-mRNA is primed
    return codes, _isoforms(list(zip(bounds[::2], bounds[1::2], strict=True)), rng)


def write_reference(fasta: Path, gtf: Path, genes: int, rng: np.random.Generator) -> None:
    with fasta.open("w") as sequences, gtf.open("w") as annotation:
        for gene in range(genes):
            contig = f"chr{gene // _GENES_PER_CONTIG + 1}"
            if gene % _GENES_PER_CONTIG == 0:
                offset = 0
                sequences.write("\n" * (gene > 0) + f">{contig}\n")  # each on one line, so that it can be indexed
            (codes, isoforms), strand = _gene(rng), "+-"[rng.integers(2)]
            sequences.write(decode(codes if strand == "+" else reverse_complement(codes)))
            for number, exons in enumerate(isoforms, 1):
                names = f'gene_id "G{gene + 1}"; transcript_id "G{gene + 1}.{number}"; gene_name "Gene{gene + 1}";'
                for start, end in (
                    exons if strand == "+" else [(len(codes) - e, len(codes) - s) for s, e in exons[::-1]]
                ):
                    annotation.write(
                        f"{contig}\tsimulated\texon\t{offset + start + 1}\t{offset + end}\t.\t{strand}\t.\t{names}\n"
                    )
            offset += len(codes)
        sequences.write("\n")
