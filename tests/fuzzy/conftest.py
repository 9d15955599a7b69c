from functools import partial

import pytest

from gpuclust import FuzzyCMeans


@pytest.fixture
def fuzzy(backend):
    """The estimator, set to each backend in turn."""
    return partial(FuzzyCMeans, backend=backend)


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent.name == "fuzzy":
            item.add_marker(pytest.mark.filterwarnings("ignore:A centre of fewer"))
