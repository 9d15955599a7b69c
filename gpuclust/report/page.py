"""report.html: one file, with no scripts and no links to the outside."""

from __future__ import annotations

import re
from functools import cache
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from gpuclust import __version__
from gpuclust.report import charts, words
from gpuclust.report.style import color, map_tags
from gpuclust.report.traits import Amount

if TYPE_CHECKING:
    from jinja2 import Environment

    from gpuclust.report.explanation import Report

_MOST_CARDS = 100


def render_page(report: Report) -> str:
    has_map = report.labels.size > 0
    return (
        _environment()
        .get_template("report.html")
        .render(
            report=report,
            nouns=report.nouns,
            cards=report.clusters[:_MOST_CARDS],
            drawing=charts.map_drawing(report.map) if has_map else None,
            tags=map_tags(report.map, report.clusters) if has_map else [],
            method=type(report.estimator).__name__,
            settings=words.settings_of(report.estimator),
        )
    )


@cache
def _environment() -> Environment:
    from jinja2 import Environment, PackageLoader, StrictUndefined

    environment = Environment(
        loader=PackageLoader("gpuclust.report"),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=_as_text,
    )
    environment.filters.update(
        color=color, counted=words.counted, number=words.number, percent=words.percent, short=words.shortened
    )
    environment.filters.update(thousands="{:,}".format, breakable=_breakable)
    environment.tests["amount"] = lambda trait: isinstance(trait, Amount)
    environment.globals.update(version=__version__, side=charts.MAP_SIDE, curve_drawing=charts.curve_drawing)
    return environment


def _breakable(text: str) -> str:
    """Escaped text that may wrap inside LONG_COLUMN_NAMES and /long/addresses."""

    return Markup("<wbr>").join(re.split(r"(?<=\w[_/])", words.printable(text)))


def _as_text(value: Any) -> Any:
    if isinstance(value, float):
        return f"{value:.1f}"
    return words.printable(value) if type(value) is str else value
