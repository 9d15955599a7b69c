"""The primitives that each backend supplies: one module here, in `cpu/` and in `cuda/` for each group."""

from typing import Any, TypeAlias

# A NumPy array on the CPU backend, a CuPy array on the CUDA backend.
Array: TypeAlias = Any
