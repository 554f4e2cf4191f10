"""The ops with which a core acquires and releases the objects of a fifo."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import NamedTuple

from codegen.diag import Code
from codegen.frontend.mlir import attributes as at
from codegen.frontend.mlir import core_syntax
from codegen.frontend.mlir.core_code import Assembler
from codegen.frontend.mlir.record import Op, keys
from codegen.frontend.mlir.scanner import Scanner
from codegen.frontend.mlir.syntax import form
from codegen.ir.configuration import FifoPort, ScalarSlot
from codegen.ir.memref import MemRef

_ACQUIRE = "aie.objectfifo.acquire"
_RELEASE = "aie.objectfifo.release"
_ACCESS = "aie.objectfifo.subview.access"
_KEYS = keys("objFifo_name port size assume_queue_space")
_SUBVIEW = "!aie.objectfifosubview"


class _Request(NamedTuple):
    fifo: str
    port: FifoPort
    objects: int


def _acquire_or_release(s: Scanner, op: Op) -> None:
    form("attrs @objFifo_name (")(s, op)
    if s.sees(("Produce", "Consume")):
        form("'port ,")(s, op)
    form("#size ) attrs")(s, op)
    if op.name == _ACQUIRE:
        op.fields["$results"] = s.separated(at.type_) if s.accept(":") else []


core_syntax.define(f"{_ACQUIRE} {_RELEASE}", _acquire_or_release)
core_syntax.define(_ACCESS, "%subview [ #index ] attrs : &$type -> &$result")


def _request(op: Op) -> _Request:
    op.allow(_KEYS)
    name = op.get("objFifo_name", str)
    if "port" not in op.fields:
        message = f"{op.name} names no port, so @{name} must be an endpoint of a pool"
        help = "declare an aie.objectfifo, and name its port: Produce or Consume"
        raise op.error(Code.NOT_MODELLED, f"{message}, which the model cannot read", help)
    if op.name == _ACQUIRE:
        op.fields.setdefault("size", len(op.fields["$results"]))
    port = FifoPort(op.choice("port", ("Produce", "Consume")))
    return _Request(name, port, op.integer("size", 0, (1 << 31) - 1))


def largest_acquires(ops: Iterable[Op]) -> dict[tuple[str, FifoPort], int]:
    largest: dict[tuple[str, FifoPort], int] = {}
    for fifo, port, objects in (_request(op) for op in ops if op.name == _ACQUIRE):
        largest[fifo, port] = max(objects, largest.get((fifo, port), 0))
    return largest


class FifoOps:
    def __init__(self, code: Assembler) -> None:
        self._code = code
        self._subviews: dict[int, _Request] = {}
        """The value of a subview is a slot that only serves to find its acquire here."""
        self.translators: dict[str, Callable[[Op], None]] = {
            _ACQUIRE: self._acquire,
            _RELEASE: lambda op: code.release(*self._checked(op)),
            _ACCESS: self._access,
        }

    def _checked(self, op: Op) -> _Request:
        request = _request(op)
        self._code.device.symbol(op, request.fifo, ("aie.objectfifo",), "objectfifo")
        return request

    def _acquire(self, op: Op) -> None:
        code, request, kinds = self._code, self._checked(op), op.fields["$results"]
        code.wait_for(*request)
        if len(kinds) == 1 and str(kinds[0]).startswith(_SUBVIEW):
            subview = ScalarSlot(_SUBVIEW, code.variable())
            self._subviews[subview.slot] = request
            code.define(subview)
            return
        if len(kinds) != request.objects:
            message = f"this acquires {request.objects} objects, but has {len(kinds)} result types"
            raise op.error(Code.TYPE_MISMATCH, message)
        for kind in kinds:
            self._check_type(op, request, kind)
        code.define(*(code.held_object(request.fifo, request.port, k) for k in range(len(kinds))))

    def _access(self, op: Op) -> None:
        code, name = self._code, op.need("subview")
        value = code.value(name)
        request = self._subviews.get(value.slot) if isinstance(value, ScalarSlot) else None
        if request is None:
            raise op.error(Code.TYPE_MISMATCH, f"%{name} is not the subview of an acquire")
        index = op.get("index", int)
        if not 0 <= index < request.objects:
            message = f"there is no object {index} among the {request.objects} that %{name} holds"
            raise op.error(Code.OUT_OF_BOUNDS, message)
        self._check_type(op, request, op.need("$result"))
        code.define(code.held_object(request.fifo, request.port, index))

    def _check_type(self, op: Op, request: _Request, kind: at.Type) -> None:
        pool = self._code.pool(request.fifo, request.port)
        wanted = MemRef(pool.buffers[0].shape, pool.buffers[0].element)
        if kind != wanted:
            message = f"the objects of @{request.fifo} are {wanted} here, not {kind}"
            raise op.error(Code.TYPE_MISMATCH, message, declared=pool.loc)
