"""Builds a stream in Python, for given arguments. It gives the words that the emitted C gives."""

from __future__ import annotations

import sys
from array import array
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import suppress
from math import inf
from typing import NamedTuple

from codegen.analysis.tasks import holder_notes
from codegen.devices import txn
from codegen.devices.txn import Loader
from codegen.diag.codes import Code
from codegen.diag.diagnostics import CodegenError, Report, error_at
from codegen.diag.source import Iteration, Loc, UnrolledLoc
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.design import Channel, Pool
from codegen.ir.expr import Int, Var, evaluate
from codegen.ir.queue import TaskQueue
from codegen.ir.sequence import QueueEvent
from codegen.support import limits
from codegen.txn.encode import Encoder

_MOST_RETRIES = 1 << 17
"""Iterations of `while` loops that a trace follows."""


class TooManyOps(Exception):
    pass


def build_stream(
    program: c.Program,
    arguments: Sequence[int],
    loader: Loader,
    report: Report,
    most_ops: float = inf,
) -> bytes:
    """Needs arguments that fit their types. A failed check is an error at its source line."""
    machine = _Machine(program, Encoder(program.design.device, loader), report, most_ops)
    machine.values.update(zip(program.scalars, arguments, strict=True))
    machine.run(program.body)
    words = machine.words
    words[: txn.HEADER_WORDS] = array(
        "I", (*txn.device_words(program.design.device), machine.ops, 4 * len(words))
    )
    if sys.byteorder == "big":
        words.byteswap()
    return words.tobytes()


Action = c.Effect | ir.WaitQueueNotFull | c.SyncOp


class Step(NamedTuple):
    """A statement as it is carried out."""

    first_op: int
    ops: int
    statement: Action
    iterations: tuple[Iteration, ...]
    """Of the loops around it that run-time values decide."""


class ControllerTrace(NamedTuple):
    """What one controller of a team has learnt as it ran."""

    id: int = 0
    outcomes: Sequence[int] = ()
    """Of its attempts and exchanges."""


def trace(
    program: c.Program,
    arguments: Sequence[int],
    ops: int,
    cost: Callable[[Action], int],
    seat: ControllerTrace,
) -> list[Step]:
    """The statements behind the first `ops` ops, or as many as can be evaluated.

    `cost` says how many ops a statement is.
    """
    tracer = _Tracer(program, ops, cost, seat)
    tracer.values.update(zip(program.scalars, arguments, strict=True))
    with suppress(CodegenError, TooManyOps):
        tracer.run(program.body)
    return tracer.steps


def failure(code: Code, loc: Loc, text: str, value: int) -> CodegenError:
    """The error for a check that failed for the given arguments."""
    is_about_value = code not in (Code.POOL_EXHAUSTED, Code.STREAM_TOO_LONG, Code.DOUBLE_FREE)
    return error_at(
        code, loc, f"{text}, but these arguments make it {value}" if is_about_value else text
    )


class _Queue:
    """The shadow of a task queue."""

    def __init__(self) -> None:
        self.tokens: list[int] = []
        self.owed = 0

    def retire(self, count: int) -> None:
        self.owed += sum(self.tokens[:count])
        del self.tokens[:count]

    def wait(self) -> None:
        if self.owed:
            self.owed -= 1
        elif 1 in self.tokens:
            del self.tokens[: self.tokens.index(1) + 1]


