"""Sentence embeddings, through sentence-transformers."""

import hashlib
import os
from functools import cached_property
from typing import Any

import numpy as np

from gpuclust import progress
from gpuclust.errors import InputError, option
from gpuclust.text.terms import without_links

_MOST_CHARACTERS = 100_000  # beyond what any model reads, yet it would all be tokenised


class Embedder:
    """A model, opened when it is first needed, on a GPU if PyTorch sees one.

    A name from a model file is not `trusted`: it is sought in the Hugging Face cache alone. A folder can name code
    for sentence-transformers to run, and whoever sent the file may have sent the folder.
    """

    def __init__(self, name: str | os.PathLike[str], *, trusted: bool) -> None:
        self.name = os.fspath(name)
        self._trusted = trusted

    @cached_property
    def _model(self) -> Any:
        ask = f"name it again, with {option('embed', self.name)} or set_params(model=...)"
        if not self._trusted and os.path.exists(self.name):
            raise InputError(f"a model file may not choose a folder to load its embedding model from; {ask}")
        with progress.task("Loading the embedding model"):
            try:
                from sentence_transformers import SentenceTransformer
            except ImportError as error:
                raise InputError(f"embeddings need an extra: pip install 'gpuclust[embed]' ({error})") from error
            try:
                return SentenceTransformer(self.name, local_files_only=not self._trusted, trust_remote_code=False)
            except Exception as error:  # the hub, PyTorch and the tokenizers each raise their own
                if not self._trusted:
                    raise InputError(f"this machine has no copy of the embedding model; {ask}") from error
                cause = str(error).strip().partition("\n")[0]
                raise InputError(f"cannot load the embedding model {self.name!r}: {cause}") from error

    @cached_property
    def fingerprint(self) -> str:
        """SHA-256 of the weights, whatever their names, order and device."""
        digests = [
            hashlib.sha256(weights.detach().float().cpu().numpy().tobytes()).digest()
            for name, weights in self._model.named_parameters()
            if ".pooler." not in name  # never used, and random where a checkpoint lacks it
        ]
        return hashlib.sha256(b"".join(sorted(digests))).hexdigest()

    def embed(self, texts: list[str]) -> np.ndarray:
        """Float32 unit rows; zeros for a text with nothing but links."""
        texts = without_links([text[:_MOST_CHARACTERS] for text in texts])
        vectors = self._model.encode(texts, batch_size=64, normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(vectors, np.float32) * np.array([[bool(text.strip())] for text in texts])
