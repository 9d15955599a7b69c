"""Documents to dense unit vectors."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.preprocessing import normalize
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from gpuclust import progress
from gpuclust.backends import CPU
from gpuclust.backends.cpu.threads import map_blocks
from gpuclust.core.validation import check_choice, check_integer, check_number
from gpuclust.errors import InputError
from gpuclust.text.lsa import latent_directions
from gpuclust.text.stopwords import STOP_WORDS
from gpuclust.text.terms import TermCounts, count_terms

SAMPLE_DOCUMENTS = 100_000
SAMPLE_CHARACTERS = 100_000_000
_BLOCK_CHARACTERS = 2_000_000
_BLOCK_DOCUMENTS = 8192
_BANDS = ((3, 0.5), (2, 0.5), (2, 0.9), (1, 1.0))  # (min_df, max_df), tried in turn
_COVERAGE = 0.9  # share of the documents with words that a band must leave with a term


class DocumentVectorizer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Turn texts in Chinese, or in any language that sets words apart, into dense unit rows.

    A text with no known term gives a row of zeros. A large corpus is fitted on a sample.

    Parameters
    ----------
    n_components : int or None
        Most dimensions that latent semantic analysis keeps. None keeps a column for each term.
    weighting : "tfidf" or "tf"
        Sublinear TF-IDF, or normalised term frequency.
    min_df, max_df : int, float or "auto"
        Keep terms found in at least `min_df` documents and in at most the share `max_df` of them.
        "auto" is 3 and 0.5, widened where that would leave many documents without a term.
    max_terms : int
        Keep at most this many, those found in most documents.
    stop_words : "auto", a collection of words, or None
        "auto" is the function words of English, Chinese and seven other languages.

    Attributes
    ----------
    terms_ : list of str
    term_scales_ : (terms,) inverse document frequencies, or ones
    components_ : (terms, dimensions), or None without `n_components`
    mean_ : (dimensions,) subtracted between the two scalings to unit length
    """

    def __init__(
        self,
        n_components: int | None = 128,
        *,
        weighting: str = "tfidf",
        min_df: int | str = "auto",
        max_df: float | str = "auto",
        max_terms: int = 50_000,
        stop_words: str | Collection[str] | None = "auto",
    ) -> None:
        self.n_components = n_components
        self.weighting = weighting
        self.min_df = min_df
        self.max_df = max_df
        self.max_terms = max_terms
        self.stop_words = stop_words

    def fit(self, X: Iterable[str], y: Any = None) -> Self:
        self._fit(_sample(_as_texts(X)))
        return self

    def fit_transform(self, X: Iterable[str], y: Any = None) -> np.ndarray:
        texts = _as_texts(X)
        return self._stack(self.weigh(texts, fit=True), len(texts))

    def transform(self, X: Iterable[str]) -> np.ndarray:
        """(documents, dimensions) float32."""
        texts = _as_texts(X)
        return self._stack(self.weigh(texts), len(texts))

    def weigh(self, texts: Sequence[str], *, fit: bool = False) -> Iterator[tuple[sparse.csr_matrix, np.ndarray]]:
        """For each block of `texts`, its term weights and its vectors; `fit` fits first."""
        if fit:
            sample = _sample(texts)
            fitted = self._fit(sample)
            if len(sample) == len(texts):
                return map_blocks(self._with_vectors, fitted)
        check_is_fitted(self)
        return self._weigh_anew(texts)

    def _weigh_anew(self, texts: Sequence[str]) -> Iterator[tuple[sparse.csr_matrix, np.ndarray]]:
        vocabulary = pa.array(self.terms_, pa.large_string())

        def work(block: list[str]) -> tuple[sparse.csr_matrix, np.ndarray]:
            return self._with_vectors(self._weights(count_terms(block).over(vocabulary)))

        with progress.task("Turning documents into vectors", len(texts)) as advance:
            for weights, vectors in map_blocks(work, _blocks(texts)):
                advance(len(vectors))
                yield weights, vectors

    def _fit(self, texts: Sequence[str]) -> list[sparse.csr_matrix]:
        """Fit on all of `texts`, and return their term weights in blocks."""
        self._check_parameters()
        counted: list[TermCounts] = []
        with progress.task("Counting words", len(texts)) as advance:
            for block in map_blocks(count_terms, _blocks(texts)):
                counted.append(block)
                advance(block.counts.shape[0])
        vocabulary, frequencies = self._choose_terms(counted, len(texts))
        self.terms_: list[str] = vocabulary.to_pylist()
        rarity = 1 + np.log((1 + len(texts)) / (1 + frequencies))
        self.term_scales_ = (rarity if self.weighting == "tfidf" else np.ones_like(rarity)).astype(np.float32)
        blocks = list(map_blocks(lambda block: self._weights(block.over(vocabulary)), counted))
        del counted
        self.components_ = self.mean_ = None
        if self.n_components is not None:
            self.components_ = latent_directions(sparse.vstack(blocks, "csr"), self.n_components)
            total = sum(map_blocks(lambda block: self._vectors(block).sum(axis=0, dtype=np.float64), blocks))
            worded = sum(np.count_nonzero(block.getnnz(axis=1)) for block in blocks)
            self.mean_ = np.asarray(total / worded, np.float32)
        return blocks

    def _choose_terms(self, counted: list[TermCounts], documents: int) -> tuple[pa.Array, np.ndarray]:
        """The vocabulary in alphabetical order, and how many documents hold each term."""
        coded = pa.concat_arrays([block.terms for block in counted]).dictionary_encode()
        codes, words = coded.indices.to_numpy(), coded.dictionary
        frequencies = np.bincount(codes, np.concatenate([block.counts.getnnz(axis=0) for block in counted]))
        block_codes = np.split(codes, np.cumsum([len(block.terms) for block in counted])[:-1])
        stopped = STOP_WORDS if isinstance(self.stop_words, str) else [*map(str.lower, self.stop_words or ())]
        meaningful = ~pc.is_in(words, pa.array([*stopped], pa.large_string())).to_numpy(zero_copy_only=False)

        def covered(kept: np.ndarray) -> int:
            return sum(
                int(np.count_nonzero(block.counts @ kept[own])) for block, own in zip(counted, block_codes, strict=True)
            )

        enough = _COVERAGE * covered(meaningful)
        for least, most in _BANDS:
            least = least if isinstance(self.min_df, str) else self.min_df
            most = most if isinstance(self.max_df, str) else self.max_df
            kept = meaningful & (frequencies >= least) & (frequencies <= most * documents)
            if covered(kept) >= enough:
                break
        if not kept.any():
            cause = "min_df and max_df leave no term" if meaningful.any() else "they hold only stop words, if any"
            raise InputError(f"the documents have no words to compare: {cause}")
        chosen = np.flatnonzero(kept)
        chosen = chosen[pc.sort_indices(words.take(chosen)).to_numpy()]
        chosen = chosen[np.sort(np.argsort(-frequencies[chosen], kind="stable")[: self.max_terms])]
        return words.take(chosen), frequencies[chosen]

    def _weights(self, counts: sparse.csr_matrix) -> sparse.csr_matrix:
        counts.sort_indices()  # a row then sums in one order, whatever its block holds
        if self.weighting == "tfidf":
            counts.data = 1 + np.log(counts.data)
        counts.data *= self.term_scales_[counts.indices]
        return normalize(counts, copy=False)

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

    def _stack(self, blocks: Iterator[tuple[sparse.csr_matrix, np.ndarray]], rows: int) -> np.ndarray:
        CPU.require(4 * rows * self._n_features_out, "the document vectors")
        stacked = np.empty((rows, self._n_features_out), np.float32)
        start = 0
        for _, vectors in blocks:
            stacked[start : start + len(vectors)] = vectors
            start += len(vectors)
        return stacked

    @property
    def _n_features_out(self) -> int:
        return len(self.terms_) if self.components_ is None else self.components_.shape[1]

    def _check_parameters(self) -> None:
        check_choice("weighting", self.weighting, ("tfidf", "tf"))
        check_integer("max_terms", self.max_terms, 1)
        if self.n_components is not None:
            check_integer("n_components", self.n_components, 1)
        if self.min_df != "auto":
            check_integer("min_df", self.min_df, 1)
        if self.max_df != "auto":
            check_number("max_df", self.max_df, 0, 1, above=True)
        if isinstance(self.stop_words, str) and self.stop_words != "auto":
            raise InputError(f"stop_words must be 'auto', None or a list of words, not {self.stop_words!r}")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = True
        tags.input_tags.two_d_array = False
        return tags


def _as_texts(X: Any) -> Sequence[str]:
    if isinstance(X, str | bytes) or not isinstance(X, Iterable) or getattr(X, "ndim", 1) != 1:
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
    for position in np.random.default_rng(0).permutation(len(texts))[:SAMPLE_DOCUMENTS].tolist():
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
