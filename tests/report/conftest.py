import numpy as np
import pytest
from scipy import sparse

from gpuclust.selection.choice import Choice
from tests.cli import samples
from tests.report.planted import MARKUP, planted_report


@pytest.fixture(scope="module")
def awkward_report():
    labels = samples.groups(90)
    return planted_report(
        samples.blobs(90),
        labels,
        kind="docs",
        profile=sparse.csr_matrix(np.eye(3)[labels]),
        names=["股票市场", MARKUP, "$\\frac{{ 7*7 }}$" + "x" * 500],
        ids=[MARKUP] * 90,
        captions=["</svg></script><script>alert(1)</script><!--\x00\udcff"] * 90,
        notes=[MARKUP],
        choice=Choice(3, "So.", True, np.arange(1, 5), np.array([0, 0.2, 0.9, -0.1]), np.array([3, 2])),
    )
