"""The map's dots under each of the method's best counts."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from gpuclust.backends import to_host
from gpuclust.report.clusters import describe_clusters

if TYPE_CHECKING:
    from gpuclust.report.explanation import Report

_MOST_NAMED = 200


@dataclass(frozen=True)
class MapLevel:
    count: int
    labels: np.ndarray  # of the dots
    names: dict[int, str]
    sizes: np.ndarray  # estimated from the dots; the outliers' last


def other_levels(report: Report) -> list[MapLevel]:
    estimator, dots, levels = report.estimator, report.map.dots, []
    for count in report.choice.next_best if report.choice else ():
        if report.method.keeps_rows:
            labels = to_host(estimator.labels_at(count))[dots.rows]
        else:
            labels = to_host(estimator.labels_at(count, dots.features))
        slots = max(count, int(labels.max()) + 1) + 1
        sizes = np.bincount(labels % slots, dots.weights, slots)
        numbers = np.flatnonzero(sizes[:-1])[:_MOST_NAMED]
        relabelled = replace(dots, labels=labels)
        clusters = describe_clusters(report.dataset, relabelled, estimator.metric, sizes, numbers, may_quote=True)
        names = {cluster.number: cluster.name for cluster in clusters}
        levels.append(MapLevel(count, labels, names, sizes.round().astype(np.int64)))
    return levels
