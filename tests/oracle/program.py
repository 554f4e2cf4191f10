"""Runtime sequences as plain data, and their MLIR text."""

from dataclasses import dataclass, field

from tests.oracle.hardware import CHANNELS, SHIM, TILES, Channel
from tests.oracle.integers import CASTS, signed, width

BUFFER_ADDRESS = 1024
"""Of the one buffer that each memtile and core tile has, in bytes."""

node = dataclass(eq=False)


@node
class Value:
    name: str
    type: str

    def __str__(self):
        return f"%{self.name}"


class Op:
    line = 0
    """Set when the program is printed."""


@node
class Block:
    ops: list = field(default_factory=list)
    yields: list = field(default_factory=list)


@node
class Constant(Op):
    result: Value
    pattern: int


@node
class Arith(Op):
    results: list
    name: str
    args: list


@node
class For(Op):
    results: list
    counter: Value
    bounds: list
    """Lower, upper and step."""
    unsigned: bool
    params: list
    inits: list
    body: Block


@node
class If(Op):
    results: list
    condition: Value
    then: Block
    otherwise: Block


@node
class Write32(Op):
    address: Value
    value: Value


@node
class Configure(Op):
    result: Value
    channel: Channel
    spans: list
    """An offset and a length for each descriptor, in words: numbers or values."""
    token: bool
    repeat: int | Value


@node
class Start(Op):
    task: Value
    repeat: int | None = None
    no_token: bool = False


@node
class Await(Op):
    task: Value


@node
class Free(Op):
    task: Value


@node
class Memcpy(Op):
    channel: Channel
    id: int
    offset: int
    length: int
    token: bool


@node
class RawPush(Op):
    channel: Channel
    id: Value
    repeat: Value
    token: bool


@node
class RawWait(Op):
    operands: list
    """Column, row, direction, index, and twice 1."""


@node
class RawPoll(Op):
    operands: list
    """Address, value and mask."""


def walk(block):
    for op in block.ops:
        yield op
        for inner in vars(op).values():
            if isinstance(inner, Block):
                yield from walk(inner)


def tile_name(tile):
    return f"%{tile.kind.name}"


def symbol(channel):
    return f"@{channel.direction}{channel.index}"


def buffer_bytes(tile):
    return tile.kind.memory_bytes - BUFFER_ADDRESS


def buffer(tile, bits=32):
    """The name and type of what a tile's transfers use."""
    if tile.kind is SHIM:
        return "%host", f"memref<?xi{bits}>"
    return f"{tile_name(tile)}_buffer", f"memref<{buffer_bytes(tile) * 8 // bits}xi{bits}>"


def opening(scalars, bits=32):
    """The lines of a design up to the body of its sequence, which two braces close."""
    lines = ["aie.device(npu2) {"]
    lines += [f"{tile_name(tile)} = aie.tile({tile.column}, {tile.row})" for tile in TILES]
    for tile in TILES[1:]:
        name, type = buffer(tile, bits)
        place = f"{{address = {BUFFER_ADDRESS} : i32}}"
        lines.append(f"{name} = aie.buffer({tile_name(tile)}) {place} : {type}")
    lines += [
        f"aie.shim_dma_allocation {symbol(channel)}(%shim, {channel.direction}, {channel.index})"
        for channel in CHANNELS
        if channel.tile.kind is SHIM
    ]
    arguments = [": ".join(buffer(TILES[0], bits)), *(f"{v}: {v.type}" for v in scalars)]
    return [*lines, f"aie.runtime_sequence({', '.join(arguments)}) {{"]


def configure_head(channel, repeat):
    head = (
        f"aiex.dma_configure_task({tile_name(channel.tile)}, {channel.direction}, {channel.index})"
    )
    return f"{head} repeat {repeat} : i32" if isinstance(repeat, Value) else head


def configure_attributes(token, repeat):
    count = "" if isinstance(repeat, Value) else f", repeat_count = {repeat} : i32"
    return f"{{issue_token = {str(token).lower()}{count}}}"


