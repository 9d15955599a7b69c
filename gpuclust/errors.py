"""Errors that a user can mend. Commands print them as one line."""


class GpuclustError(Exception):
    """Base of the errors below."""


class InputError(GpuclustError, ValueError):
    """A bad parameter, value or file."""


class BackendError(GpuclustError, RuntimeError):
    """The GPU or cluster that was asked for cannot be used."""


class TooLargeError(GpuclustError, MemoryError):
    """The work needs more memory than there is."""
