"""Gives the transfers that lowering splits their further descriptors and pushes.

The descriptors are ids that the sequence uses for nothing else. Each id of such a transfer has a
block of them to itself, so whatever proves that id free proves its block free too.
"""

from __future__ import annotations

from collections.abc import Callable
from itertools import groupby
from typing import NamedTuple

from codegen.analysis.bursts import longest_burst
from codegen.analysis.events import polled_channel
from codegen.analysis.pool_use import scarce_pools
from codegen.analysis.reserved_ids import ReservedIds
from codegen.analysis.tasks import Tasks
from codegen.diag import Loc, Report
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Channel, Pool

Allocate = Callable[[ir.Sequence, Report], ir.Sequence]

_FEW_PUSHES = 3
"""So many stand in branches, which lets the queue guard count them."""


class _Blocks(NamedTuple):
    """The spare ids of one pool. The k-th of the `owners` has the k-th block."""

    owners: list[int]
    first: int
    size: int


def with_spare_ids(sequence: ir.Sequence, report: Report, allocate: Allocate) -> ir.Sequence:
    """Runs `allocate`, and keeps its ids unless the ranges ask for more than those leave."""
    wanted: dict[Pool, set[int]] = {}
    channels: dict[Pool, Channel] = {}
    has_rounds = False
    for op in traverse.walk(sequence.body):
        if type(op) is ir.Configure or type(op) is ir.Memcpy:
            for bd in op.bds:
                if bd.split and bd.split.further:
                    wanted.setdefault(op.channel.pool, set()).add(bd.split.needed)
                    channels[op.channel.pool] = op.channel
        has_rounds |= type(op) is ir.Rounds
    if not wanted and not has_rounds:
        return allocate(sequence, report)

    reserved, usable = ReservedIds(sequence), dict[Pool, list[int]]()
    for pool in wanted.keys() - reserved.computed:
        tile = channels[pool].tile
        usable[pool] = [id for id in reserved.usable(tile, pool) if not reserved.is_named(tile, id)]
    placed = allocate(_leaving_room(sequence, wanted, usable, allocate), report)
    pools = _in_reach(placed, set(usable))
    blocks = {pool: _blocks(placed, pools, pool, ids) for pool, ids in usable.items()}
    return placed.with_ops(_Rewriter(placed, blocks).block(placed.body).ops).with_pools(pools)


def _leaving_room(
    sequence: ir.Sequence,
    wanted: dict[Pool, set[int]],
    usable: dict[Pool, list[int]],
    allocate: Allocate,
) -> ir.Sequence:
    """Withholds ids from the tasks, where that gives each bounded range all that it needs.

    A pool that then polls keeps enough ids for its longest burst, since a poll for a task of the
    same burst could hang.
    """
    needs = {
        pool: max((n for n in wanted[pool] if n < len(ids)), default=0)
        for pool, ids in usable.items()
    }
    needs = {pool: count for pool, count in needs.items() if count}
    kept = {pool: len(usable[pool]) for pool in needs}
    bursts = {pool: longest_burst(sequence, pool) for pool in needs}
    while needs:
        trial, found = sequence.without({p: usable[p][n:] for p, n in kept.items()}), Report()
        placed = allocate(trial, found)
        if found.errors or _is_starved(placed, set(needs)):
            break
        if any(kept[pool] < bursts[pool] for pool in _polling_pools(placed) & needs.keys()):
            break
        pools = _in_reach(placed, set(needs))
        short = [p for p, n in needs.items() if _blocks(placed, pools, p, usable[p]).size < n]
        if not short:
            return trial
        for pool in short:
            fair = len(usable[pool]) // (needs[pool] + 1)
            if kept[pool] <= fair:
                return sequence
            fewer, burst = (kept[pool] + fair) // 2, bursts[pool]
            kept[pool] = int(burst) if fewer < burst < kept[pool] else fewer
    return sequence


