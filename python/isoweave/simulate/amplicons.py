"""From a cDNA to the strand that enters a pore."""

import numpy as np

from isoweave.demux.layout import Adapter, Barcode, Layout, Part, Poly, SampleIndex, Spacer, Umi
from isoweave.dna import encode, reverse_complement

_FILLER = encode("CAGCGAC")  # for spacers and the one sample index


def _spell(parts: tuple[Part, ...], barcode: np.ndarray, umi: np.ndarray, tail: int) -> list[np.ndarray]:
    pieces = []
    for part in parts:
        match part:
            case Adapter():
                piece = encode(part.adapter)
            case Barcode():
                piece, barcode = np.split(barcode, [part.barcode])
            case Umi():
                piece, umi = np.split(umi, [part.umi])
            case SampleIndex():
                piece = np.resize(_FILLER, part.sample_index)
            case Spacer():
                piece = np.resize(_FILLER, part.spacer[0])
            case Poly():
                piece = encode(part.poly * tail)
        pieces.append(piece)
    return pieces


def amplicon(layout: Layout, barcode: np.ndarray, umi: np.ndarray, cdna: np.ndarray, tail: int = 28) -> np.ndarray:
    """`cdna` is in the RNA's sense, and `tail` is the length of the poly(A) run."""
    insert = cdna if layout.sense else reverse_complement(cdna)
    return np.concatenate([*_spell(layout.head, barcode, umi, tail), insert, *_spell(layout.tail, barcode, umi, tail)])


def without_barcode(layout: Layout, cdna: np.ndarray) -> np.ndarray:
    """The artefact with the tail's primer at both ends (TSO-TSO)."""
    primer = np.concatenate(_spell(layout.tail, cdna[:0], cdna[:0], 28))
    return np.concatenate([reverse_complement(primer), cdna, primer])


def either_strand(codes: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return codes if rng.random() < 0.5 else reverse_complement(codes)
