"""The body of `NAME_run`: calls into npu_firmware.h, and tables for long runs of constant steps."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from codegen.diag import Code, Loc, error_at
from codegen.emit.c.bd_copies import BdCopies
from codegen.emit.c.channels import Channels, index_name
from codegen.emit.c.comments import constant_fields, heading, without_address, word_fields
from codegen.emit.c.controllers import GroupWriter
from codegen.emit.c.expressions import BOOL, U32, U64, hex_word
from codegen.emit.c.function import Deferred, FunctionWriter
from codegen.emit.c.layout import word_rows
from codegen.emit.c.symbols import Symbols
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.design import Channel
from codegen.ir.expr import Int
from codegen.ir.sequence import Access, Act
from codegen.support import limits

TABLE_STEPS = 32
"""From this many constant steps in a row on, a table and its loop are smaller than the calls."""
_LONGEST_STEP_WORDS = 6
_COPIES = "npu_copies"

_Action = c.Effect | ir.WaitQueueNotFull | c.UpdateQueue


class _Step(NamedTuple):
    """One call of the runtime, or one row of a table."""

    kind: str
    """The step's macro is NPU_DO_<kind>."""
    origin: _Action
    channel: Channel | None = None
    operands: tuple[Int, ...] = ()
    """The first is a register, unless the step has a channel."""
    words: tuple[Int, ...] = ()
    host: c.HostAddress | None = None
    copy: Int | None = None
    """The copy at this position shows which words of the descriptor change."""

    @property
    def is_constant(self) -> bool:
        values = (*self.operands, *self.words, *(self.host or ()))
        return all(isinstance(value, int) for value in values)


