"""Tables as people save them, turned into rows to cluster."""

from gpuclust.io.tables.load import load_table

__all__ = ["load_table"]
