"""Which column is the id, which ones are clustered or described, and why the others are left out."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

import pyarrow.compute as pc

from gpuclust.core.wording import format_names
from gpuclust.errors import InputError, option
from gpuclust.preprocessing import cells
from gpuclust.preprocessing.fields import USED_KINDS, Field
from gpuclust.preprocessing.names import check_width, find_column, frame_name, name_words, suggests
from gpuclust.preprocessing.sources import Source
from gpuclust.preprocessing.survey import SurveyedColumn, survey

Names = str | Iterable[str] | None


@dataclass(frozen=True)
class ColumnOptions:
    """What the user said of the columns."""

    id_column: str | None = None
    columns: Names = None
    exclude: Names = None
    describe: Names = None
    keeps_dates: bool = False


@dataclass(frozen=True)
class ColumnChoice:
    id_column: str | None
    fields: list[Field]
    described: list[Field] = field(default_factory=list)
    caption_column: str | None = None
    left_out: dict[str, list[str]] = field(default_factory=dict)  # the columns under each reason
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


def listed(names: Names) -> list[str]:
    several = names if isinstance(names, Iterable) and not isinstance(names, str) else [names]
    return [] if names is None else list(map(frame_name, several))


def choose_columns(sources: list[Source], options: ColumnOptions) -> ColumnChoice:
    first = sources[0]

    def resolved(names: Names) -> list[str]:
        return [first.names[find_column(name, first.names, first.label)] for name in listed(names)]

    id_column = None if options.id_column is None else resolved([options.id_column])[0]
    described, excluded = resolved(options.describe), resolved(options.exclude)
    asked = resolved(options.columns)
    chosen = [name for name in asked if name not in excluded and name not in described] if asked else None
    names = [name for name in first.names if name == id_column or name in described or name not in excluded]
    if not names:
        raise InputError(f"every column of {first.label} is excluded")
    wanted = {*(names if chosen is None else chosen), *described, id_column} - first.unnamed
    for source in sources:
        source.match(first.names, [name for name in names if name in wanted], first.has_header)
    names = [name for name in names if all(name in source.positions for source in sources)]
    columns = survey(sources, names, {*(chosen or ()), *described})
    by_name = {column.name: column for column in columns}
    choice = _sort_columns(
        first, [column for column in columns if column.name not in described], id_column, chosen, options.keeps_dates
    )
    if excluded := [name for name in excluded if name not in described]:
        choice.left_out["excluded"] = excluded
    extra = {name: None for source in sources[1:] for name in _unmatched(source)}
    if extra:
        choice.left_out["not in the first file"] = list(extra)
    return replace(choice, described=[_readable(by_name[name], "described") for name in dict.fromkeys(described)])


def _unmatched(source: Source) -> list[str]:
    matched = set(source.positions.values())
    return [name for position, name in enumerate(source.names) if position not in matched]


def _readable(column: SurveyedColumn, use: str) -> Field:
    if column.problem:
        raise InputError(f"column {column.name!r} {column.problem}, or leave it out with {option('exclude')}")
    if column.entry.kind not in USED_KINDS:
        raise InputError(f"column {column.name!r} cannot be {use}: it is {column.entry.kind}")
    return column.entry


def _sort_columns(
    source: Source, columns: list[SurveyedColumn], id_column: str | None, chosen: list[str] | None, keeps_dates: bool
) -> ColumnChoice:
    unnamed = source.unnamed if source.has_header else frozenset()
    free = [column for column in columns if column.name not in (chosen or ())] if len(columns) > 1 else []
    ranks = {column.name: _id_rank(column, column.name in unnamed) for column in free}
    if id_column is None and any(ranks.values()):
        id_column = max(ranks, key=ranks.__getitem__)
    is_embedded = any(column.entry.is_embedding for column in columns)
    left_out: dict[str, list[str]] = defaultdict(list)
    used: list[SurveyedColumn] = []
    omitted: list[SurveyedColumn] = []
    for column in columns:
        if chosen is not None and column.name in chosen:
            reason = None
        elif column.name == id_column:
            continue
        elif chosen is not None:
            reason = "not asked for"
        elif column.name in unnamed and 2 * column.head.null_count > len(column.head):
            reason = "unnamed and mostly empty"
        elif column.entry.kind == "date":
            reason = None if keeps_dates and _has_days(column) else "dates or times"
        else:
            reason = _reason_to_omit(column, ranks.get(column.name, 0), is_embedded)
        (omitted if reason else used).append(column)
        if reason:
            left_out[reason].append(column.name)
    warnings = [] if chosen is not None or is_embedded else _large_omissions(omitted, columns)
    if not used:
        reasons = "; ".join(f"{reason}: {format_names(group)}" for reason, group in left_out.items())
        raise InputError(
            f"{source.label} has no column of numbers or categories to cluster"
            + (f" ({reasons})" if reasons else "")
            + ("; `gpuclust docs` clusters text" if "free text" in left_out else "")
        )
    fields = [_readable(column, "clustered") for column in used]
    check_width(sum(entry.width for entry in fields), source.label)
    titles = [column.name for column in omitted if suggests(column.name, "caption") and len(column.counts) > 1]
    notes = [] if keeps_dates else _repeated_keys([column for column in columns if column.name not in (chosen or ())])
    if rounded := [column.name for column in used if column.is_rounded]:
        notes.append(f"Whole numbers beyond 2^53 were rounded to 16 digits in {format_names(rounded)}.")
    caption_column = titles[0] if titles and id_column is None else None
    return ColumnChoice(id_column, fields, [], caption_column, dict(left_out), notes, warnings)


def _has_days(column: SurveyedColumn) -> bool:
    """Not so for times of day."""
    first = column.head.drop_null()[:20]
    return not len(first) or cells.days(first, column.entry.unit)[1].size < len(first)


def _reason_to_omit(column: SurveyedColumn, id_rank: int, is_embedded: bool) -> str | None:
    entry = column.entry
    if entry.kind not in USED_KINDS:
        return None if column.problem and not is_embedded else entry.kind
    if id_rank or (entry.kind == "number" and suggests(column.name, "id") and not column.has_fractions):
        return "identifiers"
    if is_embedded and not entry.is_embedding:
        return "beside an embedding"
    is_constant = entry.kind == "category" and len(column.counts) == 1 and not cells.words(column.head).null_count
    return "constant" if is_constant else None


def _large_omissions(omitted: list[SurveyedColumn], columns: list[SurveyedColumn]) -> list[str]:
    """A warning if a column that is left out is most of the table. If it is mostly numbers, that is an error."""
    for column in omitted:
        text = cells.spellings(column.head[:200])
        has_decimals = pc.all(pc.match_substring_regex(text, r"\d\.\d+[ ,;|]+-?\d+\.\d"), min_count=1).as_py()
        if column.entry.kind in ("free text", "uneven lists") or (has_decimals and column.entry.kind not in USED_KINDS):
            share = _characters(text) / sum(_characters(cells.spellings(other.head[:200])) for other in columns)
            letters = _characters(pc.replace_substring_regex(text, r"[\d\s.,-]+", ""))
            has_words = column.entry.kind == "free text" and 5 * letters > _characters(text)
            if share > 0.5 and has_words:
                return [f"Column {column.name!r} is {share:.0%} of the table, and was left out as free text."]
            if share > 0.5:
                raise InputError(
                    f"column {column.name!r} is {share:.0%} of the table, but its cells are not lists of equally "
                    f"many numbers, as in [0.1, 0.2]; write them so, or leave it out with {option('exclude')}"
                )
    return []


def _characters(text: object) -> int:
    return pc.sum(pc.utf8_length(text), min_count=0).as_py()


def _repeated_keys(columns: Sequence[SurveyedColumn]) -> list[str]:
    """Advice, if the values of an identifier repeat as those of customers do among their orders."""
    for column in columns:
        is_key = suggests(column.name, "id") or (suggests(column.name, "key") and column.entry.kind not in USED_KINDS)
        if is_key and not column.has_fractions and column.entry.kind != "uneven lists" and column.entry.width == 1:
            present = column.head.drop_null()
            if len(present) / 100 < len(present.unique()) < 0.9 * len(present):
                return [f"Values of {column.name!r} repeat; {option('group_by', column.name)} makes one row of each."]
    return []


def _id_rank(column: SurveyedColumn, unnamed: bool) -> int:
    """How surely the column names the rows; 0 if it does not."""
    kind = column.entry.kind
    if column.has_fractions or kind in ("empty", "vector", "uneven lists"):
        return 0
    if suggests(column.name, "id") and (column.is_distinct or name_words(column.name) == "id"):
        return 6
    if not column.is_distinct or kind == "free text":
        return 0
    if kind == "number":
        return 3 if column.is_counter or unnamed or suggests(column.name, "key") else 0
    return 2 if kind == "date" else 4
