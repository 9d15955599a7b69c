"""A scikit-learn model and its input, as the data set that a report describes."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import OneToOneFeatureMixin
from sklearn.compose import ColumnTransformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.feature_selection import SelectorMixin
from sklearn.pipeline import FeatureUnion, Pipeline
from sklearn.preprocessing import FunctionTransformer

from gpuclust.core.spools import listed_if_few
from gpuclust.core.validation import as_matrix, is_a
from gpuclust.errors import InputError
from gpuclust.io.dataset import Dataset
from gpuclust.preprocessing.fields import value_names
from gpuclust.preprocessing.recipe import follow_recipe
from gpuclust.preprocessing.sources import source_of
from gpuclust.preprocessing.vectorizer import TableVectorizer
from gpuclust.text.vectorizer import DocumentVectorizer

_MOST_SPARSE = 1000
_MOST_TRIED, _TRIED_ROWS = 200, 300


def dataset_of(model: Any, X: Any, metric: Any, columns: Sequence[str] | None) -> Dataset:
    """`X` before the steps of `model`, which ends in the clusterer, and its features after them."""
    steps = model[:-1] if isinstance(model, Pipeline) and len(model) > 1 else None
    features = as_matrix(X if steps is None else steps.transform(X), accept_sparse=True)
    count, first = features.shape[0], None if steps is None else steps[0]
    ids: Any = X.index if is_a(X, "pandas.DataFrame", "pandas.Series") else range(count)
    dataset = Dataset("table", ids, np.ones(count, bool), features, metric, features, (), None)
    if isinstance(first, DocumentVectorizer | CountVectorizer):
        texts = [text if isinstance(text, str) else "" for text in X]
        if isinstance(first, DocumentVectorizer):
            weights, terms = first.term_weights(texts), first.terms_
        else:
            weights, terms = first.transform(texts), first.get_feature_names_out().tolist()
        return replace(dataset, kind="docs", profile=weights, profile_names=terms, captions=texts)
    if isinstance(first, TableVectorizer):
        return _as_read_by(first, X, dataset)
    own_names = list(getattr(X, "columns", ()))
    shape = np.shape(X[:1] if isinstance(X, list) else X)
    width = shape[1] if len(shape) == 2 else 0
    if columns is not None and len(columns) != width:
        raise InputError(f"columns has {len(columns)} names, but X has {width} columns")
    names = list(map(str, own_names if columns is None else columns)) or [f"column {j}" for j in range(width)]
    used = sorted(_used(steps, list(range(width)), own_names, X)[0])
    if not used:  # X is no table, so all there is to describe is the features
        return replace(dataset, profile_names=[f"feature {j}" for j in range(features.shape[1])])
    try:
        profile = features if steps is None else _numbers(X, used, own_names)
    except (TypeError, ValueError):  # text, dates or pandas' own missing values
        table = source_of(X).names
        return _as_read_by(TableVectorizer(columns=[table[j] for j in used], scale="none").fit(X), X, dataset, False)
    if sparse.issparse(profile) and len(used) > _MOST_SPARSE:  # the fullest, since each is described as if dense
        kept = np.sort(np.argsort(-np.bincount(profile.indices, minlength=len(used)), kind="stable")[:_MOST_SPARSE])
        profile, used = profile[:, kept], [used[j] for j in kept]
    return replace(dataset, profile=profile, profile_names=[names[j] for j in used])


def _numbers(X: Any, used: list[int], names: list[Any]) -> Any:
    if names:
        return np.asarray(X[[names[j] for j in used]], np.float64)
    matrix = as_matrix(X, accept_sparse=True)
    return matrix if len(used) == matrix.shape[1] else matrix[:, used]


def _as_read_by(vectorizer: TableVectorizer, X: Any, dataset: Dataset, with_id: bool = True) -> Dataset:
    recipe = vectorizer.recipe_
    table = follow_recipe([source_of(X)], recipe, decimal=vectorizer.decimal, keeps_rows=True)
    return replace(
        dataset,
        ids=listed_if_few(table.values.ids) if with_id and table.values.ids is not None else dataset.ids,
        profile=table.values.matrix,
        profile_names=value_names(recipe.fields),
        columns=recipe.fields,
        unused_columns=recipe.unused_names(),
    )


def _used(step: Any, given: list[int], names: list[Any], X: Any = None) -> tuple[list[int], bool]:
    """(those of the `given` columns that `step` reads, whether it hands exactly those on, one for one).

    `names` are those of a frame's columns. `X` is the step's input, if it is the first.
    """
    if isinstance(step, Pipeline):
        for place, (_, each) in enumerate(step.steps):
            given, is_handed_on = _used(each, given, names, None if place else X)
            if not is_handed_on:
                return given, False
        return given, True
    if isinstance(step, ColumnTransformer | FeatureUnion):
        is_split = isinstance(step, ColumnTransformer)
        parts = step.transformers_ if is_split else [(*part, slice(None)) for part in step.transformer_list]
        read = [_used(each, _picked(keys, given, names), names)[0] for _, each, keys in parts if each != "drop"]
        return list({column for columns in read for column in columns}), False
    if isinstance(step, TableVectorizer) and given:
        kept = {field.name for field in step.columns_}
        return [column for column, name in zip(given, step.recipe_.names, strict=True) if name in kept], False
    if isinstance(step, SelectorMixin):
        return _picked(step.get_support(), given, names), True
    if step is None or step == "passthrough" or isinstance(step, OneToOneFeatureMixin):
        return given, True
    is_users_code = isinstance(step, FunctionTransformer) or "n_features_in_" not in vars(step)
    if is_users_code and is_a(X, "pandas.DataFrame") and 0 < len(given) <= _MOST_TRIED:
        return _tried(step, X.iloc[:: len(X) // _TRIED_ROWS + 1]), False
    return given, False


def _tried(step: Any, frame: Any) -> list[int]:
    """The columns whose reversal changes what `step` gives."""

    def output(reversed_column: int | None) -> str:
        changed = frame.copy()
        if reversed_column is not None:
            changed.isetitem(reversed_column, frame.iloc[::-1, reversed_column].array)
        result = step.transform(changed)
        return repr(np.asarray(result.toarray() if sparse.issparse(result) else result).tolist())

    usual = output(None)
    return [column for column in range(frame.shape[1]) if output(column) != usual]


def _picked(keys: Any, given: list[int], names: list[Any]) -> list[int]:
    """The columns that a ColumnTransformer's `keys` select: names, positions, a mask, or a slice of either."""

    def position(key: Any, past: int = 0) -> Any:
        return given.index(names.index(key)) + past if isinstance(key, str) else key

    if isinstance(keys, slice):
        return given[position(keys.start) : position(keys.stop, 1) : keys.step]
    positions = [position(key) for key in ([keys] if np.isscalar(keys) else keys)]
    return np.array(given)[positions].tolist() if positions else []
