"""The nearest rows to a few queries: one float32 product with all rows, in a frame that is kept between searches."""

import numpy as np

from gpuclust.backends.cpu.frames import CentredFrame, floods, pairs_at_once, true_cells
from gpuclust.backends.cpu.pairs import keep_nearest, measure
from gpuclust.backends.cpu.threads import spans
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.search import Neighbors


class Scan:
    def __init__(self, points: Array) -> None:
        sample = np.sort(points[:: len(points) // 64 + 1], axis=0)
        self._points, self._frame = points, CentredFrame(sample[len(sample) // 2], np.float32)
        self._terms = self._frame.terms([points[span].T for span in spans(len(points), 512)])

    def nearest(self, k: int, queries: Array) -> Neighbors | None:
        """None if the filter floods."""
        n = len(self._points)
        lists = Neighbors(np.empty((len(queries), k)), np.empty((len(queries), k), np.int32))
        for span in spans(len(queries), pairs_at_once() // n) if len(queries) > 1 else [slice(0, 1)]:
            factor = self._frame.other_factor(queries[span].T)
            lower = factor.T @ self._terms  # on BLAS's own threads: its rounding cannot change the result
            kth = lower.min(axis=1) if k == 1 else np.partition(lower, k - 1, axis=1)[:, k - 1]
            rows, partners = true_cells(lower <= self._frame.upper_bounds(kth, factor[-1])[:, None])
            if floods(len(rows) - 2 * k * len(lower), lower.size, np.float32):
                return None
            keep_nearest(lists, measure(queries, rows + span.start, self._points, partners), first=True)
        return lists
