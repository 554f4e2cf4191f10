"""Finds the while loops in which a retry leads back to the same state."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import product
from typing import NamedTuple, TypeGuard

from codegen.devices import split_address
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir.expr import Int, Node, Var
from codegen.ir.ops import ATTEMPTS, EXCHANGES, Act
from codegen.ir.sequence import Access

_MOST_TRUTH_VALUES = 8

_Values = dict[Var, int | Var | None]
"""A variable has a known value, or the one that some variable had before, or None for any."""


class Retries(NamedTuple):
    """Each list has source lines."""

    idle_loops: list[int]
    """An iteration changes nothing that steers, if its attempts all fail and another follows."""
    waits: list[int]
    """These attempts are repeated until they succeed, and it steers nothing how often."""
    are_counted: bool
    """Such a loop changes a value that a check may refuse."""


def find_retries(programs: Iterable[c.Program]) -> Retries:
    """The programs may share lines, if they call the same helper."""
    loops, attempts = list[c.Statement](), list[c.Statement]()
    idle, waits, are_counted = list[c.Statement](), list[c.Statement](), False
    for program in (program for program in programs if program.needs_firmware):
        statements = list(c.walk(program.body))
        own = [s for s in statements if isinstance(s, c.Loop) and s.is_while]
        sinks = [s for s in statements if not _writes_data(program, s)] if own else []
        steering = _steering([s for s in sinks if not isinstance(s, c.Check)])
        idle += [loop for loop in own if _is_idle(loop, steering)]
        for body in program.body, *(body for s in statements for body in c.bodies(s)):
            for retry in (retry for retry in _retries(body) if _repeats(retry, steering)):
                idle.append(retry[-1])
                if _only_waits(retry, steering & _mentioned_outside(program, retry)):
                    waits += c.walk(retry)
        checked = _steering(sinks) - steering
        are_counted |= any(var in checked for loop in idle for var in c.defined(loop))
        loops += own
        attempts += filter(_is_attempt, statements)
    return Retries(_lines(loops, idle), _lines(attempts, waits), are_counted)


def _lines(statements: Sequence[c.Statement], chosen: Sequence[c.Statement]) -> list[int]:
    """Gives the lines on which all of the statements are among the chosen."""
    ids = set(map(id, chosen))
    others = {s.loc.line for s in statements if id(s) not in ids}
    return sorted({s.loc.line for s in statements} - others)


def _is_attempt(s: c.Statement) -> TypeGuard[c.SyncOp[Int, Var]]:
    return isinstance(s, c.SyncOp) and s.act in ATTEMPTS


def _is_idle(loop: c.Loop, steering: set[Var]) -> bool:
    """Controllers that exchange values repeat together, so others may have succeeded there."""
    inside = list(c.walk(loop.body))
    read = set(_mentioned((loop.body, tuple(one.second for one in loop.carried))))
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
        has_effect = any(_has_effect(s, values) for s in _run(loop.body, values))
        if _value(again.second, values) == 0:
            continue
        if has_effect or any(_value(o.second, values) != _value(o.var, before) for o in kept):
            return False
    return True


def _has_effect(s: c.Statement, values: _Values) -> bool:
    if not isinstance(s, c.SyncOp):
        return True
    takes_token = s.act is Act.TRY_AWAIT and (s.result is None or values[s.result] != 0)
    return takes_token or s.act in (Act.ARRIVE, Act.WAIT)


def _retries(body: c.Body) -> Iterator[c.Body]:
    """Yields each while loop, alone and from the attempt before, which may be its first."""
    start = None
    for k, s in enumerate(body):
        if _is_attempt(s):
            start = k
        elif isinstance(s, c.Loop) and s.is_while:
            yield (s,)
            if start is not None:
                yield body[start : k + 1]


def _follow(retry: c.Body, outcomes: Sequence[int], may_act: bool = False) -> _Values | None:
    """Gives the values after attempts with these outcomes, or None if anything else happens.

    A success must end the loop, at the latest in the next iteration. With `may_act`, it may also
    have effects.
    """
    loop, values, left = retry[-1], _Values(), list(outcomes)
    assert isinstance(loop, c.Loop)
    aims, has_succeeded = set[object](), False
    for k in range(len(outcomes) + 2):
        body = (*loop.prologue, *loop.body) if k else retry[:-1]
        results = (var for s in filter(_is_attempt, c.walk(body)) for var in c.defined(s))
        values |= dict.fromkeys(results, left[0] if left else None) | {loop.counter: None}
        done = _run(body, values)
        attempts = [_aim(s) for s in done if _is_attempt(s)]
        aims.update(attempts)
        if len(attempts) > min(len(left), 1) or len(aims) > 1:
            return None
        if attempts:
            has_succeeded = bool(left.pop(0))
        if len(done) > len(attempts) and not (may_act and has_succeeded):
            return None
        values |= {o.var: _value(o.second if k else o.first, values) for o in loop.carried}
        again = values[loop.carried[-1].var]
        if not left and again == int(not has_succeeded):
            return values
        if again != 1 or (k and not attempts):
            return None
    return None


def _aim(attempt: c.SyncOp[Int, Var]) -> object:
    return attempt.act, attempt.subject, attempt.args[:-1]


def _agree(states: Iterable[_Values | None], variables: Collection[Var]) -> bool:
    seen = {state and tuple(state.get(var, var) for var in variables) for state in states}
    return len(seen) == 1 and all(values and None not in values for values in seen)


def _repeats(retry: c.Body, steering: set[Var]) -> bool:
    """Tells whether a success ends the loop, and more failures change nothing."""
    loop = retry[-1]
    assert isinstance(loop, c.Loop)
    carried = [one.var for one in loop.carried if one.var in steering]
    ends = _follow(retry, [1], may_act=True) and _follow(retry, [0, 1], may_act=True)
    states = [_follow(retry, [0]), _follow(retry, [0, 0])]
    if len(retry) == 1:
        states.append({one.var: _value(one.first, {}) for one in loop.carried})
    return bool(ends) and loop.counter not in steering and _agree(states, carried)


def _only_waits(retry: c.Body, used: set[Var]) -> bool:
    """An attempt without ticks cannot be made to wait."""
    has_ticks = all(x.low(s.args[-1]) > 0 for s in filter(_is_attempt, c.walk(retry)))
    left = [var for s in retry for var in c.defined(s) if var in used]
    again = c.defined(retry[-1])[-1]
    return has_ticks and _agree((_follow(retry, [1]), _follow(retry, [0, 1])), [*left, again])


def _mentioned_outside(program: c.Program, part: c.Body) -> set[Var]:
    return set(Counter(_mentioned(program.body)) - Counter(_mentioned(part)))


def _run(body: c.Body, values: _Values) -> list[c.Statement]:
    """Follows the values as far as they are known, and returns the other statements on the way."""
    others = list[c.Statement]()
    for s in body:
        if isinstance(s, c.Let):
            values[s.result] = _value(s.value, values)
        elif isinstance(s, c.Branch):
            condition = _value(s.condition, values)
            sides = [0, 1] if not isinstance(condition, int) else [0 if condition else 1]
            for side in sides:
                others += _run((s.then, s.otherwise)[side], values)
            for var, *results in s.carried:
                options = {_value(results[side], values) for side in sides}
                values[var] = options.pop() if len(options) == 1 else None
        elif not isinstance(s, c.Check):
            others.append(s)
    return others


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


def _steering(statements: list[c.Statement]) -> set[Var]:
    """Gives the variables that the effects and branches among the statements may depend on."""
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
        else:
            wanted += _mentioned(s)
    found = set[Var]()
    while wanted:
        if (var := wanted.pop()) not in found:
            found.add(var)
            wanted += _mentioned(tuple(sources.get(var, ())))
    return found


def _writes_data(program: c.Program, s: c.Statement) -> bool:
    """What a memtile holds reaches others only as data."""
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
