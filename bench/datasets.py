"""Data for the benchmarks: generated matrices, and labelled sets read from a `--data` folder."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

KINDS = ("blobs", "uniform", "heavy-tailed", "duplicates")
_ROWS_AT_ONCE = 1 << 16


@dataclass(frozen=True)
class Shape:
    name: str  # "sipu/spiral"
    points: np.ndarray
    labelings: list[np.ndarray]  # clusters count from 1; 0 is noise


@dataclass(frozen=True)
class Corpus:
    name: str
    texts: list[str]
    labels: np.ndarray


def shapes(data: Path | str, max_rows: int = 10_000) -> Iterator[Shape]:
    """The sets in DATA/shapes/BATTERY/, laid out as in Gagolewski's clustering benchmark suite."""
    for path in _files(Path(data, "shapes"), "*/*.data.gz"):
        name = path.name.removesuffix(".data.gz")
        if len(points := np.loadtxt(path, ndmin=2)) <= max_rows:
            labelings = [np.loadtxt(file, dtype=int) for file in _files(path.parent, f"{name}.labels*.gz")]
            yield Shape(f"{path.parent.name}/{name}", points, labelings)


def corpus_names(data: Path | str) -> list[str]:
    return [path.name.removesuffix(".jsonl.gz") for path in _files(Path(data, "text"), "*.jsonl.gz")]


def corpus(data: Path | str, name: str) -> Corpus:
    """DATA/text/NAME.jsonl.gz, whose records have a `text` and a `label`."""
    with gzip.open(Path(data, "text", f"{name}.jsonl.gz"), "rt", encoding="utf-8") as lines:
        records = [json.loads(line) for line in lines]
    labels = np.unique([record["label"] for record in records], return_inverse=True)[1]
    return Corpus(name, [record["text"] for record in records], labels)


def _files(folder: Path, pattern: str) -> list[Path]:
    if not (found := sorted(folder.glob(pattern))):
        raise FileNotFoundError(f"{folder} holds no {pattern}")
    return found


def blobs(n: int, d: int, count: int = 20, *, seed: int = 0, xp: Any = np) -> tuple[Any, Any]:
    """(float32 rows, labels): unit Gaussians around centres in [-10, 10]^d, made by NumPy or CuPy."""
    random = xp.random.default_rng(seed)
    centres = 20 * random.random((count, d), dtype=np.float32) - 10
    labels = random.integers(0, count, n)
    rows = random.standard_normal((n, d), dtype=np.float32)
    rows += centres[labels]
    return rows, labels


def unequal_blobs(n: int, d: int, count: int = 3000, *, seed: int = 0, xp: Any = np) -> tuple[Any, Any]:
    """As `blobs`, with the largest about 2 sqrt(count) times the size of the smallest."""
    random = xp.random.default_rng(seed)
    centres = 20 * random.random((count, d), dtype=np.float32) - 10
    labels = (count * random.random(n) ** 2).astype(np.int64)
    return random.standard_normal((n, d), dtype=np.float32) + centres[labels], labels


def embeddings(n: int, d: int, *, seed: int = 0, xp: Any = np) -> tuple[Any, Any]:
    """(float32 unit rows, fields): stand-ins for sentence embeddings, made by NumPy or CuPy.

    A row is the sum of vectors for its field, topic and story, of very unequal popularity, and noise of its own size.
    A story leans towards a second topic, so that topics touch.
    The spectrum and the weights follow all-MiniLM-L6-v2's embeddings of short English texts.
    """
    random, host = xp.random.default_rng(seed), np.random.default_rng(seed)
    rank = np.arange(d) / d
    spectrum = np.sqrt((1 - rank) / (rank + 0.2))
    turn = np.linalg.qr(host.standard_normal((d, d)))[0] * (spectrum / np.linalg.norm(spectrum))[:, None]
    turn, fields, topics = xp.asarray(turn, np.float32), 20, 20 * max(1, round(n**0.5 / 10))
    centres = 0.7 * random.standard_normal((topics, d), dtype=np.float32)
    centres += 0.5 * random.standard_normal((fields, d), dtype=np.float32)[xp.arange(topics) % fields]
    centres += 0.15 * random.standard_normal(d, dtype=np.float32)
    rows, labels = xp.empty((n, d), np.float32), xp.empty(n, np.int64)
    for first in range(0, n, _ROWS_AT_ONCE):
        size = min(_ROWS_AT_ONCE, n - first)
        topic = (topics * random.random(size // 4 + 1) ** 2).astype(np.int64)
        angle = np.pi / 4 * random.random((len(topic), 1), dtype=np.float32)
        second = (topics * random.random(len(topic)) ** 2).astype(np.int64)
        stories = xp.cos(angle) * centres[topic] + xp.sin(angle) * centres[second]
        stories += 0.55 * random.standard_normal((len(topic), d), dtype=np.float32)
        story = (len(topic) * random.random(size) ** 2).astype(np.int64)
        noise = 0.1 + 0.9 * random.random((size, 1), dtype=np.float32)
        block = (stories[story] + noise * random.standard_normal((size, d), dtype=np.float32)) @ turn
        rows[first : first + size] = block / xp.sqrt((block * block).sum(axis=1, keepdims=True))
        labels[first : first + size] = topic[story] % fields
    return rows, labels


def stored_rows(path: Path) -> np.ndarray:
    """The matrix in a .npy file, or under the name X in a .npz file."""
    stored = np.load(path, mmap_mode="r")
    return stored if isinstance(stored, np.ndarray) else stored["X"]


def matrix(kind: str, n: int, d: int, *, seed: int = 0, xp: Any = np) -> Any:
    """(n, d) float32 rows of one of the `KINDS`."""
    random = xp.random.default_rng(seed)
    if kind == "blobs":
        return blobs(n, d, seed=seed, xp=xp)[0]
    if kind == "uniform":
        return random.random((n, d), dtype=np.float32)
    if kind == "heavy-tailed":
        return xp.exp(2 * random.standard_normal((n, d), dtype=np.float32))
    if kind == "duplicates":  # a tenth as many distinct rows, of which a few take most of the copies
        distinct = blobs(max(n // 10, 1), d, seed=seed + 1, xp=xp)[0]
        return distinct[(len(distinct) * random.random(n) ** 4).astype(np.int64)]
    raise ValueError(f"kind must be one of {KINDS}, not {kind!r}")
