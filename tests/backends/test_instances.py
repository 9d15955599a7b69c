"""On a full card, each instance of a search gives the bits of a plainer one. The emulator tests only a few of them."""

import numpy as np
import pytest

import gpuclust

pytestmark = pytest.mark.gpu
STORAGES = ["float32", "float64", "float16", "bfloat16", "unit"]


def plain_copy(rows):
    from gpuclust.backends.cuda.rows import unit_rows

    return unit_rows(rows.source) if hasattr(rows, "source") else rows.astype(np.promote_types(rows.dtype, "f4"))


@pytest.mark.parametrize("storage", STORAGES)
def test_the_float16_tiles_read_any_storage(storage):
    from gpuclust.backends.cuda.tile_index import TileIndex
    from tests.backends.trials import assert_agree, tiled, trial_answers, trial_rows

    rows, build = trial_rows(storage), tiled(TileIndex)
    assert_agree(trial_answers(build(rows), build), trial_answers(build(plain_copy(rows)), build))


@pytest.mark.parametrize("shared_bytes", [None, 99 * 1024])
@pytest.mark.parametrize("storage", STORAGES)
def test_the_int8_filter_agrees_with_the_float16_tiles(monkeypatch, storage, shared_bytes):
    from dataclasses import replace

    from gpuclust.backends.cuda import launch, wide_index, wide_sweep
    from gpuclust.backends.cuda.tile_index import TileIndex
    from tests.backends.trials import assert_agree, tiled, trial_answers, trial_rows

    card = launch.current_device()
    monkeypatch.setattr(launch, "_describe", lambda _: replace(card, shared_bytes=shared_bytes or card.shared_bytes))
    monkeypatch.setattr(wide_index, "_LEAST_WORK", 0)
    monkeypatch.setattr(wide_sweep.Sweep, "is_sharp", lambda sweep: True)
    rows, build = trial_rows(storage), tiled(TileIndex)
    wide = tiled(wide_index.WideIndex)(rows)
    assert_agree(trial_answers(wide, build), trial_answers(build(rows), build))
    assert not wide.work.get().any()


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("d", [2, 3, 4, 6, 8, 20])
def test_long_lists_and_new_rows_agree_with_the_cpu(dtype, d):
    rows = np.random.default_rng(0).normal(size=(20_000, d)).astype(dtype)
    ours, twin = (gpuclust.NearestNeighbors(backend=name).fit(rows) for name in ("cuda", "cpu"))
    distances, indices = twin.kneighbors(n_neighbors=60)
    np.testing.assert_array_equal(ours.kneighbors(n_neighbors=60)[1], indices)
    found, expected = (
        model.radius_neighbors_graph(rows[:5000] + 0.01, float(np.median(distances[:, 9]))) for model in (ours, twin)
    )
    assert found.nnz > 5000 and (found != expected).nnz == 0
