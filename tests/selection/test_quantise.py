"""Rows as integer points."""

import numpy as np
import pytest

from gpuclust.backends import CPU
from gpuclust.backends.protocol.ants import POINT_RADIUS
from gpuclust.selection.quantise import choose_lattice


@pytest.mark.parametrize("d", [1, 3, 500])
def test_points_stay_within_exact_arithmetic_and_keep_their_distances(d):
    rows = np.random.default_rng(d).normal(1e6, 3, (300, d))
    rows[0], rows[-1, 0] = 1e300, 1e6 + 300
    lattice = choose_lattice(rows, "euclidean", CPU)
    points = lattice.quantise(rows, CPU)
    assert np.linalg.norm(points, axis=1).max() <= POINT_RADIUS
    assert (
        abs((points[2:-1] - points[1]) * lattice.step_length - (rows[2:-1] - rows[1])).max()
        <= lattice.step_length
        < 0.1
    )
