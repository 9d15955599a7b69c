"""What every log format is cut into.

A log repeats its senders, its targets and its times, so each is parsed and stored once for a block of lines.
"""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

PORTLESS_ADDRESS = r"(?:\d+(?:\.\d+){3}|\[?(?:[\da-fA-F:]*::[\da-fA-F:.]*|(?:[\da-fA-F]+:){7}[\da-fA-F]+)\]?)"
ADDRESS = rf"{PORTLESS_ADDRESS}(?::\d+)?"


@dataclass(frozen=True)
class CellQuery:
    """Some cells of each line, and a query that reads them from the table `cells`. What a line lacks is NULL."""

    columns: list[str]
    query: str


@dataclass(frozen=True)
class Grammar:
    sender: CellQuery  # gives account, client, forwarded, in_doubt (those two may be swapped), agent and site
    ask: CellQuery  # gives method, target and status
    moment: CellQuery  # gives time, month_first (the other reading of 01/02/2024) and slashed (it is such a date)


def distinct_rows(table: pa.Table) -> tuple[pa.Table, np.ndarray]:
    """The distinct rows of `table`, and which of them each row is."""
    coded = {name: _coded(table[name]) for name in table.column_names}
    codes, count = np.zeros(len(table), np.int64), 1
    for values, own in coded.values():
        if count == 1:
            codes, count = own, len(values)
        elif len(values) > 1:
            pairs, codes = _coded(pa.chunked_array([codes * len(values) + own]))
            count = len(pairs)
    example = np.empty(count, np.int64)
    example[codes] = np.arange(len(table))
    return pa.table({name: values.take(own[example]) for name, (values, own) in coded.items()}), codes


def _coded(column: pa.ChunkedArray) -> tuple[pa.Array, np.ndarray]:
    chunks = pc.dictionary_encode(column, "encode").chunks  # they share one dictionary
    return chunks[-1].dictionary, np.concatenate([chunk.indices.to_numpy() for chunk in chunks], dtype=np.int64)
