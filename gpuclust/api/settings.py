"""From a run's options to a method and its estimator."""

from collections.abc import Mapping
from typing import Any

from gpuclust.core.validation import check_choice
from gpuclust.errors import InputError, option, parameter
from gpuclust.preprocessing.scaling import EARTH_RADIUS_KM
from gpuclust.registry import METHODS, Method
from gpuclust.report.words import DISTANCES

AUTO = "auto"
_DEFAULT_METHODS = {"table": AUTO, "logs": "fuzzy", "docs": "ants"}
# These say nothing of which method is wanted.
_GENERAL = {"n_clusters", "metric", "random_state", "backend", "memory_limit", "checkpoint"}


def choose_method(kind: str, method: str, settings: Mapping[str, Any]) -> Method | None:
    """The method that was named, or that `settings` point to; None if the data is to decide."""
    check_choice("method", method, (AUTO, *METHODS))
    if method != AUTO:
        if refusal := _refusal(METHODS[method], settings):
            _refuse_unknown(kind, settings)
            raise InputError(refusal)
        return METHODS[method]
    default, particular = _DEFAULT_METHODS[kind], {name: settings[name] for name in settings.keys() - _GENERAL}
    if default == AUTO and not particular:
        return None
    if "alpha" in particular:  # HDBSCAN has one too, which the commands do not offer
        return choose_method(kind, "ants", particular)
    for name in sorted(METHODS, key=default.__ne__):
        if not _refusal(METHODS[name], particular):
            return choose_method(kind, name, {key: settings[key] for key in settings if key != "random_state"})
    _refuse_unknown(kind, particular)
    raise InputError(f"no one method takes all of {', '.join(map(parameter, sorted(particular)))}")


def _refuse_unknown(kind: str, settings: Mapping[str, Any]) -> None:
    for name in settings:
        if not any(name in _parameters(each) for each in METHODS.values()):
            raise InputError(f"{name} is not an option of any method, nor for reading {kind} input")


def _parameters(method: Method) -> dict[str, Any]:
    return method.estimator_type().get_params()


def _refusal(method: Method, settings: Mapping[str, Any]) -> str | None:
    for name, value in settings.items():
        if name == "radius" and value is None:  # "flag no row as too far" suits every method
            continue
        if name not in _parameters(method):
            return f"{parameter(name)} does not apply to {option('method', method.name)}"
        if method.name == "ants" and name in ("radius", "alpha") and settings.get("rule") != "classic":
            return f"{parameter(name)} applies to ants only with {option('rule', 'classic')}"
    return None


def make_estimator(method: Method, settings: Mapping[str, Any]) -> Any:
    """The estimator with those of `settings` that it has. Distances between places are in kilometres."""
    parameters = _parameters(method)
    taken = {name: value for name, value in settings.items() if name in parameters}
    if method.name != "mst" and taken.get("radius", 0) is None:
        del taken["radius"]
    if taken.get("metric") == "haversine":
        for name in parameters.keys() & DISTANCES:
            if isinstance(kilometres := taken.get(name, parameters[name]), int | float):
                taken[name] = kilometres / EARTH_RADIUS_KM
    return method.estimator_type(**taken)
