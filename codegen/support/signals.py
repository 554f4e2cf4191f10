"""Lets clean-up code run before a signal ends the process."""

from __future__ import annotations

import signal
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_FATAL = ("SIGTERM", "SIGHUP", "SIGQUIT")
"""They are given by name, since not every system has them all."""


@contextmanager
def unwinding_on_signals() -> Iterator[None]:
    """A signal that would end the process at once does so after the block has been unwound."""
    received: list[int] = []
    replaced: list[int] = []

    def unwind(number: int, frame: object) -> NoReturn:
        received.append(number)
        raise SystemExit(128 + number)

    try:
        with suppress(ValueError):  # Only the main thread can set a handler.
            for number in signal.Signals:
                if number.name in _FATAL and signal.getsignal(number) == signal.SIG_DFL:
                    signal.signal(number, unwind)
                    replaced.append(number)
        yield
    finally:
        for handled in replaced:
            signal.signal(handled, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])
