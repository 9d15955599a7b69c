import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster.hierarchy import linkage
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from gpuclust import MSTClustering
from gpuclust.io.tables import load_table

ROWS = 800
GROUPS = np.arange(ROWS) % 4


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def blobs(rng):
    centres = 12.0 * np.array([[0, 0, 0, 0], [1, 0, 1, 0], [0, 1, 1, 1], [1, 1, 0, 1]])
    return centres[GROUPS] + rng.normal(size=(ROWS, 4))


@pytest.fixture
def load():
    def load(matrix, extra=None, **options):
        return load_table(
            {f"x{position}": column for position, column in enumerate(matrix.T)} | (extra or {}), **options
        )

    return load


def assert_finds_the_groups(dataset, groups=GROUPS):
    found = KMeans(groups.max() + 1, n_init=5, random_state=0).fit_predict(dataset.features)
    assert adjusted_rand_score(groups, found) > 0.95


def test_standard_range_and_none(load, blobs):
    points = blobs * [1, 10, 100, 1000]
    assert_allclose(load(points, scale="standard").features, (points - points.mean(0)) / points.std(0), atol=1e-6)
    assert_allclose(load(points, scale="range").features, (points - points.min(0)) / np.ptp(points, 0), atol=1e-6)
    assert_array_equal(load(points, scale="none").features, points, strict=True)


def test_coordinates_and_embeddings_keep_their_values(load, rng, blobs):
    angles = rng.uniform(0, 7, ROWS)
    core_in_ring = np.c_[np.cos(angles), np.sin(angles)] * np.where(GROUPS, rng.random(ROWS), 9)[:, None]
    far_group = np.abs(rng.normal(3, 1, (ROWS, 2))) + 100 * (GROUPS == 0)[:, None]
    strip = rng.random((ROWS, 2)) * [6, 1]
    directions = rng.normal(size=(ROWS, 12)) * np.geomspace(1, 50, 12)
    components = rng.normal(size=(ROWS, 8)) * np.geomspace(30, 1, 8)
    embedding = (rng.normal(size=(ROWS, 64)) * rng.uniform(0.5, 4, 64)).astype(np.float32)
    unit_rows = directions / np.linalg.norm(directions, axis=1, keepdims=True)
    for points in (blobs + 1e9, core_in_ring, far_group, strip, unit_rows, components - components.mean(0), embedding):
        assert_array_equal(load(points).features, points, strict=True)


def test_units_do_not_matter(load, blobs):
    dataset = load(blobs * [1e-200, 1, 1e3, 1e200])
    assert_allclose(dataset.features, load(blobs * [1e3, 1e-3, 1, 1]).features, atol=1e-5)
    assert_finds_the_groups(dataset)


def test_heavy_tails_get_an_asinh_transform(load, blobs):
    dataset = load(100 * np.exp(blobs / 3))
    assert dataset.accounting["log_scaled"] == ["x0", "x1", "x2", "x3"]
    assert_finds_the_groups(dataset)


def test_zeros_that_columns_share_mark_a_kind_of_row(load, rng):
    uses = np.array([[1, 1, 0, 0, 0, 0], [0, 0, 1, 1, 0, 0], [1, 1, 1, 1, 1, 1], [0, 0, 0, 0, 1, 1]])[GROUPS]
    assert_finds_the_groups(load(rng.lognormal(5, 1.3, uses.shape) * uses))


def test_flags_and_categories_do_not_split_groups(load, rng, blobs):
    extra = {
        "flag": rng.random(ROWS) < 0.5,
        "rare": (rng.random(ROWS) < 0.03).astype(int),
        "colour": rng.choice(["red", "green", "blue"], ROWS),
        "stars": rng.integers(1, 6, ROWS),
    }
    dataset = load(blobs, extra)
    assert dataset.accounting["down_weighted"] == list(extra)
    assert_finds_the_groups(dataset)


@pytest.mark.parametrize("flags", [1, 6, 30])
def test_any_number_of_random_flags_fades(load, rng, flags):
    extra = {f"flag{number}": rng.random(ROWS) < 0.5 for number in range(flags)}
    dataset = load((300.0 * GROUPS + rng.normal(0, 25, ROWS))[:, None], extra)
    heights = linkage(dataset.features, "single")[::-1, 2]
    assert heights[2] > 2 * heights[3]  # three gaps, and no fourth
    assert (MSTClustering().fit_predict(dataset.features) < 0).mean() < 0.02
    assert_finds_the_groups(dataset)


