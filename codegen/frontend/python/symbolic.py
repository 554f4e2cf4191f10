"""The stand-ins for what is not known until the sequence runs."""

from __future__ import annotations

from typing import Any, NoReturn

from codegen.diag import Code
from codegen.frontend.python.builder import current, error, is_reading


class Symbolic:
    """Stands for what is not known until the sequence runs. It answers no question about that."""

    def _label(self) -> str:
        return "<run-time value>"

    def _refuse(self, *_: object) -> NoReturn:
        message = "a constant is needed here, and this value is known only at run time"
        help = "only the sequence's own if, for and operators, and those of its helpers, take one"
        raise error(Code.TYPE_MISMATCH, message, help)

    def __format__(self, _: str = "") -> str:
        if is_reading():
            builder = current()
            if builder.shown is None:
                message = "this value is known only at run time, so it has no text"
                raise error(Code.TYPE_MISMATCH, message, "print and f-strings can show its name")
            builder.shown += 1
        return self._label()

    __repr__ = __format__
    __bool__ = __index__ = __hash__ = __float__ = _refuse
    __eq__: Any = _refuse


class Text(Symbolic):
    """An f-string that names a run-time value. It can be printed, and no more."""

    def __init__(self, text: str) -> None:
        self._text = text

    def _label(self) -> str:
        return self._text
