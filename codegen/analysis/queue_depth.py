"""Which pushes may find their channel's queue full?"""

from __future__ import annotations

from collections.abc import Hashable, Iterator
from typing import NamedTuple

from codegen.analysis import paths
from codegen.analysis.events import Event, queue_events
from codegen.ir import sequence as ir
from codegen.ir.sequence import QueueEvent

_Queue = tuple[tuple[int, ...], int]
"""The token flags of the pushes that may be waiting, oldest first, and the number of tokens
that pushes which have left the queue still owe."""


class Overflows(NamedTuple):
    pushes: list[tuple[ir.Op, Event]]
    """In textual order. All are on one channel."""
    certain: bool
    """The channel does the same in every call, so each of them needs its poll."""


def analyse(sequence: ir.Sequence) -> list[Overflows]:
    """Needs a sequence without tasks. Gives an entry for each channel that can overflow."""

    def steps(op: ir.Op) -> Iterator[tuple[Hashable, paths.Step]]:
        for event in queue_events(op, sequence.design):
            yield event.channel.control, paths.Step(op, None, event)

    trees = paths.project(sequence.body, steps, {}).values()
    return [found for found in map(_channel, trees) if found.pushes]


def _channel(tree: list[paths.Node]) -> Overflows:
    found: dict[int, tuple[ir.Op, Event]] = {}
    fixed = [n for n in tree if type(n) is paths.Step and n.event and type(n.event.token) is int]
    certain = len(fixed) == len(tree)

    def advance(step: paths.Step, named: bool, queue: _Queue) -> list[_Queue]:
        (tokens, owed), event = queue, step.event
        assert event is not None
        if event.kind is QueueEvent.WAIT:
            if owed:  # In a loop the count is unbounded, so there it is never paid off.
                return [(tokens, owed - certain)]
            return [(tokens[tokens.index(1) + 1 :] if 1 in tokens else tokens, 0)]
        full = len(tokens) == event.channel.depth
        gone = len(tokens) if event.kind is QueueEvent.IDLE else int(full)
        if gone:
            owed, tokens = owed + sum(tokens[:gone]), tokens[gone:]
            owed = owed if certain else min(owed, 1)
        if event.kind is not QueueEvent.PUSH:
            return [(tokens, owed)]
        if full:
            found[id(step.op)] = step.op, event
        return [((*tokens, token), owed) for token in event.tokens]

    queue: _Queue = ((), 0)
    if certain:
        for step in fixed:
            (queue,) = advance(step, False, queue)
    else:
        try:
            paths.Explorer(advance).explore(tree, queue)
        except paths.TooManyFacts:  # A deep queue has many states. The shadow is exact anyway.
            for step in paths.steps_of(tree):
                if step.event and step.event.kind is QueueEvent.PUSH:
                    found[id(step.op)] = step.op, step.event
    return Overflows(sorted(found.values(), key=lambda push: push[0].loc.offset), certain)
