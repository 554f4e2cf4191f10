"""The C for what all back ends share: variables, checks, loops, branches and pools."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import assert_never

from codegen.diag import Code, Loc
from codegen.emit.c.expressions import BOOL, I64, U32, U64, Expressions, hex_word, smallest_type
from codegen.emit.c.layout import INDENT, WIDTH, wrap_code, wrap_rows
from codegen.emit.c.names import Names, c_string
from codegen.emit.c.rows import RowLoc, Rows, RowText
from codegen.emit.c.symbols import Symbols, channel_name
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.design import Channel, Pool
from codegen.ir.expr import Int, Var
from codegen.ir.sequence import QueueEvent

Deferred = c.Release | c.UpdateQueue | c.TrackInFlight
_USUAL_DEPTH = 4
_Action = c.Effect | ir.WaitQueueNotFull


class FunctionWriter(ABC):
    """Writes a function's statements as lines. A back end adds how effects are carried out."""

    def __init__(self, program: c.Program, symbols: Symbols) -> None:
        self.device = program.design.device
        self.symbols = symbols
        self.names = Names()
        self.expressions = Expressions(self._mention)
        self.lines: list[str] = []
        self.indent = INDENT
        self.places = 1
        """The code that is being written stands for this many places in the source."""
        self.cases = 0
        """The loops over steps have this many cases in all."""
        self.statuses: set[Code] = set()
        self.guarded: dict[int, Channel] = {}
        """The channels whose queues the guard follows, by their control registers."""
        self.tracked: dict[int, Channel] = {}
        """The channels whose tasks safe reuse follows."""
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

    def sync(self, statement: c.SyncOp) -> None:
        raise NotImplementedError

    def name(self, var: Var) -> str:
        return self.names.of(var, var.name)

    def _mention(self, var: Var) -> str:
        self.mentioned.add(var)
        return self.name(var)

    def pool(self, pool: Pool) -> str:
        return self.names.of(pool, f"pool_{_place(pool)}")

    def tags(self, pool: Pool) -> str:
        return self.names.of((pool, "tags"), f"tags_{_place(pool)}")

    def queue(self, channel: Channel) -> str:
        self.guarded[channel.control] = channel
        return self.names.of(channel.control, f"queue_{channel_name(channel).lower()}")

    def in_flight(self, channel: Channel) -> str:
        self.tracked[channel.control] = channel
        return f"in_flight[{self.in_flight_index(channel)}]"

    def in_flight_index(self, channel: Channel) -> str:
        return self.names.of((channel.control, "index"), f"tile_{channel_name(channel).lower()}")

    def depth(self, channel: Channel) -> str:
        name = (
            "NPU_DEPTH" if channel.depth == _USUAL_DEPTH else f"NPU_{channel_name(channel)}_DEPTH"
        )
        return self.symbols.define(name, f"{channel.depth}U /* tasks that can wait in a queue */")

    def register(self, address: Int, origin: object, is_patch: bool = False) -> str:
        """Gives an address by name, if it is constant or lies in the descriptor of `origin`."""
        if isinstance(address, int):
            return self.symbols.register(address)
        if not isinstance(origin, c.WriteBd):
            return self.expressions.value(address, U32, in_hex=True)
        word = origin.tile.kind.bd_fields["address"].word if is_patch else 0
        id = self.expressions.value(origin.id, U32)
        return self.symbols.bd(origin.tile.bd_address(0) + 4 * word, word, id)

    def queue_word(self, token: Int, repeat: Int, start_bd: Int) -> str:
        parts = [] if repeat == 0 else [f"NPU_REPEAT({self.number(repeat)})"]
        return self._with_token(token, [*parts, f"NPU_START_BD({self.number(start_bd)})"])

    def _with_token(self, token: Int, parts: list[str]) -> str:
        if token != 0:
            flag = "NPU_TOKEN" if token == 1 else f"NPU_TOKEN_IF({self.number(token)})"
            parts = [flag, *parts]
        return " | ".join(parts)

    def number(self, value: Int) -> str:
        return str(value) if isinstance(value, int) else self.expressions.value(value, U32)

    def line(self, text: str, comment: str = "") -> None:
        if comment and len(f"{self.indent}{text} /* {comment} */") <= WIDTH:
            text += f" /* {comment} */"
        elif comment:
            self.lines.append(wrap_rows(self.indent, [f"/* {comment} */"]))
        self.lines += wrap_code(self.indent, text)

    def array(self, hint: str, rows: list[str]) -> str:
        """Declares a table of words, and gives its name."""
        name = self.names.fresh(hint)
        self.initializer(f"static const uint32_t {name}[] =", rows)
        return name

    def enum(self, rows: list[str]) -> None:
        text = f"enum {{ {' '.join(rows).rstrip(',')} }};"
        if len(self.indent + text) <= WIDTH:
            self.line(text)
        else:
            self.initializer("enum", rows)

    def table(self, fields: list[str], name: str, rows: list[str]) -> None:
        head = f"static const struct {{ {' '.join(fields)} }} {name}[] ="
        if len(f"{self.indent}{head} {{") > WIDTH:
            self.line("static const struct {")
            self.lines += [self.indent + INDENT + field for field in fields]
            head = f"}} {name}[] ="
        self.initializer(head, rows)

    def each_row(self, rows: Rows) -> AbstractContextManager[None]:
        index = self.name(rows.index)
        return self.braces(f"for (uint32_t {index} = 0; {index} < {rows.count}; {index}++)")

    @contextmanager
    def standing_for(self, places: int) -> Iterator[None]:
        """What is written meanwhile runs once for each of so many places in the source."""
        self.places *= places
        yield
        self.places //= places

    def initializer(self, head: str, rows: list[str]) -> None:
        self.line(head + " {")
        self.lines.append(wrap_rows(self.indent + INDENT, rows))
        self.line("};")

    @property
    def row_width(self) -> int:
        return WIDTH - len(self.indent + INDENT)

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

    @contextmanager
    def inserting(self, position: int) -> Iterator[None]:
        """What is written meanwhile goes before the line at this position."""
        later = self.lines[position:]
        del self.lines[position:]
        yield
        self.lines += later

    def body(self, body: c.Body) -> None:
        self.statements(body)

    def statements(self, body: Iterable[c.Statement]) -> None:
        for statement in body:
            if isinstance(statement, _Action):
                self.effect(statement)
            elif isinstance(statement, Deferred):
                self.defer(statement)
            elif isinstance(statement, c.SyncOp):
                self.flush()
                self.sync(statement)
            elif not isinstance(statement, ir.Boundary):
                self.flush()
                self.statement(statement)

    def statement(self, s: c.Bookkeeping | c.Loop | c.Branch) -> None:
        value = self.expressions.value
        match s:
            case c.Let():
                self.define(s.result, value(s.value, self.expressions.type_of(s.result)))
            case c.Lookup():
                kind = "uint8_t" if max(s.table) < 256 else "uint32_t"
                table = self.names.fresh(f"{s.result.name}_by_phase")
                texts = [hex_word(k) if k > 255 else str(k) for k in s.table]
                self.line(f"static const {kind} {table}[] = {{{', '.join(texts)}}};")
                self.define(s.result, f"{table}[{value(s.phase, U32)}]")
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
                self.define(s.result, f"npu_pool_pop(&{pool})")
            case c.Release():
                self.line(f"npu_pool_push(&{self.pool(s.pool)}, {value(s.id, U32)});")
            case c.TagBd(result=None):
                self.line(f"npu_tag_bd_by_hand(&{self.tags(s.pool)}, {value(s.id, U32)});")
            case c.TagBd():
                self.define(s.result, f"npu_tag_bd(&{self.tags(s.pool)}, {value(s.id, U32)})")
            case c.CheckBdTag():
                tag = "NPU_BY_HAND" if s.generation == ir.BY_HAND else value(s.generation, U32)
                call = f"npu_untag_bd(&{self.tags(s.pool)}, {value(s.id, U32)}, {tag})"
                self._fail_if(f"!{call}", Code.DOUBLE_FREE, s.loc, s.id, s.text)
            case c.PreferProvenBd():
                # The records of a pool's channels stand together, in the order of their registers.
                queues = [self.in_flight(k) for k in sorted(s.channels, key=lambda k: k.control)]
                args = f"&{self.pool(s.pool)}, &{queues[0]}, /* channels */ {len(queues)}"
                self.line(f"npu_pool_prefer_proven({args});")
            case c.ReclaimMask():
                raise NotImplementedError  # Only a stream has these, and its writer takes them.
            case c.TrackInFlight():
                queue = self.in_flight(s.channel)
                deepest = max(kind.depth for kind in self.device.shim.queues)
                if s.event is QueueEvent.PUSH and s.channel.depth < deepest:
                    # The record may be longer than this queue, which had room for the push.
                    self.line(f"npu_queue_retire(&{queue}, {self.depth(s.channel)});")
                self._follow(s, queue, s.ids, "")
            case c.UpdateQueue():
                self._follow(s, self.queue(s.channel), (), " - 1U")
            case _:
                assert_never(s)

    def _follow(
        self, s: c.TrackInFlight | c.UpdateQueue, queue: str, ids: tuple[Int, ...], less: str
    ) -> None:
        """`less` corrects the depth to the tasks that the record keeps after a wait for room."""
        if s.event is QueueEvent.PUSH:
            bits = [f"npu_bd_bit({self.number(id)})" for id in ids] or ["NPU_UNKNOWN_BD"]
            self.line(f"npu_queue_push(&{queue}, {self._with_token(s.token, bits)});")
        elif s.event is QueueEvent.WAIT:
            self.line(f"npu_queue_wait(&{queue});")
        else:
            most = self.depth(s.channel) + less if s.event is QueueEvent.ROOM else 0
            self.line(f"npu_queue_retire(&{queue}, {most});")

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
            self.line(f"return {self.failure(code, loc, shown, self._text(text))};")

    def _text(self, text: str) -> str:
        if isinstance(text, RowText):
            return self._mention(text.rows.texts(text.texts))
        return c_string(text)

    def source_line(self, loc: Loc) -> str:
        if isinstance(loc, RowLoc):
            return self.number(loc.rows.numbers("line", [each.line for each in loc.locs]))
        return str(loc.line)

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
        upper = x.bare(loop.upper)
        own = expressions.type_of(upper) if isinstance(upper, Var) else None
        plain = max(most, beyond) <= (x.INT64_MAX if least < 0 else U64.high)
        kind = smallest_type(least, max(most, beyond) if plain else most, own)
        # While the condition is tested, the counter is not yet known to be below the bound.
        tested = Var(name, least, max(most, beyond) if plain else most)
        expressions.types[loop.counter] = expressions.types[tested] = kind
        self.names.alias(tested, loop.counter)
        if not plain:
            parts = ", ".join(expressions.value(v, U64) for v in (tested, loop.step, loop.upper))
            cast = "" if kind is U64 else f"({kind.name})"
            step = f"{name} = {cast}npu_advance({parts})"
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
            if not assigned.isdisjoint(self.expressions.variables(value)):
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


def _place(pool: Pool) -> str:
    return f"{pool.column}_{pool.row}" + ("_odd" if pool.ids[0] else "")
