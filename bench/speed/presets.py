"""The lists of cases."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from bench.datasets import KINDS
from bench.speed.inputs import GENERATED, SPATIAL
from bench.speed.model import Case
from bench.speed.targets import Faster, Memory, Relative, Within

TREE, NEAREST, RADIUS = "minimum_spanning_tree", "nearest_neighbors", "radius_neighbors"
MST, FUZZY, ITERATION, ANTS = "MSTClustering.fit", "FuzzyCMeans.fit", "fuzzy iteration", "AntClustering.fit"
HDBSCAN, DBSCAN, PREDICT = "HDBSCAN.fit", "DBSCAN.fit", "predict of one row"
M = 1_000_000
_SIZE_15 = {"min_cluster_size": 15}
_QUITEFAST = ("quitefastmst",)


@dataclass(frozen=True)
class Preset:
    cases: list[Case]
    cap_seconds: float
    repeat_seconds: float
    backend: str | None = None  # None takes the GPU if there is one


def _grouped(**groups: list[Case]) -> list[Case]:
    return [replace(case, group=group) for group, cases in groups.items() for case in cases]


def _quick() -> list[Case]:
    matrix_works = TREE, NEAREST, RADIUS, "partition", MST, FUZZY
    return [
        *(Case(work, "blobs", 10_000, 32) for work in matrix_works),
        *(Case(TREE, kind, 10_000, d) for kind, d in (("uniform", 2), ("heavy-tailed", 8), ("duplicates", 128))),
        Case(HDBSCAN, "blobs", 10_000, 32, _SIZE_15, ("scikit-learn",)),
        Case(DBSCAN, "blobs", 10_000, 32, {"neighbors": 15}),
        Case("merge_duplicates", "duplicates", 10_000, 32),
        Case(ITERATION, "blobs", 10_000, 32, {"m": 2}),
        Case(ANTS, "blobs", 10_000, 128, peers=()),  # UMAP alone takes longer to compile than all of these
        Case("DocumentVectorizer", "", 2_000),
        Case("gpuclust --help"),
        Case("gpuclust table", "", 1_000, 16),
        Case("gpuclust predict", "", 1_000, 16),
        Case("gpuclust logs", "", 50_000),
        Case("gpuclust docs", "", 1_000),
    ]


def _cpu_targets() -> list[Case]:
    worst_trees = (("blobs", 10_000, 2), ("heavy-tailed", 100_000, 8), ("uniform", 100_000, 8))
    return _grouped(
        wide=[
            Case(NEAREST, GENERATED, 40_000, 384, peers=("faiss",), targets=(Faster(2.5),)),
            Case(TREE, GENERATED, 40_000, 384, peers=("faiss, 15 nearest",), targets=(Faster(2),)),
            Case(PREDICT, GENERATED, 20_000, 384, targets=(Faster(0.25),)),
        ],
        narrow=[Case(TREE, *shape, peers=_QUITEFAST, targets=(Faster(0.5),)) for shape in worst_trees],
        fuzzy=[
            Case(ITERATION, "blobs", 200_000, 32, {"clusters": 20, "m": m, **more}, targets=(Faster(times),))
            for more in ({}, {"dtype": "float64"})
            for m, times in ((2, 15), (1.3, 10))
        ],
        hdbscan=[
            Case(HDBSCAN, kind, n, d, _SIZE_15, ("fast_hdbscan",), (Faster(times),))
            for kind, n, d, times in (
                *((GENERATED, 130_000, d, times) for d, times in ((5, 1.3), (10, 2), (50, 2))),
                *((name, *shape, 3) for name, shape in SPATIAL.items()),
            )
        ],
        dbscan=[
            Case(DBSCAN, name, *shape, {"neighbors": neighbors}, targets=(Faster(1.5),))
            for name, shape in SPATIAL.items()
            for neighbors in (3, 30, 300)
        ],
        topics=[Case(ANTS, GENERATED, 130_000, 384, peers=("EVoC",), targets=(Faster(2),))],
        basic=_basic_cpu_targets(),
    )


def _basic_cpu_targets() -> list[Case]:
    trees = (
        ("blobs", 50_000, 32, 15),
        ("blobs", 20_000, 128, 15),
        ("uniform", 50_000, 32, 4),
        ("blobs", 200_000, 8, 2),
        ("uniform", M, 2, 0.25),
        ("blobs", M, 2, 0.25),
    )
    few_ants = Case(ANTS, "blobs", 20_000, 128, peers=())
    return [
        *(Case(TREE, kind, n, d, peers=_QUITEFAST, targets=(Faster(times),)) for kind, n, d, times in trees),
        Case(MST, "blobs", 50_000, 32, targets=(Faster(10),)),
        Case(MST, "blobs", 200_000, 32, peers=(), targets=(Memory(1e9),)),
        *(
            Case(work, kind, 50_000, 32, targets=(Faster(times),))
            for work in (NEAREST, RADIUS)
            for kind, times in (("blobs", 4), ("uniform", 1))
        ),
        Case(FUZZY, "blobs", 2 * M, 32, {"clusters": 100}, peers=(), targets=(Memory(3e8, beyond_input=True),)),
        Case(ANTS, "r8", 7_674, 128, peers=("UMAP + HDBSCAN",), targets=(Faster(5),)),
        few_ants,
        Case(ANTS, "blobs", 200_000, 128, peers=(), targets=(Relative(few_ants, "20,000 rows", 12),)),
        Case("gpuclust --help", targets=(Within(0.3),)),
        Case("gpuclust table", "", 1_000, 16, targets=(Within(3),)),
        Case("gpuclust logs", "", M, targets=(Faster(3),)),
    ]


def _gpu_targets() -> list[Case]:
    def alone(work: str, kind: str, n: int, d: int, seconds: float, **options: object) -> Case:
        return Case(work, kind, n, d, options, (), (Within(seconds),))

    def nearest(n: int, d: int, seconds: float) -> Case:
        return Case(NEAREST, GENERATED, n, d, {}, ("flashlib", "PyTorch float16"), (Within(seconds),))

    def hdbscan(kind: str, n: int, d: int, seconds: float) -> Iterator[Case]:
        yield (tree := Case(TREE, kind, n, d, {"min_samples": 15}, ()))
        beyond = Relative(tree, "its tree", seconds=0.1 * n / M)
        yield (fit := Case(HDBSCAN, kind, n, d, _SIZE_15, ("flashlib", "cuML"), (Within(seconds), beyond)))
        yield Case(HDBSCAN, kind, n, d, _SIZE_15 | {"min_samples": 100}, (), (Relative(fit, "min_samples=15", 2),))

    estimators = ("MSTClustering", "FuzzyCMeans", "AntClustering", "HDBSCAN", "DBSCAN")
    return _grouped(
        basic=_basic_gpu_targets(),
        wide=[
            nearest(M, 384, 0.9),
            alone(NEAREST, GENERATED, M, 384, 0.9, dtype="float16"),
            Case(NEAREST, GENERATED, M, 384, peers=(), from_host=True),
            alone(RADIUS, GENERATED, M, 384, 0.8, cosine=0.1),
            *(alone(TREE, GENERATED, M, 384, 1.1, min_samples=count) for count in (1, 15)),
            alone(MST, GENERATED, M, 384, 1.5),
            Case(MST, GENERATED, M, 384, peers=(), from_host=True),
            nearest(300_000, 768, 0.18),
            nearest(300_000, 1536, 0.3),
            alone(FUZZY, GENERATED, M, 384, 0.3, clusters=1000, max_iter=20, tol=0),
            # With m given, no collapse makes it start again.
            alone(FUZZY, GENERATED, M, 384, 0.3, clusters=1000, max_iter=20, tol=0, m=1.01),
            alone(ANTS, GENERATED, M, 384, 0.6),
            alone(ANTS, GENERATED, M, 384, 1.2, clusters=1000),
        ],
        small=[
            alone(TREE, "unequal blobs", M, 32, 0.25),
            Case(NEAREST, "uniform", 10_000, 32, peers=("flashlib",), targets=(Within(0.001),)),
        ],
        hdbscan=[*hdbscan(GENERATED, M, 5, 0.12), *hdbscan(GENERATED, M, 50, 0.5), *hdbscan("uniform", 10 * M, 3, 0.5)],
        cold=[alone("first fit", "blobs", 300_000, 48, 6, estimator=name) for name in estimators],
        huge=[alone(NEAREST, GENERATED, 10 * M, 384, 80)],
    )


def _basic_gpu_targets() -> list[Case]:
    limits = (
        ("uniform", M, 32, 0.7),
        ("uniform", M, 128, 1.5),
        ("blobs", M, 32, 0.2),
        ("blobs", 10 * M, 32, 6),
        ("uniform", 10 * M, 3, 0.15),
    )
    trees = [Case(TREE, kind, n, d, peers=(), targets=(Within(seconds),)) for kind, n, d, seconds in limits]
    fits = [
        Case(MST, tree.kind, tree.n, tree.d, peers=(), targets=(Relative(tree, "its tree", 2),))
        for tree in trees
        if tree.n == M
    ]
    return [
        *trees,
        *fits,
        Case(ANTS, "blobs", M, 128, peers=(), targets=(Within(0.5),)),
        Case(ITERATION, "blobs", 10 * M, 32, {"clusters": 16, "m": 2}, ("plain CuPy",), (Within(0.001), Faster(10))),
        # Uniform rows leave nothing to prune, and the peers take as long on any.
        *(
            Case(work, "uniform", M, 32, peers=("flashlib", "torch.cdist"), targets=(Faster(2),))
            for work in (NEAREST, RADIUS)
        ),
    ]


def _full() -> list[Case]:
    """Sizes rise tenfold. A contender leaves a series once its next size would pass the time cap or not fit."""
    every_d = 2, 8, 32, 128, 768
    series = [
        *((work, kind, d, {}) for work in (TREE, NEAREST, MST) for kind in KINDS for d in every_d),
        *((work, GENERATED, 384, {}) for work in (TREE, NEAREST, MST, ANTS, PREDICT)),
        *((HDBSCAN, kind, d, _SIZE_15) for kind in (*KINDS, GENERATED) for d in (2, 5, 50)),
        *((DBSCAN, kind, d, {"neighbors": 15}) for kind in KINDS for d in (2, 32)),
        *((RADIUS, kind, d, {}) for kind in KINDS for d in (2, 32, 768)),
        *((FUZZY, kind, d, {}) for kind in KINDS for d in (2, 32, 768)),
        *((ITERATION, "blobs", d, {"clusters": k, "m": m}) for d in (2, 32, 768) for k, m in ((16, 2), (256, 1.3))),
        *((ANTS, kind, d, {}) for kind in KINDS for d in (32, 128, 768)),
        *((work, kind, 32, {}) for work in ("merge_duplicates", "partition") for kind in ("uniform", "duplicates")),
    ]
    sizes = [10**power for power in range(3, 9)]
    return [
        *(Case(work, kind, n, d, options) for work, kind, d, options in series for n in sizes),
        *(Case(work, "", n) for work in ("DocumentVectorizer", "gpuclust docs") for n in sizes[:3]),
        *(Case(work, "", n, 16) for work in ("gpuclust table", "gpuclust predict") for n in sizes[:4]),
        *(Case("gpuclust logs", "", n) for n in sizes[2:5]),
        Case("gpuclust --help"),
        Case("gpuclust info"),
        Case("first fit", "blobs", 300_000, 48, {"estimator": "MSTClustering"}),
    ]


PRESETS = {
    "quick": Preset(_quick(), cap_seconds=10, repeat_seconds=0.3),
    "cpu-targets": Preset(_cpu_targets(), cap_seconds=30, repeat_seconds=2, backend="cpu"),
    "gpu-targets": Preset(_gpu_targets(), cap_seconds=10, repeat_seconds=0.5, backend="cuda"),
    "full": Preset(_full(), cap_seconds=60, repeat_seconds=1),
}
