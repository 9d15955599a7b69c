"""Files that are one document each, and the folders that hold them."""

import codecs
import os
import re
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from gpuclust.backends.memory import format_size
from gpuclust.errors import InputError
from gpuclust.io.documents.main_text import Text, html_text, markdown_text, plain_text
from gpuclust.io.documents.office import MAX_OFFICE_BYTES, pdf_text, word_text
from gpuclust.io.files import encoding_of, open_unpacked

MAX_DOCUMENT_BYTES = 16_000_000

_PAGES = (".html", ".htm", ".xhtml", ".shtml", ".php", ".asp", ".aspx", ".jsp")
_TEXT_READERS: dict[str, Callable[[str], Text]] = {
    **dict.fromkeys(_PAGES, html_text),
    **dict.fromkeys([".md", ".markdown", ".mdx"], markdown_text),
    **dict.fromkeys([".txt", ".text", ".rst", ""], plain_text),
}
_OFFICE_READERS = {".docx": word_text, ".pdf": pdf_text}
BINARY_DOCUMENTS = (*_OFFICE_READERS, ".doc", ".odt", ".rtf", ".epub", ".mht", ".mhtml")
DOCUMENTS = (*_TEXT_READERS, *BINARY_DOCUMENTS)
_DECLARED = re.compile(rb"""(?i)(?:charset|encoding)\s*=\s*["']?([\w-]{1,40})""")


@dataclass(frozen=True)
class Document:
    id: str | None  # None: number it
    text: Text
    problem: str | None = None  # why it cannot be read


def decode(data: bytes) -> str:
    """The text of a document, in the encoding that it declares or appears to have."""
    if b"\0" in data[:4096] and not data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise InputError("binary data")
    declared = _DECLARED.search(data, 0, 8192)
    return data.decode(encoding_of(data, declared=declared[1].decode() if declared else None), "replace").lstrip(
        "\ufeff"
    )


def suffix_of(path: Path) -> str:
    """Without .gz, or the query of a saved address. Numbers, as in mail folders, are no suffix."""
    name = Path(path.name.lower().partition("?")[0].removesuffix(".gz"))
    return "" if name.suffix[1:].isdigit() else name.suffix


def walk(folder: Path) -> Iterator[Path]:
    """Files in the order of their names. Links to folders are not followed. ~$ starts Word's lock files."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        # A browser saves a page's frames and pictures in NAME_files.
        attachments = {f"{Path(name).stem}_files" for name in files if suffix_of(Path(name)) in _PAGES}
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX")) and name not in attachments and not _is_result(Path(parent, name))
        )
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith((".", "~$")))


def _is_result(folder: Path) -> bool:
    return all(os.path.exists(folder / name) for name in ("summary.json", "labels.csv"))


def file_document(path: Path, name: Path) -> Document:
    identity, suffix = printable_name(name), suffix_of(path)
    try:
        if suffix not in _TEXT_READERS and suffix not in _OFFICE_READERS:
            raise InputError("not HTML, text, Markdown, .docx or PDF")
        if not path.is_file():
            raise InputError("not a regular file")
        limit = MAX_OFFICE_BYTES if suffix in _OFFICE_READERS else MAX_DOCUMENT_BYTES
        with open_unpacked(path) as file:
            data = file.read(limit + 1)
        if len(data) > limit:
            raise InputError(f"larger than {format_size(limit)}")
        text = _OFFICE_READERS[suffix](data) if suffix in _OFFICE_READERS else _TEXT_READERS[suffix](decode(data))
        return Document(identity, text)
    except (InputError, OSError, EOFError, zlib.error) as error:
        return Document(identity, Text(""), getattr(error, "strerror", None) or str(error))


def row_document(text: str | None, identity: str | None, title: str | None = None) -> Document:
    try:
        if len(text or "") > MAX_DOCUMENT_BYTES:
            raise InputError(f"larger than {format_size(MAX_DOCUMENT_BYTES)}")
        found = plain_text(text or "")
    except InputError as error:
        return Document(identity, Text(""), str(error))
    return Document(identity, Text(found.body, title or found.title))


def printable_name(path: Path) -> str:
    return os.fsencode(path.as_posix()).decode(errors="backslashreplace")
