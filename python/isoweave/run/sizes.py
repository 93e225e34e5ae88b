"""How the work is divided, in both front ends. No result depends on it."""

MOST_BAM_PIECES = 128
MOST_THREADS = 6  # of one task: as many as one thread can feed
SHARDS_PER_BLOCK = 16


def chunk_mb(file_bytes: int) -> float:
    """Of FASTQ text. A large sample has larger chunks, since every shard reads from each."""
    return min(max(48.0, file_bytes // 128_000_000), 256.0)
