"""What the log reader computes and counts."""

import math
import random
import re
import subprocess
import sys
from collections import defaultdict
from datetime import UTC, datetime
from statistics import median

import numpy as np
import pytest

from gpuclust import interest_matrix
from gpuclust.errors import InputError
from gpuclust.io.logs.interest import load_logs

START = 1_704_150_000


def line(host="h", second=0, page="/", status=200, agent="Firefox", method="GET", user="-"):
    time = datetime.fromtimestamp(START + second, UTC).strftime("%d/%b/%Y:%H:%M:%S +0000")
    return f'{host} - {user} [{time}] "{method} {page} HTTP/1.1" {status} 512 "-" "{agent}"'


@pytest.fixture
def log(tmp_path):
    def write(lines, name="access.log"):
        (tmp_path / name).write_text("".join(f"{text}\n" for text in lines), encoding="utf-8")
        return tmp_path / name

    return write


@pytest.mark.parametrize(("gap", "robots"), [(20, 1), (0, 0)])
def test_a_burst_of_one_page_is_a_robot_unless_the_clock_is_coarse(log, gap, robots):
    people = [line(f"h{person}", gap * view, f"/{view}", agent="-") for person in range(20) for view in range(3)]
    found = interest_matrix(log(people + [line("burst", 0, "/0", agent="-")] * 12))
    assert (len(found.users), found.accounting["lines"]["robot"]) == (21 - robots, 12 * robots)


def test_interest_worked_by_hand(log):
    # Gaps are 10, 1 (from 0) and 40 s, so the median is 10. The gap of 1,801 s ends a visit.
    views = [("a", 0, "/x"), ("a", 10, "/x"), ("a", 10, "/y"), ("a", 1811, "/x"), ("b", 5, "/y"), ("b", 45, "/x")]
    found = interest_matrix(log(line(*view) for view in views), min_visitors=1)
    expected = np.log1p([[(10 + 1 + 10) / 10, 1], [1, 4]])
    assert (found.users, found.pages) == (["a Firefox", "b Firefox"], ["/x", "/y"])
    np.testing.assert_allclose(found.matrix, expected / np.linalg.norm(expected, axis=1, keepdims=True), rtol=1e-6)


@pytest.mark.parametrize("seed", range(3))
def test_interest_equals_a_plain_loop(log, seed, monkeypatch):
    monkeypatch.setattr("gpuclust.io.logs.interest._BLOCK_CELLS", 300)
    monkeypatch.setattr("gpuclust.io.logs.lines._PIECE_BYTES", 5000)
    monkeypatch.setattr("gpuclust.io.logs.lines._BLOCK_PIECES", 6)
    rng = random.Random(seed)
    views = [(f"h{rng.randrange(150)}", rng.randrange(9000), f"/{int(rng.expovariate(0.1))}") for _ in range(700)]
    ordered = sorted(views)
    gaps = [
        max(after[1] - view[1], 1) if after[0] == view[0] and after[1] - view[1] <= 1800 else None
        for view, after in zip(ordered, [*ordered[1:], ("",)], strict=True)
    ]
    usual = median(filter(None, gaps))
    dwell = defaultdict(lambda: defaultdict(float))
    for (host, _, page), gap in zip(ordered, gaps, strict=True):
        dwell[page][f"{host} Firefox"] += gap or usual
    found = interest_matrix(log(line(*view) for view in views))
    assert set(found.pages) == {page for page in dwell if len(dwell[page]) >= 5}
    expected = np.array([[math.log1p(dwell[page][user] / usual) for page in found.pages] for user in found.users])
    np.testing.assert_allclose(found.matrix, expected / np.linalg.norm(expected, axis=1, keepdims=True), atol=1e-6)
    assert sorted(found.users + found.dropped_users) == sorted({f"{view[0]} Firefox" for view in views})


