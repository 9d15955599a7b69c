"""Where the table lies in the first rows of a text file or worksheet, and what parts its cells."""

import csv
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import median_low

from gpuclust.preprocessing.cells import MISSING_WORDS

Row = list[str]

WHITESPACE = " "
TOTAL = r"(?i)((grand )?(totals?|average)|sum|mean|summe|gesamt|合计|总计|平均值?)[:：]?"
SUBTOTAL = r"(?i)(.*\b(sub[- ]?totals?|zwischensumme|sous-total)\b.*|.*小计)[:：]?"
GROUP_TOTAL = r"(?i)(.+) (?:total|average)|(?:total|average) (.+)"  # if the row above names that group
_PERIOD = r"(19|20)\d\d([-/]\d\d?){0,2}"
_DELIMITERS = "\t;|,"  # the earlier one wins a tie: "1,5;2,5" has two cells
_VALUE = re.compile(r"[-+−($€£¥￥\s]*[.,]?\d[-+\d.,:/'’\sTZeE]*[)%$€£¥元\s]*|[-+]?inf(inity)?", re.IGNORECASE)
_COMMA_NUMBERS = re.compile(r"\s*(-?\d+(,\d+)?(\s+|$))*")
_ESCAPED = {"\\N": "", "\\n": "\\\n", "\\r": "\\\r", "\\t": "\\\t"}
_MAX_TITLE_ROWS = 100
_LAYOUT_CELLS = 4000


@dataclass(frozen=True)
class TableLayout:
    start: int  # the first row of data
    header: Row | None
    titles: list[Row]  # what is written above the table
    valued: list[bool]  # for each column, whether it holds numbers or dates rather than words

    def is_subtotal(self, row: Row, above: Row) -> bool:
        is_labelled = any(re.fullmatch(SUBTOTAL, cell.strip()) and cell.count(" ") < 4 for cell in row[:2])
        if above and (label := re.fullmatch(GROUP_TOTAL, row[0].strip())):
            is_labelled |= above[0].strip() in label.groups() and sum(map(is_word, row)) == 1
        return is_labelled and any(self.valued) and sum(map(is_word, row)) <= 2 and any(map(is_value, row))

    def is_closing(self, row: Row, filled: int) -> bool:
        """Whether `row`, of this `extent`, could be a total or a footnote."""
        first = row[0].strip() or next(cell.strip() for cell in row if cell.strip())
        if not any(self.valued):
            return False
        if re.fullmatch(TOTAL, first):
            return sum(map(is_word, row)) == 1
        is_no_id = self.valued[0] or first.count(" ") > 2 or ": " in first or "：" in first or first[0] in "*©`"
        return filled == 1 and len(self.valued) > 1 and is_word(first) and is_no_id


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    quote: str = '"'
    escape: str | None = None  # else a quote inside a cell is doubled

    @property
    def is_standard(self) -> bool:
        return self == Dialect(self.delimiter)

    def split(self, lines: Iterable[str], *, strict: bool = False) -> Iterator[Row]:
        if self.delimiter == WHITESPACE:
            return (line.replace('"', "").split() for line in lines)
        if self.escape:  # the reader would take the backslash off, and leave a letter
            lines = (re.sub(r"\\.", lambda pair: _ESCAPED.get(pair[0], pair[0]), line) for line in lines)
        return csv.reader(
            lines,
            delimiter=self.delimiter,
            quotechar=self.quote,
            escapechar=self.escape,
            skipinitialspace=self.delimiter != "\t",
            strict=strict,
        )

    def misfits(self, lines: Iterable[str]) -> int:
        """The rows that are badly quoted, or not as wide as most."""
        widths: Counter[int] = Counter()
        rows, broken = self.split(lines, strict=True), 0
        while True:
            try:
                widths.update(len(row) for row in rows if row)
                return broken + widths.total() - max(widths.values(), default=0)
            except csv.Error:
                broken += 1


