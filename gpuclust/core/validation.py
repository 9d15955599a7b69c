"""Checks at the public edge. Everything below it trusts its arguments."""

import datetime
import math
import sys
import warnings
from collections.abc import Collection
from importlib.util import find_spec
from numbers import Integral, Real
from typing import Any

import numpy as np

from gpuclust.backends import Array, Backend, count_true, is_on_device, select_backend
from gpuclust.errors import InputError, in_a_command, parameter

MAX_ROWS = 2**31 - 2**16  # row indices are int32, with room for padding
METRICS = ("euclidean", "cosine")
SEARCH_METRICS = (*METRICS, "haversine")  # of the methods that need no mean of rows


def check_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{_subject(name)} must be one of {', '.join(map(repr, choices))}, not {value!r}")


def check_integer(name: str, value: Any, minimum: int) -> None:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < minimum:
        raise InputError(f"{_subject(name)} must be an integer of at least {minimum}, not {value!r}")


def check_number(name: str, value: Any, minimum: float, maximum: float = math.inf, *, above: bool = False) -> None:
    """A finite number from `minimum` (left out if `above`) to `maximum`."""
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (math.isfinite(number) and minimum <= number <= maximum) or (above and number == minimum):
        lower = f"above {minimum:g}" if above else f"of at least {minimum:g}"
        upper = f" and at most {maximum:g}" if maximum < math.inf else ""
        raise InputError(f"{_subject(name)} must be a finite number {lower}{upper}, not {value!r}")


def _subject(name: str) -> str:
    """`name` is a parameter, and may go on: "m (unless 'auto')"."""
    first, space, remark = name.partition(" ")
    return parameter(first) + space + remark


def too_few_rows(name: str, wanted: int, found: int, kind: str = "distinct rows") -> InputError:
    """The error for a parameter that asks for more rows than there are."""
    for_scikit_learn = " (n_samples=1)" * (found == 1 and not in_a_command.get())  # its checks look for this
    return InputError(f"{parameter(name)} is {wanted:,}, but there are only {found:,} {kind}{for_scikit_learn}")


def searched_metric(metric: Any, metric_params: Any = None, p: Any = None) -> str:
    """Our name of a metric that is given in scikit-learn's way."""
    parameters = dict(metric_params or {})
    power = parameters.pop("p", 2 if p is None else p)
    check_choice("metric", metric, (*SEARCH_METRICS, "l2", "minkowski"))
    if metric == "minkowski" and power != 2:
        raise InputError(f"metric='minkowski' is supported with p=2 only, not p={power!r}")
    if unknown := [name for name, value in parameters.items() if value is not None]:
        raise InputError(f"metric_params {unknown} are not supported")
    return metric if metric in SEARCH_METRICS else "euclidean"


def checked_weights(sample_weight: Any, n: int, backend: Backend, *, signed: bool = False) -> Array | None:
    """(n,) float64 on the backend. Only `signed` ones may be negative."""
    if sample_weight is None:
        return None
    try:
        if is_on_device(sample_weight):
            weights = select_backend("cuda").arrays.asarray(sample_weight)
        else:
            weights = np.asarray(sample_weight, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"sample_weight must hold numbers: {error}") from error
    if weights.ndim == 0:
        weights = np.full(n, float(weights))
    if weights.shape != (n,):
        raise InputError(f"sample_weight must have the shape ({n},), not {weights.shape}")
    weights = backend.arrays.asarray(weights).astype(np.float64, copy=False)
    if count_true(is_bad := ~backend.xp.isfinite(weights) | (weights < (-np.inf if signed else 0))):
        row = int(is_bad.argmax())
        rule = "finite" if signed else "finite and at least 0"
        raise InputError(f"sample_weight must be {rule}, but row {row} has {float(weights[row])}")
    if not count_true(weights != 0):
        raise InputError("sample_weight must have at least one weight that is not zero")
    return weights


def is_a(value: Any, *kinds: str) -> bool:
    """Whether `value` is of a class such as "pandas.Series", without importing a library that may be absent."""
    homes = (kind.rpartition(".") for kind in kinds)
    return any(isinstance(value, getattr(sys.modules.get(module), name, ())) for module, _, name in homes)


def as_matrix(X: Any, *, accept_sparse: bool = False) -> Any:
    """X as a non-empty 2-D array of numbers (or CSR), left where it lives. Its values are not yet checked."""
    from sklearn.utils import check_array  # late, here and below: the log reader needs neither it nor SciPy

    given = X = _readable_tensor(X)
    if is_on_device(X):
        try:
            X = select_backend("cuda").arrays.asarray(X)
        except (TypeError, ValueError, NotImplementedError) as error:
            raise InputError(f"X must hold numbers, with none missing: {error}") from error
        if X.ndim != 2 or 0 in X.shape or not (X.dtype.kind in "biuf" or X.dtype.name == "bfloat16"):
            raise InputError(f"X must be a 2-D array of real numbers with rows and columns, not {X.dtype} {X.shape}")
    else:
        if isinstance(X, np.ndarray) and X.dtype.name == "bfloat16":
            X = X.astype(np.float32)
        if hasattr(X, "__dlpack__") and not hasattr(X, "__array__"):
            X = np.from_dlpack(X)
        if isinstance(X, np.ma.MaskedArray) and X.mask.any():
            X = np.where(X.mask, np.nan, X.data)  # to be refused like any missing value
        try:
            X = check_array(X, accept_sparse=accept_sparse and "csr", ensure_all_finite=False, input_name="X")
            X = X.astype(np.float64) if X.dtype == object else X  # as a categorical column leaves it
        except (ValueError, np.exceptions.DTypePromotionError) as error:
            raise InputError(_first_cell_that_is_no_number(X) or str(error)) from error
    if X.shape[0] > MAX_ROWS:
        raise InputError(f"X has {X.shape[0]:,} rows; the limit is {MAX_ROWS:,}")
    _warn_of_long_integers(X, list(getattr(given, "dtypes", [X.dtype])))
    return X


