"""Chooses the descriptor of each task: at compile time, or from a pool when the C runs."""

from __future__ import annotations

from codegen.analysis.reserved_ids import ReservedIds
from codegen.diag import Code, Report
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.passes.sequence.allocate_dynamic import allocate_bds_dynamic
from codegen.passes.sequence.allocate_static import allocate_bds_static
from codegen.passes.sequence.reuse_policy import ReusePolicy
from codegen.passes.sequence.safe_reuse import hold_back_ids

_NEED_A_POOL = frozenset((ir.For, ir.If, ir.PoolPop, ir.PoolPush, ir.TryAwait))


def allocate_bds(sequence: ir.Sequence, report: Report, policy: ReusePolicy) -> ir.Sequence:
    """Needs a folded sequence whose patterns each fit a descriptor. Leaves no tasks."""
    failures, reserved = report.failures, ReservedIds(sequence)
    is_static = _NEED_A_POOL.isdisjoint(map(type, sequence.body.ops))
    allocate = allocate_bds_static if is_static else allocate_bds_dynamic
    placed = allocate(sequence, reserved, policy, report)
    if policy.is_safe and report.failures == failures and (reserved.computed or not is_static):
        placed = hold_back_ids(sequence, placed, reserved, policy.is_guarded, is_static)
    if reserved.pins or reserved.memcpys:
        _check_static_ids(placed, report, policy)
    return placed


def _check_static_ids(placed: ir.Sequence, report: Report, policy: ReusePolicy) -> None:
    """Reports each pin on a static program's descriptor. Only safe reuse refuses it."""
    for op in traverse.walk(placed.body):
        if type(op) is ir.PlacedBd and type(op.id) is int and op.id in op.channel.tile.static_ids:
            tile = op.channel.tile
            message = f"descriptor {op.id} of {tile} also belongs to a static DMA program"
            note = (tile.static_ids[op.id], "the program uses it here")
            tell = report.error if policy.is_safe else report.warn
            tell(Code.ID_IN_USE, op.loc, message, "choose another id", [note])
