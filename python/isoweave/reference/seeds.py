"""Where in the annotated loci a short word occurs.

Words are sampled by their hash, so a read and the genome choose the same ones. Exons keep 1 word in 8. Introns, which
are ten times as long and need no junction found, keep a quarter of those: the *sparse* seeds.
"""

from typing import NamedTuple

import numpy as np

from isoweave.dna import N
from isoweave.jit import inner, kernel
from isoweave.ragged import frozen
from isoweave.reference.genome import POSITION_BITS, fetch
from isoweave.vectors import prefetch

SEED_LENGTH = 17
MOST_PLACES = 16  # a word that occurs more often is a repeat, and is left out
_HASH_BITS = 2 * SEED_LENGTH
_SPARE_BITS = 64 - _HASH_BITS
_FACTOR = (0x278DDE6E5 << _SPARE_BITS) - (1 << 64)  # odd, so that no two words share a hash; as a signed number
_DENSE = 1 << _HASH_BITS - 3  # hashes below this are seeds
_KEY_BITS = _HASH_BITS - 3
_CHECK_BITS = 63 - POSITION_BITS
_PIECE = 1 << 16


class Seeds(NamedTuple):
    buckets: np.ndarray  # offsets into the entries, by a hash's high bits
    entries: np.ndarray  # the hash's low bits << POSITION_BITS | the position of the word's middle


@inner
def is_sparse(key: int) -> bool:
    return key >> 12 & 3 == 0


@inner
def _has_unknown(codes: np.ndarray) -> bool:
    bits = 0
    for i in range(len(codes)):
        bits |= codes[i]
    return bits >= N


@inner
def sample_words(codes: np.ndarray, keys: np.ndarray, middles: np.ndarray) -> int:
    """Write the hash and the middle of each seed in a sequence, and return their number."""
    word = sampled = count = 0
    for i in range(len(codes)):  # so few instructions, and no branch, since every base of every read passes here
        word = 4 * word + (codes[i] & 3)
        keys[np.uint64(sampled)] = both = (word + 1) * _FACTOR + i  # the hash in the high bits, above the place
        sampled += 0 <= both < _DENSE << _SPARE_BITS
    clean = not _has_unknown(codes)
    for i in range(sampled):
        end = keys[i] % (1 << _SPARE_BITS) + 1
        if end >= SEED_LENGTH and (clean or not _has_unknown(codes[end - SEED_LENGTH : end])):
            keys[np.uint64(count)], middles[np.uint64(count)] = keys[i] >> _SPARE_BITS, end - 1 - SEED_LENGTH // 2
            count += 1
    return count


@inner
def _shift(buckets: np.ndarray) -> int:
    shift = _KEY_BITS
    while 1 << _KEY_BITS - shift < len(buckets) - 1:
        shift -= 1
    return shift


@kernel
def _scan(genome: np.ndarray, loci: np.ndarray, exons: np.ndarray, slots: np.ndarray, entries: np.ndarray) -> None:
    """Advance the slot of each seed's bucket. Given room for entries, write the seed there first."""
    codes = np.empty(_PIECE + SEED_LENGTH - 1, np.uint8)
    keys, middles = np.empty(len(codes), np.int64), np.empty(len(codes), np.int64)
    shift, edge = _shift(slots), 0
    for locus in range(0, len(loci), 2):
        for start in range(loci[locus], loci[locus + 1], _PIECE):
            piece = codes[: loci[locus + 1] - start]
            fetch(genome, start, piece)
            for i in range(sample_words(piece, keys, middles)):
                position = start + middles[i]
                while exons[edge] <= position:
                    edge += 1
                if edge % 2 or is_sparse(keys[i]):
                    bucket = keys[i] >> shift
                    if len(entries):
                        entries[slots[bucket]] = (keys[i] & (1 << _CHECK_BITS) - 1) << POSITION_BITS | position
                    slots[bucket] += 1


@kernel
def _drop_repeats(buckets: np.ndarray, entries: np.ndarray) -> int:
    kept = first = 0
    for bucket in range(len(buckets) - 1):
        row = entries[first : buckets[bucket + 1]]
        if len(row) > MOST_PLACES:
            row.sort()
        run = 0
        for i in range(1, len(row) + 1):
            if i == len(row) or row[i] >> POSITION_BITS != row[run] >> POSITION_BITS:
                if i - run <= MOST_PLACES:
                    for entry in row[run:i]:
                        entries[kept] = entry
                        kept += 1
                run = i
        first, buckets[bucket + 1] = buckets[bucket + 1], kept
    return kept


def build_seeds(genome: np.ndarray, exons: np.ndarray, loci: np.ndarray | None = None) -> Seeds:
    """`exons` are bounds in any order. Without `loci` there are no introns."""
    starts, ends = np.sort(exons[::2]), np.sort(exons[1::2])
    apart = np.append(starts, np.inf) > np.append(-np.inf, ends)
    exons = np.column_stack([starts[apart[:-1]], ends[apart[1:]]]).ravel()
    loci = frozen(exons) if loci is None else loci
    expected = np.diff(exons)[::2].sum() / 8 + np.diff(loci)[::2].sum() / 32
    slots = np.zeros((1 << int(np.clip(np.log2(expected + 1), 8, 26))) + 1, np.uint32)
    _scan(genome, loci, exons, slots, np.empty(0, np.int64))
    buckets = np.append(np.uint32(0), np.cumsum(slots[:-1], dtype=np.uint32))
    entries = np.empty(buckets[-1], np.int64)
    _scan(genome, loci, exons, buckets.copy(), entries)
    return Seeds(buckets, entries[: _drop_repeats(buckets, entries)])


HIT_SHIFT = 21  # a hit is position << HIT_SHIFT | place in the read << 1 | whether the seed is sparse


@inner
def find_hits(codes: np.ndarray, seeds: Seeds, scratch: np.ndarray, hits: np.ndarray) -> int:
    """Write a read's hits in the order of the read, as many as fit, and return their number."""
    keys, middles, firsts, lasts = scratch[0], scratch[1], scratch[2], scratch[3]
    count, shift, found = sample_words(codes, keys, middles), _shift(seeds.buckets), 0
    for i in range(count):  # in loops of their own, the cache misses overlap
        prefetch(seeds.buckets, keys[i] >> shift)
    for i in range(count):
        bucket = keys[i] >> shift
        firsts[i], lasts[i] = seeds.buckets[np.uint64(bucket)], seeds.buckets[np.uint64(bucket + 1)]
        prefetch(seeds.entries, firsts[i])
        prefetch(seeds.entries, lasts[i] - 1)
    for i in range(count):
        check, label = keys[i] & (1 << _CHECK_BITS) - 1, middles[i] << 1 | is_sparse(keys[i])
        for slot in range(firsts[i], lasts[i]):
            entry = seeds.entries[np.uint64(slot)]
            if found == len(hits):
                return found
            hits[np.uint64(found)] = (entry & (1 << POSITION_BITS) - 1) << HIT_SHIFT | label
            found += entry >> POSITION_BITS == check
    return found
