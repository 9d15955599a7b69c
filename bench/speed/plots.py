"""A picture for each work: every contender's time on every case."""

import re
from itertools import cycle
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter, NullFormatter


def write_plots(results: dict[str, Any], folder: Path) -> None:
    timed = [case for case in results["cases"] if any("seconds" in each for each in case["outcomes"].values())]
    for work in dict.fromkeys(case["work"] for case in timed):
        name = "-".join(re.findall(r"\w+", work))
        _plot(work, [case for case in timed if case["work"] == work]).savefig(folder / f"{name}.png", dpi=120)


def _plot(work: str, cases: list[dict[str, Any]]) -> Figure:
    figure = Figure(figsize=(8, 1.6 + 0.28 * len(cases)), layout="constrained")
    axes = figure.subplots()
    names = dict.fromkeys(name for case in cases for name in case["outcomes"])
    for number, (name, marker) in enumerate(zip(names, cycle("osD^vPX"))):
        label = name
        for row, case in enumerate(cases):
            outcome = case["outcomes"].get(name, {})
            if seconds := outcome.get("seconds") or outcome.get("cap_seconds"):
                fill = "full" if "seconds" in outcome else "none"
                axes.plot(seconds, row, marker, color=f"C{number}", fillstyle=fill, label=label)
                label = None
    axes.set_yticks(range(len(cases)), [case["name"].removeprefix(work).lstrip(", ") for case in cases])
    axes.set(xscale="log", ylim=(len(cases) - 0.5, -0.5), title=work, xlabel="median time; hollow: stopped at the cap")
    axes.xaxis.set(major_formatter=EngFormatter("s"), minor_formatter=NullFormatter())
    low, high = axes.get_xlim()
    axes.set_xlim(low / 3, high * 4)  # at least a decade, so that a tick is labelled
    axes.grid(alpha=0.3)
    figure.legend(loc="outside lower center", ncols=4, frameon=False)
    return figure
