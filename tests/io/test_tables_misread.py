"""Tables that would give a wrong answer without a word."""

import base64
import json

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics.pairwise import haversine_distances

from gpuclust.errors import InputError
from gpuclust.io.tables import load_table

ROWS = 120
GROUPS = np.arange(ROWS) % 3
RNG = np.random.default_rng(0)
IDS = [f"r{row}" for row in range(ROWS)]
AGES = (25 + 20 * GROUPS + RNG.normal(0, 2, ROWS)).round(1)
SPEND = (200 + 300 * GROUPS + RNG.normal(0, 30, ROWS)).round(2)
VECTORS = RNG.normal(size=(ROWS, 20)).round(4).astype(np.float32)
LATITUDES = (-17 - 3 * GROUPS + RNG.normal(0, 0.2, ROWS)).round(4)
LONGITUDES = ((360 + 6 * GROUPS + RNG.normal(0, 0.2, ROWS)) % 360 - 180).round(4)  # the first place is on the date line


@pytest.fixture
def load(tmp_path):
    def load(columns, **options):
        frame = columns if isinstance(columns, pd.DataFrame) else pd.DataFrame({"id": IDS, "spend": SPEND} | columns)
        frame.to_csv(tmp_path / "t.csv", index=False)
        return load_table(tmp_path / "t.csv", **options)

    return load


@pytest.mark.parametrize("code", [999, 9999.99, 998, 888, -1, -9, -99, -9999, 65535, 1e20])
def test_a_placeholder_is_missing_and_its_rows_are_named(load, code):
    dataset = load({"age": np.where(np.arange(ROWS) % 50 == 7, code, AGES)})
    assert np.flatnonzero(np.isnan(dataset.profile[:, 1])).tolist() == [7, 57, 107]
    assert "Rows with that value: 3 ('r7', 'r57', 'r107')." in dataset.notes
    assert_allclose(dataset.features[7::50], load({"age": AGES}).features[7::50], atol=0.4)


def test_the_codes_of_a_questionnaire_and_a_year_of_0_are_missing(load):
    rows = np.arange(ROWS)
    answers, years = np.where(rows < 6, 97 + GROUPS, 1 + rows % 5), np.where(rows < 6, 0, 1950 + rows % 40)
    absent = np.isnan(load({"answer": answers, "year": years, "mark": np.where(rows < 6, 98, AGES / 2)}).profile)
    assert absent.sum(axis=0).tolist() == [0, 6, 6, 0] and absent[:6, 1:3].all()


def test_a_placeholder_is_found_at_the_end_of_a_long_sorted_table():
    ages = np.r_[np.linspace(18, 80, 30_000), [999] * 300]
    assert np.isnan(load_table({"age": ages, "x": np.sin(ages)}).profile[:, 0]).sum() == 300


@pytest.mark.parametrize("values", [[19, 49, 999], [500, 999, 1400], [0, 5, 1000], [-1, 0.2, 0.3], [100, 20, 120]])
def test_real_values_are_no_placeholders(load, values):
    assert load({"price": np.array(values)[GROUPS]}).profile[:, 1].tolist() == values * 40


@pytest.mark.parametrize(
    ("name", "first", "step", "is_date"),
    [
        ("signup", 45_292, 1, True),
        ("cohort", 45_292, 3, True),
        ("hire date", 30_000, 101, True),
        ("payment_date", 30_000, 101, True),
        ("update bonus", 30_000, 101, False),
        ("rent due", 30_000, 101, False),
        ("owed at start", 30_000, 100, False),
        ("DOB", 15_000.5, 100, True),
        ("seen", 1_700_000_000, 9_000, True),
        ("Revenue to date", 30_000, 100, False),
        ("Paid by date", 30_000, 700, False),
        ("signup bonus", 8_000, 100, False),
        ("salary", 45_292, 3, False),
    ],
)
def test_dates_are_told_by_their_values(load, name, first, step, is_date):
    dataset = load({name: first + step * (np.arange(ROWS) * 7 % 101)})
    assert dataset.accounting["columns_left_out"] == ({"dates or times": [name]} if is_date else {})


@pytest.mark.parametrize(
    "written",
    [
        ["2024-01-02", "2024-01-13", "2024-02-31"],
        ["02/01/2024", "13/01/2024", "31/02/2024"],
        ["1/2/2024", "1/13/2024", "2/31/2024"],
        ["2 Jan 2024", "13 Jan 2024", "2024-01-01 99:99"],
        [20240102, 20240113, None],
        [45293, 45304, None],
        [1704153600, 1705104000, None],
    ],
)
def test_dates_count_in_days_and_impossible_ones_are_missing(written):
    dataset = load_table({"date": written, "x": [0.5, 1.5, 2.5]}, columns=["date", "x"])
    assert_array_equal(dataset.profile[:, 0], [19724, 19735, np.nan])


