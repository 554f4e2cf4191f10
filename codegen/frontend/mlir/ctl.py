"""The `ctl` ops: layer boundaries, barriers, votes, waits that may fail, and their loops."""

from __future__ import annotations

from codegen.diag import Code, Loc
from codegen.frontend.mlir.attributes import Type
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scope import Reader, Scalar, Scope
from codegen.frontend.mlir.syntax import Readers
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Barrier
from codegen.ir.sequence import Act, Operand, Value

READERS = Readers[Reader]()


def _result(scope: Scope, op: Op, kind: Type) -> Value:
    if op.fields.get("$result", kind) != kind:
        raise op.error(Code.TYPE_MISMATCH, f"{op.name} gives {kind}, not {op.fields['$result']}")
    value = scope.new_value(op, kind)
    scope.define(op, Scalar(value, kind))
    return value


@READERS.of("ctl.controller_id", "attrs { : &$result }")
def _controller_id(scope: Scope, op: Op) -> None:
    kind = op.fields.get("$result", "i32")
    result = _result(scope, op, kind if kind in ("i8", "i16", "i64", "index") else "i32")
    scope.ops.append(ir.SyncOp(result, Act.ID, None, (), op.loc))


@READERS.of("ctl.arrive", "@barrier attrs")
@READERS.of("ctl.wait", "@barrier parity %parity attrs { : signature }")
@READERS.of("ctl.try_wait", "@barrier parity %parity ticks %ticks attrs { : signature }")
def _at_barrier(scope: Scope, op: Op) -> None:
    act, name = Act[op.name.removeprefix("ctl.").upper()], op.get("barrier", str)
    scope.device.symbol(op, name, ("ctl.barrier",), "ctl.barrier")
    args = tuple(scope.field(op, key) for key in ("parity", "ticks") if key in op.fields)
    if act is not Act.TRY_WAIT:
        scope.define(op)
    result = _result(scope, op, "i1") if act is Act.TRY_WAIT else None
    scope.ops.append(ir.SyncOp(result, act, Barrier(f"@{name}"), args, op.loc))


@READERS.of("ctl.try_await", "( %task ) ticks %ticks attrs { : signature }")
def _try_await(scope: Scope, op: Op) -> None:
    task, ticks = scope.scalar(op, op.need("task")).operand, scope.field(op, "ticks")
    scope.ops.append(ir.TryAwait(_result(scope, op, "i1"), task, ticks, op.loc))


@READERS.of("ctl.vote", "'kind %value attrs { : signature }")
def _vote(scope: Scope, op: Op) -> None:
    act = (Act.ALL, Act.ANY)[op.choice("kind", ("all", "any"))]
    value = scope.scalar(op, op.need("value"), "i1").operand
    scope.ops.append(ir.SyncOp(_result(scope, op, "i1"), act, None, (value,), op.loc))


@READERS.of("ctl.broadcast", "%value { from %from } attrs { : &$result }")
def _broadcast(scope: Scope, op: Op) -> None:
    value, kind = scope.scalar(op, op.need("value"))
    args = value, scope.operand(op, op.fields.get("from", 0))
    scope.ops.append(ir.SyncOp(_result(scope, op, kind), Act.BROADCAST, None, args, op.loc))


@READERS.of("ctl.layer_boundary", "attrs")
def _boundary(scope: Scope, op: Op) -> None:
    scope.define(op)
    scope.ops.append(ir.Boundary(op.loc))


def is_declared(op: Op) -> bool:
    keys = ("uniform", "ctl.uniform")
    return any(op.fields.get(key) == "unit" or op.get(key, bool, False) for key in keys)


def declare_uniform(scope: Scope, op: Op, *deciders: Operand) -> None:
    """Does nothing unless the op has the attribute."""
    for value in deciders if is_declared(op) else ():
        scope.ops.append(ir.SyncOp(None, Act.UNIFORM, None, (value,), op.loc))


def while_loop(
    params: tuple[Value, ...],
    inits: list[Operand],
    test: ir.Block,
    body: ir.Block,
    results: list[Value],
    loc: Loc,
) -> tuple[ir.For, list[Operand]]:
    """Builds an `scf.while`, and what stands for its results. Each iteration is the test, and then
    the body if the test holds. `test` yields its condition, and then what it passes on."""
    goes_on, *passed = test.yields
    nexts, lasts = (tuple(Value(p.name, p.bits) for p in params) for _ in range(2))
    known: dict[Operand, Value] = dict(zip(params, lasts, strict=True))
    computed = {value for op in test.ops for value in traverse.defined(op)}
    further = {
        value: result for value, result in zip(passed, results, strict=True) if value in computed
    }
    known.update(further.items())
    branch = ir.If(goes_on, body, ir.Block((), params), nexts, loc)
    loop = ir.For(
        Value("iteration", 64),
        0,
        ir.UNBOUNDED,
        1,
        False,
        (*params, *(Value(r.name, r.bits) for r in further.values()), Value("again", 1)),
        (*inits, *[0] * len(further), 1),
        ir.Block((*test.ops, branch), (*nexts, *further, goes_on)),
        (*lasts, *further.values(), Value("again", 1)),
        loc,
    )
    return loop, [known.get(value, value) for value in passed]
