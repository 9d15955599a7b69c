"""Importing the libraries is most of a small run, and half of that is for two which a command hardly ever uses.

scikit-learn imports scipy.stats for one helper. It and PyArrow import pandas, if installed, to know its frames.
"""

import sys
from importlib import import_module
from types import ModuleType
from typing import Any


class _WithoutPandas:
    @staticmethod
    def find_spec(name: str, *_: Any) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


class _LateStats(ModuleType):
    """Stands in for scipy.stats, and imports it if anything is asked of it."""

    def __getattr__(self, name: str) -> Any:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]
        return getattr(import_module(self.__name__), name)


def import_libraries() -> None:
    """Only for a process that is given no pandas frame. Both libraries can still be imported afterwards."""
    sys.modules.setdefault("scipy.stats", _LateStats("scipy.stats"))
    sys.meta_path.insert(0, _WithoutPandas)
    try:
        import_module("sklearn.base")
        import_module("pyarrow").array([])  # it looks for pandas once
    finally:
        sys.meta_path.remove(_WithoutPandas)
