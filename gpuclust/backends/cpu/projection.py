"""Wide rows on their leading principal axes: a filter that is cheaper by the dimensions that it leaves out.

Orthonormal axes lengthen no difference. Let R bound the rows' distance from the centre. Projecting in float64 and
storing in float32 moves a row by less than 1.5 * 2**-24 R, so two rows at distance t end up at most (1 - 2**-10) t + b
apart, where the axes are shrunk by that factor and the blur b is 2**-22 R. Squared, that is at most t² + 2**10 b².
"""

from dataclasses import dataclass

import numpy as np

from gpuclust.backends.cpu.threads import map_blocks, one_blas_thread, spans
from gpuclust.backends.cpu.tiles import Tiles
from gpuclust.backends.protocol import Array

_FEWEST_COLUMNS = 96
_SAMPLE_ROWS, _SAMPLE_QUERIES = 2048, 256
_ROWS_FOR_AN_AXIS = 48
_COST_OF_A_SURVIVOR = 36  # in products of two whole rows
_COST_WORTH_HAVING = 0.85


@dataclass(frozen=True)
class Guide:
    """Stand-ins for the points, by which searches rule pairs out."""

    points: Array  # (n, m) float32
    blur: float


@dataclass(frozen=True)
class Projection:
    centre: Array
    axes: Array  # (d, m) float64, orthonormal

    def guide(self, points: Array) -> Guide:
        projected = np.empty((len(points), self.axes.shape[1]), np.float32)
        axes = self.axes * (1 - 2.0**-10)

        def project(span: slice) -> float:
            offsets = points[span] - self.centre
            projected[span] = offsets @ axes
            return float(np.einsum("ij,ij->i", offsets, offsets).max())

        # The last term covers underflow in float32.
        return Guide(projected, 2.0**-22 * max(map_blocks(project, spans(len(points), 512))) ** 0.5 + 2.0**-120)


def may_pay(targets: Tiles, queries: Tiles, is_visited: Array) -> bool:
    """Whether these visits cost several times as much as finding axes and projecting on them."""
    d, n = targets.columns.shape
    pairs = targets.sizes @ is_visited @ queries.sizes
    return d >= _FEWEST_COLUMNS and pairs > 6 * d * (n + len(queries.rows) + _SAMPLE_ROWS + 8 * d)


def _principal_axes(columns: Array, centre: Array) -> Array:
    """From many more rows than the sample that judges them, which axes of its own would flatter."""
    d, n = columns.shape
    sample, scatter = columns[:, :: max(1, n // (_ROWS_FOR_AN_AXIS * d))], np.zeros((d, d))
    for span in spans(sample.shape[1], _SAMPLE_ROWS):
        offsets = sample[:, span] - centre[:, None]
        scatter += offsets @ offsets.T
    return np.linalg.eigh(scatter)[1][:, ::-1]


def choose_projection(targets: Tiles, queries: Tiles, is_visited: Array, limits: Array) -> Projection | None:
    """The one that a sample of these visits finds cheapest, if any saves much. `limits` are by query position."""
    d = len(targets.columns)
    ours, theirs = (
        np.linspace(0, len(tiles.rows) - 1, count).astype(np.intp)
        for tiles, count in ((targets, _SAMPLE_ROWS), (queries, _SAMPLE_QUERIES))
    )
    rows, asking = targets.columns[:, ours].T.astype(np.float64), queries.columns[:, theirs].T
    centre = np.sort(rows[::32], axis=0)[_SAMPLE_ROWS // 64]
    rows -= centre
    tiles = np.searchsorted(targets.starts, ours, "right") - 1, np.searchsorted(queries.starts, theirs, "right") - 1
    is_counted = is_visited[np.ix_(*tiles)]
    # Among one set of rows, a product mostly serves both sides of a pair.
    left = np.where(is_counted, np.maximum(limits.take(theirs), limits[ours, None] if queries is targets else 0), -1)
    # Rounding blurs the projected distances in proportion to the farthest row, so one wild row ends all this.
    left += 2.0**-32 * (np.linalg.norm(targets.centres - centre, axis=1) + targets.radii).max() ** 2 * is_counted
    costs, step = {}, d // 24
    with one_blas_thread():
        axes = _principal_axes(targets.columns, centre)
        rows, asking = rows @ axes, (asking - centre) @ axes
        for width in range(step, int(_COST_WORTH_HAVING * d), step):
            x, y = rows[:, width - step : width], asking[:, width - step : width]
            left -= (x * x).sum(axis=1)[:, None] + (y * y).sum(axis=1) - 2 * x @ y.T
            costs[width] = width / d + _COST_OF_A_SURVIVOR * np.count_nonzero(left >= 0) / (is_counted.sum() + 1)
    width = min(costs, key=costs.__getitem__)
    return Projection(centre, axes[:, :width]) if costs[width] < _COST_WORTH_HAVING else None
