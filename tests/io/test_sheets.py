import csv
import gzip
import io
import json
import sys
import tempfile
from pathlib import Path

import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gpuclust.backends.memory import parse_size
from gpuclust.errors import InputError
from gpuclust.io import files
from gpuclust.io.database import temporary_database
from gpuclust.io.sheets.sheet import open_sheet
from gpuclust.preprocessing.names import MAX_COLUMNS

CLEAN = "id,x,y\na,1.5,2\nb,3.5,4\nc,5.5,6\n"
NAMES = ["id", "x", "y"]
ROWS = [("a", "1.5", "2"), ("b", "3.5", "4"), ("c", "5.5", "6")]


def read_path(path, **options):
    with temporary_database() as database:
        sheet = open_sheet(database, Path(path), **options)
        rows = database.connection.execute(f"FROM {sheet.sql}").fetchall()
    assert sheet.rows == len(rows)
    return sheet.names, rows, " ".join(sheet.notes)


@pytest.fixture
def read(tmp_path):
    def read(content, name="table.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_path(tmp_path / name, **options)

    return read


SAVED = {
    "clean": (CLEAN, ""),
    "semicolons": (CLEAN.replace(",", ";"), ""),
    "tabs": (CLEAN.replace(",", "\t"), ""),
    "bars": (CLEAN.replace(",", "|"), ""),
    "spaces": (CLEAN.replace(",", "   "), ""),
    "bom and crlf": ("\ufeff" + CLEAN.replace("\n", "\r\n"), ""),
    "cr": (CLEAN.replace("\n", "\r"), ""),
    "mixed line ends": (CLEAN.replace("\n", "\r\n", 2), ""),
    "gzip": (gzip.compress(CLEAN.encode()), ""),
    "utf-16": (CLEAN.encode("utf-16"), "utf_16"),
    "single quotes": ("\n".join(f"'{line}'".replace(",", "','") for line in CLEAN.split()), "single quotes"),
    "subtotal": (CLEAN.replace("\nc", "\nSubtotal,2.5,6\nc"), "Subtotals skipped"),
    "title": ("Sales, 2024\n\n" + CLEAN, "'Sales 2024'"),
    "padded title": ("Sales,,\nRows:,3,\n,,\n" + CLEAN, "'Sales', 'Rows: 3'"),
    "comments": ("# made by, and for, us\n" + CLEAN, "made by"),
    "separator hint": ("sep=;\n" + CLEAN.replace(",", ";"), "sep="),
    "units": (CLEAN.replace("\n", "\n,kg,m\n", 1), "'kg m'"),
    "blank rows": (CLEAN.replace("\nb", "\n\n,,\nb") + ",,\n", "Blank rows skipped"),
    "header again": (CLEAN.replace("\nc", "\nid,x,y\nc"), "first at line 4"),
    "total and footnote": (CLEAN + "Total,10.5,12\n\nSource: our books,,\n", "'Total 10.5 12', 'Source: our books'"),
    "remark": (CLEAN.replace(",4", ",4,,check this"), "Remarks beyond the last column"),
    "fenced json": (
        "```json\n" + "\n".join(json.dumps(dict(zip(NAMES, r, strict=True))) for r in ROWS) + "\n```\n",
        "",
    ),
    "json lines": (
        '\ufeff{"id":"a","x":1.5,"y":2}\n\n{"y":4,"id":"b","x":3.5}\n{"id":"c","x":"5.5","y":6}',
        "",
    ),
}


@pytest.mark.parametrize(("content", "note"), SAVED.values(), ids=SAVED)
def test_saved_forms_give_the_clean_table(read, content, note):
    names, rows, notes = read(content)
    assert (names, rows) == (NAMES, ROWS)
    assert note in notes if note else not notes


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1252", "Größe"),
        ("cp1252", "año €"),
        ("cp1252", "price (£)"),
        ("cp1252", "¥150 or less"),
        ("cp1250", "Łódź i Gdańsk"),
        ("gbk", "消费金额"),
        ("cp949", "나이와 소득 똠"),
        ("gb18030", "年龄和收入"),
        ("utf-8", "™—½"),
    ],
)
def test_encodings(read, encoding, name):
    assert read(CLEAN.replace("x", name).encode(encoding))[0] == ["id", name, "y"]


def test_a_letter_far_down_tells_the_encoding(read, monkeypatch):
    monkeypatch.setattr(files, "_BLOCK_BYTES", 64)
    assert read((CLEAN + "d,1,2\n" * 50 + "Müller,1,2\n").encode("cp1252"))[1][-1][0] == "Müller"
    with pytest.raises(InputError, match="line 56: not utf_8"):
        read(("é" + CLEAN + "d,1,2\n" * 51).encode() + b"\xff,1,2\n")


