"""Assembles a worker's body for the model."""

from __future__ import annotations

import struct
from collections.abc import Callable, Sequence
from typing import assert_never

from codegen.diag import Loc
from codegen.ir import sequence as ir
from codegen.ir import worker
from codegen.ir.assembler import CoreAssembler, Label
from codegen.ir.configuration import Core, CorePorts, Memory, ScalarSlot, ViewSlots
from codegen.ir.design import Tile
from codegen.ir.resources import BufferDecl
from codegen.ir.sequence import Operand, Value

_OPCODES = {
    **{f"{name}i": name.upper() for name in ("add", "sub", "mul", "and", "or", "xor", "shl")},
    "remsi": "REMS",
    "shrsi": "SHRS",
    "floordivsi": "FLOORDIV",
    "high_signed": "MULHIGHS",
    "eq": "EQ",
    "ne": "NE",
    "slt": "LTS",
    "sle": "LES",
}
_LOCK_OPS = {"Acquire": "ACQUIRE", "Release": "RELEASE", "AcquireGreaterEqual": "ACQUIRE_AT_LEAST"}


def assemble(
    body: ir.Block,
    loc: Loc,
    tile: Tile,
    memory_of: Callable[[BufferDecl], Memory],
    ports: CorePorts,
) -> Core:
    code = CoreAssembler(memory_of, ports, loc)
    _Translator(code).block(body)
    return code.finish(tile, loc)


class _Translator:
    """Values have 1 or 64 bits. In a slot, a true one is -1."""

    def __init__(self, code: CoreAssembler) -> None:
        self._code = code
        self._slots: dict[Value, int] = {}
        self._objects: dict[worker.Object, ViewSlots] = {}

    def _slot(self, operand: Operand, bits: int = 64) -> int:
        if isinstance(operand, Value):
            return self._slots[operand]
        return self._code.constant(-operand if bits == 1 else operand)

    def _declare(self, values: Sequence[Value]) -> None:
        self._slots.update((value, self._code.variable()) for value in values)

    def _assign(self, targets: Sequence[Value], sources: Sequence[Operand]) -> None:
        pairs = zip(targets, sources, strict=True)
        self._code.assign(
            [ScalarSlot("i64", self._slots[target]) for target in targets],
            [ScalarSlot("i64", self._slot(source, target.bits)) for target, source in pairs],
        )

    def block(self, block: ir.Block, targets: Sequence[Value] = ()) -> None:
        outer = self._code.loc
        for op in worker.ops_of(block):
            self._code.loc = op.loc
            self._op(op)
        self._code.loc = outer
        self._assign(targets, block.yields)

    def _op(self, op: worker.WorkerOp) -> None:
        code = self._code
        match op:
            case ir.Arith():
                self._slots[op.result] = self._arith(op)
            case ir.For():
                self._loop(op)
            case ir.If():
                self._if(op)
            case ir.Require():
                self._require(op)
            case ir.Assert():
                code.require(self._slot(op.holds, 1), op.code, f"{op.what} must {op.rule}")
            case worker.Acquire():
                views = code.acquire(op.fifo, op.port, len(op.objects))
                self._objects.update(zip(op.objects, views, strict=True))
            case worker.Release():
                code.release(op.fifo, op.port, op.objects)
            case worker.UseLock():
                code.use_lock(_LOCK_OPS[op.action], op.lock, code.constant(op.value))
            case worker.Load():
                bits, memory, offset = self._element(op)
                slot = code.compute("LOAD", bits, memory, offset)
                if op.memory.type.element.startswith("u"):
                    slot = code.compute("ZEXT", 64, slot, c=bits)
                self._slots[op.result] = slot
            case worker.Store():
                bits, memory, offset = self._element(op)
                code.emit("STORE", bits, self._slot(op.value), memory, offset)
            case worker.CallKernel():
                code.call(op.name, [self._argument(item) for item in op.arguments], (), op.source)
            case _:
                assert_never(op)

    def _arith(self, op: ir.Arith) -> int:
        code, bits = self._code, op.result.bits
        slots = [self._slot(arg, op.bits) for arg in op.args]
        match op.operator:
            case "cast_signed":
                return slots[0]
            case "cast_unsigned":
                return code.compute("ZEXT", 64, slots[0], c=op.bits)
            case "select":
                condition, first, second = slots
                return code.compute("SELECT", bits, first, second, condition)
            case "sge":
                return code.compute("LES", 1, *reversed(slots))
            case "minsi" | "maxsi":
                a, b = slots
                is_first = code.compute("LTS", 1, *((a, b) if op.operator == "minsi" else (b, a)))
                return code.compute("SELECT", bits, a, b, is_first)
        return code.compute(_OPCODES[op.operator], bits, *slots)

    def _loop(self, op: ir.For) -> None:
        code = self._code
        self._declare(op.params)
        self._assign(op.params, op.inits)
        if ir.is_while(op):
            head, end = code.place(Label()), Label()
            code.jump(end, "JUMP_UNLESS", self._slots[op.params[-1]])
            self.block(op.body, op.params)
            code.jump(head)
            code.place(end)
        else:
            lower, upper, step = map(self._slot, (op.lower, op.upper, op.step))
            with code.loop(lower, upper, step) as counter:
                self._slots[op.counter] = counter
                self.block(op.body, op.params)
        self._slots.update(zip(op.results, map(self._slot, op.params), strict=True))

    def _if(self, op: ir.If) -> None:
        code, otherwise, end = self._code, Label(), Label()
        self._declare(op.results)
        code.jump(otherwise, "JUMP_UNLESS", self._slot(op.condition, 1))
        self.block(op.then, op.results)
        code.jump(end)
        code.place(otherwise)
        self.block(op.otherwise, op.results)
        code.place(end)

    def _require(self, op: ir.Require) -> None:
        code, value = self._code, self._slot(op.value)
        above = code.compute("LES", 1, code.constant(op.low), value)
        below = code.compute("LES", 1, value, code.constant(op.high))
        rule = f"{op.what} must be in {op.low}..{op.high}"
        code.require(code.compute("AND", 1, above, below), op.code, rule)
        if op.divisor > 1:
            rest = code.compute("REMS", 64, value, code.constant(op.divisor))
            rule = f"{op.what} must be a multiple of {op.divisor}"
            code.require(code.compute("EQ", 1, rest, code.zero), op.code, rule)

    def _view(self, memory: worker.Memory) -> ViewSlots:
        return self._code.whole(memory) if isinstance(memory, BufferDecl) else self._objects[memory]

    def _element(self, op: worker.Load | worker.Store) -> tuple[int, int, int]:
        """Gives its width, and the slots of its buffer and of its offset in bytes."""
        code, view = self._code, self._view(op.memory)
        size = code.element_bytes(view.element)
        offset = code.multiply_add(self._slot(op.position), code.constant(size), view.offset)
        return 8 * size, view.memory, offset

    def _argument(self, given: worker.Reference | Operand | float) -> ScalarSlot | ViewSlots:
        code = self._code
        if isinstance(given, worker.Reference):
            view, shape = self._view(given.memory), given.type.dense_shape or ()
            return code.dense(view.element, view.memory, view.offset, [*map(code.constant, shape)])
        if isinstance(given, float):
            (bits,) = struct.unpack("<i", struct.pack("<f", given))
            return ScalarSlot("f32", code.constant(bits))
        return ScalarSlot("i32", self._slot(given))
