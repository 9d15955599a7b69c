"""The primitives behind the score, and the hashes that draw its sample, against plain loops."""

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist

from gpuclust.backends import CPU, select_backend, to_host
from gpuclust.backends.protocol.ants import POINT_RADIUS


@pytest.mark.parametrize(("n", "d", "reach"), [(1, 1, 1), (37, 2, 3), (300, 4, POINT_RADIUS // 2), (4096, 3, 9)])
def test_rows_are_ranked_by_distance_and_then_by_number(backend, n, d, reach):
    points, probes = np.random.default_rng(n).integers(-reach, reach + 1, (n, d), np.int32), min(n, 5)
    squared = cdist(points[:probes], points, "sqeuclidean")
    np.fill_diagonal(squared, np.inf)
    found = select_backend(backend).scoring.rank_rows(points, probes)
    np.testing.assert_array_equal(found, squared.argsort(axis=1, kind="stable"))


def test_mates_are_counted_to_both_depths(backend):
    random = np.random.default_rng(0)
    ranked = np.array([random.permutation(150) for _ in range(7)], np.int16)
    clusters, depths = random.integers(3, size=(4, 150), dtype=np.int16), random.integers(1, 151, (4, 2, 7), np.int16)
    found = select_backend(backend).scoring.count_mates(ranked, clusters, depths)
    for (labelling, _, probe), count, depth in zip(np.ndindex(found.shape), found.flat, depths.flat, strict=True):
        assert count == np.sum(clusters[labelling, ranked[probe, :depth]] == clusters[labelling, probe])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("d", [1, 33, 130])
def test_hashes_are_those_of_whole_numbers_on_any_backend(backend, dtype, d):
    def scrambled(word):
        for _ in range(2):
            word = (word ^ word >> 32) * 0xD6E8FEB86659FD93 % 2**64
        return word ^ word >> 32

    rows, engine = (
        np.random.default_rng(0).choice([0, -0.0, 1e-42, -2.5, 7], (9, d)).astype(dtype),
        select_backend(backend),
    )
    words = [[scrambled(int(np.float64(value).view(np.uint64))) if value else 0 for value in row] for row in rows]
    expected = [[sum(row) % 2**64, sum(word * scrambled(j + 1) for j, word in enumerate(row)) % 2**64] for row in words]
    assert to_host(engine.rows.hashes(engine.arrays.asarray(rows))).tolist() == expected
    assert CPU.rows.hashes(sparse.csr_array(rows)).tolist() == expected