def _polling_pools(placed: ir.Sequence) -> set[Pool]:
    found = set()
    for op in traverse.walk(placed.body):
        if type(op) is ir.ReclaimBd:
            found.add(op.channel.pool)
        elif type(op) is ir.Register and op.reclaims:
            found.add(polled_channel(placed.design, op.address).pool)
    return found


def _is_starved(placed: ir.Sequence, pools: set[Pool]) -> bool:
    """Whether a pool may run dry, or a constant poll would overlook the further pushes."""
    ops = list(traverse.walk(placed.body))
    if any(type(op) is ir.PoolPop and op.may_fail and op.pool in pools for op in ops):
        return True
    long = {op.channel.status for op in ops if type(op) is ir.Rounds and (op.leading or op.entry)}
    return any(type(op) is ir.Register and op.reclaims and op.address in long for op in ops)


def _in_reach(placed: ir.Sequence, needy: set[Pool]) -> dict[Pool, tuple[int, ...]]:
    """Cuts off the ids that a run-time pool never gets to, since it gives returned ones first."""
    pools, tasks = dict(placed.pools), Tasks(placed)
    if not needy & pools.keys():
        return pools
    unproven: dict[Pool, int] = {}
    longest = 1
    for op in traverse.walk(placed.body):
        if type(op) is ir.PreferProvenBd:
            unproven[op.pool] = sum(channel.depth + 1 for channel in op.channels)
        elif type(op) is ir.Push:
            longest = max(longest, 1 + len(op.rest))
    open_pools = needy & pools.keys()
    for count in range(1, max(len(pools[pool]) for pool in open_pools)):
        scarce = scarce_pools(placed.body, tasks, dict.fromkeys(pools, range(count)))
        for pool in open_pools - scarce:
            pools[pool] = pools[pool][: count + unproven.get(pool, 0) * longest]
        if not (open_pools := open_pools & scarce):
            break
    return pools


