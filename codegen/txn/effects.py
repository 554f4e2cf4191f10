"""What a stream makes the array do, in order, however the stream spells it.

Writing a descriptor or a controller id does nothing by itself. It shows in the tasks that are
started with it, and is an effect of its own only if there are none, or if it hits a running task.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby, product
from typing import NamedTuple

from codegen.devices import OFFSET_MASK, split_address, txn
from codegen.devices.registers import (
    BdWord,
    ChannelRegister,
    Role,
    decode,
    register_name,
    tile_name,
    unpack,
)
from codegen.devices.tiles import CONTROL_FIELDS, Direction
from codegen.diag import Code, Report, error_at, start_of
from codegen.ir.expr import WORD_MAX
from codegen.ir.queue import TaskQueue
from codegen.support import limits
from codegen.txn.descriptors import Descriptor, Facts
from codegen.txn.listing import op_text
from codegen.txn.ops import Opcode
from codegen.txn.patches import HIGH_MASK, Patch, aperture_in, is_host_address, patches
from codegen.txn.stream import Stream, StreamOp

_CONTROLLER_ID, _RESET = CONTROL_FIELDS["controller_id"], CONTROL_FIELDS["reset"]
_ADD = txn.SCRATCHPAD_FUNCTIONS.index("incr")
_TOKEN = "waits for a token of "

_Place = tuple[int, int]
"""A descriptor is known by its tile's address and its id."""


class Part(NamedTuple):
    """An effect's task, or one of its descriptors."""

    name: str
    facts: Facts = ()
    bd: Descriptor | None = None
    """Its facts count too, but are worked out only where its words are not enough."""
    written_at: int | None = None


class Effect(NamedTuple):
    op: int
    action: str
    parts: tuple[Part, ...] = ()


class Effects(NamedTuple):
    in_order: list[Effect]
    early_rewrites: dict[int, tuple[int, int]]
    """Only a wait on another channel stands between these tasks, by their number, and a rewrite
    of their descriptors. Each has the op that starts it, and the op that rewrites it."""


def effects_of(stream: Stream, loader: txn.Loader, report: Report) -> Effects:
    array = _Array(stream, loader)
    for op in stream.ops(report):
        array.execute(op)
    return array.finish()


class _Channel:
    def __init__(self, name: str, depth: int) -> None:
        self.name = name
        self.queue = TaskQueue(depth)
        self.waits = 0
        """The stream has waited so often for this channel."""
        self.last_with_token = 0
        self.controller_id = 0, 0
        """These are the bits of the control register that hold it, and which are written."""


class _Task(NamedTuple):
    number: int
    op: int
    channel: _Channel
    place_in_queue: int
    other_waits: int
    """The stream had waited so often for anything else when it started the task."""
    is_endless: bool