def find_dialect(delimiter: str, read_lines: Callable[[], Iterable[str]]) -> Dialect:
    """The quotes and escapes that leave the fewest rows misshapen. On a tie, the usual ones of this file."""
    if delimiter == WHITESPACE:
        return Dialect(delimiter)
    edge = re.escape(delimiter)
    cell = re.compile(rf"""(?:^|(?<={edge})) ?'(?:[^'\\]|\\.|'')*+'(?=$|\r|{edge})""")
    is_escaped, lines, enclosing = False, 0, 0
    for line in read_lines():
        is_escaped = is_escaped or ("\\" in line and re.search(rf"""\\(['"\r\n]|{edge})""", line) is not None)
        lines, enclosing = lines + 1, enclosing + ("'" in line and cell.search(line) is not None)
    quotes = ["'", '"'] if 2 * enclosing > lines else ['"', "'"] if enclosing else ['"']
    dialects = [Dialect(delimiter, quote, escape) for quote in quotes for escape in [None] + ["\\"] * is_escaped]
    return min(dialects, key=lambda dialect: dialect.misfits(read_lines())) if len(dialects) > 1 else dialects[0]


def find_delimiter(lines: Sequence[str]) -> str:
    """The delimiter that gives the most even rows of the cleanest cells."""
    lines = [line for line in lines if not line.startswith("#")]

    def score(delimiter: str) -> float:
        rows = [row for row in Dialect(delimiter).split(lines) if extent(row)]
        widths = Counter(len(row) for row in rows)
        wide = len(rows) - widths.pop(1, 0)
        if 2 * wide <= len(rows):
            return 0.0
        cells = [cell for row in rows[:: len(rows) // 50 + 1] for cell in row[:40] if cell]
        clean = sum(is_value(cell) or not re.search('[\t;|,"]', cell) for cell in cells)
        fits_all = max(widths.values()) == len(rows)  # the header too, which a list inside a cell does not
        return (wide + max(widths.values())) / len(rows) * (0.1 + clean / max(len(cells), 1)) * (1 + fits_all)

    scores = {delimiter: score(delimiter) for delimiter in _DELIMITERS}
    best = max(scores, key=scores.__getitem__)
    has_commas = (best == "," or not scores[best]) and any("," in line for line in lines)
    if has_commas and len(lines) > 2 and all(map(_COMMA_NUMBERS.fullmatch, lines[1:])):
        if all(len(line.split()) != 1 for line in lines):
            return WHITESPACE
        if "," not in lines[0] and is_word(lines[0]):
            return ";"  # one column of decimal commas below its name
    if scores[best]:
        return best
    words = [line.split()[:40] for line in lines if line.strip()]
    spaced = sum(len(row) > 1 and 2 * sum(map(is_value, row)) > len(row) for row in words)
    return WHITESPACE if 2 * spaced > len(words) else ","


def is_value(cell: str) -> bool:
    return _VALUE.fullmatch(unicodedata.normalize("NFKC", cell).strip()) is not None


def is_word(cell: str) -> bool:
    return not is_value(cell) and cell.strip().lower() not in MISSING_WORDS


def extent(row: Row) -> int:
    """The number of cells up to the last one that holds something."""
    end = len(row)
    while end and not row[end - 1].strip():
        end -= 1
    return end


def same_cells(row: Row, header: Row) -> bool:
    """Whether `row` is the header again, perhaps with the byte-order mark of a file that was appended."""
    return [row[0].lstrip("\ufeff").strip('"'), *row[1:]] == header


def find_layout(rows: Sequence[Row], header: bool | None) -> TableLayout:
    """Tell titles, header and data apart. `rows` has a row that is not blank; `header` overrides the guess."""
    written = [number for number, row in enumerate(rows) if extent(row)]
    body = [rows[number] for number in written[len(written) // 2 :][:20]]
    width = median_low(extent(row) for row in body)
    voters = body[: max(_LAYOUT_CELLS // width, 3)]
    valued = [
        sum(is_value(cell) or -is_word(cell) for row in voters for cell in row[column : column + 1]) > 0
        for column in range(width)
    ]

    def is_data(row: Row) -> bool:
        cells = [cell for cell, has_values in zip(row, valued, strict=False) if has_values]
        values, words = sum(map(is_value, cells)), sum(map(is_word, cells))
        has_fraction = any(re.search(r"\d[.,]\d", cell) for cell in cells)
        return values > words and (has_fraction or not words)

    def is_wide(row: Row) -> bool:
        return 2 * extent(row) > width and not (row[0].startswith("#") and len(row) != len(body[-1]))

    def rank(number: int) -> tuple[int, bool, bool, bool]:
        """A header fills more cells than a title does, is no comment, has no gap below it, and repeats no name."""
        names = [cell for cell in rows[number][1:width] if cell.strip()]  # an index has no name
        heads_groups = not rows[number][0].strip() and len(set(names)) < len(names)
        return len(names), not rows[number][0].startswith("#"), number + 1 in written, not heads_groups

    wide = [number for number in written[:_MAX_TITLE_ROWS] if is_wide(rows[number])] or written
    first_data = next(
        (
            number
            for number, following in pairwise([*wide, wide[-1]])
            if is_data(rows[number]) and (following == number + 1 or is_data(rows[following]))
        ),
        None,
    )
    above = [number for number in wide if first_data is None or number < first_data]
    if header is False:
        top, has_header = wide[0], False
    elif above:
        top = max(above, key=rank)
        has_header = bool(header) or any(valued) or not _recurs(rows[top], rows[top + 1 :])
    else:
        top = wide[0]
        has_header = bool(header) or _numbers_are_names(rows[top], valued, body)
    if not has_header:  # a first row may be short of values
        top = next((number for number in written if number < top and is_data(rows[number])), top)
    titles = [rows[number] for number in written if number < top]
    start = top + has_header
    while has_header and start < min(len(rows) - 1, top + 3) and _goes_with_header(rows[start], valued, body):
        titles.append(rows[start])
        start += 1
    return TableLayout(start, rows[top] if has_header else None, titles, valued)


def _recurs(row: Row, below: Sequence[Row]) -> bool:
    """Whether most cells of `row` are met again in their columns, as categories are and names are not."""
    others = [other for other in below if len(other) == len(row) and not same_cells(other, row)]
    met = [any(other[column] == cell for other in others) for column, cell in enumerate(row) if cell.strip()]
    return len(met) > 1 and 2 * sum(met) > len(met)


def _goes_with_header(row: Row, valued: list[bool], body: list[Row]) -> bool:
    """Whether the row below the header has units, dashes, years or a numbering where the numbers belong."""

    def is_period(column: int) -> bool:
        below = [cell for other in body for cell in other[column : column + 1]]
        is_usual = any(re.fullmatch(r"\D?[12][,.' ]?\d{3}(\D.*)?", cell.strip()) for cell in below)
        # Among values of its size, only a row of years without a label stands out.
        return bool(re.fullmatch(_PERIOD, row[column].strip())) and (is_row_of_periods or not is_usual)

    written = [cell.strip() for cell in row if cell.strip()]
    if len(row) > 2 and [cell.strip("()") for cell in written] == [str(place + 1) for place in range(len(row))]:
        return not all(valued) or written[0] == "(1)"  # the columns' numbers, as in official statistics
    is_row_of_periods = len(written) > 1 and not row[0].strip() and all(re.fullmatch(_PERIOD, c) for c in written)
    is_row_of_periods = is_row_of_periods and all(other[0].strip() for other in body)
    row = ["period" if is_period(column) else cell for column, cell in enumerate(row)]
    under = [cell.strip() for cell, has_values in zip(row, valued, strict=False) if has_values]
    beside = "".join(cell.strip() for cell, has_values in zip(row, valued, strict=False) if not has_values)
    words = sum(map(is_word, under))
    is_a_record = any(map(is_value, row)) or re.search(r"\d\d", beside)  # with an id or a date
    return not is_a_record and (words > 1 or (not beside and (words > 0 or "-" in under)))


def _numbers_are_names(row: Row, valued: list[bool], body: list[Row]) -> bool:
    """Whether the row counts columns (0, 1, 2), years or wavelengths, as no row of the body does."""

    def counts_up(cells: Row) -> bool:
        written = [cell for cell, has_values in zip(cells, valued, strict=False) if has_values and is_value(cell)]
        if len(written) < 2 or not all(re.fullmatch(r"\d+(\.\d+)?", cell) for cell in written):
            return False
        numbers = list(map(float, written))
        years = all(cell.isdecimal() and 1800 < int(cell) < 2200 for cell in written)
        rising = all(first < second for first, second in pairwise(numbers))
        return written == list(map(str, range(len(written)))) or (rising and (years or len(numbers) >= 10))

    # Among small whole numbers, "0,1" is as likely to be data.
    small_integers = len(row) < 6 and all(re.fullmatch(r"\d{0,2}", cell) for other in body for cell in other)
    return counts_up(row) and not small_integers and not any(map(counts_up, body))
