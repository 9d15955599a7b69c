"""`gpuclust.cluster`: what the commands do, for data in Python."""

import warnings
from collections.abc import Sequence
from typing import Any

from gpuclust.api.inputs import kind_of_input, paths_in
from gpuclust.api.result import ClusterResult
from gpuclust.api.run import Run
from gpuclust.backends.memory import limited_to
from gpuclust.core.validation import check_choice
from gpuclust.core.wording import noted_warnings
from gpuclust.persistence.runs import READERS, reading_options


def cluster(
    data: Any,
    *,
    method: str = "auto",
    n_clusters: int | None = None,
    describe: str | Sequence[str] | None = None,
    kind: str | None = None,
    report_rows: bool = True,
    **options: Any,
) -> ClusterResult:
    """Clean, scale, cluster and describe a table, a web log or some documents.

    Parameters
    ----------
    data : pandas or polars frame, array, list or Series of texts, or one or more paths
    method : "auto", "mst", "fuzzy", "ants", "hdbscan" or "dbscan"
        For a table, "auto" takes the spanning tree where gaps part the rows, and otherwise the best-scoring
        segments. It takes fuzzy c-means for logs, and ants for documents. An option of one method selects it.
    n_clusters : int, optional
        Found from the data if left out.
    describe : column names, optional
        Columns to keep out of the clustering and to report by cluster, such as an outcome.
    kind : "table", "logs" or "docs", optional
        By default, texts and folders are documents, files named like access.log are logs, and the rest are
        tables. An option of one reader, such as `text_column`, selects it.
    report_rows : bool
        False leaves every row, id and quotation out of the report.
    **options
        The reader's options, such as `id_column`, `columns`, `exclude`, `group_by`, `scale`, `keep_columns`
        and `embed`, and the estimator's parameters, such as `metric`, `radius` and `memory_limit`. Distances
        between latitudes and longitudes are in kilometres.

    Returns
    -------
    ClusterResult

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> result = cluster(load_iris(as_frame=True).frame, describe="target", n_clusters=3)
    >>> result.names[0] = "the commonest"
    >>> len(result.labels), len(result.profile)
    (150, 3)
    """
    paths = paths_in(data)
    options |= {
        name: value for name, value in (("n_clusters", n_clusters), ("describe", describe)) if value is not None
    }
    if kind is None:
        kind = kind_of_input(data, paths)
        if (unknown := options.keys() - reading_options(kind)) and (paths or "text_column" in unknown):
            kind = next((other for other in READERS if unknown & reading_options(other)), kind)
    check_choice("kind", kind, READERS)
    reading = {name: options.pop(name) for name in options.keys() & reading_options(kind)}
    with limited_to(options.get("memory_limit")), noted_warnings(warnings.showwarning) as noted:
        return Run(paths or data, reading, paths, report_rows, noted).fit(kind, method, options)
