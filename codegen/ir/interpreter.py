"""Evaluates a control program for given arguments, as the emitted C does."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from math import inf
from typing import NamedTuple, assert_never

from codegen.diag import Code, CodegenError, Iteration, Loc, Report, UnrolledLoc, error_at
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.design import Channel, Pool
from codegen.ir.expr import Int, Var, evaluate
from codegen.ir.pools import holder_notes
from codegen.ir.queue import TaskQueue
from codegen.ir.sequence import QueueEvent
from codegen.support import limits

_WHILE_TRIP_COST = limits.LOOP_TRIPS >> 17
"""An iteration of a `while` counts as so many trips, so that an endless one is soon given up."""

Action = c.Effect | ir.WaitQueueNotFull | c.SyncOp
"""A statement that reaches the array or another controller."""


class ControllerTrace(NamedTuple):
    """What one controller of a group has learnt as it ran."""

    id: int = 0
    outcomes: Sequence[int] = ()
    """The results of its attempts and exchanges so far, in order."""


class OutcomeUnknown(Exception):
    """The program needs a result that the controller's trace does not have yet."""


class TooLong(Exception):
    """The call is longer than its caller has allowed."""


def check_failure(code: Code, loc: Loc, text: str, value: int) -> CodegenError:
    """The error for a check that failed for the given arguments."""
    is_about_value = code not in (Code.POOL_EXHAUSTED, Code.STREAM_TOO_LONG, Code.DOUBLE_FREE)
    return error_at(
        code, loc, f"{text}, but these arguments make it {value}" if is_about_value else text
    )


class _Queues(dict[int, TaskQueue]):
    def of(self, channel: Channel) -> TaskQueue:
        if channel.control not in self:
            self[channel.control] = TaskQueue(channel.depth)
        return self[channel.control]


