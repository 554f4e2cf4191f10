"""The body of a worker: a sequence's arithmetic and control flow, around the ops of a core."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import NamedTuple

from codegen.diag import Loc
from codegen.ir import traverse
from codegen.ir.configuration import FifoPort
from codegen.ir.memref import MemRef
from codegen.ir.resources import BufferDecl, LockDecl
from codegen.ir.sequence import Block, Operand, ScalarOp, Value


class Object:
    """One of the objects that an acquire gives."""

    def __init__(self, name: str, type: MemRef) -> None:
        self.name = name
        self.type = type


Memory = BufferDecl | Object


class Acquire(NamedTuple):
    """Waits until the core holds this many objects of the fifo."""

    objects: tuple[Object, ...]
    fifo: str
    port: FifoPort
    loc: Loc


class Release(NamedTuple):
    objects: int
    fifo: str
    port: FifoPort
    loc: Loc


class UseLock(NamedTuple):
    lock: LockDecl
    action: str
    """It is Acquire, AcquireGreaterEqual or Release, as in `aie.use_lock`."""
    value: int
    loc: Loc


class Load(NamedTuple):
    """Reads an integer, and widens it to 64 bits. The position counts flattened elements."""

    result: Value
    memory: Memory
    position: Operand
    loc: Loc


class Store(NamedTuple):
    value: Operand
    memory: Memory
    position: Operand
    loc: Loc


class Reference(NamedTuple):
    """The first elements of a buffer or an object, seen as this type."""

    memory: Memory
    type: MemRef


class CallKernel(NamedTuple):
    name: str
    source: Callable[..., object] | str
    """It is a Python function, or the path of the file that has the C function."""
    arguments: tuple[Reference | Operand | float, ...]
    """An integer is passed as an i32, and a float as an f32."""
    loc: Loc


CoreOp = Acquire | Release | UseLock | Load | Store | CallKernel
WorkerOp = CoreOp | ScalarOp


def ops_of(block: Block) -> Iterator[WorkerOp]:
    for op in block.ops:
        assert isinstance(op, WorkerOp)
        yield op


def largest_acquires(body: Block) -> dict[tuple[str, FifoPort], int]:
    found: dict[tuple[str, FifoPort], int] = {}
    ops: Iterator[object] = traverse.walk(body)
    for op in ops:
        if isinstance(op, Acquire):
            found[op.fifo, op.port] = max(len(op.objects), found.get((op.fifo, op.port), 0))
    return found
