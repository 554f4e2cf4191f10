"""How much of each host buffer a sequence may touch, and how much it does."""

from __future__ import annotations

from copy import copy

from codegen.ir import expr as x
from codegen.ir.design import HostBuffer, LocalBuffer
from codegen.ir.expr import WORD_MAX, Int


class HostBuffers:
    def __init__(self, buffers: tuple[HostBuffer, ...], loose_types: bool) -> None:
        self._buffers = buffers
        self._loose_types = loose_types
        self._ends: dict[int, int] = {}
        self._unknown: set[int] = set()

    def limit(self, buffer: HostBuffer | LocalBuffer) -> int | None:
        """The bytes that a transfer must stay within, if there is such a limit."""
        return None if self._loose_types and type(buffer) is HostBuffer else buffer.size_bytes

    def touch(self, buffer: HostBuffer, end_bytes: Int) -> None:
        """Notes where a transfer ends. It has been checked against the limit."""
        end, limit = x.high(end_bytes), self.limit(buffer)
        if limit is not None:
            end = min(end, limit)
        elif type(end_bytes) is not int and end > WORD_MAX:
            # Only the widths of the arguments bound this, which tells a host nothing.
            self._unknown.add(buffer.position)
        self._ends[buffer.position] = max(end, self._ends.get(buffer.position, 0))

    def touch_anywhere(self, position: int) -> None:
        """Notes a raw patch or a scratchpad parameter, whose reach the compiler cannot see."""
        self._unknown.add(position)

    def measured(self) -> tuple[HostBuffer, ...]:
        """The buffers with their needed sizes. A loose one grows to what is touched."""
        buffers = tuple(map(copy, self._buffers))
        for buffer in buffers:
            if buffer.position in self._unknown:
                buffer.is_loose = self._loose_types
                continue
            buffer.needed_bytes = self._ends.get(buffer.position, 0)
            if buffer.size_bytes is not None and buffer.needed_bytes > buffer.size_bytes:
                buffer.size_bytes, buffer.shape = buffer.needed_bytes, None
        return buffers
