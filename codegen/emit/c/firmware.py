"""The body of `NAME_run`: calls into npu_firmware.h, and tables for long runs of constant steps."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from codegen.diag.codes import Code
from codegen.diag.diagnostics import error_at
from codegen.diag.source import Loc
from codegen.emit.c.channels import Channels, channel_name
from codegen.emit.c.comments import legend, title, word_fields
from codegen.emit.c.controllers import GroupWriter
from codegen.emit.c.expressions import U32, U64, hex_word
from codegen.emit.c.function import Deferred, FunctionWriter
from codegen.emit.c.layout import INDENT, wrap_rows
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.design import Channel
from codegen.ir.expr import Int
from codegen.ir.sequence import Access, Act
from codegen.support import limits

TABLE_STEPS = 32
"""From this many constant steps in a row on, a table and its loop are smaller than the calls."""
_ROW_WORDS = 8

_Action = c.Effect | ir.WaitQueueNotFull | c.UpdateQueue


class _Step(NamedTuple):
    """One call of the runtime, or one row of a table."""

    kind: str
    """As in NPU_DO_<kind>."""
    origin: _Action
    channel: Channel | None = None
    operands: tuple[Int, ...] = ()
    words: tuple[Int, ...] = ()
    host: c.HostAddress | None = None

    @property
    def is_constant(self) -> bool:
        values = (*self.operands, *self.words, *(self.host or ()))
        return all(isinstance(value, int) for value in values)


class FirmwareWriter(FunctionWriter):
    """Needs a program that `passes.direct` has made."""

    def __init__(self, program: c.Program) -> None:
        super().__init__(program)
        self.channels = Channels(program)
        self.group = GroupWriter(self, program)
        self.has_tables = False
        self.scratch_words = 0
        self._program = program
        self._pending: list[_Step] = []
        self._deferred: list[c.Release | c.TrackInFlight] = []
        self._kinds: set[str] = set()
        self._title = ""
        self._table_words = 0
        self._visible: dict[tuple[Int, ...], str] = {}
        """The constant arrays that are in scope, by their content."""

    @contextmanager
    def braces(self, head: str) -> Iterator[None]:
        outer = len(self._visible)
        with super().braces(head):
            yield
        while len(self._visible) > outer:
            self._visible.popitem()

    def wait_statuses(self) -> list[str]:
        needs_firmware = self._kinds & {"RECLAIM", "MAKE_ROOM", "AWAIT"}
        return [
            *["NPU_ERR_TIMEOUT"] * bool(needs_firmware or "POLL" in self._kinds),
            *["NPU_ERR_CHANNEL_ERROR", "NPU_ERR_QUEUE_OVERFLOW"] * bool(needs_firmware),
            *["NPU_ERR_MISSING_TOKEN"] * ("AWAIT" in self._kinds),
        ]

    def failure(self, code: Code, loc: Loc, value: str, text: str) -> str:
        return f"npu_stop(controller, {code.status}, {loc.line}, {value}, NPU_TEXT({text}))"

    def end_iteration(self, loop: c.Loop) -> None:
        if loop.is_while:
            self.line(f"NPU_NOTE(controller, RETRY, {loop.loc.line}, 0);")

    def ctl(self, statement: c.SyncOp) -> None:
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
        self.line(f"/* line {statement.loc.line}{title(statement, self._program.design.device)} */")
        function = "npu_sample" if type(statement) is c.Sample else "npu_start_counters"
        stamp = "controller->id" if self._program.group.controllers > 1 else 0
        self.line(f"{function}(controller, &npu_plan[{stamp}]);")
        self.gap()

    def flush(self) -> None:
        self._write_pending()
        if self._title:
            self._title = ""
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
            case c.WriteBd(tile, id, words, host):
                if not s.is_raw and (user := self.channels.first_user(tile, id)):
                    yield _Step("RECLAIM", s, user, (id,))
                first = tile.bd_address(0) + id * tile.kind.bd_stride
                if host:
                    at = tile.kind.bd_fields["address"].word
                    words = (*words[:at], 0, *words[at + 1 :])
                yield _Step("SHIM_BD" if host else "WORDS", s, None, (first,), words, host)
            case c.Push(channel, id, repeat, token):
                yield _Step("START", s, channel, (token, repeat, id))
            case c.Wait() | ir.WaitQueueNotFull() | c.UpdateQueue():
                kind = {
                    c.Wait: "AWAIT",
                    ir.WaitQueueNotFull: "MAKE_ROOM",
                    c.UpdateQueue: "ABANDON",
                }[type(s)]
                yield _Step(kind, s, self.channels.of(s))
            case c.Register(Access.WRITE):
                yield _Step("WRITE", s, None, s[1:3])
            case c.Register():
                yield _Step("POLL" if s.access is Access.POLL else "MODIFY", s, None, s[1:4])
            case c.BlockWrite(address, words):
                yield _Step("WORDS", s, None, (address,), words)
            case c.Patch(address, host):
                yield _Step("PATCH", s, None, (address,), host=host)
            case _:
                raise error_at(
                    Code.INTERNAL, s.loc, f"firmware cannot carry out {type(s).__name__}"
                )

    def _heading(self, step: _Step) -> str | None:
        """The comment that stands before a step, unless it stands before the last."""
        origin = step.origin
        text = (
            "" if isinstance(origin, c.UpdateQueue) else title(origin, self._program.design.device)
        )
        if step.kind == "AWAIT":
            text = f": wait for a task of {step.channel}"
        heading, self._title = self._title, f"/* line {origin.loc.line}{text} */"
        return None if heading == self._title else self._title

    # Calls.

    def _call(self, step: _Step) -> None:
        if heading := self._heading(step):
            self.gap()
            self.line(heading)
        value, line = self.expressions.value, step.origin.loc.line
        args = [value(item, U32, in_hex=step.channel is None) for item in step.operands]
        if step.channel:
            args.insert(0, f"&channels[{channel_name(step.channel)}]")
        if step.words:
            args += [self._words(step), *([] if step.host else [str(len(step.words))])]
        if step.host:
            base = x.known(self._program.scalars[step.host.buffer], 0, x.INT64_MAX >> 1)
            args.append(value(base + step.host.offset_bytes, U64))
        if step.kind == "START" and step.channel:
            name = "npu_start_chain" if self.channels.may_chain(step.channel.tile) else "npu_start"
            self.line(f"{name}(controller, {args[0]}, NPU_QUEUE_WORD({', '.join(args[1:])}));")
        elif step.kind in _CALLS:
            self.line(f"{_CALLS[step.kind]}(controller, {', '.join(args)});")
        else:
            self.line(f"NPU_TRY(npu_{step.kind.lower()}(controller, {', '.join(args)}, {line}));")

    def _words(self, step: _Step) -> str:
        """Declares or fills an array of the step's words, and gives its name."""
        if step.words in self._visible:
            return self._visible[step.words]
        origin = step.origin
        if all(isinstance(word, int) for word in step.words):
            name = self.names.fresh(f"words_{origin.loc.line}")
            self._visible[step.words] = name
            rows = [legend(origin)] if isinstance(origin, c.WriteBd) else []
            self._array(name, rows + _rows(step.words))
            return name
        self.scratch_words = max(self.scratch_words, len(step.words))
        for k, word in enumerate(step.words):
            fields = word_fields(origin, k) if isinstance(origin, c.WriteBd) else ""
            self.line(f"words[{k}] = {self.expressions.value(word, U32, True)};{fields}")
        return "words"

    def _array(self, name: str, rows: list[str]) -> None:
        self.line(f"static const uint32_t {name}[] = {{")
        self.lines.append(wrap_rows(self.indent + INDENT, rows))
        self.line("};")

    # Tables.

    def _table(self, steps: list[_Step]) -> None:
        rows: list[str] = []
        data: list[str] = []
        blocks: dict[tuple[Int, ...], int] = {}
        size = 0
        for step in steps:
            if heading := self._heading(step):
                rows.append(heading)
            args = [channel_name(step.channel)] if step.channel else []
            args += [str(n) if step.channel else hex_word(x.low(n)) for n in step.operands]
            if step.words:
                if step.words not in blocks:
                    blocks[step.words] = size
                    data += [legend(step.origin)] if isinstance(step.origin, c.WriteBd) else []
                    data += _rows(step.words, f"[{size}] = ")
                    size += len(step.words)
                args += [str(blocks[step.words]), *([] if step.host else [str(len(step.words))])]
            args += map(str, step.host or ())
            rows.append(f"NPU_DO_{step.kind}({step.origin.loc.line}, {', '.join(args)}),")
        loc = steps[0].origin.loc
        self._table_words += size + 5 * len(steps)
        if 4 * self._table_words > limits.STREAM_BYTES:
            message = f"the firmware's tables grow beyond {limits.STREAM_BYTES >> 20} MiB"
            raise error_at(Code.TOO_LARGE, loc, message)
        data_name, name = (self.names.fresh(f"{stem}_{loc.line}") for stem in ("data", "steps"))
        self.gap()
        if data:
            self._array(data_name, data)
        self._array(name, rows)
        has_hosts = any(step.host for step in steps)
        self.has_tables |= has_hosts
        self.mentioned.update(self._program.scalars[: len(self._program.buffers) * has_hosts])
        given = (("channels", self.channels.all), ("buffers", has_hosts), (data_name, data))
        args = [name if is_needed else "NULL" for name, is_needed in given]
        self.line(
            f"NPU_TRY(npu_execute(controller, {', '.join(args)}, {name}, NPU_COUNT({name})));"
        )


_KINDS = {Act.TRY_AWAIT: ["AWAIT"], **{act: ["POLL"] for act in (Act.WAIT, *ir.EXCHANGES)}}
"""The steps whose statuses these can give."""
_CALLS = {
    "WRITE": "npu_write",
    "MODIFY": "npu_modify",
    "WORDS": "npu_write_words",
    "SHIM_BD": "npu_write_shim_bd",
    "PATCH": "npu_patch",
    "ABANDON": "npu_abandon",
}
"""Those that cannot fail."""


def _rows(words: tuple[Int, ...], start: str = "") -> list[str]:
    texts = [hex_word(x.low(word)) if word != 0 else "0" for word in words]
    rows = [f"{', '.join(texts[k : k + _ROW_WORDS])}," for k in range(0, len(texts), _ROW_WORDS)]
    return [start + rows[0], *rows[1:]]
