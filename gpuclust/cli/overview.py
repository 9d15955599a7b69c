"""A run's clusters as a table on standard output."""

from rich.table import Table
from rich.text import Text

from gpuclust.cli.terminal import console
from gpuclust.core.wording import printable
from gpuclust.report import Report
from gpuclust.report.style import color
from gpuclust.report.words import counted, percent, shortened

_MOST_ROWS = 25
_TRAIT_HEADINGS = {
    "table": ("what sets it apart", " (its usual value against that of the other rows)"),
    "logs": ("typical pages", " (how many of its visitors saw them, against the others)"),
    "docs": ("key terms", ""),
}


def print_report(report: Report) -> None:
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
