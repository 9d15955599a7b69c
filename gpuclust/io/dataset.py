"""What every reader hands to the commands."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from gpuclust.preprocessing.fields import Field, value_names


@dataclass(frozen=True)
class Dataset:
    """Items (rows, visitors or documents) ready to cluster. Arrays below `usable` cover usable items only."""

    kind: Literal["table", "logs", "docs"]
    ids: Sequence[str]  # every item, in input order
    usable: np.ndarray  # bool for every item; the others get the label -1
    features: Any  # (usable items, d): what the estimator sees
    metric: str  # under "haversine", the features are (latitude, longitude) in radians
    # Dense or CSR, (usable items, len(profile_names)): columns in their own units (NaN where missing, 0 or 1
    # for a category), interest in each page, or the weight of each term.
    profile: Any
    profile_names: Sequence[str]
    recipe: Any  # the fitted preprocessing, saved with the model and passed back to the reader by `predict`
    captions: Sequence[str] | None = None  # a title or opening words for each usable item
    notes: list[str] = field(default_factory=list)  # what the reader did and skipped, one sentence each
    accounting: dict[str, Any] = field(default_factory=dict)  # the same as JSON, for summary.json
    # Columns to report by cluster and not to cluster on, in the form of a table's profile.
    described: np.ndarray | None = None
    # Of a table: what each run of adjacent columns in `profile` and in `described` is. Without them, all are numbers.
    columns: Sequence[Field] = ()
    described_columns: Sequence[Field] = ()
    unused_columns: frozenset[str] = frozenset()  # those of `columns` that gave no feature, as a constant one does
    is_embedding: bool = False  # the features are a model's vectors, whose columns mean nothing one by one
    index: Any = None  # of the pandas frame that was read, or the group keys of one
    input_columns: Any = None  # if asked for, an Arrow table of the input as text, with a row for every item

    @property
    def described_names(self) -> list[str]:
        return value_names(self.described_columns)
