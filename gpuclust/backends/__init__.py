"""The dispatcher, and the two backends that it chooses between."""

from gpuclust.backends.dispatch import CPU, Backend, is_on_device, select_backend
from gpuclust.backends.masks import count_true
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.arrays import to_host

__all__ = ["CPU", "Array", "Backend", "count_true", "is_on_device", "select_backend", "to_host"]
