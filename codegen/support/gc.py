"""Keeps Python's cycle collector out of the way."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def gc_disabled() -> Iterator[None]:
    """The IR is many small objects that all stay alive; looking for cycles among them is waste."""
    enabled = gc.isenabled()
    if enabled:  # Otherwise another thread may be about to turn it on for the last time.
        gc.disable()
    try:
        yield
    finally:
        if enabled:
            gc.enable()
