"""The conditions of a run's samples, and which of them are compared."""

from collections.abc import Iterable
from itertools import combinations, permutations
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

    @classmethod
    def plan(cls, samples: Iterable[BaseModel], contrasts: Iterable[str]) -> Self:
        """With no contrast given, each condition is compared with each later one."""
        members = [Member(**sample.model_dump(include=set(Member.model_fields))) for sample in samples]
        conditions, pairs = list(dict.fromkeys(member.condition for member in members)), []
        possible = {f"{first}:{second}".casefold(): (first, second) for first, second in permutations(conditions, 2)}
        for contrast in contrasts:
            if contrast.strip().casefold() not in possible:
                raise InputError(
                    f"--contrast {contrast} does not name two conditions of the sheet, which has: "
                    f"{', '.join(conditions)}. Write it as first:second."
                )
            pairs.append(possible[contrast.strip().casefold()])
        return cls(members=members, contrasts=list(dict.fromkeys(pairs or combinations(conditions, 2))))

    def of(self, name: str) -> Member:
        """A sample that its sample indexes split has them after its name."""
        by_name = {member.name: member for member in self.members}
        return by_name.get(name) or by_name[name.rpartition("_")[0]]