def test_every_line_and_visitor_is_counted(log):
    lines = [
        line("a"),
        line("a", 5, "/robots.txt-explained", status=304),
        line("phone", agent="Android; CUBOT X30"),
        line("a", page="/logo.PNG?v=2"),
        line("looker", page="/site.css"),
        line("spider", agent="Mozilla/5.0 (compatible; Googlebot/2.1)"),
        line("polite"),
        line("polite", 9, "/robots.txt", status=404),
        line("a", status=500),
        line("a", status=301),
        line("a").replace("GET / HTTP/1.1", "-").replace(" 200 ", " 408 "),
        line("a", method="POST"),
        "",
        "# rotated",
        line("a")[:30],
        line("a")[:-4],
        line("a").replace("Jan", "Foo"),
        line("a")[:20] + line("b"),
    ]
    dataset = load_logs(log(lines), min_visitors=1)
    assert dataset.accounting["lines"] == {
        "total": 18, "kept": 3, "asset": 2, "robot": 3, "error_status": 3, "other_method": 1, "broken": 4,
        "blank_or_comment": 2,
    }  # fmt: skip
    assert dataset.accounting["visitors"] == {"kept": 2, "no_kept_page": 1, "robot": 2}
    assert [example["line"] for example in dataset.accounting["broken_examples"]] == [15, 16, 17, 18]
    assert dataset.accounting["broken_examples"][2]["problem"] == "no time can be read"
    assert [name.split()[0] for name in dataset.ids] == ["a", "looker", "phone"]
    assert dataset.usable.tolist() == [True, False, True]


PRIVATE = line("203.0.113.9", user="alice", page="/login?user=alice&password=hunter2")


@pytest.mark.parametrize(
    "lines",
    [
        [line(), *(PRIVATE[:end] for end in range(9, len(PRIVATE), 21))],
        [line(), PRIVATE.replace("Jan", "Foo"), PRIVATE[:60] + PRIVATE, PRIVATE.replace('"', "")],
        [PRIVATE[:-30]] * 3,
        [PRIVATE.replace('"', "").replace(" ", "|")] * 3,
        ["alice,203.0.113.9,/login?password=hunter2,soon", "bob,203.0.113.8,/,later"],
        [PRIVATE, "", "user,page,time", "a,/,1", "b,/,2", "alice,/?password=hunter2,never", "c,/,3", "", PRIVATE],
        ['{"ip": "h", "url": "/", "ts": 1}', '{"ip": "203.0.113.9", "user": "alice", "url": "/?password=hunter2'],
    ],
)
@pytest.mark.parametrize("options", [{}, {"user_column": "user"}])
def test_a_broken_line_gives_nobody_away(log, lines, options):
    try:
        found = load_logs(log(lines), **options)
        said = str([found.notes, found.accounting])
    except InputError as error:
        said = str(error)
    assert not re.search(r"203\.0|alice|password|hunter", said)


def test_a_broken_line_shows_where_and_why_it_broke(log):
    [example] = load_logs(log([line(), PRIVATE.partition('.1"')[0]])).accounting["broken_examples"]
    assert (example["line"], example["problem"]) == (2, "it is cut off, or a quote is not closed")
    assert example["text"] == '… - … [01/Jan/2024:23:00:00 +0000] "GET … HTTP/1'


def test_pages_have_one_spelling(log):
    pages = {
        "/docs/": ["/docs/index.html", "/docs/Default.aspx", "/docs/?q=1", "http://example.org/docs/#top"],
        "/": ["/index.php?x=/a.png", "https://example.org"],
        "/新闻": ["/%E6%96%B0%E9%97%BB", r"/\xE6\x96\xB0\xE9\x97\xBB", "/新闻;jsessionid=12"],
        "/café": ["/caf%C3%A9", "/cafe\u0301"],
        "/a b+c.html": ["/a b+c.html", "/a%20b+c.html"],
        "/%ff'; DROP TABLE pages; --": ["/%ff'; DROP TABLE pages; --"],
    }
    lines = [line(page=written) for spellings in pages.values() for written in spellings]
    assert sorted(interest_matrix(log(lines), min_visitors=1).pages) == sorted(pages)


def test_queries_can_be_kept(log):
    path = log([line(page="/index.php?id=1"), line(page="/?id=2"), line(page="/a.css?v=1")])
    assert interest_matrix(path, min_visitors=1, keep_queries=True).pages == ["/?id=1", "/?id=2"]


def test_who_a_visitor_is(log):
    lines = [
        line("1.2.3.4", 0, agent="A"),
        line("::ffff:1.2.3.4", 1, agent="A"),
        line("1.2.3.4:5678, 10.0.0.1", 1, agent="A"),
        line("1.2.3.4", 2, agent=r"B \"quoted\""),
        line("2001:DB8::1", 3, agent="-"),
        line("[2001:db8::1]:443", 4, agent="-"),
        line("5.6.7.8", 5, user="Ann Lee"),
        line("9.9.9.9", 6, user="Ann Lee", agent="Safari"),
    ]
    assert interest_matrix(log(lines)).users == ["1.2.3.4 A", r"1.2.3.4 B \x22quoted\x22", "2001:db8::1", "Ann Lee"]


