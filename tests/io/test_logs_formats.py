"""One set of requests, written in every format, gives one matrix."""

import csv
import gzip
import io
import json
import random
from datetime import UTC, datetime, timedelta, timezone
from typing import NamedTuple

import duckdb
import numpy as np
import pytest

from gpuclust import interest_matrix
from gpuclust.errors import InputError
from gpuclust.io.logs.interest import load_logs


class Hit(NamedTuple):
    ip: str
    time: datetime
    method: str
    page: str
    status: int
    agent: str


def make_hits():
    rng = random.Random(0)
    start = datetime(2024, 3, 1, 23, 30, tzinfo=UTC)  # visits cross midnight, on days that could be months
    return [
        Hit(
            rng.choice(["10.0.0.", "2001:db8::"]) + str(rng.randrange(12)),
            start + timedelta(seconds=rng.randrange(4000)),
            rng.choice(["GET"] * 9 + ["POST"]),
            rng.choice(["/", "/a/", "/a/index.html", "/b?x=1", "/c", "/d", "/logo.png"]),
            rng.choice([200] * 8 + [304, 404]),
            "Mozilla/5.0 (X11; Linux) Firefox/9" if n % 30 else "bingbot/2.0",
        )
        for n in range(300)
    ]


HITS = make_hits()
ZONES = [timezone(timedelta(minutes=minutes)) for minutes in (0, -420, 330, -210)]


def local(hit):
    return hit.time.astimezone(ZONES[hit.time.second % 4])


def combined(hit):
    request = f'"{hit.method} {hit.page} HTTP/1.1" {hit.status} 17'
    return f'{hit.ip} - - [{local(hit):%d/%b/%Y:%H:%M:%S %z}] {request} "http://x/?q=\\"a\\"" "{hit.agent}"'


def lines(write, hits=HITS):
    return "".join(write(hit) + "\n" for hit in hits)


def w3c():
    def cells(hit):
        stem, _, query = hit.page.partition("?")
        return {
            "date": f"{hit.time:%Y-%m-%d}", "time": f"{hit.time:%T}", "s-ip": "10.9.9.9", "cs-method": hit.method,
            "cs-uri-stem": stem, "cs-uri-query": query or "-", "cs-username": "-", "c-ip": hit.ip,
            "cs(User-Agent)": hit.agent.replace(" ", "+"), "sc-status": str(hit.status),
        }  # fmt: skip

    names = list(cells(HITS[0]))
    text = ""
    for start, fields in zip(range(0, 300, 100), [names, names[::-1], names], strict=True):
        text += f"#Software: IIS\n#Date: 2024-03-01 00:00:00\n#Fields: {' '.join(fields)}\n"
        text += lines(lambda hit, fields=fields: " ".join(map(cells(hit).get, fields)), HITS[start : start + 100])
    return text


def w3c_without_dates(hit):
    fields = "#Fields: time c-ip cs-method cs-uri sc-status cs(User-Agent)"
    cells = f'{hit.time:%T} {hit.ip} {hit.method} {hit.page} {hit.status} "{hit.agent}"'
    return f"#Date: {hit.time:%d-%b-%Y} 00:00:00\n{fields}\n{cells}"


def nginx_json(hit):
    record = {"time_local": f"{local(hit):%d/%b/%Y:%H:%M:%S %z}", "remote_addr": hit.ip, "remote_user": ""}
    record |= {"request": f"{hit.method} {hit.page} HTTP/2.0", "status": str(hit.status), "http_user_agent": hit.agent}
    return json.dumps(record | {"host": "example.org"})


def caddy_json(hit):
    request = {"remote_ip": hit.ip, "method": hit.method, "uri": hit.page, "headers": {"User-Agent": [hit.agent]}}
    return json.dumps({"ts": hit.time.timestamp(), "request": request, "status": hit.status})


