"""What holds for all values of the scalars: that they are safe, or else a part of that."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

from codegen.devices.registers import ChannelRegister, Role, decode_block, unpack
from codegen.devices.tiles import Direction
from codegen.diag import Code, Diagnostic
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.configuration import Configuration
from codegen.ir.expr import Int
from codegen.ir.sequence import Access, Act
from codegen.prover.budget import Budget
from codegen.prover.induction.proof import Proof, prove_box, prove_wider
from codegen.sim.simulator import Simulator

_Times = tuple[object, ...]
"""How often something runs: the product of the trips of these loops, and of these conditions."""
_Balance = Counter[_Times]


class Proofs(NamedTuple):
    tokens: bool
    """Each wait has a token coming, and none is left."""
    pools: bool
    """No pool runs out of descriptors."""
    queues: bool
    """No push finds its queue full."""
    unbalanced: set[int]
    """Channels, by their control register, whose tokens and waits never match."""


def prove_safe(
    sim: Simulator, program: c.Program, budget: Budget, box: Sequence[range], widens: bool = False
) -> Proof:
    """Needs a design as its file gives it: with no stand-in, given data or earlier dispatch.

    It takes at most half of the work that is left, so that runs can follow if it fails.
    """
    loaded, prover = sim.loaded.configuration, prove_wider if widens else prove_box
    with budget.allowing(budget.left / 2):
        return prover(program, loaded, sim.core_programs.of(loaded, "steering"), box, budget)


def prove(program: c.Program, warnings: list[Diagnostic], loaded: Configuration) -> Proofs:
    """`warnings` are those that compiling the program gave."""
    statements = list(c.walk(program.body))
    pools_suffice = not any(isinstance(s, c.Pop) and s.may_fail for s in statements)
    if any(map(_may_hide_events, statements)):
        return Proofs(False, pools_suffice, False, set())
    counter = _TokenCounter(program)
    counter.body(program.body, ())
    left = {
        key: {t: n for t, n in balance.items() if n} for key, balance in counter.balances.items()
    }
    tiles = {program.design.locate(channel)[0] for channel in counter.waited}
    has_routes = loaded.is_open or program.needs_firmware
    has_routes |= all(map(loaded.carries_tokens, tiles))
    return Proofs(
        counter.never_runs_short and has_routes and not any(left.values()),
        pools_suffice,
        not any(warning.code == Code.QUEUE_OVERFLOW for warning in warnings),
        {key for key, rest in left.items() if set(rest) == {()}},
    )


def _may_hide_events(s: c.Statement) -> bool:
    """Whether the statement may push or wait on a channel that is known only at run time."""
    match s:
        case c.SyncOp():
            return s.act is Act.TRY_AWAIT
        case c.TakeTokens():
            is_fixed = all(isinstance(n, int) for n in (s.column, s.row, s.direction, s.channel))
            return not is_fixed or (c.single_waits(s)[0].columns, s.rows) != (1, 1)
        case c.BlockWrite() | c.Register(access=Access.WRITE | Access.MASKWRITE):
            return not isinstance(s.address, int)
    return False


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
                self._action(s, times)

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
        if change < 0:  # A wait may borrow a token that the loops and branches around it left.
            self.waited.add(channel)
            spare = sum(max(balance[times[:k]], 0) for k in range(len(times) + 1))
            self.never_runs_short &= spare + sum(n for n in balance.values() if n < 0) >= 0

    def _action(self, s: c.Statement, times: _Times) -> None:
        match s:
            case c.Push():
                self._push(s.channel.control, s.token, times)
            case c.TakeTokens() if s.columns != 1:
                self.body(tuple(c.single_waits(s)), times)
            case c.TakeTokens():
                column, row, way, index = map(x.low, (s.column, s.row, s.direction, s.channel))
                if self._design.device.has_channel(column, row, way, index):
                    channel = self._design.tile(column, row).channel(Direction(way), index)
                    self._add(channel.control, times, -1)
                else:
                    self.never_runs_short = False
            case c.BlockWrite():
                self._write(x.low(s.address), s.words, times)
            case c.Register() if s.access is not Access.POLL:
                self._write(x.low(s.address), (s.value & s.mask,), times)

    def _write(self, address: int, words: tuple[Int, ...], times: _Times) -> None:
        for k, register in decode_block(self._design.device, address, len(words)):
            if isinstance(register, ChannelRegister) and register.role is Role.QUEUE:
                tile = self._design.locate(address)[0]
                channel = tile.channel(register.direction, register.channel)
                self._push(channel.control, unpack(register.fields, words[k])["token"], times)

    def _push(self, channel: int, token: Int, times: _Times) -> None:
        if isinstance(token, int):
            self._add(channel, times, token)
        else:
            self._add(channel, (*times, (token, True)), 1)
