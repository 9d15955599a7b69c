"""The report's charts as Matplotlib axes, for notebooks. Matplotlib loads with the first of them."""

from __future__ import annotations

from functools import cache
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.errors import InputError
from gpuclust.report.layout import FRAME
from gpuclust.report.style import NO_CLUSTER, PALETTE, color
from gpuclust.report.tags import make_tags, place_tags
from gpuclust.report.traits import Amount
from gpuclust.report.words import shortened

if TYPE_CHECKING:
    from matplotlib.axes import Axes

    from gpuclust.report.explanation import Report

_MOST_BARS = 30
_CHINESE_FONTS = ("CJK", "Source Han", "PingFang", "YaHei", "SimHei", "WenQuanYi", "Heiti", "Arial Unicode")


def plot_map(report: Report, ax: Axes | None = None, *, names: bool = True) -> Axes:
    """The map of the items, coloured by cluster."""
    ax, chart = _axes(ax, 10, 7), report.map
    size = np.clip(16_000 / len(chart.labels), 4, 24)
    x, y = chart.points.T
    ax.scatter(x, y, c=[color(label) for label in chart.labels], s=size, alpha=0.7, linewidths=0)
    named = {cluster.number: cluster.name if names else "" for cluster in report.clusters}
    for tag in place_tags(chart.points, make_tags(chart.points, chart.labels, named)):
        tint, badge = color(tag.cluster), tag.badge
        ax.plot(*zip(tag.anchor, badge, strict=True), color=tint, linewidth=0.8)
        circle = {"boxstyle": "circle,pad=0.25", "facecolor": tint, "edgecolor": "white"}
        ax.text(*badge, str(tag.cluster), color="white", size=8, ha="center", va="center", bbox=circle)
        side = "right" if tag.is_mirrored else "left"
        ax.text(tag.text_x, badge[1], "\n".join(tag.lines), size=9, ha=side, va="center", **_plain_text())
    ax.set(xlim=(0, FRAME[0]), ylim=(0, FRAME[1]), aspect="equal")
    ax.set_axis_off()
    return ax


def plot_sizes(report: Report, ax: Axes | None = None) -> Axes:
    clusters = report.clusters[:_MOST_BARS]
    ax = _bar_axes(ax, [f"{shortened(cluster.name, 50)}  {cluster.number}" for cluster in clusters])
    bars = ax.barh(range(len(clusters)), [c.size for c in clusters], color=[color(c.number) for c in clusters])
    ax.bar_label(bars, fmt="{:,.0f}", padding=3)
    ax.set_xlabel(f"{report.nouns.item}s")
    return ax


def plot_traits(report: Report, cluster: int, ax: Axes | None = None) -> Axes:
    traits = next((each.traits for each in report.clusters if each.number == cluster), None)
    if traits is None:
        raise InputError(f"cluster must be the number of one of the report's clusters, not {cluster!r}")
    ax = _bar_axes(ax, [trait.phrase for trait in traits])
    for row, trait in enumerate(traits):
        if isinstance(trait, Amount):
            start, mark, end, rest = trait.ranks
            ax.plot(mark, row, "o", color=color(cluster))
        else:
            start, end, rest = 0, trait.here, trait.rest
        ax.barh(row, end - start, 0.5, left=start, color=color(cluster), alpha=0.5)
        ax.plot(rest, row, "|", color="black", markersize=14)
    ax.set_xlim(0, 1)
    ax.xaxis.set_major_formatter("{x:.0%}")
    ax.set_xlabel(f"rank among all {report.nouns.item}s, or share of the {report.nouns.cluster}")
    return ax


def plot_count(report: Report, ax: Axes | None = None) -> Axes:
    ax, choice = _axes(ax, 7, 3.5), report.choice
    if choice is None or not choice.counts.size:
        ax.text(0.5, 0.5, "No other count was weighed.", ha="center", transform=ax.transAxes)
        return ax
    colors = np.where(choice.counts == choice.count, PALETTE[0], NO_CLUSTER)
    ax.bar(list(map(str, choice.counts)), choice.scores, color=colors)
    ax.set(xlabel=f"number of {report.nouns.cluster}s", ylabel=f"how well similar {report.nouns.item}s stay together")
    return ax


def _axes(ax: Axes | None, width: float, height: float) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def _bar_axes(ax: Axes | None, names: list[str]) -> Axes:
    ax = _axes(ax, 9, 1 + 0.3 * len(names))
    ax.set_yticks(range(len(names)), names, **_plain_text())
    ax.yaxis.set_inverted(True)
    return ax


def _plain_text() -> dict[str, Any]:
    """Users' text: no $...$ formulas, and Chinese from whichever installed font has it."""
    return {"parse_math": False, "usetex": False, "family": ["sans-serif", *_chinese_font()]}


@cache
def _chinese_font() -> list[str]:
    from matplotlib.font_manager import fontManager

    names = sorted({font.name for font in fontManager.ttflist if "Mono" not in font.name})
    return [name for known in _CHINESE_FONTS for name in names if known in name][:1]
