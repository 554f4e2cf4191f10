"""Which lists and dicts may change, after a run-time branch or loop has chosen among them.

A new container stands for the two that a variable holds on two paths. If another name reaches
either, a change through one name would have to show through the other on some paths only. All three
are then *shared*, and cannot change. That is needless where both are *owned*: each was new when it
was assigned to its variable, and nothing that has read the variable has kept it.
"""

from __future__ import annotations

from dataclasses import dataclass

from codegen.diag import Code
from codegen.frontend.python.builder import error


@dataclass(slots=True)
class _Count:
    container: object
    """While it is held here, no other object gets its `id`."""
    value: int


class Aliases:
    def __init__(self) -> None:
        self._loans: dict[int, _Count] = {}
        """For each container that was new when assigned: the reads that may have kept it."""
        self._shared: dict[int, _Count] = {}
        """For each shared container: how many were shared before it."""

    def own(self, container: object) -> None:
        self._loans[id(container)] = _Count(container, 0)

    def lend(self, thing: object) -> None:
        """A variable has been read, and gave this."""
        if loans := self._loans.get(id(thing)):
            loans.value += 1

    def take_back(self, thing: object) -> None:
        """What read the variable is done with it, and has not kept it."""
        if loans := self._loans.get(id(thing)):
            loans.value -= 1

    def is_owned(self, thing: object) -> bool:
        loans = self._loans.get(id(thing))
        return loans is not None and loans.value == 0 and not self.is_shared(thing)

    def share(self, *containers: object) -> None:
        for container in containers:
            self._shared.setdefault(id(container), _Count(container, self.mark()))

    def mark(self) -> int:
        return len(self._shared)

    def is_shared(self, thing: object, since: int = 0) -> bool:
        """`since` is an earlier result of `mark`."""
        shared = self._shared.get(id(thing))
        return shared is not None and shared.value >= since

    def require_unshared(self, container: object) -> None:
        if self.is_shared(container):
            title = type(container).__name__
            message = f"this changes a {title} that may have other names on some run-time paths"
            help = f"swap or assign the items instead of the names, or change a copy of the {title}"
            raise error(Code.PATH_DEPENDENT, message, help)
