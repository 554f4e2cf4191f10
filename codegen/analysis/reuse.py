"""Which frees may hand back a descriptor that the hardware has yet to finish with?"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from codegen.analysis import paths
from codegen.analysis.events import Event, queue_events
from codegen.analysis.tasks import Tasks
from codegen.ir import sequence as ir
from codegen.ir.sequence import QueueEvent


class _Queue(NamedTuple):
    """One channel's latest pushes, as they concern one task. Tuples run oldest first."""

    tokens: tuple[int, ...] = ()
    ours: tuple[bool, ...] = ()
    """Pushes of the task that are not proven finished."""
    waiting: int = 0
    """How many may still sit in the queue."""
    lost: bool = False
    """An unproven push of the task is older than those above."""
    blind: bool = False
    """A token is owed by an older push, so a wait proves nothing."""
    overflowed: bool = False
    """A push may have been dropped, so a poll for room proves nothing."""

    def with_room(self, depth: int) -> _Queue:
        """At most `depth - 1` pushes wait, and one runs."""
        if self.overflowed:
            return self._replace(waiting=min(self.waiting, depth - 1))
        older = max(len(self.ours) - depth, 0)
        ours = (False,) * older + self.ours[older:]
        return self._replace(ours=ours, waiting=min(self.waiting, depth - 1), lost=False)

    def pushed(self, token: int, ours: bool, depth: int) -> _Queue:
        drop = len(self.tokens) > depth
        return _Queue(
            (*self.tokens[drop:], token),
            (*self.ours[drop:], ours),
            min(self.waiting + 1, depth),
            self.lost or (drop and self.ours[0]),
            self.blind or (drop and self.tokens[0] == 1),
            self.overflowed or self.waiting == depth,
        )

    def waited(self) -> _Queue:
        if self.blind or 1 not in self.tokens:
            return self
        done = self.tokens.index(1) + 1
        tokens, ours = self.tokens[done:], self.ours[done:]
        waiting = min(self.waiting, len(tokens))
        return self._replace(tokens=tokens, ours=ours, waiting=waiting, lost=False)

    def idle(self) -> _Queue:
        return self._replace(ours=(False,) * len(self.ours), waiting=0, lost=False)


def unsafe_frees(sequence: ir.Sequence, tasks: Tasks, guarded: bool) -> list[ir.Free]:
    """Needs tasks whose meetings match. `guarded` says that the queue guard is on."""
    keys = {value: task.origin.channel.control for value, task in tasks.items()}
    frees: dict[Hashable, list[ir.Free]] = {}

    def steps(op: ir.Op) -> Iterator[tuple[Hashable, paths.Step]]:
        if type(op) is ir.Configure:
            yield keys[op.result], paths.Step(op, op.result, creates=True)
        elif type(op) is ir.Free:
            frees.setdefault(keys[op.task], []).append(op)
            yield keys[op.task], paths.Step(op, op.task)
        elif type(op) is ir.Await:
            event = Event(tasks[op.task].origin.channel, QueueEvent.WAIT)
            yield keys[op.task], paths.Step(op, None, event)
        elif type(op) is ir.Start:
            task = tasks[op.task]
            token = 0 if op.no_token else op.task if task.token is None else task.token
            event = Event(task.origin.channel, QueueEvent.PUSH, token)
            yield keys[op.task], paths.Step(op, op.task, event)
        else:
            for event in queue_events(op, sequence.design):
                yield event.channel.control, paths.Step(op, None, event)

    unsafe: dict[int, ir.Free] = {}

    def advance(step: paths.Step, named: bool, queue: _Queue) -> list[_Queue]:
        if step.event is None:
            if named and type(step.op) is ir.Free and (queue.lost or any(queue.ours)):
                unsafe[id(step.op)] = step.op
            return [queue]
        kind, depth = step.event.kind, step.event.channel.depth
        if kind is QueueEvent.PUSH:
            queue = queue.with_room(depth) if guarded else queue
            return [queue.pushed(token, named, depth) for token in step.event.tokens]
        if kind is QueueEvent.WAIT:
            return [queue.waited()]
        return [queue.idle() if kind is QueueEvent.IDLE else queue.with_room(depth)]

    for key, tree in paths.project(sequence.body, steps, keys).items():
        try:
            if key in frees:
                paths.Explorer(advance).explore(tree, _Queue())
        except paths.TooManyFacts:
            unsafe |= {id(op): op for op in frees[key]}
    return sorted(unsafe.values(), key=lambda op: op.loc.offset)
