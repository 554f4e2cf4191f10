"""One strided transfer: its text, the bytes that it must touch, and whether it plainly fits."""

from math import prod
from typing import NamedTuple

import numpy as np

from tests.oracle import program as p
from tests.oracle.hardware import MEM, MOST_ITERATIONS, MOST_RUNS, SHIM, Channel
from tests.oracle.stream import PAD

SIZES = ("s0", "s1", "s2", "s3")
STRIDES = ("t0", "t1", "t2", "t3")
OFFSETS = ("o0", "o1", "o2", "o3")


class Transfer(NamedTuple):
    channel: Channel
    bits: int
    is_memcpy: bool
    token: bool
    operands: dict[str, int]
    """In elements; dimension 0 is the innermost. Besides sizes and strides, a memcpy has
    `OFFSETS`, and a task has an offset, a length and a repeat count."""
    pads: tuple[tuple[int, int], ...] = ()

    @property
    def kind(self):
        return self.channel.tile.kind

    @property
    def sizes(self):
        return [self.operands[name] for name in SIZES]

    @property
    def strides(self):
        return [self.operands[name] for name in STRIDES]

    @property
    def padded_sizes(self):
        pads = (*self.pads, (0, 0), (0, 0), (0, 0))
        return [size + sum(pair) for size, pair in zip(self.sizes[:3], pads, strict=False)]

    @property
    def offset(self):
        if not self.is_memcpy:
            return self.operands["offset"]
        return sum(self.operands[o] * t for o, t in zip(OFFSETS, self.strides, strict=True))

    @property
    def runs(self):
        return self.operands["s3"] if self.is_memcpy else self.operands["repeat"] + 1

    @property
    def run_elements(self):
        """What one run sends. A task's length may leave out the pads."""
        given = self.operands.get("length", prod(self.sizes[:3]))
        return prod(self.padded_sizes) if given == prod(self.sizes[:3]) else given

    @property
    def tokens(self):
        return int(self.token or (self.is_memcpy and not self.channel.sends))

    def type_of(self, name):
        return "i32" if name in ("offset", "length", "repeat") else "i64"

    def text(self, variable=()):
        """The design. `variable` names operands that are arguments, each with its width there."""
        scalars, casts, given = [], [], dict(self.operands)
        for name, bits in dict(variable).items():
            scalars.append(argument := p.Value(name, f"i{bits}"))
            given[name], type = argument, self.type_of(name)
            if argument.type != type:
                given[name] = p.Value(f"wide_{name}", type)
                casts.append(f"{given[name]} = arith.extsi {argument} : i{bits} to {type}")
        memory, type = p.buffer(self.channel.tile, self.bits)

        def dims(names):
            return f"[{p.listed(given[name] for name in reversed(names))}]"

        if self.is_memcpy:
            body = (
                f"aiex.npu.dma_memcpy_nd({memory}{dims(OFFSETS)}{dims(SIZES)}{dims(STRIDES)})"
                f" {{id = 0 : i64, metadata = {p.symbol(self.channel)},"
                f" issue_token = {str(self.token).lower()}}} : {type}"
            )
        else:
            pads = [f"<const_pad_before = {a}, const_pad_after = {b}>" for a, b in self.pads]
            body = f"""%t = {p.configure_head(self.channel, given["repeat"])} {{
                aie.dma_bd({memory} : {type} offset = {given["offset"]} len = {given["length"]}
                    sizes = {dims(SIZES)} strides = {dims(STRIDES)}
                    {f"pad [{p.listed(reversed(pads))}]" if pads else ""})
                aie.end
            }} {p.configure_attributes(self.token, given["repeat"])}
            aiex.dma_start_task(%t)"""
        return "\n".join([*p.opening(scalars, self.bits), *casts, body, "}", "}", ""])

    def byte_addresses(self, positions):
        """Where the bytes at these positions of the data stream lie, as the DMA sees memory."""
        size = self.bits // 8
        elements, within = np.divmod(positions, size)
        shape = [*self.padded_sizes, self.sizes[3]]
        pads = [before for before, _ in self.pads] + [0] * 4
        indices = np.unravel_index(elements % prod(shape), shape, order="F")
        offsets, padding = self.offset, False
        for index, before, n, stride in zip(indices, pads, self.sizes, self.strides, strict=False):
            offsets = offsets + (index - before) * (stride if n > 1 else 0)
            padding = padding | (index < before) | (index >= before + n)
        base = 0 if self.kind is SHIM else self.kind.own_memory + p.BUFFER_ADDRESS
        return np.where(padding, PAD, base + offsets * size + within)

    @property
    def is_inside(self):
        last = self.offset + sum((n - 1) * t for n, t in zip(self.sizes, self.strides, strict=True))
        room = 1 << 47 if self.kind is SHIM else p.buffer_bytes(self.channel.tile)
        return self.offset >= 0 and (last + 1) * self.bits // 8 <= room

    @property
    def is_linear(self):
        (s0, s1, s2, _), (t0, t1, t2, _) = self.sizes, self.strides
        if self.pads or t0 != 1:
            return False
        if self.kind is SHIM:
            return (s1 == 1 or t1 == s0) and (s2 == 1 or t2 == s0 * s1)
        return (s1, s2, t1, t2) == (1, 1, 0, 0)

    def holds(self, elements, most_words):
        return elements * self.bits % 32 == 0 and elements * self.bits <= 32 * most_words

    def in_range(self, name):
        """Whether a size or stride fits its field, whatever the other operands are."""
        value, most = self.operands[name], self.kind.most
        if name == "t0" and self.bits != 32:
            return value == 1
        if name in STRIDES:
            return value >= (name != "t3") and self.holds(value, most("step0") + 1)
        limits = {"s1": most("wrap1"), "s2": most("length"), "s3": MOST_ITERATIONS}
        if name == "s2" and self.pads:
            limits["s2"] = most("wrap2")
        return value >= 1 and (
            self.holds(value, most("wrap0")) if name == "s0" else value <= limits[name]
        )

    @property
    def plainly_fits(self):
        """Whether one descriptor and one push can hold it just as it is written."""
        sizes, most = self.sizes, self.kind.most
        if min(sizes) < 1 or min(self.strides) < 0 or not 1 <= self.runs <= MOST_RUNS:
            return False
        whole = [self.offset, sizes[0], *self.strides[1:], *(self.pads[0] if self.pads else ())]
        dimensions = [3] if self.is_linear else range(4)
        lengths = prod(sizes[:3]), prod(self.padded_sizes)
        return (
            all(elements * self.bits % 32 == 0 for elements in whole)
            and all(self.in_range(SIZES[d]) for d in dimensions)
            and all(self.in_range(STRIDES[d]) for d in dimensions if sizes[d] > 1)
            and (self.bits == 32 or self.strides[0] == 1)
            and self.operands.get("length", lengths[0]) in lengths
            and self.holds(lengths[1], most("length"))
            and all(self.operands.get(name, 0) >= 0 for name in OFFSETS)
            and self.is_inside
            and (not self.pads or (self.kind is MEM and self.channel.sends and self._pads_fit))
        )

    @property
    def _pads_fit(self):
        return all(
            max(pair) * (32 if d else self.bits) <= 32 * self.kind.most(f"before{d}")
            for d, pair in enumerate(self.pads)
        )
