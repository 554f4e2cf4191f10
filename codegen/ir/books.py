"""The C's own records of pools and queues, in a form that can be saved and compared."""

from __future__ import annotations

from collections.abc import Hashable, Mapping
from typing import Any

from codegen.diag import Report
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.expr import Var, evaluate
from codegen.ir.interpreter import Interpreter
from codegen.ir.queue import TaskQueue

Entry = (
    c.Pop
    | c.Release
    | c.TagBd
    | c.CheckBdTag
    | c.UpdateQueue
    | c.TrackInFlight
    | c.PreferProvenBd
    | c.ReclaimMask
    | ir.WaitQueueNotFull
)


class Books(Interpreter):
    def __init__(self, program: c.Program) -> None:
        super().__init__(program, [0] * len(program.scalars), Report())
        self.fresh = self.save()

    def enter(self, s: Entry, values: dict[Var, Any]) -> bool:
        """Carries the statement out on those variables. Says whether the stream gets a poll."""
        self._values = values
        if isinstance(s, c.TagBd):  # Only equality matters, so any unused generation will do.
            used = {*self._tags.values(), *values.values()}
            self._generation = ir.BY_HAND
            while self._generation + 1 in used:
                self._generation += 1
        return bool(list(self._run((s,))))

    def pushes_behind(self, s: c.ReclaimMask, values: dict[Var, int]) -> int | None:
        return self._reuse_queues.of(s.channel).pushes_behind(evaluate(s.id, values))

    def limit_spare_tokens(self, waits: Mapping[int, float]) -> int:
        """Forgets the tokens of finished tasks beyond the number of waits that can come on each
        channel. Gives the most that any channel has left."""
        queues = (*self._guard_queues.items(), *self._reuse_queues.items())
        return max(
            (queue.limit_spare_tokens(waits.get(key, 0)) for key, queue in queues), default=0
        )

    def save(self) -> Hashable:
        queues = (
            tuple((key, records[key].state()) for key in sorted(records))
            for records in (self._guard_queues, self._reuse_queues)
        )
        free = tuple(map(tuple, self._free.values()))
        return free, frozenset(self._tags.items()), tuple(queues)

    def load(self, state: Any) -> None:
        free, tags, queues = state
        self._free = dict(zip(self._free, map(list, free), strict=True))
        self._tags = dict(tags)
        for records, saved in zip((self._guard_queues, self._reuse_queues), queues, strict=True):
            records.clear()
            records.update((key, TaskQueue.in_state(queue)) for key, queue in saved)
