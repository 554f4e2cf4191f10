"""Runs what a program's constant loops compute, to find what unrolling them would have shown.

Whatever depends on the arguments is unknown: such a check is passed over, such a branch is taken
both ways, and such a loop is entered once.
"""

from __future__ import annotations

from collections import Counter

from codegen.analysis.events import queue_events, raw_descriptors
from codegen.diag.codes import Code
from codegen.diag.diagnostics import Report
from codegen.diag.source import Loc
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Channel
from codegen.ir.expr import Int, Var, evaluate, variables
from codegen.ir.sequence import QueueEvent
from codegen.support import limits

_PARTIAL_STEPS = 200_000


class _Differs(Exception):
    pass


class _OutOfSteps(Exception):
    pass


def rehearse(
    program: c.Program, tasks: ir.Sequence, report: Report, count_tokens: bool, in_full: bool
) -> bool:
    """False if a check fails, an await has no token coming, or a computed address names a queue
    or a descriptor. `tasks` is the program before its ids were chosen.

    It follows as many statements as a sequence may have ops if `in_full`, and else far fewer.
    """
    awaits = {op.loc.offset for op in traverse.walk(tasks.body) if type(op) is ir.Await}
    steps = limits.SEQUENCE_OPS if in_full else _PARTIAL_STEPS
    run = _Rehearsal(program, report, count_tokens, steps)
    try:
        run.body(run.relevant(program.body))
    except _Differs:
        return False
    except _OutOfSteps:
        pass
    help = "each wait takes one token, and only a push that asks for a token gives one"
    for loc, channel in run.starved.values() if run.counts_tokens else ():
        if loc.offset in awaits:
            message = f"no token is coming on {channel}, so this wait would never end"
            report.error(Code.MISSING_TOKEN, loc, message, help)
        else:
            report.warn(Code.MISSING_TOKEN, loc, "no push of this sequence ends this wait", help)
    return not report.errors


def _watched(statement: c.Statement) -> tuple[Int, ...]:
    """The values of a statement that bear on the outcome."""
    if type(statement) is c.Check:
        return (statement.fails,)
    if type(statement) is c.Push:
        return (statement.token,)
    if type(statement) is c.Register or type(statement) is c.BlockWrite:
        return (statement.address,)
    return tuple(c.inputs(statement)) if isinstance(statement, c.Wait | c.Loop | c.Branch) else ()


def _needed(program: c.Program) -> set[Var]:
    """The variables that watched values need, and that constants alone can decide."""
    unknown: set[Var] = set(program.scalars)
    sources: dict[Var, tuple[Int, ...]] = {}
    pending: list[Var] = []
    for statement in c.walk(program.body):
        if type(statement) is c.Let:
            sources[statement.var] = (statement.value,)
            if not unknown.isdisjoint(variables(statement.value)):
                unknown.add(statement.var)
        elif isinstance(statement, c.Loop | c.Branch):
            sources.update((item.var, item[1:]) for item in statement.carried)
        else:
            unknown.update(c.defined(statement))
        for value in _watched(statement):
            if unknown.isdisjoint(variables(value)):
                pending += variables(value)
    needed: set[Var] = set()
    while pending:
        if (var := pending.pop()) not in unknown:
            needed.add(var)
            pending += (used for value in sources.pop(var, ()) for used in variables(value))
    return needed


