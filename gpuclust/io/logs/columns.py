"""Which named column of a log holds what."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass

from gpuclust.core.wording import format_names
from gpuclust.errors import InputError, option
from gpuclust.io.logs.broken import METHODS, is_header
from gpuclust.io.logs.cells import ADDRESS, CellQuery, Grammar
from gpuclust.preprocessing.names import find_column

# In order of preference, and compared by their letters and digits alone.
_USUAL_NAMES = {
    "user": """user_id userid uid user customer_id customer member_id account_id username cs-username remote_user
        authuser 用户id 用户""",
    "anonymous": """visitor_id visitor distinct_id user_pseudo_id full_visitor_id anonymous_id anon_id domain_userid
        client_id device_id cookie_id idvisitor 访客id 访客""",
    "client": """remote_addr client_ip c-ip request.client_ip request.remote_ip remote_ip source.ip ip ip_address
        remote_host remote_address client_host client_addr client_address httpRequest.remoteIp req.remoteAddress
        downstream_remote_address client remote ip地址 session_id session host hostname""",
    "forwarded": """http_cf_connecting_ip cf_connecting_ip http_true_client_ip http_x_forwarded_for x_forwarded_for
        cs(X-Forwarded-For) xff forwarded_for http_x_real_ip x_real_ip""",
    "page": """request_uri cs-uri-stem cs-uri url.original url.path page_url page_path page_location url uri path page
        request_url request_path client_request_uri request.uri httpRequest.requestUrl req.url request request_line
        current_url pathname page_id page_name resource endpoint screen_name screen page_title 页面 网址""",
    "query": "cs-uri-query query_string url.query args request_query query",
    "time": """timestamp time_iso8601 time_local datetime ts event_time event_timestamp time created_at
        start_utc start_time edge_start_timestamp visit_time visited_at viewed_at occurred_at logged_at time_utc
        timestamp_utc timestamp_ms epoch unix_time msec derived_tstamp collector_tstamp server_time date
        时间 访问时间""",
    "date": "date event_date day 日期",
    "method": """method request_method cs-method http_method verb request.method http.request.method req.method
        httpRequest.requestMethod client_request_method""",
    "status": """status status_code sc-status http_status response response_code response_status downstream_status
        http.response.status_code httpRequest.status res.statusCode edge_response_status code 状态码""",
    "agent": """user_agent http_user_agent cs(User-Agent) agent ua user_agent.original request.headers.User-Agent
        request_user_agent httpRequest.userAgent req.headers.user-agent client_request_user_agent""",
    "site": """vhost virtual_host server_name http_host x-host-header cs-host request.host request_host
        client_request_host authority host""",
    "event": "event_name event event_type type",
}
# Tables that are no web logs use these names too: a status of "paid", a method of "card".
_SHAPES = {
    "method": re.compile("|".join(METHODS), re.IGNORECASE),
    "status": re.compile(r"[1-5]\d\d([.,]0*)?|[1-5]([.,]\d+)?[Ee]\+?0*2"),
    "time": re.compile(r".*\d.*"),
}
# How databases and analytics tools export the user of an anonymous view.
_NOBODY = r"'null', '\n', 'none', 'nan', 'n/a', 'undefined', '(not set)', 'anonymous'"
_GUESTS = ("0", "0.0", "-1", "guest", "unknown", "00000000-0000-0000-0000-000000000000")  # may be real ids too
_VIEW = r"(.*[\W_])?((page|screen)[ _]?view(ed)?|viewed[ _]page|loaded a page)"
_ADDRESSES = re.compile(rf"{ADDRESS}(,.*)?")
_CLOCK = re.compile(r"\d\d?:\d\d(:\d\d([.,]\d+)?)?( ?[AP]M|Z| ?[+-][\d:]+)?", re.IGNORECASE)
_DURATION = re.compile(r"\d{1,4}([.,]\d+)? ?(ms|s)?")
_SPREADSHEET_DAYS = re.compile(r"[345]\d{4}[.,]\d{4,}")

_VISITOR_ROLES = ("user", "anonymous", "client", "forwarded")

Samples = Callable[[int], Sequence[str]]  # some values of the column at a position


@dataclass(frozen=True)
class NamedColumns:
    """The columns that the user chose."""

    user: str | None = None
    page: str | None = None
    time: str | None = None


def find_roles(names: Sequence[str], samples: Samples, named: NamedColumns, label: str) -> dict[str, int]:
    """The position among `names` of each role that the log has."""
    try:
        roles = {role: find_column(name, names, label) for role, name in vars(named).items() if name is not None}
    except InputError:
        if is_header(names):
            raise
        raise InputError(f"{label} lacks a column that was named, or has no header") from None
    whole = {_key(name): position for position, name in reversed(list(enumerate(names)))}
    # The end of a name may be a usual one: context.page.path, [Amplitude] Page URL.
    last = {_key(re.split(r"[.\]]", name)[-1]): position for position, name in reversed(list(enumerate(names)))}
    last = {key: position for key, position in last.items() if "refer" not in names[position].lower()}
    for positions, wanted in ((whole, _USUAL_NAMES), (last, ("page", "time", "agent", "forwarded", "anonymous"))):
        for role in wanted:
            found = [positions[key] for key in map(_key, _USUAL_NAMES[role].split()) if key in positions]
            if role == "time" and len(found) > 1:  # a `time` beside a `date` may be how long the answer took
                found.sort(key=lambda position: _mostly(_DURATION, samples(position)))
            for position in found:
                if role not in roles and position not in roles.values() and _suits(role, position, samples):
                    roles[role] = position
    _find_client(roles, names, samples)
    _require(roles, names, label)
    if "user" in roles and len(roles.keys() & _VISITOR_ROLES) > 1:
        users = [user.strip().lower() for user in samples(roles["user"])]
        if 10 * sum(user in _GUESTS for user in users) > len(users):
            roles["guests"] = roles["user"]
    times = samples(roles["time"])
    if not _mostly(_CLOCK, times):
        roles.pop("date", None)
        if _mostly(_SPREADSHEET_DAYS, times):
            roles["days"] = roles["time"]
    elif "date" not in roles:
        raise InputError(f"{label}: the column {names[roles['time']]!r} has times of day, and no column has dates")
    return roles


def _suits(role: str, position: int, samples: Samples) -> bool:
    if role == "event":  # scrolls and clicks beside page views
        events = {value.strip().lower() for value in samples(position)}
        return any(re.fullmatch(_VIEW, event) for event in events) or {"page", "track"} <= events  # as Segment's
    return role not in _SHAPES or _mostly(_SHAPES[role], samples(position))


def _find_client(roles: dict[str, int], names: Sequence[str], samples: Samples) -> None:
    """A `host` may be the server's name, and a column of addresses needs no usual name."""
    is_host = "client" in roles and _key(names[roles["client"]]) in ("host", "hostname")
    if "client" in roles and not is_host:
        return
    free = set(range(len(names))) - {position for role, position in roles.items() if role != "client"}
    columns = {position: samples(position) for position in sorted(free)}
    counts = {position: len(set(values)) for position, values in columns.items() if _mostly(_ADDRESSES, values)}
    best = max(counts, key=counts.__getitem__, default=None)
    has_ids = any(_written(samples(roles[role])) for role in _VISITOR_ROLES if role != "client" and role in roles)
    if best is not None and (counts[best] > 1 or not has_ids):
        roles["client"] = best
    elif is_host and has_ids and len(set(columns[roles["client"]])) == 1:
        del roles["client"]


