"""Transactions as one row for each customer: a count, sums, means, and days since the last and the first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.errors import InputError
from gpuclust.preprocessing import cells
from gpuclust.preprocessing.fields import Field, first_columns
from gpuclust.preprocessing.sources import side_by_side
from gpuclust.preprocessing.values import TableValues, Tally

COUNT = "number of rows"


@dataclass(frozen=True)
class Grouping:
    key: str
    fields: list[Field]  # of the transactions
    constant: list[str]  # those of them that never differ within a group, such as a customer's age
    last_days: dict[str, float]  # of each date. Days are counted back from it, or from a later one in new rows.

    def derived(self, entry: Field) -> list[Field]:
        """The columns that a group has for this column of the transactions."""
        if entry.kind == "date" and entry.name in self.constant:
            names = [f"days since {entry.name}"]
        elif entry.kind == "date":
            names = [f"days since last {entry.name}", f"days since first {entry.name}"]
        elif entry.name in self.constant or entry.kind == "vector" or entry.role:
            return [entry]
        elif entry.kind == "number":
            names = [f"{entry.name} (sum)", f"{entry.name} (mean)"]
        else:
            names = [f"{entry.name} (share of {level})" for level in entry.levels] or [f"{entry.name} (share)"]
        return [Field(name, "number") for name in names]

    def origins(self) -> dict[str, str]:
        """The column of the transactions that each column of the groups comes from."""
        return {made.name: entry.name for entry in self.fields for made in self.derived(entry)}


class Groups:
    """The rows of `values` by their id, in order of first appearance. Rows without an id belong to no group."""

    def __init__(self, values: TableValues, key: str) -> None:
        self._values = values
        ids = pa.chunked_array(values.ids).combine_chunks()
        coded = pc.if_else(cells.words(ids).is_valid(), ids, None).dictionary_encode()
        self.keys = pa.chunked_array([coded.dictionary])
        if not len(self.keys):
            raise InputError(f"column {key!r} is empty, so there is nothing to group by")
        codes = coded.indices.fill_null(-1).to_numpy()
        without_key = int(np.count_nonzero(codes < 0))
        self.notes = [f"Made one row for each value of {key!r}: {len(self.keys):,} from {len(codes):,} rows."]
        if without_key:
            self.notes.append(f"Rows left out because {key!r} is empty: {without_key:,}.")
        self._order = np.argsort(codes, kind="stable")[without_key:]
        self._sizes = np.bincount(codes[self._order])
        self._starts = np.cumsum(self._sizes) - self._sizes

    def _blocks(self) -> Iterator[tuple[Field, np.ndarray]]:
        for entry, first in first_columns(self._values.fields):
            yield entry, np.asarray(self._values.matrix[:, first : first + entry.width], np.float64)[self._order]

    def _extremes(self, block: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return np.fmin.reduceat(block, self._starts), np.fmax.reduceat(block, self._starts)

    def fit(self, key: str) -> Grouping:
        constant, last_days = [], {}
        for entry, block in self._blocks():
            if np.array_equal(*self._extremes(block), equal_nan=True):
                constant.append(entry.name)
            if entry.kind == "date":
                last_days[entry.name] = float(np.ceil(np.fmax.reduce(block, axis=None)))
        return Grouping(key, self._values.fields, constant, last_days)

    def columns(self, grouping: Grouping) -> dict[str, np.ndarray]:
        """The values of the groups, by the name of the derived field."""
        found = {COUNT: self._sizes[:, None].astype(np.float64)}
        for entry, block in self._blocks():
            made = grouping.derived(entry)
            known = np.add.reduceat(~np.isnan(block), self._starts, dtype=np.int64)
            sums = np.where(known, np.add.reduceat(np.nan_to_num(block), self._starts), np.nan)
            means = sums / np.maximum(known, 1)
            first, last = self._extremes(block)
            if entry.kind == "date":
                today = np.fmax(grouping.last_days[entry.name], np.ceil(np.fmax.reduce(block, axis=None)))
                parts = [today - last, today - first]
            elif made == [entry]:
                parts = [np.where(first == last, first, self._mean_directions(entry, block, means))]
            else:
                parts = [sums, means] if entry.kind == "number" else np.hsplit(means, entry.width)
            found |= {derived.name: part for derived, part in zip(made, parts, strict=False)}
        return found

    def _mean_directions(self, entry: Field, block: np.ndarray, means: np.ndarray) -> np.ndarray:
        """`means`, with longitudes averaged on the circle."""
        for column, role in enumerate(entry.role.split()):
            if role == "longitude":
                turns = np.add.reduceat(np.nan_to_num(np.exp(1j * np.radians(block[:, column]))), self._starts)
                means[:, column] = np.where(turns == 0, np.nan, np.angle(turns, deg=True))
        return means

    def values(self, columns: dict[str, np.ndarray], fields: list[Field], least: int) -> TableValues:
        matrix = side_by_side([columns[entry.name] for entry in fields], np.float64)
        blank = Tally.of_width(matrix.shape[1])
        tally = replace(self._values.tally, missing=blank.missing, lowest=blank.lowest, highest=blank.highest)
        usable = tally.add_block(matrix, least)
        return TableValues(fields, usable, matrix[usable], replace(tally, placeholder_rows={}), self.keys)
