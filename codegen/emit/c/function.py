"""The C for what all back ends share: variables, checks, loops, branches and pools."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from codegen.diag.codes import Code
from codegen.diag.source import Loc
from codegen.emit.c.expressions import BOOL, I64, U32, U64, CType, Expressions, smallest_type
from codegen.emit.c.layout import INDENT, wrap_code
from codegen.emit.c.names import Names, c_string
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.design import Channel, Pool
from codegen.ir.expr import Int, Var
from codegen.ir.sequence import QueueEvent

Deferred = c.Release | c.UpdateQueue | c.TrackInFlight


class FunctionWriter(ABC):
    """Writes a function's statements as lines. A back end adds how effects are carried out."""

    def __init__(self, program: c.Program) -> None:
        self.names = Names()
        self.expressions = Expressions(self._mention)
        self.lines: list[str] = []
        self.indent = INDENT
        self.statuses: set[Code] = set()
        self.queues: dict[int, Channel] = {}
        self.lanes: dict[int, Channel] = {}
        self.mentioned: set[Var] = set()
        for scalar in program.scalars:
            self.name(scalar)

    @abstractmethod
    def effect(self, statement: c.Effect | ir.WaitQueueNotFull) -> None:
        """Carries out the statement, now or at the next `flush`."""

    @abstractmethod
    def flush(self) -> None: ...

    @abstractmethod
    def defer(self, statement: Deferred) -> None:
        """Writes bookkeeping that no effect depends on, now or after the next `flush`."""

    @abstractmethod
    def end_iteration(self, loop: c.Loop) -> None: ...

    @abstractmethod
    def failure(self, code: Code, loc: Loc, value: str, text: str) -> str:
        """The call that reports a failure."""

    def ctl(self, statement: c.SyncOp) -> None:
        raise NotImplementedError

    def name(self, var: Var) -> str:
        return self.names.of(var, var.name)

    def _mention(self, var: Var) -> str:
        self.mentioned.add(var)
        return self.name(var)

    def pool(self, pool: Pool) -> str:
        return self.names.of(pool, f"pool_{_place(pool)}")

    def ledger(self, pool: Pool) -> str:
        return self.names.of((pool, "ledger"), f"ledger_{_place(pool)}")

    def queue(self, channel: Channel) -> str:
        self.queues[channel.control] = channel
        return self.names.of(channel.control, f"queue_{_channel_name(channel)}")

    def lane(self, channel: Channel) -> str:
        self.lanes[channel.control] = channel
        return self.names.of((channel.control, "lane"), f"lane_{_channel_name(channel)}")

    def line(self, text: str) -> None:
        self.lines += wrap_code(self.indent, text)

    def gap(self) -> None:
        if self.lines and self.lines[-1] and not self.lines[-1].endswith("{"):
            self.lines.append("")

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        self.line(head + " {")
        self.indent += INDENT
        yield
        self.flush()
        self.indent = self.indent.removesuffix(INDENT)
        if not self.lines[-1]:
            self.lines.pop()
        self.line("}")

    def body(self, body: c.Body) -> None:
        for statement in body:
            if isinstance(statement, c.Effect):
                self.effect(statement)
            elif isinstance(statement, ir.WaitQueueNotFull):
                self._make_room(statement)
            elif isinstance(statement, Deferred):
                self.defer(statement)
            elif isinstance(statement, c.SyncOp):
                self.flush()
                self.ctl(statement)
            elif not isinstance(statement, ir.Boundary):
                self.flush()
                self.statement(statement)

    def statement(self, s: c.Bookkeeping | c.Loop | c.Branch) -> None:
        value = self.expressions.value
        match s:
            case c.Let():
                self.define(s.var, value(s.value, self.expressions.type_of(s.var)))
            case c.Check():
                self._fail_if(value(s.fails, BOOL), s.code, s.loc, s.value, s.text)
            case c.Loop():
                self._loop(s)
            case c.Branch():
                self._branch(s)
            case c.Pop():
                pool = self.pool(s.pool)
                if s.may_fail:
                    self._fail_if(
                        f"npu_pool_is_empty(&{pool})", Code.POOL_EXHAUSTED, s.loc, 0, s.text
                    )
                self.define(s.var, f"npu_pool_pop(&{pool})")
            case c.Release():
                self.line(f"npu_pool_push(&{self.pool(s.pool)}, {value(s.id, U32)});")
            case c.TagBd(None):
                self.line(f"npu_ledger_lease_by_hand(&{self.ledger(s.pool)}, {value(s.id, U32)});")
            case c.TagBd():
                self.define(s.var, f"npu_ledger_lease(&{self.ledger(s.pool)}, {value(s.id, U32)})")
            case c.CheckBdTag():
                generation = (
                    "NPU_BY_HAND" if s.generation == ir.BY_HAND else value(s.generation, U32)
                )
                ledger = self.ledger(s.pool)
                call = f"npu_ledger_surrender(&{ledger}, {value(s.id, U32)}, {generation})"
                self._fail_if(f"!{call}", Code.DOUBLE_FREE, s.loc, s.id, s.text)
            case c.PreferProvenBd():
                lanes = self.names.fresh("lanes")
                self.line(f"npu_lane *{lanes}[{len(s.channels)}];")
                for k, channel in enumerate(s.channels):
                    self.line(f"{lanes}[{k}] = &{self.lane(channel)};")
                self.line(f"npu_pool_vacate(&{self.pool(s.pool)}, {lanes}, {len(s.channels)});")
            case c.ReclaimBd():
                self.define(s.var, f"npu_lane_reclaim(&{self.lane(s.channel)}, {value(s.id, U32)})")
            case c.TrackInFlight(channel, QueueEvent.PUSH):
                self.line(f"npu_lane_push(&{self.lane(channel)}, {value(s.token, BOOL)});")
                for id in s.ids:
                    self.line(f"npu_lane_use(&{self.lane(channel)}, {value(id, U32)});")
            case c.TrackInFlight(channel, QueueEvent.WAIT):
                self.line(f"npu_queue_wait(&{self.lane(channel)}.unfinished);")
            case c.TrackInFlight(channel, event):
                most = channel.depth if event is QueueEvent.ROOM else 0
                self.line(f"npu_queue_drain_to(&{self.lane(channel)}.unfinished, {most});")
            case c.UpdateQueue(channel, QueueEvent.PUSH):
                self.line(f"npu_queue_push(&{self.queue(channel)}, {value(s.token, BOOL)});")
            case c.UpdateQueue(channel, QueueEvent.WAIT):
                self.line(f"npu_queue_wait(&{self.queue(channel)});")
            case c.UpdateQueue(channel, event):
                most = channel.depth - 1 if event is QueueEvent.ROOM else 0
                self.line(f"npu_queue_drain_to(&{self.queue(channel)}, {most});")

    def define(self, var: Var | None, text: str) -> None:
        if var is None:
            self.line(f"(void){text};")
        else:
            self._assign(f"const {self.expressions.type_of(var).name} {self.name(var)}", text)

    def _assign(self, target: str, text: str) -> None:
        self.line(f"{target} = {text};")

    def _fail_if(self, condition: str, code: Code, loc: Loc, value: Int, text: str) -> None:
        self.statuses.add(code)
        shown = self.expressions.value(x.signed(value, 64), I64)
        with self.braces(f"if ({condition})"):
            self.line(f"return {self.failure(code, loc, shown, c_string(text))};")

    def _make_room(self, statement: ir.WaitQueueNotFull) -> None:
        if statement.certain:
            self.effect(statement)
            return
        self.flush()
        channel = statement.channel
        with self.braces(f"if ({self.queue(channel)}.waiting == {channel.depth})"):
            self.effect(statement)
            self.defer(c.UpdateQueue(channel, QueueEvent.ROOM, 0, statement.loc))

    def _value_for(self, var: Var, value: Int) -> str:
        return self.expressions.value(value, self.expressions.type_of(var))

    def _loop(self, loop: c.Loop) -> None:
        self.gap()
        self.line(f"/* line {loop.loc.line} */")
        for var, first, _ in loop.carried:
            self._assign(
                f"{self.expressions.type_of(var).name} {self.name(var)}",
                self._value_for(var, first),
            )
        runs = x.compare("<", loop.lower, loop.upper)
        if loop.prologue and runs != 1:
            with self.braces(f"if ({self.expressions.value(runs, BOOL)})"):
                self._iterations(loop)
        else:
            self._iterations(loop)
        self.lines.append("")

    def _iterations(self, loop: c.Loop) -> None:
        if loop.prologue:
            self.line("/* These are the same in every iteration. */")
            self.body(loop.prologue)
            self.gap()
        head = f"while ({self.name(loop.carried[-1].var)})" if loop.is_while else self._for(loop)
        with self.braces(head):
            self.body(loop.body)
            self.flush()
            self.end_iteration(loop)
            self._advance(
                [(var, value) for var, _, value in loop.carried if x.bare(value) is not var]
            )

    def _for(self, loop: c.Loop) -> str:
        expressions, name = self.expressions, self.name(loop.counter)
        least = min(x.low(loop.lower), x.low(loop.upper))
        beyond = max(x.high(loop.upper) - 1, 0) + x.high(loop.step)
        most = max(x.high(loop.lower), x.high(loop.upper))
        own = [expressions.type_of(v) for v in [x.bare(loop.upper)] if isinstance(v, Var)]
        plain = max(most, beyond) <= (x.INT64_MAX if least < 0 else U64.high)
        kind = smallest_type(least, max(most, beyond) if plain else most, *own)
        # While the condition is tested, the counter is not yet known to be below the bound.
        tested = Var(name, least, max(most, beyond) if plain else most)
        expressions.types[loop.counter] = expressions.types[tested] = kind
        self.names.alias(tested, loop.counter)
        if not plain:
            parts = ", ".join(expressions.value(v, U64) for v in (tested, loop.step, loop.upper))
            step = f"{name} = {_converted(f'npu_advance({parts})', kind)}"
        else:
            step = (
                f"{name}++" if loop.step == 1 else f"{name} += {expressions.step(loop.step, kind)}"
            )
        test = expressions.value(x.compare("<", tested, loop.upper), BOOL)
        return f"for ({kind.name} {name} = {expressions.value(loop.lower, kind)}; {test}; {step})"

    def _advance(self, moves: list[tuple[Var, Int]]) -> None:
        """Assigns all at once: a value that reads an earlier target is computed beforehand."""
        assigned: set[Var] = set()
        texts = []
        for var, value in moves:
            text = self._value_for(var, value)
            if not assigned.isdisjoint(x.variables(value)):
                early = self.names.fresh(f"next_{var.name}")
                self._assign(f"const {self.expressions.type_of(var).name} {early}", text)
                text = early
            texts.append(text)
            assigned.add(var)
        for (var, _), text in zip(moves, texts, strict=True):
            self._assign(self.name(var), text)

    def _branch(self, branch: c.Branch) -> None:
        self.gap()
        self.line(f"/* line {branch.loc.line} */")
        for var, _, _ in branch.carried:
            self.line(f"{self.expressions.type_of(var).name} {self.name(var)};")
        condition = branch.condition
        sides = [
            (branch.then, [(item.var, item.first) for item in branch.carried]),
            (branch.otherwise, [(item.var, item.second) for item in branch.carried]),
        ]
        if not any(sides[0]):
            condition, sides = x.negate(condition), sides[::-1]
        heads = (f"if ({self.expressions.value(condition, BOOL)})", "} else")
        for head, (body, moves) in zip(heads, sides, strict=True):
            if body or moves:
                if head is heads[1]:
                    self.lines.pop()
                with self.braces(head):
                    self.body(body)
                    self.flush()
                    self._advance(moves)
        self.lines.append("")


def _converted(text: str, kind: CType) -> str:
    return text if kind is U64 else f"({kind.name}){text}"


def _channel_name(channel: Channel) -> str:
    tile = channel.tile
    return f"{tile.column}_{tile.row}_{channel.direction.name.lower()}{channel.index}"


def _place(pool: Pool) -> str:
    return f"{pool.column}_{pool.row}" + ("_odd" if pool.ids[0] else "")
