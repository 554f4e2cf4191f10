"""The TXN ops that carry out each statement of a control program."""

from __future__ import annotations

from typing import NamedTuple, assert_never

from codegen.devices import Device, txn
from codegen.devices import tiles as hw
from codegen.devices.registers import pack
from codegen.devices.txn import Loader
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir.expr import WORD_MAX, Int, unsigned
from codegen.ir.sequence import Access
from codegen.txn import ops
from codegen.txn.ops import Op


class Encoder(NamedTuple):
    device: Device
    loader: Loader

    def encode(self, s: c.Effect | ir.WaitQueueNotFull | c.SyncOp) -> list[Op]:
        match s:
            case c.WriteBd():
                kind = s.tile.kind
                first = s.tile.bd_address(s.id)
                write = Op(ops.BLOCKWRITE, (0, first, len(s.words)), s.words)
                if s.host is None:
                    return [write]
                return [write, self._patch(first + 4 * kind.bd_fields["address"].word, s.host)]
            case c.Push():
                fields, queue = s.channel.tile.kind.queue_fields, s.channel.queue
                if s.repeat_word is not None:
                    add = txn.SCRATCHPAD_FUNCTIONS.index("incr")
                    rest = pack(fields, token=s.token, start_bd=s.id)
                    return [Op(ops.UPDATE, (s.repeat_word, add, rest, queue))]
                value = pack(fields, token=s.token, repeat=s.repeat, start_bd=s.id)
                return [Op(ops.WRITE, (queue, value))]
            case c.RouteToken():
                value = s.controller_id << hw.CONTROLLER_ID.shift
                return [Op(ops.MASKWRITE, (s.channel.control, value, hw.CONTROLLER_ID.mask))]
            case c.TakeTokens():
                return [Op(ops.WAIT, (s.column, s.row, s.direction, s.channel, s.columns, s.rows))]
            case ir.WaitQueueNotFull():
                return [Op(ops.MASKPOLL, (s.channel.status, 0, s.channel.queue_kind.full_mask))]
            case c.Register():
                if s.access is Access.WRITE:
                    return [Op(ops.WRITE, (s.address, s.value))]
                form = ops.MASKPOLL if s.access is Access.POLL else ops.MASKWRITE
                return [Op(form, (s.address, s.value, s.mask))]
            case c.BlockWrite():
                tile = s.tile.column | s.tile.row << 8 if s.tile else 0
                return [Op(ops.BLOCKWRITE, (tile, s.address, len(s.words)), s.words)]
            case c.Patch():
                return [self._patch(s.address, s.host)]
            case c.StartCounters():
                return list(map(_setting, s.probes.writes[0]))
            case c.Sample():
                pairs = tuple(word for address in s.probes.reads[0] for word in (address, 0))
                return [Op(ops.READ_REGS, (len(s.probes.reads[0]),), pairs)]
            case c.Update():
                return [Op(ops.UPDATE, (s.word, s.function, s.argument, s.address))]
            case ir.LoadPdi(id, size, address):
                return [Op(ops.LOAD_PDI, (id, size, address & WORD_MAX, address >> 32))]
            case ir.Preempt(level):
                return [Op(ops.PREEMPT, (level,))]
            case ir.CreateScratchpad(size):
                return [Op(ops.SCRATCHPAD, (size,))]
            case c.SyncOp():
                raise AssertionError("only firmware can synchronise controllers")
        assert_never(s)

    def _patch(self, register: Int, host: c.HostAddress) -> Op:
        assert self.loader != "direct", "the addresses must be written out first"
        offset = host.offset_bytes
        if self.loader == "xclbin" and host.buffer >= txn.FIRMWARE_PATCHED_BUFFERS:
            offset = offset + self.device.aperture
        low = offset & WORD_MAX if type(offset) is int else unsigned(offset, 32)
        return Op(ops.PATCH, (register, host.buffer, low, offset >> 32))


def _setting(write: c.Setting) -> Op:
    if write.mask == WORD_MAX:
        return Op(ops.WRITE, (write.address, write.value))
    return Op(ops.MASKWRITE, (write.address, write.value, write.mask))
