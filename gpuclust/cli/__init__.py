"""Commands: parse, call, print."""

import gc
import os
import signal
import sys
from collections.abc import Sequence
from typing import NoReturn

import typer

from gpuclust.cli.commands import app
from gpuclust.cli.startup import import_libraries
from gpuclust.core.wording import printable
from gpuclust.errors import GpuclustError
from gpuclust.persistence.signals import STOP_SIGNALS


def main() -> NoReturn:
    for stream in (sys.stdout, sys.stderr):
        if hasattr(stream, "reconfigure"):
            # A pipe's own encoding, on Windows above all, would turn ids in --json into question marks.
            stream.reconfigure(errors="replace", encoding=None if stream.isatty() else "utf-8")
    received: list[int] = []

    def stop(number: int, _: object) -> NoReturn:
        received.append(number)
        raise KeyboardInterrupt  # unwinding removes temporary files and a half-written result

    for number in STOP_SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:
            signal.signal(number, stop)
    # The objects that importing the libraries makes all live to the end. Searching them for cycles, then and at
    # the exit, only slows a small run.
    gc.set_threshold(200_000)
    try:
        if sys.argv[2:] and not {"-h", "--help"} & {*sys.argv}:  # a command with work to do
            import_libraries()
        sys.exit(run())
    finally:
        gc.freeze()
        if received:  # whatever came out: DuckDB turns an interrupt into an error of its own
            sys.exit(128 + received[0])


def run(arguments: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. A user's mistake becomes one line on standard error."""
    # Typer expands wildcards, which a Windows shell does not, only if it fetches the arguments itself.
    listed = None if arguments is None and sys.argv[1:] else list(arguments or ["--help"])
    try:
        return app(listed, prog_name="gpuclust", standalone_mode=False) or 0
    except typer.TyperException as error:
        return _fail(error.format_message(), error.exit_code)
    except GpuclustError as error:
        return _fail(str(error))
    except MemoryError as error:
        return _fail(f"out of memory; try --memory-limit, or less input. {error}")
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if isinstance(error.filename, str | bytes) else ""
        return _fail(place + (error.strerror or str(error)))


def _fail(message: str, status: int = 1) -> int:
    print(f"gpuclust: error: {printable(message)}", file=sys.stderr)
    return status
