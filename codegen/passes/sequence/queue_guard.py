"""The queue guard: a push onto a full queue is lost, so wait for room where one could be."""

from __future__ import annotations

from codegen.analysis import queue_depth
from codegen.analysis.events import Event, queue_events
from codegen.diag import Code, Report
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.sequence import QueueEvent


def guard_queues(sequence: ir.Sequence, report: Report, enabled: bool) -> ir.Sequence:
    """Needs a sequence without tasks. Adds only `WaitQueueNotFull` and `UpdateQueue`."""
    waits: dict[int, list[ir.Op]] = {}
    recorded: set[int] = set()
    for channel, pushes, certain in queue_depth.overflows(sequence):
        first = pushes[0]
        if channel.is_trace:
            report.warn(
                Code.QUEUE_OVERFLOW,
                first.loc,
                f"the queue of {channel} may be full here, and the trace would then be cut short",
                "use fewer, longer tasks; a wait for room would hang if the trace ends first",
            )
            continue
        if not enabled:
            report.warn(
                Code.QUEUE_OVERFLOW,
                first.loc,
                f"the queue of {channel} holds {channel.depth} tasks and "
                "may be full here; the push would be lost, and the run would hang",
                "wait for a token first, or leave the queue guard on",
            )
            continue
        if not certain:
            recorded.add(channel.control)
        for op in pushes:
            waits.setdefault(id(op), []).append(ir.WaitQueueNotFull(channel, certain, op.loc))
    if not waits:
        return sequence
    if not ir.is_straight(sequence):
        _move_before_memcpys(sequence.body, waits)

    def change(op: ir.Op) -> list[ir.Op] | None:
        events = queue_events(op, sequence.design) if recorded else ()
        after = [new for e in events if e.channel.control in recorded for new in _update(op, e)]
        return [*waits.get(id(op), ()), op, *after] if after or id(op) in waits else None

    return sequence.with_ops(traverse.rewrite(sequence.body, change).ops)


def _move_before_memcpys(block: ir.Block, waits: dict[int, list[ir.Op]]) -> None:
    """With control flow, mlir-aie polls before a memcpy writes its descriptor, not after."""
    memcpy = None
    for op in block.ops:
        for inner in traverse.blocks(op):
            _move_before_memcpys(inner, waits)
        if type(op) is ir.Rounds and (op.leading or op.entry):  # Further pushes come first.
            memcpy = None
        if type(op) is ir.PlacedBd and op.is_memcpy:
            memcpy = op
        elif type(op) is ir.Push and memcpy:
            waits[id(memcpy)], memcpy = waits.pop(id(op), []), None


def _update(op: ir.Op, event: Event) -> list[ir.Op]:
    ops: list[ir.Op] = []
    token = token_of(op, event, ops)
    return [*ops, ir.UpdateQueue(event.channel, event.kind, token, op.loc)]


def token_of(op: ir.Op, event: Event, ops: list[ir.Op]) -> ir.Operand:
    """Gives 0 or 1. For a computed raw write, it adds the op that extracts the bit to `ops`."""
    if event.kind is not QueueEvent.PUSH or type(event.token) is int or type(op) is ir.Push:
        return event.token
    token, bit = ir.Value("token", 1), event.channel.tile.kind.queue_fields["token"].shift
    ops.append(ir.Arith(token, "shrui", (event.token, bit), 32, op.loc))
    return token
