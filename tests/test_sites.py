"""Meta splice sites, from molecules drawn as text: `=` is exon and `-` intron, 50 bases each; `A` is a poly(A) site."""

import re

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import rows
from isoweave.splicing.events import find_events
from isoweave.splicing.sites import MARGIN, at_poly_a_site, find_meta_sites, keys_of, reach_of, read_sites


def bounds_of(drawing):
    return [50 * edge for exon in re.finditer("=+", drawing) for edge in exon.span()]


def meta_sites(*drawings, molecules=None):
    """Each one's events, and what each drawing says of it."""
    blocks, molecules = rows(list(map(bounds_of, drawings))), np.array(molecules or [20] * len(drawings))
    keys, reach = keys_of(blocks), reach_of(blocks, np.array([own.endswith("A") for own in drawings]))
    found = find_meta_sites(keys, *reach, molecules)
    return [(find_events(site, blocks, keys, molecules), "".join("?10"[own] for own in site.says)) for site in found]


@pytest.mark.parametrize(
    ("including", "excluding", "event"),
    [
        ("==--==--==", "==------==", "cassette_exon"),
        ("==--==--==--==", "==----------==", "cassette_exon"),
        ("==--==------==", "==------==--==", "mutually_exclusive_exons"),
        ("==----==", "====--==", "alternative_donor"),
        ("==--====", "==----==", "alternative_acceptor"),
        ("==--==", "======", "retained_intron"),
        ("    ==--==", "==------==", "alternative_first_exon"),
        ("==--==A", "==------==", "alternative_last_exon"),
        ("==--==--==", "==--====A", "alternative_last_exon"),
        ("==--==--==", "==--==A", "alternative_last_exon"),
        ("==--==--==--====", "==------==----==", "cassette_exon,alternative_acceptor"),
    ],
)
def test_events(including, excluding, event):
    ((found, says),) = meta_sites(including, excluding)
    assert found == event
    assert sorted(says) == ["0", "1"]


def test_truncation_is_not_splicing():
    assert meta_sites("==--==--==--==A", "    ==--==--==A", "         =--==A", "==--==--=", "==--=") == []


def test_a_truncated_molecule_counts_where_it_shows_something():
    drawings = "==--==--==", "==------==", "     =--==", "==--=", "        ==", "=="
    assert meta_sites(*drawings, molecules=[50, 50, 5, 5, 50, 50]) == [("cassette_exon", "1011??")]


def test_independent_exons_stay_apart_however_rarely_they_are_skipped():
    drawings = "==--==--==--==--==", "==------==--==--==", "==--==--==------=="
    assert meta_sites(*drawings, molecules=[1000, 8, 8]) == [("cassette_exon", "101"), ("cassette_exon", "110")]


def test_only_a_pile_of_tails_is_a_poly_a_site():
    ends = np.array([1000, 1003, 1005, 1010, 1020, 1004, 500, 1004])
    found = at_poly_a_site(np.array([0] * 7 + [1]), ends, np.arange(8) != 5)
    assert found.tolist() == [True] * 5 + [False] * 3


molecules = st.lists(st.integers(0, 30), min_size=2, max_size=8, unique=True).map(
    lambda bounds: [10 * bound for bound in sorted(bounds)[: len(bounds) // 2 * 2]]
)


@given(st.lists(st.tuples(molecules, st.booleans()), min_size=1, max_size=5))
def test_what_molecules_say_of_sites(drawn):
    def says(bounds, finished, position, acceptor):
        if position in bounds[1 + acceptor : -1 : 2]:
            return 1
        after = position >= bounds[0] + MARGIN or position >= bounds[1]
        return -(after and (finished or position <= bounds[-1] - MARGIN or position <= bounds[-2]))

    blocks, sites = rows([bounds for bounds, _ in drawn]), np.array([20 * i + j for i in range(31) for j in (0, 1)])
    found = read_sites(sites, keys_of(blocks), *reach_of(blocks, np.array([own for _, own in drawn])))
    assert found.tolist() == [[says(*own, *divmod(key, 2)) for key in sites.tolist()] for own in drawn]
