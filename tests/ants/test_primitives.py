"""Each primitive against brute force, and the kernels against their twins at sizes that loops cannot reach."""

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from gpuclust.backends import CPU, select_backend, to_host
from gpuclust.backends.protocol.ants import CELLS, LIST_WIDTH, MAX_LANDMARKS, ONE, POINT_RADIUS, Memory, Plane, Stage
from tests.ants import reference

STAGES = [Stage(32, ONE), Stage(12, ONE), Stage(1, ONE // 8), Stage(1, 4 * ONE), Stage(1, 2**26)]


@pytest.fixture
def engine(backend):
    return select_backend(backend)


def recall(lists, length, landmarks, engine):
    weights = np.tile(np.arange(length, 0, -1), landmarks)
    in_strength = np.bincount(to_host(lists)[:landmarks, :length].ravel(), weights, landmarks)
    return Memory(lists, length, engine.arrays.asarray(in_strength.astype(np.int32)))


def random_lists(random, n, landmarks, length):
    """Lists that favour the landmarks of the object's own third."""
    lists = np.zeros((n, LIST_WIDTH), np.int16)
    own = 3 * random.integers(landmarks // 3, size=(n, length)) + np.arange(n)[:, None] % 3
    lists[:, :length] = np.where(random.random((n, length)) < 0.8, own, random.integers(landmarks, size=(n, length)))
    return lists


@pytest.mark.parametrize(
    ("n", "d", "blocks", "size", "length", "values"),
    [
        (70, 5, 1, 40, 10, 2),  # many ties
        (201, 3, 3, 300, 64, POINT_RADIUS // 2),
        (40, 130, 2, 70, 9, 530),  # near the largest products that float32 holds
        (9, 130, 14, 65, 64, POINT_RADIUS // 12),
        (2, 1, 1, 2, 1, POINT_RADIUS),
    ],
)
def test_nearest_members_equal_brute_force(engine, n, d, blocks, size, length, values):
    random = np.random.default_rng(n)
    landmarks = random.integers(-values, values + 1, (MAX_LANDMARKS, d), dtype=np.int32)
    members = np.stack([random.permutation(MAX_LANDMARKS)[:size] for _ in range(blocks)]).astype(np.int16)
    own = np.where(random.random(n) < 0.7, random.choice(members.ravel(), n), -1).astype(np.int16)
    points, searched = landmarks[own], random.integers(blocks, size=n, dtype=np.int16)
    asarray = engine.arrays.asarray
    found = to_host(
        engine.ants.nearest_members(
            asarray(points), asarray(own), asarray(searched), asarray(landmarks), asarray(members), length
        )
    )
    for i, point in enumerate(points.astype(np.int64)):
        others = [j for j in members[searched[i]].tolist() if j != own[i]]
        others.sort(key=lambda j: (((landmarks[j] - point) ** 2).sum(), j))
        assert found[i].tolist() == others[:length] + [0] * (LIST_WIDTH - length)


@pytest.mark.parametrize("stage", STAGES)
@pytest.mark.parametrize(("n", "landmarks", "length"), [(151, 90, 13), (64, 64, 64)])
def test_rounds_follow_the_formula(engine, stage, n, landmarks, length):
    random = np.random.default_rng(n)
    lists = random_lists(random, n, landmarks, LIST_WIDTH)  # entries past `length` must be ignored
    start = random.choice(random.integers(CELLS, size=n // 3), n).astype(np.int16)
    keys = random.integers(2**32, size=4).tolist()
    expected = start.tolist()
    for key in keys:
        expected = reference.memory_round(
            lists[:, :length].tolist(), landmarks, expected, stage.radius, stage.resolution, key
        )
    cells = engine.arrays.asarray(start.copy())
    engine.ants.move_objects(recall(engine.arrays.asarray(lists), length, landmarks, engine), cells, stage, keys)
    assert to_host(cells).tolist() == expected != start.tolist()


@pytest.mark.parametrize("stage", STAGES)
def test_twins_agree_when_all_landmarks_share_a_few_cells(cuda, size, stage):
    """The largest sums there can be, and more ants than one pass of the grid holds."""
    random = np.random.default_rng(0)
    n = size(400_001, emulated=20_001)
    lists = random_lists(random, n, MAX_LANDMARKS, LIST_WIDTH)
    start = np.where(random.random(n) < 0.99, 2080, random.integers(CELLS, size=n)).astype(np.int16)
    results = []
    for engine in (CPU, select_backend(cuda)):
        cells = engine.arrays.asarray(start.copy())
        engine.ants.move_objects(
            recall(engine.arrays.asarray(lists), 64, MAX_LANDMARKS, engine), cells, stage, [1, 2**32 - 1]
        )
        results.append(to_host(cells))
    assert np.array_equal(*results)
    assert not np.array_equal(results[0], start)


def test_adjacency_sums_the_weights_between_heaps(engine):
    random = np.random.default_rng(0)
    lists, heaps = random_lists(random, 400, 300, 20), random.integers(200, size=300).astype(np.int16)
    expected = np.zeros((200, 200), int)
    for i in range(300):
        for rank in range(11):
            expected[heaps[i], heaps[lists[i, rank]]] += 11 - rank
    memory = recall(engine.arrays.asarray(lists), 11, 300, engine)
    assert np.array_equal(to_host(engine.ants.adjacency(memory, engine.arrays.asarray(heaps), 200)), expected)


@pytest.mark.parametrize(("metric", "factor"), [("euclidean", 0.01), ("sqeuclidean", 1e-5)])
def test_similarities_fall_with_distance_and_are_clipped(engine, metric, factor):
    points = np.random.default_rng(0).integers(-30_000, 30_000, (300, 7), dtype=np.int32)
    expected = np.maximum(1024 - np.rint(factor * cdist(points, points, metric)), -32768) * (1 - np.eye(300))
    found = engine.ants.similarities(engine.arrays.asarray(points), factor, metric == "sqeuclidean")
    assert np.array_equal(to_host(found), expected)


@pytest.mark.parametrize("ants", [1, 11, 70])
def test_classic_rounds_follow_the_formula(engine, ants):
    random = np.random.default_rng(ants)
    similarities = random.integers(-600, 1024, (70, 70)).astype(np.int16)
    x, y = random.integers(40, size=(2, 70), dtype=np.int32)
    start, keys = y << 15 | x, random.integers(2**32, size=15).tolist()
    places, loads = start.tolist(), [-1] * ants
    for key in keys:
        places, loads = reference.classic_round(similarities.tolist(), places, loads, 40, 8, ONE // 3, key)
    asarray = engine.arrays.asarray
    plane = Plane(asarray(start.copy()), asarray(np.full(ants, -1, np.int32)), 40, 8, ONE // 3)
    engine.ants.classic_rounds(asarray(similarities), plane, keys)
    assert to_host(plane.places).tolist() == places != start.tolist()
    assert to_host(plane.loads).tolist() == loads
