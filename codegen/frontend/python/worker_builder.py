"""Builds the ops that only a worker has, and refuses those that only a sequence has."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from numbers import Real
from typing import cast

from codegen.diag import Code, Loc
from codegen.frontend.controller_groups import group_of
from codegen.frontend.python.builder import Builder, current, error, is_reading, wrong_type
from codegen.frontend.python.kinds import Element, Layout
from codegen.frontend.python.values import Int, is_integer, is_same, number, operand, require_within
from codegen.frontend.python.views import Storage, View, merged, whole
from codegen.ir import design as parts
from codegen.ir import sequence as ir
from codegen.ir import worker
from codegen.ir.arith import type_range
from codegen.ir.configuration import FifoPort
from codegen.ir.declarations import Declarations
from codegen.ir.memref import MemRef


def current_worker(deed: str) -> WorkerBuilder:
    builder = current() if is_reading() else None
    if not isinstance(builder, WorkerBuilder):
        help = "move it into a function under @design.worker(tile)"
        raise error(Code.UNSUPPORTED_OP, f"only a worker can {deed}", help)
    return builder


def sequence_only() -> Exception:
    help = "a worker acquires, releases and calls kernels; move this into the sequence"
    return error(Code.UNSUPPORTED_OP, "only a sequence can do this, and not a worker", help)


class WorkerBuilder(Builder):
    def __init__(self, declarations: Declarations, tile: parts.Tile, loc: Loc) -> None:
        group = group_of(tile.design.device, loc, 1, None)
        super().__init__(tile.design, group, loc, lambda tile, is_choosing: None)
        self.tile = tile
        self._declarations = declarations

    def add(self, op: ir.Op | worker.CoreOp) -> None:
        if not isinstance(op, worker.WorkerOp):
            raise sequence_only()
        super().add(cast(ir.Op, op))

    # Fifos and locks.

    def acquire(self, fifo: str, port: FifoPort, count: int, kind: Layout) -> tuple[View, ...]:
        type = MemRef(kind.shape, kind.element.name)
        objects = tuple(worker.Object(f"@{fifo}", type) for _ in range(count))
        self.add(worker.Acquire(objects, fifo, port, self.place))
        return tuple(whole(Storage(item, kind.element), kind.shape) for item in objects)

    def release(self, fifo: str, port: FifoPort, count: int) -> None:
        self.add(worker.Release(count, fifo, port, self.place))

    def use_lock(self, lock: parts.Lock, action: str, value: int) -> None:
        self._require_reach(lock.name, lock.tile)
        declared = next(it for it in self._declarations.locks if it.name == lock.name)
        self.add(worker.UseLock(declared, action, value, self.place))

    # Memory.

    def _require_reach(self, name: str, tile: parts.Tile) -> None:
        if tile.design is not self.design:
            raise error(Code.BAD_TILE, f"{name[1:]} belongs to another design")
        if not self.tile.reaches(tile):
            message = f"{name[1:]} is on {tile}, which the core of {self.tile} does not reach"
            help = "a core reaches its own tile, and the cores north, south and west of it"
            raise error(Code.BAD_TILE, message, help)

    def _memory(self, view: View) -> worker.Memory:
        buffer = view._storage.buffer
        if isinstance(buffer, worker.Object):
            return buffer
        if isinstance(buffer, parts.HostBuffer):
            raise error(Code.BAD_BUFFER, "a core cannot reach a host buffer", "use a fifo")
        self._require_reach(buffer.name, buffer.tile)
        return next(it for it in self._declarations.buffers if it.name == buffer.name)

    def _position(self, view: View) -> ir.Operand:
        """Only `strided` can lead outside the memory, since indices have been checked."""
        last = (self._memory(view).type.elements or 0) - 1
        require_within(view._offset, 0, last, Code.OUT_OF_BOUNDS, f"the position in {view._name}")
        return operand(view._offset)

    def read_element(self, view: View) -> Int:
        least, most = _range_of(view._storage.element)
        result = ir.Value("", 64, range(least, most + 1))
        self.add(worker.Load(result, self._memory(view), self._position(view), self.place))
        return Int(result, (least, most))

    def write_elements(self, view: View, value: object) -> bool:
        if view._axes:
            message = "a worker writes one element at a time"
            raise error(Code.TYPE_MISMATCH, message, "use a for loop, or call a kernel")
        what = f"what is written to {view._name}"
        stored = _checked(value, _range_of(view._storage.element), what)
        self.add(worker.Store(stored, self._memory(view), self._position(view), self.place))
        return True

    # Kernels.

    def call(self, name: str, source: Callable[..., object] | str, args: Sequence[object]) -> None:
        self.add(worker.CallKernel(name, source, tuple(map(self._argument, args)), self.place))

    def _argument(self, given: object) -> worker.Reference | ir.Operand | float:
        if isinstance(given, View):
            return self._reference(given)
        if is_integer(given):
            return _checked(given, type_range(32), "an integer that a kernel gets")
        if not isinstance(given, Real):
            raise wrong_type("a kernel's argument", "an object, a buffer or a number", given)
        rounded: float = struct.unpack("<f", struct.pack("<f", given))[0]
        return rounded

    def _reference(self, view: View) -> worker.Reference:
        memory, runs = self._memory(view), merged(view._axes)
        is_dense = len(runs) == 1 and is_same(runs[0][1], 1)
        is_fixed = view._axes and not any(isinstance(size, Int) for size in view.shape)
        if not (is_dense and is_fixed and is_same(view._offset, 0)):
            message = f"a core gives a kernel only the address of {view._name}, and not this view"
            raise error(Code.BAD_BUFFER, message, "pass all of it, and the position as a number")
        room = memory.type.elements or 0
        require_within(view.size, 1, room, Code.OUT_OF_BOUNDS, "the size of the view")
        return worker.Reference(memory, MemRef(view.shape, memory.type.element))


def _range_of(element: Element) -> tuple[int, int]:
    if element.name.startswith("ui"):
        return 0, (1 << element.bits) - 1
    if not element.name.startswith("i"):
        message = f"a worker computes with integers only, and this is {element.name}"
        raise error(Code.TYPE_MISMATCH, message, "pass the buffer to a kernel")
    return type_range(element.bits)


def _checked(value: object, limits: tuple[int, int], what: str) -> ir.Operand:
    integer = number(value, what)
    require_within(integer, *limits, Code.FIELD_RANGE, what)
    return operand(integer)
