"""Ops that name registers, descriptors and firmware services directly."""

from __future__ import annotations

from codegen.devices import MAX_COLUMN, MAX_ROW, txn
from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag import Code
from codegen.frontend.mlir import writebd
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.record import Op
from codegen.frontend.mlir.scope import Global, Reader, Scalar, Scope
from codegen.frontend.mlir.syntax import Readers
from codegen.frontend.mlir.tasks import CHANNEL, channel_of
from codegen.ir import sequence as ir
from codegen.ir.deferred import left_open
from codegen.ir.design import Channel, LocalBuffer, Pool, Tile
from codegen.ir.expr import INT64_MAX, WORD_MAX
from codegen.ir.sequence import Access

_ACCESSES = {
    "aiex.npu.write32": Access.WRITE,
    "aiex.npu.maskwrite32": Access.MASKWRITE,
    "aiex.npu.maskpoll": Access.POLL,
}
_SYNC_OPERANDS = ("column", "row", "direction", "channel", "column_num", "row_num")
_PLACE = "address buffer column row"
_REGISTER = "{ ( %address , %value { , %mask } ) } attrs { : types }"
_PARTITION = "( #column , #row ) { partition [ #partition_begin , #partition_end ) }"

READERS = Readers[Reader]()


def _coordinates(scope: Scope, op: Op) -> Tile:
    """Gives a tile by column and row. mlir-aie lets raw ops reach beyond the device."""
    column = op.integer("column", 0, MAX_COLUMN, code=Code.BAD_TILE)
    row = op.integer("row", 0, MAX_ROW, code=Code.BAD_TILE)
    device = scope.device.device
    if not device.holds(column, row):
        scope.report.warn(Code.ODD_ADDRESS, op.loc, f"{device.name} has no tile ({column}, {row})")
    return scope.device.design.tile(column, row)


def _place(scope: Scope, op: Op) -> Tile | LocalBuffer | None:
    if "buffer" in op.fields:
        buffer = scope.device.named_buffer(op, op.get("buffer", str))
        column, row = buffer.tile.column, buffer.tile.row
        if (op.get("column", int, column), op.get("row", int, row)) != (column, row):
            message = f"the column or row is not that of {buffer.name}, which is on {buffer.tile}"
            raise op.error(Code.BAD_TILE, message, "give a buffer or a tile, not both")
        return buffer
    if ("column" in op.fields) != ("row" in op.fields):
        message = "a column needs a row, and a row a column"
        raise op.error(Code.BAD_TILE, message, "give both, or neither and the whole address")
    return _coordinates(scope, op) if "column" in op.fields else None


@READERS.of(" ".join(_ACCESSES), _REGISTER, attributes=_PLACE)
def _register(scope: Scope, op: Op) -> None:
    access = _ACCESSES[op.name]
    if access is Access.WRITE and "mask" in op.fields:
        raise op.error(Code.SYNTAX, "write32 takes no mask", "use aiex.npu.maskwrite32")
    address, value = scope.field(op, "address"), scope.field(op, "value")
    mask = WORD_MAX if access is Access.WRITE else scope.field(op, "mask")
    scope.ops.append(ir.Register(access, _place(scope, op), address, value, mask, op.loc))


@READERS.of(
    "aiex.npu.rtp_write",
    "( { @buffer } { #column , #row } , #index , %value ) attrs { : types }",
    "value?",
    attributes="buffer_sym_name",
)
def _rtp_write(scope: Scope, op: Op) -> None:
    if "buffer_sym_name" in op.fields:  # The older spelling gives the tile too.
        op.fields.setdefault("buffer", op.fields["buffer_sym_name"])
    op.need("buffer")
    buffer, index, value = _place(scope, op), op.get("index", int), scope.field(op, "value")
    scope.ops.append(ir.Register(Access.WRITE, buffer, index, value, WORD_MAX, op.loc))


# mlir-aie's tests leave a `value` on a blockwrite.
@READERS.of("aiex.npu.blockwrite", "( %data ) attrs : types", attributes=f"{_PLACE} value")
@READERS.of(
    "aiex.npu.blockwrite_values",
    "( %address : types ) values *values attrs : types attrs",
    attributes=_PLACE,
)
def _blockwrite(scope: Scope, op: Op) -> None:
    words: tuple[ir.Operand, ...]
    if op.name == "aiex.npu.blockwrite":
        data = scope.lookup(op, op.need("data"))
        if type(data) is not Global:
            raise op.error(Code.BAD_BUFFER, "the data must come from memref.get_global")
        words = scope.device.words(op, data.name)
    else:
        words = scope.operands(op, "values")
    if not words:
        raise op.error(Code.SYNTAX, f"{op.name} needs at least one word")
    scope.ops.append(ir.BlockWrite(_place(scope, op), scope.field(op, "address"), words, op.loc))


