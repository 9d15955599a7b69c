"""labels.csv and clusters.csv. No cell of either is one that a spreadsheet would run."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust import progress
from gpuclust.io.dataset import Dataset

NAME_COLUMN = "cluster_name"
_BATCH = 1 << 16
_DECIMALS = 4
_NEEDS_QUOTES = r'[",;\t\r\n]'  # spreadsheets in many countries split at ";"
_FORMULA = r"^(?:[\s\pZ\pC]*[=+\-@＝＋－＠]|[\t\r])"
_PLAIN_NUMBER = r"^[+-](?:\d*(?:[.,]\d+)?|\d+(?:\.\d+)?[eE][+-]?\d+)$"


def all_labels(usable: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The labels of the usable items, spread over all items with -1 for the others."""
    spread = np.full(usable.size, -1, np.int32)
    spread[usable] = labels
    return spread


def write_labels(
    path: Path,
    dataset: Dataset,
    labels: np.ndarray,
    extras: Mapping[str, np.ndarray],
    names: Sequence[str],
    own_columns: pa.Table | None = None,
) -> None:
    """`labels` and `extras` cover the usable items, `own_columns` all items, and `names` the clusters."""
    own_names = own_columns.column_names if own_columns is not None else []
    ours = ["id", "cluster", *extras, NAME_COLUMN]
    header = [*ours[:-1], *(f"{name} (input)" if name in ours else name for name in own_names), NAME_COLUMN]
    name_cells = _text_cells([*names, ""])
    count, done = dataset.usable.size, 0
    with path.open("wb") as file, progress.task("Writing labels", count) as advance:
        _write_lines(file, [_text_cells([name]) for name in header])
        for start in range(0, count, _BATCH):
            usable = dataset.usable[start : start + _BATCH]
            rows = slice(done, done := done + int(usable.sum()))
            numbers = all_labels(usable, labels[rows])
            own = own_columns.slice(start, usable.size).columns if own_columns is not None else []
            columns = [
                _text_cells(dataset.ids[start : start + usable.size]),
                pa.array(numbers).cast(pa.string()),
                *(_number_cells(values[rows], usable) for values in extras.values()),
                *(_text_cells(column.combine_chunks()) for column in own),
                name_cells.take(np.where(numbers < 0, len(names), numbers)),
            ]
            _write_lines(file, columns)
            advance(usable.size)


def write_profile(path: Path, profile: Mapping[str, Sequence[Any]]) -> None:
    """A line for each cluster."""
    with path.open("wb") as file:
        _write_lines(file, [_text_cells([name, *map(_spelled, values)]) for name, values in profile.items()])


def _spelled(value: Any) -> str:
    if value is None or value != value:
        return ""
    return f"{value:.10g}" if isinstance(value, float | np.floating) else str(value)


def _write_lines(file: IO[bytes], columns: Sequence[pa.Array]) -> None:
    lines = pc.binary_join_element_wise(*columns, ",")
    file.write(pc.binary_join(pa.ListArray.from_arrays([0, len(lines)], lines), "\n")[0].as_buffer())
    file.write(b"\n")


def _number_cells(values: np.ndarray, usable: np.ndarray) -> pa.Array:
    spread = np.full(usable.size, np.nan)
    spread[usable] = values
    # Spelling a number is the slow part, and these columns hold few different ones.
    distinct, which = np.unique(spread.round(_DECIMALS), return_inverse=True)
    return pa.array(["" if value != value else str(value) for value in distinct.tolist()]).take(which)


def _text_cells(texts: Iterable[str] | pa.Array) -> pa.Array:
    try:
        cells = texts.cast(pa.string()) if isinstance(texts, pa.Array) else pa.array(texts, pa.string())
    except UnicodeEncodeError:  # a file name that is no text
        cells = pa.array([text.encode(errors="backslashreplace") for text in texts], pa.string())
    cells = cells.fill_null("")
    would_run = pc.match_substring_regex(cells, _FORMULA)
    if would_run.true_count:
        would_run = pc.and_not(would_run, pc.match_substring_regex(cells, _PLAIN_NUMBER))
        cells = pc.if_else(would_run, pc.binary_join_element_wise("'", cells, ""), cells)
    needs_quotes = pc.match_substring_regex(cells, _NEEDS_QUOTES)
    if not needs_quotes.true_count:
        return cells
    quoted = pc.binary_join_element_wise('"', pc.replace_substring(cells, '"', '""'), '"', "")
    return pc.if_else(needs_quotes, quoted, cells)
