"""Documents from folders and tables, as vectors."""

import os
import re
import tempfile
from array import array
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass
from itertools import compress, repeat
from pathlib import Path
from typing import IO, Any

import numpy as np
from scipy import sparse

from gpuclust import progress
from gpuclust.core.spools import Spool
from gpuclust.core.validation import is_a
from gpuclust.core.wording import format_names
from gpuclust.errors import InputError, option, parameter
from gpuclust.io.database import temporary_database
from gpuclust.io.dataset import Dataset
from gpuclust.io.documents.corpus import Corpus
from gpuclust.io.documents.folders import decode, row_document
from gpuclust.io.files import Paths, path_list
from gpuclust.text.stopwords import are_non_answers
from gpuclust.text.vectorizer import DocumentVectorizer, as_texts

_CAPTION_LENGTH = 160
_EXAMPLES = 5
_SHORT_TEXT = 300  # bytes
_FILE_NAME = re.compile(r"-|\S+\.(?:[a-z]?html?|txt|md|docx|pdf|[ct]sv|jsonl?|ndjson|parquet|xlsx)(?:\.gz)?")


@dataclass(frozen=True)
class DocumentRecipe:
    vectorizer: DocumentVectorizer
    text_column: str | None
    id_column: str | None
    lines: bool = False
    from_texts: bool = False  # fitted on texts in memory, so a list of strings is never paths

    @property
    def n_features(self) -> int:
        return len(self.vectorizer.get_feature_names_out())


class _Shelf(Sequence[str]):
    """Texts kept in a file, so that a corpus may be larger than memory."""

    def __init__(self, file: IO[bytes]) -> None:
        self._file = file
        self.offsets = array("q", [0])

    def append(self, text: str) -> None:
        self.offsets.append(self.offsets[-1] + self._file.write(text.encode(errors="replace")))

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, position: Any) -> Any:
        size = self.offsets[position + 1] - self.offsets[position]
        self._file.seek(self.offsets[position])
        return self._file.read(size).decode()


def load_documents(
    paths: Paths | Iterable[str | None],
    *,
    recipe: DocumentRecipe | None = None,
    text_column: str | None = None,
    id_column: str | None = None,
    weighting: str = "tfidf",
    stop_words: str | Path | None = None,
    embed: str | os.PathLike[str] | None = None,
    lines: bool | None = None,
) -> Dataset:
    """Every document of some files and folders, or of a list or Series of texts.

    Parameters
    ----------
    paths : path, paths or texts
        A list of strings is paths if each one exists or looks like a file's name, unless the recipe is of texts.
    recipe : DocumentRecipe, optional
        Of an earlier call, to give new documents the same columns.
    text_column, id_column : str, optional
        For tables whose columns have no usual name.
    weighting : "tfidf" or "tf"
    stop_words : path, optional
        A file of words to ignore beside the usual ones.
    embed : str or path, optional
        The name or folder of a sentence-transformers model. With a recipe, where to find the model of its fit.
    lines : bool, optional
        Take each line of a file for a document. By default only if the recipe did.
    """
    model = None if embed is None else os.fspath(embed)
    if recipe:
        vectorizer = recipe.vectorizer
        lines = recipe.lines and not text_column if lines is None else lines
        text_column, id_column = text_column or recipe.text_column, id_column or recipe.id_column
        if model is not None:
            if vectorizer.model is None:
                raise InputError(f"{parameter('embed')} does not apply: this model was fitted on words")
            vectorizer = copy(vectorizer).set_params(model=model)
    else:
        if lines and (text_column or id_column):
            raise InputError(
                f"{option('lines', True)} reads no columns; leave out {option('text_column')} and {option('id_column')}"
            )
        ignored = sorted(_words_in(Path(stop_words))) if stop_words else None
        vectorizer = DocumentVectorizer(model=model, weighting=weighting, extra_stop_words=ignored)
    corpus = Corpus(text_column, id_column, bool(lines))
    given: Any = list(paths) if isinstance(paths, Iterator) else paths
    in_memory = is_texts(given, recipe)
    index = given.index if in_memory and is_a(given, "pandas.Series") else None
    ids: list[str] = []
    captions: list[str] = []
    unreadable: list[dict[str, str]] = []
    has_text = bytearray()
    with tempfile.TemporaryFile() as file:
        texts = _Shelf(file)
        with temporary_database() as database, progress.task("Reading documents") as advance:
            names = repeat(None) if index is None else map(str, index)
            held = map(row_document, as_texts(given), names) if in_memory else None
            for document in held or corpus.read(database, path_list(given)):
                body = document.text.body.strip()
                ids.append(_printable(document.id or str(len(ids) + 1)))
                has_text.append(bool(body))
                if document.problem:
                    unreadable.append({"id": ids[-1], "problem": document.problem})
                if body:
                    texts.append(body)
                    caption = document.text.title.strip() or body[: 2 * _CAPTION_LENGTH]
                    captions.append(_printable(" ".join(caption.split())[:_CAPTION_LENGTH]))
                advance(1)
        if not recipe:
            _require_several(len(texts), len(ids), unreadable)
        # An embedding model gives "No comment" a vector too, which would join some topic.
        wanted = ~are_non_answers(texts) if vectorizer.model and texts else np.ones(len(texts), bool)
        blocks = vectorizer.weigh(texts, fit=not recipe)
        has_terms, features, profile = _collect(blocks, vectorizer, wanted, texts.offsets[-1])
    usable = np.array(has_text, bool)
    usable[usable.copy()] = has_terms
    accounting = {
        "documents": {
            "total": len(ids),
            "kept": len(features),
            "empty": len(ids) - len(captions) - len(unreadable),
            "no_known_term": len(captions) - len(features),
            "unreadable": len(unreadable),
        },
        "unreadable_examples": unreadable[:_EXAMPLES],
        "other_files": dict(sorted(corpus.skipped.items())),
        "terms": len(vectorizer.terms_),
    }
    notes = [*_describe(accounting, vectorizer, compress(captions, ~has_terms)), *corpus.notes]
    if not recipe and not model and texts.offsets[-1] < _SHORT_TEXT * len(texts):
        notes.append(_advice_on_short_texts(vectorizer.terms_))
    captions = list(compress(captions, has_terms))
    recipe = recipe or DocumentRecipe(vectorizer, text_column, id_column, corpus.lines, in_memory)
    described = (profile, vectorizer.terms_, recipe, captions, notes, accounting)
    return Dataset("docs", ids, usable, features, "cosine", *described, index=index)


