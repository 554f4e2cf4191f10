"""A bound on the length of every stream that a builder can give."""

from __future__ import annotations

from codegen.analysis.ranges import Definitions, Ranges, Span
from codegen.devices import txn
from codegen.devices.txn import Loader
from codegen.emit.c.dependence import APPENDING
from codegen.ir import control as c
from codegen.ir.expr import WORD_MAX
from codegen.txn.encode import Encoder

_LONGEST_STREAM = WORD_MAX // 4
_TRIAL_COUNTS = tuple((1 << bits) - 1 for bits in (31, 27, 23, 19, 15, 11))


def max_words(program: c.Program, loader: Loader) -> int | None:
    """Counts each poll that may be there. Gives None if only the format limits the length."""
    words = txn.HEADER_WORDS + _Bound(program, loader).of(program.body)
    return words if words <= _LONGEST_STREAM else None


class _Bound:
    def __init__(self, program: c.Program, loader: Loader) -> None:
        self._encode = Encoder(program.design.device, loader).encode
        self._definitions = Definitions(program.body if _has_loop(program.body) else ())

    def of(self, body: c.Body, ranges: Ranges | None = None) -> int:
        """`ranges` is the body's own, and learns from its checks."""
        ranges = ranges or Ranges(self._definitions)
        if _has_loop(body):
            ranges.assume_passed(self._definitions.telling_checks(body))
        return self._count(body, ranges)

    def _count(self, body: c.Body, ranges: Ranges) -> int:
        words = 0
        for s in body:
            if isinstance(s, APPENDING):
                words += sum(op.form.size + len(op.data) for op in self._encode(s))
            elif isinstance(s, c.Loop):
                words += self._loop(s, ranges)
            elif isinstance(s, c.Branch):
                words += self._branch(s, ranges)
        return words

    def _branch(self, branch: c.Branch, ranges: Ranges) -> int:
        if not _has_loop((branch,)):
            return max(self._count(side, ranges) for side in c.bodies(branch))
        sides = (branch.otherwise, branch.then)
        least, most = ranges.of(branch.condition)
        taken = range(least, most + 1)
        return max(self.of(sides[k], ranges.given(branch.condition, bool(k))) for k in taken)

    def _loop(self, loop: c.Loop, outer: Ranges) -> int:
        """The body's checks may limit the bounds, since nothing counts without an iteration."""
        ranges, body = outer.inner(), loop.prologue + loop.body
        lower, upper = ranges.of(loop.lower), ranges.of(loop.upper)
        ranges.narrow(loop.counter, Span(lower.low, upper.high - 1))
        self._limit_counter(loop, ranges)
        ranges.assume_passed(self._definitions.telling_checks(body))
        counted = ranges.of(loop.counter).high + 1 - ranges.of(loop.lower).low
        distance = min(counted, ranges.most_between(loop.lower, loop.upper))
        trips = max(0, -(-distance // max(ranges.of(loop.step).low, 1)))
        return trips * self._count(body, ranges)

    def _limit_counter(self, loop: c.Loop, ranges: Ranges) -> None:
        """A check of `i * 256` passes again once the product wraps, but no call gets that far."""
        checks = [
            check
            for check in self._definitions.telling_checks(loop.body)
            if loop.counter in self._definitions.sources(check.fails)
        ]
        least, most = ranges.of(loop.counter)
        for end in _TRIAL_COUNTS if checks else ():
            if ranges.of(loop.lower).high <= end < most:
                trial = ranges.inner()
                trial.narrow(loop.counter, Span(least, end))
                trial.assume_passed(checks)
                last = trial.of(loop.counter).high
                if last + ranges.of(loop.step).high <= end:  # No step leaps over those that fail.
                    ranges.narrow(loop.counter, Span(least, last))
                    return


def _has_loop(body: c.Body) -> bool:
    return any(type(s) is c.Loop for s in c.walk(body))
