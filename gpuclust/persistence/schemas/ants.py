"""Ant models. One of version 1 has no levels and no extent, and predicts from its rows as it always did."""

from dataclasses import replace
from typing import Any

from gpuclust.persistence.schemas import Migrations, clusterer

((_NAME, _KIND),) = clusterer("ants", {"positions_": "rows axes"}).items()


def _fits_together(model: Any) -> bool:
    has_levels = "_choice" in vars(model)
    return _KIND.fits_together(model) and (not has_levels or len(model._levels.pieces) == len(model.labels_))


KINDS = {_NAME: replace(_KIND, fits_together=_fits_together)}
FROM_VERSION_1: Migrations = {}