class _Rehearsal:
    def __init__(self, program: c.Program, report: Report, count_tokens: bool, steps: int) -> None:
        self.counts_tokens = count_tokens
        self.starved: dict[int, tuple[Loc, Channel]] = {}
        self._design = program.design
        self._report = report
        self._steps = steps
        self._needed = _needed(program)
        self._values: dict[Var, int] = {}
        self._tokens: Counter[Channel] = Counter()

    def relevant(self, body: c.Body) -> c.Body:
        kept: list[c.Statement] = []
        for s in body:
            if isinstance(s, c.Loop | c.Branch):
                carried = tuple(item for item in s.carried if item.var in self._needed)
                first, second = map(self.relevant, c.bodies(s))
                if not (carried or first or second):
                    continue
                if type(s) is c.Loop:
                    kept.append(s._replace(prologue=(), body=first + second, carried=carried))
                elif type(s) is c.Branch:
                    kept.append(s._replace(then=first, otherwise=second, carried=carried))
            elif self._matters(s):
                kept.append(s)
        return tuple(kept)

    def _matters(self, s: c.Statement) -> bool:
        if type(s) is c.Let:
            return s.var in self._needed
        if type(s) is c.Check:
            return self._needed.issuperset(variables(s.fails))
        if type(s) is c.Register or type(s) is c.BlockWrite:
            if not isinstance(s.address, int):
                return True
            return self.counts_tokens and bool(queue_events(self._raw(s, s.address), self._design))
        return self.counts_tokens and isinstance(s, c.Push | c.Wait)

    def _get(self, value: Int) -> int | None:
        try:
            return evaluate(value, self._values)
        except (KeyError, ArithmeticError, ValueError):
            return None

    def _set(self, var: Var, value: int | None) -> None:
        if value is None:
            self._values.pop(var, None)
        else:
            self._values[var] = value

    def body(self, body: c.Body) -> None:
        self._steps -= len(body) + 1
        if self._steps < 0:
            raise _OutOfSteps
        for s in body:
            if type(s) is c.Let:
                self._set(s.var, self._get(s.value))
            elif type(s) is c.Check:
                if self._get(s.fails):
                    message = f"{s.text}, but a constant loop makes it {self._get(s.value)}"
                    self._report.error(s.code, s.loc, message)
                    raise _Differs
            elif type(s) is c.Loop:
                self._loop(s)
            elif type(s) is c.Branch:
                self._branch(s)
            elif type(s) is c.Push:
                self._tokens[s.channel] += self._get(s.token) != 0
            elif type(s) is c.Wait:
                self._wait(s)
            elif type(s) is c.Register or type(s) is c.BlockWrite:
                self._write(s)

    def _branch(self, branch: c.Branch) -> None:
        taken = self._get(branch.condition)
        if taken != 0:
            self.body(branch.then)
        if not taken:
            self.body(branch.otherwise)
        for var, first, second in branch.carried:
            self._set(var, None if taken is None else self._get(first if taken else second))

    def _loop(self, loop: c.Loop) -> None:
        lower, upper, step = map(self._get, (loop.lower, loop.upper, loop.step))
        names = [item.var for item in loop.carried]
        if lower is None or upper is None or step is None or loop.is_while:
            for var in (loop.counter, *names):
                self._set(var, None)
            return self.body(loop.body)
        state = [self._get(item.first) for item in loop.carried]
        for count in range(lower, upper, step):
            self._values[loop.counter] = count
            for var, value in zip(names, state, strict=True):
                self._set(var, value)
            may_repeat = count > lower and loop.counter not in self._needed
            before, earlier = self._tokens.copy() if may_repeat else None, state
            self.body(loop.body)
            state = [self._get(item.second) for item in loop.carried]
            if before is not None and state == earlier and before <= self._tokens:
                left = (upper - 1 - count) // step  # These all do as this one has.
                self._tokens.update({k: n * left for k, n in (self._tokens - before).items()})
                break
        for var, value in zip(names, state, strict=True):
            self._set(var, value)
        return None

    def _operand(self, value: Int) -> ir.Operand:
        known = self._get(value)
        return ir.Value("unknown", 32) if known is None else known

    def _wait(self, wait: c.Wait) -> None:
        column, row, direction, channel, columns, rows = map(self._operand, wait[:6])
        sync = ir.Sync(column, row, direction, channel, columns, rows, wait.loc)
        for event in queue_events(sync, self._design):
            if self._tokens[event.channel]:
                self._tokens[event.channel] -= 1
            else:
                self.starved[wait.loc.offset] = wait.loc, event.channel

    def _raw(self, write: c.Register | c.BlockWrite, address: int) -> ir.Op:
        if isinstance(write, c.BlockWrite):
            return ir.BlockWrite(None, address, tuple(map(self._operand, write.words)), write.loc)
        value, mask = self._operand(write.value), self._operand(write.mask)
        return ir.Register(write.access, None, address, value, mask, write.loc)

    def _write(self, write: c.Register | c.BlockWrite) -> None:
        address = self._get(write.address)
        if address is None:
            self.counts_tokens &= type(write) is not c.Register  # It may be a push.
            return
        op = self._raw(write, address)
        pushes = [e for e in queue_events(op, self._design) if e.kind is QueueEvent.PUSH]
        if not isinstance(write.address, int) and (pushes or raw_descriptors(op, self._design)):
            raise _Differs
        for event in pushes:
            self._tokens[event.channel] += event.token != 0
