"""Other tools on a simulated 10x 3' library, with the settings that their manuals give for it.

Each function runs one in the library's folder, and returns its costs and scores. They are told the number of cells.
"""

import sys

import numpy as np
import polars as pl

from isoweave.dna import spell
from isoweave.formats.tsv import read_tsv
from isoweave.simulate.scoring import Truth
from measure import QUIET, measure

SPEARFISH = """
import sys, spearfish
reads, bam, threads = sys.argv[1:]
index = spearfish.GenomeIndex.build("genome.fa", annotation="genes.gtf", threads=int(threads))
spearfish.SplicedMapper(index, "ont", threads=int(threads)).map_file(reads, bam=bam)
"""
TAGS_FROM_NAMES = (
    r"""awk '/^@/ { print; next } { split($1, name, /[_#]/); print $0 "\tCB:Z:" name[1] "\tUB:Z:" name[2] }'"""
)
DECOYS = 100_000  # barcodes that stand in for the vendor's list, beside the true ones


def shell(folder, script, *arguments):
    return measure(["bash", "-euo", "pipefail", "-c", script, "bash", *arguments], cwd=folder, **QUIET)


def suffixed(name):
    return (pl.col(name) + "-1").alias("barcode")


def flexiplex(folder, threads):
    truth, run = Truth(folder), f"gzip -dc reads.fastq.gz | flexiplex -d 10x3v3 -p {threads}"
    script = f"""{run} -f 0 -n first
        head -n {len(truth.cells)} first_barcodes_counts.txt > cells.txt
        {run} -k cells.txt -n second > trimmed.fastq"""
    costs = shell(folder, script)
    return costs | truth.barcodes(
        read_tsv(folder / "second_reads_barcodes.txt").select(suffixed("CellBarcode"), read="Read")
    )


def blaze(folder, threads):
    truth = Truth(folder)
    listed = [*read_tsv(folder / "truth" / "molecules.tsv")["barcode"].unique().str.head(16)]
    listed += spell(np.random.default_rng(0).integers(4**16, size=DECOYS), 16).to_pylist()
    (folder / "list.txt").write_text("\n".join(listed) + "\n")
    options = f"--expect-cells {len(truth.cells)} --full-bc-whitelist list.txt --threads {threads} -o blaze.fastq"
    costs = shell(folder, f"blaze {options} reads.fastq.gz")
    names = pl.read_csv(folder / "blaze.fastq", has_header=False, separator="\0", quote_char=None).to_series()[::4]
    found = names.str.extract_groups(r"@(?<barcode>\w+)_\w+#(?<read>\w+)_").struct.unnest()
    return costs | truth.barcodes(found.select("read", suffixed("barcode")))


def spearfish_alone(folder, threads):
    return measure([sys.executable, "-c", SPEARFISH, "reads.fastq.gz", "raw.bam", threads], cwd=folder, **QUIET)


def minimap2(folder, threads):
    return shell(folder, f"minimap2 -ax splice -t {threads} genome.fa reads.fastq.gz > minimap2.sam")


def spearfish_sorted(folder, threads):
    script = f""" "$1" -c "$2" trimmed.fastq trimmed.bam {threads}
        samtools view -h trimmed.bam | {TAGS_FROM_NAMES} | samtools sort -@ {threads} -l 1 -o sorted.bam
        samtools index sorted.bam"""
    return shell(folder, script, sys.executable, SPEARFISH)


def isoquant(folder, threads):
    """It counts against the annotation and against its own models. The better of the two is scored."""
    script = f"""isoquant --reference genome.fa --genedb genes.gtf --bam sorted.bam --data_type nanopore -t {threads} \
        --mode tenX_v3 --barcoded_bam --split_molecules false --analysis quant td --large_output none \
        --transcript_quantification with_ambiguous --gene_quantification with_ambiguous -o isoquant -p s"""
    costs, truth, out = shell(folder, script), Truth(folder), folder / "isoquant" / "s"

    def counts(name, key):
        table = read_tsv(out / f"s.{name}_grouped_barcode_counts.linear.tsv")
        return table.select(pl.nth(0).alias(key), suffixed(table.columns[1]), count=pl.nth(2).cast(float))

    new = truth.new_isoforms(out / "s.transcript_models.gtf")
    both = [
        truth.counts(counts(f"{own}gene", "gene_id"), counts(f"{own}transcript", "transcript_id"))
        for own in ("", "discovered_")
    ]
    return costs | new | {name: min(own[name] for own in both) for name in both[0]}


def isoforge(folder, threads):
    options = f"--genome genome.fa --annotation genes.gtf --threads {threads} --no_polya_filter --o isoforge/s"
    costs, truth = shell(folder, f"isoforge annotate --bam sorted.bam {options}"), Truth(folder)
    return costs | truth.new_isoforms(folder / "isoforge" / "s_isoforge.gtf")


# The row of the table, the function, and the programs that it and the steps before it need.
_ALIGNED = "flexiplex", "samtools"
PEERS = (
    ("spearfish alone, on the raw reads", spearfish_alone, ()),
    ("minimap2 alone, on the raw reads", minimap2, ("minimap2",)),
    ("BLAZE", blaze, ("blaze",)),
    ("1. flexiplex, two passes", flexiplex, ("flexiplex",)),
    ("2. spearfish on its reads, and sorting", spearfish_sorted, _ALIGNED),
    ("3. IsoQuant on that", isoquant, (*_ALIGNED, "isoquant")),
    ("IsoForge on that; no cells or UMIs", isoforge, (*_ALIGNED, "isoforge")),
)
CHAIN = flexiplex, spearfish_sorted, isoquant
