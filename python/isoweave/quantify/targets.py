"""One numbering for all that a read can be of: the transcripts, and then for each gene one of every other `Kind`."""

import numpy as np

from isoweave.quantify.matching import Kind
from isoweave.reference.models import Features


def number_targets(kind: np.ndarray, gene: np.ndarray, transcript: np.ndarray, features: Features) -> np.ndarray:
    others = len(features.transcripts) + (kind.astype(np.int64) - 1) * len(features.genes) + gene
    return np.where(kind == Kind.ISOFORM, transcript, others)


def count_targets(features: Features) -> int:
    return len(features.transcripts) + (len(Kind) - 1) * len(features.genes)


def describe_targets(targets: np.ndarray, features: Features) -> tuple[np.ndarray, np.ndarray]:
    """The kind and the gene of each."""
    kind, gene = np.divmod(targets - len(features.transcripts), len(features.genes))
    isoform = targets < len(features.transcripts)
    gene[isoform] = features.transcripts["gene"].to_numpy()[targets[isoform]]
    return np.where(isoform, Kind.ISOFORM, kind + 1), gene
