"""DMA tasks, chains and `dma_memcpy_nd`. The limits of their values are checked in lowering."""

from __future__ import annotations

from collections.abc import Callable
from math import prod

from codegen.devices import tiles as hw
from codegen.devices.tiles import Direction
from codegen.diag import Code, error_at
from codegen.frontend.mlir import ops, values
from codegen.frontend.mlir.parameters import ParameterWord
from codegen.frontend.mlir.record import (
    DIRECTIONS,
    Op,
    keys,
    lock_action,
    only_region,
    read_packet,
    read_pads,
    require_blocking,
    spell_out_dimensions,
)
from codegen.frontend.mlir.scope import Global, Memory, Reader, Scalar, Scope
from codegen.frontend.mlir.syntax import TRANSFER_ATTRIBUTES, Readers
from codegen.frontend.mlir.writebd import PADS, check_axcache
from codegen.ir import sequence as ir
from codegen.ir.design import Channel, HostBuffer, Tile
from codegen.ir.expr import WORD_MAX
from codegen.support import limits

CHANNEL = "%tile , 'direction , #channel"
_REPEAT = "{ repeat %repeat : types }"
_CHAIN_CALL = "@symbol ( *args ) : ( types )"
_TASK = "repeat repeat_count issue_token bd_id_val packet alloc"
_PLAIN_BD_KEYS = keys("buffer offset len sizes strides")

_Operands = tuple[ir.Operand, ...]

READERS = Readers[Reader]()


def channel_of(scope: Scope, op: Op, tile: Tile | None = None) -> Channel:
    """The op names its tile by an operand, unless `tile` is given."""
    tile = tile or scope.device.tile(op, op.need("tile"))
    direction = Direction(op.choice("direction", DIRECTIONS))
    return tile.checked_channel(direction, op.get("channel", int), op.loc)


def _repeat(scope: Scope, op: Op) -> ir.Operand | None:
    if "repeat" in op.fields:
        return scope.count(op, op.fields["repeat"])
    return op.optional("repeat_count")


@READERS.of(
    "aiex.dma_configure_task",
    f"( {CHANNEL} {{ , ~packet }} ) {_REPEAT} {{ bd_id %bd_id_val : types }} region attrs",
    attributes=_TASK,
)
@READERS.of("aiex.dma_configure_task_for", f"@alloc {_REPEAT} region attrs", attributes=_TASK)
def _configure(scope: Scope, op: Op) -> None:
    _task(scope, op, lambda channel, packet: _chain(scope, op, only_region(op), channel, packet))


@READERS.of("aiex.dma_start_bd_chain", f"{_CHAIN_CALL} on ( {CHANNEL} ) attrs", attributes=_TASK)
@READERS.of("aiex.dma_start_bd_chain_for", f"{_CHAIN_CALL} for @alloc attrs", attributes=_TASK)
def _start_chain(scope: Scope, op: Op) -> None:
    chain = scope.device.symbol(op, op.get("symbol", str), ("aie.bd_chain",), "bd_chain")
    given = call_arguments(scope, op, chain)

    def bds(channel: Channel, packet: ir.Packet | None) -> list[ir.Bd]:
        with scope.alone():
            for (name, _), binding in zip(chain.fields["$args"], given, strict=True):
                scope.bind(chain, name, binding)
            return _chain(scope, op, only_region(chain), channel, packet)

    scope.ops.append(ir.Start(_task(scope, op, bds), None, False, op.loc))


def call_arguments(scope: Scope, op: Op, callee: Op) -> list[Scalar | Memory]:
    names, wanted = op.get("args", list), callee.need("$args")
    if len(names) != len(wanted):
        message = f"{len(names)} arguments are given, but {len(wanted)} are needed"
        raise op.error(Code.BAD_CALL, message, declared=callee.loc)
    given = []
    for name, (_, kind) in zip(names, wanted, strict=True):
        binding = scope.lookup(op, name)
        if isinstance(binding, Global) or binding.type != kind:
            message = f"%{name} does not have the type of its parameter, {kind}"
            raise op.error(Code.BAD_CALL, message, declared=callee.loc)
        given.append(binding)
    return given


def _task(
    scope: Scope, op: Op, read_bds: Callable[[Channel, ir.Packet | None], list[ir.Bd]]
) -> ir.Value:
    if op.name.endswith("_for"):
        channel, packet = scope.device.named_channel(op, op.get("alloc", str))
    else:
        channel, packet = channel_of(scope, op), None
    bds = read_bds(channel, read_packet(op, "packet") or packet)
    if "bd_id_val" in op.fields:
        if len(bds) > 1 or bds[0].id is not None:
            message = "a task's bd_id needs one descriptor without an id"
            raise op.error(Code.BAD_CHAIN, message, "give each aie.dma_bd its own bd_id_val")
        bds[0] = bds[0]._replace(id=scope.field(op, "bd_id_val"), computed_id=True)
    scope.declarations.require_static_ids(op.loc, channel.tile, any(bd.id is None for bd in bds))
    task = ir.Value(op.results[0] if op.results else "task", 64)
    task.is_task = True
    token, repeat = op.get("issue_token", bool, False), _repeat(scope, op) or 0
    scope.ops.append(ir.Configure(task, channel, tuple(bds), token, repeat, op.loc))
    scope.define(op, Scalar(task, "index"))
    return task


