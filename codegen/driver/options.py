"""The choices that pick a sequence and shape its stream."""

import os
from typing import Literal, NamedTuple

from codegen.devices.txn import LOADERS, Loader
from codegen.profile import AUTOMATIC
from codegen.support.files import StrPath

Backend = Literal["txn", "firmware", "both"]
BACKENDS: tuple[Backend, ...] = ("txn", "firmware", "both")

STAGES = ("read", "fold", "split", "ids", "guard", "lower", "optimize")
"""`--print-ir` can show the IR after these stages, which are in the pipeline's order."""


class Options(NamedTuple):
    loader: Loader = "xclbin"
    queue_guard: bool = True
    warn_unsafe_reuse: bool = False
    safe_reuse: bool = True
    loose_types: bool = False
    """The sizes in the types of host buffers are not believed."""
    profile: StrPath | None = None
    optimize: bool = False
    loader_is_stated: bool = False
    """The user has named the loader, so it is more than a default."""
    marks_layers: bool = False
    """Layer boundaries stay in the program, for a model that carries out a CT script."""

    @property
    def files(self) -> list[str]:
        """The input files that these options name."""
        return [os.fspath(self.profile)] if self.profile and self.profile != AUTOMATIC else []


def check_choice(name: str, value: str, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise ValueError(f"{name} must be one of {choices}, not {value!r}")


def checked_options(
    loader: Loader | None,
    queue_guard: bool,
    safe_reuse: bool,
    loose_types: bool,
    profile: StrPath | None,
    optimize: bool,
    warn_unsafe_reuse: bool = False,
) -> Options:
    if loader is not None:
        check_choice("loader", loader, LOADERS)
    if not isinstance(profile, str | os.PathLike | None):
        raise TypeError(f"profile must be a path or {AUTOMATIC!r}, not {profile!r}")
    return Options(
        loader or Options().loader,
        queue_guard,
        warn_unsafe_reuse,
        safe_reuse,
        loose_types,
        profile,
        optimize,
        loader_is_stated=loader is not None,
    )


def as_flags(**values: object) -> list[str]:
    """Spells values as the command line does: `a_b=1` gives `--a-b=1`.

    True gives the bare flag, and None and False give nothing. A list repeats its flag, and the
    parts of a tuple are joined by `=`.
    """
    flags = []
    for name, value in values.items():
        flag = "--" + name.replace("_", "-")
        for item in value if isinstance(value, list) else [value]:
            if item is True:
                flags.append(flag)
            elif item is not None and item is not False:
                parts = item if isinstance(item, tuple) else (item,)
                texts = (os.fspath(p) if isinstance(p, os.PathLike) else str(p) for p in parts)
                flags.append("=".join([flag, *texts]))
    return flags


def flags_of(options: Options) -> list[str]:
    return as_flags(
        loader=options.loader if options.loader_is_stated else None,
        no_queue_guard=not options.queue_guard,
        warn_unsafe_reuse=options.warn_unsafe_reuse,
        no_safe_reuse=not options.safe_reuse,
        loose_types=options.loose_types,
        profile=options.profile,
        optimize=options.optimize,
    )


class Selection(NamedTuple):
    """Which sequences of a file to take, by symbol name."""

    device: str | None = None
    sequence: str | None = None
    single: bool = False
    """Exactly one must match."""