def _blocks(
    placed: ir.Sequence, pools: dict[Pool, tuple[int, ...]], pool: Pool, usable: list[int]
) -> _Blocks:
    drawn = {id for other, ids in pools.items() if other[:2] == pool[:2] for id in ids}
    used, owners, draws = set(drawn), set[int](), False
    for op in traverse.walk(placed.body):
        if type(op) is ir.PlacedBd and op.channel.pool == pool:
            is_owner = bool(op.bd.split and op.bd.split.further)
            if type(op.id) is int:
                used.add(op.id)
                owners.update([op.id] if is_owner else [])
            else:
                draws |= is_owner
    if draws:  # The block of such an id is computed from it.
        owners |= drawn.intersection(pool.ids)
        owners = set(range(min(owners, default=0), max(owners, default=0) + 1))
    free = enumerate(id for id in usable if id not in used)
    runs = ([id for _, id in run] for _, run in groupby(free, lambda pair: pair[1] - pair[0]))
    spare = max(runs, key=len, default=[])
    return _Blocks(sorted(owners), spare[0] if spare else 0, len(spare) // max(len(owners), 1))


class _Rewriter:
    def __init__(self, placed: ir.Sequence, blocks: dict[Pool, _Blocks]) -> None:
        ops = traverse.walk(placed.body)
        self._tracked = {op.channel.control for op in ops if type(op) is ir.TrackInFlight}
        """Safe reuse counts the pushes of these channels."""
        self._blocks = blocks
        self._spares: dict[ir.Split | None, ir.Operand] = {}
        self._rounds: ir.Rounds | None = None
        """It belongs to the next push."""
        self._further: dict[ir.Operand, list[int]] = {}
        """Each start on a channel may take so many further pushes. The key is its status."""

    def block(self, block: ir.Block) -> ir.Block:
        return traverse.rewrite(block, self._change)

    def _change(self, op: ir.Op) -> list[ir.Op] | None:
        if type(op) is ir.Rounds:
            self._rounds = op
            return []
        if type(op) is ir.PlacedBd and op.bd.split and op.bd.split.further:
            return self._with_block(op, op.bd.split)
        if type(op) is ir.Push:
            rounds, self._rounds = self._rounds, None
            if rounds and rounds.split not in self._spares:
                rounds = rounds._replace(entry=None)
            further = rounds.most_leading + bool(rounds.entry) if rounds else 0
            self._further.setdefault(op.channel.status, []).append(further)
            return self._pushes(op, rounds) if rounds else None
        if type(op) is ir.Register and op.behind:  # Its mask cannot allow for those.
            further = sum(self._further.get(op.address, [])[-op.behind :])
            return [op._replace(behind=op.behind + further)]
        return None

    def _with_block(self, op: ir.PlacedBd, split: ir.Split) -> list[ir.Op] | None:
        blocks, ops = self._blocks.get(op.channel.pool), list[ir.Op]()
        if not blocks or not blocks.size:
            return None
        if isinstance(op.id, int):
            first: ir.Operand = blocks.first + blocks.owners.index(op.id) * blocks.size
        else:
            scaled = _compute(ops, "", "muli", op.id, blocks.size, op.loc)
            origin = blocks.first - blocks.owners[0] * blocks.size
            first = _compute(ops, f"{op.name}_spare_bd", "addi", scaled, origin, op.loc)
        self._spares[split] = first
        spare = ir.SpareIds(first, min(blocks.size, split.further))
        return [*ops, op._replace(bd=op.bd._replace(spare=spare))]

    def _pushes(self, push: ir.Push[ir.Operand], rounds: ir.Rounds) -> list[ir.Op]:
        loc, ops = push.loc, list[ir.Op]()
        ops.append(rounds)

        enters_once = bool(rounds.split and rounds.split.way is ir.Way.COPY)

        def tokenless(id: ir.Operand, repeat: ir.Operand) -> list[ir.Op]:
            further = push._replace(id=id, repeat=repeat, token=0)
            if push.channel.control not in self._tracked:
                return [further]
            ids = push.id, *push.rest
            return [further, ir.TrackInFlight(push.channel, ir.QueueEvent.PUSH, 0, ids, loc)]

        def enter(is_wanted: bool) -> list[ir.Op]:
            if rounds.entry is None or not is_wanted:
                return []
            before, inside, enters = list[ir.Op](), list[ir.Op](), ir.Value("", 1)
            before.append(ir.Arith(enters, "ne", (rounds.entry, 0), 64, loc))
            after = _compute(inside, "", "addi", self._spares[rounds.split], rounds.entry, loc)
            id = _compute(inside, "entry_bd", "subi", after, 1, loc)
            inside += tokenless(id, 0)
            return [*before, ir.If(enters, ir.Block(tuple(inside)), ir.Block(()), (), loc)]

        def lead() -> ir.Block:
            assert rounds.leading_repeat
            whole = tokenless(push.id, rounds.leading_repeat)
            return ir.Block((*enter(not enters_once), *whole))

        ops += enter(enters_once)
        if rounds.leading and rounds.most_leading > _FEW_PUSHES:
            counter = ir.Value("push", 64)
            ops.append(ir.For(counter, 0, rounds.leading, 1, False, (), (), lead(), (), loc))
        elif rounds.leading:
            for k in range(rounds.most_leading):
                ops.append(ir.Arith(goes := ir.Value("", 1), "sgt", (rounds.leading, k), 64, loc))
                ops.append(ir.If(goes, lead(), ir.Block(()), (), loc))
        return [*ops, *enter(not enters_once), push._replace(repeat=rounds.last_repeat)]


def _compute(
    ops: list[ir.Op], name: str, operator: str, a: ir.Operand, b: ir.Operand, loc: Loc
) -> ir.Value:
    ops.append(ir.Arith(result := ir.Value(name, 64), operator, (a, b), 64, loc))
    return result