def test_categories_that_agree_keep_their_weight(load, rng):
    def noisy():
        return np.where(rng.random(ROWS) < 0.95, GROUPS % 3, rng.integers(0, 3, ROWS))

    extra = {name: np.array(["a", "b", "c"])[noisy()] for name in ("plan", "region", "channel", "device")}
    dataset = load(rng.random((ROWS, 2)) * [50, 9e4], extra | {"colour": rng.choice(["red", "blue"], ROWS)})
    assert dataset.accounting["down_weighted"] == ["colour"]
    assert_finds_the_groups(dataset, GROUPS % 3)


def test_categories_do_not_split_groups_that_are_plain_without_them(load, rng, blobs):
    def noisy():
        return np.array(list("abcd"))[np.where(rng.random(ROWS) < 0.8, GROUPS, rng.integers(0, 4, ROWS))]

    country = rng.integers(0, 3, ROWS)
    extra = {name: noisy() for name in ("plan", "region", "channel")}
    extra |= {"country": np.array(["uk", "us", "jp"])[country], "currency": np.array(["p", "d", "y"])[country]}
    heights = linkage(load(blobs * [1, 10, 100, 1000], extra).features, "single")[::-1, 2]
    assert heights[2] > 2 * heights[3]


def test_a_rounded_column_of_far_groups_keeps_its_weight(load, rng):
    visits = 10 * GROUPS + rng.integers(0, 3, ROWS)
    assert load(rng.random((ROWS, 1)) * 1e4, {"visits": visits}).features.std(axis=0) == pytest.approx(1, abs=0.01)


def test_the_order_of_rows_and_columns_changes_no_feature(rng, blobs):
    frame = pd.DataFrame(np.exp(blobs / 4) * [1, 10, 100, 1000], columns=list("abcd")).mask(
        rng.random((ROWS, 4)) < 0.05
    )
    frame = frame.assign(e=GROUPS > 1, f=(GROUPS > 1) ^ (rng.random(ROWS) < 0.25), g=rng.choice(list("uvw"), ROWS))
    first, second = (
        pd.DataFrame(dataset.features, dataset.index, dataset.recipe.feature_names())
        for dataset in map(load_table, (frame, frame.sample(frac=1, random_state=0).iloc[:, ::-1]))
    )
    assert_allclose(second.loc[first.index, first.columns], first, atol=1e-6)


def test_centred_noise_is_not_taken_for_components(load, rng):
    features = load(rng.normal(size=(20 * ROWS, 5)) * [81, 27, 9, 3, 1]).features
    assert features.std(axis=0) == pytest.approx(1, abs=0.01)


def test_asinh_does_not_bring_far_rows_close(load, rng):
    amounts = rng.lognormal(5, 1.5, (ROWS, 2))
    fitted = load(amounts)
    larger = load(amounts.max(axis=0) * [[1.5], [100]], recipe=fitted.recipe).features
    assert larger[0].max() < fitted.features.max() + 0.5 and larger[1].min() > 100 * fitted.features.max()


def test_wild_values_in_one_row_of_a_hundred_do_not_flatten_their_column(load, rng, blobs):
    points = blobs * [1, 1, 1, 1000]
    points[::100, 3] = rng.uniform(1e7, 1e8, ROWS // 100)
    assert np.delete(load(points).features, np.s_[::100], axis=0).std(axis=0) == pytest.approx(1, abs=0.05)


def test_a_questionnaire_is_not_drowned_by_one_continuous_column(load, rng):
    answers = np.rint(rng.choice([1.5, 4.5], (4, 12))[GROUPS] + rng.normal(0, 0.5, (ROWS, 12))).clip(1, 5)
    assert_finds_the_groups(load(answers, {"age": rng.uniform(18, 80, ROWS)}))


def test_missing_values_come_from_the_rows_own_group(load, rng, blobs):
    holed = blobs.copy()
    holed[np.arange(0, ROWS, 5), rng.integers(0, 4, ROWS // 5)] = np.nan
    dataset = load(holed)
    assert np.abs(dataset.features - blobs).max() < 6  # a column's median would be 6 away on average
    assert_array_equal(load(holed[:11], recipe=dataset.recipe).features, dataset.features[:11])


def test_a_typing_error_does_not_flatten_its_column(load, blobs):
    points = blobs * [1, 1, 1, 1000]
    points[3, 3] = 1e300
    features = load(points).features
    assert np.isfinite(features).all()
    assert np.delete(features, 3, axis=0).std(axis=0) == pytest.approx(1, abs=0.05)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", ["auto", "standard", "range"])
@pytest.mark.parametrize(
    "points",
    [[[1.0, 2.0]], [[1.0, 2.0]] * 9, [[1.5, 0], [np.nan, 1e-320]], [[1.7e308, 1.5], [-1.7e308, 2], [0, 900]]],
    ids=["one row", "identical rows", "tiny", "huge"],
)
def test_degenerate_tables_give_finite_features(load, points, scale):
    features = load(np.array(points), scale=scale).features
    assert len(features) == len(points)
    assert np.isfinite(features).all()
