"""How documents become rows."""

from typing import Any

import numpy as np

from gpuclust.persistence.schemas import Kind, Migrations, Stored


def _is_whole(vectorizer: Any) -> bool:
    embeds = {part is None for part in (vectorizer.model, vectorizer.fingerprint_, vectorizer.embedding_size_)}
    known = np.isin(vectorizer.non_answers_, np.arange(len(vectorizer.terms_))).all()
    return len(embeds) == 1 and bool(known) and vectorizer.tokenizer_version_ in (1, 2)


def _keep_first_tokenizer(stored: Stored) -> None:
    stored.state |= {
        "tokenizer_version_": 1,
        "non_answers_": np.zeros(0, np.int64),
        "fingerprint_": None,
        "embedding_size_": None,
    }


KINDS = {
    "document-vectorizer": Kind(
        "gpuclust.text.vectorizer:DocumentVectorizer",
        {"terms_": "terms", "term_scales_": "terms", "components_": "?terms dimensions", "mean_": "?dimensions"},
        _is_whole,
    ),
    "document-recipe": Kind("gpuclust.io.documents.load:DocumentRecipe"),
}
FROM_VERSION_1: Migrations = {"document-vectorizer": _keep_first_tokenizer}
