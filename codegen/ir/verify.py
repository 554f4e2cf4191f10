"""Checks that a pass has left the IR well-formed. A fault here is ours, never the user's."""

from __future__ import annotations

from collections.abc import Container, Iterable

from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.expr import Int, variables


class _Fault(Exception):
    pass


def verify(unit: ir.Sequence | c.Program, allowed: Container[type]) -> str | None:
    """Says what is wrong, if there is an op that this stage does not allow, a name that is used out
    of its scope, or a loop or branch whose values do not line up."""
    ops = traverse.walk(unit.body) if isinstance(unit, ir.Sequence) else c.walk(unit.body)
    for op in ops:
        if type(op) not in allowed:
            return f"there is a {type(op).__name__} at line {op.loc.line}"
    try:
        if isinstance(unit, ir.Sequence):
            _block(unit.body, _Names(), (ir.UNBOUNDED, *unit.scalars), 0)
        else:
            _body(unit.body, _Names(), unit.scalars, ())
    except _Fault as fault:
        return str(fault)
    return None


class _Names(dict[object, None]):
    def define(self, names: Iterable[object]) -> None:
        for name in names:
            if name in self:
                raise _Fault(f"{name} is defined twice")
            self[name] = None

    def use(self, names: Iterable[object]) -> None:
        for name in names:
            # Lowering tells the user of a task that is used as an integer.
            if name not in self and not getattr(name, "is_task", False):
                raise _Fault(f"{getattr(name, 'name', name)} is used where it is not defined")

    def leave(self, mark: int) -> None:
        while len(self) > mark:
            self.popitem()


def _block(block: ir.Block, names: _Names, params: Iterable[ir.Value], yields: int) -> None:
    mark = len(names)
    names.define(params)
    for op in block.ops:
        if type(op) is ir.For:
            names.use(traverse.values_in((*traverse.deciders(op), *op.inits)))
            if not len(op.params) == len(op.inits) == len(op.results):
                raise _Fault(f"the values of the loop at line {op.loc.line} do not line up")
            _block(op.body, names, (op.counter, *op.params), len(op.results))
        elif type(op) is ir.If:
            names.use(traverse.values_in(traverse.deciders(op)))
            for inner in traverse.blocks(op):
                _block(inner, names, (), len(op.results))
        else:
            names.use(v for v in traverse.values_in(op) if v not in traverse.defined(op))
        names.define(traverse.defined(op))
    if len(block.yields) != yields:
        raise _Fault(f"a block yields {len(block.yields)} values instead of {yields}")
    names.use(traverse.values_in(block.yields))
    names.leave(mark)


def _body(body: c.Body, names: _Names, params: Iterable[object], yields: Iterable[Int]) -> None:
    mark = len(names)
    names.define(params)
    for statement in body:
        names.use(var for value in c.inputs(statement) for var in variables(value))
        if type(statement) is c.Loop:
            names.use(var for item in statement.carried for var in variables(item.first))
            inner = (statement.counter, *c.defined(statement))
            nexts = (item.second for item in statement.carried)
            _body(statement.prologue + statement.body, names, inner, nexts)
        elif type(statement) is c.Branch:
            _body(statement.then, names, (), (item.first for item in statement.carried))
            _body(statement.otherwise, names, (), (item.second for item in statement.carried))
        names.define(c.defined(statement))
    names.use(var for value in yields for var in variables(value))
    names.leave(mark)
