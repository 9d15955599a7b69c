"""report.html: one file, which makes no request and runs no script but its own."""

from __future__ import annotations

import re
from base64 import b64encode
from functools import cache
from hashlib import sha256
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from markupsafe import Markup

from gpuclust import __version__
from gpuclust.core.wording import printable
from gpuclust.errors import option
from gpuclust.report import charts, words
from gpuclust.report.explorer import explorer_data
from gpuclust.report.layout import FRAME
from gpuclust.report.levels import MapLevel
from gpuclust.report.style import color
from gpuclust.report.tags import BADGE, LINE, MOST_TAGS, make_tags, place_tags
from gpuclust.report.traits import Amount

if TYPE_CHECKING:
    from jinja2 import Environment

    from gpuclust.report.explanation import Report

MOST_CARDS = 100
_PAGE_BYTES, _DATA_BYTES = 4_900_000, 3_000_000


def render_page(report: Report, *, is_framed: bool = False) -> str:
    """`is_framed` is for the `srcdoc` of an iframe, whose links would otherwise lead to the page around it."""
    clusters = [cluster for cluster in report.clusters if cluster.size >= report.fewest_shown]
    script = _script() if report.shows_rows and report.labels.size else ""
    parts: dict[str, Any] = {
        "report": report,
        "nouns": report.nouns,
        "clusters": clusters,
        "cards": clusters[:MOST_CARDS],
        "heat": charts.heat_map(report, clusters, report.outliers >= report.fewest_shown) if clusters else None,
        "drawing": None,
        "levels": [],
        "script": Markup(script),
        "script_hash": b64encode(sha256(script.encode()).digest()).decode(),
        "is_framed": is_framed,
        "estimator": type(report.estimator).__name__,
        "settings": words.settings_of(report.estimator),
    }
    template = _environment().get_template("report.html")
    if report.labels.size:
        chart, names = report.map, {cluster.number: printable(cluster.name) for cluster in clusters}
        parts["drawing"] = charts.map_drawing(chart, is_blurred=not report.shows_rows)
        parts["earth"] = charts.earth_drawing(chart) if chart.method == "earth" else None
        points = chart.points if report.shows_rows else charts.blurred(chart.points)  # a name is tied to a dot
        parts["tags"] = place_tags(points, make_tags(points, chart.labels, dict(list(names.items())[:MOST_TAGS])))
    if not script:
        return template.render(parts, explorer=None)
    levels = parts["levels"] = [MapLevel(report.sizes.size, chart.labels, names, report.sizes), *report.other_levels]
    explorer = explorer_data(report, levels, parts["drawing"].dot, _DATA_BYTES)
    page = template.render(parts, explorer=explorer)
    if (excess := len(page.encode()) - _PAGE_BYTES) > 0:
        room = len(explorer.json.encode()) - excess
        page = template.render(parts, explorer=explorer_data(report, levels, parts["drawing"].dot, room))
    return page


def _script() -> str:
    return (files("gpuclust.report") / "templates" / "explorer.js").read_text(encoding="utf-8")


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
        optimized=False,  # folding constants takes longer than the one rendering
    )
    environment.filters.update(
        color=color, counted=words.counted, number=words.number, percent=words.percent, short=words.shortened
    )
    environment.filters.update(thousands="{:,}".format, breakable=_breakable)
    environment.tests["amount"] = lambda trait: isinstance(trait, Amount)
    environment.globals.update(version=__version__, frame=FRAME.tolist(), badge_size=BADGE, line_height=LINE)
    environment.globals.update(count_points=charts.count_points, option=option)
    return environment


def _breakable(text: str) -> str:
    """Escaped text that may wrap inside LONG_COLUMN_NAMES and /long/addresses."""
    return Markup("<wbr>").join(re.split(r"(?<=\w[_/])", printable(text)))


def _as_text(value: Any) -> Any:
    if isinstance(value, float):  # a place in a chart; figures are spelled by filters
        return f"{value:.1f}"
    return printable(value) if type(value) is str else value
