"""Find groups in tables, web logs and documents, on a GPU or a laptop."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from gpuclust.ants.estimator import AntClustering as AntClustering
    from gpuclust.api.cluster import cluster as cluster
    from gpuclust.density.dbscan import DBSCAN as DBSCAN
    from gpuclust.density.hdbscan import HDBSCAN as HDBSCAN
    from gpuclust.fuzzy.estimator import FuzzyCMeans as FuzzyCMeans
    from gpuclust.geometry.api import minimum_spanning_tree as minimum_spanning_tree
    from gpuclust.geometry.api import nearest_neighbors as nearest_neighbors
    from gpuclust.geometry.api import radius_neighbors as radius_neighbors
    from gpuclust.geometry.estimators import KNeighborsTransformer as KNeighborsTransformer
    from gpuclust.geometry.estimators import NearestNeighbors as NearestNeighbors
    from gpuclust.io.logs.interest import interest_matrix as interest_matrix
    from gpuclust.io.rows import ParquetRows as ParquetRows
    from gpuclust.mst.estimator import MSTClustering as MSTClustering
    from gpuclust.persistence.models import load as load
    from gpuclust.persistence.models import save as save
    from gpuclust.preprocessing.vectorizer import TableVectorizer as TableVectorizer
    from gpuclust.text.vectorizer import DocumentVectorizer as DocumentVectorizer

__version__ = "0.2.0"

# Imported on first use, so that `gpuclust --help` loads neither NumPy nor scikit-learn.
_HOMES = {
    "AntClustering": "ants.estimator",
    "DBSCAN": "density.dbscan",
    "HDBSCAN": "density.hdbscan",
    "KNeighborsTransformer": "geometry.estimators",
    "NearestNeighbors": "geometry.estimators",
    "TableVectorizer": "preprocessing.vectorizer",
    "DocumentVectorizer": "text.vectorizer",
    "FuzzyCMeans": "fuzzy.estimator",
    "MSTClustering": "mst.estimator",
    "ParquetRows": "io.rows",
    "cluster": "api.cluster",
    "interest_matrix": "io.logs.interest",
    "load": "persistence.models",
    "minimum_spanning_tree": "geometry.api",
    "nearest_neighbors": "geometry.api",
    "radius_neighbors": "geometry.api",
    "save": "persistence.models",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gpuclust' has no attribute {name!r}")
    return getattr(import_module(f"gpuclust.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
