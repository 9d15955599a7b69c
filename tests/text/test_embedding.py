"""Sentence embeddings: on a stand-in for sentence-transformers, and on a real model where the extra is installed."""

import sys
import types
import zlib
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from gpuclust import DocumentVectorizer, load, progress, save
from gpuclust.errors import InputError
from gpuclust.io.documents.load import load_documents

TEXTS = ["My card was stolen", "A thief took my card", "When will the parcel arrive?", "The parcel is late"]


class Weights:
    def __init__(self, seed):
        self.values = np.random.default_rng(seed).standard_normal((256, 8))

    def numpy(self):
        return self.values

    detach = float = cpu = lambda self: self


@pytest.fixture
def hub(monkeypatch):
    """Models that add up a random vector for each word. A name's last letter is its weights."""
    hub = types.SimpleNamespace(cache=set(), downloads=[], opened=[])

    class SentenceTransformer:
        def __init__(self, name, *, local_files_only, trust_remote_code):
            assert not trust_remote_code
            if name not in hub.cache:
                if local_files_only or name == "missing":
                    raise OSError(f"{name} was not found\nand much more")
                hub.downloads.append(name)
                hub.cache.add(name)
            hub.opened.append(name)
            self.weights = Weights(ord(name[-1]))

        def named_parameters(self):
            return [("words", self.weights), ("0.model.pooler.dense", Weights(None))]

        def encode(self, texts, **options):
            rows = [[0, *(zlib.crc32(word.encode()) % 256 for word in text.split())] for text in texts]
            sums = np.array([self.weights.values[row].sum(axis=0) for row in rows])
            return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    hub.SentenceTransformer = SentenceTransformer
    monkeypatch.setitem(sys.modules, "sentence_transformers", hub)
    return hub


def test_rows_are_the_models_and_terms_the_words(hub, monkeypatch):
    monkeypatch.setattr("gpuclust.text.vectorizer._EMBEDDED_AT_ONCE", 3)
    monkeypatch.setattr("gpuclust.text.vectorizer._BLOCK_DOCUMENTS", 4)
    done = []

    @contextmanager
    def listener(label, total):
        yield lambda amount: done.extend([amount] * label.startswith("Embedding"))

    vectorizer = DocumentVectorizer(model="m-a")
    with progress.reporting_to(listener):
        vectors = vectorizer.fit_transform([*TEXTS, f"{TEXTS[0]} https://t.co/x", None, "www.a.org"])
    expected = hub.SentenceTransformer("m-a", local_files_only=True, trust_remote_code=False).encode(TEXTS)
    np.testing.assert_allclose(vectors, [*expected, expected[0], [0] * 8, [0] * 8], rtol=1e-6)
    assert (vectorizer.terms_, done) == (["card", "parcel"], [3, 1, 3])


def test_stock_answers_are_left_out_and_rare_words_kept(hub, monkeypatch):
    monkeypatch.setattr("gpuclust.text.vectorizer._EMBEDDED_AT_ONCE", 3)
    stock, rare = ["No comment", "N/A", "Je ne sais pas", "特になし"], ["Car", "Car problem", "Dialysis"]
    assert load_documents([*TEXTS, *stock, *rare], embed="m-a").usable.tolist() == [True] * 4 + [False] * 4 + [True] * 3


def test_a_model_file_downloads_nothing_and_refuses_other_weights(hub, tmp_path):
    vectors = (fitted := DocumentVectorizer(model="m-a")).fit_transform(TEXTS)
    save(fitted, tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").transform(TEXTS), vectors)
    hub.cache.clear()
    loaded = load(tmp_path / "model")
    with pytest.raises(InputError, match=r"no copy.*embed='m-a'"):
        loaded.transform(TEXTS)
    assert hub.downloads == ["m-a"]
    with pytest.raises(InputError, match="does not have the weights"):
        loaded.set_params(model="m-b").transform(TEXTS)
    np.testing.assert_array_equal(loaded.set_params(model="renamed-a").transform(TEXTS), vectors)


def test_a_folder_is_opened_only_if_the_user_names_it(hub, tmp_path):
    (folder := tmp_path / "a").mkdir()
    fitted = load_documents(TEXTS, embed=folder)
    save(fitted.recipe, tmp_path / "model")
    recipe = load(tmp_path / "model")
    with pytest.raises(InputError, match="may not choose a folder"):
        load_documents(TEXTS, recipe=recipe)
    assert len(hub.opened) == 1
    np.testing.assert_array_equal(load_documents(TEXTS, recipe=recipe, embed=folder).features, fitted.features)
    assert "embed=" not in " ".join(fitted.notes)


def test_mistakes_are_named(hub, monkeypatch):
    with pytest.raises(InputError, match=r"'missing': missing was not found$"):
        DocumentVectorizer(model="missing").fit(TEXTS)
    with pytest.raises(InputError, match="fitted on words"):
        load_documents(TEXTS, recipe=load_documents(TEXTS).recipe, embed="m-a")
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)
    with pytest.raises(InputError, match=r"gpuclust\[embed\]"):
        DocumentVectorizer(model="m-a").fit(TEXTS)


def test_minilm(tmp_path, monkeypatch):
    # transformers may import Hugging Face's package `kernels`, which our folder of that name would hide.
    monkeypatch.setattr("sys.path", [path for path in sys.path if not Path(path, "gpuclust").is_dir()])
    library = pytest.importorskip("sentence_transformers", reason="the optional extra `embed` is not installed")
    name = "sentence-transformers/all-MiniLM-L6-v2"
    vectors = (fitted := DocumentVectorizer(model=name)).fit_transform(TEXTS)
    np.testing.assert_allclose(vectors, library.SentenceTransformer(name).encode(TEXTS), atol=1e-5)
    save(fitted, tmp_path / "model")
    calls = []
    monkeypatch.setattr("socket.socket.send", lambda *arguments: calls.append(arguments))
    monkeypatch.setattr("socket.getaddrinfo", lambda *arguments, **options: calls.append(arguments))
    new = load(tmp_path / "model").transform(["Somebody robbed me of my wallet", "Shipping takes too long"])
    assert ((new @ vectors.T).argmax(axis=1) // 2).tolist() == [0, 1]
    assert not calls
