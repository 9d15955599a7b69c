"""Data for the benchmarks: generated matrices, and labelled sets read from a `--data` folder."""

import gzip
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

KINDS = ("blobs", "uniform", "heavy-tailed", "duplicates")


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
