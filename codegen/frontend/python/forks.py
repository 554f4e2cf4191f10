"""Follows the tasks of the open scopes through a run-time branch.

A task that only one side makes leaves the branch together with a vacant one from the other side,
so the scope can free it on every path. Its count of tokens becomes a run-time value.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from codegen.devices.limits import pattern_limits
from codegen.frontend.python.builder import Region, current
from codegen.frontend.python.merging import Leaf, can_merge
from codegen.frontend.python.tasks import Task, pending
from codegen.frontend.python.values import Int, Number, interval, is_same_here, negation
from codegen.ir import design as parts
from codegen.ir import sequence as ir


class _Side:
    def __init__(self, region: Region) -> None:
        self.region = region
        self.made: dict[ir.Value, Task] = {}
        """The scopes have yet to finish these."""
        self.counts: dict[ir.Value, Number] = {}
        """It leaves these earlier tasks with so many tokens."""
        self.tokens = Counter[parts.Channel]()


class Fork:
    def __init__(self, condition: Int) -> None:
        self._condition = condition
        self._sides: list[_Side] = []
        self._earlier: dict[ir.Value, Task] = {}
        self._pairs: dict[tuple[ir.Value, ir.Value], tuple[Task, Task, Task]] = {}

    @contextmanager
    def side(self, region: Region) -> Iterator[None]:
        """What the side does to tasks is noted, and then undone."""
        state, side = pending(), _Side(region)
        marks = [(scope, scope.mark()) for scope in state.scopes]
        outer = state.tokens, state.recounted
        state.tokens, state.recounted = state.tokens.copy(), {}
        try:
            yield
            side.tokens = state.tokens
            for scope, mark in marks:
                side.made |= {task._value: task for task in scope.unfinished(mark)}
            for value, (task, before) in state.recounted.items():
                if task._region is not region and task._region.is_open:
                    self._earlier[value], side.counts[value] = task, task._tokens
                    task._tokens = before
        finally:
            state.tokens, state.recounted = outer
            for scope, mark in marks:
                scope.forget(mark)
        self._sides.append(side)

    def following(self, leaf: Leaf) -> Leaf:
        """Where a variable holds a new task of each side, its scope goes on with that value."""

        def follow(a: Any, b: Any, name: str) -> Any:
            if not isinstance(a, Task):
                return leaf(a, b, name)
            key, (then, otherwise) = (a._value, b._value), self._sides
            if key not in self._pairs:
                if not (key[0] in then.made and key[1] in otherwise.made and _are_alike(a, b)):
                    return leaf(a, b, name)
                del then.made[key[0]], otherwise.made[key[1]]
                self._pairs[key] = a, b, leaf(a, b, name)
            return self._pairs[key][2]

        return follow

    def join(self, leaf: Leaf) -> None:
        """Hands the scopes one task, and one count of tokens, for what the two sides leave."""
        state, (then, otherwise), follow = pending(), self._sides, self.following(leaf)
        for task in list(then.made.values()):
            like = (other for other in otherwise.made.values() if _are_alike(task, other))
            follow(task, next(like, None) or _vacancy(task, otherwise), task._value.name)
        for task in list(otherwise.made.values()):
            follow(_vacancy(task, then), task, task._value.name)

        counts = [(task, a._tokens, b._tokens) for a, b, task in self._pairs.values()]
        for task, _, _ in counts:
            assert task._scope
            task._is_followed = True
            task._scope.adopt(task)
        for value, task in self._earlier.items():
            first, second = (side.counts.get(value, task._tokens) for side in self._sides)
            counts.append((task, first, second))
        sure = Counter[parts.Channel]()
        for task, first, second in counts:
            channel = task._origin.channel
            for side, count in ((then, first), (otherwise, second)):
                with current().nested(side.region):
                    side.tokens[channel] -= interval(count)[0]
            task._recount(self._either(first, second, leaf))
            sure[channel] += interval(task._tokens)[0]
            state.senders.setdefault(channel, {})[task._value] = task
        state.tokens = (then.tokens & otherwise.tokens) + sure

    def _either(self, first: Number, second: Number, leaf: Leaf) -> Number:
        if is_same_here(first, second):
            return first
        if type(first) is type(second) is int and {first, second} == {0, 1}:
            return self._condition if first else negation(self._condition)
        return leaf(first, second, "tokens")


def _are_alike(a: Task, b: Task) -> bool:
    return can_merge(a, b) and a._scope is b._scope and a._origin.token == b._origin.token


def _vacancy(like: Task, side: _Side) -> Task:
    """Configures a task that only holds ids."""
    origin, value = like._origin, ir.Value(like._value.name, 64)
    value.is_task, first = True, origin.bds[0]
    word = pattern_limits(origin.channel.tile.kind, first.view.element_bits).grain
    vacant = ir.Bd(first.view, ((0, 1),), word, (), (), first.loc, is_vacant=True)
    bds = tuple(vacant._replace(successor=bd.successor) for bd in origin.bds)
    op = origin._replace(result=value, bds=bds, repeat=0)
    with current().nested(side.region):
        current().add(op)
        side.made[value] = task = Task(value, op, like._runs if type(like._runs) is int else None)
    task._scope = like._scope
    return task
