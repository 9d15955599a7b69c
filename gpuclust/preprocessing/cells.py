"""The cells of one column, as numbers, dates, vectors or words. Whole columns at a time, in Arrow."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.preprocessing import dates

MISSING_WORDS = frozenset(
    {"", "-", "--", "–", "—", ".", "?", "\\n", "missing", "n.a.", "n/a", "na", "<na>", "nan", "-nan", "nat", "nil"}
    | {"none", "null", "(null)", "(blank)", "无", "缺失"}
    | {"#div/0!", "#n/a", "#name?", "#null!", "#num!", "#ref!", "#value!"}
)
YES_WORDS = ("true", "yes", "t", "y", "是")
NO_WORDS = ("false", "no", "f", "n", "否")

_SIGNS = r"[\s$€£¥₹₩₽元%]"
_UNIT = r"^[$€£¥]?[-−]?[\d.,' ]*\d ?(?P<unit>[\pL°][\pL°/]*[23]?)$"
_LONGEST_UNIT = 12  # not in the pattern, where each repeat of a class of letters takes long to compile
_MONEY_CODES = r"usd|eur|gbp|chf|inr|cad|aud|nzd|sgd|hkd|sek|nok|dkk|pln|czk|brl|mxn|zar|krw|aed|kr|[a-z]{1,2}\$"
_CURRENCY = rf"^(?P<unit>{_MONEY_CODES}|cny|rmb|jpy|rs) ?[-−]?\d[\d.,' ]*$"
_POWERS = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "million": 6, "b": 9, "bn": 9, "billion": 9, "万": 4, "亿": 8}
ABBREVIATED = "k, m, b"  # the unit of a column such as 950, 1.2k, 3M
PERCENT = "%"  # the unit of a column such as 12%, 0.15, where a bare number is a fraction
COMPASS = "°"  # south and west are negative
_SAME_MONEY = {"$": "usd", "us$": "usd", "€": "eur", "£": "gbp", "₹": "inr", "rs": "inr"}
_SAME_MONEY |= dict.fromkeys(("元", "cny", "rmb", "jpy"), "¥")
_MONEY = rf"{_MONEY_CODES}|[¥₩₽%]"
_MEASURES = (
    r"[mµμk]?g|lb|oz|t|st|[mck]?m|in|inch(e)?|ft|mi|mile|[mc]?l|gal|[mn]?s|sec|min|h|hr|(second|minute|hour|day|week"
    r"|month|year)|[kmgt]i?b|[kmg]?(w|wh|hz)|°[cf]|km/h|mph|m/s|(m|ft)2|sqm|sqft|acre|ha|kilo|gram|pound|stone|feet"
    r"|(met|lit)(er|re)|公斤|千克|克|斤|吨|米|厘米|公里"
)
_KEYED = r"""\b(?:{})["']?\s*[:=]\s*["']?(-?[\d.]+(?:e-\d+)?)"""
_NORTH, _EAST = _KEYED.format("lat|latitude"), _KEYED.format("lon|lng|long|longitude")
NAMED_PLACE = rf"(?is){_NORTH}.*{_EAST}|{_EAST}.*{_NORTH}|^[\d.]+[° ]*[ns][,; ]+[\d.]+[° ]*[ew]$"
# What programs print around numbers, and what takes its place.
_WRAPPINGS = (
    (rf"(?s)^.*{_NORTH}.*{_EAST}.*", r"\1 \2"),
    (rf"(?s)^.*{_EAST}.*{_NORTH}.*", r"\2 \1"),
    (r"([\d.]+)[° ]*[sw]\b", r"-\1"),
    (r"(\d)[° ]*[ne]([,; ]|$)", r"\1 "),
    (r"\[\d+\] +([-\d])", r"\1"),  # R's positions
    (r"^[^\[]*\[|\][^\]]*$", ""),  # tensor([1], device='cpu'), {"model": "m", "values": [1]}
    (r"""["']?\b[xyz]["']?\s*[:=]""", ""),
    (r"^srid=\d+;|[a-z_][\w.]*\s*\(|\)", ""),  # np.float32(1), c(1), POINT (1 2)
)
_PLAIN = r"^-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
# Digits in groups of three, or of two and three as in India; then the fraction and the exponent.
_NUMBER = r"^-?(([1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}|\d+)({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?$"
_WITH_POINT = _NUMBER.format(group="[,']", mark=r"\.")
_WITH_COMMA = _NUMBER.format(group="[.']", mark=",")


class AmbiguousNumber(Exception):
    """A cell such as 1.234 in a file that does not show which mark is the decimal one."""

    def __init__(self, position: int) -> None:
        self.position = position


Reading = tuple[np.ndarray, np.ndarray]  # values (NaN where there is none), and the cells that hold something else


def is_text(cells: pa.Array) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def mask(truths: pa.Array) -> np.ndarray:
    return truths.fill_null(False).to_numpy(zero_copy_only=False)


def spellings(cells: pa.Array) -> pa.Array:
    if is_list(cells.type):
        inside = pc.binary_join(cells.cast(pa.list_(pa.string())), ", ")
        return pc.binary_join_element_wise("[", inside, "]", "")
    return pc.utf8_trim_whitespace(cells.cast(pa.string()))


def words(cells: pa.Array) -> pa.Array:
    """The cells in a form that ignores case, width, padding and a full stop; null where a value is missing."""
    text = cells.cast(pa.string())
    if not pc.all(pc.string_is_ascii(text)).as_py():
        coded = text.dictionary_encode()  # before version 26, Arrow's own normalisation leaves accents apart
        normal = [unicodedata.normalize("NFKC", word) for word in coded.dictionary.to_pylist()]
        text = pa.array(normal, pa.string()).take(coded.indices)
    text = pc.utf8_lower(pc.ascii_rtrim(pc.utf8_trim_whitespace(text), ".\0"))
    return pc.if_else(pc.is_in(text, pa.array([word.rstrip(".") for word in MISSING_WORDS])), None, text)


def numbers(cells: pa.Array, mark: str | None, unit: str = "") -> Reading:
    """`mark` is the decimal mark for cells that read both ways, unless their column shows it."""
    if unit == PERCENT:
        written, unreadable = numbers(cells, mark)
        return np.where(mask(pc.match_substring(words(cells), "%")), written, 100 * written), unreadable
    values = _plain_numbers(cells, mark)
    if values is None:
        text = words(cells)
        values = _plain_numbers(text, mark)
        if values is None:
            values = _spelled_numbers(text, mark, unit)
            return _finite(values, np.isinf(values) | (np.isnan(values) & mask(text.is_valid())))
    return _finite(values, np.isinf(values))


def _finite(values: np.ndarray, is_unreadable: np.ndarray) -> Reading:
    unreadable = np.flatnonzero(is_unreadable)
    return (np.where(is_unreadable, np.nan, values) if unreadable.size else values), unreadable


def _plain_numbers(cells: pa.Array, mark: str | None) -> np.ndarray | None:
    """The quick way, for a column in which every cell is bare digits."""
    if is_numeric(cells.type):
        return cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
    cells = cells.cast(pa.string()) if not is_text(cells) else cells
    if mark != ".":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        if mark == ",":
            cells = pc.replace_substring(cells, ",", ".")
    with suppress(pa.ArrowInvalid):
        cells[:16].cast(pa.float64())  # Arrow is slow to give up on a whole column of words
        return cells.cast(pa.float64()).to_numpy(zero_copy_only=False)
    return None


def _spelled_numbers(text: pa.Array, mark: str | None, unit: str) -> np.ndarray:
    bare = _bare(text, unit)
    with_point, with_comma = _readings(bare)
    mark = _commoner_mark(with_point, with_comma) or mark
    if mark is None:
        both = with_point & with_comma & mask(pc.match_substring_regex(bare, "[.,]"))
        if both.any():
            raise AmbiguousNumber(int(both.argmax()))
    by_comma = with_comma & (~with_point | (mark == ","))
    digits = pc.replace_substring(bare, "'", "")
    digits = pc.if_else(
        by_comma,
        pc.replace_substring(pc.replace_substring(digits, ".", ""), ",", "."),
        pc.replace_substring(digits, ",", ""),
    )
    return pc.if_else(with_point | with_comma, digits, None).cast(pa.float64()).to_numpy(zero_copy_only=False)


def _bare(text: pa.Array, unit: str) -> pa.Array:
    """Without currency, percent sign or unit, with a leading minus, and with ' for any space between digits."""
    odd = pc.invert(pc.match_substring_regex(text, _PLAIN)).fill_null(False)
    bare = text.filter(odd)
    if unit == ABBREVIATED:
        for suffix, power in _POWERS.items():
            bare = pc.replace_substring_regex(bare, rf"(\d) ?{suffix}$", rf"\1e{power}")
    elif unit == COMPASS:
        bare = pc.replace_substring_regex(
            pc.replace_substring_regex(bare, r"^([\d.,]+)[° ]*[sw]$", r"-\1"), "[° ]+[ne]?$|[ne]$", ""
        )
    elif unit:
        bare = pc.replace_substring_regex(bare, re.escape(unit) + "s?", "")
    if pc.any(pc.match_substring_regex(bare, r"[^-\d.,]|-$")).as_py():
        for pattern, replacement in (
            ("[−–]", "-"),
            (rf"^{_SIGNS}+|{_SIGNS}+$", ""),
            (r"^\(([^-]*)\)$|^([^-]*)-$", r"-\1\2"),
            (rf"^(?:(-)|\+){_SIGNS}*|{_SIGNS}+$", r"\1"),
            ("[ ’]", "'"),
        ):
            bare = pc.replace_substring_regex(bare, pattern, replacement)
    return pc.replace_with_mask(text, odd, bare)


def _readings(bare: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    return mask(pc.match_substring_regex(bare, _WITH_POINT)), mask(pc.match_substring_regex(bare, _WITH_COMMA))


def _commoner_mark(with_point: np.ndarray, with_comma: np.ndarray) -> str | None:
    lead = int(with_point.sum()) - int(with_comma.sum())
    return None if not lead else "." if lead > 0 else ","


def decimal_mark(cells: pa.Array) -> str | None:
    """The decimal mark that these cells show, if any."""
    return _commoner_mark(*_readings(_bare(words(cells), "")))


def units(text: pa.Array) -> Counter[str]:
    """The word, such as "kg" or "usd", or else the sign that goes with the number in each of these `words`."""
    patterns = (_UNIT, _CURRENCY, r"(?P<unit>[$€£¥₹₩₽%])")
    found = pc.coalesce(*(pc.struct_field(pc.extract_regex(text, pattern), "unit") for pattern in patterns))
    found = found.filter(pc.less_equal(pc.utf8_length(found), _LONGEST_UNIT))
    return Counter(re.sub(r"(?<=[a-z]{2})s$", "", unit) for unit in found.to_pylist())


def common_unit(counted: Counter[str], cells: int) -> str:
    """What to take off the numbers of a column of this many `cells`, with these `units`. Signs always come off."""
    written = Counter({unit: times for unit, times in counted.items() if not re.fullmatch(_SIGNS, unit)})
    # Where every cell says "k", it may as well be kelvin; and "m" alone is metres.
    is_short = len(written) > 1 or (written.keys() - {"m", "b"} and 1 < written.total() < cells)
    if written.keys() <= _POWERS.keys() and is_short:
        return ABBREVIATED
    unit, times = written.most_common(1)[0] if written else ("", 0)
    is_known = times > 1 and re.fullmatch(f"{_MEASURES}|{_MONEY}", _SAME_MONEY.get(unit, unit))
    return unit if is_known or times > 0.6 * cells else ""


def clashing_units(counted: Counter[str]) -> list[str]:
    """Different currencies, or different measures, among these `units`. A lone odd measure is an unreadable cell."""
    money = {_SAME_MONEY.get(unit, unit): unit for unit in counted}
    currencies = [unit for same, unit in money.items() if re.fullmatch(_MONEY, same)]
    measures = [unit for unit, times in counted.items() if times > 1 and re.fullmatch(_MEASURES, unit)]
    return next((found for found in (currencies, measures) if len(found) > 1), [])


def _by_distinct(cells: pa.Array, read: Callable[[pa.Array], Reading]) -> Reading:
    """Read each distinct cell once."""
    coded = cells.dictionary_encode(null_encoding="encode")
    values, unreadable = read(coded.dictionary)
    codes = coded.indices.to_numpy()
    return values.take(codes, axis=0), np.flatnonzero(np.isin(codes, unreadable)) if unreadable.size else unreadable


def flags(cells: pa.Array) -> Reading:
    """Yes is 1 and no is 0."""

    def read(distinct: pa.Array) -> Reading:
        text = words(distinct)
        for answers, digit in ((YES_WORDS, "1"), (NO_WORDS, "0")):
            text = pc.if_else(pc.is_in(text, pa.array(answers)), digit, text)
        return numbers(text, ".")

    return _by_distinct(cells, read)


def days(cells: pa.Array, form: str) -> Reading:
    """Dates and times as days since 1970. `dates.days` lists the forms."""

    def read(distinct: pa.Array) -> Reading:
        values = dates.days(spellings(distinct), form)
        return values, np.flatnonzero(np.isnan(values) & mask(words(distinct).is_valid()))

    return _by_distinct(cells, read)


def lists(cells: pa.Array) -> pa.Array:
    """A list column as it is, or vectors as programs print them, split into their entries."""
    if not is_text(cells):
        return cells
    text = words(cells)
    if pc.any(pc.match_substring_regex(text, r"^[^-\d\[]|\)|\] +[-\d]|[ew]$")).as_py():
        for pattern, replacement in _WRAPPINGS:
            text = pc.replace_substring_regex(text, pattern, replacement)
    return pc.split_pattern_regex(pc.utf8_trim(text, "[]({}<>,;'\" \r\n"), r"[\s,;|'\"]+")


def vectors(cells: pa.Array, width: int) -> Reading:
    """Lists of `width` numbers: (rows, width) values."""
    cells = lists(cells)
    whole = mask(pc.equal(pc.list_value_length(cells), width))
    entries, unreadable_entries = numbers(cells.filter(whole).flatten(), ".")
    values = np.full((len(cells), width), np.nan)
    values[whole] = entries.reshape(-1, width)
    is_unreadable = ~whole & mask(cells.is_valid())
    is_unreadable[np.flatnonzero(whole)[unreadable_entries // width]] = True
    return values, np.flatnonzero(is_unreadable)


def indicators(cells: pa.Array, levels: list[str]) -> Reading:
    """A 0 or 1 for each level of a category, and NaN where the cell is empty."""

    def read(distinct: pa.Array) -> Reading:
        text = words(distinct)
        codes = pc.index_in(text, words(pa.array(levels))).fill_null(-1).to_numpy()
        present = mask(text.is_valid())
        values = np.where(present[:, None], codes[:, None] == np.arange(len(levels)), np.nan)
        return values, np.flatnonzero(present & (codes < 0))

    return _by_distinct(cells, read)
