"""Which fit is under way, so that a GPU can compile ahead of it. A wrong or missing one changes no result."""

from contextvars import ContextVar
from typing import NamedTuple


class Fit(NamedTuple):
    estimator: str
    columns: int
    dtype: str
    metric: str


latest_fit: ContextVar[Fit | None] = ContextVar("latest_fit", default=None)
