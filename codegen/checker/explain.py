"""`codegen explain`: what the op is that a driver reports as stuck."""

from __future__ import annotations

from array import array
from collections.abc import Iterator, Sequence
from itertools import islice

from codegen.checker.explorer import ScheduleExplorer
from codegen.checker.explorer import Stream as Workload
from codegen.devices import txn
from codegen.devices.tiles import Direction
from codegen.devices.txn import Opcode
from codegen.diag.codes import Code
from codegen.diag.diagnostics import Note, Report, error_at, show_note
from codegen.diag.source import start_of
from codegen.driver.options import Options, Selection, Timing
from codegen.driver.pipeline import for_stream
from codegen.frontend import Input
from codegen.ir.design import Channel, HostBuffer
from codegen.sim.context import RunContext
from codegen.sim.simulator import Simulator, open_design, open_for_stream
from codegen.sim.source_map import ProgramSourceMap, SourceMap
from codegen.txn.arguments import Arguments, bind_either
from codegen.txn.build import build_stream
from codegen.txn.listing import describe_op
from codegen.txn.reader import Stream

_POLLS = (Opcode.MASKPOLL, Opcode.MASKPOLL_BUSY)
_NO_OP = 0xFFFFFFFF
"""The driver reports this index when the firmware has begun no op."""


def explain(
    file: Input | None,
    stream: Stream | None,
    arguments: Arguments,
    index: int,
    selection: Selection,
    options: Options,
    report: Report,
) -> str:
    """Takes a design with its arguments, or a finished stream with or without its design."""
    if stream:
        sim = open_for_stream(file, stream, selection, options, report)
        if arguments:
            raise sim.misuse("a finished stream takes no --args")
        sim.require_fit(stream)
        buffers: Sequence[HostBuffer] = sim.stream_buffers(stream, selection.sequence)
        source_map = SourceMap(start_of(stream.name))
    else:
        assert file is not None
        sim = open_design(file, selection, options, report)
        program = for_stream(sim.program(selection.sequence))
        values = bind_either(program, arguments)
        stream = Stream("<stream>", build_stream(program, values, options.loader, report))
        buffers, source_map = program.buffers, ProgramSourceMap(program, values)
    ops = list(stream.ops(Report()))
    if index == _NO_OP:
        text = "0xFFFFFFFF means that the firmware had begun no op of the stream"
        return "\n".join(show_note(source_map.loc, text))
    if not 0 <= index < len(ops):
        help = "are these the arguments, and the flags, that it was built with?"
        if ops and index == len(ops):
            help += f" The firmware may count from 1: then it means --op {index - 1}"
        raise error_at(
            Code.USAGE, source_map.loc, f"the stream has {len(ops)} ops, from 0 on", help
        )
    sim.skips_kernels = True
    story = _Story(sim, ops, Workload(stream.words, buffers, (), source_map))
    return "\n".join(line for note in story.notes(index) for line in show_note(*note))


