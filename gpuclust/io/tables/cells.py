"""The cells of one column, as numbers, dates, vectors or words. Whole columns at a time, in Arrow."""

from collections import Counter
from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.io.sheets.layout import MISSING_WORDS

YES_WORDS = ("true", "yes", "t", "y", "是")
NO_WORDS = ("false", "no", "f", "n", "否")

_SIGNS = r"[\s$€£¥₹₩₽元%]"
_UNIT = r"^[$€£¥]?[-−]?[\d.,' ]*\d ?(?P<unit>[\pL°][\pL°/]{0,11}[23]?)$"
_CURRENCY = r"^(?P<unit>usd|eur|gbp|cny|rmb|jpy|chf|inr|cad|aud|kr|rs|[a-z]{1,2}\$) ?[-−]?\d[\d.,' ]*$"
_POWERS = {"k": 3, "m": 6, "b": 9, "bn": 9, "万": 4, "亿": 8}
ABBREVIATED = "k, m, b"  # the unit of a column such as 950, 1.2k, 3M
_PLAIN = r"^-?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?$"
# Digits in groups of three, or of two and three as in India; then the fraction and the exponent.
_NUMBER = r"^-?(([1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}|\d+)({mark}\d*)?|{mark}\d+)(e[-+]?\d+)?$"
_WITH_POINT = _NUMBER.format(group="[,']", mark=r"\.")
_WITH_COMMA = _NUMBER.format(group="[.']", mark=",")


class AmbiguousNumber(Exception):
    """A cell such as 1.234 in a file that does not show which mark is the decimal one."""

    def __init__(self, position: int) -> None:
        self.position = position


def is_text(cells: pa.Array) -> bool:
    return pa.types.is_string(cells.type) or pa.types.is_large_string(cells.type)


def is_numeric(cells: pa.Array) -> bool:
    return pa.types.is_integer(cells.type) or pa.types.is_floating(cells.type)


def mask(truths: pa.Array) -> np.ndarray:
    return truths.fill_null(False).to_numpy(zero_copy_only=False)


def spellings(cells: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(cells.cast(pa.string()))


def words(cells: pa.Array) -> pa.Array:
    """The cells in a form that ignores case, width, padding and a full stop; null where a value is missing."""
    text = cells.cast(pa.string())
    if not pc.all(pc.string_is_ascii(text)).as_py():
        text = pc.utf8_normalize(text, "NFKC")
    text = pc.utf8_lower(pc.ascii_rtrim(pc.utf8_trim_whitespace(text), ".\0"))
    return pc.if_else(pc.is_in(text, pa.array([word.rstrip(".") for word in MISSING_WORDS])), None, text)


def numbers(cells: pa.Array, mark: str | None, unit: str = "") -> tuple[np.ndarray, np.ndarray]:
    """The values (NaN where there is none) and the positions of cells that hold something else.

    `mark` is the decimal mark for cells that read both ways, unless their column shows it.
    """
    values = _plain_numbers(cells, mark)
    if values is None:
        text = words(cells)
        values = _plain_numbers(text, mark)
        if values is None:
            values = _spelled_numbers(text, mark, unit)
            return _finite(values, np.isinf(values) | (np.isnan(values) & mask(text.is_valid())))
    return _finite(values, np.isinf(values))


def _finite(values: np.ndarray, is_stray: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    strays = np.flatnonzero(is_stray)
    return (np.where(is_stray, np.nan, values) if strays.size else values), strays


def _plain_numbers(cells: pa.Array, mark: str | None) -> np.ndarray | None:
    """The quick way, for a column in which every cell is bare digits."""
    if is_numeric(cells):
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
    elif unit:
        bare = pc.replace_substring(bare, unit, "")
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


def common_unit(text: pa.Array) -> str:
    """The word, such as "kg" or "usd", that goes with the number in most of these `words`."""
    units: Counter[str] = Counter()
    for pattern in (_UNIT, _CURRENCY):
        units.update(pc.extract_regex(text, pattern).drop_null().field("unit").to_pylist())
    # Where every cell says "k", it may as well be kelvin; and "m" alone is metres.
    if units.keys() <= _POWERS.keys() and units.keys() & {"k", "万", "亿"} and 1 < max(units.values()) < len(text):
        return ABBREVIATED
    return next((unit for unit, times in units.items() if times > 0.6 * len(text)), "")


def flags(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """As `numbers`, for yes and no."""
    text = words(cells)
    for answers, digit in ((YES_WORDS, "1"), (NO_WORDS, "0")):
        text = pc.if_else(pc.is_in(text, pa.array(answers)), digit, text)
    return numbers(text, ".")


def days(cells: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """As `numbers`, for year-first dates and times, counted in days since 1970."""
    text = words(cells)
    pattern = (
        r"^(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)"
        r"(?:[t ](?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:\.\d+)?))?)?"
        r" ?(?:z|(?P<sign>[-+])(?P<zone_hour>\d\d):?(?P<zone_minute>\d\d)?)?$"
    )
    parts = pc.extract_regex(text, pattern)

    def part(name: str) -> np.ndarray:
        return np.nan_to_num(numbers(pc.struct_field(parts, name), ".")[0])

    months = ((part("year") - 1970) * 12 + part("month") - 1).astype(np.int64).astype("datetime64[M]")
    zone = np.where(mask(pc.equal(pc.struct_field(parts, "sign"), "-")), -60, 60)
    seconds = 3600 * part("hour") + 60 * part("minute") + part("second")
    seconds -= zone * (60 * part("zone_hour") + part("zone_minute"))
    values = months.astype("datetime64[D]").astype(np.int64) + part("day") - 1 + seconds / 86400
    is_date = mask(parts.is_valid()) & (part("month") <= 12) & (part("day") <= 31)
    return np.where(is_date, values, np.nan), np.flatnonzero(~is_date & mask(text.is_valid()))


def lists(cells: pa.Array) -> pa.Array:
    """A list column as it is, or text such as [0.1, 0.2] split into lists."""
    if not is_text(cells):
        return cells
    return pc.split_pattern_regex(pc.utf8_trim(words(cells), "[] \n"), r"\s*,\s*|\s+")


def vectors(cells: pa.Array, width: int) -> tuple[np.ndarray, np.ndarray]:
    """As `numbers`, for lists of `width` numbers: (rows, width) values."""
    cells = lists(cells)
    whole = mask(pc.equal(pc.list_value_length(cells), width))
    entries, stray_entries = numbers(cells.filter(whole).flatten(), ".")
    values = np.full((len(cells), width), np.nan)
    values[whole] = entries.reshape(-1, width)
    is_stray = ~whole & mask(cells.is_valid())
    is_stray[np.flatnonzero(whole)[stray_entries // width]] = True
    return values, np.flatnonzero(is_stray)


def indicators(cells: pa.Array, levels: list[str]) -> tuple[np.ndarray, np.ndarray]:
    """As `numbers`, for categories: a 0 or 1 for each level, and NaN where the cell is empty."""
    text = words(cells)
    codes = pc.index_in(text, words(pa.array(levels))).fill_null(-1).to_numpy()
    present = mask(text.is_valid())
    values = np.where(present[:, None], codes[:, None] == np.arange(len(levels)), np.nan)
    return values, np.flatnonzero(present & (codes < 0))
