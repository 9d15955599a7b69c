"""Check KNeighborsTransformer inside scanpy, which CI does not install: python -m bench.scanpy_check

It runs on the 700 blood cells that come with scanpy, against scanpy's default and scikit-learn's transformer.
"""

from typing import Any

import scanpy as sc
from sklearn.neighbors import KNeighborsTransformer

import gpuclust


def neighbors(**settings: Any) -> Any:
    cells = sc.datasets.pbmc68k_reduced()
    sc.pp.neighbors(cells, **settings)
    return cells


def main() -> None:
    for metric in ("euclidean", "cosine"):
        ours = neighbors(transformer=gpuclust.KNeighborsTransformer(n_neighbors=15, metric=metric))
        # Given a transformer, scanpy keeps one more distance for each cell than it does by default.
        references = {
            "distances": neighbors(transformer=KNeighborsTransformer(n_neighbors=15, metric=metric)),
            "connectivities": neighbors(n_neighbors=15, metric=metric),
        }
        for name, theirs in references.items():
            apart = abs(ours.obsp[name] - theirs.obsp[name]).max()
            print(f"{metric}: {name} differ by at most {apart:.1e}")
            assert apart < 1e-3
        sc.tl.leiden(ours, flavor="igraph", n_iterations=2)
        print(f"{metric}: Leiden finds {ours.obs['leiden'].nunique()} clusters in the graph")


if __name__ == "__main__":
    main()