class _Story:
    def __init__(
        self, sim: Simulator, ops: Sequence[tuple[int, array[int]]], subject: Workload
    ) -> None:
        self._sim = sim
        self._ops = ops
        self._subject = subject
        self._judge = ScheduleExplorer(sim)
        self._place = subject.source_map.place
        tiles = {
            op[2] >> 20
            for _, op in ops
            if op[0] & 0xFF in (Opcode.WRITE, Opcode.BLOCKWRITE, Opcode.MASKWRITE, *_POLLS)
        }
        design = sim.loaded.design
        self._channels = [
            tile.channel(way, k)
            for tile in (design.locate(address << 20)[0] for address in tiles)
            for way in Direction
            for k in range(tile.kind.channels)
        ]

    def _at(self, op: int, text: str) -> Note:
        place = self._place(op)
        return place.loc, f"{text}{place.when}"

    def notes(self, index: int) -> Iterator[Note]:
        op = self._ops[index][1]
        yield self._at(index, describe_op(op, self._sim.device))
        if not _waits(op):
            earlier = (k for k in range(index - 1, -1, -1) if _waits(self._ops[k][1]))
            yield self._place(index).loc, "this op waits for nothing"
            yield from (self._at(k, "the last wait before it is here") for k in islice(earlier, 1))
        else:
            yield from self._supplier(index, op)
            yield from self._dataflow(index)
        if index > 0 and _waits(self._ops[index - 1][1]):
            text = f"the firmware may count from 1: then it means this wait, --op {index - 1}"
            yield self._at(index - 1, text)
        elif index == 0 and self._sim.device.name.startswith("npu1"):
            yield self._place(0).loc, "npu1 reports 0 wherever it stands; run codegen check"

    def _pushes(self, channel: Channel, before: int) -> list[tuple[int, bool]]:
        """The op of each, and whether it asks for a token."""
        token = channel.tile.kind.queue_fields["token"]
        words = (_written(op, channel.queue) for _, op in self._ops[:before])
        return [(k, bool(token.of(word))) for k, word in enumerate(words) if word is not None]

    def _supplier(self, index: int, op: array[int]) -> Iterator[Note]:
        design, loc = self._sim.loaded.design, self._place(index).loc
        if op[0] & 0xFF == Opcode.TCT:
            way, row, column, _ = op[2].to_bytes(4, "little")
            if way > 1 or not design.device.holds(column, row):
                return
            channel = design.tile(column, row).channel(Direction(way), op[3] >> 24)
            taken = sum(
                other[0] == op[0] and other[2:4] == op[2:4] for _, other in self._ops[:index]
            )
            tokens = [k for k, has_token in self._pushes(channel, index) if has_token]
            if taken >= len(tokens):
                counts = f"{len(tokens)} ask for a token, and this is wait {taken + 1}"
                yield loc, f"no push supplies it: {counts}"
                return
            push, what = (
                tokens[taken],
                f"token {taken + 1} of {self._title(channel)} comes when this task has finished",
            )
        else:
            found = [channel for channel in self._channels if channel.status == op[2]]
            if not found:
                return
            channel, pushes = found[0], self._pushes(found[0], index)
            unfinished = channel.queue_kind.unfinished_after(op[4], op[5])
            if len(pushes) <= unfinished:
                return
            push, what = (
                pushes[-1 - unfinished][0],
                f"that needs this task of {self._title(channel)} to finish",
            )
        yield self._at(push, what)
        pairs = ((f.source, f.destination, f.loc) for f in self._sim.loaded.configuration.flows)
        for source, destination, place in pairs:
            if channel is destination:
                yield place, f"its words come from {self._title(source)}"
            elif channel is source:
                yield place, f"its words must be taken by {self._title(destination)}"

    def _title(self, channel: Channel | None) -> str:
        return self._sim.loaded.title(channel) if channel else "a port that is not a DMA's"

    def _run_to(self, count: int) -> tuple[dict[int, int], list[Note]]:
        """For each channel, the push of the last task that is sure to have begun; and any error."""
        words = self._subject.words
        end = self._ops[count][0] if count < len(self._ops) else words[3] // 4
        part = words[:end]
        part[2 : txn.HEADER_WORDS] = array("I", (count, 4 * end))
        faults, _ = self._judge.run(self._subject._replace(words=part), Timing())
        errors = [fault.diagnostic for fault in faults if fault.diagnostic.severity == "error"]
        context = RunContext(self._sim.loaded, [], self._subject.source_map)
        notes = [n for e in errors for n in ((e._loc, f"on the model, {e.message}"), *e._notes)]
        notes += [(e._loc, f"help: {e.help}") for e in errors if e.help]
        return {
            c.control: a.proven_by for c, a in context.channels() if a.proven and a.proven_by >= 0
        }, notes

    def _dataflow(self, index: int) -> Iterator[Note]:
        after, hang = self._run_to(index + 1)
        if hang:
            yield from hang
            return
        before, _ = self._run_to(index)
        titles = {channel.control: self._title(channel) for channel in self._channels}
        new = [control for control, push in after.items() if before.get(control) != push]
        for control in new if len(new) > 1 else ():
            yield self._at(
                after[control],
                f"it needs {titles.get(control, 'a channel')} to get as far as this task",
            )
        is_open = self._sim.loaded.configuration.is_open
        text = "on the model this wait ends"
        text += ", since it assumes that the channel is fed or drained" * is_open
        suspects = "the channel's other end" if is_open else "the kernels"
        yield self._place(index).loc, f"{text}; look at {suspects}, and run codegen check"


def _written(op: array[int], address: int) -> int | None:
    opcode = op[0] & 0xFF
    if opcode == Opcode.BLOCKWRITE and address in range(op[2], op[2] + 4 * (len(op) - 4), 4):
        return op[4 + (address - op[2]) // 4]
    if opcode in (Opcode.WRITE, Opcode.MASKWRITE) and op[2] == address:
        return op[4] & op[5] if opcode == Opcode.MASKWRITE else op[4]
    return None


def _waits(op: array[int]) -> bool:
    return op[0] & 0xFF in (Opcode.TCT, *_POLLS)
