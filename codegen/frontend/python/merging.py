"""Merges the values of two paths. Integers and tasks that differ become new run-time values."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from copy import copy
from types import BuiltinFunctionType, MethodType
from typing import Any

from codegen.diag import Code, Loc
from codegen.frontend.python.builder import error
from codegen.frontend.python.state import (
    Changes,
    Container,
    Journal,
    Slots,
    Unusable,
    Variables,
    fill,
    is_container,
    slots_of,
)
from codegen.frontend.python.tasks import Channel, Task
from codegen.frontend.python.tiles import Tile
from codegen.frontend.python.values import Int, is_bool, is_exact, is_integer, is_same_here, number
from codegen.frontend.python.views import View
from codegen.ir.worker import Object

ABSENT: Any = object()
"""This stands for a variable that has not been assigned."""

UNWANTED: Any = object()
"""This is a function's result on a path that has not returned, where any value would do."""
CHOSEN = "choice"
_VALUES = (str, bytes, float, range)

Leaf = Callable[[Any, Any, str], Any]
"""It takes two integers or two tasks, and a name for the one that stands for both."""


class Merger:
    """`changes` has, for each of the two paths, what containers hold there.

    Containers from number `births` on were made on one of the paths, and are known to nothing else.
    """

    def __init__(
        self,
        journal: Journal,
        leaf: Leaf,
        what: str,
        loc: Loc,
        changes: tuple[Changes, Changes],
        births: int | None = None,
    ) -> None:
        self._changes = changes
        self.mismatches: list[tuple[Any, Any]] = []
        """The pairs that no one value could stand for."""
        self._journal = journal
        self._leaf = leaf
        self._what = what
        self._loc = loc
        self._births = births
        self._merged: dict[int, tuple[Container, Container, Container]] = {}
        """Maps the `id` of either of two new containers to both and to their replacement."""

    def _contents(self, a: Container, b: Container) -> list[Slots]:
        pairs = zip((a, b), self._changes, strict=True)
        return [side[id(c)][1] if id(c) in side else slots_of(c) for c, side in pairs]

    def slots(self, container: Container) -> Slots:
        first, second = self._contents(container, container)
        if _keys(first) != _keys(second) and type(container) is not Variables:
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
        if is_integer(a) and is_integer(b) and is_exact(a) and is_exact(b):
            first, second = number(a), number(b)
            is_alike = type(a) is type(b) and is_bool(first) == is_bool(second)
            if is_same_here(first, second) and is_alike:
                return a
            return self._leaf(first, second, name)
        if type(a) is type(b):
            if isinstance(a, Task) and can_merge(a, b):
                return self._leaf(a, b, name)
            if isinstance(a, View) and _are_alike(a, b):
                return self._view(a, b, name)
            if isinstance(a, slice):
                return slice(
                    *self.value((a.start, a.stop, a.step), (b.start, b.stop, b.step), name)
                )
            if isinstance(a, tuple) or _are_like_containers(a, b):
                ours, theirs = self._contents(a, b)
                if _keys(ours) == _keys(theirs):
                    return self._collection(a, b, ours, theirs, name)
            if _are_equal(a, b):
                return a
        self.mismatches.append((a, b))
        return self._unusable(a, b, name)

    def _view(self, a: View, b: View, name: str) -> View:
        offset = self.value(a._offset, b._offset, f"{name}_offset")
        axes = self.value(a._axes, b._axes, f"{name}_axis")
        view = View(a._storage, offset, axes)
        view._is_explicit, view._is_chosen = a._is_explicit, True
        return view

    def _collection(self, a: Any, b: Any, ours: Slots, theirs: Slots, name: str) -> Any:
        earlier = [self._merged[id(side)] for side in (a, b) if id(side) in self._merged]
        if earlier and earlier[0][0] is a and earlier[0][1] is b:
            return earlier[0][2]
        items = {k: self.value(ours[k], theirs[k], f"{name}_{_name(k)}") for k in ours}
        if isinstance(a, tuple):
            is_kept = all(items[k] is ours[k] for k in ours)
            return a if is_kept else tuple.__new__(type(a), items.values())
        journal, aliases, births = self._journal, self._journal.aliases, self._births
        new = journal.born(a.copy())
        fill(new, items)
        is_young = births is not None and all(journal.is_newer(side, births) for side in (a, b))
        if aliases.is_owned(a) and aliases.is_owned(b):
            aliases.own(new)
        elif is_young and not (earlier or aliases.is_shared(a) or aliases.is_shared(b)):
            self._merged[id(a)] = self._merged[id(b)] = a, b, new
        else:
            aliases.share(new, a, b, *(merged for _, _, merged in earlier))
        return new

    def _unusable(self, a: Any, b: Any, name: str) -> Unusable:
        note, name = (self._loc, f"the {self._what} is here"), "this" if name == CHOSEN else name
        if a is ABSENT or b is ABSENT:
            message = f"{name} has no value on some paths through a run-time {self._what}"
            return Unusable(message, f"assign it before the {self._what}", note)
        message = f"{name} is {_title(a)} or {_title(b)}, depending on a run-time {self._what}"
        help = "only integers, views of one buffer and like tasks of one channel can differ"
        if is_integer(a) and is_integer(b):
            help = "convert it with int(), or an array with tolist()"
        if isinstance(a, View) and isinstance(b, View) and _is_object(a) and _is_object(b):
            message = f"which object {name} is depends on a run-time {self._what}"
            help = "acquire where it is used, which gives the objects that the worker holds"
        if {type(a), type(b)} == {Task, type(None)}:
            help = "start the first task before it, or declare a range that makes the loop run"
        return Unusable(message, help, note)


