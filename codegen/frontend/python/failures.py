"""Turns an exception in the user's Python into a diagnostic."""

from __future__ import annotations

import sysconfig

from codegen.diag import Code, Loc
from codegen.frontend.python import sources

_CODES: dict[type[BaseException], Code] = {
    TypeError: Code.TYPE_MISMATCH,
    NameError: Code.UNDEFINED_NAME,
    AttributeError: Code.UNDEFINED_NAME,
    ZeroDivisionError: Code.DIVISION_BY_ZERO,
    AssertionError: Code.ASSERTION,
    RecursionError: Code.TOO_LARGE,
    MemoryError: Code.TOO_LARGE,
}


def describe(error: BaseException, loc: Loc) -> tuple[Code, Loc, str]:
    code = next((code for kind, code in _CODES.items() if isinstance(error, kind)), None)
    text = f"{type(error).__name__}: {error}".removesuffix(": ")
    return code or Code.PYTHON_ERROR, loc, text


def user_places(error: BaseException) -> list[Loc]:
    """The frames of its traceback that are neither ours nor a library's, outermost first."""
    libraries = ("<frozen", *(sysconfig.get_path(name) for name in ("stdlib", "purelib")))
    places, step = [], error.__traceback__
    while step:
        code = step.tb_frame.f_code
        if not sources.is_ours(code) and not code.co_filename.startswith(libraries):
            places.append(sources.place_in(code, step.tb_lasti))
        step = step.tb_next
    return [place for place in places if place.source.text]
