"""A kernel that has not run on hardware is used only after it has agreed with the path it replaces, on this GPU."""

import os
import threading
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from contextvars import Context
from pathlib import Path

import cupy as cp

from gpuclust import progress
from gpuclust.backends.cuda import launch
from gpuclust.backends.cuda.compiling import note_about, source_text, write_note
from gpuclust.backends.cuda.launch import Device, Kernel

_PASSED = "passed"
_checking = threading.RLock()


class Gate:
    """Guards `kernels`, at module level. `check` runs them on a small input, and says whether they were right.

    The verdict is kept on disk, for this kind of card, its driver and compiler, and the source of the kernels and
    launchers. While `check` runs the gate is shut, so an ordinary call gives the answer to compare with.
    """

    def __init__(self, name: str, kernels: Iterable[Kernel], check: Callable[[], bool]) -> None:
        self.name, self._kernels, self._check = name, tuple(kernels), check
        self._verdicts: dict[Device, bool] = {}

    def is_open(self) -> bool:
        device = launch.current_device()
        if os.environ.get("GPUCLUST_NEW_KERNELS") == "0":
            return False
        if any(device.capability < kernel.min_capability for kernel in self._kernels):
            return False
        with _checking:
            if device not in self._verdicts:
                self._verdicts[device] = False
                try:
                    verdict = self._recall(device) or self._judge(device)
                except MemoryError:  # says nothing about the kernels
                    return False
                finally:
                    del self._verdicts[device]
                self._verdicts[device] = verdict == _PASSED
                if verdict != _PASSED:
                    warnings.warn(
                        f"{self.name} failed its check on this GPU, so a slower path is used: {verdict}", stacklevel=2
                    )
            return self._verdicts[device]

    def forget(self) -> None:
        """Have the next use check again."""
        device = launch.current_device()
        with _checking, suppress(OSError):
            self._verdicts.pop(device, None)
            self._file(device).unlink()

    def _recall(self, device: Device) -> str:
        try:
            return self._file(device).read_text(encoding="utf-8")
        except OSError:
            return ""

    def _judge(self, device: Device) -> str:
        cp.cuda.get_current_stream().synchronize()  # an earlier kernel's fault is not this one's
        try:
            with progress.task(f"Checking {self.name} on this GPU"):
                # In a context of its own, the check is free of the caller's memory limit.
                verdict = _PASSED if Context().run(self._check) else "its answer differs"
                cp.cuda.get_current_stream().synchronize()
        except MemoryError:
            raise
        except Exception as error:  # the compiler, the driver and CuPy raise unrelated types
            verdict = f"{type(error).__name__}: {error}".strip().splitlines()[0]
        write_note(self._file(device), verdict)
        return verdict

    def _file(self, device: Device) -> Path:
        sources = [source_text(kernel.file) for kernel in self._kernels]
        launchers = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
        return note_about(self.name, device, cp.cuda.runtime.driverGetVersion(), sources, launchers)
