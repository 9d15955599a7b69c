"""A table, from files or from memory, as a Dataset."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.core.spools import listed_if_few
from gpuclust.io.database import temporary_database
from gpuclust.io.dataset import Dataset
from gpuclust.io.tables.files import open_sources
from gpuclust.io.tables.notes import account_for, notes_on
from gpuclust.preprocessing import cells
from gpuclust.preprocessing.choice import ColumnOptions
from gpuclust.preprocessing.fields import value_names
from gpuclust.preprocessing.fitting import fit_table
from gpuclust.preprocessing.recipe import PreparedTable, TableRecipe, follow_recipe
from gpuclust.preprocessing.sources import Source, source_of
from gpuclust.preprocessing.values import read_text


def load_table(
    paths: Any,
    *,
    recipe: TableRecipe | None = None,
    id_column: str | None = None,
    columns: Sequence[str] | None = None,
    exclude: Sequence[str] | None = None,
    describe: Sequence[str] | None = None,
    group_by: str | None = None,
    scale: str = "auto",
    metric: str | None = None,
    decimal: str | None = None,
    header: bool | None = None,
    sheet: str | None = None,
    keep_columns: bool = False,
) -> Dataset:
    """Read one table and prepare its rows for clustering.

    Parameters
    ----------
    paths : path, list of paths, frame or array
        Files, Parquet folders or "-"; or a pandas, polars or Arrow table, or an array.
    recipe : TableRecipe, optional
        The `recipe` of an earlier result, to prepare these rows alike. It takes the place of the options from
        `columns` to `metric`. Columns that were only described may be absent.
    id_column : str, optional
        The column that names the rows. The default is one that looks like an id, else a frame's index, else 1, 2, ...
    columns, exclude : list of str, optional
        The columns to use, or to leave out. Names match whatever their case, spaces and underscores.
    describe : list of str, optional
        Columns to keep out of the features, and to return as `described`.
    group_by : str, optional
        Make one row for each value of this column, with the count of its rows, their sums and means, and the days
        since the last and the first.
    scale : {"auto", "standard", "range", "none"}, default "auto"
    metric : {"euclidean", "cosine", "haversine"}, optional
        What the features are for. The default is "haversine" if the only columns are a latitude and a longitude,
        which then become radians, and otherwise "euclidean".
    decimal : {".", ","}, optional
        The decimal mark in a cell such as 1.234.
    header : bool, optional
        Whether the first row of a file holds names.
    sheet : str, optional
        The worksheet, or the array of an .npz file.
    keep_columns : bool, default False
        Return all of the input's columns too, as text, in `input_columns`.

    Returns
    -------
    Dataset
        `ids` and `usable` cover every row. `features`, and `profile` in the columns' own units, cover the usable
        rows, and are memory maps if they are large. `notes` and `accounting` say what was done.
    """
    with _opened(paths, header, sheet) as sources:
        if recipe is None:
            options = ColumnOptions(id_column, columns, exclude, describe)
            table = fit_table(sources, options, scale=scale, decimal=decimal, metric=metric, group_by=group_by)
        else:
            table = follow_recipe(sources, recipe, id_column=id_column, decimal=decimal)
        recipe, choice, values = table.recipe, table.choice, table.values
        captions = read_text(sources, [choice.caption_column])[0] if choice.caption_column else None
        input_columns = _input_columns(sources, table) if keep_columns else None
    index = _index(sources[0], table)
    ids = _ids(table, index)
    accounting = account_for(sources, table)
    return Dataset(
        "table",
        ids,
        values.usable,
        recipe.features(values),
        recipe.metric,
        values.matrix,
        value_names(recipe.fields),
        recipe,
        captions=None if captions is None else listed_if_few(captions.filter(values.usable)),
        notes=notes_on(sources, table, accounting, ids, scale),
        accounting=accounting,
        described=table.described if table.described is None or values.usable.all() else table.described[values.usable],
        columns=recipe.fields,
        described_columns=choice.described,
        unused_columns=recipe.unused_names(),
        is_embedding=recipe.is_embedding,
        index=index,
        input_columns=input_columns,
    )


@contextmanager
def _opened(data: Any, header: bool | None, sheet: str | None) -> Iterator[list[Source]]:
    data = list(data) if isinstance(data, Iterator | tuple | set) else data
    listed = data if isinstance(data, list) else [data]
    if all(isinstance(path, str | os.PathLike) for path in listed):
        with temporary_database() as database:
            yield open_sources(database, listed, header, sheet)
    else:
        yield [source_of(data)]


def _index(source: Source, table: PreparedTable) -> Any:
    """What a pandas user's labels belong on."""
    if source.index is None:
        return None
    if (grouping := table.recipe.grouping) is None:
        return source.index.delete(source.totals) if source.totals.size else source.index
    stored = pa.chunked_array([column for [column] in source.batches([grouping.key], 1)]).unique()
    keys = stored.take(pc.index_in(table.values.ids, cells.spellings(stored)))  # in their own type
    return sys.modules["pandas"].Index(keys.to_pandas(), name=grouping.key)


def _ids(table: PreparedTable, index: Any) -> Sequence[str]:
    if table.values.ids is not None:
        return listed_if_few(table.values.ids)
    if index is None:
        return listed_if_few(range(1, len(table.values.usable) + 1))
    if index.dtype.kind in "iu":
        return listed_if_few(pa.chunked_array([pa.array(index).cast(pa.string())]))
    return list(map(str, index))


def _input_columns(sources: list[Source], table: PreparedTable) -> pa.Table:
    """The columns of the first source, or those of the groups."""
    if (grouping := table.recipe.grouping) is None:
        names = sources[0].names
        for source in sources:
            source.positions.clear()
            source.match(names, [], sources[0].has_header)
        return read_text(sources, names)
    values = table.values
    matrix = np.full((len(values.usable), values.matrix.shape[1]), np.nan)
    matrix[values.usable] = values.matrix
    matrix = matrix if table.described is None else np.hstack([matrix, table.described])
    names = value_names(values.fields + table.choice.described)
    texts = [cells.spellings(pa.array(column.round(10), from_pandas=True)).fill_null("") for column in matrix.T]
    return pa.table([values.ids, *texts], names=[grouping.key, *names])
