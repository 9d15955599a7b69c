"""Rows at length 1 without a float64 copy of them: Unit of common/distance.cuh."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import cupy as cp
import numpy as np

from gpuclust.backends.cuda.launch import ROW_TYPES, Kernel, pointer_type
from gpuclust.backends.protocol import Array

DESCRIBE_UNITS = Kernel("common/rows.cu", "describe_units", ROW_TYPES)

# As in common/distance.cuh.
_TYPES = ("Float16", "BFloat16", "float", "double")
_RECORD_WORDS, _QUAD = 6, 4


@dataclass(frozen=True, eq=False)
class UnitRows:
    """To the searches, the array that `unit_rows` gives. Kernels get `records`, which point into `source`."""

    source: Array
    records: Array
    dtype = np.dtype(np.float64)
    itemsize = 8

    @staticmethod
    def of(rows: Array) -> UnitRows:
        """Rows of float64 must have length 1 already."""
        records, kind = cp.empty((len(rows), _RECORD_WORDS), np.int64), pointer_type(rows)
        DESCRIBE_UNITS[kind].each(_QUAD * len(rows), rows, *map(np.int32, (*rows.shape, _TYPES.index(kind))), records)
        return UnitRows(rows, records)

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.records), self.source.shape[1]

    @property
    def size(self) -> int:
        return len(self) * self.shape[1]

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, chosen: Any) -> UnitRows:
        return UnitRows(self.source, cp.ascontiguousarray(self.records[chosen]))

    def astype(self, dtype: Any, copy: bool) -> UnitRows:
        assert dtype == self.dtype and not copy
        return self

    def get(self) -> np.ndarray:
        records = self.records.get()
        rows = self.source[(records[:, 4] - self.source.data.ptr) // (self.shape[1] * self.source.itemsize)].get()
        if rows.dtype == np.float64:
            return rows
        largest, _, length = records.view(np.float64)[:, :3].T
        return rows.astype(np.float64) / largest[:, None] / length[:, None]
