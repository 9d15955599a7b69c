"""Small fits that between them launch every kernel. `make gpu-sanitize` runs this under compute-sanitizer."""

import re
from dataclasses import replace
from unittest.mock import patch

import cupy as cp
import numpy as np

import gpuclust
from bench.datasets import blobs
from gpuclust.backends.cuda import direct_index, launch, search, trees
from gpuclust.backends.cuda.gate import Gate
from gpuclust.backends.cuda.warming import declared
from tests.backends.compiler import all_kernels, first_instance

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


def gates():
    """Each check launches the kernels that its gate guards. The types of rows differ only in an instance."""
    for gate in declared(Gate):
        if not re.search("float(16|64)|unit|narrow", gate.name):
            gate.forget()
            gate.is_open()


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
        gates()
        geometry()
        estimators()
    unused = (kernel for kernel in all_kernels() if launched.isdisjoint(kernel.instances.values()))
    return [first_instance(kernel).expression for kernel in unused]


if __name__ == "__main__":
    cp.cuda.set_allocator(None)  # inside the pool's blocks, an overrun would go unseen
    left_out = kernels_left_out()
    cp.cuda.runtime.deviceSynchronize()
    print(f"Launched {len(all_kernels()) - len(left_out)} kernels. Left out: {', '.join(left_out) or 'none'}.")
