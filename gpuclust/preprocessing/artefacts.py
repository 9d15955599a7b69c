"""Numbers that are no data, and show as such only in a whole column: totals and placeholders."""

import re
from dataclasses import replace

import numpy as np

from gpuclust.core.spools import row_blocks
from gpuclust.preprocessing.fields import Field, first_columns
from gpuclust.preprocessing.sources import Source
from gpuclust.preprocessing.values import TableValues

_SPREADSHEET_ROWS = range(8, 2**20 + 1)
_LONGEST_RUN = 20_000  # rows under one subtotal
_SUMMED_COLUMNS = 50  # that are looked at
# Rows of nines, the codes of statistical packages, and the ends of integer and float types.
_CODE = re.compile(
    r"-?(9{2,}(\.9+)?|9{2,}[678]|7{3,}|8{3,}|3276[78]|65535|214748364[78]|4294967295|1e\+\d\d|.*e\+3\d+)|-[1789]"
)
_ANSWER_CODES, _LAST_ANSWER = (66, 77, 88, 96, 97, 98), 12  # of questionnaires; in other columns they are numbers


def skip_totals(sources: list[Source], values: TableValues) -> bool:
    """Have each source leave out the rows that are sums of others, whatever their label. Whether there are any."""
    summed = [column for entry, column in first_columns(values.fields) if entry.kind == "number"][:_SUMMED_COLUMNS]
    start = done = 0
    for source in sources:
        rows = np.flatnonzero(values.usable[start : start + source.rows])
        block = values.matrix[done : done + len(rows)]
        start, done = start + source.rows, done + len(rows)
        if source.may_have_totals and len(rows) in _SPREADSHEET_ROWS and summed:
            with np.errstate(over="ignore", invalid="ignore"):
                source.totals = rows[_totals(block, summed)]
            if source.totals.size:
                source.notes.append(
                    f"Rows skipped in {source.label} as totals of other rows: {source.totals.size:,} "
                    f"(first in row {source.totals[0] + 1:,})."
                )
    return any(source.totals.size for source in sources)


def _totals(block: np.ndarray, summed: list[int]) -> list[int]:
    last = len(block) - 1
    found = []
    for column in summed:
        found += [_subtotals(block[:, column]), [last - row for row in _subtotals(block[::-1, column])][::-1]]
    return max(found, key=len) or [row for row in (last, 0) if _is_grand_total(block, row, summed)]


def _is_grand_total(block: np.ndarray, row: int, summed: list[int]) -> bool:
    """Whether the row is the sum of the others in half of its columns, and too large to be so by chance."""
    filled = [column for column in summed if abs(block[row, column]) > 1]
    usual = np.fmax.reduce(np.abs(block[1 : -1 : len(block) // 1000 + 1]))
    large = [column for column in filled if abs(block[row, column]) > max(3 * usual[column], 10)]
    matches = sum(np.isclose(2 * block[row, column], np.nansum(block[:, column]), 5e-5, 0) for column in large)
    return matches > 0 and 2 * matches >= len(filled)


def _subtotals(column: np.ndarray) -> list[int]:
    """The rows that each close a run of rows with its sum, or with that of several runs, all the way down."""
    found: list[int] = []
    runs: list[float] = []
    start = longest = 0
    while start < len(column):
        if runs and np.isclose(np.cumsum(runs[::-1])[1:], column[start], 1e-3, 0).any():
            end = start
        elif (length := _run_length(column[start:], 1 if runs else 2)) is None:
            break
        else:
            end, longest = start + length, max(longest, length)
            runs.append(column[end])
        found.append(end)
        start = end + 1
    # The last total may have been skipped for its label. Small, few or repeating numbers add up by chance.
    if len(set(runs)) < 2 or len(column) - start > 3 * longest or np.abs(runs).mean() <= 20:
        return []
    sizes = np.abs(np.nan_to_num(column))
    stands_out = (sizes[found] / 3 > sizes[np.array(found) - 1]).any()  # unlike values that keep doubling
    return found if stands_out and np.count_nonzero(sizes) >= 3 * len(found) else []


def _run_length(column: np.ndarray, shortest: int) -> int | None:
    for size in (100, _LONGEST_RUN):
        window = np.nan_to_num(column[:size])
        sums = np.cumsum(window) - window
        closes = (np.abs(sums - window) < 2e-4 * np.abs(window)) & (np.arange(len(window)) >= shortest)
        if closes.any():
            return int(closes.argmax())
    return None


def with_placeholders(values: TableValues) -> list[Field]:
    """The fields, with each code such as 999 that lies further from a column's other values than those are apart."""
    tally, matrix, fields = values.tally, values.matrix, list(values.fields)
    suspects: dict[tuple[int, int], list[np.ndarray]] = {}
    for position, (entry, column) in enumerate(first_columns(fields)):
        ends = np.array([tally.lowest[column], tally.highest[column]], matrix.dtype)
        is_coded = any(map(_is_code, ends)) or ends[1] in _ANSWER_CODES
        if entry.role == "year" and ends[0] == 0:
            fields[position] = replace(entry, placeholders=[0.0])
        if entry.kind == "number" and entry.role in ("", "year") and is_coded:
            # What is not far from a few of the values is not far from all.
            some = _ends(np.append(matrix[:: len(matrix) // 200 + 1, column], ends))
            if some.size < 10 or some[0] < 0 <= some[1] or _far_codes(some):
                suspects[position, column] = []
    for block in row_blocks(matrix) if suspects else ():
        for (_, column), seen in suspects.items():
            seen.append(_ends(block[:, column]))
    for (position, _), seen in suspects.items():
        if codes := _far_codes(_ends(np.concatenate(seen))):
            fields[position] = replace(fields[position], placeholders=fields[position].placeholders + codes)
    return fields


def _ends(column: np.ndarray) -> np.ndarray:
    """The lowest and the highest few of the distinct values."""
    distinct = np.unique(column[~np.isnan(column)])
    return np.union1d(distinct[:10], distinct[-10:])


def _is_code(value: np.floating) -> bool:
    return _CODE.fullmatch(str(value).removesuffix(".0")) is not None


def _far_codes(distinct: np.ndarray) -> list[float]:
    is_code = np.array(list(map(_is_code, distinct)), bool)
    is_answer = np.isin(distinct, _ANSWER_CODES)
    is_code |= is_answer & np.isin(distinct[~is_code & ~is_answer], range(_LAST_ANSWER + 1)).all()
    plain = distinct[~is_code]
    is_price_list = (np.floor(np.abs(plain)) % 10 == 9).sum() * 2 > plain.size  # 19, 49, 999
    if plain.size < 2 or is_price_list:
        return []
    codes, span = distinct[is_code].astype(np.float64), float(plain[-1]) - float(plain[0])
    is_far = (codes > float(plain[-1]) + span) | (codes < float(plain[0]) - span)
    is_far &= (codes != -1) | (plain[0] >= 1)  # or it is the end of a scale from -1 to 1
    stands_apart = plain.size >= 5 and plain[0] - codes > 3 * np.diff(plain[:5]).max()
    return codes[is_far | ((plain[0] >= 0) & ((codes <= -99) | ((codes < 0) & stands_apart)))].tolist()