class _Machine:
    def __init__(
        self, program: c.Program, encoder: Encoder, report: Report, most_ops: float
    ) -> None:
        self._most_ops = most_ops
        self.values: dict[Var, int] = {}
        self.words = array("I", [0] * txn.HEADER_WORDS)
        self.ops = 0
        self._encoder = encoder
        self._report = report
        self._pools = {pool: list(reversed(ids)) for pool, ids in program.pools.items()}
        self._holders: dict[tuple[Pool, int], int] = {}
        self._ticket = ir.BY_HAND
        self._queues: defaultdict[int, _Queue] = defaultdict(_Queue)
        self._lanes: dict[int, TaskQueue] = {}
        self._takers: dict[tuple[Pool, int], tuple[str, Loc]] = {}
        self._loops: list[c.Loop] = []
        self._encoded: dict[int, tuple[int, list[Int]]] = {}
        self._trips = 0

    def _get(self, value: Int) -> int:
        return evaluate(value, self.values)

    def run(self, body: c.Body) -> None:
        get, values = self._get, self.values
        for s in body:
            if isinstance(s, c.Effect):
                self._append(s)
            elif isinstance(s, c.Let):
                values[s.var] = get(s.value)
            elif isinstance(s, c.Check):
                if get(s.fails):
                    raise failure(s.code, s.loc, s.text, get(s.value))
            elif isinstance(s, c.Loop):
                self._loop(s)
            elif isinstance(s, c.Branch):
                taken = get(s.condition)
                self.run(s.then if taken else s.otherwise)
                values.update([(k.var, get(k.first if taken else k.second)) for k in s.carried])
            elif isinstance(s, ir.WaitQueueNotFull | c.UpdateQueue):
                self._queue(s)
            elif isinstance(s, c.TrackInFlight):
                self._track(s)
            elif isinstance(s, c.SyncOp):
                self._ctl(s)
            elif isinstance(s, c.PreferProvenBd):
                self._vacate(s)
            elif isinstance(s, c.ReclaimBd):
                values[s.var] = self._reclaim(s)
            elif not isinstance(s, ir.Boundary):
                self._pool(s)

    def _ctl(self, statement: c.SyncOp) -> None:
        raise NotImplementedError

    def _append(self, statement: c.Effect | ir.WaitQueueNotFull) -> None:
        encoded = self._encoded.get(id(statement))
        if encoded is None:
            ops = self._encoder.encode(statement)
            encoded = len(ops), [w for form, args, data in ops for w in form.encode(args, data)]
            if self._loops:
                self._encoded[id(statement)] = encoded
        self.ops += encoded[0]
        if self.ops > self._most_ops:
            raise TooManyOps
        self.words.extend([w if isinstance(w, int) else self._get(w) for w in encoded[1]])
        if 4 * len(self.words) > limits.STREAM_BYTES:
            message = f"the stream grows beyond {limits.STREAM_BYTES >> 20} MiB"
            raise error_at(Code.TOO_LARGE, statement.loc, message)

    def _loop(self, loop: c.Loop) -> None:
        get, values = self._get, self.values
        lower, upper, step = get(loop.lower), get(loop.upper), get(loop.step)
        values.update([(k.var, get(k.first)) for k in loop.carried])
        if lower >= upper:
            return
        self.run(loop.prologue)
        self._count_trips(loop, 0 if loop.is_while else -((lower - upper) // step))
        if not self._loops:
            span = upper - lower
            self._report.activity = (
                "building",
                lambda: (values.get(loop.counter, lower) - lower) / span,
            )
        self._loops.append(loop)
        for values[loop.counter] in range(lower, upper, step):
            if loop.is_while and not values[loop.carried[-1].var]:
                break
            if loop.is_while:
                self._count_trips(loop, limits.LOOP_TRIPS // _MOST_RETRIES)
            self.run(loop.body)
            values.update([(k.var, get(k.second)) for k in loop.carried])
        self._loops.pop()

    def _count_trips(self, loop: c.Loop, trips: int) -> None:
        self._trips += trips
        if self._trips > limits.LOOP_TRIPS:
            message = f"these arguments make loops run more than {limits.LOOP_TRIPS:,} times"
            raise error_at(Code.TOO_LARGE, loop.loc, message, "the emitted C has no such limit")

    def _iterations(self) -> tuple[Iteration, ...]:
        return tuple(Iteration(k.loc, k.counter.name, self.values[k.counter]) for k in self._loops)

    def _lane(self, channel: Channel) -> TaskQueue:
        if channel.control not in self._lanes:
            self._lanes[channel.control] = TaskQueue(channel.depth)
        return self._lanes[channel.control]

    def _track(self, s: c.TrackInFlight) -> None:
        lane = self._lane(s.channel)
        if s.event is QueueEvent.PUSH:
            lane.observe(QueueEvent.ROOM)
            lane.push(bool(self._get(s.token)), map(self._get, s.ids))
        else:
            lane.observe(s.event)

    def _vacate(self, s: c.PreferProvenBd) -> None:
        free, lanes = self._pools[s.pool], list(map(self._lane, s.channels))

        def pushes_behind(id: int) -> float:
            counts = (lane.pushes_behind(id) for lane in lanes)
            return min((count for count in counts if count is not None), default=inf)

        if free and pushes_behind(free[-1]) < inf:
            chosen = max(reversed(free), key=pushes_behind)
            free.remove(chosen)
            free.append(chosen)

    def _reclaim(self, s: c.ReclaimBd) -> int:
        lane = self._lane(s.channel)
        behind = lane.pushes_behind(self._get(s.id))
        if behind is None:
            return 0
        most, mask = s.channel.queue_kind.poll_for(behind)
        lane.drain_to(most)
        return mask

    def _queue(self, statement: ir.WaitQueueNotFull | c.UpdateQueue) -> None:
        queue = self._queues[statement.channel.control]
        full = len(queue.tokens) == statement.channel.depth
        if isinstance(statement, ir.WaitQueueNotFull):
            if statement.certain or full:
                queue.retire(full)
                self._append(statement)
        elif statement.event is QueueEvent.PUSH:
            queue.tokens.append(self._get(statement.token))
        elif statement.event is QueueEvent.WAIT:
            queue.wait()
        else:
            queue.retire(len(queue.tokens) if statement.event is QueueEvent.IDLE else full)

    def _pool(self, statement: c.Pop | c.Release | c.TagBd | c.CheckBdTag) -> None:
        free = self._pools[statement.pool]
        if isinstance(statement, c.Pop):
            if not free:
                held = sorted(self._takers.items(), key=lambda item: item[0][1])
                notes = holder_notes(
                    (id, *who) for (pool, id), who in held if pool == statement.pool
                )
                help = "free each task once it has finished; an await does not"
                raise error_at(Code.POOL_EXHAUSTED, statement.loc, statement.text, help, notes)
            result = free.pop()
            place = UnrolledLoc(statement.loc, self._iterations())
            self._takers[statement.pool, result] = statement.text.partition(":")[0], place
        else:
            id = self._get(statement.id)
            if isinstance(statement, c.Release):
                free.append(id)
                return
            if isinstance(statement, c.CheckBdTag):
                if self._holders.pop((statement.pool, id), 0) != self._get(statement.generation):
                    raise failure(Code.DOUBLE_FREE, statement.loc, statement.text, id)
                return
            self._ticket += 1
            result = self._holders[statement.pool, id] = (
                ir.BY_HAND if statement.var is None else self._ticket
            )
        if statement.var is not None:
            self.values[statement.var] = result


class _Tracer(_Machine):
    def __init__(
        self,
        program: c.Program,
        most_ops: int,
        cost: Callable[[Action], int],
        seat: ControllerTrace,
    ) -> None:
        super().__init__(program, Encoder(program.design.device, "elf"), Report(), most_ops)
        self.steps: list[Step] = []
        self._cost = cost
        self._id, self._outcomes = seat.id, iter(seat.outcomes)

    def _ctl(self, statement: c.SyncOp) -> None:
        result: int | None = self._id
        if statement.act is not ir.Act.ID:
            self._append(statement)
        if statement.act in (*ir.ATTEMPTS, *ir.EXCHANGES):
            result = next(self._outcomes, None)
        if result is None:
            raise TooManyOps
        if statement.var is not None:
            self.values[statement.var] = result

    def _append(self, statement: Action) -> None:
        if self.ops >= self._most_ops:
            raise TooManyOps
        ops = self._cost(statement)
        self.steps.append(Step(self.ops, ops, statement, self._iterations()))
        self.ops += ops
