"""Draws descriptor ids from run-time pools, for a sequence that keeps control flow.

A configure pops one id for each descriptor, a free pushes them back, and in between the ids
travel through loops and branches in the task's place. So do its token flag and repeat count,
where tasks that differ in those meet.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from codegen.analysis import pool_rules, reuse
from codegen.analysis.pool_use import scarce_pools
from codegen.analysis.reserved_ids import ReservedIds
from codegen.analysis.tasks import Tasks, draws_ids
from codegen.devices.tiles import MAX_REPEAT
from codegen.diag import Code, Loc, Report
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Pool
from codegen.ir.sequence import Operand, Value
from codegen.passes.sequence.reuse_policy import ReusePolicy
from codegen.passes.sequence.task_expansion import place_memcpy, place_task


def allocate_bds_dynamic(
    sequence: ir.Sequence, reserved: ReservedIds, policy: ReusePolicy, report: Report
) -> ir.Sequence:
    """Leaves no tasks. After an error, keeps only enough of them to check their descriptors."""
    tasks, body = Tasks(sequence), sequence.body
    findings = pool_rules.check(sequence, tasks)
    report.add(findings.errors)
    if findings.errors:
        return sequence.with_ops(_Lowering(None, set(), set()).block(body).ops)

    if policy.warns:
        for free in reuse.unsafe_frees(sequence, tasks, policy.is_guarded):
            _warn_of_free(free, tasks[free.task].origin, report)
    if policy.is_safe and any(task.origin.channel.is_trace for task in tasks.values()):
        body = _without_trace_frees(sequence, tasks, policy.is_guarded)
    checked = {op.pool for op in traverse.walk(body) if isinstance(op, ir.PoolPop | ir.PoolPush)}
    checked.update(tasks[op.task].origin.channel.pool for op in findings.doubtful_frees)
    pools = reserved.pools(tasks)
    lowering = _Lowering(tasks, checked, scarce_pools(body, tasks, pools))
    return sequence.with_ops(lowering.block(body).ops).with_pools(pools)


def _warn_of_free(free: ir.Free, task: ir.Configure, report: Report) -> None:
    report.warn(
        Code.UNSAFE_REUSE,
        free.loc,
        f"{free.task} is freed while it may still be running on {task.channel}",
        "the next configure gets its descriptor; wait for its token, or a later one, first",
        [(task.loc, f"{task.result} is configured here")],
    )


def _without_trace_frees(sequence: ir.Sequence, tasks: Tasks, guarded: bool) -> ir.Block:
    """No poll may wait for a trace, so a task that may still be taking one keeps its ids."""
    unsafe = reuse.unsafe_frees(sequence, tasks, guarded)
    dropped = {id(op) for op in unsafe if tasks[op.task].origin.channel.is_trace}
    return traverse.rewrite(sequence.body, lambda op: () if id(op) in dropped else None)


class _Handle(NamedTuple):
    """What stands for a task."""

    ids: tuple[Operand, ...]
    token: Operand
    repeat: Operand
    generation: Operand
    """It is 0 unless its pool checks for double frees."""

    def parts(self) -> tuple[Operand, ...]:
        return (*self.ids, self.token, self.repeat, self.generation)


class _Lowering:
    def __init__(self, tasks: Tasks | None, checked: set[Pool], scarce: set[Pool]) -> None:
        self._tasks = tasks
        self._checked = checked
        """These pools check for double frees."""
        self._scarce = scarce
        self._handles: dict[Operand, _Handle] = {}

    def block(self, block: ir.Block) -> ir.Block:
        return ir.Block(tuple(new for op in block.ops for new in self._op(op)), block.yields)

    def _op(self, op: ir.Op) -> Iterable[ir.Op]:
        match op:
            case ir.For():
                return [self._for(op)]
            case ir.If():
                return [self._if(op)]
            case ir.Memcpy():
                return place_memcpy(op)
            case ir.PoolPop():
                return [
                    op._replace(may_fail=op.pool in self._scarce),
                    ir.TagBd(None, op.pool, op.result, op.loc),
                ]
            case ir.PoolPush(_, pool, id, loc):
                in_range = ir.Require(id, pool.ids[0], pool.ids[-1], Code.ID_RANGE, "the id", loc)
                return [in_range, _check_tag(pool, id, ir.BY_HAND, id, loc), op]
            case ir.Configure() if self._tasks is None:
                return place_task(op, [op.channel.pool.ids[0]] * len(op.bds))
            case ir.Configure():
                return self._configure(op)
            case ir.TryAwait() if self._tasks is None:
                return [ir.SyncOp(op.result, ir.Act.TRY_AWAIT, None, (op.ticks,), op.loc)]
            case ir.Start() | ir.Await() | ir.TryAwait() | ir.Free():
                return () if self._tasks is None else self._use(op, self._tasks[op.task].origin)
        return [op]

    def _configure(self, op: ir.Configure) -> Iterator[ir.Op]:
        pool, generation = op.channel.pool, None
        ids: list[Operand] = [bd.id for bd in op.bds if bd.id is not None]
        if draws_ids(op):
            for id in _id_values(op.result, op):
                yield ir.PoolPop(
                    id, op.channel.tile, pool, repr(op.result), op.loc, pool in self._scarce
                )
                ids.append(id)
            if pool in self._checked:
                generation = Value(f"{op.result.name}_generation", 32, _GENERATIONS)
                yield ir.TagBd(generation, pool, ids[0], op.loc)
        self._handles[op.result] = _Handle(tuple(ids), int(op.token), op.repeat, generation or 0)
        yield from place_task(op, ids)

    def _use(self, op: ir.TaskUse, origin: ir.Configure) -> Iterator[ir.Op]:
        handle, channel = self._handles[op.task], origin.channel
        if type(op) is ir.Start:
            repeat = handle.repeat if op.repeat is None else op.repeat
            token = 0 if op.no_token else handle.token
            yield ir.Push(
                channel, handle.ids[0], repeat, token, op.loc, op.repeat_word, handle.ids[1:]
            )
        elif isinstance(op, ir.Await | ir.TryAwait):
            what = f"{op.task}: issue_token of an awaited task"
            if handle.token != 1:
                yield ir.Require(handle.token, 1, 1, Code.AWAIT_WITHOUT_TOKEN, what, op.loc)
            if isinstance(op, ir.TryAwait):
                yield ir.SyncOp(op.result, ir.Act.TRY_AWAIT, channel, (op.ticks,), op.loc)
            else:
                yield ir.Wait(channel, op.loc)
        elif draws_ids(origin):
            if handle.generation != 0:
                yield _check_tag(channel.pool, handle.ids[0], handle.generation, op.task, op.loc)
            for id in handle.ids:
                yield ir.PoolPush(channel.tile, channel.pool, id, op.loc)

    def _open(self, values: Iterable[Value]) -> None:
        """Gives each task that a loop or branch defines new values for all that can differ."""
        for value in values:
            if self._tasks is not None and value in self._tasks:
                origin, token, repeat, _ = self._tasks[value]
                is_tagged = draws_ids(origin) and origin.channel.pool in self._checked
                self._handles[value] = _Handle(
                    _id_values(value, origin),
                    Value(f"{value.name}_token", 1) if token is None else token,
                    Value(f"{value.name}_repeat", 32, _REPEATS) if repeat is None else repeat,
                    Value(f"{value.name}_generation", 32, _GENERATIONS) if is_tagged else 0,
                )

    def _flow(
        self, targets: tuple[Value, ...], sources: tuple[Operand, ...]
    ) -> tuple[Operand, ...]:
        """The operands that carry `sources` to `targets`: the tasks' parts, and then integers."""
        pairs = list(zip(targets, sources, strict=True))
        flow: list[Operand] = []
        for target, source in pairs:
            if target in self._handles:
                parts = zip(
                    self._handles[target].parts(), self._handles[source].parts(), strict=True
                )
                flow += [given for wanted, given in parts if type(wanted) is Value]
        return (*flow, *(source for target, source in pairs if not target.is_task))

    def _defined(self, values: tuple[Value, ...]) -> tuple[Value, ...]:
        self._open(values)
        return tuple(value for value in self._flow(values, values) if type(value) is Value)

    def _arm(self, block: ir.Block, targets: tuple[Value, ...]) -> ir.Block:
        return ir.Block(self.block(block).ops, self._flow(targets, block.yields))

    def _for(self, op: ir.For) -> ir.For:
        params = self._defined(op.params)
        inits, body = self._flow(op.params, op.inits), self._arm(op.body, op.params)
        return op._replace(params=params, inits=inits, body=body, results=self._defined(op.results))

    def _if(self, op: ir.If) -> ir.If:
        results = self._defined(op.results)
        then, otherwise = (self._arm(block, op.results) for block in traverse.blocks(op))
        return op._replace(then=then, otherwise=otherwise, results=results)


_REPEATS = range(MAX_REPEAT + 1)
_GENERATIONS = range(1 << 32)


def _check_tag(pool: Pool, id: Operand, generation: Operand, name: Operand, loc: Loc) -> ir.Op:
    text = f"{name}: its descriptor is not out, so it cannot be given back"
    return ir.CheckBdTag(pool, id, generation, text, loc)


def _id_values(task: Value, origin: ir.Configure) -> tuple[Value, ...]:
    suffixes = [""] if len(origin.bds) == 1 else map(str, range(len(origin.bds)))
    return tuple(
        Value(f"{task.name}_bd{suffix}", 32, origin.channel.pool.ids) for suffix in suffixes
    )
