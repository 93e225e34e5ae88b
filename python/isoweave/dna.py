"""How bases are held.

A *code* is 0-3 for A, C, G, T, and 4 for anything else; the complement of a base is `code ^ 3`.
A *call* is one byte for a sequenced base: `quality << 2 | code`, with quality 1-63. Quality 0 stands for N.
A *word* is a barcode, UMI or seed as an integer, two bits a base, with the first base highest.
"""

import numpy as np
import pyarrow as pa

from isoweave.jit import inner, kernel
from isoweave.ragged import Ragged

N = 4
LETTERS = np.frombuffer(b"ACGTN", np.uint8)
CODES = np.full(256, N, np.uint8)
CODES[list(b"ACGTUacgtu")] = [0, 1, 2, 3, 3] * 2
ERROR_CHANCE = 10 ** (-np.arange(64) / 10)
CALL_LETTERS = np.where(np.arange(256) < 4, ord("N"), LETTERS[np.arange(256) & 3]).astype(np.uint8)


def encode(text: str) -> np.ndarray:
    return np.frombuffer(bytearray(text, "utf-8").translate(CODES.data), np.uint8)


def decode(codes: np.ndarray) -> str:
    return LETTERS[codes].tobytes().decode()


def reverse_complement(codes: np.ndarray) -> np.ndarray:
    return np.where(codes == N, N, codes ^ 3)[::-1].astype(np.uint8)


def to_words(codes: np.ndarray) -> np.ndarray:
    """A word for each row of codes or calls."""
    words = np.zeros(len(codes), np.int64)
    for bases in codes.T:
        words = words << 2 | bases & 3
    return words


def reverse_words(words: np.ndarray, length: int) -> np.ndarray:
    """Their reverse complements."""
    result = np.zeros(len(words), np.int64)
    for position in range(length):
        result = result << 2 | words >> 2 * position & 3 ^ 3
    return result


def spell(words: np.ndarray, length: int, suffix: str = "") -> pa.Array:
    """Words as text. Negative ones become null, as do those of no length."""
    words = words if length else np.full(len(words), -1)
    letters = np.empty((len(words), length + len(suffix)), np.uint8)
    for position in range(length):
        letters[:, position] = LETTERS[words >> 2 * (length - 1 - position) & 3]
    letters[:, length:] = list(suffix.encode())
    text = Ragged.from_rows(letters).to_text()
    return text.take(pa.array(np.arange(len(words)), mask=words < 0)) if (words < 0).any() else text


@inner
def base_of(word: int, length: int, position: int) -> int:
    return word >> 2 * (length - 1 - position) & 3


@inner
def without_base(word: int, length: int, position: int) -> int:
    shift = 2 * (length - 1 - position)
    return (word >> shift + 2) << shift | word & (1 << shift) - 1


@inner
def scramble(value: int) -> int:
    """A fixed hash to 63 bits (splitmix64's finaliser), for choices that depend on content alone."""
    mixed = np.uint64(value) + np.uint64(0x9E3779B97F4A7C15)
    mixed = (mixed ^ mixed >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    mixed = (mixed ^ mixed >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return np.int64((mixed ^ mixed >> np.uint64(31)) >> np.uint64(1))  # type: ignore[return-value]


@kernel
def scramble_all(values: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(values), np.int64)
    for i in range(len(values)):
        hashes[i] = scramble(values[i])
    return hashes


@inner
def myers_step(plus: int, minus: int, matches: int, top: int, ones: int = 1) -> tuple[int, int, int]:
    """One text base of Myers' bit-parallel search, for a pattern that may start anywhere in the text.

    `matches` has a bit for each pattern position that holds this base, and `top` is the last position. Start from
    plus = -1, minus = 0 and a distance of the pattern's length; the third result is the change in that distance.
    Where a word holds several patterns, `ones` has the first bit of each.
    """
    vertical = matches | minus
    horizontal = ((matches & plus) + plus ^ plus) | matches
    rises = minus | ~(horizontal | plus)
    falls = plus & horizontal
    change = (rises >> top & ones) - (falls >> top & ones)
    rises <<= 1
    return falls << 1 | ~(vertical | rises), rises & vertical, change


@inner
def fill_masks(calls: np.ndarray, masks: np.ndarray) -> None:
    """The `matches` of `myers_step` for each of the four bases."""
    masks[:] = 0
    for position in range(len(calls)):
        masks[calls[position] & 3] |= 1 << position


@inner
def word_distance(word: int, length: int, text: np.ndarray, masks: np.ndarray) -> int:
    """The fewest edits with which a word lies anywhere in a text."""
    masks[:] = 0
    for position in range(length):
        masks[base_of(word, length, position)] |= 1 << position
    plus, minus, distance, best = -1, 0, length, length
    for position in range(len(text)):
        plus, minus, change = myers_step(plus, minus, masks[text[position] & 3], length - 1)
        distance += change
        best = min(best, distance)
    return best


@inner
def follow_poly(read: np.ndarray, forward: bool, start: int, base: int) -> int:
    """Where a run of one base ends, given that one in five of its calls may be wrong."""
    score, best, end = 0, 0, start
    for position in range(max(0, start), len(read)):
        call = read[position] if forward else read[len(read) - 1 - position] ^ 3
        score += 1 if call & 3 == base else -4
        if score > best:
            best, end = score, position + 1
        elif score < best - 12:
            break
    return end
