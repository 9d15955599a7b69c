"""How a log's requests become rows."""

from gpuclust.persistence.schemas import Kind, Migrations

KINDS = {"log-recipe": Kind("gpuclust.io.logs.interest:LogRecipe", {"pages": "pages"})}
FROM_VERSION_1: Migrations = {}
