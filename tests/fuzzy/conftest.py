from functools import partial

import pytest

from gpuclust import FuzzyCMeans


@pytest.fixture
def fuzzy(backend):
    """The estimator, set to each backend in turn."""
    return partial(FuzzyCMeans, backend=backend)
