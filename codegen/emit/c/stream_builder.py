"""The body of `NAME_txn`: each template is printed as a constant table, copied and filled in."""

from __future__ import annotations

from functools import cache

from codegen.devices.registers import ChannelRegister, Role, decode, pack, unpack
from codegen.devices.tiles import CONTROLLER_ID, Direction
from codegen.devices.txn import Loader
from codegen.diag.codes import Code
from codegen.diag.diagnostics import error_at
from codegen.diag.source import Loc
from codegen.emit.c.comments import constant_fields, heading, word_fields
from codegen.emit.c.expressions import U32, hex_word
from codegen.emit.c.function import Deferred, FunctionWriter
from codegen.emit.c.layout import LATER, word_rows
from codegen.emit.c.symbols import Symbols
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.design import Channel
from codegen.support import limits
from codegen.txn import ops
from codegen.txn.encode import Encoder
from codegen.txn.ops import Form
from codegen.txn.template import DATA, Entry, Hole, Template

_LABELS = {"register": "", "value": "", "mask": "", "offset_low": "offset", "offset_high": ""}
"""A number among a macro's arguments is labelled with its parameter, unless this says otherwise."""


class StreamBuilderWriter(FunctionWriter):
    def __init__(self, program: c.Program, symbols: Symbols, loader: Loader) -> None:
        super().__init__(program, symbols)
        self.table_words = 0
        self.fills_in = False
        self._encode = Encoder(self.device, loader).encode
        self._is_constant = program.is_constant
        self._template = Template()
        self._deferred: list[Deferred] = []
        self._macro_call = cache(self._macro_call_anew)

    def failure(self, code: Code, loc: Loc, value: str, text: str) -> str:
        return f"npu_fail(txn, {code.status}, {loc.line}, {value}, {text})"

    def end_iteration(self, loop: c.Loop) -> None:
        if _appends(loop.body):
            self.statuses.add(Code.STREAM_TOO_LONG)
            with self.braces("if (out.length > NPU_MAX_WORDS)"):
                self.line(f"return npu_fail_too_long(txn, out.length, {loop.loc.line});")

    def defer(self, statement: Deferred) -> None:
        if self._template.entries:
            self._deferred.append(statement)
        else:
            self.statement(statement)

    def statement(self, s: c.Bookkeeping | c.Loop | c.Branch) -> None:
        match s:
            case c.ReclaimBd():
                args = f"&{self.in_flight(s.channel)}, {self.number(s.id)}"
                self._poll("until_free", args, s.channel, s.loc)
            case c.Branch(then=[c.Register(reclaims=True)]):
                pass  # The call for its `ReclaimBd` has appended this poll.
            case _:
                super().statement(s)

    def effect(self, s: c.Effect | ir.WaitQueueNotFull) -> None:
        if type(s) is ir.WaitQueueNotFull and not s.certain:
            self.flush()
            self._poll("if_full", f"&{self.queue(s.channel)}", s.channel, s.loc)
            return
        for op in self._encode(s):
            self._template.append(op, s)
        if 4 * (self.table_words + self._template.words) > limits.STREAM_BYTES:
            message = f"the stream's tables grow beyond {limits.STREAM_BYTES >> 20} MiB"
            raise error_at(Code.TOO_LARGE, s.loc, message)

    def _poll(self, when: str, args: str, channel: Channel, loc: Loc) -> None:
        status = self.symbols.register(channel.status)
        self.line(f"npu_poll_{when}(&out, {args}, {status}, {self.depth(channel)}, {loc.line});")

    def flush(self) -> None:
        template, deferred = self._template, self._deferred
        if not template.entries:
            return
        self._template, self._deferred = Template(), []
        self.table_words += template.words
        holes = [] if self._is_constant else template.holes()
        starts = self._name_starts(template, holes)
        line = template.entries[0].origin.loc.line
        table = self.array(f"ops_{line}", self._rows(template, starts))
        call = f"npu_append(&out, {table}, NPU_COUNT({table}), {len(template.entries)}, {line})"
        if holes:
            self.fills_in = True
            self.line(f"w = {call};")
            with self.braces("if (w != NULL)"):
                for hole in holes:
                    self._fill(hole, template.entries[hole.op], starts[hole.op])
        else:
            self.line(f"(void){call};")
        for statement in deferred:
            self.statement(statement)
        self.lines.append("")

    def _name_starts(self, template: Template, holes: list[Hole]) -> dict[int, str]:
        """Declares a name for the first word of each op that has holes."""
        starts, values = {}, []
        for index in dict.fromkeys(hole.op for hole in holes):
            entry = template.entries[index]
            stem = entry.op.form.macro.removeprefix("NPU_").lower()
            starts[index] = self.names.fresh(f"{stem}_{entry.origin.loc.line}")
            values.append(f"{starts[index]} = {entry.start},")
        if values:
            self.enum(values)
        return starts

    def _rows(self, template: Template, starts: dict[int, str]) -> list[str]:
        rows, last_heading = [], ""
        for index, (_, op, origin) in enumerate(template.entries):
            if (text := heading(origin, self.device)) != last_heading:
                rows.append(last_heading := text)
            if index in starts:
                args = tuple(arg if isinstance(arg, int) else None for arg in op.args)
                rows.append(f"[{starts[index]}] = {self._macro_call(op.form, args)},")
            else:
                rows.append(self._macro_call(op.form, op.args) + ",")
            if op.data:
                if type(origin) is c.WriteBd:
                    rows.append(constant_fields(origin))
                rows += word_rows(op.data)
        return rows

    def _macro_call_anew(self, form: Form, args: tuple[int | None, ...]) -> str:
        """An argument of None is filled in later."""
        values = dict(zip(form.parameters, args, strict=True))
        named = self._named_arguments(form, values)
        texts = []
        for (name, value), base in zip(values.items(), form.bases, strict=True):
            if value is None or name in named:
                texts.append(named.get(name, LATER))
            else:
                label, number = _LABELS.get(name, name), hex_word(value) if base == "x" else value
                texts.append(f"/* {label} */ {number}" if label else str(number))
        call = f"{form.macro}({', '.join(texts)})"
        if form is ops.WAIT and None not in args and values["columns"] == values["rows"] == 1:
            name = "NPU_{column}_{row}_{0}{channel}_WAIT".format(named["direction"][4:], **values)
            return self.symbols.define(name, call)
        return call

    def _named_arguments(self, form: Form, values: dict[str, int | None]) -> dict[str, str]:
        """Gives those constant arguments that read better as names than as numbers."""
        named = {"tile": "0"} if values.get("tile") == 0 else {}
        if (direction := values.get("direction")) is not None:
            named["direction"] = f"NPU_{Direction(direction).name}"
        if (address := values.get("register")) is None:
            return named
        named["register"] = self.symbols.register(address)
        register, value = decode(self.device, address), values.get("value")
        if not isinstance(register, ChannelRegister) or value is None:
            return named
        if register.role is Role.QUEUE:
            fields = unpack(register.fields, value)
            if pack(register.fields, **fields) == value:
                named["value"] = self.queue_word(**fields)
        is_within_id = values.get("mask") == CONTROLLER_ID.mask and not value & ~CONTROLLER_ID.mask
        if register.role is Role.CONTROL and is_within_id:
            named["value"] = f"NPU_CONTROLLER_ID({CONTROLLER_ID.of(value)})"
            named["mask"] = "NPU_CONTROLLER_ID_MASK"
        return named

    def _fill(self, hole: Hole, entry: Entry, start: str) -> None:
        form, origin, word = entry.op.form, entry.origin, hole.word - entry.start
        first = min(word, form.size)
        offset = self.symbols.define(f"{form.macro}_{hole.field.upper()}", str(first))
        comment = ""
        if hole.field == "register":
            text = self.register(hole.value, origin, is_patch=form is ops.PATCH)
        elif isinstance(origin, c.Push) and form is ops.WRITE:
            text = self.queue_word(origin.token, origin.repeat, origin.id)
        else:
            text = self.expressions.value(hole.value, U32, in_hex=True)
        if hole.field == DATA:
            offset += f" + {word - first}"
            if isinstance(origin, c.WriteBd):
                comment = word_fields(origin.tile.kind, word - first, hole.value)
        elif form is ops.WAIT:
            comment = form.meaning(word)
        self.line(f"w[{start} + {offset}] = {text};", comment)


def _appends(body: c.Body) -> bool:
    """Whether the body appends ops outside its inner loops, which test for themselves."""
    return any(
        isinstance(s, c.Effect | ir.WaitQueueNotFull)
        or (isinstance(s, c.Branch) and (_appends(s.then) or _appends(s.otherwise)))
        for s in body
    )
