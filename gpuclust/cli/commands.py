"""The commands and their options. Everything heavy is imported once one of them runs."""

import csv
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Argument, Exit, Option, Typer

from gpuclust import __version__
from gpuclust.cli.options import JobOptions, MethodName, MethodOptions, with_option_groups

# Without Rich's help, which would triple the time to start.
app = Typer(
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)

Files = Annotated[list[Path], Argument(metavar="FILE", help="Plain or gzip; - is standard input.")]
IdColumn = Annotated[str | None, Option("--id", metavar="NAME", help="Column that names the items.")]
Decimal = Annotated[Literal[".", ","] | None, Option(help="Decimal mark; found if left out.")]
Header = Annotated[
    bool | None, Option("--header/--no-header", help="Whether the columns have names; found if left out.")
]
Sheet = Annotated[str | None, Option(metavar="NAME", help="Sheet of a workbook.")]
UserColumn = Annotated[str | None, Option(metavar="NAME", help="Event table: the visitor's column.")]
PageColumn = Annotated[str | None, Option(metavar="NAME", help="Event table: the page's column.")]
TimeColumn = Annotated[str | None, Option(metavar="NAME", help="Event table: the time's column.")]
TextColumn = Annotated[str | None, Option(metavar="NAME", help="Column that holds the text.")]
LogFormat = Annotated[str | None, Option(metavar="FORMAT", help="The lines' layout, in Apache's or nginx's notation.")]
Embed = Annotated[str | None, Option(metavar="MODEL", help="Sentence-embedding model: a name or a folder.")]
Lines = Annotated[bool | None, Option("--lines", help="Take each line of a text file as a document.")]
WithColumns = Annotated[bool | None, Option("--with-columns", help="Write the input's columns in labels.csv too.")]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"gpuclust {__version__}")
        raise Exit


@app.callback()
def gpuclust(
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version and exit.")] = False,
) -> None:
    """Find groups in tables, web logs and documents, without being told how many there are.

    Start with: gpuclust table customers.csv -o out, then open out/report.html.
    """


@app.command(short_help="Cluster the rows of a table.")
@with_option_groups
def table(
    files: Files,
    *,
    job: JobOptions,
    method: MethodName = "auto",
    settings: MethodOptions,
    id_column: IdColumn = None,
    columns: Annotated[list[str] | None, Option(metavar="A,B", help="Use only these columns.")] = None,
    exclude: Annotated[list[str] | None, Option(metavar="A,B", help="Leave these columns out.")] = None,
    describe: Annotated[
        list[str] | None, Option(metavar="A,B", help="Report these columns by cluster, and do not cluster on them.")
    ] = None,
    group_by: Annotated[
        str | None, Option(metavar="NAME", help="Sum transactions up to one row for each value of this column.")
    ] = None,
    keep_columns: WithColumns = False,
    scale: Annotated[
        Literal["auto", "standard", "range", "none"], Option(help="How columns are made comparable.")
    ] = "auto",
    decimal: Decimal = None,
    header: Header = None,
    sheet: Sheet = None,
) -> None:
    """Cluster the rows of a table: CSV, TSV, Parquet, xlsx, JSON Lines, .npy or .npz."""
    columns, exclude, describe = map(_names, (columns, exclude, describe))
    _fit("table", locals())


def _fit(kind: str, options: dict[str, Any]) -> None:
    """`options` are all of a command's parameters. Those that `fit_run` does not name go to the reader."""
    from gpuclust.cli.runs import fit_run

    fit_run(kind, **options)


def _names(lists: list[str] | None) -> list[str] | None:
    """Names in a repeated, comma-separated option. One with a comma in it goes in double quotes."""
    return [name for row in csv.reader(lists, skipinitialspace=True) for name in row if name] if lists else None


@app.command(short_help="Segment a web site's visitors, from its logs.")
@with_option_groups
def logs(
    files: Files,
    *,
    job: JobOptions,
    method: MethodName = "auto",
    settings: MethodOptions,
    user_column: UserColumn = None,
    page_column: PageColumn = None,
    time_column: TimeColumn = None,
    log_format: LogFormat = None,
    sections: Annotated[bool | None, Option("--sections", help="Group pages by the first part of their path.")] = None,
    keep_queries: Annotated[bool, Option("--keep-queries", help="Tell pages apart by their ?query too.")] = False,
    max_pages: Annotated[int, Option(min=1, metavar="N", help="Use only the most seen pages.")] = 200,
    min_visitors: Annotated[
        int | None, Option(min=1, metavar="N", help="Use only pages that this many visitors saw.")
    ] = None,
) -> None:
    """Segment a site's visitors by the pages they read, from access logs or event tables."""
    _fit("logs", locals())


@app.command(short_help="Find the topics of a set of documents.")
@with_option_groups
def docs(
    files: Annotated[list[Path], Argument(metavar="PATH", help="Folders or files; - is standard input.")],
    *,
    job: JobOptions,
    method: MethodName = "auto",
    settings: MethodOptions,
    text_column: TextColumn = None,
    id_column: IdColumn = None,
    lines: Lines = None,
    embed: Embed = None,
    weighting: Annotated[Literal["tfidf", "tf"], Option(help="How terms are weighted.")] = "tfidf",
    stop_words: Annotated[Path | None, Option(metavar="FILE", help="More words to ignore.")] = None,
) -> None:
    """Find topics in folders of HTML, text, Word or PDF files, or in a text column of JSON Lines, CSV or Parquet."""
    _fit("docs", locals())


@app.command()
@with_option_groups
def predict(
    source: Annotated[Path, Argument(metavar="DIR", help="The -o folder of a finished run, or its model file.")],
    files: Files,
    *,
    job: JobOptions,
    id_column: IdColumn = None,
    decimal: Decimal = None,
    header: Header = None,
    sheet: Sheet = None,
    user_column: UserColumn = None,
    page_column: PageColumn = None,
    time_column: TimeColumn = None,
    log_format: LogFormat = None,
    text_column: TextColumn = None,
    lines: Lines = None,
    embed: Embed = None,
    keep_columns: WithColumns = None,
) -> None:
    """Assign new input to the clusters of a finished run."""
    options = dict(locals())
    from gpuclust.cli.runs import predict_run

    predict_run(**options)


@app.command(short_help="Show backends and versions, and check the kernels.")
def info(
    json: Annotated[bool, Option("--json", help="Print JSON instead of a table.")] = False,
    warm: Annotated[bool, Option("--warm", help="Compile all kernels now, so that no later run waits.")] = False,
) -> None:
    """Show backends and versions, and check each group of kernels against its twin."""
    from gpuclust.cli.info import show_info

    if not show_info(json, warm):
        raise Exit(1)
