"""The body of `NAME_txn`: each template is printed as a constant table, copied and filled in."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import TYPE_CHECKING

from codegen.devices import split_address
from codegen.devices.registers import ChannelRegister, Role, decode, pack, unpack
from codegen.devices.tiles import CONTROLLER_ID, Direction
from codegen.devices.txn import Loader
from codegen.diag import Code, Loc, error_at
from codegen.emit.c.comments import constant_fields, heading, word_fields
from codegen.emit.c.expressions import U32, hex_word
from codegen.emit.c.function import Deferred, FunctionWriter
from codegen.emit.c.layout import LATER, word_rows
from codegen.emit.c.rows import LONG, HoleClass
from codegen.emit.c.symbols import Symbols
from codegen.emit.c.update import UpdateWriter
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.design import Channel
from codegen.ir.expr import Int
from codegen.support import limits
from codegen.txn import ops
from codegen.txn.encode import Encoder
from codegen.txn.ops import Form
from codegen.txn.template import DATA, Entry, Hole, Template

if TYPE_CHECKING:
    from codegen.emit.c.row_loops import RowLoops

_ROLLED_WORDS = 4096
"""A shorter table is never rolled."""

_Arguments = tuple[Int | None, ...]
"""The constant arguments of an op's macro, with None for each that is filled in later."""