def table(spell=lambda hit: local(hit).isoformat(), names="IP,Timestamp,Method,URL,Status Code,User Agent", **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([names.split(","), *(hit._replace(time=spell(hit)) for hit in HITS)])
    return text.getvalue()


def split_date(hit):
    return f'{hit.ip},{hit.time:%d.%m.%Y},{hit.time:%T},{hit.method},{hit.page},{hit.status},"{hit.agent}"'


def request(hit, site=""):
    return f'"{hit.method} {site}{hit.page} HTTP/1.1"'


def elb(hit):
    asked = f'{hit.status} 200 0 17 {request(hit, "https://example.org:443")} "{hit.agent}" ECDHE TLSv1.2'
    return f"{hit.time:%FT%T.%fZ} app/web/0a {hit.ip}:4{hit.time.second} 10.9.9.9:80 0.001 0.02 -1 {asked}"


def s3(hit):
    asked = f'{request(hit)} {hit.status} - 17 17 7 - "-" "{hit.agent}" - s9lzHY= SigV4'
    return f"79a59df9 bucket [{hit.time:%d/%b/%Y:%T %z}] {hit.ip} - 3E57 REST.GET.OBJECT key {asked}"


def envoy(hit, istio=False):
    head = f"[{hit.time:%FT%T.000Z}] {request(hit)} {hit.status} -" + ' via_upstream - "-"' * istio
    tail = f'"{"-" if istio else hit.ip}" "{hit.agent}" "cc21d9b0" "example.org" "10.9.9.9:80"'
    return f"{head} 0 17 4 3 {tail}" + f" inbound|80|| 127.0.0.6:1 10.9.9.9:80 [{hit.ip}]:5 - default" * istio


def before_time(origin):
    return lines(lambda hit: combined(hit).replace(f"{hit.ip} - - ", origin.format(hit.ip), 1))


def in_docker(write):
    return lines(lambda hit: json.dumps({"log": write(hit) + "\n", "stream": "stdout", "time": "2030-01-01T00:00:00Z"}))


def in_cloudwatch(write, name="message"):
    csv.writer(text := io.StringIO()).writerows(
        [["timestamp", name, "logStreamName"], *([1, write(h), "web"] for h in HITS)]
    )
    return text.getvalue()


def in_cri(write):
    return lines(lambda hit: f"{hit.time:%FT%T.%f}123Z stdout F {write(hit)}")


def segment(hit):
    context = {"ip": hit.ip, "userAgent": hit.agent, "referrer": {"url": "/r"}, "page": {"path": hit.page}}
    return json.dumps({"timestamp": str(hit.time), "context": context, "method": hit.method, "status": hit.status})


FORMS = {
    "extra spaces": before_time("{} -  -  "),
    "spaces everywhere": lines(lambda hit: combined(hit).replace('" ', '"  ').replace("] ", "]   ")),
    "tabs": lines(lambda hit: combined(hit).replace('" ', '"\t').replace("] ", "]\t").replace(" - - ", "\t-\t-\t")),
    "quoted client": before_time('"{}, 10.1.1.1" - - '),
    "quoted empty user": before_time('{} - "" '),
    "empty user": before_time("{} -  "),
    "no forwarded address": before_time("- {} - - "),
    "no forwarded address, second": before_time("{} - - - "),
    "the server's address first": before_time("192.0.2.1 {} - - "),
    "the proxy's address first": before_time('192.0.2.1 "{}" - - '),
    "the proxy's address second": before_time("{} 192.0.2.1 - - "),
    "a site after the user": before_time("{} - - example.org "),
    "kubectl": lines(lambda hit: f"[pod/web-{hit.time.second}/nginx] {hit.time:%FT%T.%fZ} {combined(hit)}"),
    "stern": lines(lambda hit: f"web-{hit.time.second} [nginx] ctr{hit.time.second} {combined(hit)}"),
    "RFC 5424": lines(lambda hit: f"<134>1 {hit.time:%FT%TZ} 10.0.0.5 nginx - - - {combined(hit)}"),
    "CRI": in_cri(combined),
    "CRI and JSON": in_cri(nginx_json),
    "CRI and Envoy": in_cri(envoy),
    "Docker": in_docker(combined),
    "Docker and JSON": in_docker(caddy_json),
    "CloudWatch": in_cloudwatch(combined),
    "CloudWatch Insights and JSON": in_cloudwatch(nginx_json, "@message"),
    "ELB": lines(elb),
    "ALB": lines(lambda hit: "h2 " + elb(hit)),
    "S3": lines(s3),
    "Envoy": lines(envoy),
    "Istio": lines(lambda hit: envoy(hit, istio=True)),
    "nested keys": lines(segment),
    "S3, a bare dash for no referrer": lines(s3).replace('"-"', "-"),
    "Envoy with quoted flags": lines(envoy).replace(" - 0 17", ' - "-" "-" 0 17'),
    "coloured prefix": before_time("\x1b[36mweb-1 | \x1b[0m{} - - "),
    "the address in parentheses": before_time("192.0.2.1 ({}) - - "),
    "the address in brackets": before_time("192.0.2.1 - [{}] - - "),
    "grep's prefix": lines(lambda hit: f"log.{hit.time.second}:" * ("." in hit.ip) + combined(hit)),
    "forwarded, unquoted": lines(lambda hit: combined(hit._replace(ip="172.17.0.1")) + f" 0.03 {hit.ip}"),
    "forwarded, after a host": lines(lambda hit: combined(hit._replace(ip="172.17.0.1")) + f' "a.org" "{hit.ip}"'),
    "virtual host": lines(lambda hit: "example.org:443 " + combined(hit)),
    "trailing fields": lines(lambda hit: combined(hit) + ' "1.1.1.1, 2.2.2.2" rt=0.03'),
    "behind a proxy": lines(lambda hit: combined(hit._replace(ip="172.17.0.1")) + f' "{hit.ip}, 10.1.1.1"'),
    "syslog": lines(lambda hit: "Mar  1 10:00:00 web nginx[77]: " + combined(hit)),
    "container": lines(lambda hit: "web-1  | " + combined(hit)),
    "ISO times": lines(lambda hit: combined(hit).replace(f"{local(hit):%d/%b/%Y:%T %z}", local(hit).isoformat())),
    "indented": lines(lambda hit: f"  {combined(hit)} \t"),
    "BOM and CRLF": "\ufeff" + lines(combined).replace("\n", "\r\n"),
    "CR": lines(combined).replace("\n", "\r").rstrip(),
    "UTF-16": lines(combined).encode("utf-16"),
    "stray bytes": b"\0" * 5000 + lines(combined).encode().replace(b"http://x", b"\xff\xfe") + b"\xe4\xb8",
    "gzip": gzip.compress(lines(combined).encode()),
    "W3C": w3c(),
    "W3C with tabs": w3c().replace(" ", "\t").replace("+", "%20"),
    "W3C without dates": lines(w3c_without_dates),
    "nginx JSON": '{"cut": \n' + lines(nginx_json) + "[1]\nplain text\n",
    "Caddy JSON": lines(caddy_json),
    "JSON array": json.dumps([json.loads(nginx_json(hit)) for hit in HITS], indent=1),
    "CSV": table(),
    "titled, semicolons": "March traffic\n\n" + table(delimiter=";"),
    "TSV, seconds": table(lambda hit: int(hit.time.timestamp()), delimiter="\t"),
    "milliseconds": table(lambda hit: f"{int(hit.time.timestamp()) * 1000:,}"),
    "nanoseconds": table(lambda hit: int(hit.time.timestamp()) * 10**9),
    "spreadsheet days": table(lambda hit: hit.time.timestamp() / 86400 + 25569),
    "spaced offset": table(lambda hit: f"{local(hit):%F %T %z}"),
    "compact": table(lambda hit: f"{hit.time:%Y%m%d%H%M%S}"),
    "date and duration": "time," + table(names="IP,Date,Method,URL,Status,Agent").replace("\n", "\n0.25,")[:-5],
    "month first": table(lambda hit: f"{hit.time:%m/%d/%Y %I:%M:%S %p}"),
    "day first": table(lambda hit: f"{hit.time:%d/%m/%y %T}"),
    "mail dates": table(lambda hit: f"{local(hit):%a, %d %b %Y %T %z}"),
    "date and time": "ip,date,time,method,page,status,agent\n" + lines(split_date),
}


def read(path, content, **options):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return interest_matrix(path, **options)


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    found = read(tmp_path_factory.mktemp("logs") / "clean.log", lines(combined))
    assert found.matrix.shape[0] > 20 and len(found.pages) == 5 and found.accounting["lines"]["robot"]
    return found


def assert_same(found, clean):
    assert (found.users, found.pages) == (clean.users, clean.pages)
    np.testing.assert_array_equal(found.matrix, clean.matrix)
    for fate in ("kept", "asset", "robot", "error_status", "other_method"):
        assert found.accounting["lines"][fate] == clean.accounting["lines"][fate]


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_matrix_of_the_combined_log(tmp_path, clean, form):
    assert_same(read(tmp_path / "log", FORMS[form]), clean)


def test_haproxy(tmp_path):
    def haproxy(hit):
        captured = "{example.org|a b} " * (hit.time.second % 2)
        state = f"web~ pool/a 0/0/1/6/7 {hit.status} 17 - - ---- 3/3/1/1/0 0/0 {captured}{request(hit)}"
        return f"Mar  1 10:00:00 lb haproxy[77]: {hit.ip}:4711 [{hit.time:%d/%b/%Y:%T}.000] {state}"

    common = read(tmp_path / "common", lines(lambda hit: combined(hit).partition(' "http')[0]))
    assert_same(read(tmp_path / "log", lines(haproxy)), common)
    balanced = lines(lambda hit: haproxy(hit._replace(ip="172.17.0.1")).replace("0/0 ", f"0/0 {{a.org|{hit.ip}}} "))
    assert_same(read(tmp_path / "log", balanced), common)


def ga4(person, event, page, second):
    entries = [{"key": "n", "value": {"int_value": "1"}}, {"key": "page_location", "value": {"string_value": page}}]
    return {"event_timestamp": second * 10**6, "event_name": event, "event_params": entries, "user_pseudo_id": person}


def mixpanel(person, event, page, second):
    return {"event": f"$mp_web_{event}", "properties": {"time": second, "distinct_id": person, "$current_url": page}}


def amplitude(person, event, page, second):
    what = {"event_type": f"[Amplitude] {event}ed", "event_properties": {"[Amplitude] Page URL": page}}
    return what | {"user_id": None, "device_id": person, "event_time": second}


def snowplow(person, event, page, second):
    return {"event": event, "page_url": page, "collector_tstamp": second, "user_id": 0, "domain_userid": person}


@pytest.mark.parametrize("export", [ga4, mixpanel, amplitude, snowplow])
def test_analytics_exports(tmp_path, export):
    events = [("ann", "page_view", "/a"), ("ann", "scroll", "/a"), ("bob", "page_view", "/b"), ("bob", "click", "/c")]
    records = [export(who, what, f"https://a.org{at}", 1_700_000_000 + n) for n, (who, what, at) in enumerate(events)]
    found = read(tmp_path / "log", lines(json.dumps, records))
    assert (found.users, found.pages, found.matrix.tolist()) == (["ann", "bob"], ["/a", "/b"], [[1, 0], [0, 1]])


def piped(hit):
    return f"{hit.time:%F %T}|{hit.ip}|{hit.method} {hit.page}|{hit.status}|{hit.agent}"


NGINX_COMBINED = """log_format main escape=default '$remote_addr - $remote_user [$time_local] '
    '"$request" $status $body_bytes_sent "$http_referer" "$http_user_agent"';"""


@pytest.mark.parametrize(
    ("write", "notation"),
    [
        (combined, '%h %l %u %t "%r" %>s %b "%{Referer}i" "%{User-agent}i"'),
        (combined, r'LogFormat "%a %l %u %t \"%m %U%q %H\" %>s %O \"%{Referer}i\" \"%{User-Agent}i\"" combined'),
        (combined, NGINX_COMBINED),
        (combined, NGINX_COMBINED.partition("default ")[2]),
        (combined, "combined"),
        (
            lambda hit: piped(hit).replace(f"|{hit.method} ", f" 10.1.1.1:80, 10.1.1.2:80 {hit.method} https://a.org"),
            "$time_iso8601|$remote_addr $upstream_addr $request_method $scheme://$host$request_uri|$status|"
            "$http_user_agent",
        ),
        (piped, "$time_iso8601|$remote_addr|$request_method $request_uri|$status|$http_user_agent"),
        (piped, "%{%Y-%m-%d %H:%M:%S}t|%h|%m %U%q|%s|%{User-Agent}i"),
        (
            lambda hit: piped(hit).replace("|", "\t"),
            r"${time_iso8601}\t$remote_addr\t$request\t$status\t$http_user_agent",
        ),
        (
            lambda hit: f"{hit.ip} {hit.time.timestamp()} 100% {hit.status} {request(hit)[1:-1]} {hit.agent}",
            "%h %{sec}t 100%% %s %r %{User-Agent}i",
        ),
    ],
)
def test_a_given_format(tmp_path, clean, write, notation):
    assert_same(read(tmp_path / "log", lines(write) + "cut off\n", log_format=notation), clean)


def test_a_format_applies_to_the_lines_inside_a_table(tmp_path, clean):
    with pytest.raises(InputError, match=r"no known format; give .* log_format="):
        read(tmp_path / "log", in_cloudwatch(piped))
    notation = "$time_iso8601|$remote_addr|$request|$status|$http_user_agent"
    assert_same(interest_matrix(tmp_path / "log", log_format=notation), clean)


def test_a_model_remembers_the_format(tmp_path):
    (path := tmp_path / "log").write_text(lines(piped))
    fitted = load_logs(path, log_format="$time_iso8601|$remote_addr|$request|$status|$http_user_agent")
    np.testing.assert_array_equal(load_logs(path, recipe=fitted.recipe).features, fitted.features)


@pytest.mark.parametrize(
    ("notation", "message"),
    [
        (None, "no known format; give .* log_format="),
        ("mine", "needs Apache's or nginx's notation"),
        ("$time_iso8601|$remote_addr|$request|$status $http_user_agent", r"only as far as \$status"),
        ("$time_iso8601|$a|$b|$c|$d", "no page column"),
    ],
)
def test_a_refusal_leads_to_the_format(tmp_path, notation, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path / "log", lines(piped), log_format=notation)


def test_parquet_with_typed_columns(tmp_path, clean):
    (tmp_path / "log.csv").write_text(table())
    duckdb.connect().read_csv(str(tmp_path / "log.csv")).write_parquet(str(tmp_path / "log.parquet"))
    assert_same(interest_matrix(tmp_path / "log.parquet"), clean)


def test_rotated_files_in_any_order_and_format(tmp_path, clean):
    parts = {"a.log": lines(combined, HITS[:90]), "b.json": lines(caddy_json, HITS[90:200]), "c.log": ""}
    for name, text in parts.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "d.gz").write_bytes(gzip.compress(lines(combined, HITS[:199:-1]).encode()))
    files = sorted(tmp_path.iterdir())
    for paths in (files, files[::-1], tmp_path, [*files, files[0]]):
        assert_same(interest_matrix(paths), clean)


