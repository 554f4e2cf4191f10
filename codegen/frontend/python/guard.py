"""Notices the user's code that Python itself runs inside a run-time loop or branch.

What such code changes would not go through the journal, and so would be wrong on some path.
"""

from __future__ import annotations

import dis
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FrameType
from typing import Any

from codegen.codes import Code
from codegen.frontend.python import sources
from codegen.frontend.python.builder import error
from codegen.frontend.python.frames import LIBRARIES
from codegen.frontend.python.state import CONTAINERS
from codegen.garbage import without_collection

READING = frozenset(("copy", "count", "get", "index", "items", "keys", "values", *dir(frozenset)))
"""Methods that leave a container as it is."""

_STORES = ("STORE_ATTR", "STORE_SUBSCR", "STORE_SLICE", "STORE_GLOBAL", "DELETE_")


@contextmanager
def watching_native_code() -> Iterator[None]:
    before: Any = sys.getprofile()
    with without_collection():  # It would run callbacks that are none of the sequence's.
        sys.setprofile(_watch)
        try:
            yield
        finally:
            if before is None or callable(before):
                sys.setprofile(before)
            else:  # cProfile, before Python 3.12.
                sys.setprofile(None)
                before.enable()


def _watch(frame: FrameType, event: str, callee: Any) -> None:
    if event[-1] != "l" or sources.is_ours(code := frame.f_code):  # Only `call` and `c_call`.
        return
    module = str(frame.f_globals.get("__name__")).partition(".")[0]
    if module in LIBRARIES or code.co_filename == "<string>":  # Such as a dataclass's methods.
        return
    owner = getattr(callee, "__self__", None)
    is_changed = isinstance(owner, (*CONTAINERS, set)) and callee.__name__ not in READING
    if is_changed or (event == "call" and _stores(code)):
        message = f"{code.co_name} cannot be inlined, and may change what is outside it"
        help = "inside a run-time loop or branch, change state only in plain functions and methods"
        note = (sources.place_in(code, frame.f_lasti), "it is here")
        raise error(Code.UNSUPPORTED_OP, message, help, note)


@lru_cache(1024)
def _stores(code: CodeType) -> bool:
    return any(
        step.opname.startswith(_STORES)
        or (step.opname == "STORE_DEREF" and step.argval in code.co_freevars)
        for step in dis.get_instructions(code)
    )
