"""Makes one task of those that have the same descriptors, and starts it again for each.

A task whose descriptors are the same in every iteration is configured before its loop. A time is
the position of an op in the text.
"""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Container, Hashable, Iterator, Mapping
from copy import copy
from itertools import count

from codegen.analysis.overwrites import descriptor_registers, overlap, overwritten_by_op
from codegen.analysis.same_values import SameValues
from codegen.diag import Loc, Report
from codegen.diag.savings import Savings
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Pool, Tile
from codegen.passes.lower import lower
from codegen.passes.optimize.survey import SCALAR
from codegen.passes.sequence.task_expansion import place_task


class _Task:
    """When and how the sequence uses one task."""

    def __init__(self, op: ir.Configure, now: int, loops: int) -> None:
        self.op = op
        self.configured = self.last_use = now
        self.loops = loops
        """This many loops stand around its configure."""
        self.starts: list[tuple[ir.Start, ir.Rounds | None]] = []
        self.is_passed_on = False
        """It is known under another name too, or something changes its registers."""


class _Resident:
    """Descriptors that are written once, at `since`, and kept for all of `tasks`."""

    def __init__(self, task: _Task, since: int, until: int, loop: ir.For | None) -> None:
        self.tasks = [task]
        self.since = since
        self.until = until
        self.loop = loop
        """They are written before this loop."""


class _Scope:
    """A block, whose residents serve the tasks that follow them in it at any depth."""

    def __init__(self, loop: ir.For | None = None, span: range = range(0)) -> None:
        self.loop = loop
        self.span = span
        self.residents: dict[Hashable, _Resident] = {}


