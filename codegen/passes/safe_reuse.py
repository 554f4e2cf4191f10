"""`--safe-reuse` for run-time pools: a freed id is held back until its task is proven finished."""

from __future__ import annotations

from codegen.analysis.events import queue_events
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Channel, Pool
from codegen.passes.guard import token_of


def hold_back_ids(sequence: ir.Sequence) -> ir.Sequence:
    """Needs a sequence without tasks. Adds only `Track` and `Vacate`."""
    ops = list(traverse.walk(sequence.body))
    reused = {op.pool for op in ops if type(op) is ir.PoolPush}
    users: dict[Pool, dict[int, Channel]] = {}
    for op in ops:
        if type(op) is ir.Push and type(op.id) is ir.Value and op.channel.pool in reused:
            users.setdefault(op.channel.pool, {})[op.channel.control] = op.channel

    def change(op: ir.Op) -> list[ir.Op]:
        if type(op) is ir.PoolPop and op.pool in users:
            return [ir.Vacate(op.pool, tuple(users[op.pool].values()), op.loc), op]
        after: list[ir.Op] = []
        for event in queue_events(op, sequence.design):
            if event.channel.control in users.get(event.channel.pool, ()):
                ids = (op.id, *op.rest) if type(op) is ir.Push else ()
                token = token_of(op, event, after)
                after.append(ir.Track(event.channel, event.kind, token, ids, op.loc))
        return [op, *after]

    return sequence.with_ops(traverse.rewrite(sequence.body, change).ops) if users else sequence
