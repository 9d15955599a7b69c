"""Numbers and users' text, as a person would want to read them."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from gpuclust.core.wording import printable
from gpuclust.preprocessing.scaling import EARTH_RADIUS_KM

DISTANCES = ("radius", "eps", "cluster_selection_epsilon")  # the parameters that are radians between places


@dataclass(frozen=True)
class Nouns:
    item: str
    cluster: str
    trait: str


NOUNS = {
    "table": Nouns("row", "cluster", "column"),
    "logs": Nouns("visitor", "segment", "page"),
    "docs": Nouns("document", "topic", "term"),
}


def shortened(text: object, length: int = 80) -> str:
    line = printable(str(text)[: 4 * length])
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(parts: Sequence[str], conjunction: str) -> str:
    return f" {conjunction} ".join(filter(None, [", ".join(parts[:-1]), parts[-1]]))


def percent(share: float) -> str:
    if not math.isfinite(share):
        return "missing"
    if 0 < share < 0.0005:
        return "<0.1%"
    return f"{share:.1%}" if 0 < share < 0.0995 or 0.995 <= share < 1 else f"{share:.0%}"


def number(value: float, scale: float | None = None) -> str:
    """Three significant digits, or more if that is needed to show differences of the size `scale`."""
    if not math.isfinite(value):
        return "missing"
    if value == 0 or not 1e-5 <= abs(value) < 1e15:
        return f"{value + 0.0:.3g}"
    decimals = min(max(2 - math.floor(math.log10(min(abs(value), scale or math.inf))), 0), 12)
    text = f"{value:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def amount(value: float, usual: Sequence[float], is_date: bool) -> str:
    """A value of a column, as exact as is needed to tell its `usual` values apart."""
    spread = max(usual) - min(usual)
    if is_date and -719_162 <= value < 2_932_896:  # the years 1 to 9999
        time = datetime(1970, 1, 1) + timedelta(seconds=round(value * 86_400))
        return time.date().isoformat() if spread > 7 else time.isoformat(" ", "minutes")
    text = number(value, spread if spread > 0 else None)
    return text.replace(",", "") if may_be_years(usual) and abs(value) < 10_000 else text


def may_be_years(usual: Sequence[float]) -> bool:
    return all(1500 <= value < 2200 for value in usual)


def degrees(value: float) -> str:
    return number(value, 0.01)


def settings_of(estimator: Any) -> dict[str, Any]:
    """The parameters that shape an estimator's result, in JSON's types. Places are kilometres apart."""
    settings = {
        name: value if isinstance(value, str | int | float | None) else shortened(value)
        for name, value in estimator.get_params().items()
        if name not in ("backend", "memory_limit", "checkpoint")
    }
    for name in DISTANCES if estimator.metric == "haversine" else ():
        if isinstance(radians := settings.get(name), int | float):
            settings[name] = float(f"{radians * EARTH_RADIUS_KM:.12g}")
    return settings
