"""A run: its preprocessing and its estimator."""

from typing import Any

from gpuclust.persistence.schemas import Kind, Migrations


def _recipe_feeds_estimator(run: Any) -> bool:
    return run.recipe.n_features == run.estimator.n_features_in_


KINDS = {"run": Kind("gpuclust.persistence.runs:RunModel", fits_together=_recipe_feeds_estimator)}
FROM_VERSION_1: Migrations = {}
