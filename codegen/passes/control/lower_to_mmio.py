"""Fits a control program to a controller that drives the registers itself.

Such a controller gets no tokens, so it must see every push and reset, however it is spelled. It
takes the address of each buffer as a scalar, in front of the sequence's own. It can see exactly
when a descriptor is free, so safe reuse's polls go.
"""

from __future__ import annotations

from codegen.analysis.events import channel_at
from codegen.devices import MAX_ROW, OFFSET_MASK, ROW_SHIFT
from codegen.devices import tiles as hw
from codegen.devices.registers import ChannelRegister, Role, decode, unpack
from codegen.devices.tiles import Direction
from codegen.diag import Code, CodegenError, Report
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.checks import Checker
from codegen.ir.design import Channel
from codegen.ir.expr import WORD_MAX, Int
from codegen.ir.sequence import Access, QueueEvent
from codegen.passes.control.addresses import BufferAddresses, address_scalar, with_scalars_in_front

_NPU_ONLY = {
    ir.LoadPdi: "loading a configuration",
    ir.Preempt: "preemption",
    ir.CreateScratchpad: "a scratchpad",
    c.Update: "a scratchpad",
}


def lower_to_mmio(program: c.Program, report: Report) -> c.Program:
    """Keeps the data that move. Leaves no `RouteToken`, and no `UpdateQueue` but before a reset."""
    scalars = [address_scalar(buffer.name) for buffer in program.buffers]
    addresses = BufferAddresses(program, [(scalar.name, scalar) for scalar in scalars])
    body = _Rewriter(program, addresses, report).body(program.body)
    return with_scalars_in_front(program._replace(body=(*addresses.entry_checks(), *body)), scalars)