@READERS.of("aiex.npu.writebd", "attrs", attributes=writebd.ATTRIBUTES)
def _writebd(scope: Scope, op: Op) -> None:
    tile = _coordinates(scope, op)
    id = op.integer("bd_id", 0, tile.kind.bd_count - 1, code=Code.ID_RANGE)
    scope.ops.append(ir.RawBd(tile, id, writebd.read_words(scope, op, tile), op.loc))


@READERS.of("aiex.npu.writebd_shimtile", "attrs", attributes=writebd.ATTRIBUTES)
def _shim_writebd(scope: Scope, op: Op) -> None:
    """This older op also points the descriptor into the buffer `ddr_id`."""
    op.fields.setdefault("row", 0)
    op.integer("row", 0, 0, code=Code.BAD_TILE)
    op.integer("column_num", 1, 1, 1)
    _writebd(scope, op)
    address = _coordinates(scope, op).bd_address(op.get("bd_id", int)) + 4
    buffer, offset = op.integer("ddr_id", 0, WORD_MAX), op.get("buffer_offset", int)
    scope.ops.append(ir.Patch(address, buffer, offset, op.loc))


@READERS.of(
    "aiex.npu.shimtile_push_queue", "attrs", attributes="metadata issue_token repeat_count bd_id"
)
def _shim_push_queue(scope: Scope, op: Op) -> None:
    channel = scope.device.named_channel(op, op.get("metadata", str)).channel
    id, repeat = scope.field(op, "bd_id"), scope.field(op, "repeat_count")
    scope.ops.append(ir.Push(channel, id, repeat, int(op.get("issue_token", bool)), op.loc))


@READERS.of(
    "aiex.npu.push_queue",
    "( #column , #row , 'direction : #channel ) { bd_id %bd_id repeat %repeat_count }"
    " attrs { : types }",
    operands="repeat_count? bd_id?",
    attributes="issue_token repeat_state_table_idx",
)
def _push_queue(scope: Scope, op: Op) -> None:
    tile, token = _coordinates(scope, op), op.get("issue_token", bool)
    if token and tile.controller_id is None and (other := scope.declarations.might_land_on(tile)):
        raise left_open(f"whether {tile} is in use", other.loc).at(op.loc)
    channel = channel_of(scope, op, tile)
    id, repeat = scope.field(op, "bd_id"), scope.field(op, "repeat_count")
    entry = scope.device.parameters.entry(op, "repeat")
    word = entry.word if entry else None
    scope.ops.append(ir.Push(channel, id, repeat, int(token), op.loc, repeat_word=word))


@READERS.of(
    "aiex.npu.sync",
    "{ ( %column , %row , %direction , %channel , %column_num , %row_num ) } attrs { : types }",
)
def _sync(scope: Scope, op: Op) -> None:
    column, row, direction, channel, columns, rows = (scope.field(op, k) for k in _SYNC_OPERANDS)
    scope.ops.append(ir.TakeTokens(column, row, direction, channel, columns, rows, op.loc))


@READERS.of(
    "aiex.npu.address_patch",
    "{ ( %arg_plus : types ) } { buffer %buffer : types }"
    " { addr %addr_val : types } { buffer %buffer : types } attrs",
    operands="addr_val?",
    attributes="addr arg_idx",
)
def _address_patch(scope: Scope, op: Op) -> None:
    address = scope.field(op, "addr_val" if "addr_val" in op.fields else "addr")
    offset = scope.field(op, "arg_plus")
    if "buffer" not in op.fields:
        scope.ops.append(ir.Patch(address, op.integer("arg_idx", 0, WORD_MAX), offset, op.loc))
        return
    if "arg_idx" in op.fields:
        raise op.error(Code.BAD_ATTRIBUTE, "give a buffer or 'arg_idx', not both")
    op.fields.pop("$type", None)  # In the generic form, that is the type of another operand.
    scope.ops.append(ir.Patch(address, 0, offset, op.loc, scope.memory(op, "buffer").view))


@READERS.of("aiex.set_lock", "( %lock , %value ) attrs { : types }", "lock value?")
def _set_lock(scope: Scope, op: Op) -> None:
    _lock_value(scope, op, op.need("lock"), scope.field(op, "value"))


def _lock_value(scope: Scope, op: Op, name: object, value: ir.Operand) -> None:
    lock = scope.device.lock(op, name).lock(op.loc)
    what = f"the value of {lock.name}"
    scope.ops.append(ir.Require(value, 0, hw.MAX_LOCK_VALUE, Code.FIELD_RANGE, what, op.loc))
    scope.ops.append(ir.Register(Access.WRITE, None, lock.address, value, WORD_MAX, op.loc))


