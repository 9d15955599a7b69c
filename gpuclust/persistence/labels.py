"""labels.csv: a line for each item, in input order."""

import math
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from gpuclust import progress
from gpuclust.io.dataset import Dataset

_BATCH = 1 << 16
_DECIMALS = 4
_NEEDS_QUOTES = re.compile(r'[",;\t\r\n]')  # spreadsheets in many countries split at ";"
_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r]")
_PLAIN_NUMBER = re.compile(r"[+-]\d*(?:\.\d+)?")
_SUSPECT_START = re.compile(r"\0[\s=+\-@＝＋－＠]")


def all_labels(usable: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The labels of the usable items, spread over all items with -1 for the others."""
    spread = np.full(usable.size, -1, np.int32)
    spread[usable] = labels
    return spread


def write_labels(path: Path, dataset: Dataset, labels: np.ndarray, extras: Mapping[str, np.ndarray]) -> None:
    """`labels` and each extra column have a value for each usable item. The others' extras stay empty."""
    count, done = dataset.usable.size, 0
    with (
        path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file,
        progress.task("Writing labels", count) as advance,
    ):
        file.write(",".join(["id", "cluster", *extras]) + "\n")
        for start in range(0, count, _BATCH):
            usable = dataset.usable[start : start + _BATCH]
            rows = slice(done, done := done + int(usable.sum()))
            columns = [
                _id_cells(dataset.ids[start : start + usable.size]),
                _number_cells(labels[rows], usable, "-1"),
                *(_number_cells(_rounded(values[rows]), usable, "") for values in extras.values()),
            ]
            file.write("\n".join(map(",".join, zip(*columns, strict=True))) + "\n")
            advance(usable.size)


def _rounded(values: np.ndarray) -> np.ndarray:
    return values.astype(np.float64).round(_DECIMALS)


def _number_cells(values: np.ndarray, usable: np.ndarray, blank: str) -> list[str]:
    # Spelling a number is the slow part, and these columns hold few different ones.
    distinct, which = np.unique(values, return_inverse=True)
    slots = np.full(usable.size, -1)
    slots[usable] = which
    return np.array(
        [*(blank if math.isnan(value) else str(value) for value in distinct.tolist()), blank], dtype=object
    )[slots].tolist()


def _id_cells(ids: Sequence[str]) -> Sequence[str]:
    joined = "\0" + "\0".join(ids)
    return list(map(_id_cell, ids)) if _NEEDS_QUOTES.search(joined) or _SUSPECT_START.search(joined) else ids


def _id_cell(text: str) -> str:
    if _FORMULA.match(text) and not _PLAIN_NUMBER.fullmatch(text):
        text = "'" + text  # a spreadsheet would run it
    return '"' + text.replace('"', '""') + '"' if _NEEDS_QUOTES.search(text) else text