class Sharing:
    """`budgets` says how many ids of each pool may be kept for later at one time."""

    def __init__(self, sequence: ir.Sequence, budgets: Mapping[Pool, int]) -> None:
        self.kept: dict[Pool, int] = {}
        """Each pool in which something is shared keeps at most this many ids for later."""
        self._sequence = sequence
        self._budgets = budgets
        self._values = SameValues(sequence)
        self._tasks: dict[ir.Operand, _Task] = {}
        self._ends: dict[int, int] = {}
        """It maps the time of each loop and branch to that of its last op."""
        self._overwrites: list[tuple[int, range]] = []
        self._upsets: dict[Tile, list[int]] = {}
        self._variants: dict[ir.Value, set[ir.Value]] = {}
        self._busy_until: dict[Pool, list[int]] = {}
        """Each id that a pool keeps for later is kept until this time. The earliest is first."""
        self._residents: dict[ir.Operand, _Resident] = {}
        self._obstacles: list[tuple[Pool, str, Loc]] = []
        self._survey(sequence.body, count(), [])
        self._plan(sequence.body, count(), [_Scope()])

    # The survey finds the uses of each task.

    def _survey(self, block: ir.Block, clock: Iterator[int], loops: list[int]) -> None:
        rounds = None
        for op in block.ops:
            now = next(clock)
            if type(op) is ir.For or type(op) is ir.If:
                inside = (inner for own in traverse.blocks(op) for inner in traverse.walk(own))
                self._ends[now] = now + sum(1 for _ in inside)
                self._pass_on(op.inits if type(op) is ir.For else ())
                for own in traverse.blocks(op):
                    self._survey(own, clock, [*loops, now] if type(op) is ir.For else loops)
            elif type(op) is ir.Configure:
                if op.channel.pool in self._budgets:
                    self._tasks[op.result] = _Task(op, now, len(loops))
            elif isinstance(op, ir.TaskUse):
                if (task := self._tasks.get(op.task)) and type(op) is not ir.Free:
                    is_deeper = len(loops) > task.loops
                    task.last_use = self._ends[loops[task.loops]] if is_deeper else now
                    task.is_passed_on |= type(op) is ir.TryAwait
                    if type(op) is ir.Start:
                        task.starts.append((op, rounds))
                if type(op) is ir.Start:
                    rounds = None
            elif type(op) is ir.Rounds or type(op) is ir.Memcpy:
                rounds = op if type(op) is ir.Rounds else None
            elif type(op) is ir.Arith:
                self._pass_on(op.args)
            elif changed := overwritten_by_op(op, self._sequence.design):
                self._overwrites.append((now, changed))
        self._pass_on(block.yields)

    def _pass_on(self, operands: tuple[ir.Operand, ...]) -> None:
        for task in filter(None, map(self._tasks.get, operands)):
            task.is_passed_on = True

    def _is_undisturbed(self, tile: Tile, after: int, until: int) -> bool:
        """Whether no raw op between two times may change a descriptor or reset a channel."""
        if tile not in self._upsets:
            controls = (range(k.control, k.queue) for k in tile.channels())
            registers = descriptor_registers(tile), *controls
            self._upsets[tile] = [
                now
                for now, changed in self._overwrites
                if any(overlap(changed, own) for own in registers)
            ]
        return bisect_right(self._upsets[tile], after) == bisect_right(self._upsets[tile], until)

    # The plan gives each task a resident.

    def _plan(self, block: ir.Block, clock: Iterator[int], scopes: list[_Scope]) -> None:
        for op in block.ops:
            now = next(clock)
            if type(op) is ir.Configure and (task := self._tasks.get(op.result)):
                if why := self._hindrance(task):
                    self._note(task, why)
                elif task.starts:
                    self._place(task, scopes)
            for inner in traverse.blocks(op):
                scope = _Scope(op, range(now, self._ends[now] + 1)) if type(op) is ir.For else None
                self._plan(inner, clock, [*scopes, scope or _Scope()])

    def _note(self, task: _Task, why: str) -> None:
        text = f"a descriptor is written each time, since {why}"
        self._obstacles.append((task.op.channel.pool, text, task.op.loc))

    def _hindrance(self, task: _Task) -> str | None:
        bds = task.op.bds
        if task.is_passed_on:
            return "its task passes through a loop, a branch or an attempt"
        has_parameter = any(bd.growth or bd.scratchpad_index is not None for bd in bds)
        if has_parameter or any(start.repeat_word is not None for start, _ in task.starts):
            return "it depends on the scratchpad"
        is_in_order = [bd.successor for bd in bds] == [*range(1, len(bds)), None]
        if not is_in_order or bds[-1].next_id is not None:
            return "its chain is not a plain list"
        for start, rounds in task.starts:
            repeat = rounds.repeat if rounds else _repeat(task.op, start)
            if repeat is not None and not all(self._comes_round(bd, repeat) for bd in bds):
                return "its iteration count may not come round"
        return None

    def _comes_round(self, bd: ir.Bd, repeat: ir.Operand) -> bool:
        if not bd.sizes or bd.sizes[3] == 1 or bd.strides[3] == 0:
            return True
        size = bd.sizes[3]
        if type(size) is int and type(repeat) is int:
            return size > 0 and (repeat + 1) % size == 0
        return self._values.small_difference(size, repeat) == 1

    def _place(self, task: _Task, scopes: list[_Scope]) -> None:
        op, key = task.op, self._values.content(task.op)
        needed, until = task.configured, task.last_use
        for scope in reversed(scopes):
            if resident := scope.residents.get(key):
                if not self._is_undisturbed(op.channel.tile, resident.since, until):
                    self._note(task, "a raw op or a load may change it in between")
                elif self._keep(task, resident.until, needed):
                    resident.tasks.append(task)
                    resident.until = max(resident.until, until)
                    self._residents[op.result] = resident
                    return
                break
            if scope.loop:
                needed = until = scope.span[-1]
        home = self._outermost_loop(task, scopes)
        if home and self._keep(task, home.span[0], home.span[-1]):
            resident = _Resident(task, home.span[0], home.span[-1], home.loop)
        else:
            home, resident = scopes[-1], _Resident(task, task.configured, task.last_use, None)
        home.residents[key] = self._residents[op.result] = resident

    def _keep(self, task: _Task, begin: int, end: int) -> bool:
        """Sets ids aside between two times, if the budget has them.

        The stretches come in the order of their ends, and each takes the ids that have been idle
        for the shortest time. That keeps the most, as evicting what is needed last does.
        """
        pool, wanted = task.op.channel.pool, len(task.op.bds)
        times = self._busy_until.setdefault(pool, [])
        if begin < end:
            idle = bisect_right(times, begin)
            reused = min(idle, wanted)
            if len(times) - reused + wanted > self._budgets[pool]:
                self._note(task, "its tile has no id to spare for it")
                return False
            times[:] = sorted(times[: idle - reused] + times[idle:] + [end] * wanted)
        self.kept[pool] = len(times)
        return True

    def _outermost_loop(self, task: _Task, scopes: list[_Scope]) -> _Scope | None:
        """Finds a loop before which the task can be configured, with no check that is new."""
        loops = [
            scope
            for scope in scopes
            if scope.loop
            and _has_plain_bounds(scope.loop)
            and self._is_undisturbed(task.op.channel.tile, scope.span[0], scope.span[-1])
        ]
        if not loops:
            return None
        operands = set(traverse.values_in(task.op.bds))
        if not operands and self._is_valid(task.op):
            return loops[0]
        innermost = loops[-1].loop
        if loops[-1] is scopes[-1] and innermost and operands.isdisjoint(self._varying(innermost)):
            return loops[-1]
        return None

    def _is_valid(self, op: ir.Configure) -> bool:
        """A constant descriptor with an error may stand where lowering never comes."""
        report, ids = Report(), op.channel.pool.ids[: len(op.bds)]
        lower(self._sequence.with_ops(place_task(op._replace(repeat=0), ids)), report)
        return not report.failures

    def _varying(self, loop: ir.For) -> set[ir.Value]:
        if loop.counter not in self._variants:
            self._variants[loop.counter] = _varying_values(loop)
        return self._variants[loop.counter]

    # The result.

    def _shared(self) -> list[_Resident]:
        return [k for k in dict.fromkeys(self._residents.values()) if k.loop or len(k.tasks) > 1]

    def tell_savings(self, savings: Savings) -> None:
        for resident in self._shared():
            if resident.loop:
                savings.saved("descriptors moved before their loop", resident.tasks[0].op.loc)
            for task in resident.tasks[1:]:
                savings.saved("descriptors that are already there", task.op.loc, len(task.op.bds))

    def tell_obstacles(self, savings: Savings, pools: Container[Pool]) -> None:
        for pool, why, loc in self._obstacles:
            if pool in pools:
                savings.obstacle(why, loc)

    def result(self) -> ir.Sequence:
        """Keeps every push and wait. Each resident is freed after its last use."""
        rewriter = _Rewriter(self._shared(), self._ends)
        return self._sequence.with_ops(rewriter.block(self._sequence.body).ops)


