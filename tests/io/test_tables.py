import csv
import json
import re
from decimal import Decimal

import numpy as np
import openpyxl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

from gpuclust.errors import InputError
from gpuclust.io.tables import load_table
from gpuclust.preprocessing import cells

NAN = float("nan")


def customers(count=60):
    rng = np.random.default_rng(0)
    return {
        "customer": [f"{number:05}" for number in rng.permutation(900)[:count]],
        "income": rng.lognormal(8, 1.2, count).round(2).tolist(),
        "balance": rng.normal(0, 2000, count).round(2).tolist(),
        "visits": [None if number == 7 else int(rng.poisson(3)) for number in range(count)],
        "city": rng.choice(["Paris", "New York", "Zürich"], count).tolist(),
        "active": (rng.random(count) < 0.5).tolist(),
    }


def write_csv(path, table, number=repr, delimiter=",", encoding="utf-8", missing=""):
    def text(cell):
        return missing if cell is None else number(cell) if isinstance(cell, float) else cell

    with open(path, "w", encoding=encoding, newline="") as file:
        rows = ([text(cell) for cell in row] for row in zip(*table.values(), strict=True))
        csv.writer(file, delimiter=delimiter).writerows([table, *rows])


def write_with_total(path, table):
    sums = {name: round(sum(table[name]), 2) for name in ("income", "balance")}
    write_csv(path, {name: [*column, sums.get(name)] for name, column in table.items()})


def write_workbook(path, table):
    workbook = openpyxl.Workbook()
    for row in (["Customers"], [], list(table), *zip(*table.values(), strict=True)):
        workbook.active.append(row)
    workbook.active["I9"] = "ask about this one"
    workbook.save(path)


def write_json(path, table):
    path.write_text("\n".join(map(json.dumps, pa.table(table).to_pylist())))


def write_decimals(path, table):
    pq.write_table(pa.table({**table, "income": [Decimal(repr(value)) for value in table["income"]]}), path)


def write_folder(path, table):
    path.mkdir()
    (path / "_SUCCESS").touch()
    for part in range(12):
        pq.write_table(pa.table(table).slice(5 * part, 5), path / f"part-{part}.parquet")


def continental(value):
    return f"{value:,.2f}".translate(str.maketrans(",.", ".,"))


FORMS = {
    "continental": lambda path, table: write_csv(path, table, continental, ";", "cp1252"),
    "spaced euros": lambda path, table: write_csv(path, table, lambda v: continental(v).replace(".", "\xa0") + " €"),
    "accounting": lambda path, table: write_csv(path, table, lambda v: f"(${-v:,})" if v < 0 else f"${v:,}"),
    "unicode text": lambda path, table: write_csv(path, table, delimiter="\t", encoding="utf-16", missing="#N/A"),
    "units": lambda path, table: write_csv(path, table, lambda v: f"{v} USD", missing="NULL"),
    "currency first": lambda path, table: write_csv(path, table, lambda v: f"CHF {v}"),
    "unlabelled total": write_with_total,
    "wrapped json": lambda path, table: path.write_text(json.dumps({"data": pa.table(table).to_pylist()}, indent=1)),
    "parquet": lambda path, table: pq.write_table(pa.table(table), path),
    "decimals": write_decimals,
    "folder": write_folder,
    "workbook": write_workbook,
    "json lines": write_json,
}


@pytest.fixture
def load(tmp_path):
    def load(table, **options):
        path = tmp_path / "table.csv"
        path.write_text(table, encoding="utf-8") if isinstance(table, str) else write_csv(path, table)
        return load_table(path, **options)

    return load


@pytest.mark.parametrize("write", FORMS.values(), ids=FORMS)
def test_every_saved_form_gives_the_same_bits(load, tmp_path, write):
    table = customers()
    write(tmp_path / "saved", table)
    clean, saved = load(table), load_table(tmp_path / "saved")
    assert saved.ids == clean.ids == table["customer"]
    assert saved.profile_names == clean.profile_names
    assert saved.features.tobytes() == clean.features.tobytes()


@pytest.mark.parametrize("factor", [1, 1000])
def test_arrays_and_bare_numbers_equal_the_table_with_names(load, tmp_path, factor):
    points = np.random.default_rng(0).normal(5, 1, (50, 3)) * [1, factor, 1]
    np.save(tmp_path / "a.npy", np.asfortranarray(points))
    np.save(tmp_path / "swapped.npy", points.astype(">f8"))
    np.savetxt(tmp_path / "a.data.gz", points)
    clean = load(dict(zip("xyz", points.T.tolist(), strict=True)))
    for name in ("a.npy", "swapped.npy", "a.data.gz"):
        assert_array_equal(load_table(tmp_path / name).features, clean.features)


