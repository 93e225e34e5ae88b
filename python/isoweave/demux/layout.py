"""The structure of a library molecule, as data: `head`, cDNA, `tail`, written 5' to 3' from the barcode's end."""

import functools
import tomllib
from importlib.resources import files
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Discriminator,
    Field,
    StringConstraints,
    Tag,
    ValidationError,
    model_validator,
)

from isoweave.errors import InputError, reading

AUTO = "auto"  # in place of a kit's name: find it from the reads
LONGEST_WORD = 31  # at two bits a base, it has to fit an integer
_SHORTEST_ANCHOR = 14  # a shorter adapter is found by chance in most reads
_WIDEST_SPACER = 4  # bases between its shortest and longest: what Viterbi's band has room for
Length = Annotated[int, Field(ge=1, le=LONGEST_WORD)]


class _Fixed(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Adapter(_Fixed):
    adapter: Annotated[str, StringConstraints(to_upper=True, pattern="^[ACGTacgt]+$", max_length=200)]


class Barcode(_Fixed):
    barcode: Length


class Umi(_Fixed):
    umi: Length


class SampleIndex(_Fixed):
    sample_index: Length


class Spacer(_Fixed):
    """Any bases, from the least to the most."""

    spacer: tuple[Annotated[int, Field(ge=0)], Annotated[int, Field(ge=1, le=100)]]


class Poly(_Fixed):
    """A run of one base and of any length, next to the cDNA."""

    poly: Literal["A", "T"]


def _key(part: Any) -> str:
    return next(iter(dict(part)), "") if isinstance(part, dict | BaseModel) else ""


Part = Annotated[
    Annotated[Adapter, Tag("adapter")]
    | Annotated[Barcode, Tag("barcode")]
    | Annotated[Umi, Tag("umi")]
    | Annotated[SampleIndex, Tag("sample_index")]
    | Annotated[Spacer, Tag("spacer")]
    | Annotated[Poly, Tag("poly")],
    Discriminator(_key),
]


def _bases(parts: tuple[Part, ...], kind: str) -> int:
    return sum(getattr(part, kind, 0) for part in parts)


class Layout(_Fixed):
    names: Annotated[tuple[str, ...], Field(min_length=1)]  # of kits that reads cannot tell apart
    cdna: Literal["sense", "antisense", "either"]  # as written between head and tail
    head: tuple[Part, ...] = ()
    tail: tuple[Part, ...] = ()

    @property
    def name(self) -> str:
        return self.names[0]

    @property
    def sense(self) -> bool:
        """Also whether the barcode lies at the RNA's 5' end."""
        return self.cdna == "sense"

    @property
    def bare(self) -> bool:
        """The reads are cDNA alone. Any barcode and UMI come as tags."""
        return not self.tail

    @property
    def barcode_length(self) -> int:
        return _bases(self.head, "barcode")

    @property
    def umi_length(self) -> int:
        return _bases(self.head, "umi")

    @property
    def index_length(self) -> int:
        return _bases(self.head + self.tail, "sample_index")


class _UserLayout(Layout):
    @model_validator(mode="after")
    def _can_be_searched(self) -> Self:
        outer, parts = self.head[:1] + self.tail[-1:], self.head + self.tail
        spread = [part.spacer[1] - part.spacer[0] for part in parts if isinstance(part, Spacer)]
        rules = {
            f"the head starts, and the tail ends, with an adapter of {_SHORTEST_ANCHOR} bases or more": len(outer) == 2
            and all(len(getattr(part, "adapter", "")) >= _SHORTEST_ANCHOR for part in outer),
            "cdna is 'sense' or 'antisense'": self.cdna != "either",
            "barcodes and UMIs are in the head": not _bases(self.tail, "barcode") + _bases(self.tail, "umi"),
            "a poly run is next to the cDNA": not any(
                isinstance(part, Poly) for part in self.head[:-1] + self.tail[1:]
            ),
            f"barcodes, UMIs and sample indexes each have 4 to {LONGEST_WORD} bases in all": all(
                length == 0 or 4 <= length <= LONGEST_WORD
                for length in (self.barcode_length, self.umi_length, self.index_length)
            ),
            "a sample index is on one side": not (
                _bases(self.head, "sample_index") and _bases(self.tail, "sample_index")
            ),
            f"spacers are [least, most], and vary by {_WIDEST_SPACER} bases at most in all": min(spread, default=0) >= 0
            and sum(spread) <= _WIDEST_SPACER,
        }
        for rule in (rule for rule, kept in rules.items() if not kept):
            raise ValueError(f"in a layout, {rule}")
        return self


class Kit(NamedTuple):
    """What a user asked for. Either part may be left to detection."""

    array: str | None
    layout: Layout | None


@functools.cache
def _preset_file() -> dict[str, Any]:
    return tomllib.loads(files("isoweave.demux").joinpath("presets.toml").read_text())


@functools.cache
def presets() -> tuple[Layout, ...]:
    return tuple(Layout(**layout) for layout in _preset_file()["layout"])


def arrays() -> dict[str, list[str]]:
    """The names of each array's adapters, in order."""
    return {name: order.split() for name, order in _preset_file()["arrays"].items()}


def array_adapters() -> dict[str, str]:
    return _preset_file()["array_adapters"]


def preset(kit: str) -> Layout:
    for layout in presets():
        if kit.lower() in layout.names:
            return layout.model_copy(update={"names": (kit.lower(),)})
    known = ", ".join(sorted(name for layout in presets() for name in layout.names))
    raise InputError(
        f"There is no kit named '{kit}'. Leave it out to have it detected, give a layout file (.toml), "
        f"or use one of: {known}."
    )


def is_layout_file(kit: str) -> bool:
    return kit.lower().endswith(".toml")


def read_layout_file(path: Path) -> Layout:
    with reading(path):
        fields = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    try:
        return Layout(**dict(_UserLayout.model_validate({"names": [path.stem]} | fields)))
    except ValidationError as error:
        fault = error.errors()[0]
        where = " ".join(f"part {step + 1}" if isinstance(step, int) else step for step in fault["loc"][:2])
        raise InputError(f"{path}{', ' * bool(where)}{where}: {fault['msg']}. See docs/layouts.md.") from error


def parse_kit(kit: str) -> Kit:
    """`auto`, a preset, an array, `array+preset`, or a layout file."""
    if is_layout_file(kit):
        return Kit(None, read_layout_file(Path(kit)))
    first, _, rest = kit.lower().partition("+")
    array, name = (first, rest or AUTO) if first in arrays() else (None, kit.lower())
    return Kit(array, None if name == AUTO else preset(name))
