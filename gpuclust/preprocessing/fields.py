"""A table's column, and how to read it."""

from dataclasses import dataclass, field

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