def _chain(
    scope: Scope, task: Op, region: int, channel: Channel, packet: ir.Packet | None
) -> list[ir.Bd]:
    """Reads one descriptor for each block of the region."""
    bds: list[ir.Bd] = []
    ends: list[Op] = []
    labels: dict[str, int] = {}
    bd: ir.Bd | None = None
    locks: list[Op] = []
    is_open = True
    with scope.nested():
        for op in ops.ops_in(scope.device.scanner, region):
            name = op.name
            scope.check_attributes(op)
            if name == ops.LABEL:
                if (is_open and (bds or bd or labels)) or op.fields["label"] in labels:
                    message = "this label is used twice, or the block before it does not end"
                    raise op.error(Code.BAD_CHAIN, message, "end it with aie.next_bd or aie.end")
                labels[op.fields["label"]], is_open = len(bds), True
            elif not is_open:
                raise op.error(Code.BAD_CHAIN, f"a label must follow {ends[-1].name}")
            elif name == "aie.dma_bd":
                if bd:
                    help = "end the block with aie.next_bd, and start another"
                    raise op.error(Code.BAD_CHAIN, "a block holds just one aie.dma_bd", help)
                bd = _bd(scope, op, channel, packet)
            elif name in ("aie.end", "aie.next_bd"):
                if bd is None:
                    raise op.error(Code.BAD_CHAIN, "the block that ends here has no aie.dma_bd")
                bds.append(bd._replace(locking=_locking(scope, locks)) if locks else bd)
                ends.append(op)
                bd, locks, is_open = None, [], False
                if len(bds) > hw.MEM.bd_count * 4:
                    message = f"the task has more than {len(bds) - 1} descriptors"
                    raise task.error(Code.CHAIN_TOO_LONG, message)
            elif name == "aie.use_lock":
                locks.append(op)
            elif name in values.READERS:
                values.READERS[name](scope, op)
            else:
                raise op.error(Code.UNSUPPORTED_OP, f"{name} is not supported inside a task")
    if is_open:
        help = "end each block with aie.next_bd or aie.end"
        raise task.error(Code.BAD_CHAIN, "the task is empty, or its last block does not end", help)
    return bds if len(bds) == 1 and ends[0].name == "aie.end" else _link(bds, ends, labels)


def _link(bds: list[ir.Bd], ends: list[Op], labels: dict[str, int]) -> list[ir.Bd]:
    for position, end in enumerate(ends):
        if end.name == "aie.next_bd":
            label = end.get("dest", str)
            if label not in labels:
                raise end.error(Code.UNDEFINED_NAME, f"the task has no block ^{label}")
            if bds[position].next_id is not None:
                raise end.error(Code.BAD_CHAIN, "the descriptor already links on by next_bd_id")
            bds[position] = bds[position]._replace(successor=labels[label])
    linked = {0, *(bd.successor for bd in bds)}
    for position, bd in enumerate(bds):
        if position not in linked:
            raise error_at(Code.BAD_CHAIN, bd.loc, "no aie.next_bd leads to this descriptor")
    return bds


def _locking(scope: Scope, uses: list[Op]) -> ir.Locking:
    def releases(op: Op) -> bool:
        return lock_action(op) == "Release"

    if sorted(map(releases, uses)) != [False, True]:
        message = "a descriptor takes either no locks, or one acquire and one release"
        raise uses[-1].error(Code.BAD_LOCK, message)
    acquire, release = sorted(uses, key=releases)
    lock = scope.device.lock(acquire, acquire.need("lock")).lock(acquire.loc)
    is_enabled = acquire.get("acq_en", bool, True)
    if is_enabled:
        require_blocking(acquire)
    return ir.Locking(
        lock if is_enabled else None,
        scope.operand(acquire, acquire.fields.get("value", 1)),
        lock_action(acquire) == "AcquireGreaterEqual",
        scope.device.lock(release, release.need("lock")).lock(release.loc),
        scope.operand(release, release.fields.get("value", 1)),
    )


