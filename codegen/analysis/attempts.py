"""Does a condition show that an attempt at a barrier has succeeded?"""

from __future__ import annotations

from collections import Counter

from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.sequence import Act, Operand, Value
from codegen.support import limits


class Attempts:
    """It is given the ops of a folded sequence in order, and answers for the place reached."""

    def __init__(self) -> None:
        self._origins: dict[Operand, ir.Op] = {}
        self._arrivals = Counter[object]()
        self._phases: dict[Operand, tuple[object, ...]] = {}

    def note(self, op: ir.Op) -> None:
        self._origins.update(dict.fromkeys(traverse.defined(op), op))
        if type(op) is ir.SyncOp and op.act is Act.ARRIVE:
            self._arrivals[op.subject] += 1
        elif type(op) is ir.SyncOp and op.act is Act.TRY_WAIT and op.result:
            self._phases[op.result] = self._phase(op)

    def _phase(self, op: ir.SyncOp[ir.Operand, ir.Value]) -> tuple[object, ...]:
        return op.subject, op.args[0], self._arrivals[op.subject]

    def has_passed(
        self, wait: ir.SyncOp[ir.Operand, ir.Value], condition: Operand, is_true: bool
    ) -> bool:
        """Whether the condition is so only after a true attempt at the phase of this wait."""
        phase, known = self._phase(wait), dict[tuple[Operand, bool], bool]()
        carried: dict[Operand, tuple[Operand, Operand]] = {}

        def shows(value: Operand, is_set: bool, depth: int) -> bool:
            if not isinstance(value, Value):
                return bool(value) != is_set
            if value in self._phases:
                return is_set and self._phases[value] == phase
            if (value, is_set) not in known:
                known[value, is_set] = True  # If it comes up again, that is an earlier iteration.
                known[value, is_set] = depth < limits.NESTING and derive(value, is_set, depth + 1)
            return known[value, is_set]

        def derive(value: Value, is_set: bool, depth: int) -> bool:
            def either(test: Operand, a: Operand, b: Operand) -> bool:
                sides = ((a, True), (b, False))
                return all(shows(v, is_set, depth) or shows(test, way, depth) for v, way in sides)

            match op := self._origins.get(value):
                case _ if value in carried:
                    return all(shows(source, is_set, depth) for source in carried[value])
                case ir.For():
                    carried.update(
                        zip(op.params, zip(op.inits, op.body.yields, strict=True), strict=True)
                    )
                    return shows(op.params[op.results.index(value)], is_set, depth)
                case ir.If(test, then, otherwise, results):
                    return either(
                        test, *(s.yields[results.index(value)] for s in (then, otherwise))
                    )
                case ir.Arith(_, "select", (test, a, b)):
                    return either(test, a, b)
                case ir.Arith(_, "cast_signed" | "cast_unsigned", (a,)) if value.bits >= op.bits:
                    return shows(a, is_set, depth)
                case ir.Arith(_, "eq" | "ne" | "xori" as name, (a, b), bits) if {a, b} & {
                    0,
                    int(bits == 1),
                }:
                    constant, other = (a, b) if isinstance(a, int) else (b, a)
                    return shows(other, is_set ^ (name == "eq") ^ bool(constant), depth)
                case ir.Arith(_, "andi" | "ori" as name, args, 1):
                    needs_one = is_set == (name == "andi")
                    return (any if needs_one else all)(shows(a, is_set, depth) for a in args)
            return False

        return shows(condition, is_true, 0)