class FirmwareWriter(FunctionWriter):
    """Needs a program that `lower_to_mmio` has made."""

    def __init__(self, program: c.Program, symbols: Symbols) -> None:
        super().__init__(program, symbols)
        self.channels = Channels(program)
        self.group = GroupWriter(self, program)
        self.has_tables = self.tables_use_buffers = False
        self.scratch_words = 0
        self._program = program
        self._pending: list[_Step] = []
        self._deferred: list[c.Release | c.TrackInFlight] = []
        self._kinds: set[str] = set()
        self._last_heading = ""
        self._table_words = 0
        self._visible: dict[tuple[Int, ...], str] = {}
        """The constant arrays that are in scope, by their content."""
        self._copies = BdCopies(program)
        if count := len(self._copies):
            self.line(f"npu_bd_copy {_COPIES}[{count}];", "of the descriptors that are rewritten")
            self.line(f"npu_bd_copies_init({_COPIES}, {count});")
            self.gap()

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        outer = len(self._visible)
        with super().braces(head):
            yield
        while len(self._visible) > outer:
            self._visible.popitem()

    def wait_statuses(self) -> list[str]:
        return [status for status, kinds in _WAIT_STATUSES.items() if kinds & self._kinds]

    def failure(self, code: Code, loc: Loc, value: str, text: str) -> str:
        return f"npu_stop(controller, {code.status}, {loc.line}, {value}, NPU_TEXT({text}))"

    def end_iteration(self, loop: c.Loop) -> None:
        if loop.is_while:
            goes_on = self.expressions.value(loop.carried[-1].second, BOOL)
            self.line(f"NPU_NOTE(controller, RETRY, {loop.loc.line}, {goes_on});")

    def sync(self, statement: c.SyncOp) -> None:
        self._kinds.update(_KINDS.get(statement.act, ()))
        self.group.write(statement)

    def defer(self, statement: Deferred) -> None:
        if isinstance(statement, c.UpdateQueue):
            self.effect(statement)
        elif self._pending:
            self._deferred.append(statement)
        else:
            self.statement(statement)

    def effect(self, statement: _Action) -> None:
        if isinstance(statement, c.Probe):
            self._probe(statement)
            return
        for step in self._steps(statement):
            self._kinds.add(step.kind)
            if step.is_constant:
                self._pending.append(step)
            else:
                self._write_pending()
                self._call(step)

    def _probe(self, statement: c.Probe) -> None:
        self.flush()
        self.gap()
        self.line(heading(statement, self.device))
        function = "npu_sample" if type(statement) is c.Sample else "npu_start_counters"
        stamp = "controller->id" if self._program.group.controllers > 1 else 0
        self.line(f"{function}(controller, &npu_plan[{stamp}]);")
        self.gap()

    def flush(self) -> None:
        self._write_pending()
        if self._last_heading:
            self._last_heading = ""
            self.gap()

    def _write_pending(self) -> None:
        steps, deferred, self._pending, self._deferred = self._pending, self._deferred, [], []
        if len(steps) >= TABLE_STEPS:
            self._table(steps)
        else:
            for step in steps:
                self._call(step)
        for statement in deferred:
            self.statement(statement)

    def _steps(self, s: _Action) -> Iterator[_Step]:
        match s:
            case c.WriteBd():
                if not s.is_raw and (user := self.channels.first_user(s.tile, s.id)):
                    yield _Step("RECLAIM", s, user, (s.id,))
                first = s.tile.bd_address(s.id)
                kind, copy = "SHIM_BD" if s.host else "WORDS", self._copies.position(s)
                if copy is not None:
                    kind = f"CHANGE_{kind}"
                yield _Step(kind, s, None, (first,), without_address(s), s.host, copy)
            case c.Push():
                yield _Step("START", s, s.channel, (s.token, s.repeat, s.id))
            case c.TakeTokens():
                yield _Step("AWAIT", s, self.channels.of(s))
            case ir.WaitQueueNotFull():
                yield _Step("WAIT_FOR_ROOM", s, s.channel)
            case c.UpdateQueue():
                yield _Step("ABANDON", s, s.channel)
            case c.Register(access=Access.WRITE):
                yield _Step("WRITE", s, None, (s.address, s.value))
            case c.Register():
                kind = "POLL" if s.access is Access.POLL else "MODIFY"
                yield _Step(kind, s, None, (s.address, s.value, s.mask))
            case c.BlockWrite():
                yield _Step("WORDS", s, None, (s.address,), s.words)
            case c.Patch():
                yield _Step("PATCH", s, None, (s.address,), host=s.host)
            case _:
                message = f"firmware cannot carry out {type(s).__name__}"
                raise error_at(Code.INTERNAL, s.loc, message)

    def _heading(self, step: _Step) -> str | None:
        """Gives the comment for a step, unless the step before has the same."""
        text = heading(step.origin, self.device)
        if step.kind == "AWAIT":
            text = f"/* line {step.origin.loc.line}: wait for a task of {step.channel} */"
        previous, self._last_heading = self._last_heading, text
        return None if text == previous else text

    # Calls.

    def _call(self, step: _Step) -> None:
        if text := self._heading(step):
            self.gap()
            self.line(text)
        value, function = self.expressions.value, _CALLS.get(step.kind)
        if step.channel is None:
            address, *rest = step.operands
            args = [self.register(address, step.origin), *(value(n, U32, True) for n in rest)]
        elif step.kind == "START":
            args = [f"&channels[{index_name(step.channel)}]", self.queue_word(*step.operands)]
            function = "npu_start_chain" if self.channels.may_chain(step.channel.tile) else function
        else:
            args = [f"&channels[{index_name(step.channel)}]", *map(self.number, step.operands)]
        if step.words:
            args.append(self._words(step))
        if step.host:
            base = x.known(self._program.scalars[step.host.buffer], 0, x.INT64_MAX >> 1)
            args.append(value(base + step.host.offset_bytes, U64))
        elif step.words:
            args.append(str(len(step.words)))
        if step.copy is not None:
            args.append(f"&{_COPIES}[{self.number(step.copy)}]")
        if function:
            self.line(f"{function}(controller, {', '.join(args)});")
        else:
            args.append(str(step.origin.loc.line))
            self.line(f"NPU_TRY(npu_{step.kind.lower()}(controller, {', '.join(args)}));")

    def _words(self, step: _Step) -> str:
        """Declares or fills an array of the step's words, and gives its name."""
        origin = step.origin
        if all(isinstance(word, int) for word in step.words):
            if step.words not in self._visible:
                self._visible[step.words] = self.array(f"words_{origin.loc.line}", _rows(step))
            return self._visible[step.words]
        self.scratch_words = max(self.scratch_words, len(step.words))
        for k, word in enumerate(step.words):
            fields = word_fields(origin.tile.kind, k, word) if isinstance(origin, c.WriteBd) else ""
            self.line(f"words[{k}] = {self.expressions.value(word, U32, True)};", fields)
        return "words"

    # Tables.

    def _table(self, steps: list[_Step]) -> None:
        rows: list[str] = []
        data: list[str] = []
        blocks: dict[tuple[Int, ...], int] = {}
        size = 0
        for step in steps:
            if text := self._heading(step):
                rows.append(text)
            if step.words and step.words not in blocks:
                blocks[step.words] = size
                data += _rows(step, f"[{size}] = ")
                size += len(step.words)
            args = ", ".join(self._table_operands(step, blocks))
            rows.append(f"NPU_DO_{step.kind}({step.origin.loc.line}, {args}),")
        loc = steps[0].origin.loc
        self._table_words += size + _LONGEST_STEP_WORDS * len(steps)
        if 4 * self._table_words > limits.STREAM_BYTES:
            message = f"the firmware's tables grow beyond {limits.STREAM_BYTES >> 20} MiB"
            raise error_at(Code.TOO_LARGE, loc, message)
        self.has_tables = True
        self.gap()
        given = ["channels" if self.channels.all else "NULL", _COPIES if self._copies else "NULL"]
        given.append("NULL")
        if any(step.host for step in steps):
            self.tables_use_buffers, given[-1] = True, "buffers"
            self.mentioned.update(self._program.scalars[: len(self._program.buffers)])
        given.append(self.array(f"data_{loc.line}", data) if data else "NULL")
        name = self.array(f"steps_{loc.line}", rows)
        self.line(
            f"NPU_TRY(npu_execute(controller, {', '.join(given)}, {name}, NPU_COUNT({name})));"
        )

    def _table_operands(self, step: _Step, blocks: dict[tuple[Int, ...], int]) -> list[str]:
        if step.channel and step.kind == "START":
            token, repeat, id = step.operands
            flag = "NPU_TOKEN" if token == 1 else "0"
            return [index_name(step.channel), flag, f"/* repeat */ {repeat}", f"/* bd */ {id}"]
        if step.channel:
            return [index_name(step.channel), *(f"/* bd */ {id}" for id in step.operands)]
        address, *rest = map(x.low, step.operands)
        args = [self.symbols.register(address), *map(hex_word, rest)]
        if step.words:
            args.append(f"/* data */ {blocks[step.words]}")
        if step.host:
            args.append(f"NPU_HOST({step.host.buffer}, {step.host.offset_bytes})")
        elif step.words:
            args.append(f"/* count */ {len(step.words)}")
        if step.copy is not None:
            args.append(f"/* copy */ {step.copy}")
        return args


