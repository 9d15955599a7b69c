"""Folders and tables as a stream of documents."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from gpuclust.core.wording import format_names
from gpuclust.errors import InputError, option
from gpuclust.io.database import Database
from gpuclust.io.documents.folders import (
    BINARY_DOCUMENTS,
    DOCUMENTS,
    Document,
    file_document,
    printable_name,
    row_document,
    suffix_of,
    walk,
)
from gpuclust.io.documents.main_text import Text
from gpuclust.io.files import label_of, plain_file, starts_with, utf8_file
from gpuclust.io.records import BINARY_TABLES, REMARKS, flatten, json_object
from gpuclust.io.sheets.sheet import open_sheet
from gpuclust.preprocessing.names import find_column, name_key

_TABLES = (".jsonl", ".ndjson", ".csv", ".tsv", ".parquet", ".xlsx")
_USUAL_NAMES = {
    "text": "text content body fulltext document article abstract review reviewtext 正文 内容 文本",
    "id": "id docid documentid articleid uuid url filename path 编号",
    "title": "title headline subject 标题",
}
_SAMPLE_ROWS = 1000
_LABEL_LETTERS = 12


@dataclass
class Corpus:
    text_column: str | None
    id_column: str | None
    lines: bool = False  # each line of a file is a document
    notes: list[str] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)  # files that are no documents, by suffix

    def read(self, database: Database, paths: list[Path]) -> Iterator[Document]:
        for path in paths:
            suffix = suffix_of(path)
            if path.is_dir():
                yield from self._folder(database, path, path if len(paths) == 1 else None)
            elif self.lines:
                yield from self._lines(database, path, path if len(paths) > 1 else None)
            elif suffix in BINARY_DOCUMENTS or (suffix and suffix in DOCUMENTS and not self.text_column):
                if not path.exists():
                    raise InputError(f"cannot read {path}: No such file or directory")
                yield file_document(path, path)
            else:
                yield from self._table(database, path)

    def _folder(self, database: Database, folder: Path, root: Path | None) -> Iterator[Document]:
        """Its documents, or else its tables: a data set in parts comes with a README."""
        files = list(walk(folder))
        documents = [file for file in files if suffix_of(file) in DOCUMENTS]
        tables = [file for file in files if suffix_of(file) in _TABLES]
        use_tables = tables and (self.text_column or len(tables) >= len(documents)) and not (self.lines and documents)
        if not documents and not tables:
            raise InputError(
                f"the folder {folder} has no HTML, text, Markdown, Word, PDF, JSON Lines, CSV or Parquet files"
            )
        self.skipped.update(
            suffix_of(file) or "no suffix" for file in set(files) - set(tables if use_tables else documents)
        )
        for file in tables if use_tables else documents:
            name = file.relative_to(root) if root else file
            if self.lines:
                yield from self._lines(database, file, name)
            elif use_tables:
                yield from self._table(database, file)
            else:
                yield file_document(file, name)

    def _lines(self, database: Database, path: Path, name: Path | None) -> Iterator[Document]:
        """Each line that is not blank, under its number. Those of a Word or PDF file are lines of its text."""
        prefix = f"{printable_name(name)}:" if name else ""
        if suffix_of(path) in BINARY_DOCUMENTS:
            whole = file_document(path, name or path)
            yield from [whole] if whole.problem else _numbered(whole.text.body.strip().split("\n"), prefix)
            return
        path = self._as_utf8(database, plain_file(path, database.scratch()), label_of(path))
        with path.open(encoding="utf-8-sig", errors="replace") as file:
            yield from _numbered(file, prefix)

    def _as_utf8(self, database: Database, path: Path, label: str) -> Path:
        path, encoding = utf8_file(path, database.scratch(), label, "replace")
        if encoding != "utf_8":
            self.notes.append(f"{label}: read as {encoding} text.")
        return path

    def _table(self, database: Database, path: Path) -> Iterator[Document]:
        label = label_of(path)
        path = plain_file(path, database.scratch())
        if not starts_with(path, BINARY_TABLES):
            path = self._as_utf8(database, path, label)
            sample = [record for _, record in islice(_records(path), _SAMPLE_ROWS)]
            if 2 * sum(map(bool, sample)) > len(sample) and not starts_with(path, b"["):
                yield from self._json_lines(path, [record for record in sample if record], label)
                return
        sheet = open_sheet(database, path, label=label, header=True if self.text_column else None)
        self.notes += sheet.notes
        head = database.connection.execute(f"SELECT COLUMNS(*)::VARCHAR FROM {sheet.sql} LIMIT {_SAMPLE_ROWS}")
        columns = self._choose(
            sheet.names, [dict(zip(sheet.names, row, strict=True)) for row in head.fetchall()], label
        )
        cells = ", ".join("NULL" if name is None else f"{sheet.column(name)}::VARCHAR" for name in columns)
        for batch in database.batches(f"SELECT {cells} FROM {sheet.sql}", 2048):
            yield from map(row_document, *(column.to_pylist() for column in batch.columns))

    def _json_lines(self, path: Path, sample: list[dict[str, Any]], label: str) -> Iterator[Document]:
        """Line by line, so that a broken one costs only itself."""
        columns = self._choose(list({name: None for record in sample for name in record}), sample, label)
        for number, record in _records(path):
            if record is None:
                yield Document(f"{label}:{number}", Text(""), "not a JSON object")
            else:
                yield row_document(*(_cell(record.get(name)) if name else None for name in columns))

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
                    "for ready-made vectors, use `gpuclust table`"
                )
            chosen["text"] = max(letters, key=letters.__getitem__)
            self.notes.append(f"{label}: took the text from {chosen['text']!r}; {option('text_column')} names another.")
        return list(chosen.values())


def _numbered(lines: Iterable[str], prefix: str) -> Iterator[Document]:
    return (row_document(line, f"{prefix}{number}") for number, line in enumerate(lines, 1) if line.strip())


def _records(path: Path) -> Iterator[tuple[int, dict[str, Any] | None]]:
    with path.open(encoding="utf-8-sig", errors="replace") as file:
        for number, line in enumerate(file, 1):
            if line.strip() and not line.startswith(REMARKS):
                record = json_object(line)
                yield number, record and {".".join(keys): value for keys, value in flatten(record).items()}


def _cell(value: Any) -> str | None:
    """A list is paragraphs or sentences."""
    if isinstance(value, list):
        return "\n".join(item for item in value if isinstance(item, str))
    return None if value is None or isinstance(value, dict) else str(value)