def _like(thing: Any) -> Any:
    """A value of the same shape that holds only constants."""
    if isinstance(thing, Int):
        return False if thing.is_bool else 0
    if isinstance(thing, tuple):
        return tuple.__new__(type(thing), map(_like, thing))
    if isinstance(thing, View):
        view = copy(thing)
        view._offset, view._axes = _like(thing._offset), _like(thing._axes)
        return view
    return None if isinstance(thing, Task) or is_container(thing) else thing


def _keys(slots: Slots) -> list[tuple[type, object]]:
    return [(type(key), key) for key in slots]


def _name(key: object) -> str:
    return str(key) if isinstance(key, str | int) else "item"


def _title(thing: object) -> str:
    if type(thing) is tuple or is_container(thing):
        return f"a {type(thing).__name__} of {len(thing)}"  # type: ignore[arg-type]
    if type(thing) in (*_VALUES, int, bool, type(None), Task, Channel, Tile):
        return f"{thing!r:.60}"
    return getattr(type(thing), "_title", None) or f"a {type(thing).__name__}"


def _is_object(view: View) -> bool:
    return isinstance(view._storage.buffer, Object)


def can_merge(a: Task, b: Task) -> bool:
    first, second = a._origin, b._origin
    return first.channel is second.channel and len(first.bds) == len(second.bds)


def _are_alike(a: View, b: View) -> bool:
    return (a._storage, len(a._axes), a._is_explicit) == (b._storage, len(b._axes), b._is_explicit)


def _are_like_containers(a: Any, b: Any) -> bool:
    return type(a) in (list, dict) or (type(a) is deque and a.maxlen == b.maxlen)


def _are_equal(a: object, b: object) -> bool:
    """Whether nothing but `is` tells two things of one type apart."""
    if type(a) in _VALUES:
        return repr(a) == repr(b)
    return type(a) in (Channel, Tile, MethodType, BuiltinFunctionType) and a == b


def predict(now: Any, before: Any, after: Any) -> Any:
    """A value that differs from `now` where the loop's last reading changed `before`."""
    if before is after or type(now) is Unusable:
        return now
    if type(after) is Unusable:
        return now if before is ABSENT else after
    if isinstance(after, Int):
        return after if isinstance(now, Int | int) or now is UNWANTED else now
    if not type(now) is type(before) is type(after):
        return now
    if isinstance(now, Task):
        return after if can_merge(now, after) and not isinstance(after._runs, Int) else now
    if isinstance(now, View) and _are_alike(now, after):
        view = copy(now)
        view._offset = predict(now._offset, before._offset, after._offset)
        view._axes = predict(now._axes, before._axes, after._axes)
        return view
    if type(now) in (tuple, list) and len(now) == len(before) == len(after):
        return type(now)(map(predict, now, before, after))
    return now
