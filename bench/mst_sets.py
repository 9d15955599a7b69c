"""Labelled point sets for judging MSTClustering: generated kinds, and those bundled with scikit-learn."""

from collections.abc import Callable, Iterator

import numpy as np
from sklearn import datasets
from sklearn.preprocessing import scale

Labelled = tuple[str, np.ndarray, np.ndarray]


def _stacked(parts: list[np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    return np.vstack(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts])


def _arc(angles: np.ndarray, radius: np.ndarray | float) -> np.ndarray:
    return np.column_stack([radius * np.cos(angles), radius * np.sin(angles)])


def curves(rng: np.random.Generator) -> Iterator[Labelled]:
    def along(n: int, path: Callable[[np.ndarray], np.ndarray], width: float) -> np.ndarray:
        points = path(rng.random(n))
        return points + width * rng.normal(size=points.shape)

    def ring(n: int, radius: float, width: float) -> np.ndarray:
        return along(n, lambda t: _arc(2 * np.pi * t, radius), width)

    def wave(height: float) -> np.ndarray:
        return along(2000, lambda t: np.column_stack([10 * t, np.sin(9 * t) + height]), 0.02)

    def spiral(turn: float) -> np.ndarray:
        return along(500, lambda t: _arc(turn + 11 * np.sqrt(t + 0.02), 11 * np.sqrt(t + 0.02)), 0.15)

    def helix(turn: float) -> np.ndarray:
        return along(600, lambda t: np.column_stack([_arc(turn + 15 * t, 1.0), 8 * t]), 0.05)

    yield "thin rings", *_stacked([ring(1000, 1, 0) + at for at in ([0, 0], [0, 2.4], [2.4, 0], [2.4, 2.4])])
    yield "nested rings", *_stacked([ring(800, radius, 0.01) for radius in (1, 2, 3)])
    yield "thick rings", *_stacked([ring(2500, radius, 0.1) for radius in (1, 2, 3)])
    yield "waves", *_stacked([wave(height) for height in range(4)])
    yield "spirals", *_stacked([spiral(0), spiral(np.pi)])
    yield "helices", *_stacked([helix(0), helix(np.pi), rng.normal(size=(300, 3)) * 0.5 + [0, 0, -3]])
    yield "moons", *datasets.make_moons(1000, noise=0.09, random_state=rng.integers(1000))
    yield "stripes", *_stacked([rng.random((2500, 2)) * [1, 30] + [x, 0] for x in (0, 1.5)])
    yield (
        "bars",
        *_stacked([rng.random((n, 2)) * [n / 60, 1] + [0, 1.6 * y] for y, n in enumerate((1500, 300, 900, 150, 600))]),
    )
    yield "close spirals", *_stacked([spiral(0)[:220], spiral(np.pi)[:220]])
    yield "close rings", *_stacked([ring(600, radius, 0.004) for radius in (1, 1.12, 1.24)])
    yield "close waves", *_stacked([wave(0.16 * height)[:1200] for height in range(3)])
    yield "close stripes", *_stacked([rng.random((1000, 2)) * [1, 40] + [x, 0] for x in (0, 1.6, 3.2)])
    eyes = [rng.normal(size=(100, 2)) * 0.08 + [x, 0.5] for x in (-0.6, 0.6)]
    mouth = along(150, lambda t: _arc(np.pi * (1.2 + 0.6 * t), 1.1), 0.02)
    yield "face", *_stacked([ring(500, 2, 0.02), mouth, *eyes])


def gaussians(rng: np.random.Generator) -> Iterator[Labelled]:
    def simplex(k: int, n: int, d: int, apart: float) -> tuple[np.ndarray, np.ndarray]:
        return _stacked([rng.normal(size=(n, d)) + centre for centre in np.eye(k, d) * apart / np.sqrt(2)])

    def spread(sizes: tuple[int, ...], widths: tuple[float, ...], d: int, apart: float) -> list[np.ndarray]:
        centres = _arc(2 * np.pi * np.arange(len(sizes)) / len(sizes), apart) @ np.eye(2, d)
        return [rng.normal(size=(n, d)) * w + at for n, w, at in zip(sizes, widths, centres, strict=True)]

    for k, n, d, apart in [
        (2, 1000, 2, 4),
        (3, 200, 3, 4.5),
        (2, 1000, 8, 4),
        (5, 400, 30, 5),
        (8, 500, 30, 6),
        (2, 1000, 64, 5),
        (10, 200, 100, 7),
    ]:
        yield f"{k} overlapping in {d}-D", *simplex(k, n, d, apart)
    yield "few rows", *_stacked(spread((50, 40, 30), (1, 1, 1), 2, 3.5))
    yield "unequal sizes", *_stacked(spread((2000, 500, 100, 50, 30), (1,) * 5, 2, 6.5))
    yield "unequal sizes in 16-D", *_stacked(spread((3000, 600, 150, 50), (1,) * 4, 16, 6))
    yield "unequal densities", *_stacked(spread((400,) * 4, (0.1, 0.4, 1, 2), 2, 5))
    yield "unequal densities in 10-D", *_stacked(spread((500,) * 3, (0.2, 1, 2), 10, 6))
    stretched = [
        rng.normal(size=(250, 2)) * [1.5, 0.3] @ np.linalg.qr(rng.normal(size=(2, 2)))[0]
        + [4.5 * (i % 3), 4.5 * (i // 3)]
        for i in range(9)
    ]
    yield "stretched", *_stacked(stretched)
    yield "heavy tails", *_stacked([rng.standard_t(2.5, (600, 6)) + at for at in 6 * np.eye(4, 6)])


def counts(rng: np.random.Generator) -> Iterator[Labelled]:
    """Users' actions: each group has its own rates, and each user an overall level of activity."""

    def users(sizes: tuple[int, ...], d: int, level: float, tail: float) -> tuple[np.ndarray, np.ndarray]:
        rates = 0.1 + level * (np.arange(d) % len(sizes) == np.arange(len(sizes))[:, None])
        return _stacked(
            [
                rng.poisson(rate * rng.lognormal(0, tail, (n, 1))).astype(float)
                for n, rate in zip(sizes, rates, strict=True)
            ]
        )

    X, y = users((2500, 1200, 600, 300, 150), 20, 6, 0.5)
    yield "counts", X, y
    yield "log counts", np.log1p(X), y
    X, y = users((3000, 1500, 800), 6, 9, 0.5)
    yield "repeated counts", X, y
    yield "near-duplicates", X + 1e-6 * rng.normal(size=X.shape), y
    yield (
        "rounded blobs",
        *_stacked([np.round(1.5 * rng.normal(size=(3000, 2)) + at) for at in ([0, 0], [9, 0], [4, 8])]),
    )


def bundled(_: np.random.Generator) -> Iterator[Labelled]:
    for name in ("iris", "wine", "breast_cancer", "digits"):
        X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
        yield name, X, y
        yield f"{name}, scaled", scale(X), y


KINDS = {kind.__name__: kind for kind in (curves, gaussians, counts, bundled)}
