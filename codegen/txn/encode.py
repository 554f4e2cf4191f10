"""The TXN ops that carry out each statement of a control program.

Each form has a macro of the same name and arguments in runtime_c/npu_stream.h.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, assert_never

from codegen.devices import Device, txn
from codegen.devices import tiles as hw
from codegen.devices.txn import Loader, Opcode
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.expr import WORD_MAX, Int, unsigned
from codegen.ir.sequence import Access


class Form:
    def __init__(
        self, macro: str, bases: str, words: Callable[..., tuple[Int, ...]], names: dict[int, str]
    ) -> None:
        self.macro = macro
        self.bases = bases
        """For each argument, `x` if it reads best in hexadecimal, or else `d`."""
        self.words = words
        self.names = names
        """What each word that can depend on a run-time value means."""
        self.size = len(words(*[0] * len(bases)))


def _masked(macro: str, opcode: Opcode) -> Form:
    names = {2: "register", 4: "value", 5: "mask"}
    return Form(macro, "xxx", lambda at, value, mask: (opcode, 0, at, 0, value, mask, 28), names)


WRITE = Form(
    "NPU_WRITE",
    "xx",
    lambda at, value: (Opcode.WRITE, 0, at, 0, value, 24),
    {2: "register", 4: "value"},
)
MASKWRITE = _masked("NPU_MASKWRITE", Opcode.MASKWRITE)
MASKPOLL = _masked("NPU_MASKPOLL", Opcode.MASKPOLL)
BLOCKWRITE = Form(
    "NPU_BLOCKWRITE",
    "dxd",
    lambda tile, at, count: (Opcode.BLOCKWRITE, tile, at, 16 + 4 * count),
    {2: "first register"},
)
PATCH = Form(
    "NPU_PATCH",
    "xddd",
    lambda at, buffer, low, high: (Opcode.DDR_PATCH, 48, 0, 0, 0, 0, at, 0, buffer, 0, low, high),
    {6: "register to patch", 10: "byte offset in the buffer", 11: "its high half"},
)
WAIT = Form(
    "NPU_WAIT",
    "dddddd",
    lambda column, row, direction, channel, columns, rows: (
        Opcode.TCT,
        16,
        column << 16 | row << 8 | direction,
        channel << 24 | columns << 16 | rows << 8,
    ),
    {2: "column, row, direction", 3: "channel, columns, rows"},
)
LOAD_PDI = Form(
    "NPU_LOAD_PDI",
    "ddxx",
    lambda id, size, low, high: (Opcode.LOADPDI | id << 16, size, low, high),
    {},
)
PREEMPT = Form("NPU_PREEMPT", "d", lambda level: (Opcode.PREEMPT | level << 8,), {})
SCRATCHPAD = Form("NPU_SCRATCHPAD", "d", lambda size: (Opcode.CREATE_SCRATCHPAD, size, 0, 0), {})
UPDATE = Form(
    "NPU_UPDATE",
    "dddx",
    lambda word, function, argument, at: (
        Opcode.UPDATE_REG | word << 8 | function << 16,
        argument,
        at,
    ),
    {2: "register"},
)

READ_REGS = Form("NPU_READ_REGS", "d", lambda n: (Opcode.READ_REGS, 16 + 8 * n, n, 0), {})

TxnOp = tuple[Form, tuple[Int, ...], tuple[Int, ...]]
"""A form, its arguments, and the data words that follow it."""


class Encoder(NamedTuple):
    device: Device
    loader: Loader

    def encode(self, statement: c.Effect | ir.WaitQueueNotFull) -> list[TxnOp]:
        match statement:
            case c.WriteBd(tile, id, words, host):
                first = tile.bd_address(0) + id * tile.kind.bd_stride
                ops = [(BLOCKWRITE, (0, first, len(words)), words)]
                if host is None:
                    return [*ops]
                register = first + 4 * tile.kind.bd_fields["address"].word
                return [*ops, self._patch(register, host)]
            case c.Push(channel, id, repeat, token):
                fields = channel.tile.kind.queue_fields
                if (word := statement.repeat_word) is not None:
                    add = txn.SCRATCHPAD_FUNCTIONS.index("incr")
                    rest = token << fields["token"].shift | id
                    return [(UPDATE, (word, add, rest, channel.queue), ())]
                value = token << fields["token"].shift | repeat << fields["repeat"].shift | id
                return [(WRITE, (channel.queue, value), ())]
            case c.RouteToken(channel, id):
                field = hw.CONTROLLER_ID
                return [(MASKWRITE, (channel.control, id << field.shift, field.mask), ())]
            case c.Wait():
                return [(WAIT, statement[:6], ())]
            case ir.WaitQueueNotFull(channel):
                return [(MASKPOLL, (channel.status, 0, channel.queue_kind.full_mask), ())]
            case c.Register(Access.WRITE, address, value):
                return [(WRITE, (address, value), ())]
            case c.Register():
                form = MASKPOLL if statement.access is Access.POLL else MASKWRITE
                return [(form, statement[1:4], ())]
            case c.BlockWrite(address, words, named):
                place = named.column | named.row << 8 if named else 0
                return [(BLOCKWRITE, (place, address, len(words)), words)]
            case c.Patch(address, target):
                return [self._patch(address, target)]
            case c.StartCounters(probes):
                return [
                    (WRITE, write[:2], ()) if write.mask == WORD_MAX else (MASKWRITE, write[:], ())
                    for write in probes.writes[0]
                ]
            case c.Sample(probes):
                pairs = tuple(word for address in probes.reads[0] for word in (address, 0))
                return [(READ_REGS, (len(probes.reads[0]),), pairs)]
            case c.Update():
                return [(UPDATE, statement[:4], ())]
            case ir.LoadPdi(id, size, address):
                return [(LOAD_PDI, (id, size, address & WORD_MAX, address >> 32), ())]
            case ir.Preempt(level):
                return [(PREEMPT, (level,), ())]
            case ir.CreateScratchpad(size):
                return [(SCRATCHPAD, (size,), ())]
        assert_never(statement)

    def _patch(self, register: Int, host: c.HostAddress) -> TxnOp:
        offset = host.offset_bytes
        if self.loader == "xclbin" and host.buffer >= txn.FIRMWARE_PATCHED_BUFFERS:
            offset = offset + self.device.aperture
        low = offset & WORD_MAX if type(offset) is int else unsigned(offset, 32)
        return PATCH, (register, host.buffer, low, offset >> 32), ()
