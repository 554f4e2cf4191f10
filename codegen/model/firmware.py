"""Emitted firmware, compiled for this machine and bound to the model through its port."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from codegen.codes import Code
from codegen.devices.tiles import Direction
from codegen.diagnostics import CodegenError, refuse
from codegen.emit.files import runtime_files, sequence_files
from codegen.files import shipped
from codegen.ir.control import Program
from codegen.model.compiler import load_library
from codegen.model.hangs import explain_hang
from codegen.model.native import Native
from codegen.model.scene import Scene
from codegen.txn.build import failure

MOST_TICKS = (1 << 32) - 1

_PORT = "npu_model_port.h"
_CHANNEL_FAULTS = {
    "CHANNEL_ERROR": "has stopped with an error",
    "QUEUE_OVERFLOW": "has dropped a push",
    "MISSING_TOKEN": "has no task with a token left to wait for",
}


class CompiledFirmware:
    """Needs a program that `passes.direct` has made."""

    def __init__(self, program: Program) -> None:
        files = runtime_files("firmware") | sequence_files("sequence", None, program)
        settings = f'#define NPU_PORT "{_PORT}"\n#define NPU_CHECK_TEXTS\n'
        files["sequence.c"] = settings.encode() + files["sequence.c"]
        files[_PORT] = (shipped("runtime_c") / "model" / _PORT).read_bytes()
        headers = ["npu_status.h", "npu_controller.h", _PORT, "sequence.h"]
        self.program = program
        self._ffi, self._library = load_library(files, headers, program.loc)

    def call(
        self, function: str, native: Native, budget: int, *arguments: int
    ) -> tuple[str, Any, bool]:
        """The status, the `npu_controller`, and whether its last wait could never have ended."""
        ffi = self._ffi
        port = ffi.new("npu_model_port *")
        port.model = ffi.cast("void *", native.address())
        for name in ("read", "write", "count_op", "clock", "sleep"):
            pointer = ffi.cast(ffi.typeof(getattr(port, name)), native.address(name))
            setattr(port, name, pointer)
        controller = ffi.new("npu_controller *", {"budget": budget, "context": port})
        native.take_control()
        status = getattr(self._library, f"sequence_{function}")(controller, *arguments)
        native.ops()  # This raises what has stopped the model.
        name = ffi.string(ffi.cast("npu_status", status)).removeprefix("NPU_").removeprefix("ERR_")
        return name, controller, port.is_hopeless

    def run(self, scene: Scene, arguments: Sequence[int], wait_limit: int) -> None:
        budget = min(wait_limit, MOST_TICKS)
        status, controller, is_hopeless = self.call("run", scene.native, budget, *arguments)
        if status == "OK":
            return
        op = scene.native.ops()
        if status == "TIMEOUT":
            raise explain_hang(scene, op, None if is_hopeless else budget)
        raise self._failure(scene, status, controller, op)

    def _failure(self, scene: Scene, status: str, controller: Any, op: int) -> CodegenError:
        if status not in _CHANNEL_FAULTS:
            loc = self.program.loc.source.start_of_line(controller.line)
            return failure(
                Code[status], loc, self._ffi.string(controller.check).decode(), controller.value
            )
        place = scene.provenance.place(op)
        tile = scene.loaded.design.tile(controller.column, controller.row)
        title = scene.loaded.title(
            tile.channel(Direction(controller.direction), controller.channel)
        )
        word = "" if status == "MISSING_TOKEN" else f"; its status is {controller.value:#010x}"
        return refuse(
            Code[status], place.loc, f"{title} {_CHANNEL_FAULTS[status]}{place.when}{word}"
        )
