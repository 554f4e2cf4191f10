"""Gives each tile that is in use the packet id of its tokens."""

from __future__ import annotations

from codegen.ir.declarations import Declarations


def assign_controller_ids(declarations: Declarations) -> None:
    """mlir-aie deletes a tile that nothing uses, and then gives the others the driver's ids."""
    for declared in declarations.tiles:
        tile = declared.tile
        if tile and declared.is_used:
            if declared.controller_id is not None:
                tile.controller_id = declared.controller_id
            elif tile.controller_id is None:
                tile.controller_id = declarations.design.device.controller_id(tile.row)