def _readable_tensor(X: Any) -> Any:
    """PyTorch exports no tensor that records gradients, and NumPy has no bfloat16. CuPy takes it from ml_dtypes."""
    if not is_a(X, "torch.Tensor"):
        return X
    is_readable = X.dtype != sys.modules["torch"].bfloat16 or (X.is_cuda and find_spec("ml_dtypes"))
    return X.detach() if is_readable else X.detach().float()


def _warn_of_long_integers(matrix: Any, types: list[Any]) -> None:
    """`types` are those of the whole, or of each column, as the user gave them."""
    for column, kind in enumerate(types):
        if str(kind).lower().endswith("int64"):
            values = matrix if len(types) == 1 else matrix[:, column]
            if (size := max(values.max().item(), -values.min().item())) > 2**53:
                warnings.warn(
                    f"X has integers as large as {size:.3g}. Those beyond 2**53 are rounded to 16 digits; "
                    "subtract a common offset to keep them apart.",
                    stacklevel=5,
                )
                return


def is_row_source(X: Any) -> bool:
    """Whether X is a table of numbers that is no array, and gives its rows when sliced."""
    from scipy import sparse

    if isinstance(X, np.ndarray) or sparse.issparse(X) or is_on_device(X) or not hasattr(X, "__getitem__"):
        return False
    dtype = getattr(X, "dtype", None)
    return isinstance(dtype, np.dtype) and dtype.kind in "biuf" and len(getattr(X, "shape", ())) == 2


def checked_row_source(X: Any) -> Any:
    if not (0 < X.shape[0] <= MAX_ROWS and X.shape[1] > 0):
        raise InputError(f"X must have 1 to {MAX_ROWS:,} rows and at least one column, not the shape {X.shape}")
    return X


def _first_cell_that_is_no_number(X: Any) -> str | None:
    cells = np.asarray(X, dtype=object)
    if cells.ndim == 2:
        for (row, column), cell in np.ndenumerate(cells):
            if isinstance(cell, datetime.date | datetime.timedelta):
                return f"X has a date or time ({cell}) at row {row}, column {column}; it must hold numbers"
            if isinstance(cell, str | bytes):
                try:
                    float(cell)
                except ValueError:
                    return f"X has text ({cell!r:.40}) at row {row}, column {column}; it must hold numbers"
    return None


def float_type(matrix: Any) -> type[np.floating]:
    """float32 where that holds every value of the matrix's type, else float64."""
    return np.float32 if np.can_cast(matrix.dtype, np.float32) else np.float64


def search_type(matrix: Any, backend: Backend) -> Any:
    """`float_type`, unless the backend's searches read the matrix's own 16-bit floats."""
    is_half = matrix.dtype.name.endswith("float16") and matrix.dtype.isnative
    return matrix.dtype if is_half and backend.search.reads_as_is(matrix.dtype, matrix.shape[1]) else float_type(matrix)


def finite_rows(matrix: Any, backend: Backend, first_row: int | np.ndarray = 0, *, for_search: bool = False) -> Array:
    """The result of `as_matrix`, or a batch of it from `first_row` on, as finite C-ordered floats on `backend`.

    A sparse matrix stays on the host. For scattered rows, `first_row` lists the number of each.
    """
    from scipy import sparse

    if sparse.issparse(matrix):
        matrix = matrix.astype(float_type(matrix), copy=False)
        if (bad := np.flatnonzero(~np.isfinite(matrix.data))).size:
            row = int(np.searchsorted(matrix.indptr, bad[0], side="right")) - 1
            raise _not_finite(matrix.data[bad[0]], first_row, row, matrix.indices[bad[0]])
        return matrix
    xp = backend.xp
    dtype = search_type(matrix, backend) if for_search else float_type(matrix)
    rows = xp.ascontiguousarray(backend.arrays.asarray(matrix), dtype=dtype)
    if not backend.rows.all_finite(rows):
        rows = rows.astype(float_type(rows), copy=False)
        row = int(xp.argmin(xp.isfinite(rows).all(axis=1)))
        column = int(xp.argmin(xp.isfinite(rows[row])))
        raise _not_finite(float(rows[row, column]), first_row, row, column)
    return rows


def _not_finite(value: float, first_row: int | np.ndarray, row: int, column: int) -> InputError:
    row = first_row[row] if isinstance(first_row, np.ndarray) else first_row + row
    return InputError(f"X has {'NaN' if math.isnan(value) else 'infinity'} at row {row}, column {column}")
