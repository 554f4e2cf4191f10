"""Prints a Python sequence, as read, in mlir-aie's notation."""

from __future__ import annotations

from math import prod

from codegen.devices import txn
from codegen.diag import Code, error_at
from codegen.emit.mlir.body import BodyPrinter, type_of
from codegen.emit.mlir.design import DesignPrinter
from codegen.emit.mlir.worker import worker_lines
from codegen.ir import sequence as ir
from codegen.ir.arith import type_range
from codegen.ir.design import Barrier, HostBuffer, LocalBuffer, Tile
from codegen.ir.expr import WORD_MAX
from codegen.ir.memref import MemRef
from codegen.ir.module import DeviceDecl
from codegen.ir.sequence import Access, Act, Operand, Value

_ACCESSES = {Access.WRITE: "write32", Access.MASKWRITE: "maskwrite32", Access.POLL: "maskpoll"}
_I32, _WORDS = type_range(32), (-(1 << 31), WORD_MAX)


def to_mlir(device: DeviceDecl, sequences: list[ir.Sequence]) -> str:
    design = DesignPrinter(device)
    # The sequences go first, so that their parameters keep their names.
    bodies = {sequence.name: _Printer(sequence, design).lines for sequence in sequences}
    design.add(worker_lines(device.declarations, design))
    return design.text(bodies)


