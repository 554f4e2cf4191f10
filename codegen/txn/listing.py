"""A stream as text: one op a line, with tiles, registers and fields by name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from codegen.devices import Device, registers, txn
from codegen.devices.registers import BdWord, Register, decode, decode_block, register_name
from codegen.devices.tiles import MAX_LOCK_VALUE, Direction
from codegen.diag import Report, printable
from codegen.support.elf import Relocation, RelocationType
from codegen.txn.ops import Opcode
from codegen.txn.patches import buffer_of, relocations_by_op
from codegen.txn.stream import Stream, StreamOp

_CONTINUED = " " * 28
_ROW_WORDS = 8


def listing(stream: Stream, report: Report) -> Iterator[str]:
    header, device = stream.header, stream.header.device
    if stream.packaging:
        title = printable(stream.packaging.title) or "An ELF"
        yield f"{title}, whose relocations count in place of its DDR_PATCH ops\n"
    yield f"TXN {header.version} for {device.name}: {header.ops} ops, {header.size_bytes} bytes\n"
    yield "    op     byte\n"
    for op, relocations in relocations_by_op(stream, report):
        line = f"{op.index:6} {4 * op.start:8}  {op.form.name:<10} {op_text(op, device)}"
        yield line.rstrip() + "\n"
        if op.opcode == Opcode.BLOCKWRITE:
            yield from (f"{_CONTINUED}{line}\n" for line in _block_lines(op, device) if line)
        elif op.opcode == Opcode.READ_REGS:
            yield from (f"{_CONTINUED}{register_name(device, at)}\n" for at in op.data[::2])
        yield from (f"{_CONTINUED}{_relocation_text(stream, item)}\n" for item in relocations)


def _relocation_text(stream: Stream, relocation: Relocation) -> str:
    buffer, target = buffer_of(stream, relocation), printable(relocation.symbol)
    if relocation.type == RelocationType.DESCRIPTOR and buffer is not None:
        target = f"buffer {buffer} + {relocation.addend:#x}"
    elif relocation.type != RelocationType.POINTER:
        target += f" + {relocation.addend:#x}, of type {relocation.type}"
    return f"relocation at byte {relocation.offset}: {target}"


def op_text(op: StreamOp, device: Device) -> str:
    return op.form.text.format_map(_Values(op, device)).rstrip()


class _Values:
    """Gives a form's text the op's fields, and the values that are derived from them."""

    def __init__(self, op: StreamOp, device: Device) -> None:
        self._op, self._device = op, device

    def __getitem__(self, name: str) -> object:
        op, device = self._op, self._device
        match name:
            case "register_name":
                return register_name(device, op["register"])
            case "value_fields":
                mask = op["mask"] if "mask" in op.form.fields else None
                return " ".join(_field_texts(decode(device, op["register"]), op["value"], mask))
            case "block_name":
                address = op["register"]
                return f"{registers.tile_name(device, address)} {_start(decode(device, address))}"
            case "function_name":
                names, number = txn.SCRATCHPAD_FUNCTIONS, op["function"]
                return names[number] if number < len(names) else f"function{number}"
            case "direction_name":
                number = op["direction"]
                return Direction(number).name if number < len(Direction) else f"direction {number},"
            case "span":
                columns, rows = op["columns"], op["rows"]
                return "" if columns == rows == 1 else f", over {columns} columns x {rows} rows"
            case "data":
                return _hex(op.data)
            case "data_words":
                return len(op.data)
        return op[name]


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
