"""How a table's columns become rows."""

from typing import Any

from gpuclust.persistence.schemas import Kind, Migrations


def _scaling_covers_columns(recipe: Any) -> bool:
    return recipe.scaling.columns.max() < sum(column.width for column in recipe.fields)


KINDS = {
    "table-recipe": Kind("gpuclust.io.tables:TableRecipe", fits_together=_scaling_covers_columns),
    "table-column": Kind("gpuclust.io.tables.fields:Field"),
    "table-scaling": Kind(
        "gpuclust.preprocessing.scaling:Scaling",
        dict.fromkeys(("columns", "fill", "knee", "centre", "spread"), "columns"),
    ),
}
FROM_VERSION_1: Migrations = {}