def _pattern(scope: Scope, op: Op) -> tuple[_Operands, _Operands]:
    """Reads sizes and strides, innermost first."""
    spell_out_dimensions(op)
    sizes, strides = scope.counts(op, "sizes"), scope.counts(op, "strides")
    if len(sizes) != len(strides):
        raise op.error(Code.SYNTAX, f"there are {len(sizes)} sizes, but {len(strides)} strides")
    if len(sizes) > limits.NESTING:
        message = f"there are {len(sizes)} dimensions; the limit is {limits.NESTING}"
        raise op.error(Code.SIZE_RANGE, message)
    return sizes[::-1], strides[::-1]


def _bd(scope: Scope, op: Op, channel: Channel, packet: ir.Packet | None) -> ir.Bd:
    fields = op.fields
    memory = scope.memory(op, "buffer")
    sizes, strides = _pattern(scope, op)
    rank = len(sizes)
    if 0 < rank < ir.DIMENSIONS:
        sizes += (1,) * (ir.DIMENSIONS - rank)
        strides += (0,) * (ir.DIMENSIONS - rank)
    offset = scope.count(op, fields.get("offset", 0))
    length: ir.Operand | None
    if "len" in fields:
        length = scope.count(op, fields["len"])
    else:
        length = _default_length(op, memory, channel, rank, sizes, strides)
    bd = ir.Bd(memory.view, ((offset, 1),), length, sizes, strides, op.loc, packet=packet)
    if _PLAIN_BD_KEYS.issuperset(fields):
        return bd

    pads = read_pads(op, rank)
    if pads and rank > ir.DIMENSIONS:
        raise op.error(Code.BAD_PADDING, "a padded descriptor has at most four dimensions")
    if op.get("pad_value", int, 0):
        raise op.error(Code.BAD_PADDING, "a task pads with its channel's value, not its own")
    computed = "bd_id_val" in fields
    pinned = op.optional("bd_id")
    if computed and pinned is not None:
        raise op.error(Code.BAD_ATTRIBUTE, "give 'bd_id' or 'bd_id_val', not both")
    check_axcache(scope, op, channel.tile)
    bd = _with_options(scope, op, bd)
    if "iteration" in fields:
        bd = _iterated(op, bd, rank)
    return bd._replace(
        id=scope.field(op, "bd_id_val") if computed else pinned,
        computed_id=computed,
        next_id=op.optional("next_bd_id"),
        pads=pads,
    )


def _iterated(op: Op, bd: ir.Bd, rank: int) -> ir.Bd:
    """The `iteration` attribute is another way to write dimension 3."""
    iteration = op.part(op.fields["iteration"], "size", "stride", "current")
    if rank >= ir.DIMENSIONS:
        message = "'iteration' is the fourth dimension, so there can be at most three sizes"
        raise op.error(Code.SIZE_RANGE, message)
    iteration.integer("current", 0, 0)
    sizes, strides = bd.sizes[:3], bd.strides[:3]
    if not sizes:
        assert bd.length is not None
        row = bd.growth.unit if bd.growth and bd.length == 0 else bd.length
        sizes, strides = (row, 1, 1), (1, 0, 0)
    size, stride = iteration.get("size", int), iteration.get("stride", int)
    return bd._replace(sizes=(*sizes, size), strides=(*strides, stride))


def _default_length(
    op: Op, memory: Memory, channel: Channel, rank: int, sizes: _Operands, strides: _Operands
) -> int | None:
    """The default is the whole buffer, or on a shim all of a contiguous pattern, as in mlir-aie."""
    if op.fields.get("pad_dimensions"):
        return None
    if rank > 1 and channel.tile.kind.is_shim:
        known = [size for size in sizes if type(size) is int]
        if len(known) == ir.DIMENSIONS and ir.is_contiguous(sizes, strides):
            return prod(known)
    if memory.type.elements is None:
        message = f"the descriptor needs a len, since {memory.type} has no fixed size"
        raise op.error(Code.LENGTH_RANGE, message)
    if any(type(item) is ir.Value for item in (*sizes, *strides)):
        raise op.error(Code.LENGTH_RANGE, "a descriptor with computed dimensions needs a len")
    return memory.type.elements


def _growing(op: Op, bd: ir.Bd, entry: ParameterWord) -> ir.Bd:
    """What a parameter adds continues dimension 2, so the outermost dimension must stand there."""
    unit = op.integer("length_unit", 1, WORD_MAX, code=Code.LENGTH_RANGE)
    bd = bd._replace(growth=ir.Growth(entry.word, unit, entry.is_shifted))
    if not bd.sizes:
        return bd
    inner = (*bd.sizes[:3], *bd.strides[:3])
    constants = [item for item in inner if type(item) is int]
    if len(bd.sizes) > ir.DIMENSIONS or len(constants) < len(inner):
        message = "a length parameter needs at most four dimensions, the inner three constant"
        raise op.error(Code.SIZE_RANGE, message)
    row, rows, planes, step, row_stride, plane_stride = constants
    if planes > 1:
        return bd
    is_plain_row = step == 1 and row_stride in (0, row)
    if plane_stride not in (0, rows * (row_stride or row)) or (rows == 1 and not is_plain_row):
        message = "the sizes do not say where the elements that the length parameter adds lie"
        help = "give the dimension that they continue a size of at least 2"
        raise op.error(Code.SIZE_RANGE, message, help)
    sizes, strides = (row, 1, rows, bd.sizes[3]), (step, 0, row_stride, bd.strides[3])
    return bd._replace(sizes=sizes, strides=strides)


