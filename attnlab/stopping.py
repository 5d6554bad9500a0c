"""Ctrl-C and SIGTERM. Each raises `Stopped` at once, or where work would be lost, waits to be asked for."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from typing import Any


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int, message: str = "") -> None:
        super().__init__(message)
        self.number = number


class Signals:
    def __init__(self) -> None:
        self.received, self._is_deferred = 0, False

    @contextlib.contextmanager
    def deferred(self, is_deferred: bool = True) -> Iterator[None]:
        """While deferred, a signal only sets `received`, unless it is a second Ctrl-C."""
        before, self._is_deferred = self._is_deferred, is_deferred
        try:
            if self.received and not is_deferred:
                raise Stopped(self.received)
            yield
        finally:
            self._is_deferred = before

    def _handle(self, number: int, _: Any) -> None:
        earlier, self.received = self.received, number
        if earlier == number == signal.SIGINT or not (earlier or self._is_deferred):
            raise Stopped(number)


@contextlib.contextmanager
def listening() -> Iterator[Signals]:
    """Python gives signals only to the main thread, so on any other nothing is ever received."""
    signals = Signals()
    numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
    before = {number: signal.signal(number, signals._handle) for number in numbers}
    try:
        yield signals
    finally:
        for number, handler in before.items():
            signal.signal(number, signal.SIG_DFL if handler is None else handler)