@pytest.mark.parametrize("label", ["Subtotal", "North Total", "Total", "Ergebnis", ""])
@pytest.mark.parametrize("above", [False, True])
def test_subtotals_are_no_rows(load, label, above):
    clean = pd.DataFrame({"id": IDS, "age": AGES, "spend": SPEND})
    parts = []
    for run in (clean[:30], clean[30:31], clean[31:80], clean[80:]):
        total = pd.DataFrame({"id": [label], "age": [run.age.mean()], "spend": [run.spend.sum()]})
        parts += [total, run] if above else [run, total]
    grand = pd.DataFrame({"id": ["Grand total"], "spend": [SPEND.sum()]})
    dataset = load(pd.concat([*parts, grand]))
    assert dataset.ids == IDS
    assert_array_equal(dataset.features, load(clean).features)


@pytest.mark.parametrize("label", ["{} Total", "{} Average", "Total {}"])
def test_a_row_that_is_named_after_its_group_need_not_be_a_sum(load, label):
    clean = pd.DataFrame({"region": np.repeat(["North", "Total Wine", "East"], 40), "age": AGES, "spend": SPEND})
    parts = []
    for name, run in clean.groupby("region", sort=False):
        parts += [run, run[["age", "spend"]].mean().to_frame().T.assign(region=label.format(name))]
    assert_array_equal(load(pd.concat(parts)).profile[:, -1], SPEND)


@pytest.mark.parametrize("numbering", [["1", "2", "3"], ["(1)", "(2)", "(3)"]])
def test_a_row_that_numbers_the_columns_is_header(load, numbering):
    rows = [numbering, *zip(IDS, AGES, SPEND, strict=True)]
    assert load(pd.DataFrame(rows, columns=["id", "age", "spend"])).ids == IDS


def test_a_frame_loses_its_total_from_the_index_too():
    frame = pd.DataFrame({"age": AGES, "spend": SPEND}, IDS)
    dataset = load_table(pd.concat([frame, frame.sum().to_frame("All").T]))
    assert list(dataset.index) == dataset.ids == IDS


@pytest.mark.parametrize("seed", range(3))
def test_counts_that_add_up_by_chance_are_rows(seed):
    rng = np.random.default_rng(seed)
    for rows in (8, 12, 20, 60):
        counts = rng.geometric(rng.uniform(0.02, 0.6, 20), (rows, 20))
        assert len(load_table(pd.DataFrame(counts)).ids) == rows


def spelled(first, second, factor=1):
    return [first.format(age) if row % 2 else second.format(age * factor) for row, age in enumerate(AGES)]


@pytest.mark.parametrize(
    "cells",
    [spelled("{}%", "{:.3f}", 0.01), spelled("{}%", "{}"), spelled("${}", "{} USD"), spelled("{} year", "{} years")],
)
def test_one_unit_in_two_spellings(load, cells):
    assert_allclose(load({"x": cells}).profile[:, 1], AGES)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (spelled("{} kg", "{} lbs"), "mixes the units 'lb', 'kg'"),
        (spelled("${}", "{} €"), "mixes the units '€', '\\$'"),
        (spelled("SEK {}", "NOK {}"), "mixes the units 'nok', 'sek'"),
        (spelled("{} kg", "{:.0f}", 2.2), "mixes 'kg' with numbers of another size"),
        ([f"POINT Z ({age} {age} 0)" for age in AGES + np.arange(ROWS) / 256], r"is \d\d% of the table"),
        (spelled("{} kg", "{:.0f}", 1000), "mixes 'kg' with numbers of another size"),
        (2**60 + 100 * GROUPS, r"has whole numbers beyond 2\^53 that rounding would merge"),
        ([str(np.tile(vector, 60)) for vector in VECTORS], "holds vectors that were cut short"),
        ([str(vector[: 9 + row % 9].tolist()) for row, vector in enumerate(VECTORS)], r"is 9\d% of the table"),
        ([base64.b64encode(vector.tobytes()).decode() for vector in VECTORS], "holds base64"),
    ],
)
def test_what_cannot_be_read_rightly_is_refused_by_name(load, cells, message):
    with pytest.raises(InputError, match=f"column 'x' {message}.*exclude="):
        load({"x": cells})
    assert load({"x": cells}, exclude=["x"]).profile_names == ["spend"]


def test_rounding_of_huge_integers_is_told(load):
    assert any("beyond 2^53" in note for note in load({"x": 2**55 * (1 + GROUPS) + 1}).notes)


def test_a_large_column_of_text_is_left_out_with_a_warning(load):
    with pytest.warns(UserWarning, match=r"'review' is \d\d% of the table"):
        load({"review": [f"a long remark on order number {row}, " * 3 for row in range(ROWS)]})


