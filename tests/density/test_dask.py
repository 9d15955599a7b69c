import dask.array
import numpy as np
import pytest
from distributed import Client

from gpuclust import DBSCAN, HDBSCAN
from tests.density.test_hdbscan import uneven

ROWS = uneven(2, 400)


@pytest.fixture(scope="module")
def client():
    with Client(n_workers=2, threads_per_worker=1, processes=False, dashboard_address=None) as opened:
        yield opened


@pytest.mark.parametrize(
    ("kind", "settings", "extra"),
    [(HDBSCAN, {"store_centers": "both"}, {}), (DBSCAN, {}, {}), (DBSCAN, {"eps": 1}, {"sample_weight": 0.25})],
)
def test_a_cluster_gives_the_labels_of_one_process(client, kind, settings, extra):
    spread, alone = (kind(**settings).fit(rows, **extra) for rows in (dask.array.from_array(ROWS, (150, -1)), ROWS))
    assert np.array_equal(spread.labels_, alone.labels_) and alone.n_clusters_ > 1
    assert np.array_equal(spread.predict(ROWS + 0.1), alone.predict(ROWS + 0.1))
