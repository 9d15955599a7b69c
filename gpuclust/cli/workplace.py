"""Where a command's rows are clustered: in this process, or on the Dask cluster that its options name."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec

from gpuclust.api.run import HandOver
from gpuclust.backends import select_backend
from gpuclust.cli.options import JobOptions
from gpuclust.errors import BackendError, InputError


@contextmanager
def workplace(job: JobOptions) -> Iterator[HandOver]:
    """Yields a function that turns features into what the estimator should be given.

    A missing GPU or scheduler is refused here, before any file is read.
    """
    if job.workers and job.scheduler:
        raise InputError("--workers starts a cluster and --scheduler joins one; give only one of them")
    if not job.scheduler:
        select_backend(job.backend, cpu_seconds=0)
    if not (job.workers or job.scheduler):
        yield lambda features: features
        return
    if find_spec("distributed") is None:
        raise BackendError("--workers and --scheduler need Dask; install gpuclust with its 'distributed' extra")
    from gpuclust.core.distributed.cluster import connected, local_cluster, spread

    with ExitStack() as stack:
        client = stack.enter_context(connected(job.scheduler) if job.scheduler else local_cluster(job.workers or 1))
        yield lambda features: stack.enter_context(spread(features, client))