def _pulse(scope: Scope, op: Op, address: int, bit: int) -> None:
    scope.ops += [ir.Register(Access.MASKWRITE, None, address, v, bit, op.loc) for v in (bit, 0)]


def _reset(scope: Scope, op: Op, channel: Channel) -> None:
    if channel.tile.kind.is_shim:
        raise op.error(Code.BAD_CHANNEL, "a shim's channels have no reset bit")
    _pulse(scope, op, channel.control, hw.CONTROL_FIELDS["reset"].mask)


@READERS.of("aiex.dma_channel_reset", f"( {CHANNEL} ) attrs")
def _channel_reset(scope: Scope, op: Op) -> None:
    _reset(scope, op, channel_of(scope, op))


@READERS.of("aiex.core_reset", "( %tile ) attrs")
def _core_reset(scope: Scope, op: Op) -> None:
    tile = scope.device.tile(op, op.need("tile"))
    if not tile.kind.is_core:
        raise op.error(Code.BAD_TILE, f"{tile} is a {tile.kind.name}, which has no core")
    control = tile.address + scope.device.device.core_control
    _pulse(scope, op, control, hw.CORE_CONTROL_FIELDS["reset"].mask)


@READERS.of("aiex.dma_channel_reset_for", "( @objfifo ) attrs")
def _rearm(scope: Scope, op: Op) -> None:
    device, name = scope.device, op.get("objfifo", str)
    kinds = ("aie.objectfifo_rearm_binding", "aie.objectfifo")
    binding = device.symbol(op, name, kinds, "objectfifo or rearm binding")
    if not {"head_bd_ids", "repeat_counts"} <= binding.fields.keys():
        raise left_open(f"the locks and descriptors of @{name}", binding.loc).at(op.loc)
    tiles, locks = binding.get("tiles", list), binding.get("locks", list)
    directions, indices, heads, repeats, inits = map(
        binding.integers,
        ("channel_dirs", "channel_indices", "head_bd_ids", "repeat_counts", "lock_inits"),
    )
    lengths = {len(column) for column in (tiles, directions, indices, heads, repeats)}
    if len(lengths) > 1 or len(locks) != len(inits) or not set(directions) <= {0, 1}:
        raise binding.error(Code.BAD_ATTRIBUTE, "the lists do not describe its channels and locks")
    if not tiles and not locks:
        raise op.error(Code.BAD_CHANNEL, f"@{name} has nothing to re-arm")
    channels = [
        device.tile(op, tile).checked_channel(Direction(direction), index, binding.loc)
        for tile, direction, index in zip(tiles, directions, indices, strict=True)
    ]
    for channel in channels:
        _reset(scope, op, channel)
    for lock, value in zip(locks, inits, strict=True):
        _lock_value(scope, op, lock, value)
    for channel, head, repeat in zip(channels, heads, repeats, strict=True):
        scope.ops.append(ir.Push(channel, head, repeat, 0, op.loc))


def _pool(scope: Scope, op: Op) -> tuple[Tile, Pool]:
    tile = scope.device.tile_at(op, op.get("column", int), op.get("row", int))
    first = tile.kind.partitions[0]
    begin = op.get("partition_begin", int, first.start)
    ids = range(begin, op.get("partition_end", int, first.stop))
    if ids not in tile.kind.partitions:
        choices = " or ".join(f"[{part.start}, {part.stop})" for part in tile.kind.partitions)
        raise op.error(Code.BAD_PARTITION, f"the partition on a {tile.kind.name} must be {choices}")
    scope.declarations.require_static_ids(op.loc, tile, is_choosing=True)
    return tile, Pool(tile.column, tile.row, ids)


@READERS.of("aiex.dma_bd_pool_pop", f"{_PARTITION} attrs : types")
def _pool_pop(scope: Scope, op: Op) -> None:
    (tile, pool), id = _pool(scope, op), scope.new_value(op, "i32")
    scope.ops.append(ir.PoolPop(id, tile, pool, repr(id), op.loc))
    scope.define(op, Scalar(id, "i32"))


@READERS.of("aiex.dma_bd_pool_push", f"{_PARTITION} bd_id %bd_id attrs : types")
def _pool_push(scope: Scope, op: Op) -> None:
    tile, pool = _pool(scope, op)
    scope.ops.append(ir.PoolPush(tile, pool, scope.field(op, "bd_id"), op.loc))


