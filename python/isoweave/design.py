"""The conditions of a run's samples, and which conditions and which groups of cells are compared."""

from collections.abc import Iterable
from itertools import combinations, permutations
from pathlib import Path
from typing import Self

from pydantic import BaseModel

from isoweave.errors import InputError


class Member(BaseModel):
    name: str
    condition: str
    subject: str | None


class Design(BaseModel):
    members: list[Member]
    contrasts: list[tuple[str, str]]
    group_contrasts: list[tuple[str, str]] = []

    @classmethod
    def plan(cls, samples: Iterable[BaseModel], contrasts: Iterable[str], grouped: bool = False) -> Self:
        """With no contrast of conditions, each is compared with each later one. If some sample has groups, or the
        cells are `grouped` otherwise, a contrast that names no condition is taken to name two groups."""
        facts = [sample.model_dump() for sample in samples]
        members, grouped = [Member(**own) for own in facts], grouped or any(own.get("groups") for own in facts)
        conditions, pairs, of_groups = list(dict.fromkeys(member.condition for member in members)), {}, {}
        possible = {f"{first}:{second}".casefold(): (first, second) for first, second in permutations(conditions, 2)}
        for contrast in contrasts:
            first, _, second = map(str.strip, contrast.partition(":"))
            if contrast.strip().casefold() in possible:
                pairs[possible[contrast.strip().casefold()]] = True
            elif grouped and first and second and first != second:
                of_groups[first, second] = True
            else:
                raise InputError(
                    f"--contrast {contrast} does not name two {'groups, or two ' * grouped}conditions of the sheet, "
                    f"which has: {', '.join(conditions)}. Write it as first:second."
                )
        return cls(
            members=members, contrasts=list(pairs or combinations(conditions, 2)), group_contrasts=list(of_groups)
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls.model_validate_json(path.read_bytes())

    def check_groups(self, groups: Iterable[str]) -> None:
        known = sorted(set(groups))
        for pair in (pair for pair in self.group_contrasts if not set(pair) <= set(known)):
            conditions = dict.fromkeys(member.condition for member in self.members)
            raise InputError(
                f"--contrast {':'.join(pair)} names neither two conditions ({', '.join(conditions)}) nor two groups "
                f"({', '.join(known)}). Write it as first:second."
            )

    def of(self, name: str) -> Member:
        """A sample that its sample indexes split has them after its name."""
        by_name = {member.name: member for member in self.members}
        return by_name.get(name) or by_name[name.rpartition("_")[0]]

    def by_condition(self, names: Iterable[str]) -> dict[str, list[str]]:
        found: dict[str, list[str]] = {}
        for name in self.in_order(names):
            found.setdefault(self.of(name).condition, []).append(name)
        return found

    def in_order(self, names: Iterable[str]) -> list[str]:
        """That of the sheet."""
        return sorted(names, key=lambda name: (self.members.index(self.of(name)), name))
