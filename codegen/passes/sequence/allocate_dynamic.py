"""Draws descriptor ids from run-time pools, for a sequence that keeps control flow.

A configure pops one id for each descriptor, a free pushes them back, and in between the ids
travel through loops and branches in the task's place. So do its token flag and repeat count,
where tasks that differ in those meet.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from codegen.analysis import aliases, lifetimes, reuse
from codegen.analysis.events import raw_descriptors
from codegen.analysis.pool_use import sufficient_pools
from codegen.analysis.tasks import Tasks, draws_ids, not_a_task, tokenless_await
from codegen.devices.tiles import MAX_REPEAT
from codegen.devices.txn import UPDATE_MULTIPLE
from codegen.diag.codes import Code
from codegen.diag.diagnostics import Diagnostic, Report
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Pool, Tile
from codegen.ir.sequence import Operand, Value
from codegen.passes.sequence.task_expansion import place_memcpy, place_task


def needs_pool(sequence: ir.Sequence) -> bool:
    reasons = {ir.For, ir.If, ir.PoolPop, ir.PoolPush, ir.TryAwait}
    return bool(reasons & set(map(type, sequence.body.ops)))


def allocate_bds_dynamic(
    sequence: ir.Sequence,
    report: Report,
    guarded: bool,
    warn_unsafe_reuse: bool,
    safe_reuse: bool,
    is_constant: bool = False,
) -> ir.Sequence:
    """Leaves no tasks. After an error, keeps only enough of them to check their descriptors.

    `is_constant` says that unrolling would remove all control flow. The rules that hold only for
    run-time sequences are then left out.
    """
    tasks = Tasks(sequence)
    ops = list(traverse.walk(sequence.body))
    by_hand = {op.pool for op in ops if type(op) is ir.PoolPop or type(op) is ir.PoolPush}
    errors = list(_bad_configures(ops, is_constant or bool(by_hand)))
    errors += (mismatches := tasks.mismatches())
    errors += _bad_uses(ops, tasks)
    found = lifetimes.Lifetimes([], [], []) if mismatches else lifetimes.analyse(sequence, tasks)
    errors += found.late_starts
    if not errors and not is_constant:
        errors += aliases.late_starts(sequence, tasks)
    if not errors:
        awaits = (op for op in ops if isinstance(op, ir.Await | ir.TryAwait))
        errors += [
            tokenless_await(a, tasks[a.task].origin) for a in awaits if tasks[a.task].token == 0
        ]
        errors += found.double_frees
    report.add(errors)
    if errors:
        return sequence.with_ops(_Lowering(None, set()).block(sequence.body).ops)

    for free in reuse.unsafe_frees(sequence, tasks, guarded) if warn_unsafe_reuse else ():
        origin = tasks[free.task].origin
        report.warn(
            Code.UNSAFE_REUSE,
            free.loc,
            f"{free.task} is freed while it may still be running on {origin.channel}",
            "the next configure gets its descriptor; wait for its token, or a later one, first",
            [(origin.loc, f"{origin.result} is configured here")],
        )
    checked = by_hand | {tasks[op.task].origin.channel.pool for op in found.doubtful_frees}
    body = sequence.body
    if safe_reuse and any(task.origin.channel.is_trace for task in tasks.values()):
        body = _without_trace_frees(sequence, tasks, guarded)
    placed = sequence.with_ops(_Lowering(tasks, checked).block(body).ops)
    placed.pools = _initial_ids(sequence, ops)
    for op in ops:  # Any id may come to such a task, so its pool holds only those that would do.
        if type(op) is ir.Start and op.repeat_word is not None:
            pool = tasks[op.task].origin.channel.pool
            if draws_ids(tasks[op.task].origin):
                placed.pools[pool] = tuple(
                    k for k in placed.pools[pool] if k % UPDATE_MULTIPLE == 0
                )
    enough = sufficient_pools(placed)

    def unchecked(op: ir.Op) -> list[ir.Op] | None:
        return (
            [op._replace(may_fail=False)] if type(op) is ir.PoolPop and op.pool in enough else None
        )

    return placed.with_ops(traverse.rewrite(placed.body, unchecked).ops)


def _without_trace_frees(sequence: ir.Sequence, tasks: Tasks, guarded: bool) -> ir.Block:
    """No poll may wait for a trace, so a task that may still be taking one keeps its ids."""
    unsafe = reuse.unsafe_frees(sequence, tasks, guarded)
    dropped = {id(op) for op in unsafe if tasks[op.task].origin.channel.is_trace}
    return traverse.rewrite(sequence.body, lambda op: () if id(op) in dropped else None)


def _bad_configures(ops: list[ir.Op], allow_pins: bool) -> Iterator[Diagnostic]:
    control = next((op for op in ops if isinstance(op, ir.For | ir.If | ir.TryAwait)), None)
    why = [(control.loc, "this makes the sequence draw its ids at run time")] if control else []
    for op in ops:
        if type(op) is not ir.Configure:
            continue
        pins = [bd for bd in op.bds if bd.id is not None and not bd.computed_id]
        if pins and not allow_pins and not any(bd.computed_id for bd in op.bds):
            message = f"{op.result} pins descriptor {pins[0].id}, but ids come from a pool here"
            yield Diagnostic("error", Code.PINNED_ID, pins[0].loc, message, "remove bd_id", why)
        elif not draws_ids(op) and (bare := [bd for bd in op.bds if bd.id is None]):
            message = f"other descriptors of {op.result} are given an id, but this one is not"
            help = "give ids to all, or to none"
            yield Diagnostic("error", Code.ID_SOURCE_MISMATCH, bare[0].loc, message, help)
        if draws_ids(op) and len(op.bds) > len(op.channel.pool.ids):
            message = (
                f"{op.result} chains {len(op.bds)} descriptors, "
                f"but {op.channel} reaches only {len(op.channel.pool.ids)}"
            )
            note = (op.bds[len(op.channel.pool.ids)].loc, "this is the first that does not fit")
            help = "divide the chain among several tasks"
            yield Diagnostic("error", Code.CHAIN_TOO_LONG, op.loc, message, help, [note])


def _bad_uses(ops: list[ir.Op], tasks: Tasks) -> Iterator[Diagnostic]:
    carriers = {value: phi.op.loc for phi in tasks.phis for value in phi.values}
    for op in ops:
        if isinstance(op, ir.TaskUse):
            if op.task not in tasks:
                yield not_a_task(op, carriers.get(op.task) if type(op.task) is Value else None)
            elif type(op) is ir.Free and any(bd.computed_id for bd in tasks[op.task].origin.bds):
                yield Diagnostic(
                    "error",
                    Code.FREE_WITHOUT_IDS,
                    op.loc,
                    f"{op.task} has no ids from the pool to free",
                    "give a popped id back with aiex.dma_bd_pool_push",
                    [(tasks[op.task].origin.loc, "it is given its id here")],
                )


def _initial_ids(sequence: ir.Sequence, ops: list[ir.Op]) -> dict[Pool, tuple[int, ...]]:
    """Each pool without the ids that anything else in the sequence or the design uses."""
    tiles: list[tuple[Pool, Tile]] = []
    withheld: set[tuple[int, object]] = set()
    for op in ops:
        if type(op) is ir.Configure:
            withheld.update((op.channel.tile.address, bd.id) for bd in op.bds)
            tiles += [(op.channel.pool, op.channel.tile)] * draws_ids(op)
        elif type(op) is ir.PoolPop or type(op) is ir.PoolPush:
            tiles.append((op.pool, op.tile))
        withheld.update((tile.address, id) for tile, id, _ in raw_descriptors(op, sequence.design))
    users = dict.fromkeys(tiles)
    withheld.update((t.address, id) for _, t in users for id in sequence.group.static_ids(t))
    return {
        pool: tuple(id for id in pool.ids if (tile.address, id) not in withheld)
        for pool, tile in users
    }


class _Handle(NamedTuple):
    """What stands for a task."""

    ids: tuple[Operand, ...]
    token: Operand
    repeat: Operand
    generation: Operand
    """0 unless its pool checks for double frees."""

    def parts(self) -> tuple[Operand, ...]:
        return (*self.ids, self.token, self.repeat, self.generation)


class _Lowering:
    def __init__(self, tasks: Tasks | None, checked: set[Pool]) -> None:
        self._tasks = tasks
        self._checked = checked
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
                return [op, ir.TagBd(None, op.pool, op.result, op.loc)]
            case ir.PoolPush(_, pool, id, loc):
                in_range = ir.Require(id, pool.ids[0], pool.ids[-1], Code.ID_RANGE, "the id", loc)
                return [in_range, ir.CheckBdTag(pool, id, ir.BY_HAND, str(id), loc), op]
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
                yield ir.PoolPop(id, op.channel.tile, pool, repr(op.result), op.loc)
                ids.append(id)
            if pool in self._checked:
                generation = Value(f"{op.result.name}_ticket", 32, _TICKETS)
                yield ir.TagBd(generation, pool, ids[0], op.loc)
        self._handles[op.result] = _Handle(tuple(ids), int(op.token), op.repeat, generation or 0)
        yield from place_task(op, ids)

    def _use(self, op: ir.TaskUse, origin: ir.Configure) -> Iterator[ir.Op]:
        handle, channel = self._handles[op.task], origin.channel
        if type(op) is ir.Start:
            repeat = handle.repeat if op.repeat is None else op.repeat
            token = 0 if op.no_token else handle.token
            yield ir.Push(
                channel, handle.ids[0], repeat, token, op.loc, handle.ids[1:], op.repeat_word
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
                yield ir.CheckBdTag(
                    channel.pool, handle.ids[0], handle.generation, str(op.task), op.loc
                )
            for id in handle.ids:
                yield ir.PoolPush(channel.tile, channel.pool, id, op.loc)

    def _open(self, values: Iterable[Value]) -> None:
        """Gives each task that a loop or branch defines new values for all that can differ."""
        for value in values:
            if self._tasks is not None and value in self._tasks:
                origin, token, repeat, _ = self._tasks[value]
                has_ticket = draws_ids(origin) and origin.channel.pool in self._checked
                self._handles[value] = _Handle(
                    _id_values(value, origin),
                    Value(f"{value.name}_token", 1) if token is None else token,
                    Value(f"{value.name}_repeat", 32, _REPEATS) if repeat is None else repeat,
                    Value(f"{value.name}_ticket", 32, _TICKETS) if has_ticket else 0,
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
_TICKETS = range(1 << 32)


def _id_values(task: Value, origin: ir.Configure) -> tuple[Value, ...]:
    suffixes = [""] if len(origin.bds) == 1 else map(str, range(len(origin.bds)))
    return tuple(
        Value(f"{task.name}_bd{suffix}", 32, origin.channel.pool.ids) for suffix in suffixes
    )
