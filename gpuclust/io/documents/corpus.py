"""Folders and tables as a stream of documents."""

import codecs
import os
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from charset_normalizer.utils import any_specified_encoding

from gpuclust.backends.memory import format_size
from gpuclust.core.wording import format_names
from gpuclust.errors import InputError
from gpuclust.io.database import Database
from gpuclust.io.documents.main_text import Text, html_text, markdown_text, plain_text
from gpuclust.io.files import encoding_of, label_of, nearly_fits, open_unpacked, plain_file, starts_with, utf8_file
from gpuclust.io.records import BINARY_TABLES, json_object
from gpuclust.io.sheets.sheet import find_column, name_key, open_sheet

MAX_DOCUMENT_BYTES = 16_000_000

_READERS: dict[str, Callable[[str], Text]] = {
    **dict.fromkeys([".html", ".htm", ".xhtml", ".shtml", ".php", ".asp", ".aspx", ".jsp"], html_text),
    **dict.fromkeys([".md", ".markdown", ".mdx"], markdown_text),
    **dict.fromkeys([".txt", ".text", ".rst", ""], plain_text),
}
_OTHER_DOCUMENTS = (".pdf", ".doc", ".docx", ".odt", ".rtf", ".epub", ".mht", ".mhtml")
_TABLES = (".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".xlsx")
_USUAL_NAMES = {
    "text": "text content body fulltext document article abstract review reviewtext 正文 内容 文本",
    "id": "id docid documentid articleid uuid url filename path 编号",
    "title": "title headline subject 标题",
}
_SAMPLE_ROWS = 1000
_JSON_DEPTH = 4
_LABEL_LETTERS = 12
_AS_BROWSERS_READ = {
    "latin_1": "cp1252",
    "gb2312": "gb18030",
    "gbk": "gb18030",
    "shift_jis": "cp932",
    "euc_kr": "cp949",
    "utf_16": "utf_8",
}


@dataclass(frozen=True)
class Document:
    id: str | None  # None: number it
    text: Text
    problem: str | None = None  # why it cannot be read


@dataclass
class Corpus:
    text_column: str | None
    id_column: str | None
    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # files that are no documents, by suffix

    def read(self, database: Database, paths: list[Path]) -> Iterator[Document]:
        for path in paths:
            if path.is_dir():
                yield from self._folder(database, path, path if len(paths) == 1 else None)
            elif _suffix(path) in _OTHER_DOCUMENTS or (
                _suffix(path) and _suffix(path) in _READERS and not self.text_column
            ):
                if not path.exists():
                    raise InputError(f"cannot read {path}: No such file or directory")
                yield _file_document(path, path)
            else:
                yield from self._table(database, path)

    def _folder(self, database: Database, folder: Path, root: Path | None) -> Iterator[Document]:
        """Its documents, or else its tables: a data set in parts comes with a README."""
        files = list(_walk(folder))
        documents = [file for file in files if _suffix(file) in _READERS or _suffix(file) in _OTHER_DOCUMENTS]
        tables = [file for file in files if _suffix(file) in _TABLES]
        use_tables = tables and (self.text_column or len(tables) >= len(documents))
        if not documents and not tables:
            raise InputError(f"the folder {folder} has no HTML, text, Markdown, JSON Lines, CSV or Parquet files")
        self.skipped.update(
            _suffix(file) or "no suffix" for file in set(files) - set(tables if use_tables else documents)
        )
        if use_tables:
            for table in tables:
                yield from self._table(database, table)
        else:
            yield from (_file_document(file, file.relative_to(root) if root else file) for file in documents)

    def _table(self, database: Database, path: Path) -> Iterator[Document]:
        label = label_of(path)
        path = plain_file(path, database.scratch())
        if not starts_with(path, BINARY_TABLES):
            path, encoding = utf8_file(path, database.scratch(), label, "replace")
            if encoding != "utf_8":
                self.notes.append(f"{label}: read as {encoding} text.")
            sample = [record for _, record in islice(_records(path), _SAMPLE_ROWS)]
            if 2 * sum(map(bool, sample)) > len(sample) and not starts_with(path, b"["):
                yield from self._json_lines(path, [record for record in sample if record], label)
                return
        sheet = open_sheet(database, path, label=label, header=True if self.text_column else None)
        self.notes += [re.sub(r"; --header .*", ".", note) for note in sheet.notes]  # an option of tables alone
        head = database.connection.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {sheet.sql} LIMIT {_SAMPLE_ROWS}")
        columns = self._choose(
            sheet.names, [dict(zip(sheet.names, row, strict=True)) for row in head.fetchall()], label
        )
        cells = ", ".join("NULL" if name is None else f"{sheet.column(name)}::VARCHAR" for name in columns)
        for batch in database.batches(f"SELECT {cells} FROM {sheet.sql}", 2048):
            yield from map(_row_document, *(column.to_pylist() for column in batch.columns))

    def _json_lines(self, path: Path, sample: list[dict[str, Any]], label: str) -> Iterator[Document]:
        """Line by line, so that a broken one costs only itself."""
        columns = self._choose(list({name: None for record in sample for name in record}), sample, label)
        for number, record in _records(path):
            if record is None:
                yield Document(f"{label}:{number}", Text(""), "not a JSON object")
            else:
                yield _row_document(*(_cell(record.get(name)) if name else None for name in columns))

    def _choose(self, names: list[str], sample: list[dict[str, Any]], label: str) -> list[str | None]:
        """The text, id and title columns. Unless a usual name has prose, the text is where most letters are."""
        keys = {name_key(name): name for name in reversed(names)}
        chosen = {
            role: next((keys[key] for key in usual.split() if key in keys), None)
            for role, usual in _USUAL_NAMES.items()
        }
        for role, name in (("text", self.text_column), ("id", self.id_column)):
            if name is not None:
                chosen[role] = names[find_column(name, names, label)]
        letters = {
            name: sum(sum(map(str.isalpha, (_cell(row.get(name)) or "")[:1000])) for row in sample)
            for name in names
            if name != chosen["id"]
        }
        usual = letters.get(chosen["text"] or "", 0)
        is_label = usual < _LABEL_LETTERS * len(sample) and 5 * usual < max(letters.values(), default=0)
        if chosen["text"] is None or (is_label and name_key(chosen["text"]) != "text" and not self.text_column):
            if not any(letters.values()):
                raise InputError(
                    f"{label} has no text column among {format_names(names)}; "
                    "for ready-made vectors, use gpuclust table --method ants"
                )
            chosen["text"] = max(letters, key=letters.__getitem__)
            self.notes.append(f"{label}: took the text from {chosen['text']!r}; --text-column names another column.")
        return list(chosen.values())


def decode(data: bytes) -> str:
    """The text of a document, in the encoding that it declares or appears to have."""
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return data.decode("utf_16", "replace")
    if b"\0" in data[:4096]:
        raise InputError("binary data")
    declared = any_specified_encoding(data) or "utf_8"
    for encoding in ("utf_8", _AS_BROWSERS_READ.get(declared, declared)):
        if nearly_fits(data, encoding):
            return data.decode(encoding, "replace").lstrip("\ufeff")
    # Markup and scripts would drown the words.
    telling = b"\n".join(islice((run for run in re.split(rb"[<>\n]", data) if not run.isascii()), 500))
    try:
        encoding = encoding_of(telling, "the file")
    except InputError:  # it may end in half a character
        encoding = encoding_of(telling[:-1], "the file")
    return data.decode(encoding, "replace")


def _suffix(path: Path) -> str:
    """Without .gz, or the query of a saved address. Numbers, as in mail folders, are no suffix."""
    name = Path(path.name.lower().partition("?")[0].removesuffix(".gz"))
    return "" if name.suffix[1:].isdigit() else name.suffix


def _walk(folder: Path) -> Iterator[Path]:
    """Files in the order of their names. Links to folders are not followed."""

    def refuse(error: OSError) -> None:
        raise InputError(f"cannot read {error.filename}: {error.strerror}")

    for parent, folders, files in os.walk(folder, onerror=refuse):
        # A browser saves a page's frames and pictures in NAME_files.
        attachments = {f"{Path(name).stem}_files" for name in files if _READERS.get(_suffix(Path(name))) is html_text}
        folders[:] = sorted(
            name
            for name in folders
            if not name.startswith((".", "__MACOSX")) and name not in attachments and not _is_result(Path(parent, name))
        )
        yield from (Path(parent, name) for name in sorted(files) if not name.startswith("."))


def _is_result(folder: Path) -> bool:
    return all(os.path.exists(folder / name) for name in ("summary.json", "labels.csv"))


def _file_document(path: Path, name: Path) -> Document:
    identity = os.fsencode(name.as_posix()).decode(errors="backslashreplace")
    try:
        if _suffix(path) not in _READERS:
            raise InputError("not HTML, text or Markdown")
        if not path.is_file():
            raise InputError("not a regular file")
        with open_unpacked(path) as file:
            data = file.read(MAX_DOCUMENT_BYTES + 1)
        if len(data) > MAX_DOCUMENT_BYTES:
            raise InputError(f"larger than {format_size(MAX_DOCUMENT_BYTES)}")
        return Document(identity, _READERS[_suffix(path)](decode(data)))
    except (InputError, OSError, EOFError, zlib.error) as error:
        return Document(identity, Text(""), getattr(error, "strerror", None) or str(error))


def _row_document(text: str | None, identity: str | None, title: str | None) -> Document:
    try:
        if len(text or "") > MAX_DOCUMENT_BYTES:
            raise InputError(f"larger than {format_size(MAX_DOCUMENT_BYTES)}")
        found = plain_text(text or "")
    except InputError as error:
        return Document(identity, Text(""), str(error))
    return Document(identity, Text(found.body, title or found.title))


def _records(path: Path) -> Iterator[tuple[int, dict[str, Any] | None]]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if line.strip() and not line.startswith(("#", "//", "```")):
                record = json_object(line)
                yield number, record and _flat(record)


def _flat(record: dict[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested keys as `page.text`."""
    cells: dict[str, Any] = {}
    for key, value in record.items():
        nested = isinstance(value, dict) and prefix.count(".") < _JSON_DEPTH
        cells |= _flat(value, f"{prefix}{key}.") if nested else {prefix + key: value}
    return cells


def _cell(value: Any) -> str | None:
    """A list is paragraphs or sentences."""
    if isinstance(value, list):
        return "\n".join(item for item in value if isinstance(item, str))
    return None if value is None or isinstance(value, dict) else str(value)
