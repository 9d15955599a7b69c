"""HDBSCAN and DBSCAN models."""

from gpuclust.persistence.schemas import Migrations, clusterer

KINDS = {
    **clusterer(
        "hdbscan",
        {
            **dict.fromkeys(("core_distances_", "probabilities_"), "rows"),
            **dict.fromkeys(("_floors", "_peaks"), "clusters"),
            **{"_min_samples": "", "effective_metric_": "", "exemplar_indices_": "exemplars", "tree_.weights": "edges"},
        },
    ),
    **clusterer("dbscan", {"core_sample_indices_": "cores", "effective_metric_": ""}),
}
FROM_VERSION_1: Migrations = {}