def test_the_forwarded_address_is_the_visitors_unless_it_is_a_servers(log):
    def count(pairs):
        return len(interest_matrix(log(f'{line(client)} "{other}"' for client, other in pairs)).users)

    assert count(("127.0.0.1", f"1.1.1.{n}") for n in range(9)) == 9
    assert count((f"8.8.8.{n % 31}", f"1.1.1.{n % 9 + n % 2 * 20}, 8.8.4.4") for n in range(99)) == 18
    assert count(("127.0.0.1", f"0.{n}") for n in range(9)) == 1
    assert count((f"1.1.1.{n}", f"10.0.0.{n % 4}:80") for n in range(9)) == 9


@pytest.mark.parametrize("order", ["{visitor} {cdn}", "{cdn} {visitor}"])
def test_of_two_addresses_the_visitors_keeps_to_one_browser(log, order):
    def lines(browsers):
        origins = (order.format(visitor=f"1.1.1.{n % 30}", cdn=f"8.8.8.{n % 37}") for n in range(200))
        return log(line(origin, agent=f"B{n % 30 % browsers}") for n, origin in enumerate(origins))

    assert len(interest_matrix(lines(3)).users) == 30
    with pytest.raises(InputError, match="which is the visitor's") as refusal:
        interest_matrix(lines(1))
    notation = str(refusal.value).split("log_format='")[1].split("'")[0]
    assert len(interest_matrix(lines(1), log_format=notation).users) == (30 if order.startswith("{v") else 37)


def test_each_row_falls_back_from_user_to_anonymous_id_to_address(log):
    rows = ["ann,a1,1.1.1.1,page_view", ",a2,1.1.1.1,page_view", "NULL,,1.1.1.3,page_view", ",a2,1.1.1.1,scroll"]
    found = interest_matrix(log(["user_id,anonymous_id,ip,event_name,url,ts", *(f"{row},/,1" for row in rows)]))
    assert (found.users, found.accounting["lines"]["other_method"]) == (["1.1.1.3", "a2", "ann"], 1)


def test_a_column_of_addresses_needs_no_usual_name(log):
    rows = [f"www,10.0.0.1,1.1.1.{n},/,1" for n in range(3)]
    assert len(interest_matrix(log(["host,backend,peer,url,ts", *rows])).users) == 3


def test_sections(log):
    path = log(line(page=page) for page in ["/", "/shop", "/shop/", "/shop/shoes/red?x", "/help/faq.html"])
    assert interest_matrix(path, sections=True).pages == ["/", "/help", "/shop"]
    fitted = load_logs(path, sections=2)
    assert fitted.recipe.pages == ["/", "/help/faq.html", "/shop", "/shop/shoes"]
    new = load_logs(log([line(page="/shop/shoes/blue"), line(page="/new")], "new.log"), recipe=fitted.recipe)
    assert "Kept 1 of 2 sections." in new.notes


def test_a_site_that_routes_by_query_gets_advice(log):
    path = log(line(page=f"/index.php?page={n}") for n in range(5))
    assert "keep_queries=True" in load_logs(path).notes[-1]
    assert "keep_queries" not in str(load_logs(path, keep_queries=True).notes)


def test_an_address_before_the_client_is_no_site(log):
    found = interest_matrix(log(f"1.1.1.{n} {line('10.0.0.1')}" for n in range(9)))
    assert (len(found.users), found.pages) == (9, ["/"])


def test_only_unescaped_quotes_end_a_field(log):
    agents = [r"a\\", r"b\\\"", r"\"é"]
    lines = [line(second=n, agent=agent) for n, agent in enumerate(agents)]
    found = interest_matrix(log([*lines, '"', "\\", line().partition('"-"')[0] + line()]))
    assert found.users == [r"h a\x5C", r"h b\x5C\x22", r"h \x22é"]
    assert found.accounting["lines"]["broken"] == 3


def test_the_servers_name_is_no_visitor_and_a_compact_time_no_epoch(log):
    found = load_logs(
        log(["user,host,page,time", "a,www,/,202401011000", "a,www,/,202401011002", ",www,/,202401011003"])
    )
    assert (found.ids, found.recipe.median_dwell) == (["a"], 120)


