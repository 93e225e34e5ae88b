"""Memory and time of the stages that see a whole sample or run, at the size of a flow cell.

A small run's tables are repeated, each copy with cells of its own, and its molecules are dealt out over copies of the
catalogue. The defaults give 100 million reads of 10,000 cells over 200,000 isoforms, and need 30 GB of scratch disk.
"""

import argparse
import asyncio
import shutil
import tempfile
from pathlib import Path

import h5py
import numpy as np
import polars as pl
import pyarrow as pa

from isoweave.design import Design
from isoweave.run.disk import Disk
from isoweave.run.options import Options
from isoweave.run.pipeline import count_samples
from isoweave.run.pool import open_pool
from isoweave.run.sheet import settle
from isoweave.run.sizes import SHARDS_PER_BLOCK
from isoweave.tables import column, files_in, notes, numbered, read_table, with_columns, write_table
from measure import ISOWEAVE, QUIET, costs, measure, show, write_docs

READS, CELLS, SHARDS = 400_000, 40, 2  # of the small run


def small_run(folder):
    measure([*ISOWEAVE, "simulate", "--reads", READS, "--cells", CELLS, "--genes", 1000, "--outdir", folder], **QUIET)
    reference = {"fasta": folder / "genome.fa", "gtf": folder / "genes.gtf"}
    settings = settle(
        Options(reads=folder / "reads.fastq.gz", outdir=folder, shards=SHARDS, bam="none", **reference), Disk()
    )
    (folder / "finished").mkdir()
    with open_pool(settings.cores, lambda *_: None, folder / "finished") as pool:
        asyncio.run(count_samples(settings, folder, pool, print))
    return settings.samples[0]


def widen_catalogue(folder, isoforms):
    """Returns the number of copies, and the genes and transcripts of one."""
    genes, transcripts = (pl.read_parquet(folder / f"{name}.parquet") for name in ("genes", "transcripts"))
    copies = -(-isoforms // len(transcripts))
    pl.concat(genes.with_columns(pl.col("gene_id") + f"_{copy}") for copy in range(copies)).write_parquet(
        folder / "genes.parquet"
    )
    pl.concat(
        transcripts.with_columns(pl.col("transcript_id") + f"_{copy}", pl.col("gene") + copy * len(genes))
        for copy in range(copies)
    ).write_parquet(folder / "transcripts.parquet")
    return copies, len(genes), len(transcripts)


def shifted(table, **steps):
    """Negative numbers stand for none, and stay."""
    columns = {name: column(table, name) for name in steps}
    return with_columns(
        table, **{name: (own + steps[name] * (own >= 0)).astype(own.dtype) for name, own in columns.items()}
    )


def repeat(small, out, copies, catalogue):
    listed, rng, (widths, genes, transcripts) = (
        read_table(small / "droplets.arrow"),
        np.random.default_rng(0),
        catalogue,
    )
    facts, firsts = notes(listed), {}
    for copy in range(copies):
        droplets, cdnas = copy * len(listed), copy * facts["cdnas"]
        for path in files_in(small / "ledgers"):
            name, tally = f"{copy:04}{path.name}", read_table(small / "tallies" / path.name)
            firsts[name] = cdnas + facts["first_cdna"][path.name]
            write_table(out / "ledgers" / name, shifted(read_table(path), droplet=droplets))
            words = column(tally, "barcode") ^ copy * 2654435761 % 4**16
            write_table(out / "tallies" / name, with_columns(tally, barcode=words), **notes(tally))
        for shard in range(SHARDS):
            members, places, options = (
                read_table(numbered(small / own, shard)) for own in ("members", "places", "options")
            )
            number, molecule = copy * SHARDS + shard, column(options, "molecule")
            width, chance = rng.integers(widths, size=len(places))[molecule], rng.random(len(places))[molecule]
            options = shifted(
                options, droplet=droplets, gene=width * genes, transcript=width * transcripts, end=width << 32
            )
            write_table(numbered(out / "options", number), with_columns(options, chance=chance))
            write_table(numbered(out / "places", number), shifted(places, droplet=droplets))
            write_table(numbered(out / "members", number), shifted(members, cdna=cdnas), **notes(members))
    table = with_columns(pa.concat_tables([listed] * copies).combine_chunks(), barcode=np.arange(copies * len(listed)))
    sizes = {name: copies * facts[name] for name in ("reads", "cdnas", "shards")}
    write_table(out / "droplets.arrow", table, **facts | sizes | {"first_cdna": firsts})


def as_samples(folder, sample, count):
    """Copies of the one sample's matrices."""
    names = [f"sample{number}" for number in range(count)]
    for name in names:
        (folder / name).mkdir()
        (folder / name / "isoforms.h5ad").symlink_to(folder / "sample" / "isoforms.h5ad")
        with h5py.File(shutil.copy(folder / "sample" / "genes.h5ad", folder / name), "r+") as file:
            file["uns/isoweave/sample"][()] = name
    design = Design.plan([sample.model_copy(update={"name": name}) for name in names], ())
    (folder / "samples.json").write_text(design.model_dump_json())
    return " ".join(names)


def stages(folder, options):
    sample, copies = small_run(folder), options.reads // READS
    repeat(
        folder / "sample-0" / "work-0",
        folder / "large",
        copies,
        widen_catalogue(folder / "catalogue", options.isoforms),
    )
    catalogue, library = "--catalogue ../catalogue", "--library ../sample-0/0"
    common = f"{catalogue} {library} --droplets droplets.arrow"
    yield f"call-cells --tallies tallies {library} --shards 0 --out called.arrow"
    yield f"quantify --places places --options options {common} --hybrid-weights equal --out counted"
    yield f"matrices --counted counted {common} --out sample"
    yield f"abundances --reads counted/pooled {catalogue} --sample sample --out sample"
    yield f"summary --ledgers ledgers --members members --counted counted {common} --index ../index --out sample"
    (folder / "large" / "pooled").mkdir()
    (folder / "large" / "pooled" / "0").symlink_to("../counted/pooled")
    blocks = f"--block 0 --blocks {1 + copies * SHARDS // SHARDS_PER_BLOCK}"
    yield f"presence --pooled pooled {catalogue} --design ../design.json {blocks} --out present"
    names = as_samples(folder / "large", sample, options.samples)
    yield f"cluster {names} --design samples.json --cluster-on genes --cells cells.parquet --out combined"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for option, default in ("reads", 100_000_000), ("isoforms", 200_000), ("samples", 8):
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--write", action="store_true", help="put the table into docs/benchmarks.md")
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as scratch:
        for words in map(str.split, stages(Path(scratch), options)):
            figures = measure([*ISOWEAVE, "stage", *words], cwd=Path(scratch, "large"))
            show(stage=words[0], **figures)
            rows.append({"Stage": f"`{words[0]}`"} | costs(figures))
    if options.write:
        write_docs("gathers", rows)
