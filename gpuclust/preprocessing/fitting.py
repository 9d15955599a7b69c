"""From a table's sources to its values and its recipe."""

import re
import warnings
from dataclasses import replace

import numpy as np

from gpuclust.core.validation import check_choice
from gpuclust.core.wording import format_names
from gpuclust.errors import InputError, option
from gpuclust.preprocessing.artefacts import skip_totals, with_placeholders
from gpuclust.preprocessing.choice import ColumnChoice, ColumnOptions, choose_columns, listed
from gpuclust.preprocessing.fields import Field, first_columns, places
from gpuclust.preprocessing.grouping import COUNT, Grouping, Groups
from gpuclust.preprocessing.names import find_column, name_key
from gpuclust.preprocessing.recipe import PreparedTable, TableRecipe, require_rows
from gpuclust.preprocessing.scaling import SCALES, WIDE, FittedScaling, fit_scaling, radians
from gpuclust.preprocessing.sources import Source
from gpuclust.preprocessing.values import TableValues, read_values
from gpuclust.registry import METRICS


def fit_table(
    sources: list[Source],
    options: ColumnOptions,
    *,
    scale: str = "auto",
    decimal: str | None = None,
    metric: str | None = None,
    group_by: str | None = None,
) -> PreparedTable:
    """Choose the columns, read them, and fit their scaling."""
    check_choice("scale", scale, SCALES)
    if metric is not None:
        check_choice("metric", metric, METRICS)
    first, grouping = sources[0], None
    if group_by is None:
        choice, values = _choose_and_read(sources, options, decimal, metric, scale)
        described = _read_clean(sources, choice.described, None, decimal, 0) if choice.described else None
    else:
        grouping, choice, values, described = _fit_groups(sources, options, decimal, str(group_by))
    require_rows(first, values)
    fields = values.fields
    if _is_on_sphere(fields, metric, scale):
        metric, fitted = "haversine", radians(places(fields)[0])
    elif metric == "haversine":
        raise InputError(f"{option('metric', metric)} needs places, and {option('group_by')} makes other columns")
    else:
        fitted = fit_scaling(values, "none" if scale == "auto" and all(f.is_embedding for f in fields) else scale)
    choice = replace(choice, fields=fields, described=described.fields if described else [])
    for warning in choice.warnings:
        warnings.warn(warning, stacklevel=3)
    recipe = TableRecipe(
        first.names, first.has_header, choice.id_column, fields, fitted.scaling,
        choice.described, choice.caption_column, grouping, metric or "euclidean", _is_embedding(values, fitted),
    )  # fmt: skip
    return PreparedTable(recipe, choice, values, described.matrix if described else None, fitted)


def _is_embedding(values: TableValues, fitted: FittedScaling) -> bool:
    """Long vectors, in one column or spread over many numbered ones, whose values have both signs."""
    stems = {re.sub(r"\d+", "", entry.name) for entry in values.fields}
    signed = np.mean((values.tally.lowest < 0) & (values.tally.highest > 0))
    is_spread = len(values.fields) >= WIDE and len(stems) == 1 and fitted.method == "none" and signed > 0.5
    return bool(is_spread) or all(entry.is_embedding for entry in values.fields)


def _is_on_sphere(fields: list[Field], metric: str | None, scale: str) -> bool:
    is_wanted = metric == "haversine" or (metric is None and scale == "auto")
    return is_wanted and sum(entry.width for entry in fields) == 2 and bool(places(fields))


def _choose_and_read(
    sources: list[Source], options: ColumnOptions, decimal: str | None, metric: str | None, scale: str
) -> tuple[ColumnChoice, TableValues]:
    def attempt() -> tuple[ColumnChoice, TableValues, int]:
        choice = choose_columns(sources, options)
        choice = _only_coordinates(choice) if metric == "haversine" else choice
        least = 0 if options.keeps_dates else 2 if _is_on_sphere(choice.fields, metric, scale) else 1
        return choice, read_values(sources, choice.fields, choice.id_column, decimal, least), least

    choice, values, least = attempt()
    if skip_totals(sources, values):  # their labels have misled the survey too
        choice, values, least = attempt()
    return choice, _read_clean(sources, choice.fields, choice.id_column, decimal, least, values)


def _read_clean(
    sources: list[Source],
    fields: list[Field],
    id_column: str | None,
    decimal: str | None,
    least: int,
    values: TableValues | None = None,
) -> TableValues:
    """The values, read a second time if the first reading shows placeholders."""
    values = values or read_values(sources, fields, id_column, decimal, least)
    fields = with_placeholders(values)
    return values if fields == values.fields else read_values(sources, fields, id_column, decimal, least)


def _only_coordinates(choice: ColumnChoice) -> ColumnChoice:
    """The one place among the columns, or else the only two numbers, latitude first."""
    fields, found = choice.fields, places(choice.fields)
    if len(found) == 1:
        kept = [entry for entry, first in first_columns(fields) if first in found[0]]
        others = [entry.name for entry in fields if entry not in kept]
        return replace(choice, fields=kept, left_out=choice.left_out | ({"no coordinates": others} if others else {}))
    if sum(entry.width for entry in fields) != 2 or any(entry.kind not in ("number", "vector") for entry in fields):
        raise InputError(
            f"{option('metric', 'haversine')} needs one latitude and one longitude, in degrees, but the columns are "
            f"{format_names(entry.name for entry in fields)}; name the two with {option('columns')}"
        )
    roles = ["latitude", "longitude"] if len(fields) == 2 else ["latitude longitude"]
    return replace(choice, fields=[replace(entry, role=role) for entry, role in zip(fields, roles, strict=True)])


def _fit_groups(
    sources: list[Source], options: ColumnOptions, decimal: str | None, group_by: str
) -> tuple[Grouping, ColumnChoice, TableValues, TableValues | None]:
    """The options may name columns of the transactions, or of the groups."""
    first = sources[0]
    key = first.names[find_column(group_by, first.names, first.label)]
    if options.id_column is not None and name_key(options.id_column) != name_key(key):
        raise InputError(f"the ids of the groups are the values of {key!r}; leave out {option('id_column')}")
    own = set(map(name_key, first.names))
    described = [name for name in listed(options.describe) if name_key(name) in own]
    asked = listed(options.columns)
    reading = ColumnOptions(
        key,
        asked if asked and own.issuperset(map(name_key, asked)) else None,
        [name for name in listed(options.exclude) if name_key(name) in own],
        described,
        keeps_dates=True,
    )
    choice, values = _choose_and_read(sources, reading, decimal, "euclidean", "none")
    if choice.described:
        values = _read_clean(sources, [*values.fields, *choice.described], key, decimal, 0)
    groups = Groups(values, key)
    grouping = groups.fit(key)
    origins = grouping.origins()
    made = [Field(COUNT, "number"), *(derived for entry in grouping.fields for derived in grouping.derived(entry))]

    def named(names: list[str]) -> list[Field]:
        known = list(dict.fromkeys([*(entry.name for entry in made), *first.names]))
        found = {known[find_column(name, known, "the table of groups")] for name in names}
        return [entry for entry in made if {entry.name, origins.get(entry.name)} & found]

    shown, excluded = named(listed(options.describe)), named(listed(options.exclude))
    wanted = made if not asked or reading.columns else named(asked)
    fields = [entry for entry in wanted if entry not in shown and entry not in excluded]
    if not fields:
        raise InputError("every column of the groups is excluded")
    columns = groups.columns(grouping)
    choice = replace(choice, notes=choice.notes + groups.notes)
    return grouping, choice, groups.values(columns, fields, 1), groups.values(columns, shown, 0) if shown else None
