from collections import namedtuple

import pytest

from gpuclust.cli import run

Result = namedtuple("Result", "status out err")


@pytest.fixture
def gpuclust(capsys, tmp_path, monkeypatch):
    """Runs a command line in the test's own folder."""
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: Result(run(list(map(str, arguments))), *capsys.readouterr())
