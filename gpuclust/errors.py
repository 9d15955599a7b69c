"""Errors that a user can mend, and how a message names an option. Commands print an error as one line."""

import shlex
from contextvars import ContextVar

in_a_command = ContextVar("in_a_command", default=False)  # a new thread does not inherit it
_FLAGS = {
    "n_clusters": "-k",
    "random_state": "--seed",
    "m": "--fuzzifier",
    "id_column": "--id",
    "keep_columns": "--with-columns",
}


class GpuclustError(Exception):
    """Base of the errors below."""


class InputError(GpuclustError, ValueError):
    """A bad parameter, value or file."""


class BackendError(GpuclustError, RuntimeError):
    """The GPU or cluster that was asked for cannot be used."""


class TooLargeError(GpuclustError, MemoryError):
    """The work needs more memory than there is."""


def parameter(name: str) -> str:
    """A parameter as its user wrote it: `max_pages` in Python, and `--max-pages` in a command."""
    return _FLAGS.get(name, "--" + name.replace("_", "-")) if in_a_command.get() else name


def option(name: str, value: object = None) -> str:
    """Advice to give a parameter: `embed=` or `embed='folder'` in Python, and `--embed folder` in a command."""
    if not in_a_command.get():
        return f"{name}={'' if value is None else repr(value)}"
    if value is None or isinstance(value, bool):
        return parameter("no_" * (value is False) + name)
    return f"{parameter(name)} {shlex.quote(str(value))}"
