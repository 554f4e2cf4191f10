"""Which frees and memcpys may give up a descriptor that the hardware has yet to finish with?"""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial

from codegen.analysis import paths
from codegen.analysis.completion import BdKey
from codegen.analysis.events import Event, queue_events
from codegen.analysis.queue_state import QueueState
from codegen.analysis.reserved_ids import ReservedIds, memcpy_key
from codegen.analysis.tasks import Tasks
from codegen.ir import sequence as ir
from codegen.ir.design import Design
from codegen.ir.sequence import QueueEvent


def unsafe_frees(sequence: ir.Sequence, tasks: Tasks, guarded: bool) -> list[ir.Free]:
    """Needs tasks whose phis match. `guarded` says that the queue guard is on."""
    keys = {value: task.origin.channel.control for value, task in tasks.items()}
    frees: dict[int, list[ir.Free]] = {}

    def steps(op: ir.Op) -> Iterator[tuple[int, paths.Step]]:
        if type(op) is ir.Configure:
            yield keys[op.result], paths.Step(op, op.result, creates=True)
        elif type(op) is ir.Free:
            frees.setdefault(keys[op.task], []).append(op)
            yield keys[op.task], paths.Step(op, op.task)
        for event in _events(op, tasks, sequence.design):
            subject = op.task if type(op) is ir.Start else None
            yield event.channel.control, paths.Step(op, subject, event)

    unsafe: dict[int, ir.Free] = {}

    def advance(step: paths.Step, named: bool, queue: QueueState) -> list[QueueState]:
        if step.event is not None:
            return queue.after(step.event, named, guarded and not step.event.channel.is_trace)
        if named and type(step.op) is ir.Free and queue.is_unproven:
            unsafe[id(step.op)] = step.op
        return [queue]

    for key, tree in paths.project(sequence.body, steps, keys).items():
        try:
            if key in frees:
                paths.Explorer(advance).explore(tree, QueueState())
        except paths.TooManyFacts:
            unsafe |= {id(op): op for op in frees[key]}
    return sorted(unsafe.values(), key=lambda op: op.loc.offset)


def unsafe_memcpys(
    sequence: ir.Sequence, tasks: Tasks, reserved: ReservedIds, guarded: bool
) -> set[BdKey]:
    """The ids that a memcpy may rewrite while an earlier memcpy is using them."""
    channels = {key: {user.control for user in users} for key, users in reserved.memcpys.items()}
    ids: dict[int, list[BdKey]] = {}
    for key, controls in channels.items():
        for control in controls:
            ids.setdefault(control, []).append(key)

    def steps(op: ir.Op) -> Iterator[tuple[tuple[int, BdKey], paths.Step]]:
        if type(op) is ir.Memcpy and (own := memcpy_key(op)):
            yield from (((control, own), paths.Step(op)) for control in channels[own])
        for event in _events(op, tasks, sequence.design):
            control = event.channel.control
            yield from (((control, k), paths.Step(op, None, event)) for k in ids.get(control, ()))

    unsafe: set[BdKey] = set()

    def advance(key: BdKey, step: paths.Step, named: bool, queue: QueueState) -> list[QueueState]:
        if step.event is not None:
            is_ours = type(step.op) is ir.Memcpy and memcpy_key(step.op) == key
            return queue.after(step.event, is_ours, guarded and not step.event.channel.is_trace)
        if queue.is_unproven:
            unsafe.add(key)
        return [] if key in unsafe else [queue]

    trees = paths.project(sequence.body, steps, {}) if ids else {}
    for key, users in channels.items():
        for control in users:
            try:
                paths.Explorer(partial(advance, key)).explore(trees[control, key], QueueState())
            except paths.TooManyFacts:
                unsafe.add(key)
    return unsafe


def _events(op: ir.Op, tasks: Tasks, design: Design) -> tuple[Event, ...]:
    if type(op) is ir.Await:
        return (Event(tasks[op.task].origin.channel, QueueEvent.WAIT),)
    if type(op) is ir.Start:
        task = tasks[op.task]
        token = 0 if op.no_token else op.task if task.token is None else task.token
        return (Event(task.origin.channel, QueueEvent.PUSH, token),)
    return queue_events(op, design)
