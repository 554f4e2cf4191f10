"""Finds the while loops in which a retry leads back to the same state."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import product

from codegen.devices import split_address
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.expr import Int, Node, Var
from codegen.ir.ops import ATTEMPTS, EXCHANGES, Act
from codegen.ir.sequence import Access

_MOST_TRUTH_VALUES = 8

_Values = dict[Var, int | Var | None]
"""A variable has a known value, or the one that some variable had before, or None for any."""


def idle_retries(program: c.Program) -> list[int]:
    """Gives the lines of the loops where an iteration changes nothing that counts, if its attempts
    all fail and another follows."""
    statements = list(c.walk(program.body)) if program.needs_firmware else []
    loops = [s for s in statements if isinstance(s, c.Loop) and s.is_while]
    steering = _steering(program, statements) if loops else set()
    others = {loop.loc.line for loop in loops if not _is_idle(loop, steering)}
    return sorted({loop.loc.line for loop in loops} - others)


def _is_idle(loop: c.Loop, steering: set[Var]) -> bool:
    """Controllers that exchange values repeat together, so others may have succeeded there."""
    inside = list(c.walk(loop.body))
    read = {var for s in inside for var in _mentioned(s)}
    read |= {var for carried in loop.carried for var in x.variables(carried.second)}
    *carried, again = loop.carried
    kept = [one for one in carried if one.var in steering & read]
    results = {var: s.act for s in inside if isinstance(s, c.SyncOp) for var in c.defined(s)}
    is_shared = any(isinstance(s, c.SyncOp) and s.act in EXCHANGES for s in inside)
    unknown = [*(results if is_shared else ()), *(one.var for one in kept)]
    truths = [var for var in unknown if (var.low, var.high) == (0, 1)]
    if loop.counter in steering & read or len(truths) > _MOST_TRUTH_VALUES:
        return False
    failed: _Values = {var: 0 for var, act in results.items() if act in ATTEMPTS}
    for case in product((0, 1), repeat=len(truths)):
        before = failed | dict(zip(truths, case, strict=True)) | {again.var: 1}
        values = dict(before)
        has_effect = _run(loop.body, values)
        if _value(again.second, values) == 0:
            continue
        if has_effect or any(_value(o.second, values) != _value(o.var, before) for o in kept):
            return False
    return True


def _run(body: c.Body, values: _Values) -> bool:
    """Follows the values as far as they are known, and returns whether there may be an effect."""
    has_effect = False
    for s in body:
        if isinstance(s, c.Let):
            values[s.result] = _value(s.value, values)
        elif isinstance(s, c.Branch):
            condition = _value(s.condition, values)
            sides = [0, 1] if not isinstance(condition, int) else [0 if condition else 1]
            for side in sides:
                has_effect |= _run((s.then, s.otherwise)[side], values)
            for var, *results in s.carried:
                options = {_value(results[side], values) for side in sides}
                values[var] = options.pop() if len(options) == 1 else None
        elif isinstance(s, c.SyncOp):
            takes_token = s.act is Act.TRY_AWAIT and (s.result is None or values[s.result] != 0)
            has_effect |= takes_token or s.act in (Act.ARRIVE, Act.WAIT)
        else:
            has_effect |= not isinstance(s, c.Check)
    return has_effect


def _value(value: Int, values: _Values) -> int | Var | None:
    if isinstance(value, Var):
        return values.get(value, value)
    if not isinstance(value, Node):
        return value if isinstance(value, int) else None
    args = [_value(arg, values) for arg in value.args]
    if value.op == "known":
        return args[0]
    if value.op == "?" and isinstance(args[0], int):
        return args[1] if args[0] else args[2]
    if value.op == "&&" and 0 in args:
        return 0
    known = [arg for arg in args if isinstance(arg, int)]
    is_safe = value.op in x.CONDITIONS or value.op in ("&", "|", "^", "signed", "unsigned")
    return x.MEANING[value.op](*known) if is_safe and len(known) == len(args) else None


def _steering(program: c.Program, statements: list[c.Statement]) -> set[Var]:
    """Gives the variables that may reach anything but the memory of a memtile, which is data."""
    sources, wanted = dict[Var, list[Int]](), list[Var]()
    for s in statements:
        if isinstance(s, c.Let):
            sources[s.result] = [s.value]
        elif isinstance(s, c.Branch):
            sources |= {var: values for var, *values in s.carried}
            wanted += x.variables(s.condition)
        elif isinstance(s, c.Loop):
            sources |= {var: values for var, *values in s.carried}
            wanted += _mentioned((s.lower, s.upper, s.step, s.is_while and s.carried[-1].var))
        elif not _writes_data(program, s):
            wanted += _mentioned(s)
    found = set[Var]()
    while wanted:
        if (var := wanted.pop()) not in found:
            found.add(var)
            wanted += _mentioned(tuple(sources.get(var, ())))
    return found


def _writes_data(program: c.Program, s: c.Statement) -> bool:
    if not (isinstance(s, c.Register) and s.access is Access.WRITE and isinstance(s.address, int)):
        return False
    _, row, offset = split_address(s.address)
    kind = program.design.device.kind(row)
    return kind.is_memtile and offset < kind.memory_bytes


def _mentioned(part: object) -> Iterator[Var]:
    if isinstance(part, x.Expr):
        yield from x.variables(part)
    elif isinstance(part, tuple):
        for item in part:
            yield from _mentioned(item)
