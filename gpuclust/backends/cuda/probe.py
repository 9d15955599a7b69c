"""Whether this machine's GPU can run our kernels."""

import cupy as cp
import numpy as np

from gpuclust.backends.cuda import arrays
from gpuclust.backends.cuda.launch import current_device


def check_device() -> None:
    """Raise if no kernel runs. Counting devices is not enough: a missing NVRTC shows only at a compile."""
    if (capability := current_device().capability) < 75:
        raise RuntimeError(f"compute capability {capability / 10} is below 7.5")
    total = cp.zeros(1, np.int32)
    arrays.add_at(total, cp.zeros(2, np.int32), 1)
    if int(total[0]) != 2:
        raise RuntimeError("a test kernel gave a wrong answer")