class _Rewriter:
    def __init__(self, residents: list[_Resident], ends: Mapping[int, int]) -> None:
        self._ends = ends
        self._clock = count()
        self._members = {task.op.result: (task.op, k) for k in residents for task in k.tasks}
        self._hoisted: dict[ir.Value, list[_Resident]] = {}
        for resident in residents:
            if resident.loop:
                self._hoisted.setdefault(resident.loop.counter, []).append(resident)

    def block(self, block: ir.Block) -> ir.Block:
        out: list[ir.Op] = []
        held: list[_Resident] = []
        for op in block.ops:
            now = next(self._clock)
            if type(op) is ir.Configure and op.result in self._members:
                resident = self._members[op.result][1]
                if resident.since == now:
                    out.append(_configure(resident))
                    held.append(resident)
            elif isinstance(op, ir.TaskUse) and op.task in self._members:
                assert isinstance(op.task, ir.Value)
                task, resident = self._members[op.task]
                if type(op) is ir.Start:
                    no_token = op.no_token or not task.token
                    out.append(ir.Start(_name(resident), _repeat(task, op), no_token, op.loc))
                elif type(op) is ir.Await:
                    out.append(ir.Wait(task.channel, op.loc))
            elif type(op) is ir.For and op.counter in self._hoisted:
                out += self._loop(op._replace(body=self.block(op.body)))
            else:
                out.append(traverse.map_blocks(op, self.block))
            end = self._ends.get(now, now)
            if any(resident.until <= end for resident in held):
                out += [ir.Free(_name(k), op.loc) for k in held if k.until <= end]
                held = [resident for resident in held if resident.until > end]
        return ir.Block(tuple(out), block.yields)

    def _loop(self, loop: ir.For) -> list[ir.Op]:
        """The descriptors are written, and their operands checked, only if the loop runs."""
        residents = self._hoisted[loop.counter]
        has_operands = any(any(traverse.values_in(k.tasks[0].op.bds)) for k in residents)
        varying = _varying_values(loop)  # Its body has gained the ops that left inner loops.
        before: list[ir.Op] = []
        body: list[ir.Op] = []
        for op in loop.body.ops:
            (before if has_operands and _is_invariant(op, varying) else body).append(op)
        before += map(_configure, residents)
        after = [ir.Free(_name(resident), loop.loc) for resident in residents]
        loop = loop._replace(body=ir.Block(tuple(body), loop.body.yields))
        if type(loop.lower) is int and type(loop.upper) is int:
            return [*before, loop, *after]
        runs, results = ir.Value("", 1), tuple(map(copy, loop.results))
        operator, bounds = "ult" if loop.unsigned else "slt", (loop.lower, loop.upper)
        then = ir.Block((*before, loop._replace(results=results), *after), results)
        return [
            ir.Arith(runs, operator, bounds, loop.counter.bits, loop.loc),
            ir.If(runs, then, ir.Block((), loop.inits), loop.results, loop.loc),
        ]


def _name(resident: _Resident) -> ir.Value:
    return resident.tasks[0].op.result


def _configure(resident: _Resident) -> ir.Configure:
    """Each start gives its own count, and says whether it wants the token."""
    token = any(task.op.token for task in resident.tasks)
    return resident.tasks[0].op._replace(token=token, repeat=0)


def _repeat(task: ir.Configure, start: ir.Start) -> ir.Operand:
    return task.repeat if start.repeat is None else start.repeat


def _has_plain_bounds(loop: ir.For) -> bool:
    """Whether a comparison of its bounds says all about whether the loop runs."""
    return not ir.is_while(loop) and type(loop.step) is int and loop.step > 0


def _varying_values(loop: ir.For) -> set[ir.Value]:
    """The values of a loop's body that cannot be computed before it."""
    varying = {loop.counter, *loop.params}
    for op in loop.body.ops:
        if not _is_invariant(op, varying):
            varying.update(traverse.defined(op))
    return varying


def _is_invariant(op: ir.Op, varying: set[ir.Value]) -> bool:
    return type(op) in SCALAR and varying.isdisjoint(traverse.values_in(op))