@pytest.mark.parametrize("name", ["it's.csv", "a[1]*?.csv", "back\\slash[.csv", "k=v.csv.gz", '"; drop.csv'])
def test_file_names_are_not_patterns_or_sql(read, name):
    read("other,table\n1,2\n", "a1xy.csv")
    assert read(CLEAN, name)[:2] == (NAMES, ROWS)


def test_column_names_stay_text_and_become_distinct(read):
    assert read('x,x,"\'); drop ""t""",\n1,2,3,4\n')[0] == ["x", "x (2)", '\'); drop "t"', "column 4"]
    assert read('{"a/b~\'":1,"A":2,"a":3}')[:2] == (["a/b~'", "A", "a"], [("1", "2", "3")])


@pytest.mark.parametrize(
    ("written", "cell"),
    [
        (r'"The \"Big\", old shop"', 'The "Big", old shop'),
        (r'"a \"b\" c\\"', 'a "b" c\\'),
        ("first\\\nsecond\\, third", "first\nsecond, third"),
        ("'O''Neill, Pat'", "O'Neill, Pat"),
        (r"'it\'s, then'", "it's, then"),
        ('"C:\\temp\\"', "C:\\temp\\"),
        ("'t Hooft", "'t Hooft"),
        ("'one' and 'two'", "'one' and 'two'"),
    ],
)
@pytest.mark.parametrize("above", [0, 500])
def test_quotes_and_escapes_are_told_from_the_rows(read, written, cell, above):
    rows = read(CLEAN + "d,1,2\n" * above + f"{written},7,8\ne,9,10\n")[1]
    assert rows[3 + above :] == [(cell, "7", "8"), ("e", "9", "10")]


def test_a_mysql_outfile(read):
    text = "1\tone\t\\N\n2\tfirst\\\nsecond\t2.5\n3\ta\\\tb\t3.5\n4\tfour\t4.5\n"
    assert read(text)[1] == [
        ("1", "one", None),
        ("2", "first\nsecond", "2.5"),
        ("3", "a\tb", "3.5"),
        ("4", "four", "4.5"),
    ]


