"""The lines of a builder's body that only `NAME_update` needs. npu_update.h has the idea."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from codegen.emit.c.dependence import PATH, VARIES, Dependence, appends, scalar_bit
from codegen.emit.c.expressions import I64, hex_word
from codegen.emit.c.function import FunctionWriter
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.expr import Int

_WORDS_FOR_A_MAP_WORD = 64 * 16
_MAPPED_WORDS = 1 << 19
"""The map of changed lines takes 4 KiB for so many words. Loops that give more make it coarser."""


class UpdateWriter:
    """The builder's writer passes each statement through here, in the order of the C."""

    def __init__(self, program: c.Program, writer: FunctionWriter) -> None:
        self.notes = len(program.scalars)
        """The state has this many notes. The first hold the scalars."""
        self._scalars = program.scalars
        self._writer = writer
        self._dependence = Dependence(program.scalars)
        self._controls: list[int] = []
        """The branches around the current statement depend on these."""
        self._is_in_loop = self._is_in_steps = self._notes_in_turn = False
        self._ruled_out = 0
        """The stream is being rebuilt already, if any of these has changed."""
        self._departures = 0
        """This counts the places where the path may leave that of the previous call."""

    def mask(self, *values: Int) -> int:
        """Gives the changes after which a value may differ, though its table is in place."""
        mask = 0
        for value in values:
            mask |= self._dependence.of(value)
        return mask & ~VARIES

    def spell(self, mask: int) -> str:
        names = []
        for position, var in enumerate(self._scalars):
            if mask & (bit := scalar_bit(position)):
                name = f"NPU_SCALAR_{self._writer.name(var)}"
                names.append(self._writer.symbols.define(name, hex_word(bit)))
        if mask & PATH:
            names.append("NPU_PATH")
        return " | ".join(names)

    def state_view(self, table_words: int, most_words: int | None) -> dict[str, object]:
        """Describes `NAME_state`, once the body is written."""
        words = min(most_words or _MAPPED_WORDS, max(table_words, _MAPPED_WORDS))
        name = self._writer.name
        values = (self._text(v) if v.high > x.INT64_MAX else name(v) for v in self._scalars)
        return {
            "scalars": [(value, self.spell(scalar_bit(k))) for k, value in enumerate(values)],
            "notes": max(self.notes, 1),
            "map_words": -(-words // _WORDS_FOR_A_MAP_WORD),
        }

    def follow(self, statement: c.Statement) -> None:
        """Takes a statement that has no body."""
        if not self._is_in_loop:
            self._dependence.follow(statement, self._control())

    def before_poll(self) -> None:
        """The record of a queue is about to decide whether there is a poll."""
        if not self._is_in_loop:
            self._rebuild_if(self._dependence.books)

    @contextmanager
    def around(self, s: c.Loop | c.Branch) -> Iterator[None]:
        if self._is_in_steps:
            inside = self._in_step(s)
        elif isinstance(s, c.Branch):
            inside = self._branch(s, appends(s))
        elif self._is_in_loop:
            inside = self._inner_loop(s, appends(s))
        else:
            inside = self._outer_loop(s, appends(s))
        with self._rejoining(), inside:
            yield

    @contextmanager
    def around_steps(self, body: c.Body) -> Iterator[None]:
        """The statements are about to be written as a loop over rows. Their code is shared, so
        their decisions take notes in turn. Those within a real loop are too many for that."""
        dependence, was_in_loop = self._dependence, self._is_in_loop
        loop = c.Loop(x.Var("step", 0, 1), 0, 1, 1, (), (), body, body[0].loc)
        with self._rejoining():
            if not was_in_loop:
                repeats = any(type(s) is c.Loop for s in c.walk(body))
                dependence.enter(loop, self._control(), repeats)
                self._rebuild_if(dependence.unnoted)
            once: list[Int] = []
            repeated: list[Int] = []
            _sort_decisions(body, repeated if was_in_loop else once, repeated)
            if mask := self.mask(*repeated):
                self._depart(f"npu_depart_if(&out, {self.spell(mask)});")
            self._notes_in_turn = bool(self.mask(*once))
            if self._notes_in_turn:
                self._depart(f"out.next_note = {self.notes};")
                self.notes += len(once)
            self._is_in_loop = self._is_in_steps = True
            yield
            self._is_in_loop, self._is_in_steps = was_in_loop, False
            if not was_in_loop:
                dependence.leave(loop)

    @contextmanager
    def _in_step(self, s: c.Loop | c.Branch) -> Iterator[None]:
        in_turn = self._notes_in_turn
        for decision in _decisions(s) if in_turn and appends(s) else ():
            if not isinstance(decision, int):
                self._depart(f"npu_decide(&out, out.next_note++, {self._text(decision)});")
        self._notes_in_turn = in_turn and isinstance(s, c.Branch)
        yield
        self._notes_in_turn = in_turn

    @contextmanager
    def _rejoining(self) -> Iterator[None]:
        is_outermost, departures = not (self._is_in_loop or self._controls), self._departures
        yield
        if is_outermost and self._departures > departures:
            self._after(f"npu_rejoin(&out, {self._new_note()});")
            self._ruled_out = 0

    @contextmanager
    def _branch(self, branch: c.Branch, matters: bool) -> Iterator[None]:
        if matters:
            self._decide(branch.condition)
        if self._is_in_loop:
            yield
            return
        self._controls.append(self._dependence.of_decisions(branch, branch.condition))
        yield
        self._dependence.carry(branch, self._controls.pop())

    @contextmanager
    def _inner_loop(self, loop: c.Loop, matters: bool) -> Iterator[None]:
        if matters:
            self._decide(*_decisions(loop))
        yield

    @contextmanager
    def _outer_loop(self, loop: c.Loop, matters: bool) -> Iterator[None]:
        self._dependence.enter(loop, self._control())
        after = ""
        if matters:
            self._decide(loop.lower, loop.step)
            self._rebuild_if(self._dependence.unnoted)
            if self._dependence.is_noted(loop.upper):
                arguments = f"&out, {self._new_note()}, {self._text(_trips(loop))}"
                self._new_note()  # This one says where the loop has ended.
                self._depart(f"npu_begin_loop({arguments});")
                after = f"npu_end_loop({arguments});"
            else:
                self._decide(loop.upper)
        self._is_in_loop = True
        yield
        self._is_in_loop = False
        self._dependence.leave(loop)
        if after:
            self._after(after)

    def _decide(self, *decisions: Int) -> None:
        for decision in decisions:
            if self._dependence.is_noted(decision):
                self._depart(f"npu_decide(&out, {self._new_note()}, {self._text(decision)});")
            elif not self._is_in_loop:
                self._rebuild_if(self._dependence.of(decision))

    def _rebuild_if(self, mask: int) -> None:
        if mask := mask & ~VARIES & ~self._ruled_out:
            self._depart(f"npu_rebuild_if(&out, {self.spell(mask)});")
            if not self._controls:  # The test in one side of a branch holds for no other path.
                self._ruled_out |= mask

    def _depart(self, text: str) -> None:
        self._departures += 1
        self._writer.line(text)

    def _control(self) -> int:
        mask = 0
        for control in self._controls:
            mask |= control
        return mask

    def _new_note(self) -> int:
        self.notes += 1
        return self.notes - 1

    def _text(self, value: Int) -> str:
        return self._writer.expressions.value(x.signed(value, 64), I64)

    def _after(self, text: str) -> None:
        """Writes the line right below a closing brace."""
        lines = self._writer.lines
        if not lines[-1]:
            lines.pop()
        self._writer.line(text)
        lines.append("")


def _decisions(s: c.Loop | c.Branch) -> tuple[Int, ...]:
    return (s.condition,) if isinstance(s, c.Branch) else (s.lower, s.step, _trips(s))


def _sort_decisions(body: c.Body, own: list[Int], repeated: list[Int]) -> None:
    """Adds the decisions of a body to `own`, but those within its loops to `repeated`."""
    for s in body:
        if isinstance(s, c.Loop | c.Branch) and appends(s):
            own += _decisions(s)
            for inner in c.bodies(s):
                _sort_decisions(inner, own if isinstance(s, c.Branch) else repeated, repeated)


def _trips(loop: c.Loop) -> Int:
    """Gives a value that fixes the number of iterations, together with `lower` and `step`."""
    if isinstance(loop.lower, int) and isinstance(loop.step, int):
        distance = loop.upper - loop.lower
        if loop.step > 1 and I64.holds(x.low(distance), x.high(distance)):
            return x.divide("ceil_div", distance, loop.step)
    return loop.upper
