"""What the commands print. Results go to standard output; warnings and progress go to standard error."""

from __future__ import annotations

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gpuclust import progress
from gpuclust.cli.options import in_flags
from gpuclust.report.words import counted, percent, printable, shortened

if TYPE_CHECKING:
    from gpuclust.report.explanation import Report

_MOST_ROWS = 25
_WIDTH_IN_A_PIPE = 140
_SECONDS_BEFORE_A_BAR = 0.3
_TRAIT_HEADINGS = {
    "table": ("what sets it apart", " (its usual value against that of the other rows)"),
    "logs": ("typical pages", " (how many of its visitors saw them, against the others)"),
    "docs": ("key terms", ""),
}


def console() -> Console:
    """Standard output, on which brackets and colons in users' text mean nothing."""
    width = None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE
    return Console(markup=False, emoji=False, highlight=False, width=width)


def print_report(report: Report) -> None:
    from gpuclust.report.style import color

    out, nouns = console(), report.nouns
    for note in report.dataset.notes:
        out.print(shortened(note, 400), style="dim", soft_wrap=True)
    out.print(f"\n{report.headline}\n", style="bold")
    table = Table(box=None, pad_edge=False, header_style="dim")
    fitted = report.fitted_shares
    for heading in (nouns.cluster, f"{nouns.item}s", "share", *["at the fit"] * (fitted is not None)):
        table.add_column(heading, justify="right", no_wrap=True)
    traits, figures = _TRAIT_HEADINGS[report.dataset.kind]
    has_figures = any(" against " in cluster.gist for cluster in report.clusters)
    table.add_column(traits + figures * has_figures, overflow="fold")
    if with_example := report.dataset.kind == "docs":
        table.add_column("typical document", no_wrap=True, max_width=int(out.width * 0.4) - 10)

    def add_row(label: Text, size: int, *words: str, number: int | None = None) -> None:
        earlier = [] if fitted is None else ["" if number is None else percent(fitted[number])]
        table.add_row(label, f"{size:,}", percent(size / report.total), *earlier, *map(Text, words))

    shown = report.clusters[:_MOST_ROWS]
    for cluster in shown:
        label = Text(str(cluster.number), f"bold {color(cluster.number)}")
        example = [cluster.typical[0].about] if with_example else []
        add_row(label, cluster.size, cluster.gist, *example, number=cluster.number)
    if more := int((report.sizes > 0).sum()) - len(shown):
        rest = int(report.sizes.sum()) - sum(cluster.size for cluster in shown)
        add_row(Text("..."), rest, counted(more, f"more {nouns.cluster}"))
    if report.outliers:
        add_row(Text("-1"), report.outliers, f"outliers: in no {nouns.cluster}", number=-1)
    if report.skipped:
        add_row(Text("-1"), report.skipped, "skipped")
    out.print(table)
    for sentences in (report.findings, [report.method_reason, report.choice.paragraph if report.choice else ""]):
        if paragraph := " ".join(filter(None, sentences)):
            out.print(f"\n{printable(paragraph)}", soft_wrap=True)


@contextmanager
def plain_warnings() -> Iterator[list[str]]:
    """Print each warning once, as a line without its place in the source. Yields the list of them."""
    seen: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if (line := in_flags(printable(message))) not in seen:
            seen.append(line)
            print(f"gpuclust: warning: {line}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield seen


@contextmanager
def progress_bars() -> Iterator[None]:
    """A bar for each task that lasts, if standard error is a terminal."""
    if not sys.stderr.isatty():
        yield
        return
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    class LateBars(Progress):
        def get_renderables(self) -> Iterator[Table]:
            yield self.make_tasks_table(t for t in self.tasks if (t.elapsed or 0) > _SECONDS_BEFORE_A_BAR)

    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    bars = LateBars(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False)

    @contextmanager
    def listen(label: str, total: float | None) -> Iterator[progress.Advance]:
        task = bars.add_task(printable(label), total=total)
        try:
            yield lambda amount: bars.advance(task, amount)
        finally:
            bars.remove_task(task)

    with bars, progress.reporting_to(listen):
        yield


def print_sections(sections: dict[str, dict[str, str]]) -> None:
    out = console()
    for title, facts in sections.items():
        out.print(title.capitalize(), style="bold")
        width = max(map(len, facts))
        for name, fact in facts.items():
            out.print(f"  {name:{width}}  {printable(fact)}", soft_wrap=True)
