"""The choices that pick a sequence and shape its stream."""

from typing import Literal, NamedTuple

Loader = Literal["xclbin", "elf"]
LOADERS: tuple[Loader, ...] = ("xclbin", "elf")

STAGES = ("read", "fold", "split", "ids", "guard", "lower", "optimize")
"""What `--print-ir` can show, in the order of the pipeline."""


class Options(NamedTuple):
    loader: Loader = "xclbin"
    queue_guard: bool = True
    warn_unsafe_reuse: bool = False


class Selection(NamedTuple):
    """Which sequences of a file to take, by symbol name."""

    device: str | None = None
    sequence: str | None = None
    single: bool = False
    """Exactly one must match."""
