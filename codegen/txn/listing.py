"""A stream as text: one op a line, with tiles, registers and fields by name."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import groupby

from codegen.devices import Device, txn
from codegen.devices.tiles import Direction
from codegen.devices.txn import Opcode
from codegen.diag.diagnostics import Report
from codegen.txn.reader import Stream
from codegen.txn.registers import Register, field_values, find_register

_NAMES = {int(opcode): opcode.name for opcode in Opcode}
_CONTINUED = " " * 28
_ROW_WORDS = 8


def listing(name: str, data: bytes, report: Report) -> Iterator[str]:
    """Lines of text. Ops are numbered from 0, as the driver numbers one that is stuck."""
    stream = Stream(name, data)
    header = stream.header
    device = header.device
    yield f"TXN 0.1 for {device.name}: {header.ops} ops, {header.size_bytes} bytes\n"
    yield "    op     byte\n"
    describer = _Describer(device)
    for count, (position, words) in enumerate(stream.ops(report)):
        opcode = words[0] & 0xFF
        first, *more = describer.op(opcode, words)
        title = _NAMES.get(opcode, f"OP_{opcode:#04x}")
        yield f"{count:6} {4 * position:8}  {title:<10} {first}".rstrip() + "\n"
        yield from (f"{_CONTINUED}{line}\n" for line in more)


def describe_op(words: Sequence[int], device: Device) -> str:
    opcode = words[0] & 0xFF
    return f"{_NAMES.get(opcode, f'OP_{opcode:#04x}')}: {_Describer(device).op(opcode, words)[0]}"


class _Describer:
    def __init__(self, device: Device) -> None:
        self._device = device

    def _find(self, address: int) -> tuple[str, Register]:
        return find_register(address, self._device)

    def _name(self, address: int) -> str:
        tile, register = self._find(address)
        return f"{tile} {register.name}"

    def _access(self, address: int, value: int, mask: int | None = None, verb: str = "=") -> str:
        masked = "" if mask is None else f" & {mask:#010x}"
        fields = " ".join(field_values(self._find(address)[1], value, mask))
        return f"{self._name(address)}{masked} {verb} {value:#010x}  {fields}".rstrip()

    def _block(self, address: int, data: Sequence[int]) -> list[str]:
        tile, first = self._find(address)
        start = f"BD {first.bd[0]}" if first.bd and first.bd[1] == 0 else first.name
        lines = [f"{tile} {start}, {len(data)} words"]
        lines += [_hex(data[k : k + _ROW_WORDS]) for k in range(0, len(data), _ROW_WORDS)]
        targets = ((self._find(address + 4 * k)[1], word) for k, word in enumerate(data))
        named = (target for target in targets if target[0].fields)
        for title, group in groupby(named, lambda t: f"BD {t[0].bd[0]}" if t[0].bd else t[0].name):
            fields = " ".join(
                text for register, word in group for text in field_values(register, word)
            )
            lines.append(fields if title == start else f"{title}: {fields}")
        return [line for line in lines if line]

    def op(self, opcode: int, w: Sequence[int]) -> list[str]:
        match opcode:
            case Opcode.WRITE:
                return [self._access(w[2], w[4])]
            case Opcode.BLOCKWRITE:
                return self._block(w[2], w[4:])
            case Opcode.MASKWRITE:
                return [self._access(w[2], w[4], w[5])]
            case Opcode.MASKPOLL | Opcode.MASKPOLL_BUSY:
                return ["until " + self._access(w[2], w[4], w[5], "==")]
            case Opcode.TCT:
                direction, row, column, _ = w[2].to_bytes(4, "little")
                _, rows, columns, channel = w[3].to_bytes(4, "little")
                way = Direction(direction).name if direction < 2 else f"direction {direction},"
                span = (
                    "" if (columns, rows) == (1, 1) else f", over {columns} columns x {rows} rows"
                )
                return [f"wait for a token of tile ({column}, {row}) {way} {channel}{span}"]
            case Opcode.DDR_PATCH:
                return [f"{self._name(w[6])} = buffer {w[8]} + {w[10] | w[11] << 32:#x}"]
            case Opcode.PREEMPT:
                return [f"level {w[0] >> 8}"]
            case Opcode.LOADPDI:
                return [f"image {w[0] >> 16}, {w[1]} bytes at {w[2] | w[3] << 32:#x}"]
            case Opcode.LOAD_PM_START:
                return [f"image {w[1]}, in the next {w[0] >> 8} ops"]
            case Opcode.CREATE_SCRATCHPAD:
                return [f"{w[1]} bytes at {w[2] | w[3] << 32:#x}, usage {w[0] >> 8}"]
            case Opcode.UPDATE_STATE_TABLE:
                return [_scratchpad_function(w)]
            case Opcode.UPDATE_REG:
                return [f"{self._name(w[2])} += {_scratchpad_function(w)}"]
            case Opcode.READ_REGS:
                return [f"{w[2]} registers", *map(self._name, w[4::2])]
            case Opcode.RECORD_TIMER:
                return [f"id {w[2]}"]
            case Opcode.MERGE_SYNC:
                return [f"{w[2] & 0xFF} tokens over {w[2] >> 8 & 0xFF} columns"]
        return [_hex(w[2:])]


def _hex(words: Sequence[int]) -> str:
    return " ".join(f"{word:08X}" for word in words)


def _scratchpad_function(w: Sequence[int]) -> str:
    function = w[0] >> 16 & 0xFF
    name = dict(enumerate(txn.SCRATCHPAD_FUNCTIONS)).get(function, f"function{function}")
    return f"{name}(scratchpad[{w[0] >> 8 & 0xFF}], {w[1]})"
