"""Errors that are kept in place of a value, and raised only if something needs that value.

A file may declare much that no stream depends on. A fault there must not stop the stream.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import ParamSpec, TypeAlias, TypeVar

from codegen.diag import Code, CodegenError, Loc, error_at

_T = TypeVar("_T")
_Arguments = ParamSpec("_Arguments")

Deferred: TypeAlias = _T | CodegenError


class UseError(CodegenError):
    """A declaration is sound but cannot serve a use, so `need` reports the error at that use."""

    def __init__(self, code: Code, declared: Loc, message: str, help: str = "") -> None:
        super().__init__(error_at(code, declared, message, help).diagnostics)
        self._parts = code, declared, message, help

    def at(self, user: Loc) -> CodegenError:
        code, declared, message, help = self._parts
        notes = [] if declared is user else [(declared, "declared here")]
        return error_at(code, user, message, help, notes)


def left_open(what: str, declared: Loc) -> UseError:
    return UseError(
        Code.NEEDS_LOWERED_INPUT,
        declared,
        f"the stream depends on {what}, which the file leaves to aiecc",
        "pass input_with_addresses.mlir, which aiecc writes with --get-input-with-addresses",
    )


def attempt(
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
