"""Chooses descriptor ids at compile time, for a sequence without control flow.

Each descriptor takes the lowest free id, as in mlir-aie. An id becomes free when its task is
freed, or when the task has been awaited and is proven finished. With safe reuse, ids whose
tasks are proven finished come first, and a poll precedes the rewriting of any other.
"""

from __future__ import annotations

from bisect import bisect_right
from collections import deque
from collections.abc import Iterable, Iterator

from codegen.analysis import lifetimes
from codegen.analysis.completion import NEVER, BdKey, Claim, Completion
from codegen.analysis.events import queue_events
from codegen.analysis.reserved_ids import ReservedIds
from codegen.analysis.tasks import not_a_task, tokenless_await
from codegen.devices.txn import UPDATE_MULTIPLE
from codegen.diag import Code, Loc, Report
from codegen.ir import sequence as ir
from codegen.ir.design import Channel, Tile
from codegen.ir.pools import holder_notes
from codegen.passes.sequence.in_flight import InFlight
from codegen.passes.sequence.reuse_policy import ReusePolicy
from codegen.passes.sequence.task_expansion import place_memcpy, place_task


class _Life:
    """When things happen to one task. A time is the position of an op."""

    __slots__ = ("awaited", "finished", "freed", "ids", "last_start", "multiple", "op", "released")

    def __init__(self, op: ir.Configure, now: int) -> None:
        self.op = op
        self.ids: list[ir.Operand] = []
        self.multiple = 1
        """The first descriptor's id must be a multiple of this."""
        self.last_start = -1
        self.finished = now
        self.awaited = self.freed = self.released = NEVER


def allocate_bds_static(
    sequence: ir.Sequence, reserved: ReservedIds, policy: ReusePolicy, report: Report
) -> ir.Sequence:
    """Needs straight-line code. Leaves no tasks."""
    ops = sequence.body.ops
    completion = Completion(sequence, policy.is_guarded)
    lives = _lives(ops, completion, report)
    _report_starved(ops, completion, lives, report)
    out: list[ir.Op] = []
    in_flight = InFlight(completion, policy.is_guarded, out) if policy.is_safe else None
    allocator = _Allocator(sequence, reserved, completion, in_flight, policy.warns, report)
    for now, op in enumerate(ops):
        ids: Iterable[ir.Operand] = ()
        if type(op) is ir.Configure:
            out += place_task(op, allocator.allocate(lives[op.result], now))
            continue
        if type(op) is ir.Start and (life := lives.get(op.task)):
            task, ids = life.op, life.ids
            repeat = task.repeat if op.repeat is None else op.repeat
            token = int(task.token and not op.no_token)
            out.append(ir.Push(task.channel, life.ids[0], repeat, token, op.loc, op.repeat_word))
        elif type(op) is ir.Await and (life := lives.get(op.task)):
            out.append(ir.Wait(life.op.channel, op.loc))
        elif type(op) is ir.Memcpy:
            op = allocator.protect(op, now)
            out += place_memcpy(op)
            ids = [op.bd.id or 0]
        elif isinstance(op, ir.TaskUse):
            continue
        else:
            out.append(op)
        if in_flight:
            for event in queue_events(out[-1], sequence.design):
                in_flight.follow(event, now, ids)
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
                if op.repeat_word is not None:
                    life.multiple = UPDATE_MULTIPLE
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


