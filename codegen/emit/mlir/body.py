"""Prints what a sequence and a worker have in common: values, arithmetic and control flow."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager

from codegen.emit.mlir.design import DesignPrinter
from codegen.ir import sequence as ir
from codegen.ir.design import HostBuffer
from codegen.ir.expr import WORD_MAX
from codegen.ir.sequence import Operand, Value

_COMPARISONS = ("eq", "ne", "slt", "sle", "sge")
_EXTREMES = {"minsi": "sle", "maxsi": "sge"}


class BodyPrinter(ABC):
    def __init__(self, design: DesignPrinter) -> None:
        self.lines: list[str] = []
        self._design = design
        self._indent = "  "
        self._names: dict[object, str] = {}
        self._constants: dict[tuple[int, str], str] = {}

    @abstractmethod
    def _op(self, op: ir.Op) -> None:
        """Prints an op of any kind."""

    def _declare_constants(self) -> None:
        """Puts them at the start of the body, once all of it is printed."""
        self.lines[1:1] = [
            f"    {name} = arith.constant {value} : {kind}"
            for (value, kind), name in self._constants.items()
        ]

    def _line(self, text: str) -> None:
        self.lines.append(self._indent + text)

    @contextmanager
    def _region(self, head: str, tail: str = "") -> Iterator[None]:
        self._line(head + " {")
        self._indent += "  "
        yield
        self._indent = self._indent[:-2]
        self._line("}" + tail)

    def _name(self, thing: Value | HostBuffer, hint: str = "") -> str:
        self._names[thing] = self._design.fresh(hint or thing.name)
        return self._names[thing]

    def _let(self, hint: str, text: str) -> str:
        name = self._design.fresh(hint)
        self._line(f"{name} = {text}")
        return name

    def _use(self, operand: Operand, kind: str = "i64") -> str:
        if isinstance(operand, Value):
            return self._names[operand]
        if (operand, kind) not in self._constants:
            hint = f"c{operand}_{kind}".replace("-", "m")
            self._constants[operand, kind] = self._design.fresh(hint)
        return self._constants[operand, kind]

    def _truncated(self, hint: str, name: str) -> str:
        return self._let(f"{hint}_32", f"arith.trunci {name} : i64 to i32")

    def _block(self, block: ir.Block, targets: tuple[Value, ...] = ()) -> None:
        for op in block.ops:
            self._op(op)
        if targets:
            kinds = list(map(type_of, targets))
            values = ", ".join(map(self._use, block.yields, kinds))
            self._line(f"scf.yield {values} : {', '.join(kinds)}")

    def _scalar_op(self, op: ir.For | ir.If | ir.Arith) -> None:
        match op:
            case ir.For() if ir.is_while(op):
                self._while(op)
            case ir.For():
                self._for(op)
            case ir.If():
                self._if(op)
            case ir.Arith():
                self._arith(op)

    def _results(self, values: tuple[Value, ...]) -> tuple[str, str]:
        """Gives the text that stands before an op, and that of its types."""
        if not values:
            return "", ""
        return (
            f"{', '.join(map(self._name, values))} = ",
            f" -> ({', '.join(map(type_of, values))})",
        )

    def _while(self, op: ir.For) -> None:
        names, _ = self._results(op.results)
        kinds = ", ".join(map(type_of, op.params))
        tested = [self._design.fresh(param.name) for param in op.params]
        pairs = zip(tested, op.params, op.inits, strict=True)
        carried = ", ".join(f"{name} = {self._use(init, type_of(p))}" for name, p, init in pairs)
        with self._region(f"{names}scf.while ({carried}) : ({kinds}) -> ({kinds})"):
            self._line(f"scf.condition({tested[-1]}) {', '.join(tested)} : {kinds}")
        self.lines.pop()
        with self._region("} do"):
            arguments = ", ".join(f"{self._name(p)}: {type_of(p)}" for p in op.params)
            self.lines.append(f"{self._indent[2:]}^body({arguments}):")
            self._block(op.body, op.params)

    def _for(self, op: ir.For) -> None:
        lower, upper, step = map(self._use, (op.lower, op.upper, op.step))
        pairs = zip(op.params, op.inits, strict=True)
        carried = ", ".join(f"{self._name(p)} = {self._use(init, type_of(p))}" for p, init in pairs)
        (names, kinds), counter = self._results(op.results), self._name(op.counter)
        head = f"{names}scf.for {counter} = {lower} to {upper} step {step}"
        with self._region(f"{head}{carried and f' iter_args({carried})'}{kinds} : i64"):
            self._block(op.body, op.params)

    def _if(self, op: ir.If) -> None:
        names, kinds = self._results(op.results)
        with self._region(f"{names}scf.if {self._use(op.condition)}{kinds}"):
            self._block(op.then, op.results)
        if op.otherwise.ops or op.results:
            self.lines.pop()
            with self._region("} else"):
                self._block(op.otherwise, op.results)

    def _arith(self, op: ir.Arith) -> None:
        """mlir-aie's C++ builder takes only what C has an operator for; the rest is spelt out."""
        kind, operator = f"i{op.bits}", op.operator
        args, name = [self._use(arg, kind) for arg in op.args], self._name(op.result)
        if operator.startswith("cast_"):
            text = f"arith.ext{operator[5]}i {args[0]} : {kind} to i64"
        elif operator in _EXTREMES:
            is_first = self._step("is_first", _EXTREMES[operator], *args, kind=kind)
            text = _arith("select", [is_first, *args], kind)
        elif operator == "floordivsi":
            are_natural = all(map(_is_natural, op.args))
            text = _arith("divsi", args) if are_natural else self._floor_division(*args)
        elif operator == "high_signed":
            text = self._high_product(*args)
        else:
            text = _arith(operator, args, kind)
        self._line(f"{name} = {text}")

    def _step(self, hint: str, operator: str, *args: str | int, kind: str = "i64") -> str:
        names = [arg if isinstance(arg, str) else self._use(arg, kind) for arg in args]
        return self._let(hint, _arith(operator, names, kind))

    def _floor_division(self, a: str, b: str) -> str:
        """`divsi` rounds to 0, which is one too high for a negative quotient with a remainder."""
        step = self._step
        quotient, rest = step("quotient", "divsi", a, b), step("rest", "remsi", a, b)
        is_inexact = step("is_inexact", "ne", rest, 0)
        is_negative = step("is_negative", "slt", step("signs", "xori", a, b), 0)
        is_high = step("is_high", "andi", is_inexact, is_negative, kind="i1")
        return _arith("select", [is_high, step("lower", "subi", quotient, 1), quotient])

    def _high_product(self, a: str, b: str) -> str:
        """Computes the upper half of a signed product, by long multiplication of 32-bit words."""
        step = self._step
        a_low, b_low = (step("low", "andi", value, WORD_MAX) for value in (a, b))
        a_high, b_high = (step("high", "shrsi", value, 32) for value in (a, b))
        carry = step("carry", "shrui", step("part", "muli", a_low, b_low), 32)
        first = step("sum", "addi", step("part", "muli", a_high, b_low), carry)
        kept = step("low", "andi", first, WORD_MAX)
        second = step("sum", "addi", step("part", "muli", a_low, b_high), kept)
        carries = step("sum", "addi", *(step("carry", "shrsi", s, 32) for s in (first, second)))
        return _arith("addi", [step("part", "muli", a_high, b_high), carries])


def _arith(operator: str, args: list[str], kind: str = "i64") -> str:
    head = f"cmpi {operator}," if operator in _COMPARISONS else operator
    return f"arith.{head} {', '.join(args)} : {kind}"


def _is_natural(operand: Operand) -> bool:
    if isinstance(operand, Value):
        return operand.bounds is not None and operand.bounds.start >= 0
    return operand >= 0


def type_of(value: Value, is_index: bool = False) -> str:
    return "index" if value.is_task or is_index else f"i{value.bits}"
