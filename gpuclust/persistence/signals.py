"""The signals that ask a run to stop: Ctrl-C, `kill`, and a terminal that is closed."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOP_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]


@contextmanager
def signals_held() -> Iterator[None]:
    """Put off stopping until the block has finished."""
    received: list[int] = []
    held = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
    before = {number: signal.signal(number, lambda sent, _: received.append(sent)) for number in held}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
        for sent in received:
            signal.raise_signal(sent)
