"""All the buffers and locks of a device, each with a place.

Where the file gives none, one is chosen here, and marked so that no stream can come to rely on it.
"""

from __future__ import annotations

from collections.abc import Iterable

from codegen.devices import tiles as hw
from codegen.diag.codes import Code
from codegen.frontend.mlir.attributes import Dense, MemRef
from codegen.frontend.mlir.device import DeviceReader, name_of
from codegen.frontend.mlir.literals import dense_bytes
from codegen.frontend.mlir.record import Op, keys
from codegen.ir.configuration import Configuration, LockSetting, Memory
from codegen.ir.design import Lock, Tile
from codegen.support import limits


class Resources:
    def __init__(self, device: DeviceReader, configuration: Configuration) -> None:
        self.device = device
        self.memories: dict[Op, Memory] = {}
        self.locks: dict[Op, Lock] = {}
        self._configuration = configuration
        self._bytes = 0

    def declare(self, declarations: Iterable[Op]) -> None:
        """Those with a given place come first, so that the others keep clear of them."""
        spans: dict[Tile, list[range]] = {}
        ids: dict[Tile, set[int]] = {}
        for op in sorted(declarations, key=lambda op: not has_place(op)):
            if op.name == "aie.external_buffer":
                self.memory(op, op.get("$result", MemRef)).is_external = True
                continue
            tile = self.device.tile(op, op.need("tile"))
            if op.name == "aie.lock":
                self._lock(op, tile, ids.setdefault(tile, set()))
            elif tile.kind.memory_bytes:
                self._buffer(op, tile, spans.setdefault(tile, []))

    def memory(self, op: Op, kind: MemRef) -> Memory:
        """Memory for an op, on no tile so far."""
        if op not in self.memories:
            count, bits = kind.elements, kind.element_bits
            if count is None or bits is None or kind.strides is not None:
                raise op.error(Code.BAD_BUFFER, f"the model needs a fixed, dense size, not {kind}")
            size = count if bits == 1 else (count * bits + 7) // 8
            self._bytes += size
            if self._bytes > limits.DESIGN_BYTES:
                message = f"the design's buffers come to more than {limits.DESIGN_BYTES >> 20} MiB"
                raise op.error(Code.TOO_LARGE, message)
            shape = kind.dense_shape or ()
            memory = self.memories[op] = Memory(name_of(op), shape, kind.element, size, op.loc)
            if type(content := op.fields.get("initial_value")) is Dense:
                memory.initial = dense_bytes(self.device.scanner, content, kind)
            elif content not in (None, "uninitialized", True):
                raise op.error(Code.BAD_BUFFER, "the model reads initial values as dense<...> only")
            self._configuration.memories.append(memory)
        return self.memories[op]

    def _buffer(self, op: Op, tile: Tile, taken: list[range]) -> None:
        memory = self.memory(op, op.get("$result", MemRef))
        memory.tile, memory.is_guessed = tile, not has_place(op)
        if len(taken) == limits.TILE_BUFFERS:
            raise op.error(Code.TOO_LARGE, f"{tile} has more than {limits.TILE_BUFFERS} buffers")
        if memory.is_guessed:
            for span in sorted(taken, key=lambda span: span.start):
                if span.start < memory.address + memory.size_bytes:
                    memory.address = max(memory.address, span.stop + -span.stop % 4)
        else:
            memory.address = op.get("address", int)
        if not 0 <= memory.address <= tile.kind.memory_bytes - memory.size_bytes:
            message = f"{memory.name} does not fit the memory of {tile}"
            raise op.error(Code.BAD_BUFFER, message, f"it has {tile.kind.memory_bytes} bytes")
        taken.append(range(memory.address, memory.address + memory.size_bytes))

    def _lock(self, op: Op, tile: Tile, taken: set[int]) -> None:
        op.refuse_misspellings(keys("init lockID"))
        free = next((id for id in range(tile.kind.locks) if id not in taken), -1)
        id = op.integer("lockID", 0, tile.kind.locks - 1, free, Code.BAD_LOCK)
        if id < 0 or id in taken:
            problem = "no lock is left" if id < 0 else f"lock {id} is declared twice"
            raise op.error(Code.BAD_LOCK, f"{problem} on {tile}")
        taken.add(id)
        lock = self.locks[op] = Lock(name_of(op), tile, id)
        initial = op.integer("init", 0, hw.MAX_LOCK_VALUE, 0)
        self._configuration.locks.append(LockSetting(lock, initial, not has_place(op), op.loc))


def has_place(op: Op) -> bool:
    return ("lockID" if op.name == "aie.lock" else "address") in op.fields