class StreamBuilderWriter(FunctionWriter):
    def __init__(self, program: c.Program, symbols: Symbols, loader: Loader) -> None:
        super().__init__(program, symbols)
        self.table_words = 0
        self.fills_in = self.has_rolls = False
        self._encode = Encoder(self.device, loader).encode
        self._program = program
        self.updates = UpdateWriter(program, self)
        self._is_revising = False
        self._template = Template()
        self._deferred: list[Deferred] = []
        self._calls: dict[tuple[Form, _Arguments], str] = {}

    @cached_property
    def _row_loops(self) -> RowLoops:
        from codegen.emit.c.row_loops import RowLoops  # Short sequences never need it.

        return RowLoops(self, self.updates, self._program)

    def body(self, body: c.Body) -> None:
        if self._program.is_constant or len(body) < LONG:
            self.statements(body)
        else:
            self._row_loops.body(body)

    def failure(self, code: Code, loc: Loc, value: str, text: str) -> str:
        return f"npu_fail(txn, {code.status}, {self.source_line(loc)}, {value}, {text})"

    def end_iteration(self, loop: c.Loop) -> None:
        if _appends(loop.body):
            self.statuses.add(Code.STREAM_TOO_LONG)
            line = self.source_line(loop.loc)
            with self.braces("if (out.length > NPU_MAX_WORDS)"):
                self.line(f"return npu_fail_too_long(txn, out.length, {line});")

    def defer(self, statement: Deferred) -> None:
        if self._template.entries:
            self._deferred.append(statement)
        else:
            self.statement(statement)

    def statement(self, s: c.Bookkeeping | c.Loop | c.Branch) -> None:
        match s:
            case c.ReclaimMask():
                self.updates.follow(s)
                args = f"&{self.in_flight(s.channel)}, {self.number(s.id)}"
                self._poll("until_free", args, s.channel, s.loc)
            case c.Branch(then=[c.Register(reclaims=True)]):
                pass  # The call for its `ReclaimBd` has appended this poll.
            case c.Loop() | c.Branch():
                with self.updates.around(s):
                    super().statement(s)
            case _:
                self.updates.follow(s)
                super().statement(s)

    def effect(self, s: c.Effect | ir.WaitQueueNotFull) -> None:
        if type(s) is ir.WaitQueueNotFull and not s.certain:
            self.flush()
            self._poll("if_full", f"&{self.queue(s.channel)}", s.channel, s.loc)
            return
        self._template.extend(self._encode(s), s)
        if 4 * (self.table_words + self._template.words) > limits.STREAM_BYTES:
            message = f"the stream's tables grow beyond {limits.STREAM_BYTES >> 20} MiB"
            raise error_at(Code.TOO_LARGE, s.loc, message)

    def _poll(self, when: str, args: str, channel: Channel, loc: Loc) -> None:
        self.updates.before_poll()
        status, line = self.symbols.register(channel.status), self.source_line(loc)
        self.line(f"npu_poll_{when}(&out, {args}, {status}, {self.depth(channel)}, {line});")

    def flush(self) -> None:
        template, deferred = self._template, self._deferred
        if not template.entries:
            return
        self._template, self._deferred = Template(), []
        self.table_words += template.words * self.places
        holes = [] if self._program.is_constant else template.holes()
        open_ops = {hole.op for hole in holes}
        classes = self._row_loops.classes(template, holes) if len(template.entries) >= LONG else []
        if classes:
            in_classes = {hole.word for members in classes for hole in members.holes}
            holes = [hole for hole in holes if hole.word not in in_classes]
        loc, count = template.entries[0].origin.loc, len(template.entries)
        if rows := self._rolled_rows(template, open_ops):
            starts = {hole.op: str(template.entries[hole.op].start) for hole in holes}
            function, sizes = "npu_append_rolled", f"/* words */ {template.words}, {count}"
        else:
            starts = self._name_starts(template, holes)
            rows = self._rows(template, range(count), open_ops, starts)
            function, sizes = "npu_append", str(count)
        table = self.array(f"ops_{loc.line}", rows)
        call = f"{function}(&out, {table}, NPU_COUNT({table}), {sizes}, {self.source_line(loc)})"
        if open_ops:
            self.fills_in = True
            self.line(f"w = {call};")
            with self.braces("if (w != NULL)"):
                self._fill_all(template, holes, classes, starts)
            holes = [hole for hole in holes if self.updates.mask(hole.value)]
            classes = [each for each in classes if self.updates.mask(each.holes[0].value)]
            if stale := [*holes, *(each.holes[0] for each in classes)]:
                with self._revising([hole.value for hole in stale]):
                    self._fill_all(template, holes, classes, starts)
        else:
            self.line(f"(void){call};")
        for statement in deferred:
            self.statement(statement)
        self.lines.append("")

    def _rolled_rows(self, template: Template, open_ops: set[int]) -> list[str]:
        """Gives the rows of a rolled table, or none if nothing is worth rolling."""
        if template.words < _ROLLED_WORDS:
            return []
        from codegen.emit.c.rolls import find_rolls, rolled_rows

        def rows_of(ops: range) -> list[str]:
            return self._rows(template, ops, open_ops, {})

        rolls = find_rolls(template)
        self.has_rolls |= bool(rolls)
        return rolled_rows(template, rolls, rows_of, self.row_width) if rolls else []

    @contextmanager
    def _revising(self, values: list[Int]) -> Iterator[None]:
        """Opens the `else` in which an update stores these values into a table that it has kept."""
        self.lines.pop()
        self._is_revising = True
        scalars = self.updates.spell(self.updates.mask(*values))
        with self.braces(f"}} else if (npu_is_stale(&out, {scalars}))"):
            yield
        self._is_revising = False

    def _store(self, word: str, value: str, comment: str) -> None:
        if self._is_revising:
            self.line(f"npu_revise(&out, {word}, {value});")
        else:
            self.line(f"w[{word}] = {value};", comment)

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

    def _rows(
        self, template: Template, indices: range, open_ops: set[int], starts: dict[int, str]
    ) -> list[str]:
        """Gives the rows of these ops. Those in `open_ops` have holes."""
        rows, last_origin, last_heading = [], None, ""
        for index in indices:
            _, op, origin = template.entries[index]
            if origin is not last_origin and (text := heading(origin, self.device)) != last_heading:
                rows.append(text)
                last_heading = text
            last_origin = origin
            if index in open_ops:
                row = self._row(op.form, tuple(k if isinstance(k, int) else None for k in op.args))
                rows.append(f"[{starts[index]}] = {row}" if index in starts else row)
            else:
                rows.append(self._row(op.form, op.args))
            if op.data:
                if type(origin) is c.WriteBd:
                    rows.append(constant_fields(origin))
                rows += word_rows(op.data)
        return rows

    def _row(self, form: Form, args: _Arguments) -> str:
        """Ops repeat in a long stream, except for a patch's offset, so rows are kept without it."""
        key = form, args[:-2] if form is ops.PATCH else args
        row = self._calls.get(key) or self._calls.setdefault(key, self._call(*key))
        if form is not ops.PATCH:
            return row
        low, high = [LATER if half is None else half for half in args[-2:]]
        return f"{row[:-2]}, /* offset */ {low}, {high}),"

    def _call(self, form: Form, args: _Arguments) -> str:
        given = zip(form.parameters, args, strict=False)
        values = {name: arg for name, arg in given if isinstance(arg, int)}
        named = self._named_arguments(values)
        texts = []
        for name, base in zip(form.parameters[: len(args)], form.bases, strict=False):
            if name in named or name not in values:
                texts.append(named.get(name, LATER))
            elif name in ("value", "mask"):
                texts.append(hex_word(values[name]))
            else:
                texts.append(
                    f"/* {name} */ {hex_word(values[name]) if base == 'x' else values[name]}"
                )
        call = f"{form.macro}({', '.join(texts)})"
        if form is ops.WAIT and None not in args and values["columns"] == values["rows"] == 1:
            channel = f"{Direction(values['direction']).name}{values['channel']}"
            call = self.symbols.define(
                f"NPU_{values['column']}_{values['row']}_{channel}_WAIT", call
            )
        return call + ","

    def _named_arguments(self, values: dict[str, int]) -> dict[str, str]:
        """Gives those constant arguments that read better as names than as numbers."""
        named = {"tile": "0"} if values.get("tile") == 0 else {}
        if "direction" in values:
            named["direction"] = f"NPU_{Direction(values['direction']).name}"
        if "register" not in values:
            return named
        address, value, mask = values["register"], values.get("value"), values.get("mask")
        named["register"] = self.symbols.register(address)
        match register := decode(self.device, address):
            case ChannelRegister(role=Role.QUEUE) if value is not None:
                fields = unpack(register.fields, value)
                if pack(register.fields, **fields) == value:
                    named["value"] = self.queue_word(**fields)
            case ChannelRegister(role=Role.CONTROL) if value is not None:
                if mask == CONTROLLER_ID.mask and not value & ~mask:
                    named["value"] = f"NPU_CONTROLLER_ID({CONTROLLER_ID.of(value)})"
                    named["mask"] = "NPU_CONTROLLER_ID_MASK"
            case ChannelRegister(role=Role.STATUS) if value == 0:
                queue = self.device.kind(split_address(address)[1]).queues[register.direction]
                for most, bits in map(queue.poll_for, range(queue.depth + 1)):
                    if bits == mask:
                        name = f"NPU_OVER_{most}_OF_{queue.depth + 1}"
                        text = f"{hex_word(bits)} /* these show more unfinished tasks */"
                        named.update(value="0", mask=self.symbols.define(name, text))
        return named

    def _fill_all(
        self,
        template: Template,
        holes: list[Hole],
        classes: list[HoleClass],
        starts: dict[int, str],
    ) -> None:
        for hole in holes:
            self._fill(hole, template.entries[hole.op], starts[hole.op])
        for (first, *others), rows, word, value in classes:
            entry = template.entries[first.op]
            what = _meaning(first, entry) or entry.op.form.meaning(first.word - entry.start)
            place = f"line {entry.origin.loc.line} and {len(others)} more"
            self.line(f"/* {place}: {what or 'data'} of {entry.op.form.macro} */")
            with self.each_row(rows):
                self._store(self.number(word), self.expressions.value(value, U32), "")

    def _fill(self, hole: Hole, entry: Entry, start: str) -> None:
        form, origin, word = entry.op.form, entry.origin, hole.word - entry.start
        first = min(word, form.size)
        offset = self.symbols.define(f"{form.macro}_{hole.field.upper()}", str(first))
        if hole.field == "register":
            text = self.register(hole.value, origin, is_patch=form is ops.PATCH)
        elif isinstance(origin, c.Push) and form is ops.WRITE:
            text = self.queue_word(origin.token, origin.repeat, origin.id)
        else:
            text = self.expressions.value(hole.value, U32, in_hex=True)
        if hole.field == DATA:
            offset += f" + {word - first}"
        self._store(f"{start} + {offset}", text, _meaning(hole, entry))


def _meaning(hole: Hole, entry: Entry) -> str:
    """Says what a word holds, where the name of its field does not."""
    form, origin, word = entry.op.form, entry.origin, hole.word - entry.start
    if hole.field == DATA and isinstance(origin, c.WriteBd):
        return word_fields(origin.tile.kind, word - form.size, hole.value)
    return form.meaning(word) if form is ops.WAIT else ""


def _appends(body: c.Body) -> bool:
    """Whether the body appends ops outside its inner loops, which test for themselves."""
    return any(
        isinstance(s, c.Effect | ir.WaitQueueNotFull)
        or (isinstance(s, c.Branch) and (_appends(s.then) or _appends(s.otherwise)))
        for s in body
    )
