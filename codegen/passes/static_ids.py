"""Chooses descriptor ids at compile time, for a sequence without control flow.

Each descriptor takes the lowest free id, as in mlir-aie. An id becomes free when its task is
freed, or when the task has been awaited and is proven finished.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable

from codegen.analysis import lifetimes
from codegen.analysis.completion import NEVER, BdKey, Claim, Completion
from codegen.analysis.tasks import holder_notes, not_a_task, tokenless_await
from codegen.codes import Code
from codegen.diagnostics import Report
from codegen.ir import sequence as ir
from codegen.passes.placing import place_memcpy, place_task, warn_of_static_id
from codegen.source import Loc


class _Life:
    """When things happen to one task. A time is the position of an op."""

    __slots__ = ("awaited", "finished", "first_id", "freed", "last_start", "op", "released")

    def __init__(self, op: ir.Configure, now: int) -> None:
        self.op = op
        self.first_id: ir.Operand = 0
        self.last_start = -1
        self.finished = now
        self.awaited = self.freed = self.released = NEVER


def assign_ids(
    sequence: ir.Sequence,
    report: Report,
    guarded: bool,
    warn_unsafe_reuse: bool,
    safe_reuse: bool = False,
) -> ir.Sequence:
    """Needs straight-line code. Leaves no tasks."""
    ops = sequence.body.ops
    completion = Completion(sequence, guarded)
    lives = _lives(ops, completion, report)
    _report_starved(ops, completion, lives, report)
    out: list[ir.Op] = []
    prover = _Prover(completion, out) if safe_reuse else None
    allocator = _Allocator(sequence, completion, report, warn_unsafe_reuse, prover)
    for now, op in enumerate(ops):
        if type(op) is ir.Configure:
            ids = allocator.allocate(lives[op.result], now)
            out += place_task(op, ids)
        elif type(op) is ir.Start:
            if life := lives.get(op.task):
                task = life.op
                repeat = task.repeat if op.repeat is None else op.repeat
                token = int(task.token and not op.no_token)
                out.append(ir.Push(task.channel, life.first_id, repeat, token, op.loc))
        elif type(op) is ir.Await:
            if life := lives.get(op.task):
                out.append(ir.Wait(life.op.channel, op.loc))
        elif type(op) is ir.Memcpy:
            warn_of_static_id(op, op.bd, report)
            out += place_memcpy(op)
        elif type(op) is not ir.Free:
            out.append(op)
    return sequence.with_ops(out)


def _lives(
    ops: tuple[ir.Op, ...], completion: Completion, report: Report
) -> dict[ir.Operand, _Life]:
    lives: dict[ir.Operand, _Life] = {}
    for now, op in enumerate(ops):
        if type(op) is ir.Configure:
            lives[op.result] = _Life(op, now)
        elif type(op) is ir.Start or type(op) is ir.Await or type(op) is ir.Free:
            life = lives.get(op.task)
            if life is None:
                report.add([not_a_task(op)])
                continue
            freed = ops[life.freed].loc if life.freed < now else None
            if type(op) is ir.Start:
                if freed:
                    report.add([lifetimes.start_after_free(op, freed, certain=True)])
                life.last_start, life.finished = now, completion.finished.get(now, NEVER)
            elif freed and (type(op) is ir.Free or life.awaited == NEVER):
                report.add([lifetimes.double_free(op.task, op.loc, freed)])
            elif type(op) is ir.Await:
                if not life.op.token:
                    report.add([tokenless_await(op, life.op)])
                life.awaited = min(life.awaited, now)
            else:
                life.freed = now
    for life in lives.values():
        life.released = min(life.freed, max(life.awaited, life.finished))
    return lives


def _report_starved(
    ops: tuple[ir.Op, ...], completion: Completion, lives: dict[ir.Operand, _Life], report: Report
) -> None:
    for op in (ops[now] for now in completion.starved):
        help = "each wait takes one token, and only a push that asks for a token gives one"
        if type(op) is not ir.Await:
            report.warn(Code.MISSING_TOKEN, op.loc, "no push of this sequence ends this wait", help)
        elif (task := lives[op.task].op).token:
            message = f"no token is coming on {task.channel}, so this wait would never end"
            report.error(Code.MISSING_TOKEN, op.loc, message, help)


class _Prover:
    """For `--safe-reuse`: whether a task is sure to have finished, and polls that make it so."""

    def __init__(self, completion: Completion, out: list[ir.Op]) -> None:
        self._completion = completion
        self._out = out
        self._polled: dict[int, int] = {}
        """For each channel, how many of its pushes our own polls have proven finished."""

    def age(self, life: _Life, now: int) -> int | None:
        """The pushes that have followed its last, or None if it is proven finished."""
        control, start = life.op.channel.control, life.last_start
        if min(life.finished, self._completion.dequeued.get(start, NEVER)) <= now:
            return None
        pushes = self._completion.pushes[control]
        position = bisect_right(pushes, start)
        return (
            None
            if position <= self._polled.get(control, 0)
            else bisect_right(pushes, now) - position
        )

    def poll(self, life: _Life, age: int, now: int, loc: Loc) -> None:
        channel = life.op.channel
        most, mask = channel.queue_kind.poll_for(age)
        self._out.append(ir.Register(ir.Access.POLL, None, channel.status, 0, mask, loc))
        pushed = bisect_right(self._completion.pushes[channel.control], now)
        self._polled[channel.control] = pushed - most


class _Allocator:
    def __init__(
        self,
        sequence: ir.Sequence,
        completion: Completion,
        report: Report,
        warn_reuse: bool,
        prover: _Prover | None,
    ) -> None:
        self._prover = prover
        self._ops, self._team = sequence.body.ops, sequence.team
        self._completion = completion
        self._report = report
        self._warn_reuse = warn_reuse
        self._holders: dict[BdKey, _Life] = {}
        tasks = (op for op in self._ops if type(op) is ir.Configure) if prover else ()
        self._pins = {(op.channel.tile.address, bd.id) for op in tasks for bd in op.bds}
        self._claims = {key: deque(claims) for key, claims in completion.claims.items()}

    def allocate(self, life: _Life, now: int) -> list[ir.Operand]:
        bds = life.op.bds
        for bd in bds:
            if type(bd.id) is int:
                self._pin(life, bd, bd.id, now)
        ids = [self._lowest_free(life, bd, now) if bd.id is None else bd.id for bd in bds]
        life.first_id = ids[0]
        return ids

    def _pin(self, life: _Life, bd: ir.Bd, id: int, now: int) -> None:
        tile = life.op.channel.tile
        warn_of_static_id(life.op, bd, self._report)
        holder = self._holders.get((tile.address, id))
        if holder and holder.released > now and not holder.last_start < holder.awaited < now:
            message = f"descriptor {id} of {tile} still belongs to {holder.op.result}"
            note = (holder.op.loc, "it is configured here")
            self._report.error(
                Code.ID_IN_USE, bd.loc, message, "await or free that task first", [note]
            )
        elif self._prover and holder and (age := self._prover.age(holder, now)) is not None:
            self._prover.poll(holder, age, now, bd.loc)
        self._take(life, bd, id, now)

    def _lowest_free(self, life: _Life, bd: ir.Bd, now: int) -> int:
        channel = life.op.channel
        tile, needed_until = channel.tile, min(life.released, life.finished)
        ids: Iterable[int] = channel.pool.ids
        if self._prover:  # Pins and raw descriptors would not wait for it as the next task does.
            needed_until = min(life.finished, self._completion.dequeued.get(life.last_start, NEVER))
            needed_until = max(needed_until, min(life.released, life.finished))
            ids = sorted(ids, key=lambda id: (tile.address, id) in self._pins)
        unproven: list[tuple[int, int, _Life]] = []
        static = self._team.static_ids(tile)
        for id in ids:
            key = tile.address, id
            holder = self._holders.get(key)
            if (holder and holder.released > now) or id in static:
                continue
            if key not in self._claims or not _overlaps(self._claims[key], now, needed_until):
                age = self._prover.age(holder, now) if self._prover and holder else None
                if age is None or holder is None:
                    self._take(life, bd, id, now)
                    return id
                unproven.append((age, id, holder))
        if self._prover and unproven:
            age, id, holder = max(unproven, key=lambda item: item[0])
            self._prover.poll(holder, age, now, bd.loc)
            self._take(life, bd, id, now)
            return id
        holders = {id: self._holders.get((tile.address, id)) for id in channel.pool.ids}
        held = {id: life.op for id, life in holders.items() if life and life.released > now}
        self._report.error(
            Code.POOL_EXHAUSTED,
            life.op.loc,
            f"no descriptor is free for {life.op.result} on {channel.pool}: tasks hold {len(held)}"
            f", and memcpys, raw descriptors and static programs {len(holders) - len(held)}",
            "free tasks that have finished, or await them",
            holder_notes((id, str(task.result), task.loc) for id, task in held.items()),
        )
        return channel.pool.ids[0]

    def _take(self, life: _Life, bd: ir.Bd, id: int, now: int) -> None:
        tile = life.op.channel.tile
        before, self._holders[tile.address, id] = self._holders.get((tile.address, id)), life
        if not self._warn_reuse or before is None or before.finished <= now:
            return
        release = min(before.freed, before.awaited)
        if release < now and self._completion.dequeued.get(before.last_start, NEVER) > now:
            self._report.warn(
                Code.UNSAFE_REUSE,
                bd.loc,
                f"descriptor {id} of {tile} is rewritten while {before.op.result} may use it",
                "wait for a token of that task, or of a later one on its channel, first",
                [(self._ops[release].loc, "the id is given up here")],
            )


def _overlaps(claims: deque[Claim], now: int, until: int) -> bool:
    """Forgets claims that have ended, since `now` only grows."""
    while claims and claims[0].end < now:
        claims.popleft()
    return bool(claims) and claims[0].begin < until
