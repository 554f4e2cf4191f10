"""Errors that are kept in place of a value, and raised only if something needs that value.

A file may declare much that no stream depends on. A fault there must not stop the stream.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import ParamSpec, TypeAlias, TypeVar

from codegen.diag import Code, CodegenError, Diagnostic, Loc, Note, OpenChoices, error_at

_T = TypeVar("_T")
_Arguments = ParamSpec("_Arguments")

Deferred: TypeAlias = _T | CodegenError


class UseError(CodegenError):
    """A declaration is sound but cannot serve a use, so `need` reports the error at that use."""

    def __init__(self, code: Code, declared: Loc, message: str, help: str = "") -> None:
        self._code, self._declared, self._message, self._help = code, declared, message, help
        super().__init__(self.at(declared).diagnostics)

    def at(self, user: Loc) -> CodegenError:
        return error_at(self._code, user, self._message, self._help, self._notes(user))

    def _notes(self, user: Loc) -> list[Note]:
        return [] if self._declared is user else [(self._declared, "declared here")]


class _LeftOpen(UseError):
    def at(self, user: Loc) -> CodegenError:
        return CodegenError([OpenChoices(user, [self._message], self._notes(user))])


def left_open(what: str, declared: Loc) -> UseError:
    return _LeftOpen(Code.NEEDS_LOWERED_INPUT, declared, what)


class Undecidable(Diagnostic):
    """The input is refused, though it may well be right. For a check this is no fault."""

    __slots__ = ()


def undecidable(code: Code, loc: Loc, message: str, help: str) -> CodegenError:
    return CodegenError([Undecidable("error", code, loc, message, help)])


def defer(
    function: Callable[_Arguments, _T], *args: _Arguments.args, **named: _Arguments.kwargs
) -> Deferred[_T]:
    """Gives the result of a call, or else its error."""
    try:
        return function(*args, **named)
    except CodegenError as error:
        return error.with_traceback(None)


def need(value: Deferred[_T], user: Loc | None = None) -> _T:
    """Gives the value, or raises the error that stands for it."""
    if user and isinstance(value, UseError):
        raise value.at(user)
    if isinstance(value, CodegenError):
        raise value.with_traceback(None)
    return value
