"""The clustering methods, named once. The commands, the model files and the report learn of each from here."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

METRICS = ("euclidean", "cosine", "haversine")
_FLAT = METRICS[:2]


@dataclass(frozen=True)
class Method:
    name: str  # as --method takes it
    title: str  # as a sentence names it
    home: str  # "module:class"; imported on first use, so that `gpuclust --help` stays quick
    model_kind: str  # its name in model files
    has_levels: bool = True  # `levels_`, `labels_at` and `choice_`
    keeps_rows: bool = True  # predicts from `training_rows_`
    has_memberships: bool = False  # `predict_with_membership`
    draws_map: bool = False  # `positions_`
    metrics: tuple[str, ...] = METRICS

    @property
    def estimator_type(self) -> Any:
        return resolve(self.home)


METHODS = {
    method.name: method
    for method in (
        Method("mst", "spanning-tree clustering", "gpuclust.mst.estimator:MSTClustering", "mst-clustering"),
        Method(
            "fuzzy",
            "fuzzy c-means",
            "gpuclust.fuzzy.estimator:FuzzyCMeans",
            "fuzzy-c-means",
            keeps_rows=False,
            has_memberships=True,
            metrics=_FLAT,
        ),
        Method(
            "ants",
            "ant clustering",
            "gpuclust.ants.estimator:AntClustering",
            "ant-clustering",
            draws_map=True,
            metrics=_FLAT,
        ),
        Method("hdbscan", "HDBSCAN", "gpuclust.density.hdbscan:HDBSCAN", "hdbscan", has_levels=False),
        Method("dbscan", "DBSCAN", "gpuclust.density.dbscan:DBSCAN", "dbscan", has_levels=False),
    )
}


def resolve(home: str) -> Any:
    module, name = home.split(":")
    return getattr(import_module(module), name)


def method_of(estimator: Any) -> Method | None:
    """The method that `estimator` is an instance of, if it is one of ours."""
    homes = {f"{cls.__module__}:{cls.__name__}" for cls in type(estimator).__mro__}
    return next((method for method in METHODS.values() if method.home in homes), None)
