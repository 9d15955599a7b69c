"""The only classes that a model file can hold, each under a name that lasts when the class moves."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any

from gpuclust.errors import InputError
from gpuclust.persistence import schemas

_SCHEMAS = [import_module(f"{schemas.__name__}.{module.name}") for module in iter_modules(schemas.__path__)]
KINDS: dict[str, schemas.Kind] = {name: kind for schema in _SCHEMAS for name, kind in schema.KINDS.items()}
FROM_VERSION_1: schemas.Migrations = {name: step for schema in _SCHEMAS for name, step in schema.FROM_VERSION_1.items()}


def kind_of(instance: Any) -> str:
    """The stored name of the instance's class."""
    cls = type(instance)
    for name, kind in KINDS.items():
        if kind.home.endswith(f":{cls.__name__}") and kind.type() is cls:
            return name
    raise InputError(
        f"a model file cannot hold the type {cls.__name__}; it holds gpuclust's estimators and vectorizers, "
        "and a Pipeline of those with scikit-learn's scalers or PCA"
    )
