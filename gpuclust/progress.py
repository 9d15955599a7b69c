"""Progress of long work. Silent unless a listener is installed."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

Advance = Callable[[float], None]
Listener = Callable[[str, float | None], AbstractContextManager[Advance]]

_listener: ContextVar[Listener | None] = ContextVar("progress_listener", default=None)


def task(label: str, total: float | None = None) -> AbstractContextManager[Advance]:
    """Announce a piece of work; call the yielded function with each amount done."""
    listener = _listener.get()
    return listener(label, total) if listener else nullcontext(lambda amount: None)


@contextmanager
def reporting_to(listener: Listener) -> Iterator[None]:
    """Send every `task` started inside the block to `listener`."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)