class _Printer(BodyPrinter):
    """Integers are i1 or i64, and are cut to i32 for the ops that need that, after a check."""

    def __init__(self, sequence: ir.Sequence, design: DesignPrinter) -> None:
        super().__init__(design)
        parameters = [f"{self._name(b, b.name)}: {_host_type(b)}" for b in sequence.buffers]
        parameters += [f"{self._name(v)}: {type_of(v, v.is_index)}" for v in sequence.scalars]
        name = design.define(sequence.name, sequence.loc)
        sizes = [
            f"controllers = {sequence.group.controllers} : i32",
            f"columns_per_controller = {sequence.group.columns} : i32",
        ]
        group = f" attributes{_dictionary(sizes)}" if sequence.group.columns else ""
        with self._region(f"aie.runtime_sequence {name}({', '.join(parameters)}){group}"):
            for value in sequence.scalars:
                if value.is_index:
                    cast = f"arith.index_cast {self._names[value]} : index to i64"
                    self._names[value] = self._let(f"{value.name}_64", cast)
            self._block(sequence.body)
        self._declare_constants()

    def _assert(self, holds: str) -> None:
        fails = self._step("fails", "select", holds, 0, 1, kind="i32")
        self._line(f"aiex.npu.assert_bd_field({fails}) {{max = 0 : i32}} : i32")

    def _within(self, value: Operand, least: int, most: int, divisor: int = 1) -> None:
        if not isinstance(value, Value):
            if not least <= value <= most:
                self._assert(self._use(0, "i1"))
            return
        kind, name = type_of(value), self._use(value)
        low, high = (value.bounds[0], value.bounds[-1]) if value.bounds else type_range(value.bits)
        tests = [("sge", name, least)] if low < least else []
        if high > most:
            tests.append(("sle", name, most))
        if divisor > 1:
            tests.append(("eq", self._step("rest", "remsi", name, divisor, kind=kind), 0))
        for test, subject, bound in tests:
            self._assert(self._step("holds", test, subject, bound, kind=kind))

    def _narrow(self, operand: Operand, limits: tuple[int, int] = _I32) -> str:
        self._within(operand, *limits)
        if isinstance(operand, Value):
            return self._truncated(operand.name, self._use(operand))
        return self._use((operand + (1 << 31)) % (1 << 32) - (1 << 31), "i32")

    def _entry(self, operand: Operand, is_narrow: bool = False) -> str:
        if isinstance(operand, int):
            return str(operand)
        return self._narrow(operand) if is_narrow else self._use(operand)

    def _op(self, op: ir.Op) -> None:
        match op:
            case ir.SyncOp():
                self._sync_op(op)
            case ir.TryAwait():
                text = f"ctl.try_await({self._use(op.task)}) ticks {self._narrow(op.ticks)}"
                self._line(f"{self._name(op.result)} = {text}")
            case ir.For() | ir.If() | ir.Arith():
                self._scalar_op(op)
            case ir.Configure():
                self._configure(op)
            case ir.Start():
                self._start(op)
            case ir.Push():
                self._push(op)
            case ir.Wait():
                self._wait(op)
            case ir.Register():
                self._register(op)
            case ir.BlockWrite():
                self._block_write(op)
            case ir.Patch():
                self._patch(op)
            case ir.UpdateFromScratchpad():
                self._update(op)
            case ir.Boundary():
                self._line("ctl.layer_boundary")
            case ir.Require():
                self._within(op.value, op.low, op.high, op.divisor)
            case ir.Assert():
                self._assert(self._use(op.holds, "i1"))
            case ir.Await():
                self._line(f"aiex.dma_await_task({self._use(op.task)})")
            case ir.Free():
                self._line(f"aiex.dma_free_task({self._use(op.task)})")
            case ir.RawBd():
                self._block_write(ir.BlockWrite(None, op.tile.bd_address(op.id), op.words, op.loc))
            case ir.LoadPdi():
                self._line(f"aiex.npu.load_pdi {{id = {op.id} : i32}}")
            case ir.Preempt():
                self._line(f"aiex.npu.preempt {{level = {op.level} : ui8}}")
            case ir.CreateScratchpad():
                self._line(f"aiex.npu.create_scratchpad {{size = {op.size_bytes} : ui32}}")
            case _:
                raise AssertionError(f"the Python front end makes no {type(op).__name__}")

    def _sync_op(self, op: ir.SyncOp[ir.Operand, ir.Value]) -> None:
        if op.act is Act.UNIFORM:
            self._line(f"scf.if {self._use(op.args[0], 'i1')} {{}} {{uniform}}")
            return
        if isinstance(op.subject, Barrier):
            pairs = zip(("parity", "ticks"), map(self._narrow, op.args), strict=False)
            words = [self._design.barrier(op.subject), *(word for pair in pairs for word in pair)]
            text = " ".join([op.act.name.lower(), *words])
        elif op.act is Act.ID:
            text = "controller_id : i64"
        elif op.act is Act.BROADCAST and op.result:
            kind, root = type_of(op.result), self._entry(op.args[1], True)
            text = f"broadcast {self._use(op.args[0], kind)} from {root} : {kind}"
        else:
            text = f"vote {op.act.name.lower()} {self._use(op.args[0], 'i1')}"
        self._line(f"{f'{self._name(op.result)} = ' if op.result else ''}ctl.{text}")

    # Tasks.

    def _repeat(self, repeat: Operand | None, attributes: list[str]) -> str:
        if isinstance(repeat, Value):
            return f" repeat {self._narrow(repeat)} : i32"
        if repeat is not None:
            attributes.append(f"repeat_count = {repeat} : i32")
        return ""

    def _configure(self, op: ir.Configure) -> None:
        channel, attributes = op.channel, ["issue_token = true"] if op.token else []
        bds = _without_branch_to_entry(op.bds)
        blocks = [self._bd(bd) for bd in bds]
        repeat = self._repeat(op.repeat or None, attributes)
        place = f"{self._design.tile(channel.tile)}, {channel.direction.name}, {channel.index}"
        head = f"{self._name(op.result)} = aiex.dma_configure_task({place}){repeat}"
        with self._region(head, _dictionary(attributes)):
            for position, (bd, lines) in enumerate(zip(bds, blocks, strict=True)):
                if position:
                    self.lines.append(f"{self._indent[2:]}^bd{position}:")
                for line in lines:
                    self._line(line)
                self._line("aie.end" if bd.successor is None else f"aie.next_bd ^bd{bd.successor}")

    def _bd(self, bd: ir.Bd) -> list[str]:
        buffer = bd.view.buffer
        if isinstance(buffer, HostBuffer):
            text = f"{self._names[buffer]} : {_host_type(buffer)}"
        else:
            text = self._design.typed_buffer(buffer)
        text += f" offset = {self._entry(bd.offsets[0][0], True)} len = {self._length(bd)}"
        if bd.sizes:
            rank = len(bd.pads) or len(bd.sizes)
            sizes, strides = (
                ", ".join(map(self._entry, n[:rank][::-1])) for n in (bd.sizes, bd.strides)
            )
            text += f" sizes = [{sizes}] strides = [{strides}]"
        if bd.pads:
            pads = (f"<const_pad_before = {a}, const_pad_after = {b}>" for a, b in bd.pads[::-1])
            text += f" pad [{', '.join(pads)}]"
        id = f" bd_id_val {self._narrow(bd.id)} : i32" if isinstance(bd.id, Value) else ""
        numbers = {
            "bd_id": None if id else bd.id,
            "next_bd_id": bd.next_id,
            "burst_length": bd.burst_bytes or None,
            "offset_state_table_idx": bd.scratchpad_index,
        }
        attributes = [f"{key} = {n} : i32" for key, n in numbers.items() if n is not None]
        if bd.packet:
            header = f"pkt_type = {bd.packet.type}, pkt_id = {bd.packet.id}"
            attributes.append(f"packet = #aie.packet_info<{header}>")
        line = f"aie.dma_bd({text}){id}{_dictionary(attributes)}"
        if bd.locking is None:
            return [line]
        locking, acquire = bd.locking, bd.locking.acquire
        if acquire is None:
            message = "mlir-aie has no notation for a descriptor that only releases a lock"
            raise error_at(Code.BAD_LOCK, bd.loc, message, "give it a lock to acquire too")
        action, lock = "AcquireGreaterEqual" if locking.at_least else "Acquire", self._design.lock
        wanted, given = self._narrow(locking.acquire_value), self._narrow(locking.release_value)
        return [
            f"aie.use_lock({lock(acquire)}, {action}, {wanted})",
            line,
            f"aie.use_lock({lock(locking.release or acquire)}, Release, {given})",
        ]

    def _length(self, bd: ir.Bd) -> str:
        if bd.length is not None:
            return self._entry(bd.length, True)
        known, total = prod(size for size in bd.sizes[:3] if isinstance(size, int)), None
        for size in bd.sizes[:3]:
            if isinstance(size, Value):
                self._within(size, 0, _I32[1])
                first = self._use(known if total is None else total)
                total = Value("len", 64)
                self._line(f"{self._name(total)} = arith.muli {first}, {self._use(size)} : i64")
                self._within(total, *_I32)
        return str(known) if total is None else self._truncated("len", self._use(total))

    def _start(self, op: ir.Start) -> None:
        attributes = ["no_token"] if op.no_token else []
        repeat = self._repeat(op.repeat, attributes)
        self._line(f"aiex.dma_start_task({self._use(op.task)}){repeat}{_dictionary(attributes)}")

    # Raw ops.

    def _push(self, op: ir.Push[ir.Operand]) -> None:
        channel, tile = op.channel, op.channel.tile
        self._design.tile(tile, needs_use=True)
        place = f"{tile.column}, {tile.row}, {channel.direction.name} : {channel.index}"
        values = f"bd_id {self._narrow(op.id)} repeat {self._narrow(op.repeat)}"
        token = "true" if op.token else "false"
        self._line(f"aiex.npu.push_queue({place}) {values} {{issue_token = {token}}} : i32, i32")

    def _wait(self, op: ir.Wait) -> None:
        tile, channel = op.channel.tile, op.channel
        fields = (tile.column, tile.row, int(channel.direction), channel.index, 1, 1)
        self._raw("sync", [self._use(field, "i32") for field in fields])

    def _raw(self, name: str, operands: list[str]) -> None:
        kinds = ", ".join(["i32"] * len(operands))
        self._line(f"aiex.npu.{name}({', '.join(operands)}) : {kinds}")

    def _address(self, place: ir.Place, address: Operand) -> str:
        if place is None:
            return self._narrow(address, _WORDS)
        is_buffer = isinstance(place, LocalBuffer)
        base = place.address + (0 if isinstance(place, Tile) else place.tile.address)
        if isinstance(address, int):
            return self._narrow(base + address * (4 if is_buffer else 1), _WORDS)
        name = self._use(address)
        offset = self._step("offset", "muli", name, 4) if is_buffer else name
        return self._truncated("address", self._step("address", "addi", offset, base))

    def _register(self, op: ir.Register) -> None:
        words = [op.value] if op.access is Access.WRITE else [op.value, op.mask]
        operands = [self._address(op.place, op.address), *(self._narrow(w, _WORDS) for w in words)]
        self._raw(_ACCESSES[op.access], operands)

    def _block_write(self, op: ir.BlockWrite) -> None:
        address = self._address(op.place, op.address)
        words = [self._narrow(word, _WORDS) for word in op.words]
        values = f"{', '.join(words)} : {', '.join(['i32'] * len(words))}"
        self._line(f"aiex.npu.blockwrite_values({address} : i32) values {values}")

    def _patch(self, op: ir.Patch) -> None:
        attributes = f"{{addr = {op.address} : ui32, arg_idx = {op.buffer} : i32}}"
        offset = self._narrow(op.offset_bytes, (0, WORD_MAX))
        self._line(f"aiex.npu.address_patch({offset} : i32) {attributes}")

    def _update(self, op: ir.UpdateFromScratchpad) -> None:
        assert isinstance(op.place, Tile) and isinstance(op.address, int)
        attributes = [
            f"address = {op.place.address + op.address} : ui32",
            f"func_arg = {op.argument} : ui32",
            f"state_table_idx = {op.word} : ui8",
        ]
        function = txn.SCRATCHPAD_FUNCTIONS[op.function]
        self._line(f"aiex.npu.update_from_scratchpad <{function}>{_dictionary(attributes)}")


def _without_branch_to_entry(bds: tuple[ir.Bd, ...]) -> tuple[ir.Bd, ...]:
    """MLIR forbids that branch. A ring closes by the first descriptor's id, or on a copy of it."""
    first, last = bds[0], bds[-1]
    if last.successor != 0:
        return bds
    if isinstance(first.id, int):
        return (*bds[:-1], last._replace(successor=None, next_id=first.id))
    if first.sizes and first.sizes[3] != 1 and first.strides[3] != 0:
        message = "mlir-aie's notation can close a ring with a fourth dimension only by an id"
        raise error_at(Code.BAD_CHAIN, first.loc, message, "start it with Descriptor(view, id=...)")
    return (*bds[:-1], last._replace(successor=len(bds)), first._replace(successor=1))


def _host_type(buffer: HostBuffer) -> str:
    return str(MemRef((None,) if buffer.shape is None else buffer.shape, buffer.element))


def _dictionary(attributes: list[str]) -> str:
    return f" {{{', '.join(attributes)}}}" if attributes else ""
