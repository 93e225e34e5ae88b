"""The structure of a library molecule, as data: `head`, cDNA, `tail`, written 5' to 3' from the barcode's end."""

import functools
import tomllib
from importlib.resources import files
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from isoweave.errors import InputError

AUTO = "auto"  # in place of a kit's name: find it from the reads
WordLength = Annotated[int, Field(ge=4, le=31)]  # at two bits a base, it has to fit an integer


class _Fixed(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Adapter(_Fixed):
    adapter: Annotated[str, Field(pattern="^[ACGT]+$")]


class Barcode(_Fixed):
    barcode: WordLength


class Umi(_Fixed):
    umi: WordLength


class Poly(_Fixed):
    """A run of one base and of any length, next to the cDNA."""

    poly: Literal["A", "T"]


Part = Adapter | Barcode | Umi | Poly


class Layout(_Fixed):
    names: tuple[str, ...]  # of kits that reads cannot tell apart
    cdna: Literal["sense", "antisense"]  # as written between head and tail
    head: tuple[Part, ...]
    tail: tuple[Part, ...]

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def sense(self) -> bool:
        """Also whether the barcode lies at the RNA's 5' end."""
        return self.cdna == "sense"

    @property
    def barcode_length(self) -> int:
        return sum(part.barcode for part in self.head if isinstance(part, Barcode))

    @property
    def umi_length(self) -> int:
        return sum(part.umi for part in self.head if isinstance(part, Umi))


@functools.cache
def presets() -> tuple[Layout, ...]:
    sources = sorted(files("isoweave.demux").joinpath("presets").iterdir(), key=lambda source: source.name)
    return tuple(Layout(**tomllib.loads(source.read_text())) for source in sources)


def preset(kit: str) -> Layout:
    for layout in presets():
        if kit.lower() in layout.names:
            return layout
    known = ", ".join(sorted(name for layout in presets() for name in layout.names))
    raise InputError(f"There is no kit named '{kit}'. Leave it out to have it detected, or use one of: {known}.")
