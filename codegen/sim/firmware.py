"""Emitted firmware, compiled for this machine and bound to the model through its port."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from functools import partial
from typing import Any

from codegen.devices.tiles import Direction
from codegen.diag import Code, CodegenError, error_at
from codegen.emit.c.controllers import layout_of
from codegen.emit.c.expressions import declared_type
from codegen.emit.c.files import runtime_files, sequence_files
from codegen.ir.control import Program
from codegen.ir.interpreter import check_failure
from codegen.jit.compiler import load_library
from codegen.passes.control.rotate import rotate
from codegen.sim.context import RunContext
from codegen.sim.handle import ModelHandle
from codegen.sim.hangs import explain_hang
from codegen.sim.source_map import FirmwareSourceMap, GroupSourceMap, SourceMap
from codegen.support.files import shipped

MOST_TICKS = (1 << 32) - 1
SAMPLE_WORDS = 1 << 22
"""Each controller of instrumented firmware gets this much room."""

_PORT = ("npu_requests.h", "npu_model_port.h")
_CHANNEL_FAULTS = {
    "CHANNEL_ERROR": "has stopped with an error",
    "QUEUE_OVERFLOW": "has dropped a push",
    "MISSING_TOKEN": "has no task with a token left to wait for",
}


class StatusError(CodegenError):
    """A check in the C has failed."""


class CompiledFirmware:
    """Needs a program that has been lowered for firmware."""

    def __init__(self, program: Program) -> None:
        self.program = program
        self._samples: dict[int, Any] = {}
        """This keeps each controller's buffer alive."""
        files = runtime_files("firmware") | sequence_files("sequence", None, rotate(program))
        settings = f'#define NPU_PORT "{_PORT[-1]}"\n#define NPU_CHECK_TEXTS\n'
        files["sequence.c"] = settings.encode() + files["sequence.c"]
        files |= {name: (shipped("runtime_c") / "model" / name).read_bytes() for name in _PORT}
        more = self._more_files()
        headers = ["npu_status.h", "npu_controller.h", *_PORT, "sequence.h"]
        headers += [name for name in more if name.endswith(".h")]
        self._ffi, self._library = load_library(files | more, headers, program.loc)

    def _more_files(self) -> dict[str, bytes]:
        return {}

    def source_map(self, handle: ModelHandle, arguments: Sequence[int]) -> SourceMap:
        return FirmwareSourceMap(self.program, arguments)

    def call(
        self, function: str, handle: ModelHandle, budget: int, *arguments: int
    ) -> tuple[str, Any]:
        """Returns the name of the status, and the `npu_controller`."""
        ffi = self._ffi
        port = ffi.new("npu_model_port *")
        port.server = ffi.cast("void *", handle.address())
        port.ask = ffi.cast(ffi.typeof(port.ask), handle.address("ask"))
        controller = self._controller(0, budget)
        controller.context = port
        handle.take_control()
        status = getattr(self._library, f"sequence_{function}")(controller, *arguments)
        handle.ops()  # This raises what has stopped the model.
        return self._name(status), controller

    def _controller(self, id: int, budget: int) -> Any:
        ffi, room = self._ffi, SAMPLE_WORDS if self.program.probes else 0
        self._samples[id] = samples = ffi.new("uint32_t[]", room)
        fields = {"id": id, "budget": budget, "samples": samples, "sample_capacity": room}
        return ffi.new("npu_controller *", fields | {"shared": self._library.NPU_SHARED_ADDRESS})

    def _sample_buffer(self, controller: Any) -> bytes:
        words = min(controller.sample_length, controller.sample_capacity)
        return bytes(self._ffi.buffer(self._samples.pop(controller.id), 4 * words))

    def _name(self, status: int) -> str:
        name: str = self._ffi.string(self._ffi.cast("npu_status", status))
        return name.removeprefix("NPU_").removeprefix("ERR_")

    def run(self, context: RunContext, arguments: Sequence[int], wait_limit: int) -> None:
        handle, budget = context.handle, min(wait_limit, MOST_TICKS)
        status, controller = self.call("run", handle, budget, *arguments)
        context.sample_buffers = [self._sample_buffer(controller)]
        if status == "TIMEOUT":
            limit = None if handle.was_deadlocked() else budget
            raise explain_hang(context, handle.lib.NPU_CONTROLLER, handle.ops(), limit)
        if status != "OK":
            raise self._failure(context, status, controller, handle.ops())

    def _failure(self, context: RunContext, status: str, controller: Any, op: int) -> CodegenError:
        if status not in _CHANNEL_FAULTS:
            loc = self.program.loc.source.start_of_line(controller.line)
            text = self._ffi.string(controller.check).decode()
            if self.program.group.controllers > 1:
                text = f"on controller {controller.id}, {text}"
            return StatusError(check_failure(Code[status], loc, text, controller.value).diagnostics)
        place = context.source_map.place(op)
        tile = context.loaded.design.tile(controller.column, controller.row)
        channel = tile.channel(Direction(controller.direction), controller.channel)
        message = f"{context.loaded.title(channel)} {_CHANNEL_FAULTS[status]}{place.when}"
        if status != "MISSING_TOKEN":
            message += f"; its status is {controller.value:#010x}"
        return error_at(Code[status], place.loc, message)


