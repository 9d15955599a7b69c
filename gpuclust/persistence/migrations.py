"""How the objects of an older model file become those of the present format."""

from typing import Any

import numpy as np


def from_version_1(kind: str, parameters: dict[str, Any], state: dict[str, Any]) -> str:
    """Upgrade one object in place, and return its present kind. The objects inside it are already rebuilt.

    A clusterer gains no levels and no extent: it predicts as it did, and says to refit when asked for levels.
    """
    match kind:
        case "fuzzy-frame":
            return "space"
        case "fuzzy-c-means":
            state["_space"] = state.pop("_frame")
        case "table-column":
            placeholder = parameters.pop("placeholder")
            parameters["placeholders"] = [] if placeholder is None else [placeholder]
        case "table-scaling":
            parameters.update(cofactor=parameters.pop("knee"), prototypes=parameters.pop("donors"))
        case "document-vectorizer":
            state.update(tokenizer_version_=1, non_answers_=np.zeros(0, np.int64))
            state.update(fingerprint_=None, embedding_size_=None)
    return kind
