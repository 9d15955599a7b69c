"""Texts to term counts.

The heavy steps run in Arrow and rjieba, which release the GIL, so threads use every core.
"""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy import sparse

MAX_TERM_LENGTH = 40  # longer runs of letters are hashes and encoded data
# A vocabulary fits only the rules that made it. Version 1 knew no links, and cut no script but Chinese.
TOKENIZER_VERSION = 2

_HAN = "\u3400-\u4dbf\u4e00-\u9fff\U00020000-\U0003134f"
_KANA = "\u3041-\u30fa\u30fc-\u30ff\uff66-\uff9f"
_SOUTH_EAST_ASIAN = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff"  # Thai, Lao, Burmese, Khmer
_HAN_RUN = re.compile(f"([{_HAN}]{{1,1000}})")
_UNSPACED_RUN = re.compile(f"([{_HAN}\u3005{_KANA}{_SOUTH_EAST_ASIAN}]{{1,1000}})")
_NEEDS_ICU = re.compile(f"[{_KANA}{_SOUTH_EAST_ASIAN}]")
_INVISIBLE = "[\u00ad\u200c\u200d\u2060\ufeff]"  # soft hyphens and joiners stand inside words
_REST = rf"[^\s<>{_HAN}{_KANA}{_SOUTH_EAST_ASIAN}{chr(0x3000)}-{chr(0x303F)}，]*"
_LINK = "(?i)" + "|".join(
    [
        rf"(?:\b[a-z][a-z\d]*(?:://|%3A%2F)|\bwww\.|[?&]\w+=){_REST}",
        rf"[\w.-]+\.(?:com|org|edu|gov|info|co|io|ly|gl|me)[/?]{_REST}",
        # Any other country's or new domain, but not Node.js/Express or asp.net/mvc.
        rf"(?-i:[a-z\d.-]{{4,}}\.(?:[a-ik-z][a-z]|jp|net|app|biz|dev|link|page|shop|site|store|xyz))/{_REST}",
        r"""\b(?:href|target|rel|src)=["'][^\s>]*|\bno(?:follow|opener|referrer)\b|<br\b|\.com\b""",
        r"(?:mailto:)?[\w.+-]+@[\w-]+\.[\w.-]+",
        r"&(?:amp|lt|gt|quot|apos|nbsp);|\x1b\[[\d;]*m",  # left by HTML and by terminals
    ]
)
_GRAMMAR = r"^\p{Hiragana}{2}$"  # ICU leaves the endings of Japanese verbs in pieces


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


def count_terms(texts: Sequence[str], version: int = TOKENIZER_VERSION) -> TermCounts:
    """Count each text's lower-cased words of two letters or more, or one Chinese character, outside links."""
    chunks = _count(pc.utf8_split_whitespace(_as_arrow([_spaced(text, version) for text in texts])))
    # Each distinct chunk is cleaned and split once, however often it occurs.
    cleaned = chunks.terms if version == 1 else pc.replace_substring_regex(chunks.terms, _LINK, " ")
    words = _count(pc.split_pattern_regex(folded(cleaned), r"[^\pL\pM\pN]+"))
    is_term = pc.match_substring_regex(words.terms, r"\pL.|.\pL")
    if version > 1:
        is_term = pc.or_(is_term, pc.match_substring_regex(words.terms, r"\p{Han}"))
        is_term = pc.and_not(is_term, pc.match_substring_regex(words.terms, _GRAMMAR))
    is_short = pc.less_equal(pc.utf8_length(words.terms), MAX_TERM_LENGTH)
    kept = pc.indices_nonzero(pc.and_(is_term, is_short)).to_numpy()
    return TermCounts(words.terms.take(kept), chunks.counts @ words.counts[:, kept])


def without_links(texts: Sequence[str]) -> list[str]:
    return pc.replace_substring_regex(_as_arrow(texts), _LINK, " ").to_pylist()


def folded(words: pa.Array) -> pa.Array:
    """One spelling of each word: visible, NFKC and lower case."""
    words = pc.replace_substring_regex(words, _INVISIBLE, "")
    other = pc.invert(pc.string_is_ascii(words))
    # Arrow's own normalisation composes accents only in its latest versions.
    composed = [unicodedata.normalize("NFKC", word) for word in words.filter(other).to_pylist()]
    return pc.utf8_lower(pc.replace_with_mask(words, other, pa.array(composed, words.type)))


def _as_arrow(texts: Sequence[str]) -> pa.Array:
    return pa.array([text.encode(errors="replace") for text in texts], pa.large_string())


def _spaced(text: str, version: int) -> str:
    """`text` with the words of scripts that use no spaces moved to the end and set apart."""
    if text.isascii():
        return text
    if version > 1 and _NEEDS_ICU.search(text):
        from icu4py.breakers import WordBreaker

        pieces = _UNSPACED_RUN.split(text)
        return " ".join([*pieces[::2], *WordBreaker(" ".join(pieces[1::2]), "ja")])
    if len(pieces := _HAN_RUN.split(text)) == 1:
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
