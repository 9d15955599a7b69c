"""The common and combined formats of Apache and nginx, cut at their quotes by array arithmetic."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.io.logs.cells import ADDRESS, PORTLESS_ADDRESS, CellQuery, Grammar

# Before the time stands: [any prefix] [virtual host] [another address] client[, proxies] identity account.
_ACCOUNT = r"^(.*?)(?: - -(?: \S+)?| - ([^\s-]\S*(?: [^\s-]\S*)*)| [a-zA-Z][\w-]* (\S+)| -)$"
_SITE = r"[\w-]+(?:(?:\.[\w-]+)*\.[a-zA-Z][\w-]*(?::\d+)?|:\d+)"
_CLIENT = rf"(?:^| )(?:({_SITE}) )?(?:({ADDRESS}(?:, ?[^\s,]+)*) )?([^\s,]+(?:, ?[^\s,]+)*)(?: -)*$"
_GAP = r"(?:\s|\x1b\[[\d;]*m)+"  # docker compose colours its prefixes
_ENCLOSED = r" [(\[]([\da-f.:, -]+)[)\]] "  # an address
_FORWARDED = rf'(?:^|[\s"=])(?P<address>{PORTLESS_ADDRESS})(?:[\s",]|$)'  # one with a port is a server's
_LOOSE_LINE = r'(?s)^(?P<origin>(?:[^\[]|\[[^\[\]]*\])*?) ?(?P<stamp>\[\d[^\[\]"]{9,40}\]) ?(?P<rest>".*)'

# Splitting is several times as fast as a pattern with groups, so the patterns see only the unusual lines.
_SENDER = CellQuery(
    ["origin", "agent", "forwarded"],
    rf"""
    WITH spaced AS (SELECT *, string_split(origin, ' ') AS head FROM cells),
    judged AS (
        SELECT *, len(head) = 3 AND head[2] = '-' AND head[1] <> '' AND head[3] <> '' AND NOT contains(head[1], ',')
            AS is_usual
        FROM spaced),
    halved AS (
        SELECT *, CASE WHEN NOT is_usual THEN regexp_extract(
            trim(regexp_replace(regexp_replace(origin, '{_GAP}', ' ', 'g'), '{_ENCLOSED}', ' \1 ')),
            '{_ACCOUNT}', ['before', 'account', 'identified']
        ) END AS half
        FROM judged),
    placed AS (SELECT *, regexp_extract(half.before, '{_CLIENT}', ['site', 'other', 'client']) AS found FROM halved)
    SELECT nullif(nullif(CASE WHEN is_usual THEN head[3] ELSE half.account || half.identified END, '-'), '') AS account,
        CASE WHEN is_usual THEN head[1] ELSE nullif(split_part(found.client, ',', 1), '') END AS client,
        nullif(found.site, '') AS site, nullif(unescaped(agent), '-') AS agent,
        coalesce(nullif(found.other, ''), nullif(forwarded, '')) AS forwarded, found.other <> '' AS in_doubt
    FROM placed""",
)
_ASK = CellQuery(
    ["request", "status"],
    """SELECT split_part(request, ' ', 1) AS method, request_target(unescaped(request)) AS target,
        nullif(status, 0) AS status FROM cells""",
)
_MOMENT = "SELECT {} AS time, NULL::BIGINT AS month_first, false AS slashed FROM cells"

COMMON = Grammar(_SENDER, _ASK, CellQuery(["stamp"], _MOMENT.format("common_time(stamp)")))
# Apart, because any_time is slow to compile.
COMMON_WITH_ANY_TIME = Grammar(
    _SENDER, _ASK, CellQuery(["stamp"], _MOMENT.format("coalesce(common_time(stamp), any_time(trim(stamp, '[] ')))"))
)


def cut_common(block: pa.Table) -> pa.Table:
    """`block` with the cells of: origin [stamp] "request" status size "referrer" "agent" "forwarded"."""
    batches = []
    for batch in filter(len, block.to_batches()):
        cells, is_regular = _cut(batch)
        if is_regular.all() or (tidied := _tidied(others := batch.filter(~is_regular))) == others:
            batches.append(cells)
        else:
            batches += [cells.filter(is_regular), _cut(tidied)[0]]
    return pa.Table.from_batches(batches)


def _tidied(batch: pa.RecordBatch) -> pa.RecordBatch:
    """With single spaces between the cells, and no quotes before the time."""
    lines = pc.replace_substring_regex(batch["line"], "[ \t]+", " ")
    parts = pc.extract_regex(lines, _LOOSE_LINE)
    origin = pc.replace_substring(pc.replace_substring(pc.struct_field(parts, 0), '""', "-"), '"', "")
    origin = pc.replace_substring(origin, " [", "\t[")  # a space and a bracket start the time
    tidy = pc.binary_join_element_wise(origin, pc.struct_field(parts, 1), pc.struct_field(parts, 2), " ")
    return batch.set_column(1, "line", pc.coalesce(tidy, lines))


def _cut(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, np.ndarray]:
    """The cells, and which lines are spaced and quoted as the servers' defaults are."""
    lines = batch["line"]
    _, offsets, buffer = lines.buffers()
    bounds = np.frombuffer(offsets, np.int32, len(lines) + 1, 4 * lines.offset)
    starts, ends = bounds[:-1], bounds[1:] - 1  # the line feed is at the end
    data = np.frombuffer(buffer, np.uint8, bounds[-1])
    quotes = np.append(_unescaped_quotes(data), bounds[-1]).astype(np.int32)
    first_quote = np.searchsorted(quotes, bounds)
    # A quote that a line lacks is put at its end, so the cell is empty.
    quote = np.minimum(quotes.take(first_quote[:-1] + np.arange(8)[:, None], mode="clip"), ends)

    def between(start: np.ndarray, stop: np.ndarray) -> pa.Array:
        edges = np.stack([np.minimum(start, stop), stop], axis=1)
        pieces = pa.StringArray.from_buffers(edges.size - 1, pa.py_buffer(edges), buffer)
        return pieces.take(np.arange(0, edges.size, 2))

    found = pc.find_substring(between(starts, quote[0]), " [").to_numpy()
    bracket = np.where(found < 0, quote[0], starts + found)
    outcome = data.take(quote[1] + np.arange(1, 6)[:, None], mode="clip")
    digits = outcome[1:4] - np.uint8(ord("0"))
    # A second time, where the size should be, is that of the next line behind a cut-off one.
    joined = (quote[2] < ends) & (data[quote[2] - 2] == ord("]"))
    whole = (np.diff(first_quote) % 2 == 0) & (quote[1] + 5 <= ends) & ~joined
    has_status = whole & (outcome[0] == ord(" ")) & (digits < 10).all(axis=0) & (outcome[4] <= ord(" "))
    has_agent = quote[4] == quote[3] + 2
    is_regular = has_status & (data[quote[0] - 2] == ord("]")) & (quote[0] - bracket < 40) & (found >= 0)
    is_regular &= has_agent | (quote[4] == ends)
    cells = {
        "origin": between(starts, bracket),
        "stamp": between(bracket + 1, quote[0]),
        "request": between(quote[0] + 1, quote[1]),
        "status": has_status * (digits[0] * np.int16(100) + digits[1] * np.int16(10) + digits[2]),
        "agent": between(np.where(has_agent, quote[4] + 1, ends), quote[5]),
        "forwarded": between(quote[6] + 1, quote[7]),
    }
    # The pattern is slow, so some lines first show whether the address stands elsewhere among the last fields.
    tail = np.where(has_agent, quote[5], quote[1])
    some = np.flatnonzero(ends - tail >= len('" ::1'))
    some = some[:: len(some) // 100 + 1]
    if len(some) and (
        _addresses(between(tail[some], ends[some])).null_count < _addresses(cells["forwarded"].take(some)).null_count
    ):
        cells["forwarded"] = _addresses(between(tail, ends)).fill_null("")
    return pa.record_batch({"number": batch["number"], "line": lines, **cells}), is_regular


def _addresses(texts: pa.Array) -> pa.Array:
    return pc.struct_field(pc.extract_regex(texts, _FORWARDED), 0)


def _unescaped_quotes(data: np.ndarray) -> np.ndarray:
    """The positions of the quotes that follow an even number of backslashes."""
    quotes = np.flatnonzero(data == ord('"'))
    suspects = np.flatnonzero(data.take(quotes - 1) == ord("\\"))
    if not len(suspects):
        return quotes
    backslashes = np.flatnonzero(data == ord("\\"))
    runs = backslashes[np.diff(backslashes, prepend=-2) > 1]
    lengths = quotes[suspects] - runs[np.searchsorted(runs, quotes[suspects]) - 1]
    return np.delete(quotes, suspects[lengths % 2 == 1])
