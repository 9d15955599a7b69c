"""Options that several commands share. A command takes a group by annotating one parameter with it."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, fields, is_dataclass
from functools import wraps
from pathlib import Path
from typing import Annotated, Any, Literal

from typer import Option

from gpuclust.registry import METHODS, METRICS

_METHOD_NAMES: Any = Literal[("auto", *METHODS)]
_METRIC_NAMES: Any = Literal[METRICS]
MethodName = Annotated[_METHOD_NAMES, Option(help="Clustering method. An option of one method selects it too.")]
_NUMBER_OR_WORD = ("radius", "m", "granularity")


@dataclass(frozen=True)
class JobOptions:
    """Where the work runs and where its result goes."""

    output: Annotated[
        Path | None,
        Option("-o", "--output", metavar="DIR", help="Folder for the labels, profile, report and model."),
    ] = None
    json: Annotated[bool, Option("--json", help="Print the summary as JSON instead of a table.")] = False
    report_rows: Annotated[
        bool, Option("--report-rows/--no-report-rows", help="Whether the report holds a sample of the rows.")
    ] = True
    backend: Annotated[
        Literal["auto", "cuda", "cpu"], Option(help="auto takes the GPU if the input is large enough to gain.")
    ] = "auto"
    memory_limit: Annotated[str | None, Option(metavar="SIZE", help="Most working memory to use, such as 2GB.")] = None
    workers: Annotated[
        int | None, Option(min=1, metavar="N", help="Run on N local Dask workers; one for each GPU is best.")
    ] = None
    scheduler: Annotated[str | None, Option(metavar="ADDRESS", help="Run on the Dask cluster of this scheduler.")] = (
        None
    )


@dataclass(frozen=True)
class MethodOptions:
    """Estimator parameters under their own names. None leaves the estimator's default."""

    n_clusters: Annotated[
        int | None, Option("-k", "--clusters", min=1, metavar="N", help="Number of clusters; found if left out.")
    ] = None
    metric: Annotated[_METRIC_NAMES | None, Option(help="Distance; by default the one that suits the input.")] = None
    radius: Annotated[
        str | None,
        Option(
            metavar="auto|none|R",
            help="mst: an item with no other within R (km between places) is an outlier; none flags none.",
        ),
    ] = None
    cut: Annotated[str | None, Option(metavar="graph|local|length", help="mst: how edges are chosen to cut.")] = None
    prune: Annotated[int | None, Option(metavar="N", help="mst: rounds of leaf pruning.")] = None
    min_cluster_size: Annotated[int | None, Option(metavar="N", help="mst, hdbscan: fewest items in a cluster.")] = None
    min_samples: Annotated[
        int | None, Option(metavar="N", help="hdbscan, dbscan: items, itself included, that make one dense.")
    ] = None
    eps: Annotated[float | None, Option(metavar="R", help="dbscan: radius of a neighbourhood (km between places).")] = (
        None
    )
    m: Annotated[
        str | None, Option("-m", "--fuzzifier", metavar="auto|M", help="fuzzy: above 1; higher is softer.")
    ] = None
    sigma: Annotated[
        float | None, Option(metavar="S", help="fuzzy: suppression threshold; higher gives fewer clusters.")
    ] = None
    init: Annotated[str | None, Option(metavar="immune|k-means++|random", help="fuzzy: first centres.")] = None
    max_iter: Annotated[int | None, Option(metavar="N", help="fuzzy: most iterations.")] = None
    tol: Annotated[float | None, Option(metavar="T", help="fuzzy: stop when centres move less.")] = None
    granularity: Annotated[
        str | None,
        Option(metavar="auto|Q", help="ants: share of the items that count as similar; lower is finer."),
    ] = None
    rule: Annotated[str | None, Option(metavar="memory|classic", help="ants: how the ants move.")] = None
    alpha: Annotated[float | None, Option(metavar="A", help="ants, classic rule: lower is finer.")] = None
    random_state: Annotated[int | None, Option("--seed", min=0, metavar="N", help="fuzzy, ants: random seed.")] = None
    checkpoint: Annotated[
        Path | None, Option(metavar="DIR", help="Keep progress here, so that a killed run resumes.")
    ] = None

    def given(self) -> dict[str, Any]:
        given = {name: value for name, value in asdict(self).items() if value is not None}
        for name in given.keys() & _NUMBER_OR_WORD:
            with suppress(ValueError):
                given[name] = None if given[name] == "none" else float(given[name])
        return given


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Show Typer the fields of each dataclass parameter in its place, and hand `command` the dataclass."""
    groups: dict[str, Any] = {}
    parameters = []
    for parameter in inspect.signature(command).parameters.values():
        members = [parameter]
        if is_dataclass(parameter.annotation):
            groups[parameter.name] = group = parameter.annotation
            members = list(inspect.signature(group).parameters.values())  # type: ignore[arg-type]
        parameters += [member.replace(kind=member.KEYWORD_ONLY) for member in members]

    @wraps(command)
    def flattened(**values: Any) -> None:
        for name, group in groups.items():
            values[name] = group(**{field.name: values.pop(field.name) for field in fields(group)})
        command(**values)

    flattened.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flattened.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return flattened
