"""Which scalars a value of a builder depends on, given that the call takes a certain path."""

from __future__ import annotations

from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.expr import Int, Var

SCALAR_BITS = 31
"""Each scalar has a bit of a mask. Those beyond this many share the last."""
PATH = 1 << SCALAR_BITS
"""The value depends on a decision that the state notes, and an update compares."""
VARIES = PATH << 1
"""The value may differ from one iteration to the next, so the state cannot note it."""
_UNKNOWN = 2 * VARIES - 1
APPENDING = c.Effect | ir.WaitQueueNotFull


class Dependence:
    """Follows the statements in their order. A whole loop is followed at once."""

    def __init__(self, scalars: tuple[Var, ...]) -> None:
        self._masks = {var: scalar_bit(k) for k, var in enumerate(scalars)}
        self._has_grown = False
        self.books = 0
        """The pools and the records of the queues depend on this."""
        self.unnoted = 0
        """The path through the latest loop depends on this, beside the noted decisions."""

    def of(self, value: Int) -> int:
        mask = 0
        for var in x.variables(value):
            mask |= self._masks.get(var, _UNKNOWN)
        return mask

    def is_noted(self, decision: Int) -> bool:
        """Tells whether the state notes this decision of a statement that appends."""
        return 0 < self.of(decision) < VARIES

    def of_decisions(self, statement: c.Loop | c.Branch, *decisions: Int) -> int:
        mask, matters = 0, appends(statement)
        for decision in decisions:
            if matters and self.is_noted(decision):
                mask |= PATH
            else:
                mask |= self.of(decision)
                self.unnoted |= self.of(decision) if matters else 0
        return mask

    def follow(self, s: c.Statement, control: int) -> None:
        """`control` is what it depends on whether the statement runs."""
        if isinstance(s, c.Loop):
            self._follow_loop(s, control, s.lower, s.step, s.upper)
        elif isinstance(s, c.Branch):
            choice = self.of_decisions(s, s.condition)
            for inner in (*s.then, *s.otherwise):
                self.follow(inner, control | choice)
            self.carry(s, choice)
        elif isinstance(s, c.Let):
            self._add(s.result, self.of(s.value))
        elif isinstance(s, c.Lookup):
            self._add(s.result, self.of(s.phase))
        elif isinstance(s, c.Bookkeeping) and not isinstance(s, c.Check):
            mask = self.books | control
            for value in c.inputs(s):
                mask |= self.of(value)
            self._has_grown |= mask != self.books
            self.books = mask
            for var in c.defined(s):
                self._add(var, mask)
        if isinstance(s, c.ReclaimMask) or (isinstance(s, ir.WaitQueueNotFull) and not s.certain):
            self.unnoted |= self.books

    def enter(self, loop: c.Loop, control: int, repeats: bool = True) -> None:
        """No iteration of an outermost loop depends on how many more there are."""
        self.unnoted, self._has_grown = 0, True
        while self._has_grown:
            self._has_grown = False
            self._follow_loop(loop, control, loop.lower, loop.step)
            self._has_grown &= repeats

    def leave(self, loop: c.Loop) -> None:
        trips = self.of_decisions(loop, loop.upper)
        for var, _, _ in loop.carried:
            self._masks[var] = self._masks[var] & ~VARIES | trips
        if self.books & VARIES:
            self.books = self.books & ~VARIES | trips

    def carry(self, statement: c.Loop | c.Branch, mask: int) -> None:
        for var, first, second in statement.carried:
            self._add(var, mask | self.of(first) | self.of(second))

    def _follow_loop(self, loop: c.Loop, control: int, *decisions: Int) -> None:
        own = VARIES | self.of_decisions(loop, *decisions)
        for var in (loop.counter, *c.defined(loop)):
            self._add(var, own)
        for inner in (*loop.prologue, *loop.body):
            self.follow(inner, control | own)
        self.carry(loop, own)

    def _add(self, var: Var, mask: int) -> None:
        old = self._masks.get(var, 0)
        self._masks[var] = old | mask
        self._has_grown |= bool(mask & ~old)


def scalar_bit(position: int) -> int:
    return 1 << min(position, SCALAR_BITS - 1)


def appends(statement: c.Statement) -> bool:
    return any(isinstance(inner, APPENDING) for inner in c.walk((statement,)))
