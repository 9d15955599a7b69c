"""Rows and workers on a Dask cluster. The methods see only the interfaces of `gpuclust.core.jobs`."""
