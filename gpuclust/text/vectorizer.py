"""Documents to dense unit vectors."""

import math
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import islice
from typing import Any, Self

import numpy as np
import pyarrow as pa
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuclust import progress
from gpuclust.backends import CPU
from gpuclust.backends.cpu.threads import map_blocks, spans
from gpuclust.core.sampling import draw_positions
from gpuclust.core.validation import check_choice, check_integer, check_number
from gpuclust.errors import InputError
from gpuclust.text.embedding import Embedder
from gpuclust.text.lsa import term_vectors
from gpuclust.text.stopwords import NON_ANSWERS, function_words, is_among
from gpuclust.text.terms import TOKENIZER_VERSION, TermCounts, count_terms
from gpuclust.text.vocabulary import choose_terms

SAMPLE_DOCUMENTS = 100_000
SAMPLE_CHARACTERS = 100_000_000
_DIMENSIONS = 128
_BLOCK_CHARACTERS = 2_000_000
_BLOCK_DOCUMENTS = 8192
_EMBEDDED_AT_ONCE = 512  # between reports of progress

Blocks = Iterator[tuple[sparse.csr_matrix, np.ndarray]]  # term weights and vectors


class DocumentVectorizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn texts in any language into dense unit rows, by their words or by a sentence-embedding model.

    An empty text gives a row of zeros. So does, without a model, one with no known term or a stock answer such as
    "No comment". A large corpus is fitted on a sample.

    Parameters
    ----------
    n_components : int, "auto" or None
        Most dimensions that latent semantic analysis keeps. "auto" is 128, or twice the root of the number of
        documents if that is less: further ones would be noise. None keeps a column for each term.
    model : str or path, optional
        The name or folder of a sentence-transformers model, whose embeddings replace latent semantic analysis.
        The terms then only describe clusters. Needs the extra ``embed``. A vectorizer from `gpuclust.load` looks
        only in the Hugging Face cache; ``set_params(model=...)`` lets it download the model or use a folder.
    weighting : "tfidf" or "tf", default="tfidf"
        Sublinear TF-IDF, or normalised term frequency.
    min_df, max_df : int, float or "auto"
        Keep terms found in at least `min_df` documents and in at most the share `max_df` of them. "auto" is 3
        and 0.5 with copies counted once, widened where that would leave many documents without a term.
    max_terms : int, default=50_000
        Keep at most this many, those found in most documents.
    stop_words : "auto", a collection of words, or None
        "auto" is the function words of English, Chinese and each of 55 other languages that the corpus uses.
    extra_stop_words : a collection of words, optional
        Ignored beside `stop_words`.

    Attributes
    ----------
    terms_ : list of str
    term_scales_ : ndarray of shape (terms,)
        Inverse document frequencies, or ones.
    components_ : ndarray of shape (terms, dimensions), or None
        Each term's vector. None with a model, or without `n_components`.
    mean_ : ndarray of shape (dimensions,), or None
        Subtracted between the two scalings to unit length.
    fingerprint_ : str or None
        Of the model's weights. `transform` refuses a model with others.

    Examples
    --------
    >>> texts = ["The bank raised rates", "Rates fell at the bank", "A late goal", "The goal came late"]
    >>> DocumentVectorizer().fit(texts).terms_
    ['bank', 'goal', 'late', 'rates']

    References
    ----------
    Deerwester et al., "Indexing by latent semantic analysis", JASIS 41(6), 1990.
    Reimers and Gurevych, "Sentence-BERT", EMNLP 2019.
    """

    _embedder: Embedder | None = None  # a class attribute, so no model file holds one

    def __init__(
        self,
        n_components: int | str | None = "auto",
        *,
        model: str | os.PathLike[str] | None = None,
        weighting: str = "tfidf",
        min_df: int | str = "auto",
        max_df: float | str = "auto",
        max_terms: int = 50_000,
        stop_words: str | Collection[str] | None = "auto",
        extra_stop_words: Collection[str] | None = None,
    ) -> None:
        self.n_components = n_components
        self.model = model
        self.weighting = weighting
        self.min_df = min_df
        self.max_df = max_df
        self.max_terms = max_terms
        self.stop_words = stop_words
        self.extra_stop_words = extra_stop_words

    def set_params(self, **params: Any) -> Self:
        if isinstance(params.get("model"), str | os.PathLike):
            self._embedder = Embedder(params["model"], trusted=True)
        return super().set_params(**params)

    def fit(self, X: Iterable[str], y: Any = None) -> Self:
        self._fit(_sample(as_texts(X)))
        return self

    def fit_transform(self, X: Iterable[str], y: Any = None) -> np.ndarray:
        texts = as_texts(X)
        return self._stack(self.weigh(texts, fit=True), len(texts))

    def transform(self, X: Iterable[str]) -> np.ndarray:
        """(documents, dimensions) float32."""
        texts = as_texts(X)
        return self._stack(self.weigh(texts), len(texts))

    def weigh(self, texts: Sequence[str], *, fit: bool = False) -> Blocks:
        """For each block of `texts`, its term weights and its vectors; `fit` fits first."""
        weights = None
        if fit:
            sample = _sample(texts)
            fitted = self._fit(sample)
            weights = iter(fitted) if len(sample) == len(texts) else None
        check_is_fitted(self)
        weights = weights or self._weigh_anew(texts)
        if self.fingerprint_ is None:
            blocks = map_blocks(self._with_vectors, weights)
            return _counted(blocks, "Turning documents into vectors", len(texts))
        return _counted(self._embed(self._fitted_embedder(), texts, weights), "Embedding documents", len(texts))

    def term_weights(self, X: Iterable[str]) -> sparse.csr_matrix:
        """(documents, terms): the weight of each term, in rows of unit length."""
        check_is_fitted(self)
        return sparse.vstack(list(self._weigh_anew(as_texts(X))), "csr")

    def _weigh_anew(self, texts: Sequence[str]) -> Iterator[sparse.csr_matrix]:
        vocabulary = pa.array(self.terms_, pa.large_string())
        return map_blocks(
            lambda block: self._weights(count_terms(block, self.tokenizer_version_).over(vocabulary)), _blocks(texts)
        )

    def _fit(self, texts: Sequence[str]) -> list[sparse.csr_matrix]:
        """Fit on all of `texts`, and return their term weights in blocks."""
        self._check_parameters()
        self._embedder = embedder = Embedder(self.model, trusted=True) if self.model else None
        self.fingerprint_ = embedder.fingerprint if embedder else None
        self.embedding_size_ = embedder.embed(["size"]).shape[1] if embedder else None
        self.tokenizer_version_ = TOKENIZER_VERSION
        counted: list[TermCounts] = []
        with progress.task("Counting words", len(texts)) as advance:
            for block in map_blocks(count_terms, _blocks(texts)):
                counted.append(block)
                advance(block.counts.shape[0])
        chosen = choose_terms(counted, self._stopped, self.min_df, self.max_df, self.max_terms)
        self.terms_: list[str] = chosen.terms.to_pylist()
        rarity = 1 + np.log((1 + len(chosen.originals)) / (1 + chosen.frequencies))
        self.term_scales_ = (rarity if self.weighting == "tfidf" else np.ones_like(rarity)).astype(np.float32)
        self.non_answers_ = np.flatnonzero(is_among(chosen.terms, NON_ANSWERS if self._has_usual_stops else []))
        blocks = list(map_blocks(lambda block: self._weights(block.over(chosen.terms)), counted))
        del counted
        self.components_ = self.mean_ = None
        if self.n_components is not None and not embedder:
            weights = sparse.vstack(blocks, "csr")
            if not weights.nnz:
                raise InputError("the documents have no words to compare: they are all stock answers")
            usual = min(_DIMENSIONS, math.isqrt(4 * len(chosen.originals)))
            count = usual if isinstance(self.n_components, str) else self.n_components
            self.components_ = term_vectors(weights[chosen.originals], count)
            total = sum(map_blocks(lambda block: self._vectors(block).sum(axis=0, dtype=np.float64), blocks))
            self.mean_ = np.asarray(total / np.count_nonzero(weights.getnnz(axis=1)), np.float32)
        return blocks

    @property
    def _has_usual_stops(self) -> bool:
        return isinstance(self.stop_words, str)

    def _stopped(self, words: TermCounts) -> np.ndarray:
        given = [self.extra_stop_words, None if self._has_usual_stops else self.stop_words]
        stopped = is_among(words.terms, [word for listed in given if listed is not None for word in listed])
        return stopped | function_words(words.terms, words.counts) if self._has_usual_stops else stopped

    def _weights(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        says_nothing = counts[:, self.non_answers_].getnnz(axis=1) == counts.getnnz(axis=1)
        counts.data[np.repeat(says_nothing, counts.getnnz(axis=1))] = 0
        counts.eliminate_zeros()
        counts.sort_indices()  # a row then sums in one order, whatever its block holds
        if self.weighting == "tfidf":
            counts.data = 1 + np.log(counts.data)
        counts.data *= self.term_scales_[counts.indices]
        return normalize(counts, copy=False)

    def _fitted_embedder(self) -> Embedder:
        if self._embedder is None or self._embedder.name != str(self.model):
            self._embedder = Embedder(str(self.model), trusted=False)
        if self._embedder.fingerprint != self.fingerprint_:
            raise InputError(f"{self._embedder.name!r} does not have the weights of the embedding model of the fit")
        return self._embedder

    @staticmethod
    def _embed(embedder: Embedder, texts: Sequence[str], blocks: Iterator[sparse.csr_matrix]) -> Blocks:
        remaining = iter(texts)
        for block in blocks:
            for rows in spans(block.shape[0], _EMBEDDED_AT_ONCE):
                yield block[rows], embedder.embed(list(islice(remaining, rows.stop - rows.start)))

    def _with_vectors(self, weights: sparse.csr_matrix) -> tuple[sparse.csr_matrix, np.ndarray]:
        return weights, self._vectors(weights)

    def _vectors(self, weights: sparse.csr_matrix) -> np.ndarray:
        if self.components_ is None:
            return weights.toarray()
        vectors = normalize(weights @ self.components_, copy=False)
        if self.mean_ is not None:
            centred = vectors - self.mean_
            # Where all documents are alike, centring would leave only rounding.
            moved = vectors.any(axis=1) & (np.linalg.norm(centred, axis=1) > 1e-4)
            vectors[moved] = normalize(centred, copy=False)[moved]
        return vectors

    def _stack(self, blocks: Blocks, rows: int) -> np.ndarray:
        CPU.require(4 * rows * self._n_features_out, "the document vectors")
        stacked = np.empty((rows, self._n_features_out), np.float32)
        start = 0
        for _, vectors in blocks:
            stacked[start : start + len(vectors)] = vectors
            start += len(vectors)
        return stacked

    @property
    def _n_features_out(self) -> int:
        return self.embedding_size_ or (len(self.terms_) if self.components_ is None else self.components_.shape[1])

    def _check_parameters(self) -> None:
        check_choice("weighting", self.weighting, ("tfidf", "tf"))
        check_integer("max_terms", self.max_terms, 1)
        if self.n_components not in (None, "auto"):
            check_integer("n_components", self.n_components, 1)
        if self.min_df != "auto":
            check_integer("min_df", self.min_df, 1)
        if self.max_df != "auto":
            check_number("max_df", self.max_df, 0, 1, above=True)
        if isinstance(self.stop_words, str) and self.stop_words != "auto":
            raise InputError(f"stop_words must be 'auto', None or a list of words, not {self.stop_words!r}")
        if isinstance(self.extra_stop_words, str):
            raise InputError(f"extra_stop_words must be a list of words, not {self.extra_stop_words!r}")
        if self.model is not None and not (isinstance(self.model, str | os.PathLike) and self.model):
            raise InputError(f"model must be a name or a folder, not {self.model!r:.60}")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


def _counted(blocks: Blocks, label: str, documents: int) -> Blocks:
    with progress.task(label, documents) as advance:
        for weights, vectors in blocks:
            advance(len(vectors))
            yield weights, vectors


def as_texts(X: Any) -> Sequence[str]:
    if isinstance(X, str | bytes) or not isinstance(X, Iterable) or len(getattr(X, "shape", [0])) != 1:
        raise InputError(f"X must be a list or a column of texts, not {type(X).__name__}")
    texts = list(X)
    for position, text in enumerate(texts):
        if not isinstance(text, str):
            if text is not None and str(text) not in ("nan", "<NA>"):
                raise InputError(f"document {position} is {type(text).__name__}, not text")
            texts[position] = ""
    return texts


def _sample(texts: Sequence[str]) -> Sequence[str]:
    """All of `texts`, or as many random ones as the limits allow."""
    if not len(texts):
        raise InputError("there are no documents")
    chosen: dict[int, str] = {}
    room = SAMPLE_CHARACTERS
    for position in draw_positions(len(texts), SAMPLE_DOCUMENTS, 0).tolist():
        chosen[position] = texts[position]
        if (room := room - len(chosen[position])) <= 0:
            break
    return [chosen[position] for position in sorted(chosen)]


def _blocks(texts: Iterable[str]) -> Iterator[list[str]]:
    block: list[str] = []
    size = 0
    for text in texts:
        block.append(text)
        size += len(text)
        if size >= _BLOCK_CHARACTERS or len(block) == _BLOCK_DOCUMENTS:
            yield block
            block, size = [], 0
    if block:
        yield block
