"""Reads the cascades of a device, as flows or as the sides that aiecc lowers those to."""

from __future__ import annotations

from codegen.diag import CodegenError
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.record import Op
from codegen.ir.declarations import CascadeDecl
from codegen.ir.deferred import Deferred, defer

# The generic form gives a side by its number.
_SIDES = {3: "South", 4: "West", 5: "North", 6: "East"}


def read_cascades(device: DeviceReader) -> list[Deferred[CascadeDecl]]:
    flows = [defer(_flow, device, op) for op in device.declared("aie.cascade_flow")]
    facing = defer(_facing_sides, device)
    return [*flows, facing] if isinstance(facing, CodegenError) else [*flows, *facing]


def _flow(device: DeviceReader, passed_over: Op) -> CascadeDecl:
    op = device.in_full(passed_over)
    source, destination = (device.owner(op, op.need(end)) for end in ("source", "dest"))
    return CascadeDecl(source, destination, op.loc)


def _facing_sides(device: DeviceReader) -> list[CascadeDecl]:
    """A cascade leads from one tile's output to the input of a neighbour that faces it."""
    inputs, outputs = {}, []
    for op in map(device.in_full, device.declared("aie.configure_cascade")):
        owner = device.owner(op, op.need("tile"))
        tile = owner.placed(op.loc)
        inputs[tile.column, tile.row, _side(op, "inputDir", ("North", "West"))] = owner
        if _side(op, "outputDir", ("South", "East")) == "South":
            outputs.append((op, owner, (tile.column, tile.row - 1, "North")))
        else:
            outputs.append((op, owner, (tile.column + 1, tile.row, "West")))
    return [CascadeDecl(owner, inputs[to], op.loc) for op, owner, to in outputs if to in inputs]


def _side(op: Op, key: str, sides: tuple[str, str]) -> str:
    if type(op.need(key)) is int:
        op.fields[key] = _SIDES.get(op.fields[key], "")
    return sides[op.choice(key, sides)]