@node
class Program:
    scalars: list
    body: Block

    def text(self):
        lines = opening(self.scalars)
        _print_block(self.body, lines)
        return "\n".join([*lines, "}", "}", ""])


def listed(items):
    return ", ".join(map(str, items))


def _types(values):
    return listed(value.type for value in values)


def _print_block(block, lines):
    for op in block.ops:
        op.line = len(lines) + 1
        results = getattr(op, "results", [])
        names = f"{listed(results)} = " if results else ""
        gives = f" -> ({_types(results)})" if results else ""
        if isinstance(op, For):
            pairs = listed(f"{p} = {init}" for p, init in zip(op.params, op.inits, strict=True))
            head = "{} = {} to {} step {}".format(op.counter, *op.bounds)
            head += f" iter_args({pairs}){gives}" if results else ""
            head += "" if op.counter.type == "index" else f" : {op.counter.type}"
            lines.append(f"{names}scf.for {'unsigned ' * op.unsigned}{head} {{")
            _print_block(op.body, lines)
            lines.append("}")
        elif isinstance(op, If):
            lines.append(f"{names}scf.if {op.condition}{gives} {{")
            _print_block(op.then, lines)
            lines.append("} else {")
            _print_block(op.otherwise, lines)
            lines.append("}")
        else:
            lines.append(names + _simple(op))
    if block.yields:
        lines.append(f"scf.yield {listed(block.yields)} : {_types(block.yields)}")


def _simple(op):
    match op:
        case Constant(result, pattern) if result.type == "i1":
            return f"{result} = arith.constant {'true' if pattern else 'false'}"
        case Constant(result, pattern):
            return (
                f"{result} = arith.constant {signed(pattern, width(result.type))} : {result.type}"
            )
        case Arith(results, name, args):
            tail = f" to {results[0].type}" if name in CASTS else ", i1" * ("addui" in name)
            return f"arith.{name}{',' * (' ' in name)} {listed(args)} : {args[-1].type}{tail}"
        case Write32(address, value):
            return f"aiex.npu.write32({address}, {value}) : i32, i32"
        case Configure(result, channel, spans, token, repeat):
            memory, chain = " : ".join(buffer(channel.tile)), ""
            for k, (offset, length) in enumerate(spans):
                chain += f"aie.next_bd ^bd{k} ^bd{k}: " if k else ""
                chain += f"aie.dma_bd({memory} offset = {offset} len = {length}) "
            head, tail = configure_head(channel, repeat), configure_attributes(token, repeat)
            return f"{result} = {head} {{ {chain}aie.end }} {tail}"
        case Start(task, repeat, no_token):
            given = [f"repeat_count = {repeat} : i32"] * (repeat is not None)
            given += ["no_token"] * no_token
            return f"aiex.dma_start_task({task})" + (f" {{{listed(given)}}}" if given else "")
        case Await(task):
            return f"aiex.dma_await_task({task})"
        case Free(task):
            return f"aiex.dma_free_task({task})"
        case Memcpy(channel, id, offset, length, token):
            return (
                f"aiex.npu.dma_memcpy_nd(%host[0, 0, 0, {offset}][1, 1, 1, {length}][0, 0, 0, 1])"
                f" {{id = {id} : i64, metadata = {symbol(channel)},"
                f" issue_token = {str(token).lower()}}} : memref<?xi32>"
            )
        case RawPush(channel, id, repeat, token):
            place = f"{listed(channel.tile)}, {channel.direction} : {channel.index}"
            return (
                f"aiex.npu.push_queue({place})"
                f" bd_id {id} repeat {repeat} {{issue_token = {str(token).lower()}}} : i32, i32"
            )
        case RawWait(operands):
            return f"aiex.npu.sync({listed(operands)}) : {_types(operands)}"
        case RawPoll(operands):
            return f"aiex.npu.maskpoll({listed(operands)}) : {_types(operands)}"
    raise TypeError(op)
