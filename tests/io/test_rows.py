"""Input that stays on disk."""

import pickle
import shutil
import tracemalloc

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from gpuclust import FuzzyCMeans
from gpuclust.backends.memory import limited_to
from gpuclust.core import spools
from gpuclust.errors import InputError, TooLargeError
from gpuclust.io import rows
from gpuclust.io.rows import ParquetRows
from gpuclust.io.tables import load_table


@pytest.fixture
def points():
    rng = np.random.default_rng(0)
    return (rng.normal(size=(3000, 4)) + 20 * rng.integers(0, 3, (3000, 1))).astype(np.float32)


@pytest.fixture
def folder(tmp_path, points, monkeypatch):
    monkeypatch.setattr(rows, "_BATCH_CELLS", 1)
    names = [f"row {number}" for number in range(len(points))]
    table = pa.table({"name": names, "a": points[:, 0], "rest": list(points[:, 1:])})
    for part, (start, stop) in {1: (0, 1000), 2: (1000, 1000), 10: (1000, 3000)}.items():
        pq.write_table(table[start:stop], tmp_path / f"part-{part}.parquet", row_group_size=700)
    return tmp_path


def test_parquet_rows_slice_like_the_array(folder, points):
    source = ParquetRows(folder)
    assert (source.shape, source.dtype, source.columns) == (points.shape, points.dtype, ["a", "rest"])
    picked = np.random.default_rng(0).integers(-3000, 3000, 500)
    for index in (*np.s_[:10, 10:900, 650:2500, 5:5, ::-7, 2990:4000], -1, picked, points[:, 0] > 30, np.s_[3:9, 1]):
        assert_array_equal(source[index], points[index], strict=True)
    assert_array_equal(np.asarray(pickle.loads(pickle.dumps(source))), points)
    with pytest.raises(IndexError):
        source[3000]
    with pytest.raises(InputError, match="no column of numbers named 'name'"):
        ParquetRows(folder, columns=["name"])


def test_fuzzy_c_means_streams_parquet_rows(folder, points):
    streamed = FuzzyCMeans(3, backend="cpu").fit(ParquetRows(folder))
    assert_array_equal(streamed.cluster_centers_, FuzzyCMeans(3, backend="cpu").fit(points).cluster_centers_)


def test_a_memory_limit_moves_results_to_disk_and_changes_no_bit(folder, monkeypatch):
    roomy = load_table(folder, scale="standard")
    monkeypatch.setattr(spools, "_MAX_LISTED_IDS", 128)
    with limited_to(1000):
        tight = load_table(folder, scale="standard")
    assert isinstance(tight.features, np.memmap) and isinstance(tight.profile, np.memmap)
    assert_array_equal(tight.features, roomy.features, strict=True)
    assert (list(tight.ids), tight.ids[-1], tight.ids[5:7]) == (roomy.ids, "row 2999", ["row 5", "row 6"])


@pytest.mark.parametrize("scale", ["none", "standard"])
def test_an_array_file_is_not_loaded(tmp_path, scale):
    np.save(tmp_path / "a.npy", np.random.default_rng(0).random((1_500_000, 8), np.float32))
    tracemalloc.start()
    with limited_to("10MB"):
        dataset = load_table(tmp_path / "a.npy", scale=scale)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < dataset.features.nbytes / 3
    assert (len(dataset.ids), dataset.ids[-1]) == (1_500_000, "1500000")


def test_too_little_temporary_space_is_refused_with_the_size(folder, monkeypatch):
    usage = shutil.disk_usage(folder)._replace(free=100)
    monkeypatch.setattr(shutil, "disk_usage", lambda path: usage)
    with limited_to(1000), pytest.raises(TooLargeError, match="48 KB of temporary space"):
        load_table(folder)
