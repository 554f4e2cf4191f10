"""Pushes, waits, and ops that name registers directly."""

from __future__ import annotations

from codegen.devices import OFFSET_MASK, ROW_SHIFT, split_address, txn
from codegen.devices.tiles import MAX_REPEAT, Direction
from codegen.diag import Code, counted
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.design import HostBuffer, Tile
from codegen.ir.expr import WORD_MAX, Int
from codegen.passes.lower.context import FURTHEST, LOOSE_TYPES_HELP, Context

_BYTE = 255


def word(ctx: Context, operand: ir.Operand, what: str) -> Int:
    """A 32-bit pattern, which may be written as a signed or as an unsigned number."""
    value = ctx.within(ctx.get(operand), -(1 << 31), WORD_MAX, Code.FIELD_RANGE, what)
    return x.unsigned(value, 32)


def address(ctx: Context, place: ir.Place, operand: ir.Operand, words: int = 1) -> Int:
    if place is None:
        return _in_one_tile(ctx, word(ctx, operand, "the address"), words)
    if isinstance(place, Tile):
        given = word(ctx, operand, "the address")
        named = given >> ROW_SHIFT
        agrees = x.any_of(x.equal(named, 0), x.equal(named, place.address >> ROW_SHIFT))
        if isinstance(given, int) and not agrees:  # mlir-aie defines the op so, and tests it.
            message = f"only the low 20 bits of {given:#x} count, since the op names {place}"
            ctx.warn(Code.ODD_ADDRESS, message)
        else:
            ctx.require(agrees, given, Code.FIELD_RANGE, "the address", f"be one of {place}")
        return place.address | _in_one_tile(ctx, given, words) & OFFSET_MASK

    what, index = f"the word index into {place.name}", ctx.get(operand)
    varies = type(operand) is ir.Value and operand.varies
    if place.size_bytes is not None and (varies or not ctx.loose_types):
        last = place.size_bytes // 4 - words
        index = ctx.within(index, 0, last, Code.OUT_OF_BOUNDS, what, LOOSE_TYPES_HELP)
    index = ctx.within(
        index, 0, (OFFSET_MASK + 1 - place.address) // 4 - words, Code.OFFSET_RANGE, what
    )
    return place.tile.address + place.address + index * 4


def _in_one_tile(ctx: Context, first: Int, words: int) -> Int:
    """A block that goes past its tile's last address would go on in the tile above."""
    if words > 1:
        what, most = f"the offset of {words} words in their tile", OFFSET_MASK + 1 - 4 * words
        ctx.within(first & OFFSET_MASK, 0, most, Code.OFFSET_RANGE, what)
    return first


def register(ctx: Context, op: ir.Register) -> None:
    value, mask = word(ctx, op.value, "the value"), word(ctx, op.mask, "the mask")
    at = address(ctx, op.place, op.address)
    ctx.body.append(c.Register(op.access, at, value, mask, op.loc, op.reclaims, op.behind))


def update(ctx: Context, op: ir.UpdateFromScratchpad) -> None:
    ctx.check_scratchpad_index(op.word)
    at = address(ctx, op.place, op.address)
    ctx.body.append(c.Update(op.word, op.function, op.argument, at, op.loc))


def block_write(ctx: Context, op: ir.BlockWrite) -> None:
    words = tuple(
        [w if type(w) is int and 0 <= w <= WORD_MAX else word(ctx, w, "a word") for w in op.words]
    )
    start = address(ctx, op.place, op.address, len(words))
    tile = op.place if isinstance(op.place, Tile) else None
    ctx.body.append(c.BlockWrite(start, words, tile, op.loc))


def raw_bd(ctx: Context, op: ir.RawBd) -> None:
    label = f"writebd on {op.tile}"
    ctx.body.append(c.WriteBd(op.tile, op.id, op.words, None, label, op.loc, is_raw=True))


def patch(ctx: Context, op: ir.Patch) -> None:
    offset = ctx.get(op.offset_bytes)
    if x.low(offset) < 0:  # An i32 holds offsets up to 4 GiB as a pattern.
        offset = word(ctx, op.offset_bytes, "the offset")
    offset = ctx.within(offset, 0, FURTHEST, Code.OFFSET_RANGE, "the offset")
    if op.view:
        buffer, shift = op.view.buffer, op.view.shift
        if not isinstance(buffer, HostBuffer):
            raise ctx.error(Code.BAD_BUFFER, f"{buffer.name} is not an argument of the sequence")
        op = op._replace(buffer=buffer.position)
        offset = offset + ctx.offset_sum(shift, "patch_view", "the view's byte offset")
        offset = ctx.within(offset, 0, FURTHEST, Code.OFFSET_RANGE, "the offset")
    if op.buffer >= (count := len(ctx.sequence.buffers)) and not _is_for_trace(ctx, op):
        message = (
            f"arg_idx is {op.buffer}, and @{ctx.sequence.name} has only {counted(count, 'buffer')}"
        )
        help = "buffers count from 0, without the scalars; the host must pass this one too"
        ctx.warn(Code.ODD_ADDRESS, message, help)
    ctx.host_buffers.touch_anywhere(op.buffer)
    host = c.HostAddress(op.buffer, offset)
    ctx.body.append(c.Patch(word(ctx, op.address, "the address"), host, op.loc))


def _is_for_trace(ctx: Context, op: ir.Patch) -> bool:
    """By custom a trace goes to a buffer that the host passes after those of the signature."""
    design = ctx.sequence.design
    if type(op.address) is not int or not design.device.holds(*split_address(op.address)[:2]):
        return False
    tile = design.locate(op.address)[0]
    return any(tile.channel(Direction.S2MM, k).is_trace for k in range(tile.kind.channels))


def push(ctx: Context, op: ir.Push[ir.Operand]) -> None:
    channel = op.channel
    id = ctx.bd_id(op.id, channel)
    repeat = ctx.within(ctx.get(op.repeat), 0, MAX_REPEAT, Code.REPEAT_RANGE, "the repeat count")
    token = ctx.get(op.token)
    if token != 0 and channel.tile.controller_id is not None:
        route = c.RouteToken(channel, channel.tile.controller_id, op.loc)
        ctx.body.append(route if token == 1 else c.Branch(token, (route,), (), (), op.loc))
    if op.repeat_word is not None:
        if channel.tile.kind.is_core:
            message = "a repeat count from a parameter needs a shim or a memtile"
            raise ctx.error(Code.BAD_TILE, message)
        ctx.check_scratchpad_index(op.repeat_word)
        help = "a count from a parameter is pushed by an update, which clears the low two bits"
        id = ctx.multiple(id, txn.UPDATE_MULTIPLE, Code.ID_RANGE, "the first descriptor's id", help)
    ctx.body.append(c.Push(channel, id, repeat, token, op.loc, op.repeat_word))


def wait(ctx: Context, op: ir.Wait) -> None:
    channel, tile = op.channel, op.channel.tile
    ctx.body.append(
        c.TakeTokens(tile.column, tile.row, int(channel.direction), channel.index, 1, 1, op.loc)
    )


def sync(ctx: Context, op: ir.TakeTokens[ir.Operand]) -> None:
    def field(operand: ir.Operand, what: str, most: int = _BYTE) -> Int:
        return ctx.within(ctx.get(operand), 0, most, Code.FIELD_RANGE, f"the sync's {what}")

    ctx.body.append(
        c.TakeTokens(
            field(op.column, "column"),
            field(op.row, "row"),
            field(op.direction, "direction", 1),
            field(op.channel, "channel"),
            field(op.columns, "column count"),
            field(op.rows, "row count"),
            op.loc,
        )
    )
