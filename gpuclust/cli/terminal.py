"""What the commands print. Results go to standard output; warnings and progress go to standard error."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from rich.console import Console
from rich.table import Table

from gpuclust import progress
from gpuclust.core.wording import noted_warnings, printable
from gpuclust.errors import in_a_command

_WIDTH_IN_A_PIPE = 140
_SECONDS_BEFORE_A_BAR = 0.3


def console() -> Console:
    """Standard output, on which brackets and colons in users' text mean nothing."""
    width = None if sys.stdout.isatty() else _WIDTH_IN_A_PIPE
    return Console(markup=False, emoji=False, highlight=False, width=width)


@contextmanager
def as_a_command() -> Iterator[list[str]]:
    """Messages name options as they are typed, and a warning is one line. Yields the list of warnings."""

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        print(f"gpuclust: warning: {printable(message)}", file=sys.stderr)

    before = in_a_command.set(True)
    try:
        with noted_warnings(show) as noted:
            yield noted
    finally:
        in_a_command.reset(before)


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
