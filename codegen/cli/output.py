"""Saves and prints results. A standard stream may be closed, full, or left by its reader."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from codegen.commands import Output
from codegen.diag import Code, error_at, start_of
from codegen.support.files import STANDARD_STREAM, write_files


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
                os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def write_outputs(outputs: list[tuple[str, Output]]) -> None:
    """Saves each output under its path, or prints it if the path is `-`."""
    if len({os.path.realpath(path) for path, _ in outputs}) < len(outputs):
        raise error_at(Code.USAGE, start_of(outputs[0][0]), "two outputs would go to the same file")
    files = {Path(path): output.content for path, output in outputs if path != STANDARD_STREAM}
    write_files(files, [path for _, output in outputs for path in output.inputs])
    for path, output in outputs:
        if path == STANDARD_STREAM:
            sys.stdout.buffer.write(output.content)


def print_lines(lines: Iterable[str]) -> None:
    """A reader that has had enough does not change the command's outcome."""
    with suppress(BrokenPipeError):
        sys.stdout.writelines(f"{line}\n" for line in lines)
        sys.stdout.flush()


def print_message(message: object) -> None:
    """The exit status still tells the outcome if standard error cannot be written."""
    with suppress(OSError):
        print(message, file=sys.stderr)
