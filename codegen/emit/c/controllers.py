"""The calls into npu_sync.h: barriers, votes, and waits that may fail."""

from __future__ import annotations

from typing import NamedTuple

from codegen.emit.c.channels import index_name
from codegen.emit.c.expressions import BOOL, I64, U32
from codegen.emit.c.function import FunctionWriter
from codegen.emit.c.names import c_comment
from codegen.ir import control as c
from codegen.ir.design import Barrier, Channel
from codegen.ir.sequence import EXCHANGES, Act

_FIRST_BARRIER = 5
"""This equals NPU_ROW_BARRIERS."""


class Layout(NamedTuple):
    """How a program uses the words that its controllers share."""

    barriers: dict[int, Barrier]
    """The barrier of each row of shared words."""
    rows: int
    sites: int
    """The number of declarations of uniformity."""


def layout_of(program: c.Program) -> Layout:
    ops = [s for s in c.walk(program.body) if isinstance(s, c.SyncOp)]
    barriers = dict.fromkeys(op.subject for op in ops if isinstance(op.subject, Barrier))
    shares = barriers or any(op.act in EXCHANGES for op in ops)
    return Layout(
        dict(enumerate(barriers, _FIRST_BARRIER)),
        _FIRST_BARRIER + len(barriers) if shares else 0,
        sum(op.act is Act.UNIFORM for op in ops),
    )


class GroupWriter:
    def __init__(self, writer: FunctionWriter, program: c.Program) -> None:
        self._writer = writer
        self._program = program
        self._sites = 0

    def view(self) -> dict[str, object]:
        layout = layout_of(self._program)
        barriers = list(map(self._barrier, layout.barriers.values()))
        return self._program.group._asdict() | {"rows": layout.rows, "barriers": barriers}

    def _barrier(self, barrier: Barrier) -> str:
        return self._writer.names.of(barrier, barrier.name)

    def write(self, s: c.SyncOp) -> None:
        out, line, value = self._writer, s.loc.line, self._writer.expressions.value
        if s.act is Act.ID:
            if s.result is not None:
                out.define(s.result, f"({out.expressions.type_of(s.result).name})controller->id")
            return
        out.gap()
        out.line(f"/* line {line}: {c_comment(s.act.value)} */")
        if isinstance(s.subject, Barrier):
            args = ", ".join([f"&{self._barrier(s.subject)}", *(value(n, U32) for n in s.args)])
            if s.act is Act.TRY_WAIT:
                out.define(s.result, f"npu_try_wait(controller, {args}, {line})")
            elif s.act is Act.WAIT:
                out.line(f"NPU_TRY(npu_wait(controller, {args}, {line}));")
            else:
                out.line(f"npu_arrive(controller, {args});")
        elif isinstance(s.subject, Channel):
            channel = f"&channels[{index_name(s.subject)}]"
            self._truth(s, f"npu_try_await(controller, {channel}, {value(s.args[0], U32)}")
        elif s.act is Act.UNIFORM:
            out.line(f"NPU_NOTE(controller, UNIFORM, {self._sites}, {value(s.args[0], I64)});")
            self._sites += 1
        elif s.act is Act.BROADCAST:
            given = out.names.fresh("given")
            args = f"{value(s.args[0], I64)}, {value(s.args[1], U32)}"
            out.line(f"int64_t {given} = 0;")
            out.line(f"NPU_TRY(npu_broadcast(controller, {args}, {line}, &{given}));")
            if s.result is not None:
                out.define(s.result, f"({out.expressions.type_of(s.result).name}){given}")
        else:
            self._truth(s, f"npu_vote(controller, NPU_{s.act.name}, {value(s.args[0], BOOL)}")

    def _truth(self, s: c.SyncOp, call: str) -> None:
        out = self._writer
        name = out.names.fresh("unused") if s.result is None else out.name(s.result)
        out.line(f"bool {name} = false;")
        out.line(f"NPU_TRY({call}, {s.loc.line}, &{name}));")
