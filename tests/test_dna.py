import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from drawing import calls, dna, edit_table, flipped, word
from isoweave.dna import (
    base_of,
    decode,
    encode,
    follow_poly,
    reverse_complement,
    scramble_all,
    spell,
    to_words,
    without_base,
    word_distance,
)


@given(dna(2, 31), st.data())
def test_words_are_their_text(bases, data):
    position = data.draw(st.integers(0, len(bases) - 1))
    words = to_words(encode(bases)[None])
    assert words.tolist() == [word(bases)]
    assert spell(np.append(words, -1), len(bases), "-1").to_pylist() == [bases + "-1", None]
    assert "ACGT"[base_of(words[0], len(bases), position)] == bases[position]
    assert without_base(words[0], len(bases), position) == word(bases[:position] + bases[position + 1 :])


@given(dna(0, 30, "ACGTN"))
def test_reverse_complement(bases):
    assert decode(reverse_complement(encode(bases))) == flipped(bases)


@given(dna(1, 31), dna(0, 40))
def test_word_distance_is_the_edit_distance(pattern, text):
    found = word_distance(word(pattern), len(pattern), calls(text), np.empty(4, np.int64))
    assert found == min(edit_table(pattern, text, anywhere=True)[-1])


@given(st.integers(0, 2**63 - 1))
def test_scramble_is_splitmix64(value):
    mixed = (value + 0x9E3779B97F4A7C15) % 2**64
    mixed = (mixed ^ mixed >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    mixed = (mixed ^ mixed >> 27) * 0x94D049BB133111EB % 2**64
    assert scramble_all(np.array([value])).tolist() == [(mixed ^ mixed >> 31) >> 1]


@given(dna(0, 50, "AAAAAAAC"))
def test_a_run_ends_at_its_best_score(bases):
    scores = [0]
    for base in bases:
        scores.append(scores[-1] + (1 if base == "A" else -4))
        if scores[-1] < max(scores) - 12:
            break
    assert follow_poly(calls(bases), True, 0, 0) == scores.index(max(scores))
    assert follow_poly(calls(flipped(bases)), False, 0, 0) == scores.index(max(scores))
