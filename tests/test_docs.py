"""The examples in the README and the docs run, and their links lead somewhere."""

import re
import runpy
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]}
EXAMPLE = re.compile(r"^```python\n(.*?)^```$", re.MULTILINE | re.DOTALL)


def name_of(path):
    return str(path.relative_to(ROOT))


@pytest.mark.parametrize("page", [path for path, text in PAGES.items() if EXAMPLE.search(text)], ids=name_of)
def test_examples_run(page, tmp_path, monkeypatch):
    """The blocks of a page share one namespace and one folder."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "Agg")
    (tmp_path / "out").mkdir()  # as `make demo` leaves it
    runpy.run_path(str(ROOT / "examples/customers.py"))["main"]("out/customers.csv")
    namespace = {"__name__": "__main__"}
    for example in EXAMPLE.finditer(PAGES[page]):
        lines_above = "\n" * PAGES[page].count("\n", 0, example.start(1))  # so tracebacks name the page's lines
        exec(compile(lines_above + example[1], str(page), "exec"), namespace)


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links_lead_to_files(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", PAGES[page])
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", prose)
    assert [target for target in targets if not (page.parent / target).exists()] == []
