"""The rule of a task queue.

A channel runs its tasks in order. A wait takes the channel's oldest token, whichever task it names,
and so proves that token's task finished, and all before it.
"""

from bisect import bisect_right
from collections import deque
from collections.abc import Hashable, Iterable
from typing import Any, Self

from codegen.ir.ops import QueueEvent


class TaskQueue:
    """What the ops so far prove about one channel. Its pushes are numbered from 1."""

    def __init__(self, depth: int) -> None:
        self.depth = depth
        self.pushed = 0
        self.finished = 0
        """This many pushes are proven finished."""
        self._dequeued = 0
        """This many pushes are known to have left the queue. The last of them may still run."""
        self._tokens: deque[int] = deque()
        self._last_push: dict[int, int] = {}

    def state(self) -> Hashable:
        """Leaves out the pushes that are proven finished, since they change no later answer."""
        done = self.finished
        tokens = tuple(max(number - done, 0) for number in self._tokens)
        pushes = frozenset((id, last - done) for id, last in self._last_push.items() if last > done)
        return self.depth, self.pushed - done, self._dequeued - done, tokens, pushes

    @classmethod
    def in_state(cls, state: Any) -> Self:
        depth, pushed, dequeued, tokens, pushes = state
        queue = cls(depth)
        queue.pushed, queue._dequeued = pushed, dequeued
        queue._tokens, queue._last_push = deque(tokens), dict(pushes)
        return queue

    @property
    def may_be_full(self) -> bool:
        return self.pushed - self._dequeued >= self.depth

    def push(self, token: bool, ids: Iterable[int] = ()) -> None:
        """`ids` are the descriptors of the task."""
        self.pushed += 1
        if token:
            self._tokens.append(self.pushed)
        for id in ids:
            self._last_push[id] = self.pushed

    def wait(self) -> int | None:
        """Returns the number of the push whose token it takes, or None if no token is coming."""
        if not self._tokens:
            return None
        number = self._tokens.popleft()
        self.finished = max(self.finished, number)
        self._dequeued = max(self._dequeued, number)
        return number

    def limit_spare_tokens(self, most: float) -> int:
        """Keeps at most so many tokens of finished pushes, and gives how many are left."""
        spare = bisect_right(self._tokens, self.finished)
        while spare > most:
            self._tokens.popleft()
            spare -= 1
        return spare

    def make_room(self) -> None:
        """A poll has shown that the queue is not full."""
        self.drain_to(self.depth)

    def drain_to(self, unfinished: int) -> None:
        """A poll has shown that at most this many tasks are unfinished."""
        self.finished = max(self.finished, self.pushed - unfinished)
        self._dequeued = max(self._dequeued, self.pushed - max(unfinished - 1, 0))

    def observe(self, event: QueueEvent) -> None:
        """Follows any event but a push."""
        if event is QueueEvent.WAIT:
            self.wait()
        else:
            self.drain_to(self.depth if event is QueueEvent.ROOM else 0)

    def pushes_behind(self, id: int) -> int | None:
        """The pushes since the last that uses this descriptor, unless that is proven finished."""
        last = self._last_push.get(id, 0)
        return self.pushed - last if last > self.finished else None
