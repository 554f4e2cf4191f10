"""The ops with which a core gets scratchpad parameters, from the copies that the sequence fills."""

from __future__ import annotations

from collections.abc import Callable

from codegen.diag import Code
from codegen.frontend.mlir import core_syntax
from codegen.frontend.mlir.core_code import Assembler, bits_of
from codegen.frontend.mlir.parameters import CoreCopies
from codegen.frontend.mlir.record import Op
from codegen.ir.configuration import ScalarSlot

_READ = "aiex.read_scratchpad_parameter"
_WAIT = "aiex.wait_scratchpad_parameters"

core_syntax.define(_READ, "@parameter attrs : &$result attrs")
core_syntax.define(_WAIT, "attrs")


class ParameterOps:
    def __init__(self, code: Assembler, core: Op) -> None:
        self._code = code
        self._copies = code.device.parameters.copies.get(core, CoreCopies({}, None, False))
        self.translators: dict[str, Callable[[Op], None]] = {_READ: self._read, _WAIT: self._wait}

    def wait_at_start(self) -> None:
        if self._copies.lock and not self._copies.has_waits:
            self._code.use_lock("ACQUIRE", self._copies.lock, self._code.constant(1))

    def _wait(self, op: Op) -> None:
        if self._copies.lock is None:
            rule = "stand in the body of a core that leaves emit_parameter_sync_preamble on"
            raise op.error(Code.BAD_LOCK, f"{op.name} must {rule}")
        self._code.use_lock("ACQUIRE_AT_LEAST", self._copies.lock, self._code.constant(1))

    def _read(self, op: Op) -> None:
        code, name, kind = self._code, op.get("parameter", str), op.need("$result")
        declared = code.device.parameters.declaration(op, name)
        if name not in self._copies.buffers:
            message = f"{op.name} must stand in the body of a core, and name @{name} without quotes"
            raise op.error(Code.NOT_MODELLED, message)
        if kind != declared.need("type"):
            message = f"@{name} is a {declared.need('type')}, not a {kind}"
            raise op.error(Code.TYPE_MISMATCH, message, declared=declared.loc)
        if bits_of(op, kind) > 32 or str(kind).startswith("f"):
            message = f"a parameter has 30 bits, for an integer or a bf16, and cannot be a {kind}"
            raise op.error(Code.TYPE_MISMATCH, message)
        copy = code.whole(self._copies.buffers[name])
        word = code.compute("LOAD", 32, copy.memory, copy.offset)
        value = code.compute("SHRU", 32, word, code.constant(2))
        code.define(ScalarSlot(kind, code.compute("MOVE", bits_of(op, kind), value)))
