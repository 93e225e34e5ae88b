"""What to simulate. It imports nothing heavy, so that the command line can show its defaults."""

from pathlib import Path
from typing import NamedTuple


class Recipe(NamedTuple):
    kit: str = "10x-3p-v3"
    reads: int = 20_000
    pairs: int = 0
    cells: int = 40
    genes: int = 60
    error_rate: float = 0.02
    hide: float = 0.4
    fusions: int = 4
    conditions: int = 1
    replicates: int = 1
    switches: float = 0.2
    like: Path | None = None
    seed: int = 1
