"""What holds for all values of the scalars, going by the control program alone."""

from __future__ import annotations

from collections import Counter
from typing import NamedTuple

from codegen.analysis.events import queue_events
from codegen.diag.codes import Code
from codegen.diag.diagnostics import Diagnostic
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.configuration import Configuration
from codegen.ir.expr import Int
from codegen.ir.sequence import Access, Act, QueueEvent

_Times = tuple[object, ...]
"""How often something runs: the product of the trips of these loops, and of these conditions."""
_Balance = Counter[_Times]


class Proofs(NamedTuple):
    tokens: bool
    """Each wait has a token coming, and none is left."""
    pools: bool
    queues: bool
    unbalanced: set[int]
    """Channels, by their control register, whose tokens and waits never match."""


def prove(program: c.Program, warnings: list[Diagnostic], loaded: Configuration) -> Proofs:
    """`warnings` are those of its compilation."""
    statements = list(c.walk(program.body))
    if any(map(_may_hide_events, statements)):
        return Proofs(False, _pools_suffice(statements), False, set())
    counter = _TokenCounter(program)
    counter.body(program.body, ())
    left = {
        key: {t: n for t, n in balance.items() if n} for key, balance in counter.balances.items()
    }
    tiles = {program.design.locate(channel)[0] for channel in counter.waited}
    has_routes = loaded.is_open or program.needs_firmware
    has_routes |= all(tile.kind.is_shim or tile in loaded.token_routes for tile in tiles)
    return Proofs(
        counter.never_runs_short and has_routes and not any(left.values()),
        _pools_suffice(statements),
        not any(warning.code == Code.QUEUE_OVERFLOW for warning in warnings),
        {key for key, rest in left.items() if set(rest) == {()}},
    )


def _pools_suffice(statements: list[c.Statement]) -> bool:
    return not any(type(s) is c.Pop and s.may_fail for s in statements)


def _may_hide_events(s: c.Statement) -> bool:
    if isinstance(s, c.SyncOp):
        return s.act is Act.TRY_AWAIT
    if isinstance(s, c.Wait):
        return not all(isinstance(part, int) for part in s[:4]) or s[4:6] != (1, 1)
    is_write = isinstance(s, c.BlockWrite) or (
        type(s) is c.Register and s.access is not Access.POLL
    )
    return is_write and not isinstance(s.address, int)  # type: ignore[union-attr]


class _TokenCounter:
    """Counts tokens less waits, as a sum over the numbers of times that each runs."""

    def __init__(self, program: c.Program) -> None:
        self.balances: dict[int, _Balance] = {}
        self.never_runs_short = True
        self.waited: set[int] = set()
        self._design = program.design

    def body(self, body: c.Body, times: _Times) -> None:
        for s in body:
            if isinstance(s, c.Loop):
                bounds = s.counter if s.is_while else tuple(map(x.bare, (s.lower, s.upper, s.step)))
                self.body(s.body, inner := (*times, bounds))
                counts = (item for balance in self.balances.values() for item in balance.items())
                self.never_runs_short &= all(
                    n >= 0 or key[: len(inner)] != inner for key, n in counts
                )
            elif isinstance(s, c.Branch):
                self._branch(s, times)
            else:
                for channel, change, condition in self._changes(s):
                    self._add(channel, (*times, *condition), change)

    def _branch(self, branch: c.Branch, times: _Times) -> None:
        sides = [(*times, (x.bare(branch.condition), taken)) for taken in (True, False)]
        self.body(branch.then, sides[0])
        self.body(branch.otherwise, sides[1])
        for balance in self.balances.values():
            if balance[sides[0]] == balance[sides[1]] != 0:
                balance[times] += balance.pop(sides[0])
                del balance[sides[1]]

    def _add(self, channel: int, times: _Times, change: int) -> None:
        balance = self.balances.setdefault(channel, Counter())
        balance[times] += change
        if change < 0:  # For a while, it may borrow what is there outside.
            self.waited.add(channel)
            spare = sum(max(balance[times[:k]], 0) for k in range(len(times) + 1))
            self.never_runs_short &= spare + sum(n for n in balance.values() if n < 0) >= 0

    def _changes(self, s: c.Statement) -> list[tuple[int, int, _Times]]:
        if isinstance(s, c.Push):
            return self._push(s.channel.control, s.token)
        if isinstance(s, c.Wait):
            events = queue_events(ir.Sync(*map(x.low, s[:6]), s.loc), self._design)  # type: ignore[call-arg, arg-type]
            self.never_runs_short &= bool(events)
            return [(event.channel.control, -1, ()) for event in events]
        if isinstance(s, c.BlockWrite) or (type(s) is c.Register and s.access is not Access.POLL):
            words = s.words if isinstance(s, c.BlockWrite) else (s.value & s.mask,)
            given = tuple(word if isinstance(word, int) else ir.Value("", 32) for word in words)
            events = queue_events(ir.BlockWrite(None, x.low(s.address), given, s.loc), self._design)
            pushes = (event for event in events if event.kind is QueueEvent.PUSH)
            return [change for e in pushes for change in self._push(e.channel.control, e.token)]
        return []

    @staticmethod
    def _push(channel: int, token: Int | ir.Value) -> list[tuple[int, int, _Times]]:
        if isinstance(token, int):
            return [(channel, token, ())]
        return [(channel, 1, ((token, True),))]
