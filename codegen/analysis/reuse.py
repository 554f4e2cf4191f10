"""Which frees and memcpys may give up a descriptor that the hardware has yet to finish with?"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from functools import partial
from typing import NamedTuple

from codegen.analysis import paths
from codegen.analysis.completion import BdKey
from codegen.analysis.events import Event, queue_events
from codegen.analysis.tasks import Tasks
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Design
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

    def after(self, event: Event, ours: bool, guarded: bool) -> list[_Queue]:
        depth = event.channel.depth
        if event.kind is QueueEvent.PUSH:
            queue = self.with_room(depth) if guarded and not event.channel.is_trace else self
            return [queue.pushed(token, ours, depth) for token in event.tokens]
        if event.kind is QueueEvent.WAIT:
            return [self.waited()]
        return [self.idle() if event.kind is QueueEvent.IDLE else self.with_room(depth)]

    @property
    def is_unproven(self) -> bool:
        return self.lost or any(self.ours)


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
        for event in _events(op, tasks, sequence.design):
            subject = op.task if type(op) is ir.Start else None
            yield event.channel.control, paths.Step(op, subject, event)

    unsafe: dict[int, ir.Free] = {}

    def advance(step: paths.Step, named: bool, queue: _Queue) -> list[_Queue]:
        if step.event is not None:
            return queue.after(step.event, named, guarded)
        if named and type(step.op) is ir.Free and queue.is_unproven:
            unsafe[id(step.op)] = step.op
        return [queue]

    for key, tree in paths.project(sequence.body, steps, keys).items():
        try:
            if key in frees:
                paths.Explorer(advance).explore(tree, _Queue())
        except paths.TooManyFacts:
            unsafe |= {id(op): op for op in frees[key]}
    return sorted(unsafe.values(), key=lambda op: op.loc.offset)


def unsafe_memcpys(sequence: ir.Sequence, tasks: Tasks, guarded: bool) -> set[BdKey]:
    """The ids that a memcpy may rewrite while an earlier memcpy is using them."""
    channels: dict[BdKey, set[int]] = {}
    ids: dict[int, set[BdKey]] = {}
    for op in traverse.walk(sequence.body):
        if type(op) is ir.Memcpy and (key := memcpy_key(op)):
            channels.setdefault(key, set()).add(op.channel.control)
            ids.setdefault(op.channel.control, set()).add(key)

    def steps(op: ir.Op) -> Iterator[tuple[tuple[int, BdKey], paths.Step]]:
        if type(op) is ir.Memcpy and (own := memcpy_key(op)):
            yield from (((control, own), paths.Step(op)) for control in channels[own])
        for event in _events(op, tasks, sequence.design):
            control = event.channel.control
            yield from (((control, k), paths.Step(op, None, event)) for k in ids.get(control, ()))

    unsafe: set[BdKey] = set()

    def advance(key: BdKey, step: paths.Step, named: bool, queue: _Queue) -> list[_Queue]:
        if step.event is not None:
            is_ours = type(step.op) is ir.Memcpy and memcpy_key(step.op) == key
            return queue.after(step.event, is_ours, guarded)
        if queue.is_unproven:
            unsafe.add(key)
        return [] if key in unsafe else [queue]

    trees = paths.project(sequence.body, steps, {}) if ids else {}
    for key, users in channels.items():
        for control in users:
            try:
                paths.Explorer(partial(advance, key)).explore(trees[control, key], _Queue())
            except paths.TooManyFacts:
                unsafe.add(key)
    return unsafe


def memcpy_key(op: ir.Memcpy) -> BdKey | None:
    """None for an id that lowering will refuse."""
    id = op.bd.id
    return (op.channel.tile.address, id) if type(id) is int and id in op.channel.pool.ids else None


def _events(op: ir.Op, tasks: Tasks, design: Design) -> tuple[Event, ...]:
    if type(op) is ir.Await:
        return (Event(tasks[op.task].origin.channel, QueueEvent.WAIT),)
    if type(op) is ir.Start:
        task = tasks[op.task]
        token = 0 if op.no_token else op.task if task.token is None else task.token
        return (Event(task.origin.channel, QueueEvent.PUSH, token),)
    return queue_events(op, design)
