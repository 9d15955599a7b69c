"""How a table's columns become rows."""

from typing import Any

from gpuclust.persistence.schemas import Kind, Migrations, Stored


def _scaling_covers_columns(recipe: Any) -> bool:
    width, scaling = sum(column.width for column in recipe.fields), recipe.scaling
    return scaling.columns.max() < width + 3 * len(scaling.places) and all(max(p) < width for p in scaling.places)


def _list_placeholders(stored: Stored) -> None:
    placeholder = stored.parameters.pop("placeholder")
    stored.parameters["placeholders"] = [] if placeholder is None else [placeholder]


def _rename_scaling(stored: Stored) -> None:
    stored.parameters["cofactor"] = stored.parameters.pop("knee")
    stored.parameters["prototypes"] = stored.parameters.pop("donors")


KINDS = {
    "table-vectorizer": Kind("gpuclust.preprocessing.vectorizer:TableVectorizer", fits_together=lambda v: v.columns_),
    "table-recipe": Kind("gpuclust.preprocessing.recipe:TableRecipe", fits_together=_scaling_covers_columns),
    "table-column": Kind("gpuclust.preprocessing.fields:Field"),
    "table-grouping": Kind("gpuclust.preprocessing.grouping:Grouping"),
    "table-scaling": Kind(
        "gpuclust.preprocessing.scaling:Scaling",
        dict.fromkeys(("columns", "fill", "cofactor", "centre", "spread"), "columns")
        | {"limit": "?columns", "prototypes": "?prototypes columns"},
    ),
}
FROM_VERSION_1: Migrations = {"table-column": _list_placeholders, "table-scaling": _rename_scaling}
