"""Tables as people save them, turned into rows to cluster."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gpuclust.core.validation import check_choice
from gpuclust.core.wording import format_names
from gpuclust.errors import InputError
from gpuclust.io.database import temporary_database
from gpuclust.io.dataset import Dataset
from gpuclust.io.files import Paths
from gpuclust.io.sheets.sheet import find_column
from gpuclust.io.tables.fields import EMBEDDING_WIDTH, Choice, Field, choose_fields
from gpuclust.io.tables.sources import Source, match_columns, open_sources
from gpuclust.io.tables.values import Values, read_values
from gpuclust.preprocessing.scaling import SCALES, FittedScaling, Scaling, fit_scaling

_SCALE_NOTES = {
    "auto": "Scaled the columns to a common spread.",
    "standard": "Scaled each column to mean 0 and standard deviation 1.",
    "range": "Scaled each column to run from 0 to 1.",
    "none": "Left the values unscaled.",
}
_MAX_STRAY_NOTES = 8


@dataclass(frozen=True)
class TableRecipe:
    """How a table was prepared, to do the same to new rows."""

    names: list[str]  # all of its columns, for input without a header
    has_header: bool
    id_column: str | None
    fields: list[Field]
    scaling: Scaling

    @property
    def n_features(self) -> int:
        return len(self.scaling.columns)


def load_table(
    paths: Paths,
    *,
    recipe: TableRecipe | None = None,
    id_column: str | None = None,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    scale: str = "auto",
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
) -> Dataset:
    """Read one table from files, Parquet folders or "-", and prepare its rows for clustering.

    `columns` and `exclude` name the columns to use or to leave out, and `scale` is "auto", "standard", "range"
    or "none"; a `recipe` from an earlier call takes their place. `decimal` ("." or ","), `header` and `sheet`
    settle what a file leaves open. Large results are memory maps.
    """
    check_choice("scale", scale, SCALES)
    if decimal is not None:
        check_choice("decimal", decimal, (".", ","))
    with temporary_database() as database:
        sources = open_sources(database, paths, header, sheet)
        if recipe is None:
            choice = _choose(sources, id_column, columns, exclude)
        else:
            choice = _follow(sources, recipe, id_column)
        values = read_values(sources, choice.fields, choice.id_column, decimal)
    if not len(values.matrix):
        raise InputError(f"{sources[0].sheet.label} has no row with a value in the columns to cluster")
    fitted = None
    if recipe is None:
        fitted = _fit(values, choice.fields, scale)
        names, has_header = sources[0].sheet.names, sources[0].has_header
        recipe = TableRecipe(names, has_header, choice.id_column, choice.fields, fitted.scaling)
    features = recipe.scaling.apply(values.matrix, complete=not values.tally.missing.any())
    value_names = [name for entry in choice.fields for name in entry.value_names()]
    accounting = _accounting(sources, choice, values, value_names, recipe.scaling, fitted)
    notes = [note for source in sources for note in source.sheet.notes] + _notes(
        accounting, values, recipe.scaling, scale
    )
    return Dataset(
        "table", values.ids, values.usable, features, "euclidean", values.matrix, value_names, recipe,
        notes=notes, accounting=accounting, columns=choice.fields,
    )  # fmt: skip


def _choose(
    sources: list[Source], id_column: str | None, columns: Sequence[str] | None, exclude: Sequence[str] | None
) -> Choice:
    first = sources[0].sheet

    def resolved(names: Iterable[str]) -> list[str]:
        listed = [names] if isinstance(names, str) else names
        return [first.names[find_column(name, first.names, first.label)] for name in listed]

    id_column = None if id_column is None else resolved([id_column])[0]
    excluded = resolved(exclude or ())
    chosen = [name for name in resolved(columns) if name not in excluded] if columns else None
    names = [name for name in first.names if name == id_column or name not in excluded]
    if not names:
        raise InputError(f"every column of {first.label} is excluded")
    wanted = {*(names if chosen is None else chosen), id_column} - first.unnamed
    for source in sources:
        match_columns(source, first.names, [name for name in names if name in wanted], sources[0].has_header)
    names = [name for name in names if all(name in source.positions for source in sources)]
    choice = choose_fields(sources, names, id_column, chosen)
    if excluded:
        choice.left_out["excluded"] = excluded
    for source in sources[1:]:
        matched = set(source.positions.values())
        for position, name in enumerate(source.sheet.names):
            if position not in matched and name not in choice.left_out.setdefault("not in the first file", []):
                choice.left_out["not in the first file"].append(name)
    return choice


def _follow(sources: list[Source], recipe: TableRecipe, id_column: str | None) -> Choice:
    for source in sources:
        match_columns(source, recipe.names, [entry.name for entry in recipe.fields], recipe.has_header)
        if id_column is not None:
            source.positions[id_column] = find_column(id_column, source.sheet.names, source.sheet.label)
    id_column = id_column or recipe.id_column
    has_id = all(id_column in source.positions for source in sources)
    return Choice(id_column if has_id else None, recipe.fields, {})


def _fit(values: Values, fields: list[Field], scale: str) -> FittedScaling:
    if scale == "auto" and all(entry.kind == "vector" and entry.width >= EMBEDDING_WIDTH for entry in fields):
        scale = "none"
    levels = np.repeat([entry.kind == "category" for entry in fields], [entry.width for entry in fields])
    return fit_scaling(values.matrix, values.tally.lowest, values.tally.highest, levels, scale)


def _accounting(
    sources: list[Source],
    choice: Choice,
    values: Values,
    value_names: list[str],
    scaling: Scaling,
    fitted: FittedScaling | None,
) -> dict[str, Any]:
    owners = [entry.name for entry in choice.fields for _ in range(entry.width)]

    def owners_of(columns: Iterable[int]) -> list[str]:
        return list(dict.fromkeys(owners[column] for column in columns))

    kept = set(owners_of(scaling.columns))
    left_out = dict(choice.left_out)
    if constant := [entry.name for entry in choice.fields if entry.name not in kept]:
        left_out["constant"] = left_out.get("constant", []) + constant
    used: dict[str, list[str]] = {}
    for entry in choice.fields:
        if entry.name in kept:
            used.setdefault(entry.kind, []).append(entry.name)
    missing = values.tally.missing
    accounting = {
        "files": [source.sheet.label for source in sources],
        "rows": len(values.usable),
        "rows_without_values": len(values.usable) - len(values.matrix),
        "id_column": choice.id_column,
        "columns_used": used,
        "columns_left_out": left_out,
        "missing_values": {owners[column]: int(missing[column]) for column in scaling.columns if missing[column]},
        "unreadable_cells": dict(values.tally.strays),
        "placeholders": {entry.name: entry.placeholder for entry in choice.fields if entry.placeholder},
        "log_scaled": owners_of(scaling.columns[scaling.knee > 0]),
    }
    if fitted:
        accounting |= {"scale": fitted.method, "down_weighted": owners_of(fitted.softened)}
    return accounting


def _notes(accounting: dict[str, Any], values: Values, scaling: Scaling, scale: str) -> list[str]:
    """`accounting` in sentences."""
    notes = [f"{label}: read commas as decimal marks." for label in values.tally.comma_files]
    id_column, used = accounting["id_column"], accounting["columns_used"]
    notes.append(f"Column {id_column!r} is the id." if id_column else "Rows are numbered from 1; --id names an id.")
    if isinstance(values.ids, list) and (repeats := len(values.ids) - len(set(values.ids))):
        notes.append(f"Rows that repeat an earlier id, and are clustered on their own: {repeats:,}.")
    if numbers := used.get("number", []) + used.get("vector", []):
        notes.append(f"Read as numbers: {format_names(numbers)}.")
    notes += [f"Left out ({why}): {format_names(names)}." for why, names in accounting["columns_left_out"].items()]
    if "free text" in accounting["columns_left_out"]:
        notes.append("To group rows by what their text says, use `gpuclust docs`.")
    encodings = {"flag": "Read as 1 or 0", "category": "Encoded as categories", "date": "Counted in days"}
    notes += [f"{how}: {format_names(used[kind])}." for kind, how in encodings.items() if kind in used]
    strays = list(values.tally.first_strays.items())
    for name, first in strays[:_MAX_STRAY_NOTES]:
        what = "fit no category" if name in used.get("category", ()) else "could not be read and count as missing"
        notes.append(f"Cells of {name!r} that {what}: {values.tally.strays[name]:,} (first {first}).")
    if more := strays[_MAX_STRAY_NOTES:]:
        notes.append(f"There are more such cells in {format_names(name for name, _ in more)}.")
    if placeholders := accounting["placeholders"]:
        spelled = " and ".join(f"{value:.0f}" for value in sorted(set(placeholders.values())))
        notes.append(f"Took {spelled} for a missing value in {format_names(placeholders)}.")
    categories = used.get("category", ())
    how = "with the column's median" if scaling.donors is None else "from similar rows"
    if filled := {name: count for name, count in accounting["missing_values"].items() if name not in categories}:
        notes.append(f"Missing values filled {how}: {sum(filled.values()):,} in {format_names(filled)}.")
    if blank := accounting["rows_without_values"]:
        first_id = values.ids[int(values.usable.argmin())]
        notes.append(f"Rows without any value, which get cluster -1: {blank:,} (first {first_id[:40]!r}).")
    if "scale" in accounting:
        if accounting["log_scaled"]:
            notes.append(f"Put on a logarithmic scale for their heavy tails: {format_names(accounting['log_scaled'])}.")
        if scale == "auto" and accounting["scale"] == "none":
            notes.append("Left the values unscaled, as the columns seem to share a unit; --scale changes that.")
        else:
            notes.append(_SCALE_NOTES[accounting["scale"]])
        if softened := accounting["down_weighted"]:
            notes.append(
                f"Gave less weight to columns with few values, which would split rows: {format_names(softened)}."
            )
    return notes
