import csv
import gzip
import io
import json
import os
import sys

import docx
import duckdb
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure

from gpuclust.errors import InputError
from gpuclust.io.documents.folders import decode
from gpuclust.io.documents.load import load_documents
from gpuclust.io.documents.main_text import html_text, markdown_text

TEXTS = [
    'The striker scored a goal, and the crowd sang "victory".',
    "A late goal; the striker left,\nand the crowd went home.",
    "Shares fell as the bank raised interest rates.",
    "The bank says that interest in its shares is high.",
    "中央银行今天宣布提高利率，股票市场随后下跌。",
    "股票市场今天上涨，因为中央银行没有提高利率。",
]
IDS = [f"{n:03}" for n in range(len(TEXTS))]
PAGE = """<!DOCTYPE html><html><head><title>A  title</title><style>p {{color: red}}</style></head>
<body class="has-sidebar"><header>Daily Planet</header><nav>Sport Money</nav>
<div><a href="/a">Weather</a> | <a href="/b">Travel</a></div><script>var tracker = "<p>spy</p>";</script>
<form><div class="layout with-sidebar">{}<div class="cookie-notice">Accept?</div></div></form><!-- remark -->
<div id="footer">Our long and winding terms of service, which outweigh a short story by a very good many letters</div>
<p>© 2024 Planet</p><footer>Imprint</footer></body></html>"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def json_lines(text="text"):
    return "".join(json.dumps({"id": n, text: t}, ensure_ascii=False) + "\n" for n, t in zip(IDS, TEXTS, strict=True))


def table(names=("id", "text"), **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows([names, *zip(IDS, TEXTS, strict=True)])
    return text.getvalue()


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return load_documents(write(tmp_path_factory.mktemp("docs"), {"a.jsonl": json_lines()}) / "a.jsonl")


@pytest.mark.parametrize(
    ("html", "expected"),
    [
        (PAGE.format("<h1>Head</h1><p>A <b>w</b>ord &amp; <a href=x>link</a><br>next"), "Head|A word & link|next"),
        ("<div>outside</div><main><article><header>Head</header>story</article></main>", "Head|story"),
        ("<p>a story of some length</p><article>teaser</article>", "a story of some length|teaser"),
        ("<p>teaser</p><article>a story of some length</article>", "a story of some length"),
        ("<nav>never closed<main>story</main>", "story"),
        ("<table><tr><td>one<td>two</table><p hidden>three", "one|two"),
        ("<p>Help<h2><button>Why?</button></h2><div hidden>Because of rain</div>", "Help|Why?|Because of rain"),
        ("<div id=root></div><noscript><p>Please enable JavaScript.<p>story</noscript>", "story"),
        ("<p>story<span hidden>and its hidden label</span><noscript>Turn on JavaScript</noscript>", "story"),
        ("<nav>only a menu</nav>", ""),
        ("<frameset></frameset>", ""),
        ("<div>" * 3000 + "deep", "deep"),
    ],
    ids=lambda text: text[:15],
)  # fmt: skip
def test_main_text(html, expected):
    assert html_text(html).body == expected.replace("|", "\n")


def test_markdown_keeps_only_its_words():
    found = markdown_text(
        "---\r\ntitle: 'Tea'\r\nlayout: post\r--- \r\n# Head\n[link](http://x.org) ![alt](a.png) <b>bold</b>\n"
        "<!-- remark -->\n```python\ncode\n```\n[1]: http://y.org\n"
    )
    assert (found.title, found.body.split()) == ("Tea", ["Head", "link", "bold", "code"])


@pytest.mark.parametrize(
    ("text", "encoding", "declared"),
    [
        (TEXTS[4], "gb18030", None),
        (TEXTS[4] + "喆", "gb18030", "gb2312"),
        (TEXTS[4], "utf-8-sig", "gb2312"),
        (TEXTS[4], "utf-16", None),
        ("中央銀行今天宣布提高利率，股票市場隨後下跌。", "big5", None),
        ("L’élève a payé 5 € pour son cœur", "cp1252", "iso-8859-1"),
        ("Банк повысил ставку", "cp1251", "windows-1251"),
        ("銀行が金利を引き上げました", "shift_jis", "shift_jis"),
        ("Центральный банк сегодня повысил ключевую ставку, и рынок акций снизился", "cp1251", None),
        ("日本銀行は本日、政策金利を引き上げると発表しました。", "shift_jis", None),
        ("한국은행은 오늘 기준금리를 인상한다고 발표했으며 이후 주식 시장은 하락했다.", "euc_kr", None),
        ("The firm’s boss said it won’t sell", "cp1252", None),
        (TEXTS[4], "gb18030", "utf-16"),
    ],
)
def test_encodings(text, encoding, declared):
    page = (f'<meta charset="{declared}">' if declared else "") + "<script>f(1);</script>" * 300 + f"<p>{text}</p>"
    assert decode(page.encode(encoding)) == page


@pytest.mark.parametrize(
    "page",
    [
        "<nav><a href=a>Home</a><p>{}<footer>Contact us</footer>",
        "<div id=root aria-hidden=true><p>{}</div><div class=cookie-bar>We use cookies</div>",
        '<div class="post social"><p>{}</div>',
        '<html><head><title/><script src="a.js"/></head><body><p>{}</p></body></html>',
    ],
)
def test_a_story_is_not_lost_to_its_wrapper(page):
    story = "The bank raised rates. " * 10
    assert html_text(page.format(story)).body == story.strip()


def test_markdown_loses_styles_and_keeps_code():
    text = "Use `<script>`\n<style>\np {color: red}\n</style>\nhere"
    assert markdown_text(text).body.split() == ["Use", "<script>", "here"]


@pytest.mark.parametrize("encoding", ["utf-8", "gb18030"])
def test_half_a_character_does_not_garble_the_rest(encoding):
    text = "中央银行今天宣布提高利率，股票市场随后下跌，许多家庭的负担也会增加"
    assert decode(text.encode(encoding)[:-1]) == text[:-1] + "\ufffd"


FORMS = {
    "text files": {f"{n}.txt": text.encode("gb18030") for n, text in zip(IDS, TEXTS, strict=True)},
    "pages": {f"sub/{n}.HTM": PAGE.format(f"<p>{text}</p>") for n, text in zip(IDS, TEXTS, strict=True)},
    "Markdown": {f"{n}.md.gz": gzip.compress(f"**{text}**".encode()) for n, text in zip(IDS, TEXTS, strict=True)},
    "CSV": {"a.csv": table()},
    "a spreadsheet's CSV": {"a.csv": ("Articles\r\n\r\n" + table(("ID", "Body"), delimiter=";")).encode("gb18030")},
    "unusual names": {"a.tsv": table(("id", 'it\'s "prose"'), delimiter="\t"), "README.md": "About this set"},
    "JSON Lines": {"a.jsonl": ("\ufeff// an export\n" + json_lines("story").replace("\n", "\r\n\r\n")).encode()},
    "JSON array": {"a.jsonl": json.dumps([json.loads(line) for line in json_lines().splitlines()], indent=1)},
    "nested text": {"a.jsonl": "\n".join(json.dumps({"content": "news", "page": {"words": text}}) for text in TEXTS)},
    "cut inside a character": {"a.jsonl": (json_lines() + '{"text": "银').encode()[:-1]},
    "pages in a column": {"a.jsonl": "\n".join(json.dumps({"text": PAGE.format(text)}) for text in TEXTS)},
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_vectors(tmp_path, clean, form):
    np.testing.assert_array_equal(load_documents(write(tmp_path, FORMS[form])).features, clean.features)


def test_parquet_and_named_columns(tmp_path, clean):
    write(tmp_path, {"a.csv": table(("text", "it's"))})
    duckdb.connect().read_csv(str(tmp_path / "a.csv"), header=True).write_parquet(str(tmp_path / "a.parquet"))
    found = load_documents(tmp_path / "a.parquet", text_column="it's", id_column="text")
    assert found.ids == clean.ids == IDS
    np.testing.assert_array_equal(found.features, clean.features)


def test_the_profile_holds_each_documents_terms(clean):
    def words(row):
        return {clean.profile_names[column] for column in clean.profile[row].indices}

    assert words(0) == {"striker", "goal", "crowd"}
    assert "interest" in words(2)
    assert "利率" in words(4)


def test_no_file_stops_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr("gpuclust.io.documents.folders.MAX_DOCUMENT_BYTES", 50_000)
    bad = {"binary.txt": b"\0\1\2", "cut.txt.gz": b"\x1f\x8b\x08", "deep.html": "<div>" * 6000, "paper.pdf": "%PDF"}
    bad |= {"large.txt": "goal " * 20_000}
    empty = {"blank.txt": " \n", "menu.html": "<nav>goal</nav>"}
    passed_over = [".git/HEAD", "menu_files/ad.html", "out/summary.json", "out/labels.csv", "out/report.html", "a.png"]
    write(tmp_path, FORMS["pages"] | bad | empty | {"odd.md": "zebra"} | dict.fromkeys(passed_over, "goal"))
    (tmp_path / "gone.txt").symlink_to("nowhere")
    (tmp_path / "loop").symlink_to(".")
    os.mkfifo(tmp_path / "pipe.txt")
    monkeypatch.setattr("gpuclust.text.vocabulary._COVERAGE", 0.8)
    found = load_documents(tmp_path)
    assert found.accounting["documents"] == {"total": 16, "kept": 6, "empty": 2, "no_known_term": 1, "unreadable": 7}
    assert found.accounting["other_files"] == {".png": 1}
    assert np.array(found.ids)[found.usable].tolist() == list(FORMS["pages"])
    assert found.captions == ["A title"] * 6


def test_a_broken_line_costs_only_itself(tmp_path, clean):
    odd = '{"id": "cut", "text": "go\n{"id": 1.50, "text": null}\n' + "[" * 100_000 + "\n"
    found = load_documents(write(tmp_path, {"a.jsonl": json_lines() + odd}))
    assert found.usable.tolist() == [True] * 6 + [False] * 3
    assert found.ids[6].endswith("a.jsonl:7") and found.ids[7] == "1.50"
    np.testing.assert_array_equal(found.features, clean.features)


def test_a_recipe_gives_new_documents_the_old_terms(tmp_path, clean):
    write(tmp_path, {"known.txt": TEXTS[2], "strange.txt": "zebra", "empty.txt": ""})
    found = load_documents([tmp_path / "strange.txt", tmp_path / "known.txt"], recipe=clean.recipe)
    assert found.usable.tolist() == [False, True]
    np.testing.assert_array_equal(found.features, clean.features[2:3])
    assert len(load_documents(tmp_path / "empty.txt", recipe=clean.recipe).features) == 0


def test_a_document_a_line(tmp_path, clean):
    lines = "\r\n\r\n".join(text.replace("\n", " ") for text in TEXTS)
    found = load_documents(write(tmp_path, {"a.txt": lines.encode("utf-16")}) / "a.txt", lines=True)
    np.testing.assert_array_equal(found.features, clean.features)
    assert found.ids == ["1", "3", "5", "7", "9", "11"]
    assert load_documents(tmp_path, recipe=found.recipe).ids[:2] == ["a.txt:1", "a.txt:3"]
    assert load_documents(tmp_path, recipe=found.recipe, lines=False).ids == ["a.txt"]


def test_word_and_pdf_files(tmp_path, clean):
    for name, text in zip(IDS, TEXTS, strict=True):
        if name < "002":
            (page := Figure(figsize=(12, 2))).text(0, 0.5, text)
            page.savefig(tmp_path / f"{name}.pdf")
        else:
            letter = docx.Document()
            letter.add_table(1, 1).cell(0, 0).paragraphs[0].add_run(text[:3])._parent.add_run(text[3:]).bold = True
            letter.save(tmp_path / f"{name}.docx")
    Figure().savefig(tmp_path / "scan.pdf")
    found = load_documents(write(tmp_path, {"~$002.docx": "lock"}))
    np.testing.assert_array_equal(found.features, clean.features)
    assert found.accounting["unreadable_examples"] == [{"id": "scan.pdf", "problem": "no text layer, as in a scan"}]


def test_without_the_office_extra_the_message_names_it(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pypdfium2", None)
    with pytest.raises(InputError, match=r"gpuclust\[office\]"):
        load_documents(write(tmp_path, {"a.pdf": "%PDF", "b.pdf": "%PDF"}))


def test_texts_in_memory(tmp_path, clean):
    secret = str(write(tmp_path, {"secret.txt": TEXTS[0]}) / "secret.txt")
    for texts in (TEXTS, iter(TEXTS), np.array(TEXTS), pd.Series(TEXTS)):
        np.testing.assert_array_equal(load_documents(texts).features, clean.features)
    found = load_documents(pd.Series([TEXTS[0], None, secret], index=[7, 0, 9]), recipe=clean.recipe)
    assert (found.ids, found.usable.tolist()) == (["7", "0", "9"], [True, False, False])
    assert load_documents([secret], recipe=load_documents(TEXTS).recipe).usable.tolist() == [False]
    with pytest.raises(InputError, match=r"cannot read gone\.txt"):
        load_documents([secret, "gone.txt"])


def test_stock_answers_are_named_and_short_texts_get_advice():
    found = load_documents(TEXTS + ["Kein Kommentar"] * 5 + ["Not sure."] * 4)
    assert "Stock answers among them: 'Not sure.' (4)" in " ".join(found.notes).replace("'Kein Kommentar' (5), ", "")
    assert "embed='sentence" in found.notes[-1]


def test_more_stop_words(tmp_path, clean):
    write(tmp_path, {"a.jsonl": json_lines(), "stop": "Goal\n利率\n"})
    found = load_documents(tmp_path / "a.jsonl", stop_words=tmp_path / "stop")
    assert set(clean.profile_names) - set(found.profile_names) == {"goal", "利率"}


@pytest.mark.parametrize(
    ("name", "content", "options", "message"),
    [
        ("a.txt", "one\ntwo\n", {}, "a text file is one document, so give lines=True"),
        ("a.csv", "x,y\n1,2\n3,4\n", {}, "no text column among 'x', 'y'"),
        ("a.csv", table(), {"text_column": "prose"}, "no column 'prose'"),
        ("a.jsonl", json_lines(), {"stop_words": "nowhere"}, "cannot read the stop words"),
        ("a.pdf", "%PDF", {}, "damaged, locked by a password, or no PDF"),
        ("a.docx", "text", {}, "no Word file"),
        ("a.odt", "text", {}, "not HTML, text, Markdown"),
        ("a.txt", "one\ntwo\n", {"lines": True, "text_column": "text"}, "reads no columns"),
    ],
    ids=lambda value: str(value)[:15],
)
def test_mistakes_are_named(tmp_path, name, content, options, message):
    with pytest.raises(InputError, match=message):
        load_documents(write(tmp_path, {name: content}) / name, **options)
