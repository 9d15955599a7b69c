"""SQL macros that read a time, however a table or a log writes it, as milliseconds since 1970."""

from typing import Any

import numpy as np
import pyarrow as pa

_CLOCKS = (" %H:%M:%S", " %H:%M:%S.%f", " %H:%M", " %I:%M:%S %p", " %I:%M %p", ", %I:%M:%S %p", ", %H:%M:%S", "")
_ZONE = r" ?(?:Z|UTC|GMT|(?:UTC|GMT)?([+-]\d\d):?(\d\d))$"
_NAMED_MONTHS = ("%d/%b/%Y", "%d %b %Y", "%d-%b-%y", "%d-%b-%Y", "%d %B %Y", "%b %d, %Y", "%B %d, %Y", "%a, %d %b %Y")
_OTHER_DATES = ("%d.%m.%y", "%d.%m.%Y", "%Y.%m.%d", "%Y%m%d", "%Y年%m月%d日")


def _formats(*dates: str) -> str:
    return "[" + ", ".join(f"'{date}{clock}'" for date in dates for clock in _CLOCKS) + "]"


TIME_MACROS = rf"""
CREATE MACRO offset_ms(hhmm) AS (hhmm // 100 * 60 + hhmm % 100) * 60000::BIGINT;

-- [10/Oct/2000:13:55:36 -0700] and a space
CREATE MACRO common_time(t) AS epoch_ms(try_strptime(t, '[%d/%b/%Y:%H:%M:%S %z] '));

CREATE MACRO formatted_time(t, formats) AS epoch_ms(try_strptime(regexp_replace(t, '{_ZONE}', ''), formats))
    - offset_ms(coalesce(try_cast(replace(regexp_extract(t, '[+-]\d\d:?\d\d$'), ':', '') AS INTEGER), 0));

CREATE MACRO as_number(t) AS try_cast(CASE WHEN regexp_full_match(t, '\d{{1,3}}([,.''\pZ]\d{{3}}){{2,}}')
    THEN regexp_replace(t, '\D', '', 'g') ELSE replace(t, ',', '.') END AS DOUBLE);

-- The size tells nano-, micro- and milliseconds from seconds.
CREATE MACRO numeric_time(n) AS try_cast(CASE WHEN abs(n) > 1e19 THEN NULL WHEN abs(n) > 1e17 THEN n / 1e6
    WHEN abs(n) > 1e14 THEN n / 1e3 WHEN abs(n) > 1e11 THEN n ELSE n * 1e3 END AS BIGINT);

CREATE MACRO order_is_open(t) AS regexp_matches(t, '^\d\d?[/-]\d\d?[/-]\d');
CREATE MACRO slashed(t) AS regexp_replace(t, '^(\d+)-(\d+)-', '\1/\2/');
CREATE MACRO month_first_time(t) AS
    CASE WHEN order_is_open(t) THEN formatted_time(slashed(t), {_formats("%m/%d/%y", "%m/%d/%Y")}) END;

-- Reads 01/02/2024 day first.
CREATE MACRO any_time(t) AS CASE
    WHEN regexp_matches(t, '^\d{{4}}[-/]\d') THEN coalesce(
        epoch_ms(try_cast(t AS TIMESTAMPTZ)),
        epoch_ms(try_cast(regexp_replace(replace(t, ',', '.'), ' ([+-][\d:]+)( \w+)?$', '\1') AS TIMESTAMPTZ)),
        formatted_time(t, {_formats("%Y-%m-%d", "%Y/%m/%d")}))
    WHEN regexp_full_match(t, '(19|20)\d{{10}}(\d\d)?')
        THEN epoch_ms(try_strptime(rpad(t, 14, '0'), '%Y%m%d%H%M%S'))
    WHEN as_number(t) IS NOT NULL THEN numeric_time(as_number(t))
    WHEN order_is_open(t) THEN formatted_time(slashed(t), {_formats("%d/%m/%y", "%d/%m/%Y")})
    ELSE formatted_time(
        regexp_replace(trim(t, '[]'), '(/\d{{4}}):', '\1 '), {_formats(*_NAMED_MONTHS, *_OTHER_DATES)})
    END;
"""


_DAYS = {
    "": "any_time(t) / 864e5",
    "month first": "coalesce(month_first_time(t), any_time(t)) / 864e5",
    "yyyymmdd": "epoch_ms(try_strptime(t, '%Y%m%d')) / 864e5",
    "serial": "as_number(t) - 25569",  # a spreadsheet's day number
}


def days(text: pa.Array, form: str = "") -> np.ndarray:
    """Days since 1970, or NaN. `form` is "", "month first", "yyyymmdd" or "serial"."""
    import duckdb

    offline: dict[str, Any] = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    with duckdb.connect(config={"threads": 1, "temp_directory": "", **offline}) as connection:
        connection.execute(f"SET enable_progress_bar = false; SET TimeZone = 'UTC'; {TIME_MACROS}")
        connection.register("cells", pa.table({"t": text}))
        return connection.sql(f"SELECT {_DAYS[form]} FROM cells").to_arrow_table()[0].to_numpy()
