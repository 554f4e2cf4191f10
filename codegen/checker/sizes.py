"""Finds how large each host buffer must be, from the tasks that a finished stream starts."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

from codegen.devices import OFFSET_MASK, Device, split_address
from codegen.devices.registers import ChannelRegister, Role, decode, unpack
from codegen.devices.txn import Loader
from codegen.diag import Report
from codegen.ir.expr import WORD_MAX
from codegen.txn.ops import Opcode
from codegen.txn.patches import ADDRESS_WORD, Patch, aperture_in, patches
from codegen.txn.stream import Stream, StreamOp


def least_sizes(
    stream: Stream, device: Device, loader: Loader, registers: Mapping[int, int]
) -> dict[int, int]:
    """Gives bytes by buffer. The stream starts from the values of `registers`, and else from 0.

    What it adds to an address from the scratchpad is not counted.
    """
    shims, by_op = _Shims(device, loader, registers), defaultdict[int, list[Patch]](list)
    for patch in patches(stream):
        by_op[patch.op].append(patch)
    for op in stream.ops(Report()):
        for address, value, mask in _writes(op):
            shims.write(address, value, mask)
        shims.patched |= {patch.register: patch for patch in by_op.get(op.index, ())}
    return dict(sorted(shims.sizes.items()))


def _writes(op: StreamOp) -> Iterator[tuple[int, int, int]]:
    if op.opcode == Opcode.BLOCKWRITE:
        first = op["register"]
        yield from ((first + 4 * k, word, WORD_MAX) for k, word in enumerate(op.data))
    elif op.opcode in (Opcode.WRITE, Opcode.MASKWRITE):
        yield op["register"], op["value"], WORD_MAX if op.opcode == Opcode.WRITE else op["mask"]


class _Shims:
    def __init__(self, device: Device, loader: Loader, registers: Mapping[int, int]) -> None:
        self.sizes = defaultdict[int, int](int)
        self.patched: dict[int, Patch] = {}
        self._device, self._loader, self._kind = device, loader, device.kind(0)
        self._words = dict(registers)

    def write(self, address: int, value: int, mask: int) -> None:
        if split_address(address)[1] != 0:
            return
        self._words[address] = self._words.get(address, 0) & ~mask | value & mask
        self.patched.pop(address, None)
        register = decode(self._device, address)
        if isinstance(register, ChannelRegister) and register.role is Role.QUEUE and mask:
            push = unpack(self._kind.queue_fields, value)
            self._start(address & ~OFFSET_MASK, push["start_bd"], push["repeat"] + 1)

    def _start(self, tile: int, id: int, runs: int) -> None:
        kind, seen = self._kind, set()
        while id not in seen:
            seen.add(id)
            base = tile + kind.bd_base + id * kind.bd_stride
            words = [self._words.get(base + 4 * k, 0) for k in range(kind.bd_words)]
            bd = {name: field.of(words[field.word]) for name, field in kind.bd_fields.items()}
            iteration = self._iterate(base, bd, runs)
            if (patch := self.patched.get(base + 4 * ADDRESS_WORD)) and bd["length"]:
                offset = patch.offset - aperture_in(self._loader, self._device, patch.buffer)
                last = iteration * (bd["iteration_step"] + 1) + _furthest_word(bd)
                self.sizes[patch.buffer] = max(self.sizes[patch.buffer], offset + 4 * (last + 1))
            if bd["use_next_bd"]:
                id = bd["next_bd"]

    def _iterate(self, base: int, bd: dict[str, int], runs: int) -> int:
        """Gives the highest iteration of these runs. The descriptor keeps the next one."""
        field, first = self._kind.bd_fields["iteration_current"], bd["iteration_current"]
        address, after = base + 4 * field.word, (first + runs) % (bd["iteration_wrap"] + 1)
        self._words[address] = self._words.get(address, 0) & ~field.mask | after << field.shift
        return min(first + runs - 1, bd["iteration_wrap"])


def _furthest_word(bd: dict[str, int]) -> int:
    """The last pass through a dimension may be partial, and then an earlier one may go further."""
    left, furthest, whole = bd["length"] - 1, 0, 0
    for name in ("d0", "d1", "d2"):
        wrap, step = bd.get(f"{name}_wrap") or left + 1, bd[f"{name}_step"] + 1
        left, index = divmod(left, wrap)
        furthest = max(index * step + furthest, (index - 1) * step + whole if index else 0)
        whole += (wrap - 1) * step
    return furthest
