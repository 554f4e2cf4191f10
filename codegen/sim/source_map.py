"""Maps the number of an op that the model reports to its source line and loop iterations."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from itertools import count, takewhile
from typing import NamedTuple

from codegen.devices import tile_address
from codegen.diag import Iteration, Loc, start_of
from codegen.ir import control as c
from codegen.ir.design import Channel
from codegen.ir.interpreter import Action, ControllerTrace
from codegen.txn.origins import Origin, Origins
from codegen.txn.stream import Stream
from codegen.txn.waits import Wait, statement_waits, stream_waits

_LOOK_AHEAD_OPS = 40_000


class Place(NamedTuple):
    loc: Loc
    op: int | None
    """The op's number in the stream. Firmware has no such numbers."""
    iterations: tuple[Iteration, ...] = ()
    controller: int | None = None
    """The controller that runs the op, if there are several."""

    @property
    def when(self) -> str:
        """A parenthesis that can follow a clause about this place."""
        parts = [] if self.op is None else [f"op {self.op}"]
        if self.controller is not None:
            parts.append(f"on controller {self.controller}")
        if self.iterations:
            parts.append("with " + ", ".join(f"%{k.counter} = {k.value}" for k in self.iterations))
        return f" ({', '.join(parts)})" if parts else ""

    @property
    def name(self) -> str:
        return f"line {self.loc.line}{self.when}" if self.loc.source.text else f"op {self.op}"


class SourceMap:
    """Places the ops of a stream. Without their origins, they are all at `loc`."""

    is_firmware = False

    def __init__(
        self, loc: Loc, origins: Origins | None = None, stream: Stream | None = None
    ) -> None:
        self.loc = loc
        self.stream = stream
        self._origins = origins

    @staticmethod
    def of(stream: Stream) -> SourceMap:
        origins = stream.origins
        return SourceMap(origins.loc if origins else start_of(stream.name), origins, stream)

    def is_descriptor(self, op: int) -> bool:
        """Whether firmware that stands at this op is about to write a descriptor."""
        origin = self._origin(op) if self.is_firmware else None
        return origin is not None and isinstance(origin.statement, c.WriteBd)

    def place(self, op: int, column: int | None = None) -> Place:
        """`column` picks one of the waits that the optimiser has joined."""
        origin, number = self._origin(op), None if self.is_firmware else op
        if origin is None:
            return Place(self.loc, number)
        s = origin.statement
        waits = c.single_waits(s) if type(s) is c.TakeTokens and s.joined else []
        loc = next((wait.loc for wait in waits if wait.column == column), s.loc)
        return Place(loc, number, origin.iterations)

    def later_pushes(self, op: int) -> Iterator[tuple[Channel, Place]]:
        """The pushes that follow soon after this op."""
        for later in range(max(op + 1, 0), op + _LOOK_AHEAD_OPS):
            origin = self._origin(later)
            if origin is None:
                return
            if isinstance(origin.statement, c.Push):
                yield origin.statement.channel, self.place(later)

    def waits(self, after: int, before: int | None = None) -> Iterator[Wait]:
        """Gives the waits between two ops, or from one to the end."""
        if self.stream:
            first = bisect_right(self._waits, after, key=lambda wait: wait.op)
            rest: Iterator[Wait] = (self._waits[k] for k in range(first, len(self._waits)))
            return takewhile(lambda wait: before is None or wait.op < before, rest)
        if self._origins is None:
            return iter(())
        ops = count(max(after + 1, 0)) if before is None else range(max(after + 1, 0), before)
        origins = filter(None, takewhile(bool, map(self._origin, ops)))
        return statement_waits(self._origins.design, origins)

    @cached_property
    def _waits(self) -> list[Wait]:
        assert self.stream
        return list(stream_waits(self.stream))

    def _origin(self, op: int) -> Origin | None:
        return self._origins.of(op) if self._origins else None


class FirmwareSourceMap(SourceMap):
    """The ops of firmware are its register writes and its waits."""

    is_firmware = True

    def __init__(
        self, program: c.Program, arguments: Sequence[int], trace: ControllerTrace | None = None
    ) -> None:
        self.trace = trace or ControllerTrace()
        self._address_words = 3 if program.design.device.is_ve2 else 2
        super().__init__(program.loc, Origins(program, arguments, self._count_ops, trace))

    def _count_ops(self, s: Action) -> int:
        match s:
            case c.WriteBd() | c.BlockWrite():
                return len(s.words)
            case c.Patch():
                return self._address_words
            case c.StartCounters():
                return len(s.probes.writes[self.trace.id])
            case c.Sample():
                return 0
        return 1


class GroupSourceMap(SourceMap):
    """In a group of controllers, an op's number has its controller's id above `op_bits`."""

    is_firmware = True

    def __init__(self, program: c.Program, arguments: Sequence[int], op_bits: int) -> None:
        super().__init__(program.loc)
        self.outcomes: Callable[[int], Sequence[int]] = lambda id: ()
        """Gives the results that a controller has had so far."""
        self._program = program
        self._arguments = arguments
        self._op_bits = op_bits
        self._maps: dict[int, FirmwareSourceMap] = {}

    def _split(self, op: int) -> tuple[FirmwareSourceMap, int]:
        id, own = divmod(op, 1 << self._op_bits)
        trace = ControllerTrace(id, self.outcomes(id))
        if id not in self._maps or len(self._maps[id].trace.outcomes) < len(trace.outcomes):
            self._maps[id] = FirmwareSourceMap(self._program, self._arguments, trace)
        return self._maps[id], own

    def _on(self, id: int, place: Place) -> Place:
        return place._replace(controller=id if self._program.group.controllers > 1 else None)

    def is_descriptor(self, op: int) -> bool:
        source, own = self._split(op)
        return source.is_descriptor(own)

    def place(self, op: int, column: int | None = None) -> Place:
        source, own = self._split(op)
        return self._on(source.trace.id, source.place(own))

    def waits(self, after: int, before: int | None = None) -> Iterator[Wait]:
        """Between the ops of two controllers stand the waits that either has had before its own."""
        first, start = self._split(after)
        second, end = (first, None) if before is None else self._split(before)
        spans = [(first, start, end)]
        if first.trace.id != second.trace.id:
            spans = [(first, -1, start), (second, -1, end)]
        for source, low, high in spans:
            id = source.trace.id
            for op, status in source.waits(low, high):
                shift = tile_address(id * self._program.group.columns, 0)
                yield Wait(id << self._op_bits | op, status and status + shift)

    def later_pushes(self, op: int) -> Iterator[tuple[Channel, Place]]:
        source, own = self._split(op)
        id = source.trace.id
        for channel, place in source.later_pushes(own):
            replica = self._program.group.replica(channel.tile, id)
            yield replica.channel(channel.direction, channel.index), self._on(id, place)
