"""Stand-ins: what the user puts at the far end of channels that the design leaves open."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from codegen.diag import Code, counted, error_at
from codegen.ir.design import Channel
from codegen.sim.arrays import Array, stream_bytes
from codegen.sim.kernels import blamed_on
from codegen.sim.loader import LoadedDesign

_MILLI = 1000
MOST_WORDS = 1 << 28


class StandIn:
    """Takes what the MM2S channels `inputs` send, and feeds the S2MM channels `outputs`."""

    def __init__(
        self, title: str, inputs: Sequence[Channel], outputs: Sequence[Channel], rate: float | None
    ) -> None:
        self.title = title
        self.inputs = inputs
        self.outputs = outputs
        self.channels = (*inputs, *outputs)
        self.actor = -1
        self._millicycles = round(_MILLI / rate) if rate else 0

    def attach(self, loaded: LoadedDesign) -> None:
        self._create(loaded, [0] * len(self.inputs))

    def detach(self) -> None:
        """Saves what the stand-in must keep when the model is cleared."""
        self.actor = -1

    def rewind(self) -> None:
        """Forgets what it has sent and taken. It must be detached."""

    def _create(self, loaded: LoadedDesign, block_words: list[int]) -> None:
        self._loaded = loaded
        counts = len(self.inputs), len(self.outputs)
        self.actor = loaded.handle.add_standin(block_words, *counts, self._millicycles)
        for port, channel in enumerate(self.inputs):
            _connect(loaded, loaded.actor_of(channel), self.actor, to_port=port)
        for port, channel in enumerate(self.outputs):
            _connect(loaded, self.actor, loaded.actor_of(channel), from_port=port)

    def _taken(self, port: int) -> bytes:
        return self._loaded.handle.copy_of("standin_input", self.actor, port)

    def _send(self, port: int, data: Array) -> None:
        handle = self._loaded.handle
        if data.size % 4:
            message = f"a stream carries 32-bit words, and {data.size} bytes are not whole words"
            raise error_at(Code.MISALIGNED, self._loaded.configuration.loc, message)
        if data.size:
            handle.standin_send(self.actor, port, handle.ffi.from_buffer(data), data.size // 4)


def _connect(loaded: LoadedDesign, source: int, to: int, **fields: int) -> None:
    handle = loaded.handle
    fields |= {"from": source, "to": to, "packet_id": handle.lib.NPU_NONE, "is_standin": True}
    handle.connect(handle.ffi.new("npu_flow *", fields))


class Loopback(StandIn):
    def __init__(self, source: Channel, to: Channel, rate: float | None, capacity: int) -> None:
        super().__init__("loopback", [source], [to], rate)
        self._capacity = capacity

    def attach(self, loaded: LoadedDesign) -> None:
        ends = (loaded.actor_of(channels[0]) for channels in (self.inputs, self.outputs))
        _connect(loaded, *ends, millicycles=self._millicycles, extra_words=self._capacity)


class Source(StandIn):
    def __init__(
        self, channel: Channel, data: Array | None, rate: float | None, is_default: bool = False
    ) -> None:
        """`data` is an array of bytes. A default source counts only for want of other data."""
        super().__init__("counting source" if data is None else "source", [], [channel], rate)
        self.is_default = is_default
        self._data = data
        self._sent_words = 0

    def attach(self, loaded: LoadedDesign) -> None:
        super().attach(loaded)
        if self._data is None:
            loaded.handle.standin_send(self.actor, 0, loaded.handle.ffi.NULL, self._sent_words)
        else:
            self._send(0, self._data[4 * self._sent_words :])

    def detach(self) -> None:
        if self.actor >= 0:
            before = 0 if self._data is None else self._sent_words
            self._sent_words = before + self._loaded.handle.actor(self.actor).words
        super().detach()

    def rewind(self) -> None:
        self._sent_words = 0


class Sink(StandIn):
    def __init__(self, channel: Channel, rate: float | None) -> None:
        super().__init__("sink", [channel], [], rate)
        self._earlier = b""

    def detach(self) -> None:
        self._earlier += self._taken(0)
        super().detach()

    def rewind(self) -> None:
        self._earlier = b""

    def data(self, dtype: DTypeLike = np.int32) -> Array:
        """Returns all that the channel has sent so far."""
        return np.frombuffer(bytearray(self._earlier + self._taken(0)), dtype)


class BlockKernel(StandIn):
    def __init__(
        self,
        function: Callable[..., Any],
        inputs: dict[Channel, np.dtype[Any]],
        outputs: Sequence[Channel],
        rate: float | None,
    ) -> None:
        title = f"kernel {getattr(function, '__name__', '')}".strip()
        super().__init__(title, list(inputs), outputs, rate)
        self._function = function
        self._blocks = list(inputs.values())

    def attach(self, loaded: LoadedDesign) -> None:
        self._create(loaded, [block.itemsize // 4 for block in self._blocks])

    def process(self) -> None:
        """Calls the function, once each input holds a whole block."""
        blocks = [
            np.frombuffer(bytearray(self._taken(port)), block.base).reshape(block.shape)
            for port, block in enumerate(self._blocks)
        ]
        loc = self._loaded.configuration.loc
        with blamed_on(f"the {self.title}", loc):
            returned = self._function(*blocks)
            if returned is None or not self.outputs:
                return
            results = [returned] if len(self.outputs) == 1 else list(returned)
            if len(results) != len(self.outputs):
                wanted = counted(len(self.outputs), "result")
                raise ValueError(f"it must give {wanted}, not {len(results)}")
            for port, result in enumerate(results):
                if result is not None:
                    if not isinstance(result, np.ndarray | np.generic):
                        raise TypeError(f"it gave a {type(result).__name__}, not a NumPy array")
                    self._send(port, stream_bytes(np.asarray(result), loc))
