"""What can be known of a task queue on one path through a sequence.

This is the finite form of `ir.queue.TaskQueue`. It forgets all but the latest pushes, so that the
paths through a loop come to an end.
"""

from __future__ import annotations

from typing import NamedTuple

from codegen.analysis.events import Event
from codegen.ir.ops import QueueEvent


class QueueState(NamedTuple):
    """An analysis may mark the pushes that it asks about. The tuples run oldest first."""

    tokens: tuple[int, ...] = ()
    marked: tuple[bool, ...] = ()
    """These pushes are marked, and not proven finished."""
    waiting: int = 0
    """This many pushes may still be in the queue."""
    has_lost_mark: bool = False
    """A marked push that is not proven finished is older than those in the tuples."""
    is_blind: bool = False
    """A forgotten push has issued a token, so a wait proves nothing."""
    has_overflowed: bool = False
    """A push may have been dropped, so a poll for room proves nothing."""

    @property
    def is_unproven(self) -> bool:
        """Whether a marked push may be unfinished."""
        return self.has_lost_mark or any(self.marked)

    def after(self, event: Event, is_marked: bool, is_guarded: bool) -> list[QueueState]:
        """A push whose token is not known gives two states."""
        depth = event.channel.depth
        if event.kind is QueueEvent.PUSH:
            state = self._with_room(depth) if is_guarded else self
            return [state._pushed(token, is_marked, depth) for token in event.tokens]
        if event.kind is QueueEvent.WAIT:
            return [self._waited()]
        if event.kind is QueueEvent.ROOM:
            return [self._with_room(depth)]
        return [self._replace(marked=(False,) * len(self.marked), waiting=0, has_lost_mark=False)]

    def _with_room(self, depth: int) -> QueueState:
        """At most `depth - 1` pushes wait, and one runs."""
        waiting = min(self.waiting, depth - 1)
        if self.has_overflowed:
            return self._replace(waiting=waiting)
        older = max(len(self.marked) - depth, 0)
        marked = (False,) * older + self.marked[older:]
        return self._replace(marked=marked, waiting=waiting, has_lost_mark=False)

    def _pushed(self, token: int, is_marked: bool, depth: int) -> QueueState:
        forgets = len(self.tokens) > depth
        return QueueState(
            (*self.tokens[forgets:], token),
            (*self.marked[forgets:], is_marked),
            min(self.waiting + 1, depth),
            self.has_lost_mark or (forgets and self.marked[0]),
            self.is_blind or (forgets and self.tokens[0] == 1),
            self.has_overflowed or self.waiting == depth,
        )

    def _waited(self) -> QueueState:
        if self.is_blind or 1 not in self.tokens:
            return self
        done = self.tokens.index(1) + 1
        tokens, marked = self.tokens[done:], self.marked[done:]
        waiting = min(self.waiting, len(tokens))
        return self._replace(tokens=tokens, marked=marked, waiting=waiting, has_lost_mark=False)
