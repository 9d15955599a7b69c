"""Emulated arrays behave as CuPy's do. On a GPU, these tests check that claim against CuPy itself."""

import numpy as np
import pytest

from tests import emulator

cp = pytest.importorskip("cupy")

pytestmark = pytest.mark.cuda


@pytest.mark.parametrize(
    "statement",
    [
        "device + host",
        "host + device",
        "cp.sqrt(host)",
        "cp.concatenate([device, host])",
        "np.asarray(device)",
        "host[device]",
        "device[:] = host",
        "range(device.max())",
        "cp.errstate",
        "cp.sum(device, where=True)",
        "device.max(initial=0)",
        "cp.add(device, 1, where=True)",
        "cp.argsort(device, kind='mergesort')",
        "cp.lexsort((device, device))",
        "cp.minimum.reduceat(device, device)",
        "cp.asarray(['text'])",
    ],
)
def test_what_cupy_refuses_is_refused(statement):
    with pytest.raises((TypeError, ValueError, AttributeError, IndexError, NotImplementedError)):
        exec(statement, {"cp": cp, "np": np, "device": cp.arange(4), "host": np.arange(4)})


def test_results_stay_on_the_device():
    values = cp.arange(6, dtype=np.float32)
    for result in values.sum(), values[2], cp.count_nonzero(values), values @ values, np.sqrt(values.max()):
        assert isinstance(result, cp.ndarray)
        assert result.shape == ()
    assert (np.float32(2) < values).tolist() == [False] * 3 + [True] * 3
    assert (2.0 * values).dtype == np.float32


def test_views_share_memory():
    values = cp.zeros((2, 3), np.int32)
    values.T[1] = 1
    values.reshape(-1)[::5] += 2
    cp.from_dlpack(values)[0, 2] = 7
    assert values.tolist() == [[2, 1, 7], [0, 1, 2]]
    assert cp.asarray(values) is values


@pytest.mark.emulated
def test_any_repeated_index_may_win():
    target = cp.zeros(20, int)
    target[cp.arange(200) // 10] = cp.arange(200)
    assert (target // 10).tolist() == list(range(20))
    assert (target % 10 != 9).any()


@pytest.mark.emulated
def test_memory_and_downloads_are_counted():
    pool = cp.get_default_memory_pool()
    before = pool.used_bytes()
    with emulator.tally() as counts:
        int(cp.ones(1024).get().sum() + int(cp.ones(1)[0]))
    assert (counts["downloads"], counts["largest download"]) == (2, 1024)
    assert counts["peak bytes"] == before + 8192
    pool.set_limit(before + 4096)
    try:
        with pytest.raises(cp.cuda.memory.OutOfMemoryError):
            cp.ones(1024)
    finally:
        pool.set_limit(0)