def test_a_list_is_opened_only_if_it_always_wraps_one_object(read):
    records = [{"one": [{"x": n}], "many": [{"x": 1}] * (1 + n // 4), "late": {"a": 1}} for n in range(5)]
    records += [records[0]] * 2000 + [{"late": {"b": 2}}]
    names, rows, _ = read("\n".join(map(json.dumps, records)))
    assert (names, rows[3][0], rows[-1][-1]) == (["one.0.x", "many", "late.a", "late.b"], "3", "2")


def test_a_wrapped_header_loses_no_rows(read):
    assert read('"wrapped\nname",y\r\n1,2\r\n3,4\r\n')[:2] == (["wrapped name", "y"], [("1", "2"), ("3", "4")])


def test_rows_shorter_than_the_header(read):
    assert read("a\tb\tc\nx\t1\ny\t2\n")[1] == [("x", "1", None), ("y", "2", None)]
    _, rows, notes = read(CLEAN + "d,7")
    assert rows[-1] == ("d", "7", None)
    assert "first at line 5" in notes


@pytest.mark.parametrize(
    ("content", "options", "first_name", "count"),
    [
        ("1.5,2\n\n3.5,4\n5,6\n", {}, "column 1", 3),
        ("a,1.5\nb,3.5\n", {}, "column 1", 2),
        ("oops,1.5,2.5\n1,2,3\n4,5,6\n7,8,9\n", {}, "column 1", 4),
        ("0,1,2\n.5,.1,.3\n.2,.9,.4\n", {}, "0", 2),
        ("land,2019,2021\nx,5,3\ny,7,100\n", {}, "land", 2),
        ("0,1\n1,1\n1,0\n", {}, "column 1", 3),
        ("10,20\n1,2\n3,4\n", {"header": True}, "10", 2),
        ("a,b\nc,d\n", {"header": False}, "column 1", 2),
        ("a,p\nb,p\na,q\na,p\n", {}, "column 1", 4),
        ("u,v,w\na,p,x\n\ufeffu,v,w\nb,q,y\n", {}, "u", 2),
        (",sales,sales\nid,q1,q2\na,1,2\nb,3,4\n", {}, "id", 2),
        ("id,x,y\nC01,tbd,tbd\nC02,1,2\nC03,3,4\nC04,5,6\nAverage,3,4\n", {}, "id", 4),
        ('{"a":' * 50 + "1" + "}" * 50, {}, ".".join("a" * 10), 1),
        ("id,age,spend\n,2023,2024\na,1,2000\nb,3,4\nc,5,2100\n", {}, "id", 3),
        ("id,x,y\nyear,2023,2024\n,kg,m\na,1,2\nb,3,4\nc,5,6\nd,7,8\n", {}, "id", 4),
        ("name,built,sold\nann,2023,2024\nbob,1990,1995\ncy,2001,2002\n", {}, "name", 3),
        ("text\nred fish\nblue fish\n", {}, "text", 2),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_header_or_data(read, content, options, first_name, count):
    names, rows, _ = read(content, **options)
    assert (names[0], len(rows)) == (first_name, count)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (CLEAN.replace("b,", '"b,'), "line 3: a quote is opened"),
        (CLEAN.replace("3.5", "3,5"), "line 3: 4 cells where the table has 3"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "gzip data is cut off"),
        (b"PAR1 and no more", "Parquet data is cut off"),
        (b"PK\x03\x04 and no more", "not a workbook"),
        (b"\x7fELF" + bytes(60), "binary or compressed data"),
        ('{"a":1}\n{"a":\n', "not valid JSON Lines"),
        (json.dumps({name: dict.fromkeys("01234", 1) for name in "xy"}), "an object for each column"),
        ("x," * MAX_COLUMNS + "x\n", "the limit is 50,000"),
        ("x" * 21_000_000, "longer than the limit of 16 MB"),
    ],
    ids=lambda value: repr(value)[:30],
)
def test_bad_files_are_refused_with_the_cause(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


def test_parquet_keeps_its_types(tmp_path):
    pq.write_table(pa.table({"it's": [1, None], "b": ["007", "x"]}), tmp_path / "t.bin")
    assert read_path(tmp_path / "t.bin")[:2] == (["it's", "b"], [(1, "007"), (None, "x")])


def test_workbook_with_a_cover_page(tmp_path):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me"])
    page = workbook.create_sheet("Data")
    for row in ([], [None, "Sales"], [None, *NAMES], *([None, a, float(x), int(y)] for a, x, y in ROWS)):
        page.append(row)
    workbook.save(tmp_path / "t.xlsx")
    names, rows, notes = read_path(tmp_path / "t.xlsx")
    assert (names, rows) == (NAMES, ROWS)
    assert "read worksheet 'Data' and not 'Sheet'" in notes
    assert read_path(tmp_path / "t.xlsx", sheet="Sheet")[0] == ["Read me"]
    with pytest.raises(InputError, match="no worksheet 'x'; it has 'Sheet', 'Data'"):
        read_path(tmp_path / "t.xlsx", sheet="x")


def test_standard_input_leaves_no_file_behind(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(gzip.compress(CLEAN.encode()))))
    assert read_path("-")[:2] == (NAMES, ROWS)
    assert not list(tmp_path.iterdir())


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    st.lists(st.text('ab,;\t"\n\r é', max_size=8), min_size=3, max_size=8),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n"]),
)
def test_any_quoted_text_comes_back(texts, delimiter, newline):
    rows = [(str(number), f"x{text}x", "1.5") for number, text in enumerate(texts)]
    with tempfile.TemporaryDirectory() as folder:
        with open(Path(folder, "t.csv"), "w", encoding="utf-8", newline="") as file:
            writer = csv.writer(file, delimiter=delimiter, lineterminator=newline, quoting=csv.QUOTE_ALL)
            writer.writerows([NAMES, *rows])
        assert read_path(Path(folder, "t.csv"))[:2] == (NAMES, rows)


def test_the_fence_below_a_table_of_words_is_no_row(tmp_path):
    (tmp_path / "t.csv").write_text("```csv\nname,text\nann,hello there\nbob,good day\n```\n")
    assert read_path(tmp_path / "t.csv")[:2] == (["name", "text"], [("ann", "hello there"), ("bob", "good day")])


def test_the_database_stays_within_a_slurm_job(monkeypatch):
    monkeypatch.setenv("SLURM_MEM_PER_NODE", "1000")
    monkeypatch.setenv("SLURM_CPUS_ON_NODE", "1")
    with temporary_database() as database:
        query = "SELECT current_setting('memory_limit'), current_setting('threads')"
        [(memory, threads)] = database.connection.execute(query).fetchall()
    assert parse_size(memory) <= 2**30 and threads == 1


@pytest.mark.parametrize(
    ("data", "declared", "codec"),
    [
        ("é".encode("utf-16"), "gbk", "utf_16"),
        ("中文的文字，很长的一句".encode() + b"\xe4\xb8", "gbk", "utf_8"),
        ("金额".encode("gbk"), "GB2312", "gb18030"),
        ("Größe".encode("cp1252"), "no such charset", "cp1252"),
        ("年龄和收入，我们的顾客".encode("gbk")[:-1], None, "gb18030"),
    ],
)
def test_what_tells_an_encoding(data, declared, codec):
    assert files.encoding_of(data, declared) == codec
