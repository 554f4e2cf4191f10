"""Finds the C compiler, and knows how each system wants a shared library built."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from collections.abc import Iterable
from importlib.util import find_spec

from codegen.diag import Code, Loc, error_at

SYSTEM = sys.platform
"""Libraries are built for this system. A cross build changes it, along with CC."""

_USUAL_NAMES = ("cc", "gcc", "clang")


def is_windows() -> bool:
    return SYSTEM == "win32"


def library_suffix() -> str:
    return {"win32": ".dll", "darwin": ".dylib"}.get(SYSTEM, ".so")


def library_flags() -> list[str]:
    """Clang would otherwise fuse a product into a sum, on the processors that can."""
    flags = ["-std=c11", "-O2", "-ffp-contract=off", "-shared"]
    return flags if is_windows() else [*flags, "-fPIC", "-lm"]


def exporting(functions: Iterable[str]) -> bytes:
    """Writes C that makes a DLL export these, as `dllexport` on their declarations would."""
    directives = "".join(f" -export:{name}" for name in functions)
    return rf'__asm__(".section .drectve\n.ascii \"{directives}\"\n.text");'.encode()


def compiler_command(loc: Loc) -> list[str]:
    """Returns the path of the C compiler, and its first arguments."""
    words = _words(os.environ.get("CC", ""), loc)
    for name in words[:1] or _USUAL_NAMES:
        if program := shutil.which(name):
            return [program, *words[1:]]
    if not words and (zig := _zig()):
        return [zig, "cc", "-mcpu=baseline"]  # Machines may share a cache.
    missing = f"named {words[0]}" if words else "on the path"
    way_out = "correct or unset CC" if words else "install GCC, Clang or the extra npu-codegen[cc]"
    help = f"{way_out}; `codegen emit` and `txn` need no compiler"
    raise error_at(Code.C_COMPILER, loc, f"there is no C compiler {missing}", help)


def _words(command: str, loc: Loc) -> list[str]:
    lexer = shlex.shlex(command, posix=True)
    lexer.whitespace_split, lexer.commenters = True, ""
    if is_windows():  # There a backslash or an apostrophe is part of a path.
        lexer.escape, lexer.quotes = "", '"'
    try:
        return list(lexer)
    except ValueError as error:
        raise error_at(Code.C_COMPILER, loc, f"CC is not a command: {error}") from None


def _zig() -> str | None:
    package = find_spec("ziglang")
    if package is None or package.origin is None:
        return None
    return shutil.which("zig", path=os.path.dirname(package.origin))
