"""Typed launchers of the CUDA kernels. Only this package imports CuPy."""
