"""The common and combined formats of Apache and nginx, cut at their quotes by array arithmetic."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gpuclust.io.logs.cells import Grammar, Part

# What stands before the time: [syslog or container prefix] [virtual host] client[, proxies] identity account.
_ORIGIN = r"^(?:.*(?:\w:|\]:|\|) +)??(?:(\S*[^\s,]) )??([^\s,]+)(?:, ?[^\s,]+)* (?:- (.+)|\S+ (\S+))$"
_ADDRESS = r"\d+(\.\d+){3}(:\d+)?|\w*:\w*:[\w:.]*"

# Splitting is several times as fast as a pattern with groups, so the pattern sees only the unusual lines.
# An address before the client is no virtual host: it is X-Forwarded-For, or the server's own.
_SENDER = Part(
    ["origin", "agent", "forwarded"],
    rf"""
    WITH spaced AS (SELECT *, string_split(origin, ' ') AS head FROM cells),
    placed AS (
        SELECT *, CASE WHEN len(head) = 3 AND head[2] = '-' AND head[1] <> '' THEN ['', head[1], head[3]]
            ELSE string_split(regexp_replace(trim(origin), '{_ORIGIN}', '\1"\2"\3\4'), '"') END AS fields
        FROM spaced),
    judged AS (SELECT *, regexp_full_match(fields[1], '{_ADDRESS}') AS two_addresses FROM placed)
    SELECT nullif(fields[3], '-') AS account, fields[2] AS client,
        CASE WHEN NOT two_addresses AND fields[1] NOT IN ('', '-') THEN fields[1] END AS site,
        nullif(unescaped(agent), '-') AS agent,
        CASE WHEN two_addresses THEN fields[1] ELSE nullif(forwarded, '') END AS forwarded
    FROM judged""",
)
_ASK = Part(
    ["request", "status"],
    """SELECT split_part(request, ' ', 1) AS method, request_target(unescaped(request)) AS target,
        nullif(status, 0) AS status FROM cells""",
)
_MOMENT = "SELECT {} AS time, NULL::BIGINT AS month_first, false AS slashed FROM cells"

COMMON = Grammar(_SENDER, _ASK, Part(["stamp"], _MOMENT.format("common_time(stamp)")))
# Apart, because any_time is slow to compile.
COMMON_WITH_ANY_TIME = Grammar(
    _SENDER, _ASK, Part(["stamp"], _MOMENT.format("coalesce(common_time(stamp), any_time(trim(stamp, '[] ')))"))
)


def cut_common(block: pa.Table) -> pa.Table:
    """`block` with the cells of: origin [stamp] "request" status size "referrer" "agent" "forwarded"."""
    return pa.Table.from_batches([_cut(batch) for batch in block.to_batches() if len(batch)])


def _cut(batch: pa.RecordBatch) -> pa.RecordBatch:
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
    cells = {
        "origin": between(starts, bracket),
        "stamp": between(bracket + 1, quote[0]),
        "request": between(quote[0] + 1, quote[1]),
        "status": has_status * (digits * np.array([[100], [10], [1]])).sum(axis=0),
        "agent": between(np.where(quote[4] == quote[3] + 2, quote[4] + 1, ends), quote[5]),
        "forwarded": between(quote[6] + 1, quote[7]),
    }
    return pa.record_batch({"number": batch["number"], "line": lines, **cells})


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
