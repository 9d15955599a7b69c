"""Limits set from outside, forks, and other libraries' arrays and allocators."""

import multiprocessing
import sys
import threading
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from threadpoolctl import threadpool_info, threadpool_limits

from gpuclust import NearestNeighbors, nearest_neighbors
from gpuclust.backends import CPU, host, is_on_device, select_backend
from gpuclust.backends.cpu import threads
from gpuclust.core.checkpoint import Checkpoint
from gpuclust.errors import InputError

MB = 2**20
LINE = np.array([[0.0], [1], [3], [7]])


@pytest.fixture
def cgroup(tmp_path, monkeypatch):
    """Call with the text of /proc/self/cgroup and the files of a made-up hierarchy."""

    def make(own, files):
        for name, text in {"own": own, **files}.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    monkeypatch.setattr(host, "_OWN_GROUPS", tmp_path / "own")
    monkeypatch.setattr(host, "_GROUPS_ROOT", tmp_path)
    for name in ("_memory_limits", "_core_quota"):
        monkeypatch.setattr(host, name, getattr(host, name).__wrapped__)
    return make


def test_the_tightest_version_2_cgroup_decides(cgroup):
    job = {"memory.max": 100 * MB, "memory.current": 90 * MB, "memory.stat": f"anon 5\ninactive_file {60 * MB}"}
    step = {"job/step/memory.max": "max", "job/step/cpu.max": "max 100000", "job/cpu.max": "150000 100000"}
    cgroup("0::/job/step", {f"job/{name}": text for name, text in job.items()} | step)
    with threadpool_limits(8):
        assert (CPU.arrays.available_bytes(), threads.thread_count()) == (70 * MB, 2)


def test_a_container_sees_only_the_top_of_a_version_1_cgroup(cgroup):
    memory = {"limit_in_bytes": 100 * MB, "usage_in_bytes": 30 * MB, "stat": f"active_file 1\ntotal_active_file {MB}"}
    cores = {"cpu,cpuacct/cpu.cfs_quota_us": 100_000, "cpu,cpuacct/cpu.cfs_period_us": 100_000}
    files = {f"memory/memory.{name}": text for name, text in memory.items()} | cores
    cgroup("4:memory:/docker/abc\n3:cpu,cpuacct:/docker/abc", files)
    assert (host.free_memory(), host.core_limit()) == (71 * MB, 1)


@pytest.mark.parametrize("settings", [{"MEM_PER_NODE": 2000}, {"MEM_PER_CPU": 1000}])
def test_slurm_limits_apply_without_a_cgroup(settings, cgroup, monkeypatch):
    for name, value in {"CPUS_ON_NODE": 2, "CPUS_PER_TASK": 1, **settings}.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert host.free_memory() < 2000 * MB
    with threadpool_limits(8):
        assert threads.thread_count() == host.usable_cores() == 1


def test_omp_num_threads_applies_where_blas_cannot_be_seen(monkeypatch):
    monkeypatch.setattr(threads, "_blas", lambda: SimpleNamespace(lib_controllers=[]))
    monkeypatch.setenv("OMP_NUM_THREADS", "1,4")
    assert threads.thread_count() == 1


def blas_threads():
    return min(library["num_threads"] for library in threadpool_info() if library["user_api"] == "blas")


def test_overlapping_callers_restore_the_blas_threads():
    with threadpool_limits(3):
        first, second = (threads.map_blocks(lambda _: threads.thread_count(), [1, 2]) for _ in range(2))
        assert (next(first), next(second), list(first), blas_threads()) == (1, 1, [1], 1)
        assert (list(second), blas_threads()) == ([1], 3)


@pytest.mark.skipif(sys.platform != "linux", reason="forks")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_child_forked_during_another_threads_search_can_search():
    def search():
        assert blas_threads() == 2
        assert nearest_neighbors(LINE, 1)[1].ravel().tolist() == [1, 0, 1, 2]

    def hold():
        with threads.one_blas_thread():
            with threads._limit_lock:
                holding.set()
                forked.wait(0.2)
            forked.wait()

    holding, forked = threading.Event(), threading.Event()
    other, child = threading.Thread(target=hold), multiprocessing.get_context("fork").Process(target=search)
    with threadpool_limits(2):
        other.start()
        holding.wait()
        child.start()
        forked.set()
        other.join()
    child.join(30)
    child.kill()
    assert child.exitcode == 0


def test_a_checkpoint_is_private(tmp_path):
    Checkpoint.open(tmp_path / "progress", {}, LINE).save("rows", rows=LINE)
    assert [path.stat().st_mode & 0o077 for path in tmp_path.rglob("*")] == [0, 0, 0]


@pytest.mark.parametrize("form", [lambda values: values[:, None], lambda values: pd.DataFrame({"a": 0.5, "b": values})])
def test_integers_that_floats_round_are_named(form):
    with pytest.warns(UserWarning, match=r"beyond 2\*\*53"):
        nearest_neighbors(form(2**60 + np.arange(3)), 1)


def test_a_bfloat16_tensor_with_gradients():
    torch = pytest.importorskip("torch")
    tensor = torch.tensor(LINE, dtype=torch.bfloat16, requires_grad=True)
    assert NearestNeighbors(1).fit(tensor).kneighbors()[0].ravel().tolist() == [1, 1, 2, 4]


def test_a_cudf_frame_stays_on_the_device(cuda):
    class Frame:
        columns, shape, dtypes, has_nulls = ("x",), LINE.shape, (LINE.dtype,), False

        def __array__(self, *_, **__):
            raise TypeError("Implicit conversion to a host NumPy array is not allowed")

        def to_cupy(self):
            if self.has_nulls:
                raise ValueError("Column must have no nulls.")
            return select_backend(cuda).xp.asarray(LINE)

    distances, _ = NearestNeighbors(1).fit(Frame()).kneighbors()
    assert is_on_device(distances) and distances.ravel().tolist() == [1, 1, 2, 4]
    Frame.has_nulls = True
    with pytest.raises(InputError, match="none missing"):
        nearest_neighbors(Frame(), 1)


def test_dlpack_is_preferred_to_the_array_interface(cuda):
    arrays = select_backend(cuda).arrays
    owned = arrays.asarray(LINE)
    both = SimpleNamespace(__dlpack__=owned.__dlpack__, __dlpack_device__=owned.__dlpack_device__)
    both.__cuda_array_interface__ = {"typestr": "|V2"}
    assert arrays.asarray(both).data.ptr == owned.data.ptr


@pytest.mark.parametrize(("unused", "expected"), [(600, (500, 600)), (10, (100, 100))])
def test_the_budget_sees_the_room_in_an_rmm_pool(cuda, monkeypatch, unused, expected):
    def allocate(size, dtype):
        if size > unused * MB:
            raise MemoryError

    allocate.__module__ = "rmm.allocators.cupy"
    adaptor = SimpleNamespace(upstream_mr=SimpleNamespace(pool_size=lambda: 900 * MB))
    engine = select_backend(cuda)
    for name in ("rmm", "rmm.mr"):
        monkeypatch.setitem(sys.modules, name, SimpleNamespace(get_current_device_resource=lambda: adaptor))
    monkeypatch.setattr(engine.xp.cuda, "get_allocator", lambda: allocate, raising=False)
    monkeypatch.setattr(engine.xp.cuda.runtime, "memGetInfo", lambda: (100 * MB, 1000 * MB))
    monkeypatch.setattr(engine.xp, "empty", allocate)
    assert expected[0] * MB <= engine.arrays.available_bytes() <= expected[1] * MB