def test_a_user_exported_as_null_is_nobody(log):
    rows = [f"{user},1.1.1.{n},/,{n}" for n, user in enumerate(["NULL", "NULL", r"\N", "(not set)", "ann"])]
    assert interest_matrix(log(["user,ip,page,ts", *rows])).users == [f"1.1.1.{n}" for n in range(4)] + ["ann"]


@pytest.mark.parametrize(
    ("dates", "outcome"),
    [
        ("01/02 05/06 05/13", "read month first"),
        ("01/02 05/06 13/05", "read day first"),
        ("01/02 01/03 01/05", "read month first"),
        ("01/02 05/06", "nothing shows which is the month"),
        ("01/02 13/05 05/13", "both orders"),
    ],
)
def test_the_order_of_a_date_is_never_a_blind_guess(log, dates, outcome):
    try:
        said = load_logs(log(["user,page,time", *(f"a,/,{date}/2024 10:00" for date in dates.split())])).notes
    except InputError as error:
        said = [str(error)]
    assert outcome in " ".join(said)


def test_the_reader_starts_without_the_heavy_libraries():
    code = (
        "import sys, gpuclust.io.logs.interest; sys.exit(str({'sklearn', 'scipy', 'pandas'} & set(sys.modules) or ''))"
    )
    assert not subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.strip()


def test_pages_of_different_sites_stay_apart(log):
    sites = ["shop.example:443", "www.shop.example:80", "blog.example:443"]
    found = interest_matrix(log(f"{site} {line(str(n))}" for n, site in enumerate(sites)), min_visitors=1)
    assert found.pages == ["shop.example/", "blog.example/"]


def test_the_page_list(log):
    path = log(line(f"h{n}", page=page) for page, count in {"/a": 900, "/b": 9, "/c": 8}.items() for n in range(count))
    assert interest_matrix(path).pages == ["/a", "/b"]
    assert interest_matrix(path, max_pages=1).pages == ["/a"]
    assert interest_matrix(path, min_visitors=8).pages == ["/a", "/b", "/c"]
    with pytest.raises(InputError, match="the most visited page has 900"):
        interest_matrix(path, min_visitors=901)


def test_a_recipe_gives_new_visitors_the_old_columns(log):
    old = [line("a", 0, "/x"), line("a", 10, "/y"), line("b", 0, "/y"), line("b", 30, "/x")]
    fitted = load_logs(log(old))
    again = load_logs(log([*old[2:], line("c", 99, "/new")], "new.log"), recipe=fitted.recipe)
    np.testing.assert_array_equal(again.features, fitted.features[1:])
    assert again.usable.tolist() == [True, False]
    assert load_logs(log([line(status=404)], "errors.log"), recipe=fitted.recipe).features.shape == (0, 2)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"Dear diary,\nnothing happened today.\n", "is not a web log"),
        (b"[Mon Jan 01 10:00:00 2024] [core:error] File does not exist\n" * 3, "is not a web log"),
        (b"height,weight\n1,2\n3,4\n", "no user or page or time column"),
        (b'{"level": "info", "time": 1}\n', "user_column= and page_column="),
        (b"user,page,time\na,/,week 1\nb,/,week 2\n", "no time can be read; row 1"),
        (b"user,page,time\na,/,10:00:00\n", "no column has dates"),
        (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * 9, "(binary|save it as UTF-8)"),
        (b"\x1f\x8b\x08\x00\x00\x00\x00\x00\x00\x03\x4b", "cut off"),
        (b"x" * 17_000_000, "longer than the limit of 16 MB"),
    ],
    ids=lambda value: value[:12],
)
def test_a_file_that_is_no_log_is_refused_by_name(log, tmp_path, content, message):
    (tmp_path / "odd one").write_bytes(content)
    with pytest.raises(InputError, match=f"odd one.*{message}"):
        interest_matrix([log([line()]), tmp_path / "odd one"])


def test_logs_without_page_views_say_why(log):
    with pytest.raises(InputError, match="no requests in"):
        interest_matrix(log([]))
    with pytest.raises(InputError, match="2 from robots"):
        interest_matrix(log([line(agent="curl/8.1")] * 2))


def test_nothing_is_written_beside_the_log(log, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    path = log([line()], "it's [a] *.log")
    assert interest_matrix(path.name, memory_limit="1GB").users == ["h Firefox"]
    assert list(tmp_path.iterdir()) == [path]
