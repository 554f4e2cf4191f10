"""Lists the writes of a CDO, which stands alone or is the one partition of a PDI."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from codegen.diag import Code
from codegen.frontend.xclbin.span import Span
from codegen.support import limits
from codegen.support.formats import Kind, kind_of

ALL_BITS = 0xFFFFFFFF

_TABLE, _HEADER_BYTES = 0x10, 128
_TRANSFORM_WORD = 28
_CDO_HEADER_BYTES, _CDO_VERSION = 20, 0x200
_LONG_COMMAND = 255
_MASK_WRITE, _WRITE, _BLOCK, _POLL, _MASK_WRITE_64, _WRITE_64 = (
    0x102, 0x103, 0x105, 0x106, 0x107, 0x108,
)  # fmt: skip
_PADDING = 0x111
_PAYLOAD_WORDS = {_MASK_WRITE: 3, _WRITE: 2, _MASK_WRITE_64: 4, _WRITE_64: 3}


class Write(NamedTuple):
    """Consecutive words are written from an address on."""

    address: int
    data: Span
    mask: int
    command: Span


class Allowance:
    """Counts the commands of all the CDOs of one file."""

    def __init__(self) -> None:
        self._commands = 0

    def spend(self, commands: int, place: Span) -> None:
        self._commands += commands
        if self._commands > limits.CDO_COMMANDS:
            message = f"the file has more than {limits.CDO_COMMANDS:,} commands"
            raise place.error(0, message, code=Code.TOO_LARGE)


def pdi_writes(pdi: Span, allowance: Allowance) -> Iterator[Write]:
    if kind_of(pdi.part(0, _TABLE, "the start of a PDI").content()) is not Kind.PDI:
        raise pdi.error(0, "a PDI should start here, but does not")
    table = pdi.part(_TABLE, _HEADER_BYTES, "the table of the PDI")
    images, _, partitions, first = table.unpack(4, "IIII")
    if (images, partitions) != (1, 1):
        message = f"the PDI has {images} images and {partitions} partitions; an NPU's has one each"
        raise table.error(4, message)
    header = pdi.part(4 * first, _HEADER_BYTES, "the partition's header")
    is_transformed, run_bytes = header.unpack(4 * _TRANSFORM_WORD, "II")
    length, start = 4 * header.word(4), 4 * header.word(32)
    if is_transformed == 1:  # xclbinutil leaves all other lengths and checksums stale.
        return _transformed_writes(pdi.rest(start, "the CDO"), run_bytes, allowance)
    _require_checksum(table)
    _require_checksum(header)
    return cdo_writes(pdi.part(start, length, "the CDO"), allowance)


def cdo_writes(cdo: Span, allowance: Allowance) -> Iterator[Write]:
    header = _header(cdo)
    _require_checksum(header)
    commands, at = cdo.part(header.size, 4 * header.word(12), "the list of commands"), 0
    while at < commands.size:
        id, words = commands.unpack(at, "HBx")
        head = 4
        if words == _LONG_COMMAND:
            head, words = 8, commands.word(at + 4)
        command = commands.part(at, head + 4 * words, "a command")
        allowance.spend(1, command)
        if id != _PADDING:
            yield _write(id, command.rest(head, "the command"), command)
        at += command.size


def _transformed_writes(cdo: Span, run_bytes: int, allowance: Allowance) -> Iterator[Write]:
    """Runs of commands of one kind come first, and the data of the blocks follow them."""
    runs, at = cdo.part(_header(cdo).size, run_bytes, "the list of commands"), 0
    zone = cdo.rest(_CDO_HEADER_BYTES + run_bytes, "the data of the PDI")
    while at < runs.size:
        low_byte, count = runs.unpack(at, "II")
        id = 0x100 + low_byte
        if id != _BLOCK:
            _require_known(id, runs.rest(at, "a run"))
        size = 4 * _PAYLOAD_WORDS.get(id, 4)
        run = runs.part(at + 8, count * size, "a run of commands")
        allowance.spend(max(count, 1), run)
        for payload in (run.part(k * size, size, "a command") for k in range(count)):
            if id == _BLOCK:
                high, low, offset, words = payload.unpack(0, "IIIH")
                data = zone.part(offset, 4 * words, "a block")
                yield Write(high << 32 | low, data, ALL_BITS, payload)
            else:
                yield _write(id, payload, payload)
        at += 8 + run.size


def _header(cdo: Span) -> Span:
    header = cdo.part(0, _CDO_HEADER_BYTES, "the header of the CDO")
    if kind_of(header.content()) is not Kind.CDO:
        raise cdo.error(0, "a CDO should start here, but does not")
    if (version := header.word(8)) != _CDO_VERSION:
        raise cdo.error(8, f"the CDO has version {version:#x}; only {_CDO_VERSION:#x} can be read")
    return header


def _require_checksum(header: Span) -> None:
    if sum(header.words()) & ALL_BITS != ALL_BITS:
        message = f"the checksum of {header.what} is wrong"
        raise header.error(header.size - 4, message, "the file is damaged; get it again")


def _require_known(id: int, command: Span) -> None:
    if id not in _PAYLOAD_WORDS:
        name = "polls a register" if id == _POLL else f"has the id {id:#x}"
        help = "only writes, masked writes and block writes can be read"
        raise command.error(0, f"a command of the CDO {name}", help, Code.UNSUPPORTED_OP)


def _write(id: int, payload: Span, command: Span) -> Write:
    if id == _BLOCK:
        high, low = payload.unpack(0, "II")
        return Write(high << 32 | low, payload.rest(8, "a block"), ALL_BITS, command)
    _require_known(id, command)
    if payload.size != 4 * _PAYLOAD_WORDS[id]:
        sizes = f"{payload.size // 4} words, and not {_PAYLOAD_WORDS[id]}"
        raise command.error(0, f"the command {id:#x} has {sizes}")
    *operands, _ = payload.words()
    mask = operands.pop() if id in (_MASK_WRITE, _MASK_WRITE_64) else ALL_BITS
    address = operands.pop() | sum(operands) << 32
    return Write(address, payload.rest(payload.size - 4, "a value"), mask, command)