class CompiledGroup(CompiledFirmware):
    """Runs several controllers, or one whose waits may fail, each in a fiber."""

    def _more_files(self) -> dict[str, bytes]:
        types = (declared_type(var).name for var in self.program.scalars)
        arguments = "".join(f", ({name})arguments[{k}]" for k, name in enumerate(types))
        main = (
            '#include "npu_fibers.h"\n#include "sequence.h"\n'
            "npu_status npu_fiber_main(npu_controller *controller, const int64_t *arguments)\n"
            f"{{ return sequence_run(controller{arguments}); }}\n"
        )
        paths = (shipped("runtime_c") / "fibers").glob("*.[ch]")
        return {path.name: path.read_bytes() for path in paths} | {"main.c": main.encode()}

    def source_map(self, handle: ModelHandle, arguments: Sequence[int]) -> SourceMap:
        return GroupSourceMap(self.program, arguments, handle.lib.NPU_OP_BITS)

    def run(self, context: RunContext, arguments: Sequence[int], wait_limit: int) -> None:
        ffi, library, handle, source = self._ffi, self._library, context.handle, context.source_map
        assert isinstance(source, GroupSourceMap)
        (count, columns), layout = self.program.group, layout_of(self.program)
        budget, values = min(wait_limit, MOST_TICKS), ffi.new("int64_t[]", list(arguments))
        controllers = [self._controller(id, budget) for id in range(count)]
        fibers = [library.npu_fiber_new(controller, values) for controller in controllers]
        context.has_group, context.barriers = True, layout.barriers
        source.outcomes = partial(_outcomes, handle)
        try:
            if not all(fibers):
                raise MemoryError
            programs = handle.ffi.new("void *[]", fibers)
            group = handle.ffi.new(
                "npu_controller_group *", (count, columns, layout.rows, layout.sites, programs)
            )
            resume = int(ffi.cast("uintptr_t", library.npu_fiber_resume))
            group.resume = handle.ffi.cast(handle.ffi.typeof(group.resume), resume)
            failed = handle.run_group(group)
        finally:
            source.outcomes = [_outcomes(handle, id) for id in range(count)].__getitem__
            for fiber in filter(None, fibers):
                library.npu_fiber_delete(fiber)
        context.sample_buffers = list(map(self._sample_buffer, controllers))
        if failed >= 0:
            state = context.controllers()[failed].controller
            if (status := self._name(state.status)) == "TIMEOUT":
                raise explain_hang(context, handle.controller(failed), state.op, budget)
            raise self._failure(context, status, controllers[failed], state.op)


def _outcomes(handle: ModelHandle, id: int) -> Sequence[int]:
    return array("q", handle.copy_of("outcomes", id))
