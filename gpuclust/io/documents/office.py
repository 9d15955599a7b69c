"""The text of Word and PDF files, through the libraries of the extra `office`."""

import io
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager

from gpuclust.backends.memory import format_size
from gpuclust.errors import InputError
from gpuclust.io.documents.main_text import Text

MAX_OFFICE_BYTES = 256_000_000  # packed or not; pictures take most of it


def word_text(data: bytes) -> Text:
    """Paragraphs, tables and text boxes, with tracked changes accepted; no headers or footers."""
    with _reading("Word"):
        import docx
        from docx.oxml.ns import qn

        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(data)).infolist()) > MAX_OFFICE_BYTES:
            raise InputError(f"unpacks to more than {format_size(MAX_OFFICE_BYTES)}")
        gaps = {qn("w:p"): "\n", qn("w:br"): "\n", qn("w:tab"): " ", qn("w:noBreakHyphen"): "-"}
        pieces = docx.Document(io.BytesIO(data)).element.body.iter(qn("w:t"), *gaps)
        return Text("".join(gaps.get(piece.tag) or piece.text or "" for piece in pieces))


def pdf_text(data: bytes) -> Text:
    with _reading("PDF"):
        import pypdfium2

        with pypdfium2.PdfDocument(data) as pdf:
            text = "\n".join(page.get_textpage().get_text_range() for page in pdf)
    if not text.strip():
        raise InputError("no text layer, as in a scan")
    return Text(text.replace("\ufffe", "").replace("\x02", ""))  # PDFium's marks of a hyphen at the end of a line


@contextmanager
def _reading(kind: str) -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except ImportError as error:
        raise InputError(f"{kind} files need an extra: pip install 'gpuclust[office]'") from error
    except Exception as error:  # a damaged file can fail anywhere in its library
        raise InputError(f"damaged, locked by a password, or no {kind} file") from error
