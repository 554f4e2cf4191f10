"""From the number of an op in a stream back to its source line and loop iteration."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from codegen.diag.source import Iteration, Loc
from codegen.ir import control as c
from codegen.ir.design import Channel
from codegen.txn.build import Action, ControllerTrace, Step, trace

_LOOK_AHEAD = 20_000


class Place(NamedTuple):
    loc: Loc
    op: int | None
    """Its number in the stream."""
    iterations: tuple[Iteration, ...] = ()
    controller: int | None = None
    """Where there are several."""

    @property
    def when(self) -> str:
        """To follow a clause about this place."""
        counters = ", ".join(f"%{item.counter} = {item.value}" for item in self.iterations)
        parts = [f"op {self.op}"] * (self.op is not None)
        parts += [f"on controller {self.controller}"] * (self.controller is not None)
        parts += [f"with {counters}"] * bool(counters)
        return f" ({', '.join(parts)})" if parts else ""

    @property
    def name(self) -> str:
        return f"line {self.loc.line}{self.when}" if self.loc.source.text else f"op {self.op}"


class SourceMap:
    """For a stream that comes with no source."""

    is_firmware = False

    def __init__(self, loc: Loc) -> None:
        self.loc = loc

    def is_descriptor(self, op: int) -> bool:
        """Whether firmware stands before the write of one."""
        return False

    def place(self, op: int) -> Place:
        return Place(self.loc, op)

    def later_pushes(self, op: int) -> Iterator[tuple[Channel, Place]]:
        """Those soon after this op."""
        return iter(())


class ProgramSourceMap(SourceMap):
    """Evaluates the program again, only when asked and only as far as needed."""

    def __init__(
        self, program: c.Program, arguments: Sequence[int], seat: ControllerTrace | None = None
    ) -> None:
        super().__init__(program.loc)
        self.seat = seat or ControllerTrace()
        self._program = program
        self._arguments = arguments
        self._steps: list[Step] = []
        self._covered = 0

    def _cost(self, statement: Action) -> int:
        if isinstance(statement, c.StartCounters):
            return len(statement.probes.writes[self.seat.id])
        return 2 if isinstance(statement, c.WriteBd) and statement.host else 1

    def _index(self, op: int) -> int:
        if op + _LOOK_AHEAD > self._covered:
            self._covered = 2 * (op + _LOOK_AHEAD)
            self._steps = trace(
                self._program, self._arguments, self._covered, self._cost, self.seat
            )
        return bisect_right(self._steps, op, key=lambda step: step.first_op) - 1

    def place(self, op: int) -> Place:
        index = self._index(op)
        step = self._steps[index] if index >= 0 else None
        is_known = step and op < step.first_op + step.ops
        return self._place(step, op) if step and is_known else super().place(op)

    def later_pushes(self, op: int) -> Iterator[tuple[Channel, Place]]:
        start = self._index(op) + 1
        for step in self._steps[start:]:
            if isinstance(step.statement, c.Push):
                yield step.statement.channel, self._place(step, step.first_op)

    def _place(self, step: Step, op: int | None) -> Place:
        loc = step.statement.loc
        iterations = sorted((*step.iterations, *loc.iterations), key=lambda item: item.loop.offset)
        return Place(loc, op, tuple(iterations))


class FirmwareProvenance(ProgramSourceMap):
    """The ops of firmware are its writes and its waits, whose numbers mean nothing to the user."""

    is_firmware = True

    def _cost(self, statement: Action) -> int:
        if isinstance(statement, c.WriteBd | c.BlockWrite):
            return len(statement.words)
        if isinstance(statement, c.Probe):
            return 0 if type(statement) is c.Sample else super()._cost(statement)
        return 2 + self._program.design.device.is_ve2 if isinstance(statement, c.Patch) else 1

    def is_descriptor(self, op: int) -> bool:
        index = self._index(op)
        return index >= 0 and isinstance(self._steps[index].statement, c.WriteBd)

    def place(self, op: int) -> Place:
        return super().place(op)._replace(op=None)

    def _place(self, step: Step, op: int | None) -> Place:
        return super()._place(step, None)


class TeamProvenance(SourceMap):
    """An op's number has its controller's id above `op_bits`."""

    is_firmware = True

    def __init__(self, program: c.Program, arguments: Sequence[int], op_bits: int) -> None:
        super().__init__(program.loc)
        self.outcomes: Callable[[int], Sequence[int]] = lambda id: ()
        """Of a controller, so far."""
        self._program = program
        self._arguments = arguments
        self._op_bits = op_bits
        self._seats: dict[int, FirmwareProvenance] = {}

    def _split(self, op: int) -> tuple[FirmwareProvenance, int]:
        id, own = divmod(op, 1 << self._op_bits)
        outcomes = self.outcomes(id)
        if id not in self._seats or len(self._seats[id].seat.outcomes) < len(outcomes):
            self._seats[id] = FirmwareProvenance(
                self._program, self._arguments, ControllerTrace(id, outcomes)
            )
        return self._seats[id], own

    def _of(self, seat: ControllerTrace, place: Place) -> Place:
        return place._replace(controller=seat.id if self._program.group.controllers > 1 else None)

    def is_descriptor(self, op: int) -> bool:
        source, own = self._split(op)
        return source.is_descriptor(own)

    def place(self, op: int) -> Place:
        source, own = self._split(op)
        return self._of(source.seat, source.place(own))

    def later_pushes(self, op: int) -> Iterator[tuple[Channel, Place]]:
        source, own = self._split(op)
        for channel, place in source.later_pushes(own):
            replica = self._program.group.replica(channel.tile, source.seat.id)
            yield replica.channel(channel.direction, channel.index), self._of(source.seat, place)
