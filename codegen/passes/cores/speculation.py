"""Finds the loads whose values a core may never use, as in `first ? 0 : sum[i]`."""

from __future__ import annotations

from codegen.ir.configuration import Core, Touch
from codegen.passes.cores.graph import Program


def mark_speculative_loads(core: Core) -> Core:
    """A load is speculative if only selects choose its value. It may read unwritten memory."""
    choices = {slot for step in core.code if step.name == "SELECT" for slot in (step.a, step.b)}
    loads = [at for at, step in enumerate(core.code) if step.name == "LOAD" and step.to in choices]
    if not loads:
        return core
    code, users = list(core.code), Program(core).users()
    for at in loads:
        slot = code[at].to
        if all(user.name == "SELECT" and user.c != slot for user in users[slot]):
            code[at] = code[at]._replace(c=Touch.SPECULATIVE)
    return core._replace(code=code)