def test_the_profile_is_in_the_columns_own_units(load):
    table = customers()
    dataset = load(table)
    profile = dict(zip(dataset.profile_names, dataset.profile.T, strict=True))
    assert list(profile)[3:] == ["city = New York", "city = Paris", "city = Zürich", "active"]
    assert_array_equal(profile["income"], table["income"])
    assert_array_equal(profile["visits"], np.array(table["visits"], float))
    assert_array_equal(profile["city = Paris"], np.array(table["city"]) == "Paris")
    assert_array_equal(profile["active"], table["active"])
    assert np.isfinite(dataset.features).all()
    assert json.loads(json.dumps(dataset.accounting))["missing_values"] == {"visits": 1}


@pytest.mark.parametrize(
    ("written", "mark", "values"),
    [
        (["1,234.5", "1,234", "1,23,456", "1'000"], None, [1234.5, 1234, 123456, 1000]),
        (["1.234,5", "1.234", "1 234", ",5", "1,5E-2"], ".", [1234.5, 1234, 1234, 0.5, 0.015]),
        (["1.234", "7"], ",", [1234, 7]),
        (["12%", "-$3", "$-3", "(4)", "5-", "−6", "+7", "１２", " 8 "], ".", [12, -3, -3, -4, -5, -6, 7, 12, 8]),
        (["NA", "n/a", "-", "#DIV/0!", None, "1"], ".", [NAN] * 5 + [1]),
    ],
)
def test_numbers_as_people_write_them(written, mark, values):
    found, strays = cells.numbers(pa.array(written), mark)
    assert_array_equal(found, values)
    assert not strays.size


def test_what_is_no_number_is_not_guessed_at():
    found, strays = cells.numbers(pa.array(["1", "about 5", "1-2", "1,2,3", "5k", "inf", "1e999", "0x10", "--5"]), ".")
    assert_array_equal(found, [1] + [NAN] * 8)
    assert strays.tolist() == list(range(1, 9))


def test_an_ambiguous_mark_is_asked_for(load):
    text = "a;b\n7;5\n1.234;6\n"
    with pytest.raises(InputError, match=r"row 2, column 'a': '1.234'.*decimal=','"):
        load(text)
    assert load(text, decimal=",").profile[1, 0] == 1234
    assert load(text, decimal=".").profile[1, 0] == 1.234
    assert load(text + "8;0,5\n").profile[1, 0] == 1234


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("price\n1,5\n2\n3,25\n", [[1.5], [2], [3.25]]),
        ("1,5 2\n3 4,5\n5,5 6\n", [[1.5, 2], [3, 4.5], [5.5, 6]]),
        ('"a" "b"\n"1" 1.5 2\n"2" 3 4.5\n', [[1.5, 2], [3, 4.5]]),
        ("[1.5, 2]\n[3, 4.5]\n", [[1.5, 2], [3, 4.5]]),
        ("[[1.5, 2],\n [3, 4.5]]", [[1.5, 2], [3, 4.5]]),
    ],
)
def test_bare_numbers_from_other_programs(load, text, values):
    assert load(text).profile.tolist() == values


@pytest.mark.parametrize(
    ("written", "values"),
    [
        (["950", "1.2k", "3K", "$2.5M"], [950, 1200, 3000, 2_500_000]),
        (["8000", "1.5万", "2万", "1亿"], [8000, 15_000, 20_000, 10**8]),
        (["273K", "290K", "301K", "350K"], [273, 290, 301, 350]),
        (["2m", "3m", "4m", "1.5"], [2, 3, 4, 1.5]),
        (["12", "340", "075", "9"], [12, 340, 75, 9]),
    ],
)
def test_abbreviations_and_a_stray_leading_zero(load, written, values):
    assert load({"x": written, "y": [0.5, 0.1, 0.9, 0.3]}).profile[:, 0].tolist() == values


def test_numbers_that_are_no_amounts(load):
    rng = np.random.default_rng(0)
    table = {
        "record": rng.permutation(130)[:120].tolist(),
        "signup": [20240101 + 100 * (n % 12) + n % 28 for n in range(120)],
        "depth": [-9999, *range(0, 238, 2)],
        "balance": [-9999, *range(-8000, 230_000, 2000)],
    }
    dataset = load(table)
    assert (dataset.recipe.id_column, dataset.profile_names) == ("record", ["depth", "balance"])
    assert_array_equal(dataset.profile[0], [NAN, -9999])
    assert "Took -9999 for a missing value in 'depth'." in dataset.notes
    assert_array_equal(load("depth,balance\n-9999,4\n", recipe=dataset.recipe).profile, [[NAN, 4]])


