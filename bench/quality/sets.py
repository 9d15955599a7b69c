"""The families of labelled data. A set's rows are made only when a result is missing."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np

from bench.datasets import corpus, corpus_names, shapes
from bench.mst_sets import KINDS
from gpuclust import DocumentVectorizer
from gpuclust.io.tables import load_table

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
_CHINESE = ("sogou9", "thucnews_titles")  # the model reads English only
_CLASS_COLUMNS = {"hawks": ["Species"], "olive": ["area", "region"], "penguins": ["species"]}  # the first is scored

# The rows, and one or more reference labellings, in which -1 is noise.
Labelled = tuple[np.ndarray, list[np.ndarray]]


@dataclass
class LabelledSet:
    name: str
    metric: str
    make: Callable[[], Labelled]

    @cached_property
    def content(self) -> Labelled:
        return self.make()


def _stored(path: Path) -> Labelled:
    with np.load(path) as arrays:
        return arrays["X"], [np.unique(arrays["y"], return_inverse=True)[1]]


def embedded(data: Path, cache: Path) -> Iterator[LabelledSet]:
    def embed(name: str) -> Labelled:
        if not (path := cache / "vectors" / f"{name}.npz").exists():
            documents = corpus(data, name)
            path.parent.mkdir(parents=True, exist_ok=True)
            np.savez(path, X=DocumentVectorizer(model=MODEL).fit_transform(documents.texts), y=documents.labels)
        return _stored(path)

    return (LabelledSet(name, "cosine", partial(embed, name)) for name in corpus_names(data) if name not in _CHINESE)


def words(data: Path, _: Path) -> Iterator[LabelledSet]:
    def vectorise(name: str) -> Labelled:
        documents = corpus(data, name)
        return DocumentVectorizer().fit_transform(documents.texts), [documents.labels]

    return (LabelledSet(name, "cosine", partial(vectorise, name)) for name in corpus_names(data))


def numeric(data: Path, _: Path) -> Iterator[LabelledSet]:
    return (LabelledSet(path.stem, "euclidean", partial(_stored, path)) for path in sorted(data.glob("numeric/*.npz")))


def tables(data: Path, _: Path) -> Iterator[LabelledSet]:
    def read(name: str) -> Labelled:
        import pandas as pd

        path, columns = data / "tables" / f"{name}.csv.gz", _CLASS_COLUMNS[name]
        return np.asarray(load_table([path], exclude=columns).features), [pd.read_csv(path)[columns[0]].factorize()[0]]

    return (LabelledSet(name, "euclidean", partial(read, name)) for name in _CLASS_COLUMNS)


def _ready(name: str, rows: np.ndarray, references: list[np.ndarray]) -> LabelledSet:
    return LabelledSet(name.replace("/", "-"), "euclidean", lambda: (rows, references))


def suite(data: Path, _: Path) -> Iterator[LabelledSet]:
    return (_ready(shape.name, shape.points, [labels - 1 for labels in shape.labelings]) for shape in shapes(data))


def generated(*_: Path) -> Iterator[LabelledSet]:
    for kind in KINDS.values():
        yield from (_ready(name, rows, [labels]) for name, rows, labels in kind(np.random.default_rng(100)))


FAMILIES: dict[str, Callable[[Path, Path], Iterator[LabelledSet]]] = {
    "embedded": embedded,
    "words": words,
    "numeric": numeric,
    "tables": tables,
    "shapes": suite,
    "generated": generated,
}
