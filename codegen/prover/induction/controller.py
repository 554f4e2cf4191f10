"""The sequence, as an actor of the induction.

Where the real one would overflow a queue or rewrite a live descriptor if the array were slow, this
one waits for the channel, learns nothing from that, and must then know that it was safe.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple, cast

import numpy as np

from codegen.devices.registers import BdWord, ChannelRegister, Role, decode
from codegen.devices.tiles import MAX_LOCK_VALUE, Direction
from codegen.diag import CodegenError
from codegen.ir import control as c
from codegen.ir import design
from codegen.ir import expr as x
from codegen.ir.books import Books, Entry
from codegen.ir.configuration import Memory
from codegen.ir.expr import Int, Var
from codegen.ir.ops import Boundary, WaitQueueNotFull
from codegen.ir.sequence import Access
from codegen.prover.induction.array import Actor, Array, Recall
from codegen.prover.induction.channels import Channel, Descriptor, HostRange
from codegen.prover.induction.order import Range
from codegen.prover.induction.sweep import Sweep
from codegen.prover.induction.trips import Table, common_cycle, tabulate
from codegen.prover.induction.values import (
    Column,
    Retry,
    Unproved,
    Value,
    Varying,
    evaluate,
    fixed,
    is_true,
)

_MOST_TRIPS = 256
"""Without dataflow, no count need agree with a loop's, so a longer one is not run trip by trip."""


class _Enter(NamedTuple):
    loop: c.Loop
    end: int


class _Count(NamedTuple):
    """A trip has ended."""

    loop: c.Loop
    key: int
    locals: tuple[Var, ...]


class _Again(NamedTuple):
    key: int
    head: int


class _If(NamedTuple):
    branch: c.Branch
    otherwise: int


class _Join(NamedTuple):
    results: tuple[tuple[Var, Int], ...]
    end: int


class _Trip(NamedTuple):
    """This is where the sequence stands in a loop whose trips vary."""

    number: int
    """It is folded by the cycle of the loop's tables."""
    is_counted: bool = False


class _Written(NamedTuple):
    """This dispatch has written a descriptor so."""

    words: tuple[Value, ...]
    host: HostRange | None


class _AwaitsAnswer(Exception):
    pass


_Step = c.Statement | _Enter | _Count | _Again | _If | _Join


def _flatten(body: c.Body, steps: list[_Step]) -> list[_Step]:
    for s in body:
        at = len(steps)
        if isinstance(s, c.TakeTokens):
            steps += c.single_waits(s)
        elif not isinstance(s, c.Check | c.RouteToken | Boundary):
            steps.append(s)
        if isinstance(s, c.Loop):
            head = len(_flatten(s.prologue, steps))
            inner = tuple(var for statement in c.walk(s.body) for var in c.defined(statement))
            _flatten(s.body, steps).extend((_Count(s, at, inner), _Again(at, head)))
            steps[at] = _Enter(s, len(steps))
        elif isinstance(s, c.Branch):
            middle = len(_flatten(s.then, steps))
            steps.append(s)
            end = len(_flatten(s.otherwise, steps)) + 1
            steps.append(_Join(tuple((k.var, k.second) for k in s.carried), end))
            steps[at] = _If(s, middle + 1)
            steps[middle] = _Join(tuple((k.var, k.first) for k in s.carried), end)
    return steps


def _from_books(program: c.Program) -> set[Var]:
    """Finds the variables that may hold a pool's id or a generation."""
    statements = list(c.walk(program.body))
    found = {var for s in statements if isinstance(s, Entry) for var in c.defined(s)}
    carried = [k for s in statements if isinstance(s, c.Loop | c.Branch) for k in s.carried]
    while new := {k.var for k in carried if {k.first, k.second} & found} - found:
        found |= new
    return found