def test_a_last_row_that_doubles_is_no_total(load):
    assert len(load({"x": [2.0**n for n in range(30)], "y": [3 * 2.0**n for n in range(30)]}).ids) == 30


def test_postcodes_and_columns_of_one_word_are_categories(load):
    table = {"x": [n * 0.37 for n in range(12)], "ZipCode": [10001, 94110] * 6, "member": ["yes", ""] * 6}
    dataset = load(table | {"region": ["EU", "NA", "NA"] * 4})
    assert dataset.accounting["columns_used"] == {"number": ["x"], "category": ["ZipCode", "member", "region"]}
    assert "Read as numbers: 'x'." in dataset.notes


@pytest.mark.parametrize("write", [write_json, FORMS["parquet"]])
def test_nested_objects_become_columns(tmp_path, write):
    inner = [{"x": n / 4, "y/'b": {"y": n * n / 2}} for n in range(5)]
    write(tmp_path / "saved", {"id": list("abcde"), "at": [*inner[:4], None], "z": [0.5, 2, 3, 4, 5]})
    dataset = load_table(tmp_path / "saved")
    assert dataset.profile_names == ["at.x", "at.y/'b.y", "z"]
    assert_array_equal(dataset.profile[3:], [[0.75, 4.5, 4], [NAN, NAN, 5]])


def test_one_word_may_outnumber_the_numbers(load):
    dataset = load({"x": range(0, 90, 3), "level": [number / 7 if number % 3 == 0 else "<0.1" for number in range(30)]})
    assert dataset.accounting["unreadable_cells"] == {"level": 20}


def test_a_stray_cell_keeps_its_column_and_is_reported(load):
    table = customers()
    table["balance"][4] = "see note"
    dataset = load(table)
    assert dataset.accounting["unreadable_cells"] == {"balance": 1}
    assert np.isnan(dataset.profile[:, 1]).nonzero()[0].tolist() == [4]
    assert any("'see note' in row 5" in note for note in dataset.notes)


@pytest.mark.parametrize(
    ("name", "values", "is_id"),
    [
        ("CustomerID", [7 * number + 3 for number in range(20)], True),
        ("编号", [7 * number + 3 for number in range(20)], True),
        ("Customer", [7 * number + 3 for number in range(20)], True),
        ("Kundennummer", [7 * number + 3 for number in range(20)], True),
        ("anything", list(range(100, 120)), True),
        ("name", [f"person {number}" for number in range(20)], True),
        ("key", [10**18 + 3 * number for number in range(20)], True),
        ("paid", [7 * number + 3 for number in range(20)], False),
        ("ID", [number * 1.37 for number in range(20)], False),
    ],
)
def test_which_column_is_the_id(load, name, values, is_id):
    dataset = load({name: values, "x": np.random.default_rng(0).random(20).tolist()})
    assert dataset.ids == list(map(str, values if is_id else range(1, 21)))
    assert (name in dataset.profile_names) != is_id


def test_columns_that_say_nothing_are_left_out_with_the_reason(load):
    table = customers() | {
        "store_id": [number % 7 for number in range(60)],
        "joined": [f"{number % 28 + 1}/3/2024" for number in range(60)],
        "remark": [f"remark {number % 45}" for number in range(60)],
        "nothing": [None] * 60,
        "same": [3] * 60,
    }
    dataset = load(table)
    assert dataset.accounting["columns_left_out"] == {
        "identifiers": ["store_id"],
        "dates or times": ["joined"],
        "text with too many different values": ["remark"],
        "empty": ["nothing"],
        "constant": ["same"],
    }
    assert_array_equal(dataset.features, load(customers()).features)
    assert all(repr(name) in " ".join(dataset.notes) for name in list(table)[6:])


def test_options_choose_the_id_and_the_columns(load):
    table = customers()
    assert load(table, columns=["Balance", "income"]).profile_names == ["income", "balance"]
    assert load(table, exclude=["city", "active"]).profile_names == ["income", "balance", "visits"]
    assert load(table, id_column="city").ids == table["city"]
    with pytest.raises(InputError, match="no column 'wage'; it has 'customer', 'income'"):
        load(table, columns=["wage"])
    with pytest.raises(InputError, match="scale must be one of"):
        load(table, scale="log")


