"""What the controllers of a sequence do together. All of it needs the firmware back end."""

from __future__ import annotations

from typing import TypeVar, cast

from codegen.frontend.python.builder import current, wrong_type
from codegen.frontend.python.values import (
    Int,
    Interval,
    interval,
    is_bool,
    number,
    operand,
    raw,
    truth,
)
from codegen.ir import design as parts
from codegen.ir import sequence as ir
from codegen.ir.sequence import Act, Operand

_Number = TypeVar("_Number", bound=int)


def _add(act: Act, subject: parts.Barrier | None, *args: Operand) -> None:
    current().add(ir.SyncOp(None, act, subject, args, current().place))


def _ask(act: Act, subject: parts.Barrier | None, *args: Operand, bounds: Interval | None) -> Int:
    """Without bounds, the result is a truth value."""
    value = ir.Value("", 64, range(bounds[0], bounds[1] + 1)) if bounds else ir.Value("", 1)
    current().add(ir.SyncOp(value, act, subject, args, current().place))
    return Int(value, bounds or (0, 1))


class Barrier:
    """Its phases count from 0 in each call. One is complete when every controller has arrived."""

    _title = "a barrier"

    def __init__(self, name: str) -> None:
        if not (isinstance(name, str) and name.isidentifier()):
            raise wrong_type("a name", "a string that is an identifier", name)
        self._barrier = parts.Barrier(f"@{name}")

    def __repr__(self) -> str:
        return f"<barrier {self._barrier.name}>"

    def arrive(self) -> None:
        """A controller arrives once in each phase, however often it retries the wait."""
        _add(Act.ARRIVE, self._barrier)

    def wait(self, parity: int) -> None:
        """Waits for the phase whose low bit is `parity`. A time-out ends the call."""
        _add(Act.WAIT, self._barrier, operand(parity, "a parity"))

    def try_wait(self, parity: int, *, ticks: int) -> bool:
        """Waits for at most `ticks`. Controllers may get different results."""
        args = operand(parity, "a parity"), operand(ticks, "ticks")
        return cast(bool, _ask(Act.TRY_WAIT, self._barrier, *args, bounds=None))


def controller_id() -> int:
    """This controller's number, from 0 to one below the sequence's `controllers`."""
    last = current().group.controllers - 1
    return cast(int, _ask(Act.ID, None, bounds=(0, last))) if last else 0


def vote_all(condition: object) -> bool:
    """Waits for all controllers, and tells each whether it holds for all."""
    return cast(bool, _ask(Act.ALL, None, raw(truth(condition)), bounds=None))


def vote_any(condition: object) -> bool:
    """Waits for all controllers, and tells each whether it holds for any."""
    return cast(bool, _ask(Act.ANY, None, raw(truth(condition)), bounds=None))


def broadcast(value: _Number, *, source: int = 0) -> _Number:
    """Waits for all controllers, and gives each the value of controller `source`."""
    own = number(value, "what is broadcast")
    bounds = None if is_bool(own) else interval(own)
    args = operand(own) if bounds else raw(own), operand(source, "source")
    return cast(_Number, _ask(Act.BROADCAST, None, *args, bounds=bounds))


def uniform(condition: object) -> bool:
    """`if uniform(c):` declares that all controllers go the same way. It is an error unless that
    is proved."""
    holds = truth(condition)
    if isinstance(holds, Int):
        _add(Act.UNIFORM, None, raw(holds))
    return cast(bool, holds)
