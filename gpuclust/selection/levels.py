"""What an estimator with levels offers, and the compact form in which it keeps them."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from gpuclust.backends import Array, to_host
from gpuclust.core.estimator import Clusterer, open_matrix
from gpuclust.core.jobs import Part
from gpuclust.core.validation import check_integer
from gpuclust.errors import InputError
from gpuclust.selection.choice import Choice
from gpuclust.selection.score import sample_scorer


@dataclass(frozen=True)
class Labellings:
    """Several labellings of the same rows, in little more room than one: rows that are never parted form a piece."""

    pieces: np.ndarray  # (rows,) unsigned
    labels: np.ndarray  # (labellings, pieces) int32

    @classmethod
    def pack(cls, labellings: Sequence[Any]) -> "Labellings":
        """One or more labellings, each from 0 up with -1 for outliers."""
        labellings = [to_host(labels) for labels in labellings]
        pieces = np.zeros(len(labellings[0]), np.int64)
        for labels in labellings:
            keys = pieces * (int(labels.max()) + 2) + labels + 1
            _, firsts, pieces = np.unique(keys, return_index=True, return_inverse=True)
        table = np.array([labels[firsts] for labels in labellings], np.int32)
        return cls(pieces.astype(np.min_scalar_type(len(firsts))), table)

    @property
    def counts(self) -> list[int]:
        return (self.labels.max(axis=1) + 1).tolist()

    def at(self, count: int) -> np.ndarray:
        if count not in self.counts:
            kept = ", ".join(map(str, sorted(self.counts)))
            raise InputError(f"this model keeps the levels {kept}; for {count} clusters, fit again with that count")
        return self.labels[self.counts.index(count)][self.pieces]


class LevelClusterer(Clusterer):
    """A clusterer that weighs several counts. Its `fit` calls `_record`, and it supplies `_labels_at`."""

    metric: str

    @property
    def choice_(self) -> Choice:
        check_is_fitted(self)
        if "_choice" not in vars(self):
            raise InputError("this model was saved by a version that kept no levels; refit it to get them")
        return self._choice

    @property
    def levels_(self) -> np.ndarray:
        return self.choice_.levels

    def labels_at(self, n_clusters: int, X: Any = None) -> Array:
        """The labels at another count, without a new neighbour search.

        Parameters
        ----------
        n_clusters : int
            `levels_` has the counts that are worth a look.
        X : rows, optional
            The rows to label, in place of the training rows. Fuzzy c-means keeps no rows, so it needs them.
        """
        check_integer("n_clusters", n_clusters, 1)
        self.choice_  # noqa: B018 (raises for a model that has no levels)
        return self._labels_at(int(n_clusters), X)

    def score(self, X: Any, y: Any = None) -> float:
        """How well the clusters that `predict` gives keep near rows of X together. Higher is better.

        One cluster scores 0, slices of a featureless cloud a little less, and clear groups up to about 0.7.
        """
        check_is_fitted(self)
        matrix = open_matrix(X, accept_sparse=True)
        numbers, scorer = sample_scorer(matrix, self.metric)
        # A frame goes whole, so that its column names are checked.
        if len(numbers) == matrix.shape[0] or hasattr(X, "columns"):
            return scorer.score(to_host(self.predict(X))[numbers])
        return scorer.score(to_host(self.predict(Part(matrix, numbers).read())))

    def move_to(self, n_clusters: int, reason: str, X: Any) -> None:
        """Take this count as if the fit of X had chosen it, for this reason. The parameters stay as they are."""
        self._move_to(n_clusters, X)
        self._record(self._choice.overruled(self.n_clusters_, reason))

    def _move_to(self, n_clusters: int, X: Any) -> None:
        """Fit with that count. A method whose levels hold all that it needs can spare the fit."""
        own = self.get_params()["n_clusters"]
        try:
            self.set_params(n_clusters=n_clusters).fit(X)
        finally:
            self.set_params(n_clusters=own)

    def predict(self, X: Any) -> Array:
        raise NotImplementedError

    def _labels_at(self, n_clusters: int, X: Any) -> Array:
        raise NotImplementedError

    def _record(self, choice: Choice) -> None:
        self._choice, self.n_clusters_ = choice, choice.n_clusters
        self.candidate_counts_, self.count_scores_, self.count_reason_ = choice.counts, choice.scores, choice.reason
