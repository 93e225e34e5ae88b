"""Run reads of Lexogen's SIRV mix with its incomplete annotation, and score new isoforms by the complete one."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from isoweave.simulate.scoring import intron_chains


def score_sirv(reads, fasta, incomplete, complete, outdir):
    run = ["run", "--reads", reads, "--fasta", fasta, "--gtf", incomplete, "--outdir", outdir]
    subprocess.run([sys.executable, "-m", "isoweave", *run], check=True, capture_output=True)
    given, true, listed = (set(intron_chains(gtf)["chain"]) for gtf in (incomplete, complete, outdir / "catalogue.gtf"))
    return {"missing": len(true - given), "found": len(listed & true - given), "false": len(listed - true - given)}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "reads", "fasta", "incomplete", "complete":
        parser.add_argument(name, type=Path)
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(score_sirv(**vars(parser.parse_args()), outdir=Path(scratch))))