def _trips(lower: Column, upper: Column, step: Column) -> Column:
    if max(np.max(np.abs(1.0 * bound)) for bound in (lower, upper)) >= 2.0**62:
        raise Unproved("a loop is too long")
    return np.maximum(-((lower - upper) // step), 0)


def _masked(old: Column, new: Column, mask: int) -> Column:
    return old & ~mask | new & mask


class Controller(Actor):
    def __init__(
        self, array: Array, program: c.Program, channel: Callable[[design.Channel], Channel]
    ) -> None:
        super().__init__(array)
        self.sites: dict[int, c.WriteBd] = {}
        self._program = program
        self._channel = channel
        self._steps = _flatten(program.body, [])
        self._ids = _from_books(program)
        self._books = Books(program)
        self._at = self._next = len(self._steps)
        self._values: dict[Var, Value] = {}
        self._bds: dict[tuple[int, int], _Written] = {}
        """The keys are a tile's address and an id."""
        self._trips: dict[int, _Trip] = {}
        self._tables: dict[Hashable, dict[Hashable, Table]] = {}
        """The outer keys are a class and a loop."""
        self._decoded: dict[Hashable, Descriptor] = {}
        self._variables: dict[int, tuple[Var, ...]] = {}
        self._static = {(bd.tile.address, bd.id) for bd in array.configuration.bds}
        self._started = {start.channel.control for start in array.configuration.starts}
        self._used: dict[int, dict[Channel, None]] = {}
        self._written: set[Memory] = set()

    @property
    def is_done(self) -> bool:
        return self._at == len(self._steps)

    def begin(self) -> None:
        arguments, self._at = self.array.arguments, 0
        self._values = dict(zip(self._program.scalars, arguments.scalars, strict=True))

    def forget_dispatch(self) -> None:
        """The next dispatch may have other arguments, so nothing that depends on these is kept."""
        self._values, self._bds = {}, {}
        self._books.load(self._books.fresh)
        words = self.array.words.items()
        self.array.words = {
            (memory, offset): value
            for (memory, offset), value in words
            if memory not in self._written and not isinstance(value, Varying)
        }

    def save(self) -> Hashable:
        values, trips = frozenset(self._values.items()), tuple(self._trips.items())
        return self._at, values, trips, frozenset(self._bds.items()), self._books.save()

    def load(self, state: Any, recall: Recall) -> None:
        self._at, values, trips, bds, books = state
        self._values, self._trips, self._bds = dict(values), dict(trips), dict(bds)
        self._books.load(books)

    def step(self) -> bool:
        if self.is_done:
            return False
        self._next = self._at + 1
        with suppress(_AwaitsAnswer):
            if self._carry_out(self._steps[self._at], self._at):
                self.array.arguments.budget.spend(6)
                self._at, self.array.has_advanced = self._next, True
                return True
        return False

    def _get(self, expression: Int) -> Value:
        if isinstance(expression, int):
            return expression
        if isinstance(expression, Var):
            return self._values.get(expression)
        if id(expression) not in self._variables:
            self._variables[id(expression)] = tuple(dict.fromkeys(x.variables(expression)))
        names = self._variables[id(expression)]
        return self.array.arguments.apply(
            expression,
            lambda *columns: evaluate(expression, dict(zip(names, columns, strict=True))),
            [self._values.get(name) for name in names],
        )

    def _fixed(self, expression: Int) -> int:
        return fixed(self._steering(expression))

    def _steering(self, expression: Int) -> Value:
        """Falls back on a table, for a value that depends on the innermost loop's trip."""
        value, arguments = self._get(expression), self.array.arguments
        if value is not None or not self._trips:
            return value
        key, trip = max(self._trips.items())
        tables = self._tables.setdefault((arguments, key), {})
        if (table := tables.get((self._at, expression))) is None:
            step, loop = self._steps[self._at], self._steps[key]
            assert isinstance(loop, _Enter)
            statement = step.branch if isinstance(step, _If) else cast("c.Statement", step)
            sweep = Sweep(self._program, arguments.sets, arguments.budget)
            tables[self._at, expression] = tabulate(sweep.by_trip(statement, expression, loop.loop))
            raise Retry
        if table.needs_last and not trip.is_counted:
            self._trips[key] = trip._replace(is_counted=True)
            self.countdowns[key] = self.countdowns[key].after(1)
        countdown = self.countdowns[key]
        if table.needs_last and not (countdown.left or countdown.is_over):
            raise _AwaitsAnswer
        return table.at(trip.number, table.needs_last and countdown.is_over)

    def _assign(self, results: Iterable[tuple[Var, Int]]) -> None:
        self._values.update([(var, self._get(result)) for var, result in results])

    def _carry_out(self, s: _Step, at: int) -> bool:
        """Returns False if the sequence must wait, and has then changed nothing."""
        match s:
            case c.Let():
                self._values[s.result] = self._get(s.value)
            case _If():
                if not is_true(self._steering(s.branch.condition)):
                    self._next = s.otherwise
            case _Join():
                self._assign(s.results)
                self._next = s.end
            case _Enter():
                self._enter(s, at)
            case _Count():
                self._count(s)
            case _Again():
                if self.countdowns[s.key].is_over:
                    del self.countdowns[s.key]
                    self._trips.pop(s.key, None)
                    return True
                self._next = s.head
                return self.countdowns[s.key].left > 0
            case c.WriteBd() if not s.is_raw:
                self.sites[at] = s
                written = _Written(
                    tuple(map(self._get, s.words)), s.host and HostRange(s.host.buffer, at)
                )
                return self._write_bd(s.tile, self._fixed(s.id), written)
            case c.Push() if s.repeat_word is None:
                return self._push(s)
            case c.TakeTokens():
                return self._take_token(s)
            case c.Register(access=Access.POLL):
                return self._poll(s)
            case c.Register(access=Access.WRITE):
                self._write(self._fixed(s.address), [s.value])
            case c.Register():
                return self._edit_bd(s)
            case c.BlockWrite():
                self._write(self._fixed(s.address), s.words)
            case WaitQueueNotFull():
                return self._wait_for_room(s)
            case _ if isinstance(s, Entry):
                self._note(s)
            case _:
                raise Unproved(f"the induction does not cover {type(s).__name__}")
        return True

    # Loops.

    def _enter(self, s: _Enter, at: int) -> None:
        loop = s.loop
        bounds = [self._get(bound) for bound in (loop.lower, loop.upper, loop.step)]
        trips = self.array.arguments.apply("trips", _trips, bounds)
        self._assign((k.var, k.first) for k in loop.carried)
        if not is_true(trips):
            self._next = s.end
            return
        self.start(at, trips)
        self._values[loop.counter] = bounds[0]
        longest = max(max(factor.first, factor.step) for factor in self.countdowns[at].factors)
        if longest > _MOST_TRIPS and self.array.configuration.is_open:
            self.countdowns[at] = self.array.counts.left_open(trips)
        if self.countdowns[at].factors[0].unknown:
            self._begin_trip(loop, at, 0)

    def _count(self, s: _Count) -> None:
        loop, values = s.loop, self._values
        self._assign((k.var, k.second) for k in loop.carried)
        both = values[loop.counter], self._get(loop.step)
        values[loop.counter] = self.array.arguments.apply("+", np.add, both)
        for var in s.locals:
            values.pop(var, None)
        trip = self._trips.get(s.key)
        if not (trip and trip.is_counted):
            self.countdowns[s.key] = self.countdowns[s.key].after(1)
        if trip:
            self._begin_trip(loop, s.key, trip.number + 1)

    def _begin_trip(self, loop: c.Loop, key: int, number: int) -> None:
        """In a loop whose trips vary, only the pools' ids are followed from trip to trip."""
        tables = self._tables.get((self.array.arguments, key), {})
        self._trips[key] = _Trip(common_cycle(tables.values()).fold(number))
        moving = loop.counter, *(k.var for k in loop.carried if k.var not in self._ids)
        self._values.update(dict.fromkeys(moving))

    # Tasks.

    def _note(self, s: Entry) -> bool:
        if id(s) not in self._variables:
            self._variables[id(s)] = tuple(v for e in c.inputs(s) for v in x.variables(e))
        for var in self._variables[id(s)]:
            self._values[var] = self._fixed(var)
        if isinstance(s, c.Release):
            tile = self._program.design.tile(s.pool.column, s.pool.row)
            self._bds.pop((tile.address, self._fixed(s.id)), None)
        try:
            return self._books.enter(s, self._values)
        except CodegenError as error:
            raise Unproved(error.diagnostics[0].message) from None

    def _write_bd(self, tile: design.Tile, id: int, written: _Written) -> bool:
        if (tile.address, id) in self._static:
            raise Unproved("the sequence writes a descriptor of a static program")
        tasks = (task for channel in self._used.get(tile.address, ()) for task in channel.tasks)
        if any(bd.id == id for task in tasks for bd in task.chain):
            return False
        self.array.order.make(self, Range((tile.address, id)), True)
        self._bds[tile.address, id] = written
        return True

    def _edit_bd(self, s: c.Register) -> bool:
        """A masked write sets the address of a descriptor that names a tile's buffer."""
        own, address, mask = self._program.design, self._fixed(s.address), self._fixed(s.mask)
        tile, register = own.locate(address)[0], decode(own.device, address)
        if not isinstance(register, BdWord) or (tile.address, register.id) not in self._bds:
            raise Unproved("the induction does not cover this masked write")
        words = list(self._bds[tile.address, register.id].words)
        operands = [words[register.word], self._get(s.value), mask]
        words[register.word] = self.array.arguments.apply("mask", _masked, operands)
        return self._write_bd(tile, register.id, _Written(tuple(words), None))

    def _descriptor(self, tile: design.Tile, id: int) -> Descriptor:
        if (written := self._bds.get((tile.address, id))) is None:
            raise Unproved("a task needs a descriptor that this dispatch has not written")
        arguments = self.array.arguments

        def field(name: str) -> Value:
            place = tile.kind.bd_fields[name]
            return arguments.apply(place, place.of, [written.words[place.word]])

        if (key := (arguments, tile.address, id, written)) not in self._decoded:
            self._decoded[key] = Descriptor(self.array, tile, id, field, written.host)
        return self._decoded[key]

    def _push(self, s: c.Push) -> bool:
        channel, tile, array = self._channel(s.channel), s.channel.tile, self.array
        if len(channel.tasks) > s.channel.depth:
            return False
        channel.forget_known_ends(self)
        if len(channel.tasks) + len(channel.ended) > s.channel.depth:
            raise Unproved("a queue may overflow")
        token, loaded = is_true(self._steering(s.token)), array.configuration
        if (token and not loaded.carries_tokens(tile)) or s.channel.control in self._started:
            raise Unproved("a token has no route, or the channel has a static program")
        runs = array.arguments.apply("+", np.add, [self._get(s.repeat), 1])
        channel.push(self._fixed(s.id), runs, token, partial(self._descriptor, tile), self.tell())
        for count in runs, *(bd.length for bd in channel.tasks[-1].chain):
            if channel.is_routed:
                array.counts.note(count, self.countdowns.values())
        self._used.setdefault(tile.address, {})[channel] = None
        return True

    def _take_token(self, s: c.TakeTokens) -> bool:
        column, row, way, index = map(self._fixed, (s.column, s.row, s.direction, s.channel))
        own = self._program.design
        is_single = self._fixed(s.columns) == self._fixed(s.rows) == 1
        if not (is_single and own.device.has_channel(column, row, way, index)):
            raise Unproved("a wait names several channels, or none")
        channel = self._channel(own.tile(column, row).channel(Direction(way), index))
        if not channel.tokens:
            return False
        channel.take_token(self)
        return True

    def _wait_for_room(self, s: WaitQueueNotFull) -> bool:
        """It also waits where the C leaves the poll out, which is only where there is room."""
        channel = self._channel(s.channel)
        if len(channel.tasks) > s.channel.depth:
            return False
        if self._note(s):
            channel.show_drained(self, s.channel.depth)
        return True

    def _poll(self, s: c.Register) -> bool:
        address, own = self._fixed(s.address), self._program.design
        register = decode(own.device, address)
        if not isinstance(register, ChannelRegister) or register.role is not Role.STATUS:
            raise Unproved("a poll is not of a channel's status")
        polled = own.locate(address)[0].channel(register.direction, register.channel)
        most = _unfinished_after(polled).get(self._fixed(s.mask))
        if most is None or self._fixed(s.value):
            raise Unproved("a poll waits for something else than the end of some tasks")
        channel = self._channel(polled)
        if len(channel.tasks) > most:
            return False
        channel.show_drained(self, most)
        return True

    def _write(self, address: int, words: Sequence[Int]) -> None:
        array = self.array
        if address in array.locks and len(words) == 1:
            array.locks[address].set(self, self._fixed(words[0]) & MAX_LOCK_VALUE)
            return
        for k, word in enumerate(words):
            where = array.locate(address + 4 * k, address + 4 * k + 4)
            assert isinstance(where.place, Memory)
            array.write(self, where)
            array.words[where.place, where.start] = self._get(word)
            self._written.add(where.place)


def _unfinished_after(channel: design.Channel) -> Mapping[int, int]:
    """A poll for these bits to be clear ends exactly when at most so many tasks are unfinished."""
    kind = channel.queue_kind
    polls = map(kind.poll_for, range(kind.depth + 1))
    return {mask: most for most, mask in polls} | {kind.full_mask: kind.depth}
