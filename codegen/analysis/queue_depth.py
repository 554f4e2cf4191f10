"""Which pushes may find their channel's queue full?"""

from __future__ import annotations

from collections.abc import Container, Iterator
from typing import NamedTuple

from codegen.analysis import paths
from codegen.analysis.events import Event, queue_events
from codegen.analysis.queue_state import QueueState
from codegen.ir import sequence as ir
from codegen.ir.design import Channel
from codegen.ir.ops import QueueEvent
from codegen.ir.queue import TaskQueue


class Overflows(NamedTuple):
    channel: Channel
    pushes: list[ir.Op]
    """They stand in the order of the text."""
    is_certain: bool
    """The channel does the same in every call, so each of these pushes needs its poll."""


def overflows(sequence: ir.Sequence) -> Iterator[Overflows]:
    """Needs a sequence without tasks. Takes it that each push that it names gets its poll."""
    channels: dict[int, Channel] = {}

    def steps(op: ir.Op) -> Iterator[tuple[int, paths.Step]]:
        for event in queue_events(op, sequence.design):
            channels.setdefault(event.channel.control, event.channel)
            yield event.channel.control, paths.Step(op, None, event)

    for control, tree in paths.project(sequence.body, steps, {}).items():
        fixed = [
            (node.op, node.event)
            for node in tree
            if isinstance(node, paths.Step) and node.event and type(node.event.token) is int
        ]
        is_certain = len(fixed) == len(tree)
        found = _on_one_path(fixed, channels[control]) if is_certain else _on_any_path(tree)
        if pushes := sorted({id(op): op for op in found}.values(), key=lambda op: op.loc.offset):
            yield Overflows(channels[control], pushes, is_certain)


def channels_with(sequence: ir.Sequence, unfinished: int, controls: Container[int]) -> set[int]:
    """Finds those of the channels that may have this many tasks that are not proven finished."""
    found: set[int] = set()

    def steps(op: ir.Op) -> Iterator[tuple[int, paths.Step]]:
        for event in queue_events(op, sequence.design):
            if event.channel.control in controls:
                yield event.channel.control, paths.Step(op, None, event)

    def advance(step: paths.Step, _: bool, state: QueueState) -> list[QueueState]:
        assert step.event is not None
        states = state.after(step.event, is_marked=True, is_guarded=True)
        if any(sum(state.marked) >= unfinished for state in states):
            found.add(step.event.channel.control)
        return [] if step.event.channel.control in found else states

    for control, tree in paths.project(sequence.body, steps, {}).items():
        try:
            paths.Explorer(advance).explore(tree, QueueState())
        except paths.TooManyFacts:
            found.add(control)
    return found


def _on_one_path(events: list[tuple[ir.Op, Event]], channel: Channel) -> Iterator[ir.Op]:
    queue = TaskQueue(channel.depth)
    for op, event in events:
        if event.kind is not QueueEvent.PUSH:
            queue.observe(event.kind)
            continue
        if queue.may_be_full:
            yield op
            queue.make_room()
        queue.push(event.token != 0)


def _on_any_path(tree: list[paths.Node]) -> list[ir.Op]:
    found: list[ir.Op] = []

    def advance(step: paths.Step, _: bool, state: QueueState) -> list[QueueState]:
        assert step.event is not None
        if step.event.kind is QueueEvent.PUSH and state.waiting == step.event.channel.depth:
            found.append(step.op)
        return state.after(step.event, is_marked=False, is_guarded=True)

    try:
        paths.Explorer(advance).explore(tree, QueueState())
    except paths.TooManyFacts:  # A deep queue has many states. The C's record is exact anyway.
        steps = paths.steps_of(tree)
        return [step.op for step in steps if step.event and step.event.kind is QueueEvent.PUSH]
    return found
