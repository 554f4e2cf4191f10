"""A stream as text: one op a line, with tiles, registers and fields by name."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from itertools import groupby

from codegen.devices import Device, txn
from codegen.devices.registers import (
    BdWord,
    Register,
    decode,
    decode_block,
    register_name,
    tile_name,
)
from codegen.devices.tiles import MAX_LOCK_VALUE, Direction
from codegen.diag.diagnostics import Report
from codegen.txn.ops import Opcode
from codegen.txn.reader import parse_stream
from codegen.txn.stream import StreamOp

_CONTINUED = " " * 28
_ROW_WORDS = 8


def listing(name: str, data: bytes, report: Report) -> Iterator[str]:
    stream = parse_stream(name, data)
    header, device = stream.header, stream.header.device
    version = ".".join(map(str, header.version))
    yield f"TXN {version} for {device.name}: {header.ops} ops, {header.size_bytes} bytes\n"
    yield "    op     byte\n"
    for op in stream.ops(report):
        line = f"{op.index:6} {4 * op.start:8}  {op.form.name:<10} {op_text(op, device)}"
        yield line.rstrip() + "\n"
        if op.opcode == Opcode.BLOCKWRITE:
            yield from (f"{_CONTINUED}{line}\n" for line in _block_lines(op, device) if line)
        elif op.opcode == Opcode.READ_REGS:
            yield from (f"{_CONTINUED}{register_name(device, at)}\n" for at in op.data[::2])


def op_text(op: StreamOp, device: Device) -> str:
    return op.form.text.format_map(_Values(op, device)).rstrip()


class _Values:
    """Gives a form's text the op's fields, and what `_DERIVED` makes of them."""

    def __init__(self, op: StreamOp, device: Device) -> None:
        self._op, self._device = op, device

    def __getitem__(self, name: str) -> object:
        return _DERIVED[name](self._op, self._device) if name in _DERIVED else self._op[name]


def _value_fields(op: StreamOp, device: Device) -> str:
    mask = op["mask"] if "mask" in op.form.fields else None
    return " ".join(_field_texts(decode(device, op["register"]), op["value"], mask))


def _block_name(op: StreamOp, device: Device) -> str:
    return f"{tile_name(device, op['register'])} {_start(decode(device, op['register']))}"


def _function_name(op: StreamOp, _: Device) -> str:
    names, number = txn.SCRATCHPAD_FUNCTIONS, op["function"]
    return names[number] if number < len(names) else f"function{number}"


def _direction_name(op: StreamOp, _: Device) -> str:
    number = op["direction"]
    return Direction(number).name if number < len(Direction) else f"direction {number},"


def _span(op: StreamOp, _: Device) -> str:
    columns, rows = op["columns"], op["rows"]
    return "" if (columns, rows) == (1, 1) else f", over {columns} columns x {rows} rows"


_DERIVED: dict[str, Callable[[StreamOp, Device], object]] = {
    "register_name": lambda op, device: register_name(device, op["register"]),
    "value_fields": _value_fields,
    "block_name": _block_name,
    "function_name": _function_name,
    "direction_name": _direction_name,
    "span": _span,
    "address": lambda op, _: op.wide("address"),
    "offset": lambda op, _: op.wide("offset"),
    "data": lambda op, _: _hex(op.data),
    "data_words": lambda op, _: len(op.data),
}


def _block_lines(op: StreamOp, device: Device) -> Iterator[str]:
    """Gives the words, and then the fields of each descriptor or other register among them."""
    address, data = op["register"], op.data
    yield from (_hex(data[k : k + _ROW_WORDS]) for k in range(0, len(data), _ROW_WORDS))
    start = _start(decode(device, address))
    covered = decode_block(device, address, len(data))
    for title, group in groupby(covered, lambda item: _owner(item[1])):
        fields = " ".join(text for k, register in group for text in _field_texts(register, data[k]))
        yield fields if title == start else f"{title}: {fields}"


def _owner(register: Register) -> str:
    return f"BD {register.id}" if isinstance(register, BdWord) else str(register)


def _start(register: Register) -> str:
    return str(register) if isinstance(register, BdWord) and register.word else _owner(register)


def _field_texts(register: Register, value: int, mask: int | None = None) -> Iterator[str]:
    """Shows the fields that a mask touches, or else those that are not 0 and the main one."""
    for position, (name, field) in enumerate(register.fields.items()):
        number = field.of(value if mask is None else value & mask)
        is_main = position == 0 and not isinstance(register, BdWord)
        if (number or is_main) if mask is None else field.of(mask):
            if name.startswith("lock_") and name.endswith("_value") and number > MAX_LOCK_VALUE:
                number -= field.max + 1
            yield f"{name}={number:#x}" if name.startswith("address") else f"{name}={number}"


def _hex(words: Sequence[int]) -> str:
    return " ".join(f"{word:08X}" for word in words)