@READERS.of("aiex.npu.assert_bd_field", "( %value ) attrs : types", attributes="max")
def _assert_field(scope: Scope, op: Op) -> None:
    value, most = scope.field(op, "value"), op.integer("max", 0, WORD_MAX)
    scope.ops.append(ir.Require(value, 0, most, Code.ASSERTION, "the asserted value", op.loc))


@READERS.of(
    "aiex.npu.assert_bd_divisible", "( %value ) attrs : types", attributes="divisor allow_unit"
)
def _assert_divisible(scope: Scope, op: Op) -> None:
    value, divisor = scope.field(op, "value"), op.integer("divisor", 1, WORD_MAX)
    if op.get("allow_unit", bool, False):
        is_unit, checked = ir.Value("is_unit", 1), ir.Value("unless_unit", 64)
        scope.ops.append(ir.Arith(is_unit, "eq", (value, 1), 64, op.loc))
        scope.ops.append(ir.Arith(checked, "select", (is_unit, 0, value), 64, op.loc))
        value = checked
    least, what = -INT64_MAX - 1, "the asserted value"
    scope.ops.append(ir.Require(value, least, INT64_MAX, Code.ASSERTION, what, op.loc, divisor))


def sibling(scope: Scope, op: Op, key: str) -> DeviceReader:
    name = op.get(key, str)
    if name not in scope.device.siblings:
        raise op.error(Code.UNDEFINED_NAME, f"the file has no device named @{name}")
    return scope.device.siblings[name]


@READERS.of("aiex.npu.load_pdi", "attrs", attributes="device_ref id size address expand_mode")
def _load_pdi(scope: Scope, op: Op) -> None:
    id = op.integer("id", 0, 0xFFFF, 0)
    if "device_ref" in op.fields:
        id = sibling(scope, op, "device_ref").position
    if op.fields.get("expand_mode", 0) not in (0, "none"):
        message = "expand_mode asks for register writes in place of the PDI, which only aiecc has"
        raise op.error(Code.BAD_ATTRIBUTE, message, "let aiecc expand it first, or remove the mode")
    size, address = op.integer("size", 0, WORD_MAX, 0), op.integer("address", 0, (1 << 64) - 1, 0)
    scope.ops.append(ir.LoadPdi(id, size, address, op.loc))


@READERS.of("aiex.npu.preempt", "attrs", attributes="level")
def _preempt(scope: Scope, op: Op) -> None:
    scope.ops.append(ir.Preempt(op.integer("level", 0, txn.MAX_PREEMPT_LEVEL), op.loc))


@READERS.of("aiex.npu.create_scratchpad", "attrs", attributes="size usage_type")
def _create_scratchpad(scope: Scope, op: Op) -> None:
    size = op.integer("size", 4, 4 * txn.SCRATCHPAD_WORDS)
    op.integer("usage_type", 0, 0, 0)
    if size % 4:
        raise op.error(Code.MISALIGNED, f"size is {size}; it must be a multiple of 4")
    scope.ops.append(ir.CreateScratchpad(size, op.loc))


@READERS.of("aiex.sync_scratchpad_parameters_from_host", "attrs")
def stage_parameters(scope: Scope, op: Op) -> None:
    if size := scope.device.parameters.size_bytes(op):
        scope.ops.append(ir.CreateScratchpad(size, op.loc))
    device, loc, adds = scope.device, op.loc, txn.SCRATCHPAD_FUNCTIONS.index("incr")
    cores = device.parameters.copies_within(device.region)
    for name, declared in (item for core in cores for item in core.buffers.items()):
        word, buffer = device.parameters.word(op, name), declared.local(loc)
        scope.ops.append(ir.Register(Access.WRITE, buffer, 0, 0, WORD_MAX, loc))
        scope.ops.append(ir.UpdateFromScratchpad(word, adds, 0, buffer, 0, loc))
    for lock in (core.lock.lock(loc) for core in cores if core.lock):
        scope.ops.append(ir.Register(Access.WRITE, None, lock.address, 1, WORD_MAX, loc))


@READERS.of(
    "aiex.npu.update_from_scratchpad",
    "{ < 'func > } attrs",
    attributes=f"{_PLACE} state_table_idx func_arg",
)
def _update_from_scratchpad(scope: Scope, op: Op) -> None:
    word = op.integer("state_table_idx", 0, txn.SCRATCHPAD_WORDS - 1)
    function = op.choice("func", txn.SCRATCHPAD_FUNCTIONS, txn.SCRATCHPAD_FUNCTIONS.index("incr"))
    argument = op.integer("func_arg", 0, WORD_MAX, 0)
    address, place = scope.field(op, "address"), _place(scope, op)
    scope.ops.append(ir.UpdateFromScratchpad(word, function, argument, place, address, op.loc))