PRINTED = {
    "numpy": str,
    "repr": repr,
    "scalars": lambda vector: str(list(vector)),
    "tuple": lambda vector: str(tuple(vector.tolist())),
    "tensor": lambda vector: f"tensor([{vector.tolist()}], device='cuda:0', grad_fn=<Add>)",
    "postgres": lambda vector: "{" + ",".join(map(str, vector)) + "}",
    "wrapped": lambda vector: json.dumps({"index": 0, "values": vector.tolist(), "model": "m-3"}),
    "tensorflow": lambda vector: f"<tf.Tensor: shape=(20,), dtype=float32, numpy={vector!r}>",
    "r": lambda vector: f" [1] {' '.join(map(str, vector[:9]))}\n[10] {' '.join(map(str, vector[9:]))}",
    "semicolons": lambda vector: ";".join(map(str, vector)),
}


@pytest.mark.parametrize("printed", PRINTED.values(), ids=PRINTED)
def test_embeddings_as_programs_print_them(load, printed):
    dataset = load({"vector": list(map(printed, VECTORS))})
    assert_allclose(dataset.features, VECTORS, atol=1e-6)
    assert dataset.is_embedding


def test_embeddings_inside_responses(tmp_path):
    records = [
        {"id": IDS[row], "body": {"data": [{"index": 0, "embedding": VECTORS[row].tolist()}]}} for row in range(9)
    ]
    (tmp_path / "r.jsonl").write_text("\n".join(map(json.dumps, records)))
    assert_array_equal(load_table(tmp_path / "r.jsonl").features, VECTORS[:9])


def test_an_npz_file_gives_its_only_table_or_asks(tmp_path):
    np.savez_compressed(tmp_path / "one.npz", labels=GROUPS, X=VECTORS)
    np.savez(tmp_path / "two.npz", train=VECTORS, test=VECTORS[:50])
    assert_array_equal(load_table(tmp_path / "one.npz").features, VECTORS, strict=True)
    assert_array_equal(load_table(tmp_path / "two.npz", sheet="test").features, VECTORS[:50])
    with pytest.raises(InputError, match="name one of 'train', 'test' with sheet="):
        load_table(tmp_path / "two.npz")


PAIRS = list(zip(LATITUDES, LONGITUDES, strict=True))
PLACES = {
    "columns": {"lng": LONGITUDES, "lat": LATITUDES},
    "tuples": {"location": [f"({north}, {east})" for north, east in PAIRS]},
    "bare": {"coordinates": [f"{north},{east}" for north, east in PAIRS]},
    "wkt": {"shape": [f"POINT ({east} {north})" for north, east in PAIRS]},
    "object": {"where": [json.dumps({"lng": east, "zoom": 3, "lat": north}) for north, east in PAIRS]},
    "keywords": {"where": [f"Place(latitude='{north}', longitude='{east}')" for north, east in PAIRS]},
    "geojson": {"where": [json.dumps({"type": "Point", "coordinates": [east, north]}) for north, east in PAIRS]},
    "x and y": {"location": [json.dumps({"x": east, "y": north}) for north, east in PAIRS]},
    "compass pair": {"where": [f"{-north}° S, {abs(east)}° {'EW'[int(east < 0)]}" for north, east in PAIRS]},
    "compass": {
        "Latitude": [f"{-north}° S" for north in LATITUDES],
        "Longitude": [f"{abs(east)}°{'EW'[int(east < 0)]}" for east in LONGITUDES],
    },
}


@pytest.mark.parametrize("columns", PLACES.values(), ids=PLACES)
def test_places_alone_are_radians(load, columns):
    alone = load(columns, exclude=["spend"])
    assert alone.metric == "haversine"
    assert_allclose(alone.features, np.radians(PAIRS), rtol=1e-14)


@pytest.mark.parametrize("columns", [PLACES["columns"], PLACES["wkt"]], ids=["two columns", "one"])
def test_places_beside_other_columns_have_no_seam(load, columns):
    alone = load(columns, exclude=["spend"])
    assert_array_equal(load(columns, metric="haversine").features, alone.features)
    assert_array_equal(load(columns, recipe=alone.recipe).features, alone.features)
    kilometres = 6371.0088 * haversine_distances(alone.features)[0]
    flat = load(columns, exclude=["spend"], metric="euclidean").features
    assert_allclose(np.linalg.norm(flat - flat[0], axis=1), kilometres, rtol=0.01)
    points = load(columns).features[:, 1:]
    distances = np.linalg.norm(points - points[0], axis=1)
    assert_allclose(distances / distances.max(), kilometres / kilometres.max(), atol=0.01)


def test_rows_that_are_not_on_the_globe_are_not_usable():
    dataset = load_table({"a": [10.5, None, 95.5, 11.5], "b": [20.5, 21.5, 22.5, 23.5]}, metric="haversine")
    assert dataset.usable.tolist() == [True, False, False, True]
    with pytest.raises(InputError, match="needs one latitude and one longitude"):
        load_table(VECTORS, metric="haversine")
