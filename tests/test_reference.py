import json
from collections import defaultdict

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from drawing import Reference, dna, flipped, lists, random_dna, rows
from isoweave.align.stages import build_index
from isoweave.dna import decode, encode
from isoweave.errors import InputError
from isoweave.ragged import Ragged, frozen
from isoweave.reference.blocks import overlap
from isoweave.reference.genome import pack_genome, spliced
from isoweave.reference.index import Index, write_index
from isoweave.reference.manifest import MANIFEST, check_sources
from isoweave.reference.regions import regions_of
from isoweave.reference.seeds import HIT_SHIFT, MOST_PLACES, SEED_LENGTH, find_hits, is_sparse, sample_words

bounds = st.lists(st.integers(0, 60), min_size=2, max_size=8, unique=True).map(lambda b: sorted(b)[: len(b) // 2 * 2])


def covered(blocks):
    return {base for start, end in zip(blocks[::2], blocks[1::2], strict=True) for base in range(start, end)}


@given(st.lists(dna(1, 30, "ACGTN"), min_size=1, max_size=3), st.booleans(), st.data())
def test_the_axis_reads_both_strands(tmp_path, sequences, minus, data):
    path = tmp_path / "genome"
    contigs = pack_genome(((str(i), encode(bases)) for i, bases in enumerate(sequences)), path, path)
    contig = data.draw(st.integers(0, len(sequences) - 1))
    start = data.draw(st.integers(0, len(sequences[contig]) - 1))
    end = data.draw(st.integers(start + 1, len(sequences[contig]) + 5))
    interval = contigs.stranded(*map(np.array, ([contig], [start], [end], [minus])))
    expected = sequences[contig].ljust(end, "N")[start:end]
    found = decode(spliced(frozen(np.fromfile(path, np.uint8)), frozen(np.concatenate(interval))))
    assert found == (flipped(expected) if minus else expected)
    assert [value[0] for value in contigs.locate(*interval)] == [contig, start, end, minus]


@given(bounds, bounds)
def test_overlap_and_regions(blocks, loci):
    assert overlap(np.array(blocks), np.array(loci)) == len(covered(blocks) & covered(loci))
    shared = [len(covered(blocks) & covered(loci[i : i + 2])) for i in range(0, len(loci), 2)]
    expected = 2 * shared.index(max(shared)) + 1 if any(shared) else sum(edge <= blocks[0] for edge in loci)
    assert regions_of(rows([blocks]), frozen(np.array(loci))).tolist() == [expected]


def seeds_in(bases):
    keys, middles = np.empty((2, len(bases) + 1), np.int64)
    count = sample_words(encode(bases), keys, middles)
    return list(zip(middles[:count].tolist(), keys[:count].tolist(), strict=True))


@given(st.integers(0, 1000), st.integers(0, 199))
def test_seeds_depend_on_their_own_bases_alone(seed, unknown):
    bases = random_dna(200, seed)
    bases = bases[:unknown] + "N" + bases[unknown + 1 :]
    words = {start: bases[start : start + SEED_LENGTH] for start in range(201 - SEED_LENGTH)}
    alone = [
        (start + middle, key) for start, text in words.items() if "N" not in text for middle, key in seeds_in(text)
    ]
    assert seeds_in(bases) == alone
    assert alone


def test_hits_are_the_seeds_of_exons_and_the_sparse_ones_of_introns(tmp_path):
    reference = Reference(chr1=80_000)
    for copy in range(MOST_PLACES + 1):
        reference.put("chr1", 1000 + 300 * copy, random_dna(200, "repeat"))
    exons = [100, 8000, 70_000, 75_000]
    reference.add("a.1", "chr1", exons)
    index = write_index(*reference.write(tmp_path), tmp_path)
    bases, exonic, places = reference.bases("chr1", [100, 75_000]), covered(exons), defaultdict(list)
    for middle, key in seeds_in(bases):
        if 100 + middle in exonic or is_sparse(key):
            places[key].append(index.contigs.starts[0] + 100 + middle)
    expected = [
        (position, middle)
        for middle, key in seeds_in(bases)
        if len(places[key]) <= MOST_PLACES
        for position in places[key]
    ]
    hits = np.empty(len(bases), np.int64)
    hits = hits[: find_hits(encode(bases), index.seeds, np.empty((4, len(bases)), np.int64), hits)]
    assert sorted(zip(hits >> HIT_SHIFT, (hits & (1 << HIT_SHIFT) - 1) >> 1, strict=True)) == sorted(expected)
    assert any(len(positions) > MOST_PLACES for positions in places.values())


def test_models_form_bodies_and_loci(tmp_path):
    reference = Reference(chr1=3000)
    reference.add("a.1", "chr1", [100, 200, 300, 400])
    reference.add("a.2", "chr1", [150, 250, 300, 450])
    reference.add("b.1", "chr1", [420, 600])
    reference.add("a.far", "chr1", [2000, 2100])
    reference.add("c.1", "chr1", [100, 200, 300, 400], "-")
    reference.transcripts["d.touching"] = "chr1", [1000, 1100, 1100, 1200], "+"
    reference.transcripts["e.elsewhere"] = "chrUn", [0, 100], "+"
    index = write_index(*reference.write(tmp_path), tmp_path)
    models, origin = index.models, index.contigs.starts[0]
    assert (models.loci[:6] - origin).tolist() == [100, 600, 1000, 1200, 2000, 2100]
    assert (index.contigs.mirror - models.loci[6:] - origin).tolist() == [400, 100]
    assert index.features.genes["gene_id"][models.body_gene].to_list() == ["a", "b", "d", "a", "c"]
    merged = lists(Ragged(models.body_exons - origin, models.body_exon_offsets))
    assert merged[:3] == [[100, 250, 300, 450], [420, 600], [1000, 1200]]
    assert index.features.transcripts.filter(placed=False)["transcript_id"].to_list() == ["e.elsewhere"]


@pytest.mark.parametrize(
    ("contig", "end", "message"), [("NC_1", 200, "such as 'NC_1'.*'chr1'"), ("chr1", 1001, "line 1.*1000")]
)
def test_an_annotation_of_another_genome_is_refused(tmp_path, contig, end, message):
    reference = Reference(chr1=1000)
    reference.transcripts["a.1"] = contig, [100, end], "+"
    with pytest.raises(InputError, match=message):
        reference.index(tmp_path)
    assert not any((tmp_path / "index").iterdir())


def test_an_index_knows_its_sources_and_format(tmp_path):
    reference = Reference(chr1=1000)
    reference.add("a.1", "chr1", [100, 500])
    folder = reference.index(tmp_path).folder
    fasta, gtf = tmp_path / "genome.fa", tmp_path / "genes.gtf"
    check_sources(folder, fasta, gtf)
    gtf.write_text(gtf.read_text().replace("500", "501"))
    with pytest.raises(InputError, match="not the file"):
        check_sources(folder, fasta, gtf)
    with pytest.raises(InputError, match="not an isoweave index"):
        build_index(fasta, 1, tmp_path, gtf)
    (folder / MANIFEST).write_text(json.dumps({"format": 99}))
    with pytest.raises(InputError, match="newer"):
        Index(folder)


def test_an_index_keeps_biotypes_and_coding_sequences(tmp_path):
    reference = Reference(chr1=1000)
    reference.add("a.1", "chr1", [100, 500], "-")
    fasta, gtf = reference.write(tmp_path)
    names = 'gene_id "a"; transcript_id "a.1"; gene_type "protein_coding";'
    gtf.write_text(gtf.read_text() + f"chr1\t.\tCDS\t201\t400\t.\t-\t2\t{names}\n")
    index = write_index(fasta, gtf, tmp_path)
    (genes, transcripts), start = index.features, index.contigs.mirror - index.contigs.starts[0] - 400
    assert genes.rows() == [("a", "a", "protein_coding")]
    assert transcripts["coding_start", "coding_end", "phase"].rows() == [(start, start + 200, 2)]
