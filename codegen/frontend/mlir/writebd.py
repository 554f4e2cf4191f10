"""`aiex.npu.writebd`: raw field values, with no scaling and no bias."""

from __future__ import annotations

from codegen.devices import tiles as hw
from codegen.diag import Code
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scope import Scope
from codegen.ir.design import Tile

PADS = [f"d{d}_zero_{side}" for d in range(3) for side in ("before", "after")]
_OPTIONAL = (*PADS, "d2_size")  # Older releases lack these.

# Each attribute fills this field of the descriptor.
_FIELDS = {
    "buffer_length": "length",
    "buffer_offset": "address",
    "enable_packet": "packet",
    "out_of_order_id": "out_of_order_id",
    "packet_id": "packet_id",
    "packet_type": "packet_type",
    **{f"d{d}_size": f"d{d}_wrap" for d in range(3)},
    **{f"d{d}_stride": f"d{d}_step" for d in range(3)},
    "iteration_current": "iteration_current",
    "iteration_size": "iteration_wrap",
    "iteration_stride": "iteration_step",
    "next_bd": "next_bd",
    "use_next_bd": "use_next_bd",
    "valid_bd": "valid",
    "lock_rel_val": "lock_release_value",
    "lock_rel_id": "lock_release_id",
    "lock_acq_enable": "lock_acquire",
    "lock_acq_val": "lock_acquire_value",
    "lock_acq_id": "lock_acquire_id",
    **{name: name for name in PADS},
}
_LEFTOVERS = "ddr_id column_num"  # No release since has written these to the descriptor.
ATTRIBUTES = f"column row bd_id burst_length axcache {_LEFTOVERS} {' '.join(_FIELDS)}"


def read_words(scope: Scope, op: Op, tile: Tile) -> tuple[int, ...]:
    kind = tile.kind
    given = {key: op.get(key, int, 0) if key in _OPTIONAL else op.get(key, int) for key in _FIELDS}
    if given["d2_size"] and not kind.is_shim:
        given["d2_size"] = 0
        message = "d2_size is not written to the descriptor, as in mlir-aie"
        scope.report.warn(Code.IGNORED_VALUE, op.loc, message)
    if kind.is_core:
        given["buffer_offset"], odd = divmod(given["buffer_offset"], 4)
        if odd:
            message = f"buffer_offset is {op.fields['buffer_offset']}; it must be a multiple of 4"
            raise op.error(Code.MISALIGNED, message, "a core tile's DMA addresses whole words")

    values = {}
    for key, value in given.items():
        field = kind.bd_fields.get(_FIELDS[key])
        if field is None:
            if value:
                code = Code.BAD_PADDING if key in PADS else Code.FIELD_RANGE
                raise op.error(code, f"{key} must be 0: a {kind.name} has no such field")
            continue
        # A lock value is a 7-bit pattern, and an i32 attribute prints its top bit as a sign.
        is_pattern = key.endswith("_val") or field.width == 32
        least = -(1 << field.width - 1) if is_pattern else 0
        if not least <= value <= field.max:
            message = f"{key} is {value}; on a {kind.name} it must be in {least}..{field.max}"
            raise op.error(Code.FIELD_RANGE, message)
        values[_FIELDS[key]] = value & field.max

    burst = tile.burst_code(op.get("burst_length", int, 0), op.loc)
    if kind.is_shim:
        values["burst"] = burst
        most = kind.bd_fields["axcache"].max
        values["axcache"] = op.integer("axcache", 0, most, hw.DEFAULT_AXCACHE)
    check_axcache(scope, op, tile)
    return tile.bd_words(values)


def check_axcache(scope: Scope, op: Op, tile: Tile) -> None:
    if not tile.kind.is_shim and op.get("axcache", int, hw.DEFAULT_AXCACHE) != hw.DEFAULT_AXCACHE:
        scope.ignore(op, "axcache", f"a {tile.kind.name} has no such field")