class _Allocator:
    def __init__(
        self,
        sequence: ir.Sequence,
        reserved: ReservedIds,
        completion: Completion,
        in_flight: InFlight | None,
        warns: bool,
        report: Report,
    ) -> None:
        self._ops = sequence.body.ops
        self._reserved = reserved
        self._proven = completion.proven
        self._in_flight = in_flight
        """It is None without safe reuse."""
        self._warns = warns
        self._report = report
        self._holders: dict[BdKey, _Life] = {}
        self._pins = reserved.pins if in_flight else {}
        """mlir-aie does not look ahead for pins, so only safe reuse keeps clear of them."""
        self._claims = {key: deque(claims) for key, claims in completion.claims.items()}
        self._orders: dict[Channel, list[int]] = {}

    def allocate(self, life: _Life, now: int) -> list[ir.Operand]:
        bds = life.op.bds
        for bd in bds:
            if type(bd.id) is int:
                self._pin(life, bd, bd.id, now)
        life.ids = [self._lowest_free(life, bd, now) if bd.id is None else bd.id for bd in bds]
        return life.ids

    def protect(self, op: ir.Memcpy, now: int) -> ir.Memcpy:
        """Gives a memcpy another id if its own may be in use, and polls if all may be."""
        own, channel, tile = op.bd.id, op.channel, op.channel.tile
        if self._in_flight is None or type(own) is not int or own not in channel.pool.ids:
            return op
        is_held = self._is_needed(tile, own, now)
        is_static = own in tile.static_ids
        if not (is_held or is_static or self._in_flight.users(tile, own)):
            return op
        ids = [] if is_held or is_static else [own]
        if not self._reserved.is_named(tile, own):
            spare = (
                id
                for id in self._in_order(channel)
                if not self._is_held(tile, id, now) and self._reserved.is_spare(tile, id)
            )
            ids += sorted(spare, key=lambda id: (tile.address, id) in self._claims)
        id = self._in_flight.choose(tile, ids)
        if id is None and is_held:
            self._report_held(self._holders[tile.address, own], own, op.loc)
        id = own if id is None else id
        self._in_flight.reclaim(tile, id, op.loc, self._report)
        return op._replace(bd=op.bd._replace(id=id))

    def _finish(self, life: _Life) -> int:
        """The time at which a token or any poll proves the task finished."""
        return min(life.finished, self._proven.get(life.last_start, NEVER))

    def _is_held(self, tile: Tile, id: int, now: int) -> bool:
        holder = self._holders.get((tile.address, id))
        return holder is not None and holder.released > now

    def _is_needed(self, tile: Tile, id: int, now: int) -> bool:
        """Whether the descriptor belongs to a task that is yet to be started."""
        holder = self._holders.get((tile.address, id))
        return holder is not None and holder.last_start > now

    def _in_order(self, channel: Channel) -> list[int]:
        """The ids that a channel may be given. With safe reuse, those that tasks pin come last."""
        if channel not in self._orders:
            tile, ids = channel.tile, self._reserved.usable(channel.tile, channel.pool)
            self._orders[channel] = sorted(ids, key=lambda id: (tile.address, id) in self._pins)
        return self._orders[channel]

    def _pin(self, life: _Life, bd: ir.Bd, id: int, now: int) -> None:
        tile = life.op.channel.tile
        holder = self._holders.get((tile.address, id))
        if holder and holder.released > now and not holder.last_start < holder.awaited < now:
            self._report_held(holder, id, bd.loc)
        else:
            self._take(life, bd, id, now)

    def _report_held(self, holder: _Life, id: int, loc: Loc) -> None:
        message = f"descriptor {id} of {holder.op.channel.tile} still belongs to {holder.op.result}"
        note = (holder.op.loc, "it is configured here")
        self._report.error(Code.ID_IN_USE, loc, message, "await or free that task first", [note])

    def _free_ids(self, life: _Life, now: int) -> Iterator[int]:
        tile, needed_until = life.op.channel.tile, min(life.released, life.finished)
        if self._in_flight:  # A raw descriptor would not wait for it as the next task does.
            needed_until = max(needed_until, self._finish(life))
        for id in self._in_order(life.op.channel):
            claims = self._claims.get((tile.address, id))
            if self._is_held(tile, id, now) or (claims and _overlaps(claims, now, needed_until)):
                continue
            pins = self._pins.get((tile.address, id))
            if not pins or bisect_right(pins, now) == bisect_right(pins, life.released):
                yield id

    def _lowest_free(self, life: _Life, bd: ir.Bd, now: int) -> int:
        channel = life.op.channel
        tile, free = channel.tile, self._free_ids(life, now)
        multiple = life.multiple if bd is life.op.bds[0] else 1
        if multiple > 1:
            free = (id for id in free if id % multiple == 0)
        id = self._in_flight.choose(tile, free) if self._in_flight else next(free, None)
        if id is not None:
            self._take(life, bd, id, now)
            return id
        holders = {id: self._holders.get((tile.address, id)) for id in channel.pool.ids}
        held = {id: life.op for id, life in holders.items() if life and life.released > now}
        which = f" whose id is a multiple of {multiple}" if multiple > 1 else ""
        self._report.error(
            Code.POOL_EXHAUSTED,
            life.op.loc,
            f"no descriptor{which} is free for {life.op.result} on {channel.pool}: "
            f"tasks hold {len(held)}"
            f", and memcpys, raw descriptors and static programs {len(holders) - len(held)}",
            "free tasks that have finished, or await them",
            holder_notes((id, str(task.result), task.loc) for id, task in held.items()),
        )
        return channel.pool.ids[0]

    def _take(self, life: _Life, bd: ir.Bd, id: int, now: int) -> None:
        tile = life.op.channel.tile
        if self._in_flight:
            self._in_flight.reclaim(tile, id, bd.loc, self._report)
        before, self._holders[tile.address, id] = self._holders.get((tile.address, id)), life
        if not self._warns or before is None or self._finish(before) <= now:
            return
        release = min(before.freed, before.awaited)
        if release < now:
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
