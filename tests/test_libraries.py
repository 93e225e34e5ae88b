"""Layouts, arrays and sample indexes: telling them from the reads, and cutting reads by them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import calls, dna, edit_table, flipped, misread, random_dna, reads_of, word
from isoweave.demux.arrays import check_order, nearest_adapter, tally_arrays
from isoweave.demux.detect import detect_array, detect_layout, segmented_by, tagged_layout
from isoweave.demux.indexes import nearest_index
from isoweave.demux.layout import array_adapters, arrays, parse_kit, preset, presets
from isoweave.demux.segment import segment_reads
from isoweave.dna import decode, encode, fill_masks
from isoweave.errors import InputError
from isoweave.fates import PENDING, Fate
from isoweave.simulate.amplicons import amplicon
from test_segments import CDNA, JUNK, READ_1, TSO, UMI_LENGTHS, as_table, molecule

AUTO = parse_kit("auto")
WITH_ADAPTERS = [layout.name for layout in presets() if not layout.bare]
CUSTOM = f"""
cdna = "antisense"
head = [
    {{ adapter = "{READ_1.lower()}" }}, {{ barcode = 7 }}, {{ spacer = [1, 4] }}, {{ adapter = "GAGTGATTGCTTGTGACG" }},
    {{ barcode = 8 }}, {{ umi = 8 }}, {{ poly = "T" }},
]
tail = [{{ adapter = "{flipped(TSO)}" }}]
"""


def read_of(layout, number):
    tags = (encode(random_dna(length, (number, length))) for length in (layout.barcode_length, layout.umi_length))
    return decode(amplicon(layout, *tags, encode("CGC" + random_dna(200, number) + "CGC")))


def noisy(reads):
    return as_table(*(misread(flipped(bases) if i % 2 else bases, 0.04, i) for i, bases in enumerate(reads)))


def library(kit):
    return [molecule(kit, random_dna(200, i), random_dna(16, -i), random_dna(12, 1000 + i)) for i in range(1, 100)]


@pytest.mark.parametrize("kit", WITH_ADAPTERS)
def test_every_preset_is_detected_and_read(kit):
    layout = preset(kit)
    assert detect_layout(noisy(JUNK + read_of(layout, i) for i in range(60)), AUTO, "reads").name == kit
    (found,) = segment_reads(as_table(flipped(JUNK + read_of(layout, 1))), layout).to_pylist()
    assert decode(np.frombuffer(found["calls"], np.uint8) & 3) == "CGC" + random_dna(200, 1) + "CGC"
    assert decode(np.frombuffer(found["umi"], np.uint8) & 3) == random_dna(layout.umi_length, (1, layout.umi_length))
    if layout.barcode_length:
        assert found["clean_barcode"] == word(random_dna(layout.barcode_length, (1, layout.barcode_length)))


@pytest.mark.parametrize("kit", UMI_LENGTHS)
def test_10x_kits_as_the_vendor_draws_them(kit):
    assert detect_layout(noisy(library(kit)), AUTO, "reads").name == kit


def test_a_kit_that_the_reads_contradict_is_refused():
    assert detect_layout(noisy(library("10x-3p-v3")), parse_kit("Visium"), "reads").name == "visium"
    for kit in "10x-5p-v2", "trimmed-cdna":
        with pytest.raises(InputError, match=rf"given as {kit}.*look like 10x-3p-v3"):
            detect_layout(noisy(library("10x-3p-v3")), parse_kit(kit), "reads")


@pytest.mark.parametrize("kit", ["10x-3p-v3", "10x-5p-v2"])
@pytest.mark.parametrize("asked", ["auto", None])
def test_a_single_cell_library_without_its_adapters_is_refused(kit, asked):
    with pytest.raises(InputError, match="trimming off"):
        detect_layout(noisy(bases[len(READ_1) : -25] for bases in library(kit)), parse_kit(asked or kit), "reads")


def test_reads_with_no_adapters_are_bulk():
    rnas = [random_dna(300, i) + "A" * 15 for i in range(80)]
    assert detect_layout(noisy(rnas), AUTO, "reads").name == "trimmed-cdna"
    assert detect_layout(as_table(*(misread(bases, 0.07, bases) for bases in rnas)), AUTO, "reads").name == "direct-rna"


@pytest.mark.parametrize("spacer", ["C", "CA", "CATC"])
def test_a_users_layout_with_two_barcodes_and_a_spacer(tmp_path, spacer):
    (tmp_path / "mine.toml").write_text(CUSTOM)
    layout = parse_kit(str(tmp_path / "mine.toml")).layout
    read = READ_1 + "GATTACA" + spacer + "GAGTGATTGCTTGTGACG" + "CCATGGTA" + "ACACGTGC" + "T" * 25 + flipped(TSO + CDNA)
    (found,) = segment_reads(as_table(read), layout).to_pylist()
    assert (layout.name, found["clean_barcode"], found["end"] - found["start"]) == (
        "mine",
        word("GATTACACCATGGTA"),
        len(CDNA),
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("barcode = 7", "barcod = 7", "head part 2"),
        ("GAGTGA", "GAGNGA", "head part 4"),
        ("barcode = 7", "barcode = 30", "4 to 31 bases"),
        ("[1, 4]", "[1, 9]", "vary by 4"),
        (READ_1.lower(), "ACGT", "14 bases or more"),
        ('cdna = "antisense"', "", "cdna"),
        ("head = [", "head = ", "cannot be read"),
    ],
)
def test_a_bad_layout_file_is_explained(tmp_path, old, new, message):
    (tmp_path / "mine.toml").write_text(CUSTOM.replace(old, new))
    with pytest.raises(InputError, match=rf"mine\.toml.*{message}"):
        parse_kit(str(tmp_path / "mine.toml"))


def array_of(order, layout, seed=0):
    adapters = [array_adapters()[name] for name in order]
    return "".join(adapter + "T" + read_of(layout, (seed, i)) for i, adapter in enumerate(adapters[:-1])) + adapters[-1]


@pytest.mark.parametrize("array", ["kinnex8", "kinnex12", "mas10", "mas15", "mas16"])
@pytest.mark.parametrize("kit", ["10x-3p-v3", "iso-seq-v2"])
def test_arrays_are_detected_around_any_layout(array, kit):
    reads = noisy(array_of(arrays()[array], preset(kit), i) for i in range(8))
    layout = detect_layout(reads, AUTO, "reads")
    assert (detect_array(reads, layout, AUTO, "reads"), layout.name) == (array, kit)


def test_an_array_that_the_reads_contradict_is_refused():
    layout = preset("10x-3p-v3")
    assert detect_array(noisy(library("10x-3p-v3")), layout, AUTO, "reads") is None
    for reads, message in (
        (library("10x-3p-v3"), "do not show"),
        ([array_of(arrays()["mas10"], layout)], "look like mas10"),
    ):
        with pytest.raises(InputError, match=message):
            detect_array(noisy(reads), layout, parse_kit("mas16"), "reads")


@pytest.mark.parametrize("strand", [str, flipped])
def test_the_well_ordered_part_of_a_faulty_array_is_kept(strand):
    layout = preset("10x-5p-v2")
    reads = as_table(strand(array_of("ABCFGH", layout)))
    cdnas = check_order(reads, segment_reads(reads, layout), "mas16")
    assert cdnas["fate"].to_pylist() == [PENDING, PENDING, Fate.MISORDERED, PENDING, PENDING]
    adjacency, lengths = tally_arrays(cdnas, "mas16")
    assert np.argwhere(adjacency if strand is str else adjacency.T).tolist() == [[0, 1], [1, 2], [2, 5], [5, 6], [6, 7]]
    assert np.flatnonzero(lengths).tolist() == [5]
    assert (cdnas["element_start"][0].as_py(), cdnas["element_start"][1].as_py() - cdnas["element_end"][0].as_py()) == (
        16,
        16,
    )


@given(dna(0, 15), st.integers(0, 2), st.integers(0, 1000))
def test_the_nearest_adapter_has_the_least_edit_distance(before, which, seed):
    patterns, masks = [array_adapters()[name] for name in "ABQ"], np.empty((3, 4), np.int64)
    for pattern, own in zip(patterns, masks, strict=True):
        fill_masks(calls(pattern), own)
    window = before + misread(patterns[which], 0.15, seed).upper()
    distances = [min(edit_table(pattern, window, anywhere=True)[-1]) for pattern in patterns]
    found, edits, _ = nearest_adapter(calls(window), masks, np.array([16, 16, 14]))
    assert (found, edits) == ((distances.index(min(distances)), min(distances)) if min(distances) <= 3 else (-1, 4))


@given(st.lists(dna(8, 8, "AC"), min_size=1, max_size=4, unique=True), dna(8, 8, "AC"))
def test_a_sample_index_has_to_be_nearest_alone(indexes, seen):
    distances = [min(edit_table(index, seen, anywhere=True)[-1]) for index in indexes]
    alone = min(distances) <= 2 and distances.count(min(distances)) == 1
    found = nearest_index(reads_of(seen), np.array([word(index) for index in indexes]), 8)
    assert found.tolist() == [distances.index(min(distances)) if alone else -1]


def test_names_show_what_other_tools_did():
    def named(name):
        return as_table(CDNA).drop_columns("read").append_column("read", [[name]])

    assert [segmented_by(named(name)) for name in ("m1/7/ccs/0_90", "m1/1000000007001/ccs", "m1/7/ccs")] == [
        "skera",
        "longbow",
        None,
    ]
    reads = named("GATCAGCGTTACGCAC_ACGTACGTAC#id_+")
    (found,) = segment_reads(reads, tagged_layout(reads, "reads")[0]).to_pylist()
    assert (found["clean_barcode"], len(found["umi"])) == (word("GATCAGCGTTACGCAC"), 10)
