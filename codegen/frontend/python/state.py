"""The Python state that a sequence changes, kept so that it can be compared and taken back.

Variables, list items, dict entries and attributes are all *slots* of a container. The two sides of
a run-time branch start from the same state, and a run-time loop's body is tried more than once.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from codegen.codes import Code
from codegen.diagnostics import CodegenError, Note
from codegen.frontend.python.builder import error

Container = Any
"""A dict, a list or a deque."""
Slots = dict[Any, Any]
Changes = dict[int, tuple[Container, Slots]]
"""By each container's `id`: the container, and what its slots hold."""

CONTAINERS = (dict, list, deque)


class Variables(dict[str, Any]):
    """Those of one call. Unlike the keys of a dict, they may be missing on some paths."""


class Unusable:
    """Stands where no one value can: a use of it is an error, and an assignment replaces it."""

    def __init__(self, message: str, help: str, note: Note) -> None:
        self._parts = message, help, note

    def error(self) -> CodegenError:
        return error(Code.PATH_DEPENDENT, *self._parts)

    def _refuse(self, *_: object) -> Any:
        raise self.error()

    __bool__ = __eq__ = __hash__ = __index__ = __iter__ = __len__ = __call__ = __getattr__ = _refuse


def slots_of(container: Container) -> Slots:
    return dict(container) if isinstance(container, dict) else dict(enumerate(container))


def fill(container: Container, slots: Slots) -> None:
    container.clear()
    if isinstance(container, dict):
        container.update(slots)
    else:
        container.extend(slots.values())


class _Level:
    def __init__(self) -> None:
        self.before: Changes = {}
        self.born: dict[int, Container] = {}


class Journal:
    def __init__(self) -> None:
        self._levels: list[_Level] = []
        self._relatives: dict[int, tuple[Container, list[Container]]] = {}
        self._stale: dict[int, Container] = {}

    @property
    def is_in_control_flow(self) -> bool:
        return len(self._levels) > 1

    def born(self, thing: Any) -> Any:
        """Notes a new container, whose changes concern no path but the present one."""
        for part in (thing, getattr(thing, "__dict__", None)) if self.is_in_control_flow else ():
            if isinstance(part, (*CONTAINERS, set, Iterator)):
                self._levels[-1].born[id(part)] = part
        return thing

    def is_free_to_change(self, thing: object) -> bool:
        """Whether no other path, or iteration, would have to see it unchanged."""
        return not self.is_in_control_flow or id(thing) in self._levels[-1].born

    def change(self, container: Container) -> None:
        """Comes before a container is changed."""
        level, key = self._levels[-1], id(container)
        is_passing = type(container) is Variables and not self.is_in_control_flow
        if not is_passing and key not in level.born and key not in level.before:
            level.before[key] = container, slots_of(container)

    def mutate(self, container: Container) -> None:
        """`change`, where the user's code does it."""
        self.change(container)
        for relative in self._relatives.get(id(container), (None, ()))[1]:
            self._stale[id(relative)] = relative

    def stand_in(self, new: Container, *originals: Container) -> None:
        """`new` is one or another of these, so a change to either side does not reach the other."""
        self.born(new)
        self._relatives[id(new)] = new, list(originals)
        for original in originals:
            self._relatives.setdefault(id(original), (original, []))[1].append(new)

    def is_entangled(self, thing: object) -> bool:
        return id(thing) in self._relatives

    def usable_throughout(self, thing: Any, depth: int = 4) -> None:
        """For code that does not ask about each item."""
        if isinstance(self.usable(thing), (tuple, *CONTAINERS)) and self._stale and depth:
            for item in thing.values() if isinstance(thing, dict) else thing:
                self.usable_throughout(item, depth - 1)

    def usable(self, thing: Any) -> Any:
        if type(thing) is Unusable:
            raise thing.error()
        if self._stale and id(thing) in self._stale:
            message = "on some paths this is the same list or dict as one that has been changed"
            raise error(Code.PATH_DEPENDENT, message, "copy it where it is given a second name")
        return thing

    @contextmanager
    def trial(self) -> Iterator[Changes]:
        """Takes back all changes at its end, and leaves them in what it yields."""
        level, after = _Level(), Changes()
        self._levels.append(level)
        try:
            yield after
        finally:
            self._levels.pop()
            for key, (container, slots) in level.before.items():
                after[key] = container, slots_of(container)
                fill(container, slots)
            if self._levels:
                self._levels[-1].born |= level.born
