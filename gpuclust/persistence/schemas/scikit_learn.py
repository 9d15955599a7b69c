"""The steps of scikit-learn that a stored Pipeline may have."""

from gpuclust.persistence.schemas import Kind, Migrations


def _scaler(name: str, *attributes: str) -> Kind:
    shapes = {"n_features_in_": "=columns", **dict.fromkeys(attributes, "?columns")}
    return Kind(f"sklearn.preprocessing:{name}", shapes)


KINDS = {
    "pipeline": Kind("sklearn.pipeline:Pipeline"),
    "standard-scaler": _scaler("StandardScaler", "mean_", "scale_"),
    "min-max-scaler": _scaler("MinMaxScaler", "min_", "scale_"),
    "max-abs-scaler": _scaler("MaxAbsScaler", "scale_"),
    "robust-scaler": _scaler("RobustScaler", "center_", "scale_"),
    "normalizer": Kind("sklearn.preprocessing:Normalizer"),
    "pca": Kind("sklearn.decomposition:PCA", {"components_": "dimensions columns", "mean_": "columns"}),
}
FROM_VERSION_1: Migrations = {}
