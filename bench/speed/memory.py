"""Peak memory: a process's resident size as Linux counts it, and what the GPU's allocators hold."""

import re
import sys
from contextlib import suppress
from pathlib import Path
from typing import Any


def peak_resident(pid: int | str = "self") -> int | None:
    with suppress(OSError):
        if found := re.search(r"VmHWM:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return 1024 * int(found[1])
    return None


def peak(on_gpu: bool) -> int | None:
    """The most held since `reset`. On a GPU that is CuPy's pool and PyTorch's; cuML's own is not seen."""
    if not on_gpu:
        return peak_resident()
    by_torch = torch.cuda.max_memory_allocated() if (torch := _torch_on_gpu()) else 0
    return sys.modules["cupy"].get_default_memory_pool().total_bytes() + by_torch


def reset(on_gpu: bool) -> None:
    if not on_gpu:
        with suppress(OSError):
            Path("/proc/self/clear_refs").write_text("5")
        return
    sys.modules["cupy"].get_default_memory_pool().free_all_blocks()
    if torch := _torch_on_gpu():
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()


def _torch_on_gpu() -> Any:
    torch = sys.modules.get("torch")
    return torch if torch and torch.cuda.is_initialized() else None
