"""The body of `NAME_txn`: each straight run of ops is a constant table, copied and filled in."""

from __future__ import annotations

from functools import lru_cache

from codegen.devices.txn import Loader
from codegen.diag.codes import Code
from codegen.diag.diagnostics import error_at
from codegen.diag.source import Loc
from codegen.emit.c.comments import legend, title
from codegen.emit.c.expressions import U32, hex_word
from codegen.emit.c.function import Deferred, FunctionWriter
from codegen.emit.c.layout import INDENT, wrap_rows
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.expr import Int
from codegen.support import limits
from codegen.txn.encode import Encoder
from codegen.txn.ops import Form

_ROW_WORDS = 8
_LATER = "NPU_LATER"


class _Run:
    """Ops that are appended together."""

    def __init__(self, loc: Loc) -> None:
        self.loc = loc
        self.rows: list[str] = []
        self.holes: list[tuple[int, Int, str]] = []
        self.deferred: list[Deferred] = []
        self.words = self.ops = 0
        self.heading = ""


class StreamBuilderWriter(FunctionWriter):
    def __init__(self, program: c.Program, loader: Loader) -> None:
        super().__init__(program)
        self.table_words = 0
        self.fills_in = False
        self._encode = Encoder(program.design.device, loader).encode
        self._device = program.design.device
        self._is_constant = program.is_constant
        self._run: _Run | None = None

    def failure(self, code: Code, loc: Loc, value: str, text: str) -> str:
        return f"npu_fail(txn, {code.status}, {loc.line}, {value}, {text})"

    def end_iteration(self, loop: c.Loop) -> None:
        if _appends(loop.body):
            self.statuses.add(Code.STREAM_TOO_LONG)
            with self.braces("if (out.length > NPU_MAX_WORDS)"):
                self.line(f"return npu_fail_too_long(txn, out.length, {loop.loc.line});")

    def defer(self, statement: Deferred) -> None:
        if self._run:
            self._run.deferred.append(statement)
        else:
            self.statement(statement)

    def effect(self, statement: c.Effect | ir.WaitQueueNotFull) -> None:
        if type(statement) is c.StartCounters and not statement.probes.writes[0]:
            return
        run = self._run = self._run or _Run(statement.loc)
        heading = f"/* line {statement.loc.line}{title(statement, self._device)} */"
        if heading != run.heading:
            run.rows.append(heading)
            run.heading = heading
        for form, args, data in self._encode(statement):
            if self._is_constant or all(isinstance(arg, int) for arg in args):
                run.rows.append(_row_format(form) % args)
            else:
                run.rows.append(self._row_with_holes(run, form, args, statement))
            run.words += form.size
            run.ops += 1
            if data and type(statement) is c.WriteBd:
                run.rows.append(legend(statement))
                self._data_rows(run, data, "descriptor")
            elif data:
                self._data_rows(run, data, "data")
        if 4 * (self.table_words + run.words) > limits.STREAM_BYTES:
            message = f"the stream's tables grow beyond {limits.STREAM_BYTES >> 20} MiB"
            raise error_at(Code.TOO_LARGE, statement.loc, message)

    def _row_with_holes(
        self, run: _Run, form: Form, args: tuple[Int, ...], statement: object
    ) -> str:
        for k, word in enumerate(form.encode(args)):
            if not isinstance(word, int):
                meaning = (
                    "token, repeat, start_bd" if type(statement) is c.Push else form.meaning(k)
                )
                run.holes.append((run.words + k, word, meaning))
        texts = (
            (_FORMATS[base] % arg if arg else "0") if isinstance(arg, int) else _LATER
            for arg, base in zip(args, form.bases, strict=True)
        )
        return f"[{run.words}] = {form.macro}({', '.join(texts)}),"

    def _data_rows(self, run: _Run, data: tuple[Int, ...], what: str) -> None:
        texts, start = list(map(_data_word, data)), ""
        if _LATER in texts:
            start = f"[{run.words}] = "
            for k, word in enumerate(data):
                if not isinstance(word, int):
                    run.holes.append((run.words + k, word, f"{what} word {k}"))
        for k in range(0, len(texts), _ROW_WORDS):
            run.rows.append(f"{start}{', '.join(texts[k : k + _ROW_WORDS])},")
            start = ""
        run.words += len(data)

    def flush(self) -> None:
        run, self._run = self._run, None
        if run is None:
            return
        self.table_words += run.words
        table, inner = self.names.fresh(f"ops_{run.loc.line}"), self.indent + INDENT
        self.line(f"static const uint32_t {table}[] = {{")
        self.lines.append(wrap_rows(inner, run.rows))
        self.line("};")
        call = f"npu_append(&out, {table}, NPU_COUNT({table}), {run.ops}, {run.loc.line})"
        if run.holes:
            self.fills_in = True
            self.line(f"w = {call};")
            with self.braces("if (w != NULL)"):
                for index, word, meaning in run.holes:
                    self.line(
                        f"w[{index}] = {self.expressions.value(word, U32, True)}; /* {meaning} */"
                    )
        else:
            self.line(f"(void){call};")
        for statement in run.deferred:
            self.statement(statement)
        self.lines.append("")


_FORMATS = {"x": "0x%08XU", "d": "%d"}


@lru_cache
def _row_format(form: Form) -> str:
    return f"{form.macro}({', '.join(_FORMATS[base] for base in form.bases)}),"


@lru_cache(4096)
def _data_word(word: Int) -> str:
    return (hex_word(word) if word else "0") if isinstance(word, int) else _LATER


def _appends(body: c.Body) -> bool:
    """Whether the body appends ops outside its inner loops, which test for themselves."""
    return any(
        isinstance(s, c.Effect | ir.WaitQueueNotFull)
        or (isinstance(s, c.Branch) and (_appends(s.then) or _appends(s.otherwise)))
        for s in body
    )
