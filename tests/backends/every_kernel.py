"""Small fits that between them launch every kernel. `make gpu-sanitize` runs this under compute-sanitizer."""

from dataclasses import replace
from unittest.mock import patch

import cupy as cp
import numpy as np

import gpuclust
from bench.datasets import blobs
from gpuclust.backends.cuda import direct_index, launch, search, trees, wide_index, wide_sweep
from tests.backends.compiler import all_kernels, first_instance
from tests.backends.trials import tiled, trial_answers, trial_rows

ON_GPU = {"backend": "cuda"}


def search_among(rows):
    gpuclust.nearest_neighbors(rows, 5, **ON_GPU)
    gpuclust.radius_neighbors(rows, rows.shape[1] ** 0.5, **ON_GPU)
    gpuclust.minimum_spanning_tree(rows, min_samples=2, **ON_GPU)


def geometry():
    search_among(blobs(300, 3, 4)[0])
    rows = blobs(300, 37, 4)[0]
    rows[::9] = rows[0]
    # Enough tiles for symmetric sweeps; and then the float32 tiles of older cards.
    with patch.object(search, "tile_rows", lambda n, d: 30), patch.object(direct_index, "_MOST_WORK", 0):
        search_among(rows)
    with patch.object(launch, "_describe", return_value=replace(launch.current_device(), capability=75)):
        search_among(rows.astype(np.float64))


def special_searches():
    with patch.object(wide_index, "_LEAST_WORK", 0), patch.object(wide_sweep.Sweep, "is_sharp", lambda sweep: True):
        trial_answers(tiled(wide_index.WideIndex)(trial_rows("float32", n=700)), tiled(wide_index.WideIndex))
    narrow = blobs(100, 3, 4)[0]
    gpuclust.nearest_neighbors(narrow, 50, **ON_GPU)
    gpuclust.NearestNeighbors(radius=1, **ON_GPU).fit(narrow).radius_neighbors(narrow[:9])
    gpuclust.nearest_neighbors(blobs(100, 70, 4)[0], 3, metric="cosine", **ON_GPU)


def estimators():
    rows = blobs(300, 11, 4)[0]
    trees.lowest_connected(cp.asarray([[0, 2], [3, 2]], np.int32), 5)
    for estimator in (
        gpuclust.MSTClustering(**ON_GPU),
        gpuclust.MSTClustering(9, **ON_GPU),
        gpuclust.MSTClustering(4, cut="local", metric="cosine", **ON_GPU),
        gpuclust.FuzzyCMeans(**ON_GPU),
        gpuclust.FuzzyCMeans(70, m=1.3, init="random", max_iter=2, **ON_GPU),
        gpuclust.AntClustering(**ON_GPU),
        gpuclust.AntClustering(rule="classic", **ON_GPU),
    ):
        estimator.fit(rows[:120] if getattr(estimator, "rule", "") == "classic" else rows).predict(rows[:50])
    wide = blobs(140, 65, 4)[0]
    gpuclust.FuzzyCMeans(init=wide[:128], m=1.1, max_iter=1, **ON_GPU).fit(wide)


def kernels_left_out():
    launched, run = set(), launch.Instance.launch

    def spy(instance, *arguments, **keywords):  # a mock would keep every array alive
        launched.add(instance)
        run(instance, *arguments, **keywords)

    with patch.object(launch.Instance, "launch", spy), patch("gpuclust.graph.group_graph._FEW_LINKS", 0):
        special_searches()
        geometry()
        estimators()
    unused = (kernel for kernel in all_kernels() if launched.isdisjoint(kernel.instances.values()))
    return [first_instance(kernel).expression for kernel in unused]


if __name__ == "__main__":
    cp.cuda.set_allocator(None)  # inside the pool's blocks, an overrun would go unseen
    left_out = kernels_left_out()
    cp.cuda.runtime.deviceSynchronize()
    print(f"Launched {len(all_kernels()) - len(left_out)} kernels. Left out: {', '.join(left_out) or 'none'}.")
