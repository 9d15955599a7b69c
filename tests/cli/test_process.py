"""What concerns the whole process: imports, signals and standard streams."""

import io
import json
import os
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pyarrow as pa
import pytest
from pyarrow import parquet

from gpuclust import cli
from gpuclust.persistence import models
from gpuclust.persistence.signals import STOP_SIGNALS
from tests.cli import samples

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


@pytest.fixture
def main(monkeypatch):
    """Runs the program with pipes in a Windows code page. Gives its status, output and error output."""

    def main(*arguments):
        streams = {name: io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True) for name in ("stdout", "stderr")}
        with monkeypatch.context() as patch, pytest.raises(SystemExit) as end:
            for name, value in (streams | {"argv": ["gpuclust", *map(str, arguments)]}).items():
                patch.setattr(sys, name, value)
            cli.main()
        return end.value.code, *(stream.buffer.getvalue() for stream in streams.values())

    handlers = {number: signal.signal(number, signal.default_int_handler) for number in STOP_SIGNALS}
    yield main
    for number, handler in handlers.items():
        signal.signal(number, handler)


def python(code, *arguments, **options):
    command = [sys.executable, "-c", textwrap.dedent(code), *map(str, arguments)]
    return subprocess.run(command, **{"capture_output": True, "text": True, "timeout": 120} | options)


def heavy_imports(*arguments):
    code = """
        import runpy, sys
        try:
            runpy.run_module("gpuclust", run_name="__main__")
        except SystemExit as end:
            assert not end.code
        print(*{*sys.modules} & {"numpy", "sklearn", "rich", "duckdb", "matplotlib", "cupy", "dask", "rjieba",
            "pandas", "scipy.stats.distributions", "scipy.optimize", "sklearn.preprocessing"})
    """
    result = python(code, *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return set(result.stdout.splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    assert heavy_imports("--help") == heavy_imports("table", "--help") == set()


def test_a_small_table_imports_only_what_it_uses(tmp_path):
    loaded = heavy_imports("table", samples.write_input("table", tmp_path), "-o", tmp_path / "run")
    assert loaded == {"numpy", "sklearn", "rich", "duckdb"}


def test_a_command_starts_its_own_workers_after_its_light_start(tmp_path):
    rows = samples.blobs(60)
    parquet.write_table(pa.table(list(rows.T), names=list("abcd")), table := tmp_path / "t.parquet")
    assert "dask" in heavy_imports("table", table, "--method", "fuzzy", "--workers", 1, "-o", tmp_path / "run")
    labels = np.loadtxt(tmp_path / "run/labels.csv", delimiter=",", skiprows=1, usecols=1)
    assert labels.tolist() == labels[:3].tolist() * 20 and {*labels} == {0, 1, 2}


@posix_only
@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM", "SIGHUP"])
def test_an_interrupted_run_leaves_the_earlier_result(gpuclust, tmp_path, monkeypatch, main, name):
    def save(*_):
        try:
            signal.raise_signal(signal.Signals[name])
        except KeyboardInterrupt:
            raise RuntimeError("Query interrupted") from None  # as DuckDB does

    table = samples.write_input("table", tmp_path)
    gpuclust("table", table, "--method", "dbscan", "-o", "run")
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    monkeypatch.setattr(models, "save", save)
    assert main("table", table, "--method", "hdbscan", "-o", "run") == (128 + signal.Signals[name], b"", b"")
    assert {path: path.read_bytes() for path in (tmp_path / "run").iterdir()} == before


def test_typer_fetches_the_arguments_itself_and_so_expands_wildcards_on_windows(monkeypatch, main):
    passed = []
    monkeypatch.setattr(cli, "app", lambda arguments, **_: passed.append(arguments))
    main("logs", "access.log*"), main()
    assert passed == [None, ["--help"]]


def test_json_in_a_pipe_is_utf8(tmp_path, main):
    table = samples.write_table(tmp_path / "t.csv", names=("收入", "b", "c", "d"))
    assert (
        "收入" in json.loads(main("table", table, "--method", "dbscan", "--json")[1])["input"]["columns_used"]["number"]
    )


@posix_only
def test_progress_shows_on_a_terminal_and_not_in_a_pipe():
    code = """
        import time
        from gpuclust import progress
        from gpuclust.cli.terminal import progress_bars
        with progress_bars(), progress.task("Reading [a].csv", 2) as advance:
            advance(1)
            time.sleep(0.8)
    """
    environment = os.environ | {"TERM": "xterm"}
    assert python(code, env=environment).stderr == ""
    screen, terminal = os.openpty()
    python(code, capture_output=False, stderr=terminal, env=environment)
    shown = os.read(screen, 1 << 16).decode(errors="replace")
    for descriptor in (screen, terminal):
        os.close(descriptor)
    assert "Reading [a].csv" in shown and "50%" in shown
