"""What each column of a table holds, judged from its cells."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.core.wording import format_names
from gpuclust.preprocessing import cells
from gpuclust.preprocessing.fields import EMBEDDING_WIDTH, Field
from gpuclust.preprocessing.imputation import MIN_ROWS
from gpuclust.preprocessing.names import suggests, without
from gpuclust.preprocessing.sources import Source

MAX_LEVELS = 50
_SURVEY_ROWS = 10_000
_SURVEY_CELLS = 500_000
_MAX_COUNTED = 5_000  # distinct cells of a column
_FEW = 12  # distinct cells, such as 0, 1, 2 and "3 or more", that are better taken as a category
_DATE = (
    r"^([a-z]{3,9},? )?(\d{4}[-/.年]\d\d?([-/.月]\d\d?|月)|\d\d?[-/.]\d\d?[-/.]\d{2,4}($|[^.\d])"
    r"|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}"
    r"|[a-z]{3,9} \d\d?, \d{4}|\d\d?:\d\d)"
)
_PRINTED_LIST = rf"(?s)^\s*(([A-Za-z][\w.=;]* ?)?[\[({{].*[\])}}]|<.*[\])]>)\s*$|{cells.NAMED_PLACE}"


@dataclass
class SurveyedColumn:
    """What has been seen of a column."""

    name: str
    head: pa.Array  # its cells in the first rows
    entry: Field = field(init=False)
    counts: Counter[str] = field(default_factory=Counter)  # in all rows, if it does not start with numbers
    is_distinct: bool = False  # whole numbers or words that hardly repeat
    is_counter: bool = False
    has_fractions: bool = False
    is_rounded: bool = False  # whole numbers beyond 2^53
    problem: str = ""  # why it can neither be clustered nor be passed over


def survey(sources: list[Source], names: list[str], asked_for: Collection[str]) -> list[SurveyedColumn]:
    """The columns `names`. Any text among those that are `asked_for` is taken as a category."""
    columns = [SurveyedColumn(name, head) for name, head in zip(names, _heads(sources, names), strict=True)]
    others = []
    for column in columns:
        is_declared = sources[0].positions[column.name] in sources[0].categorical
        if not is_declared and (entry := _as_values(column, column.head)):
            column.entry = entry
        else:
            others.append(column)
    _count_cells(sources, others)
    for column in others:
        column.entry = _as_words(column, column.name in asked_for)
    _pair_coordinates(columns)
    return columns


def _heads(sources: list[Source], names: list[str]) -> list[pa.Array]:
    wanted = min(2_000 if sources[0].has_lists else _SURVEY_ROWS, max(_SURVEY_CELLS // len(names), 200))
    batches: list[list[pa.Array]] = []
    for source in sources:
        if wanted > 0:
            batches += source.batches(names, len(names), wanted)
            wanted -= source.rows
    heads = []
    for pieces in zip(*batches, strict=True):
        alike = all(piece.type == pieces[0].type for piece in pieces)
        heads.append(pa.concat_arrays([piece if alike else cells.spellings(piece) for piece in pieces]))
    return heads


def _count_cells(sources: list[Source], columns: list[SurveyedColumn]) -> None:
    """Count each distinct cell in the whole of `columns`: a sorted file shows few of them in its first rows."""
    for source in sources:
        open_columns = [column for column in columns if _keeps_counting(column)]
        if not open_columns:
            return
        for batch in source.batches([column.name for column in open_columns], 16 * len(open_columns)):
            for column, piece in zip(open_columns, batch, strict=True):
                if _keeps_counting(column):
                    counted = (cells.spellings(piece) if cells.is_list(piece.type) else piece).value_counts()
                    distinct, times = counted[: _MAX_COUNTED + 100].flatten()
                    text = cells.spellings(distinct)
                    present = cells.words(text).is_valid()
                    pairs = zip(text.filter(present).to_pylist(), times.filter(present).to_pylist(), strict=True)
                    for spelling, count in pairs:
                        column.counts[spelling] += count
            if not any(map(_keeps_counting, open_columns)):
                break


def _keeps_counting(column: SurveyedColumn) -> bool:
    return len(column.counts) <= _MAX_COUNTED


def _as_values(column: SurveyedColumn, sample: pa.Array) -> Field | None:
    """The field if `sample` holds numbers or vectors, a few unreadable cells aside."""
    first = sample.drop_null()[:200]
    is_list = cells.is_list(sample.type)
    if is_list or (cells.is_text(sample) and 2 * cells.numbers(first[:20], ".")[1].size > len(first[:20])):
        entry = _as_vectors(column, first) if len(first) else None
        if entry or is_list:
            return entry
    return _as_numbers(column, sample)


def _as_vectors(column: SurveyedColumn, sample: pa.Array) -> Field | None:
    is_bracketed = not cells.is_text(sample) or _share(sample, _PRINTED_LIST) > 0.5
    if not is_bracketed and _share(sample, r"^[^A-DF-Za-df-z]*$") < 0.8:
        return None
    if _share(sample, r"\d,?\s+\.\.\.,?\s+-?\d") > 0.5:
        column.problem = "holds vectors that were cut short with '...' when they were printed; save them as lists"
        return Field(column.name, "uneven lists")
    split = cells.lists(sample).drop_null()
    entries = split.flatten()
    if (
        cells.is_text(entries)
        and _share(entries, r"^([-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?|nan|-?inf|null|none)?$") < 0.99
    ):
        return None
    lengths = Counter(pc.list_value_length(split).to_pylist())
    width, times = lengths.most_common(1)[0] if lengths else (0, 0)
    # Without brackets, a telephone number or a date would pass.
    if not is_bracketed and (width < 2 or (width < EMBEDDING_WIDTH and _share(entries, r"^-?\d*\.\d+(e.*)?$") < 0.5)):
        return None
    if width and times >= 0.9 * lengths.total():
        return Field(column.name, "vector", width=width, role=_pair_role(column.name, sample) if width == 2 else "")
    return Field(column.name, "uneven lists")


def _pair_role(name: str, sample: pa.Array) -> str:
    """People write the latitude first; WKT, GeoJSON and whatever has an x and a y have it second."""
    if _share(sample, cells.NAMED_PLACE) > 0.5:
        return "latitude longitude"
    is_wkt = _share(sample, r"(?i)point ?\(-?\d|coordinates") > 0.5
    first, second = np.nan_to_num(np.abs(cells.vectors(sample, 2)[0])).max(axis=0)
    if not (is_wkt or suggests(name, "place")) or min(first, second) > 90 or max(first, second) > 360:
        return ""
    is_reversed = is_wkt or _share(sample, "x") or re.search(r"(?i)l(on|ng).*lat|\.coordinates$|geom|经纬度", name)
    return "longitude latitude" if first > 90 or (is_reversed and second <= 90) else "latitude longitude"


def _as_numbers(column: SurveyedColumn, sample: pa.Array) -> Field | None:
    values, unreadable = cells.numbers(sample, ".")
    unit = ""
    if _share(sample, r"[^-+\d.,\s]") and _share(sample, r"\d"):
        text = cells.words(sample).drop_null()
        counted = cells.units(text)
        unit = cells.common_unit(counted, len(text))
        is_degrees = suggests(column.name, "latitude") or suggests(column.name, "longitude")
        if is_degrees and _share(text, r"\d[° ]*[nsew°]$") > 0.5:
            unit = cells.COMPASS
        elif counted["%"] and _bare_ratio(sample, values, "%") < 0.1:
            unit = cells.PERCENT
        elif clash := cells.clashing_units(counted):
            if len(text.unique()) <= _FEW or 2 * (counted.total() + len(sample) - unreadable.size) < len(sample):
                return None
            column.problem = f"mixes the units {format_names(clash)}; convert it to one of them"
            return Field(column.name, "number")
        values, unreadable = cells.numbers(sample, ".", unit) if unit else (values, unreadable)
        if unit not in ("", cells.PERCENT, cells.ABBREVIATED) and abs(np.log(_bare_ratio(sample, values, unit))) > 0.4:
            column.problem = f"mixes {unit!r} with numbers of another size and no unit; convert it to one unit"
    known = ~np.isnan(values)
    values = values[known]
    column.has_fractions = bool((values != np.round(values)).any())
    if values.size == 0:
        return None
    if unreadable.size > values.size and len(sample.take(unreadable).unique()) > np.unique(values).size / 3:
        return None  # but a few words, such as "unknown" or "<0.1", may outnumber the numbers
    if not column.has_fractions:
        distinct = pc.count_distinct(sample).as_py()
        if (unreadable.size > max(1, 0.1 * values.size) and distinct <= _FEW) or _holds_codes(column.name, sample):
            return None
        column.is_distinct = distinct >= 0.98 * len(sample)
        column.is_counter = values.size == len(sample) and _count_rows(values)
        if np.abs(values).max() >= 2**53 and (pa.types.is_integer(sample.type) or _share(sample, r"\d{16}\s*$")):
            column.is_rounded = True
            if np.ptp(values) < 1e4 * np.spacing(np.abs(values).max()) and len(sample.filter(known).unique()) > 1:
                column.problem = "has whole numbers beyond 2^53 that rounding would merge; subtract the smallest"
    if not unit and values.max() > 7_000 and (form := _date_form(column, values)) is not None:
        column.is_distinct = column.is_counter = False
        return Field(column.name, "date", form)
    is_year = suggests(column.name, "year") and not column.has_fractions and 1000 < np.median(values) < 2200
    return Field(column.name, "number", unit, role="year" if is_year else "")


def _bare_ratio(sample: pa.Array, values: np.ndarray, unit: str) -> float:
    """The usual size of the numbers without `unit`, over that of those with it; 1 if chance explains it."""
    marked, known = cells.mask(pc.match_substring(cells.words(sample), unit)), np.abs(values) > 0
    bare, others = np.abs(values[known & ~marked]), np.abs(values[known & marked])
    if not (bare.size and others.size):
        return 1.0
    from scipy.stats import mannwhitneyu  # slow to import, and seldom needed

    is_telling = (unit == "%" and bare.max() < 1) or (len(set(bare)) > 3 and mannwhitneyu(bare, others).pvalue < 1e-3)
    return float(np.median(bare) / np.median(others)) if is_telling else 1.0


def _date_form(column: SurveyedColumn, values: np.ndarray) -> str | None:
    """How these numbers spell dates, if they do. A name can only make dates of values that could be dates."""
    low, high = np.quantile(values, [0.02, 0.98], method="nearest")
    if low < 7_000 or suggests(column.name, "amount"):
        return None
    is_named = suggests(column.name, "date")
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    fits = np.isin(year, range(1900, 2100)) & np.isin(month, range(1, 13)) & np.isin(day, range(1, 32))
    if fits.mean() > 0.95 and (is_named or values.size >= 8):
        return "yyyymmdd"
    is_plain = not (column.has_fractions or column.is_counter) and values.size >= 8
    is_plain &= not (suggests(column.name, "id") or suggests(column.name, "key"))
    for unit in (1, 1e3, 1e6, 1e9):  # seconds since 1970, or their parts
        is_recent = 1.2e9 * unit < low < high - 3600 * unit < 2e9 * unit
        if (is_named and 1e8 * unit < low and high < 4e9 * unit) or (is_plain and is_recent):
            return ""
    # A spreadsheet's day numbers: from 1970 to 2040, or without a name's help, a few years between 2010 and 2035.
    is_likely = is_named and high < 51_136 and (low > 25_569 or suggests(column.name, "birth"))
    is_recent = 40_179 <= values.min() < values.max() < min(49_310, values.min() + 3_000)
    is_money = (values % 10 == 0).mean() > 0.9 or (column.has_fractions and (values == values.round(2)).all())
    is_money &= np.unique(values % 0.25).size > 1 or not column.has_fractions  # and not noon
    return "serial" if (is_likely or (is_plain and is_recent)) and not is_money else None


def _count_rows(values: np.ndarray) -> bool:
    """Whether these whole numbers count up; or, in a longer table, did before it was sorted or thinned."""
    if values.size < 100:
        return values.size >= 8 and bool((np.diff(values) == 1).all())
    return np.unique(values).size == values.size and bool(values.max() < values.min() + 1.25 * values.size)


def _holds_codes(name: str, sample: pa.Array) -> bool:
    """Whether these whole numbers stand for something, as postcodes do. One odd cell does not make them codes."""
    padded = round(_share(sample, r"^\s*0\d\d+\s*$") * (len(sample) - sample.null_count))
    return suggests(name, "postcode") or padded > max(1, 0.01 * len(sample))


def _as_words(column: SurveyedColumn, asked_for: bool) -> Field:
    if not column.counts:
        return Field(column.name, "empty")
    spelled = pa.array(list(column.counts))
    keys = cells.words(spelled)
    starts_empty = cells.words(cells.spellings(column.head)).null_count == len(column.head)
    if starts_empty and (late := _as_values(column, spelled)):
        column.is_distinct = column.is_counter = False
        return late
    sizes: Counter[str] = Counter()
    usual: dict[str, tuple[int, str]] = {}  # the commonest spelling of each, the first by alphabet among equals
    for key, (spelling, times) in zip(keys.to_pylist(), column.counts.items(), strict=True):
        sizes[key] += times
        usual[key] = min(usual.get(key, (0, "")), (-times, spelling))
    total = column.counts.total()
    answered = [sizes[key] for key in (*cells.YES_WORDS, *cells.NO_WORDS, "0", "1") if key in sizes]
    if len(answered) > 1 and sum(answered) >= max(0.99 * total - 1, 0.8 * total):  # "yes" or blank is a category
        return Field(column.name, "flag")
    column.is_distinct = len(cells.spellings(column.head).drop_null().unique()) >= 0.98 * len(column.head)
    if _share(keys, _DATE) > 0.8:
        return _as_dates(column, spelled)
    commonest = sorted(sizes, key=lambda key: (-sizes[key], key))[:MAX_LEVELS]
    # A model stores its levels, and a rare one would point at a few rows.
    common = [key for key in commonest if sizes[key] >= min(MIN_ROWS, total / 20)]
    is_covered = 2 * sum(sizes[key] for key in common) > total
    if asked_for or (is_covered and len(sizes) <= min(MAX_LEVELS, total / 2)):
        levels = [usual[key][1] for key in sorted(common or commonest)]
        return Field(column.name, "category", width=len(levels), levels=levels)
    if _share(spelled, r"^[A-Za-z0-9+/]{80,}=*$") > 0.9 and _share(spelled, r"[+/]") > 0.5:
        column.problem = "holds base64, whose type of numbers is unknown; decode it to lists of numbers"
    is_prose = pc.mean(pc.binary_length(spelled)).as_py() > 50
    return Field(column.name, "free text" if is_prose else "text with too many different values")


def _as_dates(column: SurveyedColumn, spelled: pa.Array) -> Field:
    """A date such as 13/01/2024 shows how the column's 01/02/2024 is meant."""
    day_first, month_first = (_share(spelled, rf"^{before}(1[3-9]|[23]\d)[/-]") for before in ("", r"\d\d?[/-]"))
    if not (day_first or month_first) and _share(spelled, r"^\d\d?[/-]\d\d?[/-]\d"):
        cell = spelled[0].as_py()
        column.problem = f"has {cell!r}, which may be day first or month first; write dates as 2024-01-31"
    return Field(column.name, "date", "month first" if month_first > day_first else "")


def _pair_coordinates(columns: list[SurveyedColumn]) -> None:
    """Mark the latitudes and longitudes whose names belong together, and whose values can be degrees."""
    found: dict[str, dict[str, SurveyedColumn]] = defaultdict(dict)
    for column in columns:
        for role, limit in (("latitude", 90), ("longitude", 360)):
            is_named = column.entry.kind == "number" and not column.problem and suggests(column.name, role)
            if (
                is_named
                and np.nanquantile(np.abs(cells.numbers(column.head, ".", column.entry.unit)[0]), 0.95) <= limit
            ):
                found[without(column.name, role)].setdefault(role, column)
    for pair in found.values():
        if len({column.name for column in pair.values()}) == 2:
            for role, column in pair.items():
                column.entry, column.is_distinct = replace(column.entry, role=role), False


def _share(sample: pa.Array, pattern: str) -> float:
    return (pc.mean(pc.match_substring_regex(sample, pattern)).as_py() or 0.0) if cells.is_text(sample) else 0.0
