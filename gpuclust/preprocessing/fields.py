"""A table's column, and how to read it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate

from gpuclust.preprocessing.names import without

USED_KINDS = ("number", "flag", "category", "vector", "date")
EMBEDDING_WIDTH = 16  # a list this long is an embedding


@dataclass(frozen=True)
class Field:
    """One column of a table, which gives `width` adjacent columns of values. Only `USED_KINDS` give any.

    A flag is 1 or 0, a date counts days since 1970, and a category has a 1 or 0 for each level. NaN is a missing value.
    """

    name: str
    kind: str
    unit: str = ""  # goes with each number; of a date, how it is written
    width: int = 1  # of a vector, or the number of levels
    levels: list[str] = field(default_factory=list)
    placeholders: list[float] = field(default_factory=list)  # such as 999, which stand for a missing number
    role: str = ""  # "year", "latitude" or "longitude"; of a pair, "latitude longitude" or the reverse

    @property
    def is_embedding(self) -> bool:
        return self.kind == "vector" and self.width >= EMBEDDING_WIDTH

    def value_names(self) -> list[str]:
        if self.kind == "vector":
            return [f"{self.name}[{part}]" for part in self.role.split() or range(self.width)]
        return [f"{self.name} = {level}" for level in self.levels] or [self.name]


def value_names(fields: Iterable[Field]) -> list[str]:
    return [name for entry in fields for name in entry.value_names()]


def first_columns(fields: Sequence[Field]) -> Iterator[tuple[Field, int]]:
    """Each field with the first of its columns among the values of all."""
    return zip(fields, accumulate((entry.width for entry in fields), initial=0), strict=False)


def places(fields: Sequence[Field]) -> list[list[int]]:
    """The columns of each latitude and its longitude."""
    found: dict[str, dict[str, int]] = {}
    for entry, first in first_columns(fields):
        for column, role in enumerate(entry.role.split(), first):
            if role != "year":
                stem = entry.name if entry.kind == "vector" else without(entry.name, role)
                found.setdefault(stem, {})[role] = column
    pairs = [pair for pair in found.values() if len(pair) == 2]
    alone = [pair for pair in found.values() if len(pair) == 1]
    if len(alone) == 2:  # whatever their names
        pairs.append(alone[0] | alone[1])
    return [[pair["latitude"], pair["longitude"]] for pair in pairs if len(pair) == 2]