def test_standard_input(monkeypatch, clean):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(FORMS["gzip"])))
    assert_same(interest_matrix("-"), clean)


def test_the_common_format_has_no_agents(tmp_path):
    found = read(tmp_path / "log", lines(lambda hit: combined(hit).partition(' "http')[0]))
    assert sorted(found.users) == sorted({hit.ip for hit in HITS})


def test_columns_named_by_option_stay_text(tmp_path, clean):
    text = table(names="""ip,"when"); --,method,it's where,status,agent""")
    assert_same(read(tmp_path / "log", text, page_column="it's where", time_column='"when"); --'), clean)


def test_an_event_table_keeps_ids_and_ignores_a_status_of_its_own(tmp_path):
    text = (
        "user_id,screen,ts,status,method\n007,Home,1,paid,card\n007,Cart,9,new,cash\n7,Home,3,new,card\n,Home,4,a,b\n"
    )
    found = read(tmp_path / "log", text, min_visitors=1)
    assert (found.users, found.pages) == (["007", "7"], ["Home", "Cart"])
    assert found.accounting["broken_examples"][0]["row"] == 4


def test_broken_lines_of_w3c_and_json_logs_are_counted(tmp_path):
    assert read(tmp_path / "log", "orphan\n" + w3c() + "2024-03-01 10:00:00").accounting["lines"]["broken"] == 2
    assert read(tmp_path / "log", table().replace("GET", "GET.", 1)).accounting["lines"]["broken"] == 1
    assert read(tmp_path / "log", FORMS["nginx JSON"]).accounting["lines"]["broken"] == 3
