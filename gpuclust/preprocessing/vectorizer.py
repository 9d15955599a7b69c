"""The preparation of a table as a scikit-learn transformer."""

import os
from collections.abc import Sequence
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted, validate_data

from gpuclust.errors import InputError
from gpuclust.preprocessing.choice import ColumnOptions
from gpuclust.preprocessing.fields import Field
from gpuclust.preprocessing.fitting import fit_table
from gpuclust.preprocessing.recipe import PreparedTable, follow_recipe
from gpuclust.preprocessing.sources import Source, source_of


class TableVectorizer(TransformerMixin, BaseEstimator):
    """Turn a table of mixed columns into scaled rows without gaps, as `gpuclust table` does.

    It reads numbers however they are spelled, encodes flags and categories, leaves out ids, dates and free text,
    scales the columns, and imputes missing values from similar rows. It takes pandas, polars and Arrow tables, and
    arrays. New rows are matched by column name, and may have other columns too.

    Parameters
    ----------
    columns : list of str, optional
        Use only these columns. Named here, any text is a category, and a date counts in days.
    exclude : list of str, optional
        Leave these columns out.
    scale : {"auto", "standard", "range", "none"}, default "auto"
        "auto" leaves columns that share a unit as they are. Otherwise it gives heavy tails an asinh transform and
        each column a spread of 1, and weights flags and categories by how far they agree with each other.
    decimal : {".", ","}, optional
        The decimal mark in text such as "1.234", where the other cells do not show it.

    Attributes
    ----------
    recipe_ : TableRecipe
        What was fitted. `load_table(path, recipe=vectorizer.recipe_)` applies it to files.
    columns_ : list of Field
        The columns that give features, each with its `name`, `kind` and `levels`.
    left_out_ : dict
        The names of the other columns, under the reason.
    id_column_ : str or None
        The column that was taken to name the rows.
    n_features_in_ : int
    feature_names_in_ : ndarray of str
        Only if the columns had names.

    Examples
    --------
    >>> from gpuclust import TableVectorizer
    >>> table = {"id": ["a", "b", "c", "d"], "spent": ["$5", "$7", None, "$90"], "plan": ["s", "s", "l", "l"]}
    >>> TableVectorizer().fit(table).get_feature_names_out().tolist()
    ['spent', 'plan = l', 'plan = s']

    References
    ----------
    Burbidge, Magee and Robb (1988), Alternative transformations to handle extreme values of the dependent variable.
    """

    def __init__(
        self,
        *,
        columns: Sequence[str] | None = None,
        exclude: Sequence[str] | None = None,
        scale: str = "auto",
        decimal: str | None = None,
    ) -> None:
        self.columns = columns
        self.exclude = exclude
        self.scale = scale
        self.decimal = decimal

    def fit(self, X: Any, y: Any = None) -> Self:
        self._fit(self._source(X, fitting=True))
        return self

    def fit_transform(self, X: Any, y: Any = None, **fit_params: Any) -> np.ndarray:
        source = self._source(X, fitting=True)
        table = self._fit(source)
        is_whole = len(table.values.matrix) == source.rows + len(source.totals)
        return self.recipe_.features(table.values) if is_whole else self.transform(X)

    def transform(self, X: Any) -> np.ndarray:
        """(rows, features), with a row for every row of `X`."""
        check_is_fitted(self)
        table = follow_recipe([self._source(X, fitting=False)], self.recipe_, decimal=self.decimal, keeps_rows=True)
        return self.recipe_.features(table.values)

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.recipe_.feature_names(), dtype=object)

    @property
    def columns_(self) -> list[Field]:
        return self.recipe_.used_fields()

    @property
    def id_column_(self) -> str | None:
        return self.recipe_.id_column

    def _source(self, X: Any, *, fitting: bool) -> Source:
        if isinstance(X, str | os.PathLike):
            raise InputError("TableVectorizer takes a frame or an array; gpuclust.io.tables.load_table reads files")
        if type(X) is np.ndarray and not X.dtype.names:
            X = validate_data(self, X, reset=fitting, dtype=None, ensure_all_finite=False)
        return source_of(X)

    def _fit(self, source: Source) -> PreparedTable:
        options = ColumnOptions(columns=self.columns, exclude=self.exclude)
        table = fit_table([source], options, scale=self.scale, decimal=self.decimal, metric="euclidean")
        self.recipe_, self.left_out_ = table.recipe, table.left_out()
        self.n_features_in_ = len(source.names)
        self.__dict__.pop("feature_names_in_", None)
        if source.has_header:
            self.feature_names_in_ = np.array(source.names, dtype=object)
        return table

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        tags.transformer_tags.preserves_dtype = []
        return tags
