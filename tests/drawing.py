"""Sequences, references and reads for tests, written as text."""

import random
import re

import numpy as np
from hypothesis import strategies as st

from isoweave.align.stages import build_index
from isoweave.dna import N, encode
from isoweave.ragged import Ragged
from isoweave.reference.index import Index


def dna(least, most, letters="ACGT"):
    return st.text(letters, min_size=least, max_size=most)


def random_dna(length, seed):
    return "".join(random.Random(str(seed)).choices("ACGT", k=length))


def flipped(bases):
    return bases.translate(str.maketrans("ACGT", "TGCA"))[::-1]


CODONS = {
    "A": "GC.", "C": "TG[TC]", "D": "GA[TC]", "E": "GA[AG]", "F": "TT[TC]", "G": "GG.", "H": "CA[TC]", "I": "AT[TCA]",
    "K": "AA[AG]", "L": "CT.|TT[AG]", "M": "ATG", "N": "AA[TC]", "P": "CC.", "Q": "CA[AG]", "R": "CG.|AG[AG]",
    "S": "TC.|AG[TC]", "T": "AC.", "V": "GT.", "W": "TGG", "Y": "TA[TC]", "*": "TA[AG]|TGA",
}  # fmt: skip


def translated(bases):
    """Up to the first stop."""
    acids = (next(acid for acid in CODONS if re.match(CODONS[acid], codon)) for codon in re.findall("...", bases))
    return "".join(acids).split("*")[0]


def word(bases):
    return int(bases.translate(str.maketrans("ACGT", "0123")), 4)


def calls(bases, quality=25):
    """Lower-case letters are bases of poor quality."""
    qualities = np.array([4 if letter.islower() else quality for letter in bases], np.uint8)
    return np.where(encode(bases) == N, 0, qualities << 2 | encode(bases)).astype(np.uint8)


def rows(arrays, dtype=np.int64):
    values = np.array([value for array in arrays for value in array], dtype)
    return Ragged.from_lengths(values, np.array([len(array) for array in arrays], np.int64))


def lists(ragged):
    return [ragged.row(row).tolist() for row in range(len(ragged.offsets) - 1)]


def reads_of(*sequences):
    """As kernels get them from Arrow."""
    return Ragged.from_arrow(rows([calls(bases) for bases in sequences], np.uint8).to_binary())


def misread(bases, rate, seed):
    """With errors, whose bases are lower case."""
    rng = random.Random(seed)

    def read(base):
        wrong = rng.choice("ACGT".replace(base, "")).lower()
        return rng.choice(["", wrong, base + wrong]) if rng.random() < rate else base

    return "".join(map(read, bases))


def edit_table(one, other, anywhere=False):
    """Edit distances of all prefixes. With `anywhere`, `one` may start anywhere in `other`."""
    table = [[0 if anywhere else j for j in range(len(other) + 1)]]
    for i, base in enumerate(one, 1):
        row = [i]
        for j, partner in enumerate(other, 1):
            row.append(min(table[-1][j - 1] + (base != partner), table[-1][j] + 1, row[-1] + 1))
        table.append(row)
    return table


class Reference:
    """A genome on which transcripts are drawn. A transcript `a.1` is of gene `a`; its bounds are 0-based."""

    def __init__(self, **lengths):
        self.contigs = {name: list(random_dna(length, name)) for name, length in lengths.items()}
        self.transcripts = {}

    def put(self, contig, start, bases):
        self.contigs[contig][start : start + len(bases)] = bases

    def splice(self, contig, bounds, strand="+"):
        for donor, acceptor in zip(bounds[1:-1:2], bounds[2::2], strict=True):
            self.put(contig, donor, "GT" if strand == "+" else "CT")
            self.put(contig, acceptor - 2, "AG" if strand == "+" else "AC")

    def add(self, name, contig, bounds, strand="+"):
        self.splice(contig, bounds, strand)
        self.transcripts[name] = contig, bounds, strand

    def bases(self, contig, bounds, strand="+"):
        blocks = zip(bounds[::2], bounds[1::2], strict=True)
        joined = "".join("".join(self.contigs[contig][start:end]) for start, end in blocks)
        return joined if strand == "+" else flipped(joined)

    def rna(self, name):
        return self.bases(*self.transcripts[name])

    def write(self, folder):
        (folder / "genome.fa").write_text(
            "".join(f">{name}\n{''.join(bases)}\n" for name, bases in self.contigs.items())
        )
        with (folder / "genes.gtf").open("w") as gtf:
            for name, (contig, bounds, strand) in self.transcripts.items():
                names = f'gene_id "{name.split(".")[0]}"; transcript_id "{name}";'
                for start, end in zip(bounds[::2], bounds[1::2], strict=True):
                    gtf.write(f"{contig}\tdrawn\texon\t{start + 1}\t{end}\t.\t{strand}\t.\t{names}\n")
        return folder / "genome.fa", folder / "genes.gtf"

    def index(self, folder):
        fasta, gtf = self.write(folder)
        build_index(fasta, 1, folder / "index", gtf)
        return Index(folder / "index")
