"""NumPy twins of the kernels: the laptop path, and the reference in tests."""
