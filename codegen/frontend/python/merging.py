"""One value for two paths: the integers and tasks in which they differ become new run-time ones."""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from typing import Any

from codegen.codes import Code
from codegen.frontend.python.builder import error
from codegen.frontend.python.state import (
    CONTAINERS,
    Changes,
    Container,
    Journal,
    Slots,
    Unusable,
    Variables,
    fill,
    slots_of,
)
from codegen.frontend.python.tasks import Task
from codegen.frontend.python.values import Int, is_bool, is_integer, is_same_here, number
from codegen.frontend.python.views import View
from codegen.source import Loc

ABSENT: Any = object()
"""In place of a variable that has not been assigned."""

UNWANTED: Any = object()
"""The result of a function on a path that has not returned, where any value would do."""
CHOSEN = "choice"

Leaf = Callable[[Any, Any, str], Any]
"""Takes two integers or two tasks, and a name for the one that stands for both."""


class Merger:
    """`changes` has, for each of the two paths, what containers hold there."""

    def __init__(
        self, journal: Journal, leaf: Leaf, what: str, loc: Loc, changes: tuple[Changes, Changes]
    ) -> None:
        self._changes = changes
        self.mismatches: list[tuple[Any, Any]] = []
        """The pairs that no one value could stand for."""
        self._journal = journal
        self._leaf = leaf
        self._what = what
        self._loc = loc
        self._done: dict[tuple[int, int], Any] = {}

    def _contents(self, a: Container, b: Container) -> list[Slots]:
        pairs = zip((a, b), self._changes, strict=True)
        return [side[id(c)][1] if id(c) in side else slots_of(c) for c, side in pairs]

    def slots(self, container: Container) -> Slots:
        first, second = self._contents(container, container)
        if list(first) != list(second) and type(container) is not Variables:
            message = (
                f"the size or order of a {type(container).__name__} depends on this {self._what}"
            )
            help = "assign to its items, or take one out for each that is put in"
            raise error(Code.PATH_DEPENDENT, message, help)
        return {
            key: self.value(first.get(key, ABSENT), second.get(key, ABSENT), _name(key))
            for key in first | second
        }

    def value(self, a: Any, b: Any, name: str) -> Any:
        if a is b or type(a) is Unusable:
            return a
        if type(b) is Unusable:
            self.mismatches.append((a, b))
            return b
        if a is UNWANTED or b is UNWANTED:
            a, b = (_like(b), b) if a is UNWANTED else (a, _like(a))
            return self.value(a, b, name)
        if is_integer(a) and is_integer(b):
            a, b = number(a), number(b)
            return a if is_same_here(a, b) and is_bool(a) == is_bool(b) else self._leaf(a, b, name)
        if type(a) is type(b):
            if isinstance(a, Task) and _can_meet(a, b):
                return self._leaf(a, b, name)
            if isinstance(a, View) and _are_alike(a, b):
                return self._view(a, b, name)
            if isinstance(a, slice):
                return slice(
                    *self.value((a.start, a.stop, a.step), (b.start, b.stop, b.step), name)
                )
            if isinstance(a, (tuple, *CONTAINERS)):
                ours, theirs = self._contents(a, b)
                if list(ours) == list(theirs):
                    return self._collection(a, b, ours, theirs, name)
            if type(a).__module__.startswith(("builtins", "codegen")) and _are_equal(a, b):
                return a
        self.mismatches.append((a, b))
        return self._unusable(a, b, name)

    def _view(self, a: View, b: View, name: str) -> View:
        offset = self.value(a._offset, b._offset, f"{name}_offset")
        axes = self.value(a._axes, b._axes, f"{name}_axis")
        if offset is a._offset and axes is a._axes:
            return a
        view = View(a._storage, offset, axes)
        view._is_explicit = a._is_explicit
        return view

    def _collection(self, a: Any, b: Any, ours: Slots, theirs: Slots, name: str) -> Any:
        if (id(a), id(b)) in self._done:
            return self._done[id(a), id(b)]
        items = {k: self.value(ours[k], theirs[k], f"{name}_{_name(k)}") for k in ours}
        if isinstance(a, tuple):
            is_kept = all(items[k] is ours[k] for k in ours)
            return a if is_kept else tuple.__new__(type(a), items.values())
        new = a.copy()
        fill(new, items)
        self._journal.stand_in(new, a, b)
        self._done[id(a), id(b)] = new
        return new

    def _unusable(self, a: Any, b: Any, name: str) -> Unusable:
        note, name = (self._loc, f"the {self._what} is here"), "this" if name == CHOSEN else name
        if a is ABSENT or b is ABSENT:
            message = f"{name} has no value on some paths through a run-time {self._what}"
            return Unusable(message, f"assign it before the {self._what}", note)
        message = f"{name} is {_title(a)} or {_title(b)}, depending on a run-time {self._what}"
        help = "only integers, views of one buffer and like tasks of one channel can differ"
        if {type(a), type(b)} == {Task, type(None)}:
            help = "start the first task before it, or declare a range that makes the loop run"
        return Unusable(message, help, note)


def _like(thing: Any) -> Any:
    """Constants in the same shape."""
    if isinstance(thing, Int):
        return False if thing.is_bool else 0
    if isinstance(thing, tuple):
        return tuple.__new__(type(thing), map(_like, thing))
    if isinstance(thing, View):
        view = copy(thing)
        view._offset, view._axes = _like(thing._offset), _like(thing._axes)
        return view
    return None if isinstance(thing, (Task, *CONTAINERS)) else thing


def _name(key: object) -> str:
    return str(key) if isinstance(key, str | int) else "item"


def _title(thing: object) -> str:
    if isinstance(thing, (tuple, *CONTAINERS)):
        return f"a {type(thing).__name__} of {len(thing)}"
    return "a run-time integer" if isinstance(thing, Int) else f"{thing!r:.60}"


def _can_meet(a: Task, b: Task) -> bool:
    first, second = a._origin, b._origin
    return first.channel is second.channel and len(first.bds) == len(second.bds)


def _are_alike(a: View, b: View) -> bool:
    return (a._storage, len(a._axes), a._is_explicit) == (b._storage, len(b._axes), b._is_explicit)


def _are_equal(a: object, b: object) -> bool:
    return not isinstance(a, (tuple, View, *CONTAINERS)) and a == b
