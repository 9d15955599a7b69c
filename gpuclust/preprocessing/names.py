"""Column names: how they match, and what they say of a column."""

import re
from collections.abc import Iterable, Sequence
from functools import lru_cache

from gpuclust.core.wording import format_names
from gpuclust.errors import InputError

MAX_COLUMNS = 50_000
_MEANINGS = {
    "id": r"^id\b|\b(id|uu?id|guid)$|^(cust|customer|user|client|row|order|item|product|session)id$"
    r"|(编号|序号|id)$(?<![a-z]id)",
    "key": r"\b(no|nr|num|number|key|code|index|idx|row|phone|sku|ref)$|(nummer|号)$|^(unnamed 0|index level 0|)$"
    r"|^(customer|client|user|account|member|patient|student|employee|respondent|order|invoice|kunde|客户|用户)$",
    "caption": r"(name|title|titel|nom|nombre|名称|姓名|标题)$",
    "postcode": r"\b(zip ?code|zip|post ?code|postal ?code|plz)$|邮编$|邮政编码$",
    "date": r"(?<!candi)(?<!man)(?<!up)date\b|datum\b|\b(datetime|timestamp|ts|dt|dob|fecha|day|sign ?up|joined|created"
    r"|updated|born|birth(day)?|since|start(ed)?|end(ed)?|hired|registered|due|login|seen)\b|\b(at|on)$|^time$|日期$|时间$",
    "birth": r"birth|\b(born|dob)\b|geburt|出生",
    # But the last word says what a column is: "price date" is a date.
    "amount": r"\bto date\b|(\b(revenue|sale|income|salary|wage|earning|pay|payment|price|cost|fee|rent|loan|debt"
    r"|deposit|tax|amount|amt|spend|spent|value|balance|total|profit|budget|[am]rr|ltv|count|view|population|mileage"
    r"|km|size|byte|usd|eur|gbp|per|x|y|easting|northing|column \d+)s?\b|金额|收入|价格)(?!.*(\bdate|日期)$)",
    "year": r"\b(year|yr|jahr|année|año|vintage)(built)?\b|年份?$",
    "latitude": r"\b(lat|latitude|latitud|breitengrad)\b|纬度",
    "longitude": r"\b(lon|lng|long|longitude|longitud|längengrad)\b|经度",
    "place": r"locat|coord|\b(lat ?l(on|ng|ong)|l(on|ng|ong) ?lat|geo\w*|gps)\b|经纬度|坐标",
}


@lru_cache(4096)
def name_words(name: str) -> str:
    return re.sub(r"[\W_]+", " ", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).strip().lower()


def suggests(name: str, meaning: str) -> bool:
    return re.search(_MEANINGS[meaning], name_words(name)) is not None


def without(name: str, meaning: str) -> str:
    """The other words of the name: "pickup" of "pickup_latitude"."""
    return re.sub(_MEANINGS[meaning], "", name_words(name))


def name_key(name: str) -> str:
    """Equal for names that differ only in case, spaces, hyphens and underscores."""
    return re.sub(r"[\s_-]+", "", name).casefold()


def frame_name(label: object) -> str:
    """The name of a frame's column, whose label may be a number or a tuple."""
    return " ".join(map(str, label)).strip() if isinstance(label, tuple) else str(label)


def find_column(name: str, names: Sequence[str], label: str) -> int:
    if name in names:
        return names.index(name)
    alike = [position for position, other in enumerate(names) if name_key(other) == name_key(name)]
    if len(alike) != 1:
        raise InputError(f"{label} has no column {name!r}; it has {format_names(names, 20)}")
    return alike[0]


def distinct_names(written: Iterable[str], label: str) -> tuple[list[str], frozenset[str]]:
    """The names, trimmed and without repeats, and those of them that were made up for columns without one."""
    names: dict[str, bool] = {}
    for position, cell in enumerate(written, 1):
        stem = name = " ".join(cell.split()) or f"column {position}"
        copy = 1
        while name in names:
            copy = max(copy + 1, position if copy > 9 else 0)
            name = f"{stem} ({copy})"
        names[name] = not cell.strip()
    check_width(len(names), label)
    return list(names), frozenset(name for name, made_up in names.items() if made_up)


def check_width(columns: int, label: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(f"{label} has {columns:,} columns or more; the limit is {MAX_COLUMNS:,}")
