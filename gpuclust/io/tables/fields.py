"""What each column of a table holds, which one is the id, and which ones are used."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.core.wording import format_names
from gpuclust.errors import InputError
from gpuclust.io.sheets.sheet import check_width
from gpuclust.io.tables import cells
from gpuclust.io.tables.sources import Source

MAX_LEVELS = 50
EMBEDDING_WIDTH = 16  # a list this long is an embedding
_SURVEY_ROWS = 10_000
_SURVEY_CELLS = 500_000
_MAX_COUNTED = 5_000  # distinct cells of a column
_ID_NAME = re.compile(
    r"^id\b|\b(id|uu?id|guid)$|^(cust|customer|user|client|row|order|item|product|session)id$|(编号|序号|id)$(?<![a-z]id)"
)
_KEY_NAME = re.compile(
    r"\b(no|nr|num|number|key|code|index|idx|row|phone|sku|ref)$|(nummer|号)$|^(unnamed 0|index level 0|)$"
    r"|^(customer|client|user|account|member|patient|student|employee|respondent|order|invoice|kunde|客户|用户)$"
)
_POSTCODE_NAME = re.compile(r"\b(zip ?code|zip|post ?code|postal ?code|plz)$|邮编$|邮政编码$")
_DATE_NAME = re.compile(r"\b(date|datetime|timestamp)\b|\bat$|^time$|日期$")
_DATE = (
    r"^(\d{4}[-/.年]\d\d?([-/.月]\d\d?|月)|\d\d?[-/.]\d\d?[-/.]\d{2,4}|\d\d?[- ][a-z]{3,9}[- ]\d{2,4}"
    r"|[a-z]{3,9} \d\d?, \d{4}|\d\d?:\d\d)"
)


@dataclass(frozen=True)
class Field:
    """A column and how to read it. Only the kinds in `USED_KINDS` give features."""

    name: str
    kind: str
    unit: str = ""  # goes with each number
    width: int = 1  # of a vector, or the number of levels
    levels: list[str] = field(default_factory=list)
    placeholder: float | None = None  # such as -9999, which stands for a missing number

    def value_names(self) -> list[str]:
        if self.kind == "vector":
            return [f"{self.name}[{position}]" for position in range(self.width)]
        return [f"{self.name} = {level}" for level in self.levels] or [self.name]


USED_KINDS = ("number", "flag", "category", "vector", "date")


@dataclass(frozen=True)
class Choice:
    id_column: str | None
    fields: list[Field]
    left_out: dict[str, list[str]]  # the columns under each reason


@dataclass
class _Column:
    """What has been seen of a column."""

    name: str
    head: pa.Array  # its cells in the first rows
    counts: Counter[str] = field(default_factory=Counter)  # in all rows, if it does not start with numbers
    is_distinct: bool = False  # whole numbers or words that hardly repeat
    is_counter: bool = False
    has_fractions: bool = False
    may_be_dates: bool = False  # numbers such as 20240131, or large ones under a name such as "date"


def choose_fields(
    sources: list[Source], names: list[str], id_column: str | None, chosen: Sequence[str] | None
) -> Choice:
    """Sort the columns `names` into id, fields and the rest. The user has asked for `chosen`, if given."""
    columns = [_Column(name, head) for name, head in zip(names, _heads(sources, names), strict=True)]
    found = {column.name: _as_numbers(column, column.head) for column in columns}
    others = [column for column in columns if found[column.name] is None]
    _count_cells(sources, others)
    found.update({column.name: _as_other(column, column.name in (chosen or ())) for column in others})
    fields = {name: entry for name, entry in found.items() if entry}

    free = [column for column in columns if column.name not in (chosen or ())]
    first = sources[0]
    unnamed = first.sheet.unnamed if first.has_header else frozenset()
    ranks = {column.name: _id_rank(column, fields[column.name], column.name in unnamed) for column in free}
    if len(columns) > 1 and id_column is None and any(ranks.values()):
        id_column = max(ranks, key=ranks.__getitem__)
    embedded = any(entry.kind == "vector" and entry.width >= EMBEDDING_WIDTH for entry in fields.values())

    left_out: dict[str, list[str]] = defaultdict(list)
    used = []
    for column in columns:
        entry = fields[column.name]
        if chosen is not None and column.name in chosen:
            if entry.kind not in USED_KINDS:
                raise InputError(f"column {column.name!r} cannot be clustered: it is {entry.kind}")
            reason = None
        elif column.name == id_column:
            continue
        elif chosen is not None:
            reason = "not asked for"
        elif column.name in unnamed and 2 * column.head.null_count > len(column.head):
            reason = "unnamed and mostly empty"
        else:
            reason = _reason_to_omit(column, entry, ranks[column.name] if len(columns) > 1 else 0, embedded)
        if reason:
            left_out[reason].append(column.name)
        else:
            used.append(entry)
    if not used:
        reasons = "; ".join(f"{reason}: {format_names(group)}" for reason, group in left_out.items())
        raise InputError(
            f"{first.sheet.label} has no column of numbers or categories to cluster"
            + (f" ({reasons})" if reasons else "")
            + ("; `gpuclust docs` clusters text" if "free text" in left_out else "")
        )
    check_width(sum(entry.width for entry in used), first.sheet.label)
    return Choice(id_column, used, dict(left_out))


def _reason_to_omit(column: _Column, entry: Field, id_rank: int, embedded: bool) -> str | None:
    if entry.kind not in USED_KINDS:
        return entry.kind
    if entry.kind == "date" or column.may_be_dates:
        return "dates or times"
    if id_rank or (entry.kind == "number" and _is_id_name(column.name) and not column.has_fractions):
        return "identifiers"
    if embedded and entry.kind != "vector":
        return "beside an embedding"
    return "constant" if entry.kind == "category" and entry.width == 1 and not _has_gaps(column) else None


def _has_gaps(column: _Column) -> bool:
    return cells.words(column.head).null_count > 0


def _heads(sources: list[Source], names: list[str]) -> list[pa.Array]:
    wanted = min(_SURVEY_ROWS, max(_SURVEY_CELLS // len(names), 200))
    if any("[" in kind for kind in sources[0].sheet.types):
        wanted = min(wanted, 2_000)
    batches: list[list[pa.Array]] = []
    for source in sources:
        if wanted > 0:
            batches += source.batches(names, len(names), wanted)
            wanted -= source.sheet.rows
    heads = []
    for pieces in zip(*batches, strict=True):
        alike = all(piece.type == pieces[0].type for piece in pieces)
        if not alike and any(pa.types.is_nested(piece.type) for piece in pieces):
            pieces, alike = pieces[:1], True
        heads.append(pa.concat_arrays([piece if alike else piece.cast(pa.string()) for piece in pieces]))
    return heads


def _count_cells(sources: list[Source], columns: list[_Column]) -> None:
    """Count each distinct cell in the whole of `columns`: a sorted file shows few of them in its first rows."""
    for source in sources:
        open_columns = [column for column in columns if _keeps_counting(column)]
        if not open_columns:
            return
        for batch in source.batches([column.name for column in open_columns], 16 * len(open_columns)):
            for column, piece in zip(open_columns, batch, strict=True):
                if _keeps_counting(column) and not pa.types.is_nested(piece.type):
                    text = cells.spellings(piece)
                    counted = text.filter(cells.words(text).is_valid()).value_counts()[: _MAX_COUNTED + 1]
                    spelled, times = (part.to_pylist() for part in counted.flatten())
                    column.counts.update(dict(zip(spelled, times, strict=True)))
            if not any(map(_keeps_counting, open_columns)):
                break


def _keeps_counting(column: _Column) -> bool:
    return len(column.counts) <= _MAX_COUNTED


def _as_numbers(column: _Column, sample: pa.Array) -> Field | None:
    """The field if `sample` holds numbers or vectors, a few stray cells aside."""
    if pa.types.is_nested(sample.type) or _share(sample[:20], r"(?s)^\[\s*[-+.\d].*\]$") > 0.5:
        lengths = Counter(pc.list_value_length(cells.lists(sample[:200])).drop_null().to_pylist())
        width, times = lengths.most_common(1)[0] if lengths else (0, 0)
        even = width and times >= 0.9 * lengths.total()
        return Field(column.name, "vector", width=width) if even else Field(column.name, "uneven lists")
    unit = ""
    values, strays = cells.numbers(sample, ".")
    if strays.size > 1 and cells.is_text(sample):
        unit = cells.common_unit(cells.words(sample).drop_null())
        values, strays = cells.numbers(sample, ".", unit) if unit else (values, strays)
    values = values[~np.isnan(values)]
    column.has_fractions = bool((values != np.round(values)).any())
    if values.size == 0:
        return None
    if strays.size > values.size and len(sample.take(strays).unique()) > np.unique(values).size / 3:
        return None  # but a few words, such as "unknown" or "<0.1", may outnumber the numbers
    if values.min() > 20_000:  # as days or seconds since an epoch are
        column.may_be_dates = bool(_DATE_NAME.search(_name_words(column.name))) or _spell_dates(values)
    if not column.has_fractions or strays.size:
        distinct = pc.count_distinct(sample).as_py()
        if strays.size > max(1, 0.1 * values.size) and distinct <= 12 and not column.has_fractions:
            return None  # 0, 1, 2, "3 or more"
        if not column.has_fractions and _holds_codes(column.name, sample):
            return None
        column.is_distinct = not column.has_fractions and distinct >= 0.98 * len(sample)
        column.is_counter = values.size == len(sample) and _count_rows(values)
    return Field(column.name, "number", unit, placeholder=_placeholder(values))


def _spell_dates(values: np.ndarray) -> bool:
    year, month, day = values // 10_000, values // 100 % 100, values % 100
    fits = np.isin(year, range(1900, 2100)) & np.isin(month, range(1, 13)) & np.isin(day, range(1, 32))
    return values.size >= 8 and bool(fits.all())


def _count_rows(values: np.ndarray) -> bool:
    """Whether these whole numbers count up; or, in a longer table, did before it was sorted or thinned."""
    if values.size < 100:
        return values.size >= 8 and bool((np.diff(values) == 1).all())
    return np.unique(values).size == values.size and bool(values.max() < values.min() + 1.25 * values.size)


def _placeholder(values: np.ndarray) -> float | None:
    """-999, -9999 and so on, if that is the only negative value."""
    negative = np.unique(values[values < 0])
    is_nines = negative.size == 1 and values.max() >= 0 and re.fullmatch(r"-9{3,}\.0", str(float(negative[0])))
    return float(negative[0]) if is_nines else None


def _holds_codes(name: str, sample: pa.Array) -> bool:
    """Whether these whole numbers stand for something, as postcodes do. One odd cell does not make them codes."""
    if _POSTCODE_NAME.search(_name_words(name)):
        return True
    padded = round(_share(sample, r"^\s*0\d\d+\s*$") * (len(sample) - sample.null_count))
    return padded > max(1, 0.01 * len(sample))


def _as_other(column: _Column, asked_for: bool) -> Field:
    if not column.counts:
        return Field(column.name, "empty")
    spelled = pa.array(list(column.counts))
    keys = cells.words(spelled)
    starts_empty = cells.words(column.head).null_count == len(column.head)
    if starts_empty and (late := _as_numbers(column, spelled)):
        column.is_distinct = column.is_counter = False
        return late
    groups: dict[str, Counter[str]] = defaultdict(Counter)
    for key, (spelling, times) in zip(keys.to_pylist(), column.counts.items(), strict=True):
        groups[key][spelling] = times
    total = column.counts.total()
    answers = (*cells.YES_WORDS, *cells.NO_WORDS, "0", "1")
    answered = [groups[key].total() for key in answers if key in groups]
    if len(answered) > 1 and sum(answered) >= max(0.99 * total - 1, 0.8 * total):  # "yes" or blank is a category
        return Field(column.name, "flag")
    column.is_distinct = len(cells.spellings(column.head).drop_null().unique()) >= 0.98 * len(column.head)
    if _share(keys, _DATE) > 0.8:
        return Field(column.name, "date")
    if asked_for or (len(groups) <= MAX_LEVELS and 2 * len(groups) <= total):
        commonest = sorted(groups, key=lambda key: (-groups[key].total(), key))[:MAX_LEVELS]
        levels = [groups[key].most_common(1)[0][0] for key in sorted(commonest)]
        return Field(column.name, "category", width=len(levels), levels=levels)
    is_prose = pc.mean(pc.binary_length(spelled)).as_py() > 50
    return Field(column.name, "free text" if is_prose else "text with too many different values")


def _share(sample: pa.Array, pattern: str) -> float:
    return (pc.mean(pc.match_substring_regex(sample, pattern)).as_py() or 0.0) if cells.is_text(sample) else 0.0


def _name_words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()


def _is_id_name(name: str) -> bool:
    return _ID_NAME.search(_name_words(name)) is not None


def _id_rank(column: _Column, entry: Field, unnamed: bool) -> int:
    """How surely the column names the rows; 0 if it does not."""
    if column.has_fractions or entry.kind == "empty":
        return 0
    if _is_id_name(column.name) and (column.is_distinct or _name_words(column.name) == "id"):
        return 6
    if not column.is_distinct or entry.kind == "free text":
        return 0
    if entry.kind == "number":
        return 3 if column.is_counter or unnamed or _KEY_NAME.search(_name_words(column.name)) else 0
    return 2 if entry.kind == "date" else 4
