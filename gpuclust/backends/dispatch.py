"""Choosing a backend."""

from __future__ import annotations

import os
import shutil
import subprocess
import warnings
from dataclasses import dataclass
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gpuclust.backends.memory import format_size
from gpuclust.errors import BackendError, InputError, TooLargeError

if TYPE_CHECKING:
    from gpuclust.backends.protocol.ants import AntPrimitives
    from gpuclust.backends.protocol.arrays import ArrayPrimitives
    from gpuclust.backends.protocol.boruvka import BoruvkaPrimitives
    from gpuclust.backends.protocol.fuzzy import FuzzyPrimitives
    from gpuclust.backends.protocol.groups import GroupPrimitives
    from gpuclust.backends.protocol.links import LinkPrimitives
    from gpuclust.backends.protocol.rows import RowPrimitives
    from gpuclust.backends.protocol.scoring import ScoringPrimitives
    from gpuclust.backends.protocol.search import SearchPrimitives
    from gpuclust.backends.protocol.streams import StreamPrimitives
    from gpuclust.backends.protocol.trees import TreePrimitives

BACKEND_NAMES = ("auto", "cuda", "cpu")
_DLPACK_CUDA = (2, 13)  # device memory, and managed memory
_CURE = "Install CuPy for your driver with pip install 'cupy-cuda12x[ctk]' or 'cupy-cuda13x[ctk]'"
# Starting CUDA and loading cached kernels takes about a second; once started, a call takes milliseconds.
_CPU_SECONDS_WORTH_A_START = 1.5
_CPU_SECONDS_WORTH_A_LAUNCH = 0.05


@dataclass(frozen=True)
class Backend:
    """An array module and the groups of primitives, each imported on first use."""

    name: str

    @property
    def xp(self) -> Any:
        return import_module("cupy" if self.name == "cuda" else "numpy")

    @property
    def arrays(self) -> ArrayPrimitives:
        return self._group("arrays")

    @property
    def rows(self) -> RowPrimitives:
        return self._group("rows")

    @property
    def groups(self) -> GroupPrimitives:
        return self._group("groups")

    @property
    def search(self) -> SearchPrimitives:
        return self._group("search")

    @property
    def boruvka(self) -> BoruvkaPrimitives:
        return self._group("boruvka")

    @property
    def streams(self) -> StreamPrimitives:
        return self._group("streams")

    @property
    def trees(self) -> TreePrimitives:
        return self._group("trees")

    @property
    def links(self) -> LinkPrimitives:
        return self._group("links")

    @property
    def scoring(self) -> ScoringPrimitives:
        return self._group("scoring")

    @property
    def fuzzy(self) -> FuzzyPrimitives:
        return self._group("fuzzy")

    @property
    def ants(self) -> AntPrimitives:
        return self._group("ants")

    def require(self, needed_bytes: float, work: str) -> None:
        """Refuse `work` before it starts if it cannot fit."""
        if needed_bytes > (available := self.arrays.available_bytes()):
            kind = "GPU memory" if self.name == "cuda" else "memory"
            raise TooLargeError(
                f"{work} needs {format_size(needed_bytes)} of {kind}, and {format_size(available)} is available"
            )

    def _group(self, name: str) -> Any:
        return import_module(f"gpuclust.backends.{self.name}.{name}")


CPU = Backend("cpu")
CUDA = Backend("cuda")


def is_on_device(array: Any) -> bool:
    if hasattr(type(array), "to_cupy"):  # cuDF
        return True
    if hasattr(array, "__dlpack_device__"):
        return array.__dlpack_device__()[0] in _DLPACK_CUDA
    return hasattr(array, "__cuda_array_interface__")


def chosen_name(name: str) -> str:
    """`name`, checked, with what GPUCLUST_BACKEND says in place of "auto"."""
    origin = "backend"
    if isinstance(name, str) and name == "auto":
        origin, name = "GPUCLUST_BACKEND", os.environ.get("GPUCLUST_BACKEND") or "auto"
    if not isinstance(name, str) or name not in BACKEND_NAMES:
        raise InputError(f"{origin} must be 'auto', 'cuda' or 'cpu', not {name!r}")
    return name


def select_backend(name: str, *, cpu_seconds: float = float("inf"), on_device: bool = False) -> Backend:
    """The backend called `name`. "auto" weighs `cpu_seconds`, a rough cost of the work on the CPU."""
    name = chosen_name(name)
    if name == "cpu":
        return CPU
    if name == "cuda" or on_device:
        if problem := cuda_problem():
            raise BackendError(f"the CUDA backend cannot run: {problem}")
        return CUDA
    started = cuda_problem.cache_info().currsize > 0
    if cpu_seconds < (_CPU_SECONDS_WORTH_A_LAUNCH if started else _CPU_SECONDS_WORTH_A_START):
        return CPU
    if cuda_problem() is None:
        return CUDA
    _warn_of_idle_gpu()
    return CPU


@cache
def cuda_problem() -> str | None:
    """Why the CUDA backend cannot run, with the cure; None if it can."""
    try:
        import_module("gpuclust.backends.cuda.probe").check_device()
    except Exception as error:  # CuPy raises many unrelated types for a broken installation
        cause = (str(error).strip().splitlines() or [type(error).__name__])[0].rstrip(".")
        return f"{cause}. {_CURE}" if _has_gpu() else "no NVIDIA GPU was found"
    return None


def warm_cuda() -> None:
    """Fill the kernel cache."""
    select_backend("cuda")
    import_module("gpuclust.backends.cuda.warming").warm()


def _has_gpu() -> bool:
    return shutil.which("nvidia-smi") is not None and os.environ.get("CUDA_VISIBLE_DEVICES") not in ("", "-1")


def visible_gpus() -> list[str]:
    """The GPUs that this process may use, as CUDA_VISIBLE_DEVICES names them. CUDA is not started."""
    if not _has_gpu():
        return []
    if named := os.environ.get("CUDA_VISIBLE_DEVICES"):
        return named.split(",")
    query = ["nvidia-smi", "--query-gpu=uuid", "--format=csv,noheader"]
    listed = subprocess.run(query, capture_output=True, text=True, check=False)
    return [] if listed.returncode else listed.stdout.split()


@cache
def _warn_of_idle_gpu() -> None:
    if _has_gpu():
        warnings.warn(f"Using the CPU, because the GPU cannot be used: {cuda_problem()}", stacklevel=4)
