"""What was done to a table, as counts for summary.json and as sentences."""

from collections.abc import Sequence
from typing import Any

from gpuclust.core.wording import format_names
from gpuclust.errors import option
from gpuclust.preprocessing.fields import first_columns
from gpuclust.preprocessing.recipe import PreparedTable
from gpuclust.preprocessing.sources import Source

_SCALE_NOTES = {
    "auto": "Scaled the columns to a common spread.",
    "standard": "Scaled each column to mean 0 and standard deviation 1.",
    "range": "Scaled each column to run from 0 to 1, so a saved model holds its least and greatest value.",
    "none": "Left the values unscaled.",
    "sphere": "Measured distances on the globe, from latitude and longitude in degrees.",
    "kilometres": "Measured distances in kilometres, from latitude and longitude in degrees.",
}
_ENCODINGS = {"flag": "Read as 1 or 0", "category": "Encoded as categories", "date": "Counted in days"}
_MAX_CELL_NOTES = 8


def account_for(sources: list[Source], table: PreparedTable) -> dict[str, Any]:
    recipe, values, scaling = table.recipe, table.values, table.recipe.scaling
    used: dict[str, list[str]] = {}
    for entry in recipe.used_fields():
        used.setdefault(entry.kind, []).append(entry.name)
    kept = set(recipe.sources_of(scaling.columns))
    missing = {entry.name: int(values.tally.missing[first]) for entry, first in first_columns(recipe.fields)}
    read_fields = recipe.grouping.fields if recipe.grouping else recipe.fields
    accounting = {
        "files": [source.label for source in sources],
        "rows": len(values.usable),
        "rows_without_values": len(values.usable) - len(values.matrix),
        "total_rows_skipped": sum(len(source.totals) for source in sources),
        "id_column": table.choice.id_column,
        "grouped_by": recipe.grouping and recipe.grouping.key,
        "columns_used": used,
        "columns_described": [entry.name for entry in table.choice.described],
        "columns_left_out": table.left_out(),
        "missing_values": {name: count for name, count in missing.items() if count and name in kept},
        "unreadable_cells": dict(values.tally.unreadable),
        "placeholders": {entry.name: max(entry.placeholders, key=abs) for entry in read_fields if entry.placeholders},
        "log_scaled": recipe.sources_of(scaling.columns[scaling.cofactor > 0]),
    }
    if table.fitted:
        accounting |= {"scale": table.fitted.method, "down_weighted": recipe.sources_of(table.fitted.down_weighted)}
    return accounting


def notes_on(
    sources: list[Source], table: PreparedTable, accounting: dict[str, Any], ids: Sequence[str], scale: str
) -> list[str]:
    notes = [note for source in sources for note in source.notes]
    notes += [f"{label}: read commas as decimal marks." for label in table.values.tally.comma_files]
    if id_column := accounting["id_column"]:
        notes.append(f"Column {id_column!r} is the id.")
    elif sources[0].index is None:
        notes.append(f"Rows are numbered from 1; {option('id_column')} names an id.")
    if id_column and isinstance(ids, list) and (repeats := len(ids) - len(set(ids))):
        group_by = option("group_by")
        advice = "" if any(group_by in note for note in table.choice.notes) else f" {group_by} would join them."
        notes.append(f"Rows that repeat an earlier id, and are clustered on their own: {repeats:,}.{advice}")
    notes += table.choice.notes + _column_notes(accounting) + _cell_notes(table, accounting, ids)
    return notes + (_scale_notes(table, accounting, scale) if table.fitted else [])


def _column_notes(accounting: dict[str, Any]) -> list[str]:
    notes, used = [], accounting["columns_used"]
    if numbers := used.get("number", []) + used.get("vector", []):
        notes.append(f"Read as numbers: {format_names(numbers)}.")
    if described := accounting["columns_described"]:
        notes.append(f"Described, and not clustered: {format_names(described)}.")
    notes += [f"Left out ({why}): {format_names(names)}." for why, names in accounting["columns_left_out"].items()]
    if "free text" in accounting["columns_left_out"]:
        notes.append("To group rows by what their text says, use `gpuclust docs`.")
    return notes + [f"{how}: {format_names(used[kind])}." for kind, how in _ENCODINGS.items() if kind in used]


def _cell_notes(table: PreparedTable, accounting: dict[str, Any], ids: Sequence[str]) -> list[str]:
    notes, tally, recipe = [], table.values.tally, table.recipe
    fields = {entry.name: entry for entry in (recipe.grouping.fields if recipe.grouping else recipe.fields)}
    for name, first in list(tally.first_unreadable.items())[:_MAX_CELL_NOTES]:
        is_category = fields[name].kind == "category"
        what = "are too rare for a category, or new" if is_category else "could not be read and count as missing"
        notes.append(f"Cells of {name!r} that {what}: {tally.unreadable[name]:,} (first {first}).")
    if more := list(tally.first_unreadable)[_MAX_CELL_NOTES:]:
        notes.append(f"There are more such cells in {format_names(more)}.")
    coded = [name for name in fields if tally.placeholders[name]]
    for name in coded[:_MAX_CELL_NOTES]:
        spelled = " and ".join(f"{value:.10g}" for value in fields[name].placeholders)
        rows = format_names((ids[row] for row in tally.placeholder_rows.get(name, ())), 10)
        notes.append(f"Took {spelled} for a missing value in {name!r}.")
        if rows:
            notes.append(f"Rows with that value: {tally.placeholders[name]:,} ({rows}).")
    if more := coded[_MAX_CELL_NOTES:]:
        notes.append(f"There are more such placeholders in {format_names(more)}.")
    categories = accounting["columns_used"].get("category", ())
    how = "with the column's median" if recipe.scaling.prototypes is None else "from similar rows"
    if filled := {name: count for name, count in accounting["missing_values"].items() if name not in categories}:
        notes.append(f"Missing values filled {how}: {sum(filled.values()):,} in {format_names(filled)}.")
    if blank := accounting["rows_without_values"]:
        lacking = "both coordinates" if recipe.metric == "haversine" else "any value"
        first_id = ids[int(table.values.usable.argmin())]
        notes.append(f"Rows without {lacking}, which get cluster -1: {blank:,} (first {first_id[:40]!r}).")
    return notes


def _scale_notes(table: PreparedTable, accounting: dict[str, Any], scale: str) -> list[str]:
    notes = []
    if accounting["log_scaled"]:
        notes.append(f"Put on a logarithmic scale for their heavy tails: {format_names(accounting['log_scaled'])}.")
    if accounting["scale"] == "auto" and (pairs := table.recipe.scaling.places):
        names = table.recipe.sources_of([column for pair in pairs for column in pair])
        notes.append(f"Read as places on the globe: {format_names(names)}.")
    if scale == "auto" and accounting["scale"] == "none":
        notes.append(f"Left the values unscaled, as the columns seem to share a unit; {option('scale')} changes that.")
    else:
        notes.append(_SCALE_NOTES[accounting["scale"]])
    if weighted := accounting["down_weighted"]:
        notes.append(f"Gave less weight to columns with few values, which would split rows: {format_names(weighted)}.")
    return notes