class _Array:
    def __init__(self, stream: Stream, loader: txn.Loader) -> None:
        self._stream, self._loader, self._device = stream, loader, stream.header.device
        self._effects: list[Effect | None] = []
        self._early_rewrites: dict[int, tuple[int, int]] = {}
        self._op = 0
        self._counts = Counter[str]()
        self._relocations: dict[int, list[Patch]] = defaultdict(list)
        for patch in patches(stream) if stream.is_elf else ():
            self._relocations[patch.op].append(patch)
        self._forget()

    def _forget(self) -> None:
        """Nothing is known of the array at the start, or once a PDI is loaded."""
        self._bds: dict[_Place, Descriptor] = {}
        self._written_at: dict[_Place, int] = {}
        self._changed: dict[_Place, Descriptor] = {}
        """These have been written since the last effect, and held this before."""
        self._users: dict[_Place, dict[_Channel, _Task]] = defaultdict(dict)
        self._channels: dict[tuple[int, ...], _Channel] = {}
        self._unused: dict[_Place | _Channel, list[int]] = defaultdict(list)
        """The effects with these indices are withdrawn if a task uses what they wrote."""

    def execute(self, op: StreamOp) -> None:
        self._op = op.index
        match op.opcode:
            case Opcode.WRITE:
                self._write(op["register"], op["value"], WORD_MAX)
            case Opcode.MASKWRITE:
                self._write(op["register"], op["value"] & op["mask"], op["mask"])
            case Opcode.BLOCKWRITE:
                relocated = {p.register + 4: p for p in self._relocations.pop(op.index, ())}
                for k, value in enumerate(op.data):
                    register = op["register"] + 4 * k
                    self._write(register, value, WORD_MAX)
                    if patch := relocated.get(register):
                        self._patch(patch.register, patch.buffer, patch.offset)
            case Opcode.DDR_PATCH:
                if not self._stream.is_elf:
                    self._patch(op["register"], op["buffer"], op["offset"])
            case Opcode.TCT if op["columns"] and op["rows"]:
                for right, up in product(range(op["columns"]), range(op["rows"])):
                    self._wait(op["column"] + right, op["row"] + up, op["direction"], op["channel"])
            case Opcode.MASKPOLL | Opcode.MASKPOLL_BUSY:
                self._poll(op["register"], op["value"], op["mask"])
            case Opcode.UPDATE_REG:
                self._update(op)
            case Opcode.NOOP:
                pass
            case _:
                self._other(op)

    def finish(self) -> Effects:
        """Neighbouring waits for tokens all have to end, so their order is of no account."""
        self._settle()
        ordered: list[Effect] = []
        for is_wait, run in groupby(filter(None, self._effects), _is_token_wait):
            effects = list(run)
            if is_wait:
                effects.sort(key=lambda effect: effect.action)
            ordered += effects
        return Effects(ordered, self._early_rewrites)

    def _write(self, address: int, value: int, mask: int) -> None:
        register = decode(self._device, address)
        if isinstance(register, BdWord):
            place = address & ~OFFSET_MASK, register.id
            self._store(place, self._bd(place).with_bits(register.word, value, mask))
            return
        if isinstance(register, ChannelRegister) and mask:
            if register.role is Role.QUEUE and mask == WORD_MAX:
                self._push(address, register, value)
                return
            if register.role is Role.QUEUE:
                self._keep_unused()
            if register.role is Role.CONTROL:
                self._control(address, register, value, mask)
                value, mask = value & ~_CONTROLLER_ID.mask, mask & ~_CONTROLLER_ID.mask
        if mask:
            bits = "" if mask == WORD_MAX else f"the bits {mask:#x} of "
            self._add(f"writes {value:#x} to {bits}{self._name(address)}")

    def _patch(self, address: int, buffer: int, offset: int) -> None:
        offset -= aperture_in(self._loader, self._device, buffer)
        register, origin = decode(self._device, address), f"buffer {buffer} + {offset:#x}"
        if not (isinstance(register, BdWord) and is_host_address(self._device, address)):
            self._add(f"patches {self._name(address)} with {origin}")
            return
        place = address & ~OFFSET_MASK, register.id
        bd = self._bd(place)
        for name, field in bd.kind.bd_fields.items():
            if name.startswith("address"):
                bd = bd.with_computed(field.word, field.mask, origin)
        self._store(place, bd)

    def _update(self, op: StreamOp) -> None:
        address, register = op["register"], decode(self._device, op["register"])
        amount = op_text(op, self._device).partition(" += ")[2]
        is_queue = isinstance(register, ChannelRegister) and register.role is Role.QUEUE
        if isinstance(register, ChannelRegister) and is_queue and op["function"] == _ADD:
            self._push(address, register, op["argument"], f" with scratchpad[{op['word']}] added")
        elif isinstance(register, BdWord):
            place = address & ~OFFSET_MASK, register.id
            bd, tile = self._bd(place), tile_name(self._device, address)
            action = f"adds {amount} to word {register.word} of a descriptor of {tile}"
            self._add(action, self._part("the descriptor", place))
            origin = f"the result of update {self._count('updates')}"
            for word, mask in zip(
                range(register.word, len(bd.words)), (WORD_MAX, HIGH_MASK), strict=False
            ):
                bd = bd.with_computed(word, mask, origin)
            self._store(place, bd)
        else:
            self._add(f"adds {amount} to {self._name(address)}")
            self._keep_unused()

    def _control(self, address: int, register: ChannelRegister, value: int, mask: int) -> None:
        channel, own = self._channel_at(address, register), mask & _CONTROLLER_ID.mask
        old, written = channel.controller_id
        if (new := (old & ~own | value & own, written | own)) != channel.controller_id:
            channel.controller_id = new
            self._add(f"sets the controller id of {channel.name} to {_controller_id(channel)}")
            if channel.last_with_token <= channel.queue.finished:
                self._unused[channel].append(len(self._effects) - 1)
        if value & _RESET.mask and "reset" in register.fields:
            self._settle()
            channel.queue.drain_to(0)

    def _push(self, address: int, register: ChannelRegister, value: int, added: str = "") -> None:
        self._settle()
        channel, fields = self._channel_at(address, register), unpack(register.fields, value)
        places = list(self._chain((address & ~OFFSET_MASK, fields["start_bd"])))
        back, ids = self._bd(places[-1]).successor, [id for _, id in places]
        facts = (
            ("number of runs", f"{fields['repeat'] + 1}{added}"),
            ("token", "asked for" if fields["token"] else "not asked for"),
            ("controller id", _controller_id(channel) if fields["token"] else "unused"),
            ("number of descriptors", str(len(places))),
            ("end", "final" if back is None else f"a link to descriptor {ids.index(back) + 1}"),
        )
        names = [f"descriptor {k + 1}" for k in range(len(places))]
        chain = map(self._part, names if len(names) > 1 else ["its descriptor"], places)
        self._add(f"starts a task on {channel.name}", Part("the task", facts), *chain)

        channel.queue.push(bool(fields["token"]))
        if fields["token"]:
            channel.last_with_token = channel.queue.pushed
            self._withdraw(channel)
        number, others = self._count("tasks"), self._counts["waits"] - channel.waits
        task = _Task(number, self._op, channel, channel.queue.pushed, others, back is not None)
        for place in places:
            self._withdraw(place)
            self._users[place][channel] = task
            self._bds[place] = self._bd(place).after(fields["repeat"] + 1)
        if back is None and self._bd(places[-1]).number("use_next_bd") != 0:
            self._keep_unused()

    def _chain(self, first: _Place) -> Iterator[_Place]:
        tile, seen = first[0], set()
        id: int | None = first[1]
        while id is not None and id not in seen:
            seen.add(id)
            yield tile, id
            id = self._bd((tile, id)).successor

    def _wait(self, column: int, row: int, direction: int, index: int) -> None:
        if direction >= len(Direction):
            self._add(f"{_TOKEN}tile ({column}, {row}), direction {direction}, channel {index}")
            return
        channel = self._channel(column, row, Direction(direction), index)
        self._add(_TOKEN + channel.name)
        self._count("waits")
        channel.waits += 1
        channel.queue.wait()

    def _poll(self, address: int, value: int, mask: int) -> None:
        register, parts = decode(self._device, address), []
        if (current := register.fields.get("current_bd")) and mask & current.mask:
            place = address & ~OFFSET_MASK, current.of(value)
            parts.append(self._part("the descriptor that it names", place))
        self._add(f"polls until the bits {mask:#x} of {self._name(address)} are {value:#x}", *parts)
        self._count("waits")
        if isinstance(register, ChannelRegister) and register.role is Role.STATUS:
            channel = self._channel_at(address, register)
            queue = self._device.kind(split_address(address)[1]).queues[register.direction]
            channel.waits += 1
            channel.queue.drain_to(queue.unfinished_after(value, mask))

    def _other(self, op: StreamOp) -> None:
        text = op_text(op, self._device)
        if op.opcode == Opcode.READ_REGS:
            pairs = zip(op.data[::2], op.data[1::2], strict=False)
            text += "".join(f", {self._name(low | high << 32)}" for low, high in pairs)
        self._add(f"has {op.form.name} {text}".rstrip())
        if op.opcode == Opcode.MERGE_SYNC:
            self._count("waits")
        elif op.opcode == Opcode.LOADPDI:
            self._forget()

    def _bd(self, place: _Place) -> Descriptor:
        tile, id = place
        return self._bds.get(place) or Descriptor.unwritten(
            self._device.kind(split_address(tile)[1]), id
        )

    def _store(self, place: _Place, bd: Descriptor) -> None:
        self._changed.setdefault(place, self._bd(place))
        self._bds[place], self._written_at[place] = bd, self._op

    def _settle(self) -> None:
        """Turns the writes to descriptors since the last effect into effects."""
        for place, before in sorted(self._changed.items()):
            bd, op, tile = (
                self._bds[place],
                self._written_at[place],
                tile_name(self._device, place[0]),
            )
            if bd == before:
                continue
            part = self._part("the new content", place)
            for task in self._users[place].values():
                if task.place_in_queue <= task.channel.queue.finished:
                    continue
                if (
                    task.is_endless
                    or self._counts["waits"] - task.channel.waits == task.other_waits
                ):
                    action = f"rewrites a descriptor that task {task.number} may still need"
                    self._append(Effect(op, f"{action}, on {task.channel.name}", (part,)))
                else:
                    self._early_rewrites.setdefault(task.number, (task.op, op))
            self._unused[place].append(len(self._effects))
            part = part._replace(facts=(("successor", f"BD {bd.successor}"),))
            self._append(Effect(op, f"writes BD {bd.id} of {tile}, and does not start it", (part,)))
        self._changed.clear()

    def _withdraw(self, used: _Place | _Channel) -> None:
        for index in self._unused.pop(used, ()):
            self._effects[index] = None

    def _keep_unused(self) -> None:
        """A task may have used any descriptor, so no later task withdraws what has been written."""
        self._settle()
        self._unused.clear()

    def _part(self, name: str, place: _Place) -> Part:
        return Part(name, (), self._bd(place), self._written_at.get(place))

    def _channel_at(self, address: int, register: ChannelRegister) -> _Channel:
        column, row, _ = split_address(address)
        return self._channel(column, row, register.direction, register.channel)

    def _channel(self, column: int, row: int, direction: Direction, index: int) -> _Channel:
        key, kind = (column, row, direction, index), self._device.kind(row)
        if key not in self._channels:
            name = f"{kind.name} ({column}, {row}) {direction.name} {index}"
            self._channels[key] = _Channel(name, kind.queues[direction].depth)
        return self._channels[key]

    def _name(self, address: int) -> str:
        return register_name(self._device, address)

    def _count(self, what: str) -> int:
        self._counts[what] += 1
        return self._counts[what]

    def _add(self, action: str, *parts: Part) -> None:
        self._settle()
        self._append(Effect(self._op, action, parts))

    def _append(self, effect: Effect) -> None:
        self._effects.append(effect)
        self._counts["size"] += 1 + len(effect.parts)
        if self._counts["size"] > limits.STREAM_EFFECTS:
            message = f"op {self._op}: the stream has too many effects to compare"
            help = f"the limit is {limits.STREAM_EFFECTS:,}, with one more for each descriptor"
            raise error_at(Code.TOO_LARGE, start_of(self._stream.name), message, help)


def _is_token_wait(effect: Effect) -> bool:
    return effect.action.startswith(_TOKEN)


def _controller_id(channel: _Channel) -> str:
    value, written = map(_CONTROLLER_ID.of, channel.controller_id)
    if written == _CONTROLLER_ID.max:
        return str(value)
    return f"{value} in the bits {written:#x}" if written else "the configuration's"