_KINDS = {Act.TRY_AWAIT: ["AWAIT"], **{act: ["POLL"] for act in (Act.WAIT, *ir.EXCHANGES)}}
"""Each of these acts can give the statuses of those steps."""
_CHANNEL_WAITS = {"RECLAIM", "WAIT_FOR_ROOM", "AWAIT"}
_WAIT_STATUSES = {
    "NPU_ERR_TIMEOUT": {"POLL", *_CHANNEL_WAITS},
    "NPU_ERR_CHANNEL_ERROR": _CHANNEL_WAITS,
    "NPU_ERR_QUEUE_OVERFLOW": _CHANNEL_WAITS,
    "NPU_ERR_MISSING_TOKEN": {"AWAIT"},
}
_CALLS = {
    "WRITE": "npu_write",
    "MODIFY": "npu_modify",
    "WORDS": "npu_write_words",
    "SHIM_BD": "npu_write_shim_bd",
    "CHANGE_WORDS": "npu_change_words",
    "CHANGE_SHIM_BD": "npu_change_shim_bd",
    "PATCH": "npu_patch",
    "START": "npu_start",
    "ABANDON": "npu_abandon",
}
"""These are the functions of the steps that cannot fail."""


def _rows(step: _Step, designator: str = "") -> list[str]:
    first, *rest = word_rows(step.words)
    comments = [constant_fields(step.origin)] if isinstance(step.origin, c.WriteBd) else []
    return [*comments, designator + first, *rest]
