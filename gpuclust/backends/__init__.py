"""The dispatcher, and the two backends that it chooses between."""

from gpuclust.backends.dispatch import CPU, Backend, is_on_device, select_backend
from gpuclust.backends.protocol import Array
from gpuclust.backends.protocol.arrays import to_host

__all__ = ["CPU", "Array", "Backend", "is_on_device", "select_backend", "to_host"]
