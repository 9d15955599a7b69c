"""How a table was prepared, and preparing new rows alike."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from gpuclust.errors import InputError
from gpuclust.preprocessing.artefacts import skip_totals
from gpuclust.preprocessing.choice import ColumnChoice
from gpuclust.preprocessing.fields import Field, value_names
from gpuclust.preprocessing.grouping import Grouping, Groups
from gpuclust.preprocessing.names import find_column
from gpuclust.preprocessing.scaling import FittedScaling, Scaling
from gpuclust.preprocessing.sources import Source
from gpuclust.preprocessing.values import TableValues, read_values


@dataclass(frozen=True)
class TableRecipe:
    """All that is stored of a table. No value in it stands for fewer than ten rows, but the ends of a range."""

    names: list[str]  # all of its columns, for input without a header
    has_header: bool
    id_column: str | None
    fields: list[Field]
    scaling: Scaling
    described: list[Field] = field(default_factory=list)
    caption_column: str | None = None
    grouping: Grouping | None = None  # with it, `fields` and `described` are columns of the groups
    metric: str = "euclidean"
    is_embedding: bool = False

    @property
    def n_features(self) -> int:
        return len(self.scaling.columns)

    def sources_of(self, columns: Iterable[int]) -> list[str]:
        """The names of the fields behind these columns of the scaling."""
        owners = [[entry.name] for entry in self.fields for _ in range(entry.width)]
        owners += [owners[north] + owners[east] for north, east in self.scaling.places for _ in "xyz"]
        return list(dict.fromkeys(name for column in columns for name in owners[column]))

    def used_fields(self) -> list[Field]:
        used = set(self.sources_of(self.scaling.columns))
        return [entry for entry in self.fields if entry.name in used]

    def unused_names(self) -> frozenset[str]:
        return frozenset(entry.name for entry in self.fields).difference(self.sources_of(self.scaling.columns))

    def feature_names(self) -> list[str]:
        names = value_names(self.fields)
        names += [f"{', '.join(self.sources_of(pair))} ({axis})" for pair in self.scaling.places for axis in "xyz"]
        return [names[column] for column in self.scaling.columns]

    def features(self, values: TableValues) -> np.ndarray:
        return self.scaling.apply(values, np.float64 if self.metric == "haversine" else np.float32)


@dataclass(frozen=True)
class PreparedTable:
    recipe: TableRecipe
    choice: ColumnChoice  # with the columns that these rows have
    values: TableValues
    described: np.ndarray | None  # of all rows, usable or not
    fitted: FittedScaling | None = None  # unless the recipe was given

    def left_out(self) -> dict[str, list[str]]:
        """The columns that give no feature, under each reason."""
        reasons = {reason: list(names) for reason, names in self.choice.left_out.items()}
        unused = self.recipe.unused_names()
        thin = self.recipe.sources_of(self.fitted.nearly_empty) if self.fitted else None
        for entry in self.recipe.fields:
            if entry.name in unused:
                reason = "as in the fit" if thin is None else "nearly empty" if entry.name in thin else "constant"
                reasons.setdefault(reason, []).append(entry.name)
        return reasons


def require_rows(source: Source, values: TableValues) -> None:
    if not len(values.matrix):
        raise InputError(f"{source.label} has no row with a value in the columns to cluster")


def follow_recipe(
    sources: list[Source],
    recipe: TableRecipe,
    *,
    id_column: str | None = None,
    decimal: str | None = None,
    keeps_rows: bool = False,
) -> PreparedTable:
    """Read new rows, which need the clustered columns only. With `keeps_rows`, totals and empty rows stay too."""
    grouping = recipe.grouping
    origins = grouping.origins() if grouping else {entry.name: entry.name for entry in recipe.fields + recipe.described}
    needed = list(dict.fromkeys(origins[entry.name] for entry in recipe.fields if entry.name in origins))
    for source in sources:
        source.match(recipe.names, [grouping.key, *needed] if grouping else needed, recipe.has_header)
        if id_column is not None:
            source.positions[id_column] = find_column(id_column, source.names, source.label)

    def present(name: str | None) -> str | None:
        return name if all(name in source.positions for source in sources) else None

    id_column = grouping.key if grouping else present(id_column or recipe.id_column)
    shown = [entry for entry in recipe.described if entry.name not in origins or present(origins[entry.name])]
    fields = [entry for entry in grouping.fields if present(entry.name)] if grouping else recipe.fields
    least = 0 if grouping or keeps_rows else 2 if recipe.metric == "haversine" else 1
    values = read_values(sources, fields, id_column, decimal, least)
    if not keeps_rows and skip_totals(sources, values):
        values = read_values(sources, fields, id_column, decimal, least)
    notes = []
    if grouping:
        groups = Groups(values, grouping.key)
        columns, notes = groups.columns(grouping), groups.notes
        values = groups.values(columns, recipe.fields, 1)
        described = groups.values(columns, shown, 0) if shown else None
    else:
        described = read_values(sources, shown, None, decimal, 0) if shown and not keeps_rows else None
    require_rows(sources[0], values)
    choice = ColumnChoice(id_column, recipe.fields, shown, present(recipe.caption_column), notes=notes)
    return PreparedTable(recipe, choice, values, described.matrix if described else None)
