"""All that a stream can know about a channel's task queue."""

from collections import deque

from tests.oracle.hardware import IDLE_MASK, QUEUE_DEPTH


class Queue:
    """Pushes are numbered from 0. They leave the queue, and finish, in that order."""

    def __init__(self):
        self.pushed = self.left = self.finished = 0
        self.tokens = deque()

    @property
    def may_be_full(self):
        return self.pushed - self.left >= QUEUE_DEPTH

    def push(self, token):
        if token:
            self.tokens.append(self.pushed)
        self.pushed += 1

    def wait(self):
        """Takes the oldest token. False if none is coming."""
        if not self.tokens:
            return False
        done = self.tokens.popleft() + 1
        self._learn(done, done)
        return True

    def poll(self, mask):
        if mask == IDLE_MASK:
            self._learn(self.pushed, self.pushed)
        else:  # Fewer than this many wait, and one task may be running.
            bound = mask >> 20 & -(mask >> 20)
            self._learn(self.pushed - bound + 1, self.pushed - bound)

    def _learn(self, left, finished):
        self.left, self.finished = max(self.left, left), max(self.finished, finished)
