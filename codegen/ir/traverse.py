"""Going through the ops of a sequence, and rebuilding it with some replaced."""

from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from codegen.ir.design import HostBuffer
from codegen.ir.sequence import (
    Arith,
    Block,
    Configure,
    For,
    If,
    Op,
    Operand,
    PoolPop,
    Rounds,
    SyncOp,
    TagBd,
    TryAwait,
    Value,
    View,
)

_DEFINING = (Configure, Arith, PoolPop, TagBd, TryAwait, SyncOp)


def blocks(op: Op) -> tuple[Block, ...]:
    return (op.body,) if type(op) is For else (op.then, op.otherwise) if type(op) is If else ()


def deciders(op: For | If) -> tuple[Operand, ...]:
    """The operands that decide which of an op's blocks run, and how often."""
    return (op.condition,) if isinstance(op, If) else (op.lower, op.upper, op.step)


def defined(op: Op) -> tuple[Value, ...]:
    """The values that an op leaves for those after it."""
    if type(op) is For or type(op) is If:
        return op.results
    if type(op) is Rounds:
        return tuple(filter(None, (op.last_repeat, op.leading, op.leading_repeat, op.entry)))
    return (op.result,) if isinstance(op, _DEFINING) and op.result is not None else ()


def walk(block: Block) -> Iterator[Op]:
    """Every op in textual order, a loop or branch before what it holds."""
    for op in block.ops:
        yield op
        if type(op) is For or type(op) is If:
            for inner in blocks(op):
                yield from walk(inner)


def map_blocks(op: Op, change: Callable[[Block], Block]) -> Op:
    if type(op) is For:
        return op._replace(body=change(op.body))
    if type(op) is If:
        return op._replace(then=change(op.then), otherwise=change(op.otherwise))
    return op


def rewrite(block: Block, change: Callable[[Op], list[Op] | tuple[Op, ...] | None]) -> Block:
    """Replaces each op at any depth by what `change` gives for it, or keeps it for None."""
    ops: list[Op] = []
    for op in block.ops:
        if type(op) is For or type(op) is If:
            ops.append(map_blocks(op, lambda inner: rewrite(inner, change)))
        elif (replacement := change(op)) is None:
            ops.append(op)
        else:
            ops += replacement
    return Block(tuple(ops), block.yields)


def values_in(node: tuple[object, ...]) -> Iterator[Value]:
    """Every value that an op or a part of one mentions, its own result included."""
    for part in node:
        if type(part) is Value:
            yield part
        elif isinstance(part, tuple):
            yield from values_in(part)


_Node = TypeVar("_Node", bound=tuple[object, ...])


def substitute(node: _Node, operands: dict[Value, Operand], views: dict[HostBuffer, View]) -> _Node:
    """An op without blocks, or a part of one, with values and buffers replaced."""
    parts: list[Any] = [
        operands.get(part, part)
        if type(part) is Value
        else substitute(part, operands, views)
        if part and isinstance(part, tuple)
        else part
        for part in node
    ]
    result: Any = tuple.__new__(type(node), parts)
    if type(result) is View and result.buffer in views:
        outer = views[result.buffer]
        result = result._replace(buffer=outer.buffer, shift=outer.shift + result.shift)
    return result  # type: ignore[no-any-return]