def describe_roles(roles: Mapping[str, int], names: Sequence[str]) -> str:
    def quoted(*wanted: str) -> str:
        return " and ".join(repr(names[roles[role]]) for role in wanted if role in roles)

    address = next((quoted(role, "agent") for role in ("client", "forwarded") if role in roles), "")
    visitors = ", or else ".join(filter(None, [quoted("user"), quoted("anonymous"), address]))
    return f"Took visitors from {visitors}; pages from {quoted('page')}; times from {quoted('date', 'time')}."


def grammar_of(roles: Collection[str]) -> Grammar:
    """How to read cells that are named after their roles."""

    def cell(role: str) -> str:
        return f"""nullif(nullif(trim("{role}"), ''), '-')""" if role in roles else "NULL::VARCHAR"

    def part(wanted: str, query: str) -> CellQuery:
        return CellQuery([role for role in wanted.split() if role in roles], query)

    def someone(role: str) -> str:
        guests = f"AND lower({cell(role)}) NOT IN {_GUESTS}" if role == "user" and "guests" in roles else ""
        return f"CASE WHEN lower({cell(role)}) NOT IN ({_NOBODY}) {guests} THEN {cell(role)} END"

    sender = f"""
        SELECT coalesce({someone("user")}, {someone("anonymous")}) AS account,
            split_part({someone("client")}, ',', 1) AS client, {cell("forwarded")} AS forwarded, false AS in_doubt,
            {cell("agent")} AS agent, {cell("site")} AS site
        FROM cells"""
    page = cell("page")
    is_request_line = f"regexp_matches({page}, '^({'|'.join(METHODS)}) (/|http)')"
    has_method = f"regexp_full_match(coalesce({cell('method')}, 'GET'), '[A-Za-z_-]+')"
    ask = f"""
        SELECT CASE WHEN NOT regexp_full_match(lower({cell("event")}), '{_VIEW}|page|screen') THEN 'EVENT'
                WHEN {is_request_line} THEN split_part({page}, ' ', 1)
                ELSE upper(coalesce({cell("method")}, 'GET')) END AS method,
            CASE WHEN {is_request_line} THEN request_target({page}) WHEN {has_method} THEN {page} END
                || CASE WHEN contains({page}, '?') THEN '' ELSE coalesce('?' || ltrim({cell("query")}, '?'), '') END
                AS target,
            {f"try_cast(replace({cell('status')}, ',', '.') AS SMALLINT)" if "status" in roles else "200"} AS status
        FROM cells"""
    stamp = cell("time")
    if "date" in roles:  # a spreadsheet gives its dates a time of midnight
        stamp = f"regexp_replace({cell('date')}, '[ T]00:00(:00)?$', '') || ' ' || {stamp}"
    if "days" in roles:
        stamp = f"round((as_number({stamp}) - 25569) * 86400)::VARCHAR"
    moment = f"""
        SELECT any_time(t) AS time, month_first_time(t) AS month_first, order_is_open(t) AS slashed
        FROM (SELECT {stamp} AS t FROM cells)"""
    return Grammar(
        part("user anonymous client forwarded agent site", sender),
        part("page query method status event", ask),
        part("time date", moment),
    )


def _key(name: str) -> str:
    return re.sub(r"[\W_]+", "", name).casefold()


def _written(values: Sequence[str]) -> list[str]:
    return [value.strip() for value in values if value.strip("- ")]


def _mostly(shape: re.Pattern[str], values: Sequence[str]) -> bool:
    written = _written(values)
    return 2 * sum(bool(shape.fullmatch(value)) for value in written) > len(written)


def _require(roles: Mapping[str, int], names: Sequence[str], label: str) -> None:
    missing = [role for role in ("user", "page", "time") if role not in roles]
    if "user" in missing and roles.keys() & _VISITOR_ROLES:
        missing.remove("user")
    if missing:
        among = f" among {format_names(names)}" if is_header(names) else ""
        raise InputError(
            f"{label} is not a web log: it has no {' or '.join(missing)} column with values{among}; "
            f"if it is a table of page views, give {' and '.join(option(f'{role}_column') for role in missing)}"
        )
