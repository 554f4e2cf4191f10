"""`codegen explain`: what the op is that a driver reports as stuck."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from codegen.checker.outcome import EAGER, Call, Trial
from codegen.checker.runner import Runner
from codegen.devices.registers import ChannelRegister, Role, decode
from codegen.devices.tiles import Direction
from codegen.diag import Code, Note, Report, error_at, show_note
from codegen.ir.design import Channel, Tile
from codegen.ir.queue import TaskQueue
from codegen.prover.budget import Budget
from codegen.sim.simulator import Simulator, StreamCall
from codegen.sim.source_map import SourceMap
from codegen.txn.listing import op_text
from codegen.txn.ops import Opcode
from codegen.txn.stream import StreamOp
from codegen.txn.waits import TOKEN_FIELDS, WAITS

_NO_OP = 0xFFFFFFFF
"""The driver reports this index when the firmware has begun no op."""


def explain(sim: Simulator, call: StreamCall, index: int) -> str:
    ops, loc = list(call.stream.ops(Report())), SourceMap.of(call.stream).loc
    if index == _NO_OP:
        text = "0xFFFFFFFF means that the firmware had begun no op of the stream"
        return "\n".join(show_note(loc, text))
    if not 0 <= index < len(ops):
        help = "are these the arguments, and the flags, that it was built with?"
        if ops and index == len(ops):
            help += f" The firmware may count from 1: then it means --op {index - 1}"
        raise error_at(Code.USAGE, loc, f"the stream has {len(ops)} ops, from 0 on", help)
    explainer = _Explainer(sim, ops, call)
    return "\n".join(line for note in explainer.notes(index) for line in show_note(*note))


class _Explainer:
    def __init__(self, sim: Simulator, ops: Sequence[StreamOp], call: StreamCall) -> None:
        self._sim = sim
        self._design = sim.loaded.design
        self._ops = ops
        self._call = call
        self._place = SourceMap.of(call.stream).place

    def _at(self, op: int, text: str) -> Note:
        place = self._place(op)
        return place.loc, f"{text}{place.when}"

    def notes(self, index: int) -> Iterator[Note]:
        op = self._ops[index]
        waits = [earlier.index for earlier in self._ops[:index] if earlier.opcode in WAITS]
        yield self._at(index, f"{op.form.name}: {op_text(op, self._sim.device)}")
        if op.opcode in WAITS:
            if op.opcode == Opcode.TCT:
                for target in self._targets(op):
                    yield from self._token_source(op, target)
            else:
                yield from self._polled_task(op)
            yield from self._dataflow(index)
        else:
            yield self._place(index).loc, "this op waits for nothing"
            if waits:
                yield self._at(waits[-1], "the last wait before it is here")
        if waits and waits[-1] == index - 1:
            text = f"the firmware may count from 1: then it means this wait, --op {index - 1}"
            yield self._at(index - 1, text)
        elif index == 0 and self._sim.device.name.startswith("npu1"):
            yield self._place(0).loc, "npu1 reports 0 wherever it stands; run codegen check"

    def _queue(self, channel: Channel, before: int) -> tuple[TaskQueue, list[int]]:
        """The channel's queue with all the pushes before an op, and the op of each push."""
        token = channel.tile.kind.queue_fields["token"]
        queue, pushes = TaskQueue(channel.depth), []
        for op in self._ops[:before]:
            if (word := _written(op, channel.queue)) is not None:
                queue.push(bool(token.of(word)))
                pushes.append(op.index)
        return queue, pushes

    def _targets(self, wait: StreamOp) -> list[tuple[int, ...]]:
        """Gives the column, row, direction and index of each channel that a wait names."""
        column, row, way, index, columns, rows = (wait[name] for name in TOKEN_FIELDS)
        device = self._design.device
        return [
            (own_column, own_row, way, index)
            for own_column in range(device.columns)[column : column + columns]
            for own_row in range(device.rows)[row : row + rows]
        ]

    def _token_source(self, wait: StreamOp, target: tuple[int, ...]) -> Iterator[Note]:
        column, row, way, index = target
        if way >= len(Direction):
            return
        channel = self._design.tile(column, row).channel(Direction(way), index)
        queue, pushes = self._queue(channel, wait.index)
        waits = (op for op in self._ops[: wait.index + 1] if op.opcode == Opcode.TCT)
        taken = [queue.wait() for op in waits if target in self._targets(op)]
        if taken[-1] is None:
            counts = f"{sum(map(bool, taken))} ask for a token, and this is wait {len(taken)}"
            yield self._place(wait.index, column).loc, f"no push supplies it: {counts}"
            return
        text = f"token {len(taken)} of {self._title(channel)} comes when this task has finished"
        yield self._at(pushes[taken[-1] - 1], text)
        yield from self._other_ends(channel)

    def _polled_task(self, poll: StreamOp) -> Iterator[Note]:
        channel = self._channel_at(poll["register"], Role.STATUS)
        if channel is None:
            return
        queue, pushes = self._queue(channel, poll.index)
        queue.drain_to(channel.queue_kind.unfinished_after(poll["value"], poll["mask"]))
        if queue.finished:
            text = f"that needs this task of {self._title(channel)} to finish"
            yield self._at(pushes[queue.finished - 1], text)
            yield from self._other_ends(channel)

    def _channel_at(self, address: int, role: Role) -> Channel | None:
        register = decode(self._design.device, address)
        if isinstance(register, ChannelRegister) and register.role is role:
            return self._design.locate(address)[0].channel(register.direction, register.channel)
        return None

    def _other_ends(self, channel: Channel) -> Iterator[Note]:
        for flow in self._sim.loaded.configuration.flows:
            if channel is flow.destination:
                yield flow.loc, f"its words come from {self._title(flow.source, flow.source_core)}"
            elif channel is flow.source:
                receiver = self._title(flow.destination, flow.destination_core)
                yield flow.loc, f"its words must be taken by {receiver}"

    def _title(self, channel: Channel | None, core: Tile | None = None) -> str:
        if core:
            return f"the core of {core}"
        return self._sim.loaded.title(channel) if channel else "a port that is not a DMA's"

    def _run_to(self, count: int) -> tuple[dict[int, int], list[Note]]:
        """Runs so many ops. Gives the push of the last task that is sure to have begun, by each
        channel's control register, and the notes of any error."""
        self._sim.reset()
        call = self._call._replace(stream=self._call.stream.first_ops(count))
        outcome = Runner(self._sim, Budget(), {}, call).run(Trial((Call(),), EAGER))
        found = (fault.diagnostic for fault in outcome.faults.values())
        is_stuck = self._sim.has_failed
        errors = [
            e for e in found if e.severity == "error" or (is_stuck and e.code == Code.MISSING_ROUTE)
        ]
        errors += (d for d in outcome.doubts.values() if is_stuck or d.code != Code.OPAQUE_CORE)
        notes = [n for e in errors for n in ((e._loc, f"on the model, {e.message}"), *e._notes)]
        notes += [(e._loc, f"help: {e.help}") for e in errors if e.help]
        channels = self._sim.loaded.channels()
        return {c.control: a.proven_by for c, a in channels if a.proven and a.proven_by >= 0}, notes

    def _dataflow(self, index: int) -> Iterator[Note]:
        after, hang = self._run_to(index + 1)
        if hang:
            yield from hang
            return
        before, _ = self._run_to(index)
        new = [control for control, push in after.items() if before.get(control) != push]
        if len(new) > 1:
            for control in new:
                title = self._title(self._channel_at(control, Role.CONTROL))
                yield self._at(after[control], f"it needs {title} to get as far as this task")
        text, suspects = "on the model this wait ends", "the kernels"
        if self._sim.loaded.configuration.is_open:
            text += ", since it assumes that the channel is fed or drained"
            suspects = "the channel's other end"
        elif any(core.is_opaque for core in self._sim.loaded.cores.values()):
            text += ", if the cores that it cannot run release what is waited for"
            suspects = "those cores"
        yield self._place(index).loc, f"{text}; look at {suspects}, and run codegen check"


def _written(op: StreamOp, address: int) -> int | None:
    """The word that an op writes to a register, if it writes there."""
    if op.opcode == Opcode.BLOCKWRITE:
        position, odd = divmod(address - op["register"], 4)
        return op.data[position] if not odd and 0 <= position < len(op.data) else None
    if op.opcode in (Opcode.WRITE, Opcode.MASKWRITE) and op["register"] == address:
        return op["value"] & op["mask"] if op.opcode == Opcode.MASKWRITE else op["value"]
    return None
