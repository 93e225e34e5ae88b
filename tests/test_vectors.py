"""Each vector instruction against numpy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from isoweave.jit import inner, kernel
from isoweave.vectors import COMPARED, LANES, add, equal_run, larger, load, repeated, running_largest, store, subtract

VECTORS = st.lists(st.integers(-(2**29), 2**29), min_size=LANES, max_size=LANES)


@inner
def run_from(one, place, other, other_place):
    return equal_run(one, place, other, other_place)


@kernel
def each_operation(scores, score):
    """The vectors start at odd places, as nothing has to be aligned."""
    one, other, results = load(scores, 1), load(scores, 1 + LANES), np.zeros(1 + 5 * LANES, np.int32)
    for number, vector in enumerate(
        (add(one, other), subtract(one, other), larger(one, other), running_largest(one, other), repeated(score))
    ):
        store(results, 1 + number * LANES, vector)
    return results


@given(st.binary(min_size=COMPARED, max_size=COMPARED), st.sets(st.integers(0, COMPARED - 1)), st.integers(0, 9))
def test_a_run_ends_at_the_first_difference(text, differences, place):
    changed = bytes(byte ^ 128 * (at in differences) for at, byte in enumerate(text))
    one, other = (np.frombuffer(own, np.uint8) for own in (bytes(place) + text, b"abc" + changed))
    assert run_from(one, place, other, 3) == min(differences, default=COMPARED)


@given(VECTORS, VECTORS, st.integers(-99, 99))
def test_operations_on_scores(one, other, score):
    running = np.maximum.accumulate([one[-1], *other])[1:]
    expected = [[0], np.add(one, other), np.subtract(one, other), np.maximum(one, other), running, [score] * LANES]
    found = each_operation(np.array([0, *one, *other], np.int32), np.int32(score))
    assert found.tolist() == np.concatenate(expected).tolist()