def _with_options(scope: Scope, op: Op, bd: ir.Bd) -> ir.Bd:
    offset, length = (scope.device.parameters.entry(op, role) for role in ("offset", "length"))
    if length:
        bd = _growing(op, bd, length)
    elif "length_unit" in op.fields:
        raise op.error(Code.BAD_ATTRIBUTE, "'length_unit' needs a 'length_parameter'")
    return bd._replace(
        packet=read_packet(op, "packet") or bd.packet,
        burst_bytes=op.get("burst_length", int, 0),
        axcache=op.integer("axcache", 0, hw.SHIM.bd_fields["axcache"].max, hw.DEFAULT_AXCACHE),
        scratchpad_index=offset.word if offset else None,
    )


@READERS.of(
    "aiex.npu.dma_memcpy_nd",
    "( { #$x , #$y , } %memref =offsets =sizes =strides { , packet = ~packet } ) attrs : &$type",
    attributes=f"{TRANSFER_ATTRIBUTES} id metadata issue_token x y {' '.join(PADS)}",
)
def _memcpy(scope: Scope, op: Op) -> None:
    channel, packet = scope.device.named_channel(op, op.get("metadata", str))
    memory = scope.memory(op, "memref")
    if type(memory.view.buffer) is not HostBuffer:
        raise op.error(Code.BAD_BUFFER, "dma_memcpy_nd moves an argument of the sequence")
    if memory.view.element_bits > 32 or (memory.type.size_bytes or 4) < 4:
        rule = "elements of at most 32 bits and a word in all"
        raise op.error(Code.BAD_BUFFER, f"dma_memcpy_nd needs {rule}: {memory.type}")
    if len(op.get("strides", list)) == ir.DIMENSIONS - 1:  # The oldest spelling has three.
        op.fields["strides"] = [*op.fields["strides"], 1]
    (sizes, strides), offsets = _pattern(scope, op), scope.counts(op, "offsets")[::-1]
    if not len(offsets) == len(sizes) == ir.DIMENSIONS:
        raise op.error(Code.SYNTAX, "dma_memcpy_nd takes four offsets, sizes and strides")
    if any(op.get(key, int, 0) for key in PADS):
        raise op.error(Code.BAD_PADDING, "a shim cannot pad; only a memtile's MM2S channels do")
    scope.declarations.require_static_ids(op.loc, channel.tile, is_choosing=False)
    terms = tuple(term for term in zip(offsets, strides, strict=True) if term[0] != 0)
    bd = ir.Bd(memory.view, terms, None, sizes, strides, op.loc, op.get("id", int), packet=packet)
    token = op.get("issue_token", bool, False) or channel.direction is Direction.S2MM
    scope.ops.append(ir.Memcpy(channel, _with_options(scope, op, bd), token, op.loc))


@READERS.of(
    "aiex.dma_start_task",
    f"( %task ) {_REPEAT} attrs",
    attributes="repeat_count no_token repeat_parameter repeat_state_table_idx",
)
def _start(scope: Scope, op: Op) -> None:
    task, no_token = scope.field(op, "task"), op.get("no_token", bool, False)
    repeat, entry = _repeat(scope, op), scope.device.parameters.entry(op, "repeat")
    if entry and repeat is not None:
        raise op.error(Code.BAD_ATTRIBUTE, "give a repeat parameter or a count, not both")
    scope.ops.append(ir.Start(task, repeat, no_token, op.loc, entry.word if entry else None))


@READERS.of("aiex.dma_await_task", "( %task ) attrs")
def _await(scope: Scope, op: Op) -> None:
    scope.ops.append(ir.Await(scope.field(op, "task"), op.loc))


@READERS.of("aiex.dma_free_task", "( %task ) attrs")
def _free(scope: Scope, op: Op) -> None:
    scope.ops.append(ir.Free(scope.field(op, "task"), op.loc))


@READERS.of("aiex.npu.dma_wait", "attrs", attributes="symbol")
def _dma_wait(scope: Scope, op: Op) -> None:
    scope.ops.append(ir.Wait(scope.device.named_channel(op, op.get("symbol", str)).channel, op.loc))
