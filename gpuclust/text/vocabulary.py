"""Which words become terms."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

from gpuclust.errors import InputError
from gpuclust.text.terms import TermCounts

_BANDS = ((3, 0.5), (2, 0.5), (2, 0.9), (1, 1.0))  # (min_df, max_df), tried in turn
_COVERAGE = 0.9  # share of the documents with words that a band must leave with a term


@dataclass(frozen=True)
class Vocabulary:
    terms: pa.Array  # in alphabetical order
    frequencies: np.ndarray  # how many of `originals` hold each
    originals: np.ndarray  # the first of each set of documents with the same words


def choose_terms(
    blocks: list[TermCounts],
    stopped: Callable[[TermCounts], np.ndarray],
    min_df: int | str,
    max_df: float | str,
    max_terms: int,
) -> Vocabulary:
    """Copies count once: a stock answer, however often it is given, shows no link between its words and a topic."""
    words = pc.unique(pa.concat_arrays([block.terms for block in blocks]))
    presence = sparse.vstack([block.over(words) > 0 for block in blocks], "csr")
    meaningful = ~stopped(TermCounts(words, presence))
    keys = np.random.default_rng(0).integers(2**63, size=len(words)) * meaningful
    originals = np.sort(np.unique(presence @ keys, return_index=True)[1])
    with_copies = presence.getnnz(axis=0)
    documents, presence = presence.shape[0], presence[originals]
    frequencies = presence.getnnz(axis=0)

    enough = _COVERAGE * np.count_nonzero(presence @ meaningful)
    for least, most in _BANDS:
        kept = meaningful & (frequencies >= least if isinstance(min_df, str) else with_copies >= min_df)
        kept &= frequencies <= most * len(originals) if isinstance(max_df, str) else with_copies <= max_df * documents
        if np.count_nonzero(presence @ kept) >= enough:
            break
    if not kept.any():
        cause = "min_df and max_df leave no term" if meaningful.any() else "they hold only stop words, if any"
        raise InputError(f"the documents have no words to compare: {cause}")
    chosen = np.flatnonzero(kept)
    chosen = chosen[pc.sort_indices(words.take(chosen)).to_numpy()]
    chosen = chosen[np.sort(np.argsort(-frequencies[chosen], kind="stable")[:max_terms])]
    return Vocabulary(words.take(chosen), frequencies[chosen], originals)
