"""Standard output and standard error, which may be closed, full, or left by their reader."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import TextIO


@contextmanager
def standard_streams() -> Iterator[None]:
    """Makes a closed stream one that cannot be written, and drops what is unwritten at the end."""
    for name in ("stdout", "stderr"):
        if getattr(sys, name) is None:
            setattr(sys, name, os.fdopen(os.open(os.devnull, os.O_RDONLY), "w"))
    try:
        yield
    finally:
        for stream in (sys.stdout, sys.stderr):
            try:
                stream.flush()
            except OSError:
                _discard(stream)


def print_lines(lines: Iterable[str]) -> None:
    """A reader that has had enough does not change the command's outcome."""
    with suppress(BrokenPipeError):
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()


def print_message(message: object) -> None:
    """The exit status still tells the outcome if standard error cannot be written."""
    with suppress(OSError):
        print(message, file=sys.stderr)


def _discard(stream: TextIO) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
