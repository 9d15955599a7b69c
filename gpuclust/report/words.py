"""Numbers and users' text, as a person would want to read them."""

import math
import re
from dataclasses import dataclass
from typing import Any

# Control codes, the marks that reverse the direction of text, and the halves of undecodable file names.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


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


def printable(text: object) -> str:
    """One line that a terminal or a browser shows as it is."""
    return _UNPRINTABLE.sub("\ufffd", " ".join(str(text).split()))


def shortened(text: object, length: int = 80) -> str:
    line = printable(str(text)[: 4 * length])
    return line if len(line) <= length else line[: length - 1].rstrip() + "…"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def percent(share: float) -> str:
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


def settings_of(estimator: Any) -> dict[str, Any]:
    """The parameters that shape an estimator's result, in JSON's types."""
    return {
        name: value if isinstance(value, str | int | float | None) else shortened(value)
        for name, value in estimator.get_params().items()
        if name not in ("backend", "memory_limit", "checkpoint")
    }
