"""Users' files as plain bytes on disk, and bytes as text."""

import codecs
import gzip
import os
import re
import shutil
import sys
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from chardetng_py import EncodingDetector

from gpuclust.backends.memory import format_size
from gpuclust.errors import InputError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

STANDARD_INPUT = "-"
MAX_LINE_BYTES = 16_000_000
# Under these names browsers, and so the detector, mean wider encodings than Python does.
_AS_BROWSERS_READ = {
    "ascii": "cp1252",
    "iso8859_1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "big5": "big5hkscs",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
}
# A £ or ¥ that touches no letter tells nothing of a language, but the detector takes it for a Polish or Slovak word.
_PRICE_SIGN = re.compile(rb"(?<![A-Za-z\x80-\xff])[\xa3\xa5](?![@-\xff])")
_GZIP = b"\x1f\x8b"
_BLOCK_BYTES = 1 << 22
_SAMPLE_LINES = 500


def path_list(paths: Paths) -> list[Path]:
    listed = [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths]
    if not listed:
        raise InputError("no input file was given")
    return listed


def label_of(path: Path) -> str:
    """What messages call the file."""
    return "standard input" if str(path) == STANDARD_INPUT else str(path)


def starts_with(path: Path, magic: bytes | tuple[bytes, ...]) -> bool:
    with path.open("rb") as file:
        return file.read(8).startswith(magic)


def open_unpacked(path: Path) -> BinaryIO:
    return gzip.open(path) if starts_with(path, _GZIP) else path.open("rb")  # type: ignore[return-value]


@contextmanager
def read_errors(label: str) -> Iterator[None]:
    try:
        yield
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise InputError(f"{label}: the gzip data is cut off or damaged ({error})") from error
    except OSError as error:
        raise InputError(f"cannot read {label}: {error.strerror or error}") from error


def plain_file(path: Path, scratch: Path) -> Path:
    """A regular, uncompressed file with the content of `path`: itself, or a copy named after `scratch`."""
    with read_errors(label_of(path)):
        if str(path) == STANDARD_INPUT:
            path = _copy(sys.stdin.buffer, scratch.with_suffix(".piped"))
        elif not path.is_file():
            with path.open("rb") as pipe:
                path = _copy(pipe, scratch.with_suffix(".piped"))
        if starts_with(path, _GZIP):
            with gzip.open(path) as packed:
                path = _copy(packed, scratch.with_suffix(".unpacked"))  # type: ignore[arg-type]
    return path


def _copy(source: BinaryIO, target: Path) -> Path:
    with target.open("wb") as file:
        shutil.copyfileobj(source, file, _BLOCK_BYTES)
    return target


def nearly_fits(data: bytes, encoding: str) -> bool:
    """Sites cut teasers, and crawlers cut files, inside a character."""
    text = data.decode(encoding, "replace")
    damaged = text.count("\ufffd") - data.count("\ufffd".encode())
    return 5 * damaged <= len(text) - len(text.encode("ascii", "ignore"))


def encoding_of(data: bytes, declared: str | None = None) -> str:
    """The codec of `data`: by its byte-order mark, else UTF-8 or the `declared` one if it nearly fits, else a guess."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf_16"
    if data.startswith(codecs.BOM_UTF8) or nearly_fits(data, "utf_8"):
        return "utf_8"
    with suppress(LookupError, ValueError):  # a page may declare anything
        if declared and nearly_fits(data, codec := _codec(declared)) and not codec.startswith("utf"):
            return codec
    detector = EncodingDetector()
    detector.feed(_PRICE_SIGN.sub(b"$", data), last=False)  # the data may end inside a character
    return _codec(detector.guess(tld=None, allow_utf8=False))


def _codec(name: str) -> str:
    name = codecs.lookup(name).name.replace("-", "_")
    return _AS_BROWSERS_READ.get(name, name)


def utf8_file(path: Path, scratch: Path, label: str, errors: str = "strict") -> tuple[Path, str]:
    """The text file `path` in UTF-8 (itself, or a copy named after `scratch`), and the encoding that it had."""
    sample = _telling_bytes(path, label)
    if not sample:
        return path, "utf_8"
    encoding = encoding_of(sample)
    decoder = codecs.getincrementaldecoder(encoding)(errors)
    target = path if encoding == "utf_8" else scratch.with_suffix(".utf8")
    line = 1
    with open(os.devnull if target is path else target, "wb") as file:
        try:
            for block in _blocks(path, label):
                text = decoder.decode(block)
                line += text.count("\n")
                file.write(text.encode())
            decoder.decode(b"", final=True)
        except UnicodeDecodeError as error:
            line += error.object.count(b"\n", 0, error.start)
            raise InputError(f"{label}, line {line}: not {encoding} like the rest; save it as UTF-8") from error
    return target, encoding


def _telling_bytes(path: Path, label: str) -> bytes:
    """The first lines that are not ASCII: in a table of numbers, the others would drown them."""
    for block in _blocks(path, label):
        if block.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            return block[:4]
        if block.count(b"\0", 0, 256) > 4:
            raise InputError(f"{label} holds binary or compressed data, or UTF-16 without a byte-order mark")
        if not block.isascii():
            return b"\n".join([line for line in block.splitlines() if not line.isascii()][:_SAMPLE_LINES])
    return b""


def _blocks(path: Path, label: str) -> Iterator[bytes]:
    """The file in pieces that end at the end of a line."""
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            rest = file.readline(MAX_LINE_BYTES)
            if len(rest) == MAX_LINE_BYTES and b"\r" not in rest:
                raise InputError(f"{label} has a line longer than the limit of {format_size(MAX_LINE_BYTES)}")
            yield block + rest
