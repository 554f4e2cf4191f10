"""The integer ops of MLIR's `arith`, on bit patterns."""

import math
import operator
from fractions import Fraction


class Undefined(Exception):
    """Holds the status that stands for an undefined result."""


def width(type):
    return 64 if type == "index" else int(type[1:])


def signed(pattern, bits):
    return pattern - (pattern >> bits - 1 << bits)


def _quotient(rounding):
    def divide(a, b):
        if b == 0:
            raise Undefined("NPU_ERR_DIVISION_BY_ZERO")
        return rounding(Fraction(a, b))

    return divide


def _remainder(a, b):
    return a - b * _quotient(math.trunc)(a, b)


_ORDERS = {"lt": operator.lt, "le": operator.le, "gt": operator.gt, "ge": operator.ge}
_ON_UNSIGNED = {
    "addi": operator.add,
    "subi": operator.sub,
    "muli": operator.mul,
    "andi": operator.and_,
    "ori": operator.or_,
    "xori": operator.xor,
    "divui": _quotient(math.floor),
    "ceildivui": _quotient(math.ceil),
    "remui": _remainder,
    "minui": min,
    "maxui": max,
    "addui_extended": operator.add,
    "mului_extended": operator.mul,
    "cmpi eq": operator.eq,
    "cmpi ne": operator.ne,
    **{f"cmpi u{name}": order for name, order in _ORDERS.items()},
}
_ON_SIGNED = {
    "divsi": _quotient(math.trunc),
    "floordivsi": _quotient(math.floor),
    "ceildivsi": _quotient(math.ceil),
    "remsi": _remainder,
    "minsi": min,
    "maxsi": max,
    "mulsi_extended": operator.mul,
    **{f"cmpi s{name}": order for name, order in _ORDERS.items()},
}
SHIFTS = ("shli", "shrui", "shrsi")
BINARY = (*_ON_UNSIGNED, *_ON_SIGNED, *SHIFTS)
CASTS = ("extsi", "extui", "trunci", "index_cast", "index_castui")


def compute(name, args, bits):
    """The results before they are cut to their types. `bits` is the width of the operands."""
    if name in CASTS:
        return [args[0] if name.endswith("ui") else signed(args[0], bits)]
    a, b = args
    if name in SHIFTS:
        if b >= bits:
            raise Undefined("NPU_ERR_SHIFT_RANGE")
        return [a * 2**b if name == "shli" else (a if name == "shrui" else signed(a, bits)) // 2**b]
    if name in _ON_SIGNED:
        exact = _ON_SIGNED[name](signed(a, bits), signed(b, bits))
    else:
        exact = _ON_UNSIGNED[name](a, b)
    return [exact, exact >> bits] if name.endswith("_extended") else [int(exact)]
