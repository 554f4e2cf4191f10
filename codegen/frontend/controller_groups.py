"""What both front ends do for a sequence that several controllers run."""

from __future__ import annotations

from collections.abc import Callable

from codegen.devices import Device
from codegen.diag import Code, Loc, error_at
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import ControllerGroup, Tile

KEYS = ("controllers", "columns_per_controller")


def group_of(
    device: Device, loc: Loc, controllers: int | None = None, columns: int | None = None
) -> ControllerGroup:
    """Without `columns`, the controllers share the array evenly."""
    count = 1 if controllers is None else controllers
    if count == 1 and columns is None:
        return ControllerGroup()
    width = device.columns // max(count, 1) if columns is None else columns
    if count < 1 or width < 1 or count * width > device.columns:
        each = "" if columns is None else f" of {columns} columns"
        message = f"the {device.columns} columns of {device.name} cannot hold {count} stamps{each}"
        raise error_at(Code.BAD_TILE, loc, message, "each controller needs at least one column")
    return ControllerGroup(count, width)


def require_replica_ids(
    group: ControllerGroup, body: ir.Block, require_ids: Callable[[Tile, bool], None]
) -> None:
    """The descriptors that static programs hold must be known in the other stamps too."""
    if group.controllers == 1:
        return
    blocks, callees = [body], set[ir.Sequence]()
    tiles: dict[tuple[Tile, bool], None] = {}
    for block in blocks:
        for op in traverse.walk(block):
            match op:
                case ir.Call() if op.callee not in callees:
                    callees.add(op.callee)
                    blocks.append(op.callee.body)
                case ir.Configure():
                    tiles[op.channel.tile, any(bd.id is None for bd in op.bds)] = None
                case ir.Memcpy() | ir.Push():
                    tiles[op.channel.tile, False] = None
                case ir.PoolPop():
                    tiles[op.tile, True] = None
    for tile, is_choosing in tiles:
        for replica in group.replicas(tile) if tile.column < group.columns else ():
            require_ids(replica, is_choosing)
