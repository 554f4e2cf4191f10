"""What `emit` writes for make: a depfile, and a fragment that brings its own rule."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable
from typing import NamedTuple

from codegen.diag.codes import Code
from codegen.diag.diagnostics import error_at
from codegen.diag.source import start_of
from codegen.driver.options import Options, Outputs, Selection, flags_of
from codegen.emit.c.files import render
from codegen.support.files import STANDARD_STREAM
from codegen.version import __version__


class Rerun(NamedTuple):
    """All that `emit` was given."""

    source: str
    inputs: list[str]
    directory: str
    selection: Selection
    options: Options
    outputs: Outputs


def fragment(own: list[str], runtime: list[str], again: Rerun) -> bytes:
    path = _plain(os.fspath(again.outputs.makefile or ""))
    if again.source == STANDARD_STREAM:
        raise error_at(Code.USAGE, start_of(path), "make needs a file to read again")
    files = [_plain(file) for file in (*own, *runtime)]
    view: dict[str, object] = {
        "version": __version__,
        "fragment": path,
        "input": " ".join(map(_for_make, again.inputs)),
        "directory": _plain(again.directory or "."),
        "sources": [file for file in files if file.endswith(".c")],
        "headers": [file for file in files if not file.endswith(".c")],
        "arguments": [_for_recipe(word) for word in _arguments(again)],
    }
    return os.fsencode(render("fragment.mk", view))


def _arguments(again: Rerun) -> list[str]:
    options, outputs = again.options, again.outputs
    valued = {
        "output": again.directory or ".",
        "device": again.selection.device,
        "sequence": again.selection.sequence,
        **{key: getattr(outputs, key) for key in ("name", "backend", "depfile", "makefile")},
    }
    return [
        *(f"--{key}={os.fspath(value)}" for key, value in valued.items() if value is not None),
        *["--cpp"] * outputs.cpp,
        *flags_of(options),
        "--",
        again.source,
    ]


def _plain(path: str) -> str:
    """A path for the user's own variables and recipes, where no quoting would last."""
    path = path.replace(os.sep, "/")
    if found := re.search(r"[^\w./+,@-]|^-", path):
        message = f"a make fragment cannot list a path with {found[0]!r} in it"
        raise error_at(
            Code.UNWRITABLE_OUTPUT, start_of(path), message, "rename it, or drop --makefile"
        )
    return path


def _for_recipe(word: str) -> str:
    if not word.isprintable():
        raise error_at(
            Code.UNWRITABLE_OUTPUT, start_of(word), "a make recipe cannot hold this text"
        )
    return shlex.quote(word).replace("$", "$$")


def depfile(targets: Iterable[str], inputs: list[str]) -> bytes:
    """A make rule: the outputs depend on the inputs. Each is a target too, so that make goes
    on when it is renamed."""
    sources = map(_for_make, inputs)
    rule = " ".join(_for_make(target, is_target=True) for target in targets)
    lines = [f"{rule}: {' '.join(sources)}".rstrip()]
    lines += [f"{_for_make(source, is_target=True)}:" for source in inputs]
    return os.fsencode("\n".join(lines) + "\n")


def _for_make(path: str, is_target: bool = False) -> str:
    path = path.replace(os.sep, "/")
    if found := re.search(r"[\x00-\x1f;=|\\*?\[]|^~|\)$", path):
        message = f"make has no reliable way to name a path with {found[0]!r} in it"
        raise error_at(Code.UNWRITABLE_OUTPUT, start_of(path), message, "rename it")
    return re.sub(r"[ #:%]" if is_target else r"[ #:]", r"\\\g<0>", path).replace("$", "$$")
