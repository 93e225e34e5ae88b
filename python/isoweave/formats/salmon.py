"""Estimates and their inferential replicates in the layout of salmon, which tximport, fishpond and edgeR read."""

import gzip
import json
from pathlib import Path

import numpy as np
import polars as pl
from xopen import xopen

_REPLICATES = Path("aux_info", "bootstrap", "bootstraps.gz")


def write_quantification(folder: Path, table: pl.DataFrame, replicates: np.ndarray) -> None:
    """`table` has Name, Length, EffectiveLength, TPM and NumReads; `replicates` a row of counts for each."""
    (folder / _REPLICATES).parent.mkdir(parents=True, exist_ok=True)
    table.write_csv(folder / "quant.sf", separator="\t", float_precision=4)
    # Readers take the layout from the version, and read replicates only from 0.8 on.
    facts = {"salmon_version": "1.10.0", "written_by": "isoweave"}
    (folder / "cmd_info.json").write_text(json.dumps(facts | {"auxDir": "aux_info"}))
    facts |= {"samp_type": "bootstrap"}
    sizes = dict.fromkeys(["num_targets", "num_valid_targets"], len(table)) | {"num_bootstraps": len(replicates)}
    (folder / "aux_info" / "meta_info.json").write_text(json.dumps(facts | sizes))
    with xopen(folder / _REPLICATES.with_name("names.tsv.gz"), "wt", threads=0) as file:
        file.write("\t".join(table["Name"]) + "\n")
    with xopen(folder / _REPLICATES, "wb", threads=0) as file:
        file.write(replicates.astype("<f8").tobytes())


def read_quantification(folder: Path) -> tuple[pl.DataFrame, np.ndarray]:
    table = pl.read_csv(
        (folder / "quant.sf").read_bytes(),
        separator="\t",
        schema_overrides={"Name": pl.String},
        infer_schema_length=None,
    )
    return table, np.frombuffer(gzip.decompress((folder / _REPLICATES).read_bytes()), "<f8").reshape(-1, len(table))
