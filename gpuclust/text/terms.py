"""Texts to term counts.

The heavy steps run in Arrow and rjieba, which release the GIL, so threads use every core.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

MAX_TERM_LENGTH = 40  # longer runs of letters are hashes and encoded data
_HAN_RUN = re.compile("([\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003134f]{1,1000})")
_INVISIBLE = "[\u00ad\u200c\u200d\u2060\ufeff]"  # soft hyphens and joiners stand inside words


@dataclass(frozen=True)
class TermCounts:
    terms: pa.Array  # distinct
    counts: sparse.csr_matrix  # (texts, terms) float32

    def over(self, vocabulary: pa.Array) -> sparse.csr_matrix:
        """The counts with one column for each term of `vocabulary`."""
        columns = pc.index_in(self.terms, vocabulary).fill_null(-1).to_numpy()
        known = np.flatnonzero(columns >= 0)
        counts = self.counts[:, known]
        shape = (counts.shape[0], len(vocabulary))
        return sparse.csr_matrix((counts.data, columns[known][counts.indices], counts.indptr), shape)


def count_terms(texts: Sequence[str]) -> TermCounts:
    """Count each text's lower-cased words of two letters or more."""
    spaced = [_space_chinese(text).encode(errors="replace") for text in texts]
    chunks = _count(pc.utf8_split_whitespace(pa.array(spaced, pa.large_string())))
    # Each distinct chunk is cleaned and split once, however often it occurs.
    visible = pc.replace_substring_regex(chunks.terms, _INVISIBLE, "")
    words = _count(pc.split_pattern_regex(pc.utf8_lower(pc.utf8_normalize(visible, "NFKC")), r"[^\pL\pM\pN]+"))
    is_term = pc.match_substring_regex(words.terms, r"\pL.|.\pL")
    is_short = pc.less_equal(pc.utf8_length(words.terms), MAX_TERM_LENGTH)
    kept = pc.indices_nonzero(pc.and_(is_term, is_short)).to_numpy()
    return TermCounts(words.terms.take(kept), chunks.counts @ words.counts[:, kept])


def _space_chinese(text: str) -> str:
    """`text` with its Chinese words moved to the end and set apart."""
    if text.isascii() or len(pieces := _HAN_RUN.split(text)) == 1:
        return text
    import rjieba

    return " ".join([*pieces[::2], *rjieba.cut(" ".join(pieces[1::2]))])


def _count(lists: pa.ListArray) -> TermCounts:
    coded = lists.flatten().dictionary_encode()
    counts = sparse.csr_matrix(
        (np.ones(len(coded), np.float32), coded.indices.to_numpy(), lists.offsets.to_numpy()),
        shape=(len(lists), len(coded.dictionary)),
    )
    return TermCounts(coded.dictionary, counts)
