"""The one randomized SVD (subspace iteration), on all cores. Fixed blocks give the same bits on any number of them."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from gpuclust.backends.cpu.threads import map_blocks, spans

_BLOCK_ROWS = 4096
_BLOCK_COLUMNS = 1 << 14
_OVERSAMPLING = 16
_NEGLIGIBLE = 1e-11  # share of the top eigenvalue below which a direction is float32 rounding


def singular_directions(
    matrix: Any, count: int, steps: int = 5, advance: Callable[[int], object] = lambda _: None
) -> np.ndarray:
    """(d, at most `count`) float32: the leading right singular vectors of a host array or CSR matrix.

    `advance(1)` is called after each of the `steps`.
    """
    blocks = _column_blocks(matrix)
    basis = _row_basis(blocks, count, steps, advance, is_centered=False)
    directions = np.concatenate([_product(transposed, basis) for _, transposed in blocks])
    return np.ascontiguousarray(_product(directions, _whitening(_gram(directions))[:, :count]))


def principal_components(matrix: Any, count: int, steps: int = 2) -> np.ndarray:
    """(n, at most `count`) float32: the rows, less their mean, on their leading principal axes.

    Its memory does not grow with the number of columns of a sparse matrix. Values must be of moderate size.
    """
    blocks = _column_blocks(matrix if sparse.issparse(matrix) else matrix - matrix.mean(axis=0))
    basis = _row_basis(blocks, count, steps, lambda _: None, is_centered=True)
    values, vectors = _eigen(sum(_gram(_product(transposed, basis)) for _, transposed in blocks))
    return _product(basis, (vectors * np.sqrt(values))[:, :count])


def _column_blocks(matrix: Any) -> list[tuple[Any, Any]]:
    """Each block of columns, and its transpose."""
    if not sparse.issparse(matrix):
        return [(matrix, matrix.T)]
    by_column = matrix.T.tocsr()
    return [(by_column[span].T.tocsr(), by_column[span]) for span in spans(matrix.shape[1], _BLOCK_COLUMNS)]


def _row_basis(
    blocks: list[tuple[Any, Any]], count: int, steps: int, advance: Callable[[int], object], *, is_centered: bool
) -> np.ndarray:
    """Orthonormal columns that span the leading left singular vectors. Centring them centres the matrix."""
    n, d = blocks[0][0].shape[0], sum(block.shape[1] for block, _ in blocks)
    basis = np.random.default_rng(0).standard_normal((n, min(count + _OVERSAMPLING, n, d)), np.float32)
    basis -= basis.mean(axis=0) * is_centered
    for _ in range(steps):
        image = np.zeros_like(basis)
        for block, transposed in blocks:
            image += _product(block, _product(transposed, basis))
        image -= image.mean(axis=0, dtype=np.float64) * is_centered
        basis = _product(image, _whitening(_gram(image)))
        advance(1)
    return basis


def _product(left: Any, right: np.ndarray) -> np.ndarray:
    parts = map_blocks(
        lambda rows: (left[rows] @ right).astype(np.float32, copy=False), spans(left.shape[0], _BLOCK_ROWS)
    )
    return np.concatenate(list(parts))


def _gram(columns: np.ndarray) -> Any:
    def of_block(rows: slice) -> np.ndarray:
        block = columns[rows].astype(np.float64)
        return block.T @ block

    return sum(map_blocks(of_block, spans(len(columns), _BLOCK_ROWS)))


def _eigen(gram: Any) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues that are more than rounding, and their vectors, strongest first."""
    [(values, vectors)] = map_blocks(np.linalg.eigh, [gram])
    kept = np.flatnonzero(values > _NEGLIGIBLE * values.max(initial=0))[::-1]
    return values[kept], vectors[:, kept]


def _whitening(gram: Any) -> np.ndarray:
    """What turns the columns with this Gram matrix into their left singular vectors."""
    values, vectors = _eigen(gram)
    return vectors / np.sqrt(values)


def is_flat(rows: np.ndarray) -> bool:
    """Whether three axes hold 99% of the variance, so that the rows are a shape that one could look at."""
    offsets = rows - rows.mean(axis=0, dtype=np.float64)
    if rows.shape[1] <= 3 or not offsets.any():
        return True
    offsets /= abs(offsets).max()
    return bool(np.square(principal_components(offsets, 3)).sum() >= 0.99 * np.square(offsets).sum())