class _Rewriter:
    def __init__(self, program: c.Program, addresses: BufferAddresses, report: Report) -> None:
        self._addresses = addresses
        self._program = program
        self._design = program.design
        self._report = report
        self._check = Checker(program.loc)

    def body(self, body: c.Body) -> c.Body:
        check = self._check
        with check.nested() as out:
            for statement in body:
                check.loc = statement.loc
                try:
                    self._statement(statement, out)
                except CodegenError as error:
                    self._report.add(error.diagnostics)
        return tuple(out)

    def _statement(self, s: c.Statement, out: list[c.Statement]) -> None:
        match s:
            case c.WriteBd() | c.Patch():
                if s.host:
                    self._addresses.of(s.host, self._check)
                out.append(s)
            case c.RouteToken() | c.UpdateQueue() | c.ReclaimMask() | c.Register(reclaims=True):
                pass
            case c.Branch(then=[c.Register(reclaims=True)]):
                pass
            case ir.WaitQueueNotFull():
                out.append(s._replace(certain=True))
            case c.TakeTokens():
                for wait in c.single_waits(s):
                    self._wait(wait)
                    out.append(wait)
            case c.Register(Access.WRITE | Access.MASKWRITE):
                if self._program.writes_changes and out and (whole := _with_address(out[-1], s)):
                    out[-1] = whole
                else:
                    self._write(s, out)
            case c.BlockWrite():
                self._block(s, out)
            case c.Push(repeat_word=int()):
                self._refuse(_NPU_ONLY[c.Update])
            case _ if type(s) in _NPU_ONLY:
                self._refuse(_NPU_ONLY[type(s)])
            case _:
                out.append(c.map_bodies(s, self.body))

    def _refuse(self, what: str) -> None:
        message = f"{what} needs the firmware of an NPU"
        raise self._check.error(Code.UNSUPPORTED_OP, message, "use --backend txn")

    def _wait(self, wait: c.TakeTokens) -> None:
        column, row, direction, index = wait.column, wait.row, wait.direction, wait.channel
        device = self._design.device
        if (
            type(column) is int
            and type(row) is int
            and type(index) is int
            and type(direction) is int
        ):
            exists = device.has_channel(column, row, direction, index)
            if exists and device.has_dma(column, row) and wait.columns == wait.rows == 1:
                return
        message = "firmware can wait only for channels of one row of the device, named by constants"
        raise self._check.error(Code.UNSUPPORTED_OP, message)

    def _channel_at(self, address: int) -> Channel | None:
        """The channel whose control or queue register this is."""
        register = decode(self._design.device, address)
        if isinstance(register, ChannelRegister) and register.role is not Role.STATUS:
            return channel_at(self._design, address, register)
        return None

    def _write(self, write: c.Register, out: list[c.Statement]) -> None:
        address, loc = write.address, write.loc
        channel = self._channel_at(address) if isinstance(address, int) else None
        value = write.value & write.mask
        if channel is None:
            self._keep_clear(address, 1)
        elif address == channel.queue:
            fields = unpack(channel.tile.kind.queue_fields, value)
            out.append(c.Push(channel, fields["start_bd"], fields["repeat"], fields["token"], loc))
            return
        elif not channel.tile.kind.is_shim:
            resets = x.compare("!=", value & hw.CONTROL_FIELDS["reset"].mask, 0)
            notice: c.Statement = c.UpdateQueue(channel, QueueEvent.RESET, 0, loc)
            if resets != 0:
                out.append(notice if resets == 1 else c.Branch(resets, (notice,), (), (), loc))
        out.append(write)

    def _block(self, block: c.BlockWrite, out: list[c.Statement]) -> None:
        """The words that go to a channel's registers are written on their own."""
        first, start = block.address, 0
        if not isinstance(first, int):
            self._keep_clear(first, len(block.words))
            out.append(block)
            return
        for k, word in enumerate((*block.words, None)):
            if word is None or self._channel_at(first + 4 * k):
                if start < k:
                    out.append(
                        block._replace(address=first + 4 * start, words=block.words[start:k])
                    )
                if word is not None:
                    self._write(
                        c.Register(Access.WRITE, first + 4 * k, word, WORD_MAX, block.loc), out
                    )
                start = k + 1

    def _keep_clear(self, address: Int, words: int) -> None:
        """A computed address must not turn out to be a push or a reset."""
        if isinstance(address, int):
            return
        device, low, high = self._design.device, address.low, address.high
        row, offset = address >> ROW_SHIFT & MAX_ROW, address & OFFSET_MASK
        if low >> ROW_SHIFT == high >> ROW_SHIFT:
            row, offset = low >> ROW_SHIFT & MAX_ROW, address - (low & ~OFFSET_MASK)
        tests = []
        for least, most in ((0, 0), (1, device.memtile_rows), (device.memtile_rows + 1, MAX_ROW)):
            kind = device.kind(least)
            end = kind.control_bases[Direction.MM2S] + hw.CONTROL_STRIDE * kind.channels
            bounds = ((row, least, most), (offset, kind.control_bases[0] - 4 * words + 1, end - 1))
            outside = (x.any_of(x.compare("<", v, a), x.compare(">", v, b)) for v, a, b in bounds)
            tests.append(x.any_of(*outside))
        rule = "not reach a channel's control or queue register, in firmware"
        self._check.require(x.all_of(*tests), address, Code.FIELD_RANGE, "a computed address", rule)


def _with_address(before: c.Statement, write: c.Register) -> c.WriteBd | None:
    """A stream sets the address of a tile's buffer after the descriptor, and firmware need not."""
    if type(before) is not c.WriteBd or before.host or type(before.id) is not int:
        return None
    words, field = list(before.words), before.tile.kind.bd_fields["address"]
    register = before.tile.bd_address(before.id) + 4 * field.word
    if write.address != register or write.mask != field.mask or write.loc is not before.loc:
        return None
    words[field.word] = words[field.word] & (WORD_MAX ^ field.mask) | write.value & field.mask
    return before._replace(words=tuple(words))
