"""What `emit` writes for make: a depfile, and a fragment that brings its own rule."""

from __future__ import annotations

import os
import re
import shlex
from collections.abc import Iterable

from codegen.diag import Code, error_at, start_of
from codegen.support.templates import render
from codegen.version import __version__


def fragment(
    path: str, directory: str, outputs: list[str], inputs: list[str], arguments: list[str]
) -> bytes:
    """The fragment's rule runs `codegen emit` with `arguments`, which writes `outputs` again."""
    path, files = _plain(path), list(map(_plain, outputs))
    view = {
        "version": __version__,
        "fragment": path,
        "input": " ".join(map(_for_make, inputs)),
        "directory": _plain(directory),
        "sources": [file for file in files if file.endswith(".c")],
        "headers": [file for file in files if not file.endswith(".c")],
        "arguments": list(map(_for_recipe, arguments)),
    }
    return os.fsencode(render("fragment.mk", view))


def _plain(path: str) -> str:
    """Refuses a path that needs quoting, which would not last through the user's own recipes."""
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
    """Each input is a target too, so that make goes on when the input is renamed."""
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
