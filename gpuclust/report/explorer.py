"""What the page's script knows of each dot: its id, and its clustered and described columns. Nothing else."""

from __future__ import annotations

import json
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from gpuclust.core.wording import printable
from gpuclust.report import tags
from gpuclust.report.layout import FRAME
from gpuclust.report.levels import MapLevel
from gpuclust.report.profile import leading_entries, strength
from gpuclust.report.sample import described_variables, identify
from gpuclust.report.style import NO_CLUSTER, PALETTE
from gpuclust.report.variables import Variable
from gpuclust.report.words import may_be_years, shortened

if TYPE_CHECKING:
    from gpuclust.report.explanation import Report

_MOST_COLUMNS, _LONGEST_TEXT, _ENTRIES_OF_AN_ITEM = 60, 160, 6


@dataclass(frozen=True)
class Explorer:
    json: str
    columns: int  # how many of a table's are in it
    all_columns: int


def explorer_data(report: Report, levels: Sequence[MapLevel], dot: float, most_bytes: int) -> Explorer:
    """`levels` start with the chosen one. Texts are cut and columns left out until the JSON fits."""
    chart, dataset, dots = report.map, report.dataset, report.map.dots
    data: dict[str, Any] = {
        "nouns": asdict(report.nouns),
        "isWhole": dots.rows.size == report.total,
        "frame": FRAME.tolist(),
        "palette": PALETTE,
        "noCluster": NO_CLUSTER,
        "dot": dot,
        "tag": {
            "cell": tags.CELL,
            "badge": tags.BADGE,
            "line": tags.LINE,
            "tie": tags.LONGEST_TIE,
            "most": tags.MOST_TAGS,
        },
        "x": chart.points[:, 0].round(2).tolist(),
        "y": (FRAME[1] - chart.points[:, 1]).round(2).tolist(),
        "levels": [_level(level, chart.points) for level in levels],
    }
    variables = _variables(report)
    columns = [_column(variable) for variable in variables[:_MOST_COLUMNS]]
    texts = {"ids": identify(dataset, dots.rows)}
    if dataset.kind != "table":
        if dataset.captions is not None:
            texts["captions"] = [dataset.captions[row] for row in dots.rows.tolist()]
        leading = (dots.leading_entries(place, _ENTRIES_OF_AN_ITEM) for place in range(dots.rows.size))
        texts["entries"] = [", ".join(dataset.profile_names[j] for j in each) for each in leading]
        entries = list(leading_entries(report.clusters).items())[: _MOST_COLUMNS - len(columns)]
        holders = (dots.entries[:, [j for j, _ in entries]] > 0).T.tocsr()
        rows = np.split(holders.indices, holders.indptr[1:-1])
        data["entryColumns"] = [[shortened(name), own.tolist()] for (_, name), own in zip(entries, rows, strict=False)]
    share = 1.0
    while True:
        length, kept = max(int(share * _LONGEST_TEXT), 4), columns[: int(share * _MOST_COLUMNS)]
        cut = {name: [shortened(text, length) for text in each] for name, each in texts.items()}
        text = json.dumps(data | cut | {"columns": kept}, ensure_ascii=False, separators=(",", ":"))
        text = text.replace("<", "\\u003c")  # nothing in it can end its element
        if (size := len(text.encode())) <= most_bytes or not share:
            return Explorer(text, len(kept), len(variables))
        share = share * np.clip(most_bytes / size, 0, 0.85) if share > 0.02 else 0


def _level(level: MapLevel, points: np.ndarray) -> dict[str, Any]:
    names = {number: printable(name) for number, name in level.names.items()}
    return {
        "count": level.count,
        "labels": level.labels.tolist(),
        "names": {number: shortened(name, 200) for number, name in names.items()},
        "tags": [
            {"cluster": tag.cluster, "lines": tag.lines, "width": tag.width, "height": tag.height}
            | {"x": tag.anchor[0], "y": round(FRAME[1] - tag.anchor[1], 1)}
            for tag in tags.make_tags(points, level.labels, names)
        ],
    }


def _variables(report: Report) -> list[Variable]:
    """The described columns, then the clustered ones, the most telling first."""
    data, dots = report.dataset, report.map.dots
    if data.is_embedding:
        return dots.variables
    strengths = {
        each.column: strength(measures, report.shares) for measures in report.measures for each in measures[:1]
    }
    clustered = sorted(dots.variables, key=lambda variable: -strengths.get(variable.name, 0))
    return [*described_variables(data, dots.rows, dots.weights), *clustered]


def _column(variable: Variable) -> dict[str, Any]:
    """Small values keep seven digits, which is all that single precision has; large ones keep their cents."""
    values, is_known = variable.values, np.isfinite(variable.values)
    if (values[is_known] % 1 == 0).all() and (abs(values[is_known]) < 2**53).all():
        cells = np.where(is_known, values, 0).astype(np.int64).tolist()
    else:
        sizes = abs(np.where(is_known, values, 0)).clip(1e-290)
        digits = 12 if variable.kind == "date" or sizes.max() >= 1e5 else 7
        scales = 10 ** (digits - np.ceil(np.log10(sizes))).clip(0)
        cells = (np.rint(values * scales) / scales).tolist()
    for place in np.flatnonzero(~is_known).tolist():
        cells[place] = None
    column = {"name": shortened(variable.name), "kind": variable.kind, "values": cells}
    if variable.is_amount:
        return column | {"isYear": may_be_years(variable.quartiles.tolist())}
    return column | {"levels": [shortened(level, 60) for level in variable.levels]}