def is_texts(data: Any, recipe: DocumentRecipe | None = None) -> bool:
    """Whether `data` holds the documents themselves, and not the names of their files."""
    if isinstance(data, str | os.PathLike):
        return False
    is_column = len(getattr(data, "shape", [0])) == 1 and isinstance(data, Iterable)
    by_name = not (recipe and recipe.from_texts)
    return not (is_column and all(isinstance(item, os.PathLike) or (by_name and _names_a_file(item)) for item in data))


def _names_a_file(text: Any) -> bool:
    return isinstance(text, str) and bool(_FILE_NAME.fullmatch(text) or os.path.exists(text))


def _advice_on_short_texts(terms: list[str]) -> str:
    is_english = sum(map(str.isascii, terms)) > 0.98 * len(terms)
    model = "all-MiniLM-L6-v2" if is_english else "paraphrase-multilingual-MiniLM-L12-v2"
    return (
        f"These texts are short, so {option('embed', f'sentence-transformers/{model}')} will likely find better topics."
    )


def _printable(text: str) -> str:
    """JSON can spell half a character, which no file can hold."""
    return text.encode(errors="replace").decode()


def _words_in(path: Path) -> set[str]:
    try:
        return set(decode(path.read_bytes()).replace(",", " ").split())
    except (OSError, InputError) as error:
        raise InputError(f"cannot read the stop words in {path}: {getattr(error, 'strerror', error)}") from error


def _require_several(texts: int, documents: int, unreadable: list[dict[str, str]]) -> None:
    if texts < 2:
        cause = f"; {unreadable[0]['id']} is unreadable: {unreadable[0]['problem']}" if unreadable else ""
        if documents > texts and not unreadable:
            cause = f"; {documents - texts:,} are empty"
        elif documents == texts == 1:
            cause = f"; a text file is one document, so give {option('lines', True)}, a folder, or a table of texts"
        raise InputError(f"topics need at least 2 documents with text, and the input has {texts}{cause}")


def _collect(
    blocks: Iterator[tuple[sparse.csr_matrix, np.ndarray]],
    vectorizer: DocumentVectorizer,
    wanted: np.ndarray,
    size: int,
) -> tuple[np.ndarray, np.ndarray, sparse.csr_matrix]:
    """Which `wanted` texts have a known term, their vectors and term weights. Large arrays go to temporary files."""
    texts, done = len(wanted), 0
    vectors = Spool((texts, len(vectorizer.get_feature_names_out())), np.float32)
    entries = min(size + texts, texts * len(vectorizer.terms_))  # a text has fewer terms than bytes
    weights, columns = Spool((entries,), np.float32), Spool((entries,), np.int32)
    has_terms, lengths = [np.empty(0, bool)], [np.zeros(1, np.int64)]
    for block_weights, block_vectors in blocks:
        has_terms.append(np.linalg.norm(block_vectors, axis=1) > 0)
        has_terms[-1] &= wanted[done : (done := done + len(block_vectors))]
        vectors.append(block_vectors[has_terms[-1]])
        kept = block_weights[has_terms[-1]]
        weights.append(kept.data)
        columns.append(kept.indices)
        lengths.append(np.diff(kept.indptr))
    features = vectors.finish()
    parts = (weights.finish(), columns.finish(), np.cumsum(np.concatenate(lengths)))
    return np.concatenate(has_terms), features, sparse.csr_matrix(parts, (len(features), len(vectorizer.terms_)))


def _describe(accounting: dict[str, Any], vectorizer: DocumentVectorizer, wordless: Iterable[str]) -> list[str]:
    counts = accounting["documents"]
    basis = f"by {str(vectorizer.model)!r}" if vectorizer.model else f"on {accounting['terms']:,} terms"
    notes = [f"Read {counts['total']:,} documents, and compared them {basis}."]
    kinds = {"empty": "empty", "no_known_term": "with no word that tells a topic", "unreadable": "unreadable"}
    if left_out := [f"{counts[kind]:,} {words}" for kind, words in kinds.items() if counts[kind]]:
        notes.append(f"These get the label -1: {', '.join(left_out)}.")
    if stock := [f"{text[:40]!r} ({times:,})" for text, times in Counter(wordless).most_common(3) if times > 2]:
        notes.append(f"Stock answers among them: {', '.join(stock)}.")
    notes += [f"Unreadable: {found['id']!r} ({found['problem']})." for found in accounting["unreadable_examples"][:3]]
    if others := accounting["other_files"]:
        notes.append(f"Skipped {sum(others.values()):,} other files: {format_names(others)}.")
    return notes
