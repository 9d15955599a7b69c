"""A UTF-8 file, gzipped or not, as blocks of numbered lines, without a Python string for each."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pyarrow as pa

from gpuclust.backends.memory import format_size
from gpuclust.errors import InputError
from gpuclust.io.files import MAX_LINE_BYTES, open_unpacked, read_errors

_PIECE_BYTES = 1 << 21  # what one of DuckDB's threads takes at a time
_BLOCK_PIECES = 16


def line_blocks(path: Path, label: str) -> Iterator[pa.Table]:
    """Tables of `number` and `line`, which ends in a line feed."""
    return one_ahead(_read_blocks(path, label))


def one_ahead(blocks: Iterator[pa.Table]) -> Iterator[pa.Table]:
    """The same blocks. The next one is made on another thread while the caller works."""
    with ThreadPoolExecutor(1) as maker:
        coming = maker.submit(next, blocks, None)
        while (block := coming.result()) is not None:
            coming = maker.submit(next, blocks, None)
            yield block


def _read_blocks(path: Path, label: str) -> Iterator[pa.Table]:
    pieces: list[pa.RecordBatch] = []
    number = 1
    with read_errors(label), open_unpacked(path) as file:
        while data := file.read(_PIECE_BYTES):
            rest = file.readline(MAX_LINE_BYTES)
            begun = len(data) - data.rfind(b"\n")
            if begun + len(rest) > MAX_LINE_BYTES and rest.strip(b"\0"):
                raise InputError(f"{label} has a line longer than the limit of {format_size(MAX_LINE_BYTES)}")
            lines = _split(_cleaned(data + rest))
            pieces.append(pa.record_batch({"number": np.arange(number, number + len(lines)), "line": lines}))
            number += len(lines)
            if len(pieces) == _BLOCK_PIECES:
                yield pa.Table.from_batches(pieces)
                pieces = []
    if pieces:
        yield pa.Table.from_batches(pieces)


def _cleaned(data: bytes) -> bytes:
    """A log holds whatever bytes its clients sent. Rotation leaves runs of NUL, and joining leaves byte-order marks."""
    if not data.isascii():
        data = data.decode(errors="backslashreplace").replace("\ufeff", "").encode()
    if b"\r" in data:
        data = data.replace(b"\r\n", b"\n").replace(b"\r", b"\n")
    if b"\0" in data:
        data = data.translate(None, b"\0")
    return data if data.endswith(b"\n") else data + b"\n"


def _split(data: bytes) -> pa.Array:
    ends = np.flatnonzero(np.frombuffer(data, np.uint8) == ord("\n"))
    offsets = np.concatenate([[0], ends + 1], dtype=np.int32)
    return pa.StringArray.from_buffers(len(ends), pa.py_buffer(offsets), pa.py_buffer(data))
