"""The Python state that a sequence changes, kept so that it can be compared and taken back.

Variables, list items, dict entries and attributes are all *slots* of a container. The two sides of
a run-time branch start from the same state, and a run-time loop's body is tried more than once.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from codegen.diag import Code, CodegenError, Note
from codegen.frontend.python.aliases import Aliases
from codegen.frontend.python.allowed import JOURNALED
from codegen.frontend.python.builder import current, error
from codegen.frontend.python.symbolic import Symbolic

Container = Any
"""A dict, a list or a deque."""
Slots = dict[Any, Any]
Changes = dict[int, tuple[Container, Slots]]
"""Maps each container's `id` to the container and what its slots hold."""


class Variables(dict[str, Any]):
    """The variables of one call. Unlike the keys of a dict, they may be missing on some paths."""


_CONTAINERS = frozenset((*JOURNALED, Variables))


def is_container(thing: object) -> bool:
    """Whether its slots are all that there is to it. A subclass of the user's may have more."""
    return type(thing) in _CONTAINERS


class Unusable(Symbolic):
    """Stands where no one value can: a use of it is an error, and an assignment replaces it."""

    def __init__(
        self, message: str, help: str, note: Note, code: Code = Code.PATH_DEPENDENT
    ) -> None:
        self._parts = code, message, help, note

    def error(self) -> CodegenError:
        return error(*self._parts)

    def _refuse(self, *_: object) -> NoReturn:
        raise self.error()

    __bool__ = __eq__ = __hash__ = __index__ = __iter__ = __len__ = __call__ = _refuse
    __getattr__ = _refuse

    def _label(self) -> str:
        self._refuse()


def slots_of(container: Container) -> Slots:
    return dict(container) if isinstance(container, dict) else dict(enumerate(container))


def fill(container: Container, slots: Slots) -> None:
    if not isinstance(container, dict):
        container.clear()
        container.extend(slots.values())
        return
    if list(container) != list(slots):  # Otherwise an iterator over it keeps its place.
        container.clear()
    for key, value in slots.items():
        container[key] = value


class LoopHints:
    """What reading a loop has shown, for when the loop around it is read again.

    It is only a first guess. Without it, each level of nesting would double the time.
    """

    def __init__(self) -> None:
        self.carried: list[tuple[Container, Slots, Slots]] = []
        """Each container, with its slots before the loop and samples of them after it."""
        self.inner: dict[object, LoopHints] = {}
        self.visits = Counter[object]()

    def visit(self, what: type) -> object:
        """Names the making of one thing, alike in each reading of the loop's body."""
        place = what, current().loc, *current().calls
        self.visits[place] += 1
        return self, place, self.visits[place]

    def next_inner(self) -> LoopHints:
        return self.inner.setdefault(self.visit(LoopHints), LoopHints())


class _Level:
    def __init__(self) -> None:
        self.before: Changes = {}
        self.born: dict[int, Container] = {}


class Journal:
    """Records the changes to containers, one level for each trial that is under way."""

    def __init__(self) -> None:
        self.hints = LoopHints()
        """These belong to the innermost run-time loop."""
        self.aliases = Aliases()
        self._levels: list[_Level] = []
        self._births: dict[int, tuple[int, object]] = {}
        """Maps the `id` of each new container to its number and the place that made it."""
        self._youngest: dict[object, Container] = {}

    @property
    def depth(self) -> int:
        return len(self._levels)

    @property
    def births(self) -> int:
        return len(self._births)

    @property
    def is_in_control_flow(self) -> bool:
        return len(self._levels) > 1

    def born(self, thing: Any) -> Any:
        """Notes a new object, whose changes concern no path but the present one."""
        if not self.is_in_control_flow:
            return thing
        for part in (thing, getattr(thing, "__dict__", None)):
            self._levels[-1].born[id(part)] = part
            if is_container(part) and id(part) not in self._births:
                place = self.hints.visit(type(part))
                self._births[id(part)] = self.births, place
                self._youngest[place] = part
        return thing

    def is_newer(self, container: Container, births: int) -> bool:
        return self._births.get(id(container), (-1, None))[0] >= births

    def successor(self, container: Container) -> Container:
        """What has taken its place, now that the code that made it has been read again."""
        _, place = self._births.get(id(container), (0, None))
        return self._youngest.get(place, container)

    def is_free_to_change(self, thing: object) -> bool:
        """Whether no other path, or iteration, would have to see it unchanged."""
        return not self.is_in_control_flow or id(thing) in self._levels[-1].born

    def change(self, container: Container) -> None:
        """Saves the slots of a container that is about to change."""
        level, key = self._levels[-1], id(container)
        is_passing = type(container) is Variables and not self.is_in_control_flow
        if not is_passing and key not in level.born and key not in level.before:
            level.before[key] = container, slots_of(container)

    def usable(self, thing: Any) -> Any:
        if type(thing) is Unusable:
            raise thing.error()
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
            for key in self._dropped(after):
                after.pop(key, None)
            if self._levels:
                self._levels[-1].born |= level.born

    def _dropped(self, after: Changes) -> list[int]:
        """The owned containers whose variables were given other values. Nothing reaches them."""
        return [
            id(old)
            for variables, slots in after.values()
            if type(variables) is Variables
            for name, old in variables.items()
            if old is not slots[name] and self.aliases.is_owned(old)
        ]