def test_dates_that_are_asked_for_count_in_days(load):
    text = "when,x\n1970-01-03,1\n1970-01-01T12:00:00Z,2\n1971/1/1 06:00+06:00,3\n"
    assert load(text, columns=["when"]).profile[:, 0].tolist() == [2, 0.5, 365]
    with pytest.raises(InputError, match="'when' has '1/2/2024', which may be day first or month first"):
        load("when,x\n1/2/2024,1\n3/4/2024,2\n", columns=["when"])


def test_a_sorted_file_shows_its_late_values(load):
    rows = range(10_050)
    dataset = load(
        {
            "x": [number * 0.37 % 5 for number in rows],
            "late": [number / 8 if number > 10_010 else None for number in rows],
            "group": ["b" if number > 10_010 else "a" for number in rows],
        },
        scale="range",
    )
    assert dataset.profile_names == ["x", "late", "group = a", "group = b"]
    assert dataset.profile[-1, 1:].tolist() == [10_049 / 8, 0, 1]


def test_a_row_without_values_keeps_its_place(load):
    dataset = load("id,x,y\na,1,2\nb,,NA\nc,3,5\n")
    assert (dataset.ids, dataset.usable.tolist(), len(dataset.features)) == (["a", "b", "c"], [True, False, True], 2)
    assert any("cluster -1: 1 (first 'b')" in note for note in dataset.notes)


def test_several_files_are_matched_by_name(load, tmp_path):
    table = customers()
    write_csv(tmp_path / "a.csv", {name: column[:25] for name, column in table.items()})
    rest = {name.upper(): column[25:] for name, column in reversed(table.items())}
    pq.write_table(pa.table(rest | {"extra": range(35)}), tmp_path / "b.parquet")
    both = load_table([tmp_path / "a.csv", tmp_path / "b.parquet"])
    assert_array_equal(both.features, load(table).features)
    assert both.accounting["columns_left_out"] == {"not in the first file": ["extra"]}
    write_csv(tmp_path / "c.csv", {"customer": ["1"], "income": [2.5]})
    with pytest.raises(InputError, match=re.escape("c.csv has no column 'balance'")):
        load_table([tmp_path / "a.csv", tmp_path / "c.csv"])


def test_a_recipe_prepares_new_rows_as_it_did_the_old(load):
    table = customers()
    fitted = load(table)
    for rows in (slice(5, 9), slice(7, 8)):
        again = load({name: column[rows] for name, column in reversed(table.items())}, recipe=fitted.recipe)
        assert again.ids == fitted.ids[rows]
        assert_array_equal(again.features, fitted.features[rows])
    new = load("income,balance,visits,city,active\n5,6,7,Oslo,1\n5,6,7,paris,no\n", recipe=fitted.recipe)
    assert new.ids == ["1", "2"]
    assert new.profile[:, 3:].tolist() == [[0, 0, 0, 1], [0, 1, 0, 0]]
    assert new.accounting["unreadable_cells"] == {"city": 1}
    with pytest.raises(InputError, match="'income' must hold numbers, not 'high'"):
        load("income,balance,visits,city,active\nhigh,6,7,Paris,1\nlow,6,7,Paris,1\n", recipe=fitted.recipe)


@pytest.mark.parametrize("write", [write_json, FORMS["parquet"], write_csv])
def test_an_embedding_column_is_used_alone_and_unchanged(tmp_path, write):
    vectors = np.random.default_rng(0).normal(size=(30, 20)) * np.geomspace(1, 100, 20)
    write(tmp_path / "e", {"id": range(30), "year": [2020, 2021] * 15, "embedding": vectors.tolist()})
    dataset = load_table(tmp_path / "e")
    assert_array_equal(dataset.features, vectors)
    assert dataset.accounting["columns_left_out"] == {"beside an embedding": ["year"]}


@pytest.mark.parametrize(
    ("array", "message"),
    [(np.zeros((2, 2, 2)), "rows and columns"), (np.array([{}]), "Python objects"), (np.zeros((0, 3)), "no rows")],
)
def test_arrays_that_are_no_table(tmp_path, array, message):
    np.save(tmp_path / "a.npy", array)
    with pytest.raises(InputError, match=message):
        load_table(tmp_path / "a.npy")


def test_prose_is_sent_to_the_other_command(load):
    with pytest.raises(InputError, match="gpuclust docs"):
        load({"id": range(9), "text": [f"sentence number {number} " * 9 for number in range(9)]})
