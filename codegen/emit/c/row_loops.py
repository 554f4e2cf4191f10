"""The loops over rows that take the place of many like holes, checks or steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Container, Hashable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cached_property
from heapq import heappop, heappush
from itertools import chain, count, groupby
from typing import NamedTuple

from codegen.emit.c import runs
from codegen.emit.c.expressions import BOOL, declared_type
from codegen.emit.c.function import FunctionWriter
from codegen.emit.c.layout import packed_rows
from codegen.emit.c.merged_checks import may_fail
from codegen.emit.c.names import c_string
from codegen.emit.c.rows import HoleClass, Rows
from codegen.emit.c.shapes import Merger, Shape
from codegen.emit.c.update import UpdateWriter
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.expr import Expr, Var
from codegen.txn.template import Hole, Template

_MANY_STEPS = 200
"""Fewer steps compile quickly as they are, and run faster so."""
_STEPS_OF_A_SHAPE = 3


class Step(NamedTuple):
    body: c.Body
    takes: list[Var]
    """It reads these variables of earlier steps."""
    gives: list[Var]
    """Later code reads these variables of its own."""


class RowLoops:
    def __init__(self, writer: FunctionWriter, updates: UpdateWriter, program: c.Program) -> None:
        self._writer, self._updates, self._program = writer, updates, program
        self._inlined = writer.expressions.inlined

    def body(self, body: c.Body) -> None:
        writer = self._writer
        for piece in runs.pieces(body, self._inlined):
            if isinstance(piece, runs.Run):
                writer.flush()
                self._preface(piece.preface)
                writer.statements(piece.effects)
            elif len(steps := runs.steps(piece)) < _MANY_STEPS or not self._steps(steps):
                writer.statements(piece)

    def _preface(self, preface: list[c.Statement]) -> None:
        for statement in preface:
            self._updates.follow(statement)
        written = (s for s in preface if not (type(s) is c.Let and s.result in self._inlined))
        for is_check, group in groupby(written, lambda s: type(s) is c.Check):
            statements = list(group)
            if not (is_check and self._checks(statements)):
                self._writer.statements(statements)

    def classes(self, template: Template, holes: list[Hole]) -> list[HoleClass]:
        """Gives the large classes among the holes, and declares their rows."""
        shape = Shape(self._inlined, {})
        found: dict[Hashable, list[Hole]] = {}
        for hole in holes:
            start, op, _ = template.entries[hole.op]
            found.setdefault((op.form, hole.word - start, shape.of(hole.value)), []).append(hole)
        classes = []
        for members in found.values():
            if len(members) >= runs.ALIKE:
                line = template.entries[members[0].op].origin.loc.line
                rows = Rows(len(members), f"holes_{line}", self._writer.names)
                word = rows.numbers("word", [hole.word for hole in members])
                value = Merger(rows, self._inlined, {}).merge([hole.value for hole in members])
                self._table(rows, rows.columns.values())
                classes.append(HoleClass(members, rows, word, value))
        return classes

    def _checks(self, statements: Sequence[c.Statement]) -> bool:
        checks = [s for s in statements if isinstance(s, c.Check)]
        shape, writer = Shape(self._inlined, {}), self._writer
        keys = [shape.of(check) for check in checks]
        if len(checks) < runs.ALIKE or len(checks) < _STEPS_OF_A_SHAPE * len(set(keys)):
            return False
        test = may_fail(checks, self._inlined)
        writer.gap()
        if isinstance(test, Expr):
            writer.line(f"/* One test covers {len(checks)} checks. The loop finds which fails. */")
        head = f"if ({writer.expressions.value(test, BOOL)})"
        with writer.braces(head) if isinstance(test, Expr) else nullcontext():
            self._switch([Step((check,), [], []) for check in checks], keys, {}, {}, "")
        writer.gap()
        return True

    @cached_property
    def _mentions(self) -> Counter[Var]:
        return Counter(_mentions(self._program.body))

    def _steps(self, bodies: list[c.Body]) -> bool:
        """Writes the steps as a loop, unless they have too many shapes."""
        homes = {var: k for k, body in enumerate(bodies) for var in _definitions(body)}
        shapes = [Shape(self._inlined, homes) for _ in bodies]
        keys = [shape.of(body) for shape, body in zip(shapes, bodies, strict=True)]
        last_uses = {var: k for k, shape in enumerate(shapes) for var in shape.variables}
        inside = Counter(var for shape in shapes for var in shape.mentions)
        outliving = [var for var in homes if inside[var] < self._mentions[var]]
        last_uses.update(dict.fromkeys(outliving, len(bodies)))
        steps = []
        for k, (body, shape) in enumerate(zip(bodies, shapes, strict=True)):
            takes = [var for var in shape.variables if homes[var] < k]
            gives = [var for var in shape.variables if homes[var] == k < last_uses[var]]
            keys[k] = keys[k], tuple(shape.variables[var] for var in gives)
            steps.append(Step(body, takes, gives))
        if len(steps) < _STEPS_OF_A_SHAPE * len(set(keys)):
            return False

        writer, slots = self._writer, _slots(steps, last_uses)
        writer.flush()
        writer.gap()
        writer.cases += len(set(keys))
        writer.line("/* Steps that differ only in constants share their code. */")
        held = writer.names.fresh("held")
        if slots:
            declaration = f"int64_t {held}[{max(slots.values()) + 1}] = {{0}};"
            writer.line(declaration, "values that pass from step to step")
        with self._updates.around_steps(tuple(chain.from_iterable(bodies))):
            self._switch(steps, keys, homes, slots, held)
        for var in outliving:
            writer.define(var, f"({declared_type(var).name}){held}[{slots[var]}]")
        writer.gap()
        return True

    def _switch(
        self,
        steps: list[Step],
        keys: list[Hashable],
        homes: dict[Var, int],
        slots: dict[Var, int],
        held: str,
    ) -> None:
        writer = self._writer
        kinds: dict[Hashable, list[Step]] = {}
        for key, step in zip(keys, steps, strict=True):
            kinds.setdefault(key, []).append(step)
        cases = [
            (Rows(len(members), f"rows_{members[0].body[0].loc.line}", writer.names), members)
            for members in kinds.values()
        ]
        with self._tables([rows for rows, _ in cases]):
            if len(cases) == 1:
                with writer.each_row(cases[0][0]):
                    self._case(*cases[0], homes, slots, held)
                return
            numbers = {key: str(number) for number, key in enumerate(kinds)}
            order, done, at = map(writer.names.fresh, ("order", "done", "step"))
            kind = "uint8_t" if len(cases) <= 256 else "uint32_t"
            cells = packed_rows((numbers[key] for key in keys), writer.row_width)
            writer.initializer(f"static const {kind} {order}[] =", cells)
            writer.line(f"uint32_t {done}[{len(cases)}] = {{0}};", "rows of each case")
            with (
                writer.braces(f"for (size_t {at} = 0; {at} < NPU_COUNT({order}); {at}++)"),
                writer.braces(f"switch ({order}[{at}])"),
            ):
                for number, (rows, members) in enumerate(cases):
                    with writer.braces("default:" if rows is cases[-1][0] else f"case {number}:"):
                        top = len(writer.lines)
                        self._case(rows, members, homes, slots, held)
                        if not writer.mentioned.isdisjoint((rows.index, *rows.columns.values())):
                            with writer.inserting(top):
                                writer.define(rows.index, f"{done}[{number}]++")
                        writer.line("break;")

    def _case(
        self, rows: Rows, steps: list[Step], homes: dict[Var, int], slots: dict[Var, int], held: str
    ) -> None:
        writer, merger, top = (
            self._writer,
            Merger(rows, self._inlined, homes),
            len(self._writer.lines),
        )

        def slot(variables: Sequence[Var]) -> str:
            return f"{held}[{writer.number(rows.numbers('slot', [slots[v] for v in variables]))}]"

        with writer.standing_for(rows.count):
            writer.statements(merger.merge([step.body for step in steps]))
            writer.flush()
        with writer.inserting(top):
            for variables in zip(*(step.takes for step in steps), strict=True):
                if (var := merger.variables[variables[0]]) in writer.mentioned:
                    writer.define(var, f"({declared_type(var).name}){slot(variables)}")
        for variables in zip(*(step.gives for step in steps), strict=True):
            writer.line(
                f"{slot(variables)} = (int64_t){writer.name(merger.variables[variables[0]])};"
            )

    @contextmanager
    def _tables(self, tables: list[Rows]) -> Iterator[None]:
        """Declares, ahead of the code that is written meanwhile, the columns that it reads."""
        writer, top = self._writer, len(self._writer.lines)
        yield
        with writer.inserting(top):
            for rows in tables:
                self._table(rows, writer.mentioned)

    def _table(self, rows: Rows, read: Container[Var]) -> None:
        fields, columns = [], []
        for values, var in rows.columns.items():
            if var in read:
                kind = (
                    "const char *" if isinstance(values[0], str) else f"{declared_type(var).name} "
                )
                fields.append(f"{kind}{var.name};")
                columns.append(map(_cell, values))
        if fields:
            cells = (f"{{{', '.join(row)}}}" for row in zip(*columns, strict=True))
            self._writer.table(fields, rows.table, packed_rows(cells, self._writer.row_width))


def _cell(value: int | str) -> str:
    if isinstance(value, str):
        return c_string(value)
    if value == ~x.INT64_MAX:
        return "INT64_MIN"
    return f"{value}U" if value > x.INT64_MAX else str(value)


def _slots(steps: list[Step], last_uses: dict[Var, int]) -> dict[Var, int]:
    """Gives each variable that passes between steps a slot, which is free after its last use."""
    slots: dict[Var, int] = {}
    free: list[int] = []
    unused = count()
    for k, step in enumerate(steps):
        for var in step.takes:
            if last_uses[var] == k:
                heappush(free, slots[var])
        for var in step.gives:
            slots[var] = heappop(free) if free else next(unused)
    return slots


def _definitions(body: c.Body) -> Iterator[Var]:
    for statement in c.walk(body):
        yield from c.defined(statement)
        if type(statement) is c.Loop:
            yield statement.counter


def _mentions(part: tuple[object, ...]) -> Iterator[Var]:
    for item in part:
        if isinstance(item, tuple):
            yield from _mentions(item)
        elif isinstance(item, Expr):
            yield from x.variables(item)
