"""What only a process of its own can show."""

import os
import signal
import subprocess
import sys
import textwrap

import pytest

from tests.cli import samples

posix_only = pytest.mark.skipif(os.name != "posix", reason="needs signals and terminals")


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
        print(*{"numpy", "sklearn", "rich", "duckdb", "matplotlib", "cupy", "dask", "rjieba"} & {*sys.modules})
    """
    result = python(code, *arguments)
    assert (result.returncode, result.stderr) == (0, "")
    return set(result.stdout.splitlines()[-1].split())


def test_help_imports_nothing_heavy():
    assert heavy_imports("--help") == heavy_imports("table", "--help") == set()


def test_a_small_table_imports_only_what_it_uses(tmp_path):
    loaded = heavy_imports("table", samples.write_input("table", tmp_path), "-o", tmp_path / "run")
    assert loaded == {"numpy", "sklearn", "rich", "duckdb"}


@posix_only
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_an_interrupted_run_leaves_the_earlier_result(gpuclust, tmp_path, number):
    table = samples.write_input("table", tmp_path)
    gpuclust("table", table, "-o", "run")
    before = {path: path.read_bytes() for path in (tmp_path / "run").iterdir()}
    code = f"""
        import signal
        from gpuclust import cli
        from gpuclust.io import models
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def save(*_):
            try:
                signal.raise_signal({int(number)})
            except KeyboardInterrupt:
                raise RuntimeError("Query interrupted")  # as DuckDB does
        models.save = save
        cli.main()
    """
    result = python(code, "table", table, "-k", 2, "-o", "run")
    assert (result.returncode, result.stderr) == (128 + number, "")
    assert {path: path.read_bytes() for path in (tmp_path / "run").iterdir()} == before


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