class Interpreter:
    """One call of a program. It needs arguments that fit their types."""

    def __init__(
        self,
        program: c.Program,
        arguments: Sequence[int],
        report: Report,
        controller: ControllerTrace | None = None,
        most_trips: float = inf,
    ) -> None:
        self.loops: list[c.Loop] = []
        """The loops around the current statement, outermost first."""
        self._body = program.body
        self._report = report
        self._values: dict[Var, int] = dict(zip(program.scalars, arguments, strict=True))
        self._id, outcomes = controller or ControllerTrace()
        self._outcomes = iter(outcomes)
        self._trips, self._most_trips = 0, most_trips
        self._free = {pool: list(reversed(ids)) for pool, ids in program.pools.items()}
        self._holders: dict[Pool, dict[int, tuple[str, Loc]]] = {pool: {} for pool in self._free}
        self._tags: dict[tuple[Pool, int], int] = {}
        self._generation = ir.BY_HAND
        # The queue guard and safe reuse each report a push, so each has a record of a channel.
        self._guard_queues, self._reuse_queues = _Queues(), _Queues()

    def actions(self) -> Iterator[Action]:
        """Runs the program, and pauses at each action. A failed check raises its error."""
        return self._run(self._body)

    def value(self, value: Int) -> int:
        return evaluate(value, self._values)

    def iterations(self) -> tuple[Iteration, ...]:
        return tuple(Iteration(k.loc, k.counter.name, self._values[k.counter]) for k in self.loops)

    def _run(self, body: c.Body) -> Iterator[Action]:
        get, values = self.value, self._values
        for s in body:
            if isinstance(s, c.Effect):
                yield s
                continue
            match s:
                case c.Let():
                    values[s.result] = get(s.value)
                case c.Lookup():
                    values[s.result] = s.table[values[s.phase]]
                case c.Check():
                    if get(s.fails):
                        raise check_failure(s.code, s.loc, s.text, get(s.value))
                case c.Loop():
                    yield from self._loop(s)
                case c.Branch():
                    taken = get(s.condition)
                    yield from self._run(s.then if taken else s.otherwise)
                    values.update([(k.var, get(k.first if taken else k.second)) for k in s.carried])
                case ir.WaitQueueNotFull():
                    queue = self._guard_queues.of(s.channel)
                    if s.certain or queue.may_be_full:
                        queue.make_room()
                        yield s
                case c.UpdateQueue():
                    self._update(self._guard_queues.of(s.channel), s.event, s.token)
                case c.TrackInFlight():
                    queue = self._reuse_queues.of(s.channel)
                    if s.event is QueueEvent.PUSH:
                        queue.make_room()
                    self._update(queue, s.event, s.token, s.ids)
                case c.Pop():
                    self._define(s.result, self._pop(s))
                case c.Release():
                    self._free[s.pool].append(get(s.id))
                case c.TagBd():
                    self._generation += 1
                    tag = ir.BY_HAND if s.result is None else self._generation
                    self._tags[s.pool, get(s.id)] = tag
                    self._define(s.result, tag)
                case c.CheckBdTag():
                    if self._tags.pop((s.pool, get(s.id)), 0) != get(s.generation):
                        raise error_at(Code.DOUBLE_FREE, s.loc, s.text)
                case c.PreferProvenBd():
                    self._prefer_proven(s)
                case c.ReclaimMask():
                    values[s.result] = self._reclaim(s)
                case c.SyncOp():
                    if s.act is not ir.Act.ID:
                        yield s
                    self._define(s.result, self._outcome(s))
                case ir.Boundary():
                    pass
                case _:
                    assert_never(s)

    def _define(self, var: Var | None, value: int) -> None:
        if var is not None:
            self._values[var] = value

    def _loop(self, loop: c.Loop) -> Iterator[Action]:
        get, values = self.value, self._values
        lower, upper, step = get(loop.lower), get(loop.upper), get(loop.step)
        values.update([(k.var, get(k.first)) for k in loop.carried])
        if lower >= upper:
            return
        yield from self._run(loop.prologue)
        self._count_trips(loop, 0 if loop.is_while else -((lower - upper) // step))
        if not self.loops:
            self._report.activity = (
                "building",
                lambda: (values.get(loop.counter, lower) - lower) / (upper - lower),
            )
        self.loops.append(loop)
        for values[loop.counter] in range(lower, upper, step):
            if loop.is_while:
                if not values[loop.carried[-1].var]:
                    break
                self._count_trips(loop, _WHILE_TRIP_COST)
            yield from self._run(loop.body)
            values.update([(k.var, get(k.second)) for k in loop.carried])
        self.loops.pop()

    def _count_trips(self, loop: c.Loop, trips: int) -> None:
        self._trips += trips
        if self._trips > self._most_trips:
            raise TooLong
        if self._trips > limits.LOOP_TRIPS:
            message = f"these arguments make loops run more than {limits.LOOP_TRIPS:,} times"
            raise error_at(Code.TOO_LARGE, loop.loc, message, "the emitted C has no such limit")

    def _update(
        self, queue: TaskQueue, event: QueueEvent, token: Int, ids: Sequence[Int] = ()
    ) -> None:
        if event is QueueEvent.PUSH:
            queue.push(bool(self.value(token)), map(self.value, ids))
        else:
            queue.observe(event)

    def _pop(self, s: c.Pop) -> int:
        free, holders = self._free[s.pool], self._holders[s.pool]
        if not free:
            notes = holder_notes((id, *holders[id]) for id in sorted(holders))
            help = "free each task once it has finished; an await does not"
            raise error_at(Code.POOL_EXHAUSTED, s.loc, s.text, help, notes)
        holders[free[-1]] = s.text.partition(":")[0], UnrolledLoc(s.loc, self.iterations())
        return free.pop()

    def _prefer_proven(self, s: c.PreferProvenBd) -> None:
        free, queues = self._free[s.pool], list(map(self._reuse_queues.of, s.channels))

        def pushes_behind(id: int) -> float:
            counts = (queue.pushes_behind(id) for queue in queues)
            return min((count for count in counts if count is not None), default=inf)

        if free and pushes_behind(free[-1]) < inf:
            chosen = max(reversed(free), key=pushes_behind)
            free.remove(chosen)
            free.append(chosen)

    def _reclaim(self, s: c.ReclaimMask) -> int:
        queue = self._reuse_queues.of(s.channel)
        behind = queue.pushes_behind(self.value(s.id))
        if behind is None:
            return 0
        most, mask = s.channel.queue_kind.poll_for(behind)
        queue.drain_to(most)
        return mask

    def _outcome(self, s: c.SyncOp) -> int:
        if s.act not in (*ir.ATTEMPTS, *ir.EXCHANGES):
            return self._id
        outcome = next(self._outcomes, None)
        if outcome is None:
            raise OutcomeUnknown
        return outcome
