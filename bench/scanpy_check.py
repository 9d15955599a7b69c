"""Check KNeighborsTransformer inside scanpy, which CI does not install: python -m bench.scanpy_check

It runs on the 700 blood cells that come with scanpy, against scikit-learn's transformer.
"""

import numpy as np
import scanpy as sc
from sklearn.neighbors import KNeighborsTransformer

import gpuclust


def main() -> None:
    for metric in ("euclidean", "cosine"):
        ours, theirs = sc.datasets.pbmc68k_reduced(), sc.datasets.pbmc68k_reduced()
        sc.pp.neighbors(theirs, transformer=KNeighborsTransformer(n_neighbors=15, metric=metric))
        sc.pp.neighbors(ours, transformer=gpuclust.KNeighborsTransformer(n_neighbors=15, metric=metric))
        for name in ("distances", "connectivities"):
            found, expected = ours.obsp[name], theirs.obsp[name]
            print(
                f"{metric} {name}: {found.nnz:,} and {expected.nnz:,} entries, {abs(found - expected).max():.1e} apart"
            )
            np.testing.assert_allclose(found.toarray(), expected.toarray(), atol=1e-4)
        sc.tl.leiden(ours, flavor="igraph", n_iterations=2)
        print(f"{metric}: Leiden finds {ours.obs['leiden'].nunique()} clusters in the graph")


if __name__ == "__main__":
    main()
