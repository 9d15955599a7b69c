"""What the estimators share."""

import sys
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust.backends import CPU, Array, Backend, is_on_device, select_backend
from gpuclust.backends.cpu.threads import run_blocks, spans
from gpuclust.backends.fits import Fit, latest_fit
from gpuclust.core.extent import Extent
from gpuclust.core.validation import as_matrix, checked_row_source, is_a, is_row_source
from gpuclust.errors import BackendError

_COPIED_AT_ONCE = 1 << 22


class Estimator(BaseEstimator):
    """Fitted state is only arrays, numbers, strings, None, and lists or frozen dataclasses of them.

    That is what a model file can hold. Arrays may live on either side, so `predict` moves them first.
    """

    def _matrix(self, X: Any, *, fitting: bool, accept_sparse: bool = False) -> Any:
        """`open_matrix`, with the columns recorded when fitting and compared otherwise."""
        if fitting:  # before X is opened, which may start the GPU
            shape, dtype = getattr(X, "shape", None), str(getattr(X, "dtype", "float64"))
            columns = shape[-1] if isinstance(shape, tuple) and shape else 0
            latest_fit.set(Fit(type(self).__name__, columns, dtype, getattr(self, "metric", "euclidean")))
        else:
            check_is_fitted(self)
        matrix = open_matrix(X, accept_sparse=accept_sparse)
        validate_data(self, X if hasattr(X, "columns") else matrix, reset=fitting, skip_check_array=True)
        return matrix


class Clusterer(ClusterMixin, Estimator):
    """`fit` sets `extent_ = measure_extent(...)`, and `predict` gives -1 to rows far outside it. None flags no row."""

    extent_: Extent | None

    def _extent(self) -> Extent | None:
        return vars(self).get("extent_")  # a model of format 1 has none


def open_matrix(X: Any, *, accept_sparse: bool = False) -> Any:
    """`as_matrix`, except that rows which live in a file or on a Dask cluster are left there."""
    if is_a(X, "dask.array.Array"):
        X = _dask_rows(X)
    return checked_row_source(X) if is_row_source(X) else as_matrix(X, accept_sparse=accept_sparse)


def _dask_rows(array: Any) -> Any:
    """The array's rows on the cluster of the open client. Without one, it is read like any row source."""
    if distributed := sys.modules.get("distributed"):
        try:
            client = distributed.get_client()
        except ValueError:
            if distributed.futures_of(array):
                raise BackendError(
                    "the rows were persisted on a Dask cluster whose client is closed; "
                    "predict with a model, or save it, while the client is open"
                ) from None
        else:
            from gpuclust.core.distributed.rows import DaskRows

            return DaskRows(array, client)
    return array.compute_chunk_sizes() if np.isnan(array.shape).any() else array


def rows_to_keep(X: Any, matrix: Any) -> Any:
    """The training rows for `predict`: a copy of what is in memory, else the file or source itself."""
    if is_row_source(X):
        # A Dask array outlives the chunks that were computed from it, but may not know its own length.
        return X if X.shape == matrix.shape else X.compute_chunk_sizes()
    if isinstance(X, np.memmap):
        return matrix
    if not isinstance(matrix, np.ndarray):
        return matrix.copy()
    kept: Any = np.empty(matrix.shape, matrix.dtype)  # beside a GPU's fit, one core's copy is a long wait
    run_blocks(lambda here: np.copyto(kept[here], matrix[here]), spans(len(kept), _COPIED_AT_ONCE // kept.shape[1]))
    return kept


def backend_holding(matrix: Any) -> Backend:
    return select_backend("cuda") if is_on_device(matrix) else CPU


def like_input(result: Array, matrix: Any) -> Array:
    """`result` on the device if `matrix` is there, else on the host."""
    return backend_holding(matrix).arrays.asarray(result)


def numbers_by_size(labels: Array, count: int, backend: Backend, weights: Array | None = None) -> Array:
    """(count + 1,) int32 new number of each label: largest cluster first, ties to the earliest row.

    The last entry is -1, so indexing with `labels` keeps noise. Empty clusters come last. `weights` are integers.
    """
    xp = backend.xp
    slots = xp.where(labels < 0, count, labels)
    sizes = xp.zeros(count + 1, np.int64)
    backend.arrays.add_at(sizes, slots, 1 if weights is None else weights)
    first_rows = xp.full(count + 1, labels.size, np.int64)
    backend.arrays.minimum_at(first_rows, slots, xp.arange(labels.size))
    numbers = xp.full(count + 1, -1, np.int32)
    numbers[xp.lexsort(xp.stack([first_rows[:count], -sizes[:count]]))] = xp.arange(count, dtype=np.int32)
    return numbers
