import itertools

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from drawing import dna, edit_table, lists, misread, random_dna, rows
from isoweave.align.arms import lay_path
from isoweave.align.cigar import DELETION, EDIT_COST, INSERTION, as_text, blocks_of, parse, splice
from isoweave.align.wavefront import READ_STOP, TEMPLATE_STOP, WAVE_COLUMNS, extend, trace
from isoweave.dna import encode
from isoweave.ragged import Ragged
from isoweave.vectors import COMPARED

sizes = st.lists(st.integers(1, 12), min_size=1, max_size=9).map(lambda sizes: sizes[: (len(sizes) - 1) // 2 * 2 + 1])


def as_cigar(columns):
    return "".join(f"{len(list(run))}{kind}" for kind, run in itertools.groupby(columns))


def positions_of(bounds):
    return [base for start, end in zip(bounds[::2], bounds[1::2], strict=True) for base in range(start, end)]


@given(st.integers(0, 10_000), st.sampled_from([0, 0.05, 0.15]), dna(0, 12))
def test_extension_finds_the_best_scoring_start(seed, rate, junk):
    template = random_dna(90, seed)
    read = misread(template[:70], rate, seed).upper() + junk
    waves = np.empty((100, WAVE_COLUMNS), np.int32)
    stopped = (read, READ_STOP), (template, TEMPLATE_STOP)
    codes = (np.append(encode(text), np.full(COMPARED, stop, np.uint8))[: len(text) + 1] for text, stop in stopped)
    bases, used, count = extend(*codes, waves)
    table = edit_table(read, template)
    assert bases - EDIT_COST * count == max(i - EDIT_COST * min(row) for i, row in enumerate(table))
    assert count == table[bases][used]

    edits, rebuilt = np.empty((count, 3), np.int64), list(template[:used])
    trace(waves, count, used - bases, len(read), len(template), edits)
    for kind, in_read, in_template in edits[::-1]:
        rebuilt[in_template : in_template + (kind != INSERTION)] = "" if kind == DELETION else read[in_read]
    assert "".join(rebuilt) == read[:bases]


@given(sizes, st.data())
def test_splicing_puts_introns_between_blocks(sizes, data):
    bounds = np.cumsum([100, *sizes])
    plain, full, last = "SS", "SS", bounds[0] - 1
    for position in positions_of(bounds):
        step = data.draw(st.sampled_from(["M", "M", "D", "MI"]))
        plain, full, last = plain + step, full + "N" * (position - last - 1) + step, position
    cigar = np.empty(200, np.int32)
    cigar = cigar[: splice(parse(as_cigar(plain)), bounds, cigar)]
    cigars = Ragged.from_arrow(rows([cigar, cigar], np.int32).to_list())
    assert as_text(cigars, np.array([False, True])).to_text().to_pylist() == [as_cigar(full), as_cigar(full[::-1])]
    assert lists(blocks_of(np.array([100, 100]), cigars)) == [bounds.tolist()] * 2


@given(sizes, st.integers(90, 200), st.integers(1, 60), st.sampled_from([0, 1000]))
def test_a_path_skips_the_introns_beyond_its_pivot(sizes, pivot, reach, mirror):
    exons = np.cumsum([100, *sizes])
    own, pivot = (mirror - exons[::-1], mirror - pivot) if mirror else (exons, pivot)
    skipped = {
        base for start, end in zip(own[1:-1:2], own[2::2], strict=True) if start > pivot for base in range(start, end)
    }
    path = np.empty(200, np.int64)
    path = path[: lay_path(exons, pivot, mirror, reach, path)]
    assert positions_of(path) == [base for base in range(pivot, pivot + 300) if base not in skipped][:reach]
