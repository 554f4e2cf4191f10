"""`Model`, the public face of the simulator."""

from __future__ import annotations

import operator
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, Literal, Protocol

import numpy as np
from numpy.typing import DTypeLike

from codegen.devices.tiles import Direction
from codegen.devices.txn import Loader
from codegen.diag import CodegenWarning, Report
from codegen.driver.options import BACKENDS, Selection, check_choice, checked_options
from codegen.ir.design import Channel
from codegen.ir.module import Input
from codegen.sim import arrays, standins
from codegen.sim.arrays import Array
from codegen.sim.config import (
    SCHEDULES,
    SLOWEST_COLUMN,
    SLOWEST_RATE,
    WAIT_LIMIT,
    RunConfig,
    Schedule,
)
from codegen.sim.core_rates import core_with_rates
from codegen.sim.kernels import Kernel, c_kernel
from codegen.sim.names import find_channel, find_lock
from codegen.sim.result import Run
from codegen.sim.simulator import SequenceCall, Simulator, open_design
from codegen.support.files import StrPath
from codegen.txn.reader import read_stream


class Sink(Protocol):
    def data(self, dtype: DTypeLike = np.int32) -> Array:
        """Returns all that the channel has sent so far."""


class Model:
    """One device of a design, on a model of the array. Its state lasts from run to run.

    A channel is named by its allocation or objectfifo, or as `COLUMN,ROW,MM2S0`. A `rate` is in
    32-bit words a cycle; without one, a stand-in keeps up with its channels. The attributes
    `sequence`, `backend`, `schedule`, `seed` and `wait_limit` may be changed between runs.
    """

    def __init__(
        self,
        file: Input,
        *,
        device: str | None = None,
        sequence: str | None = None,
        backend: Literal["txn", "firmware"] | None = None,
        schedule: Schedule = "eager",
        seed: int = 0,
        wait_limit: int = WAIT_LIMIT,
        loader: Loader | None = None,
        queue_guard: bool = True,
        safe_reuse: bool = True,
        loose_types: bool = False,
        optimize: bool = False,
        profile: StrPath | None = None,
        ct: StrPath | None = None,
    ) -> None:
        self.sequence = sequence
        self.backend = backend
        self.schedule = schedule
        self.seed = seed
        self.wait_limit = wait_limit
        self._skips_kernels = False
        self._config()  # A bad value is refused before the file is read.
        self._report = Report()
        options = checked_options(loader, queue_guard, safe_reuse, loose_types, profile, optimize)
        self._sim = open_design(file, Selection(device, sequence), options, self._report)
        with self._reporting():
            if ct is not None:
                self._sim.programs.load_script(ct, self._sim.device)

    # Running.

    def run(self, /, *args: object, **named: object) -> Run:
        """Runs the emitted C: a builder, whose stream is then executed, or the firmware.

        Arrays are the buffers and integers the scalars, each in order or by name. An array is
        used in place. A buffer that is left out, or given as None, starts as zeros.
        """
        with self._reporting():
            call = SequenceCall(self.sequence, args, named)
            return self._sim.run(call, self._config(), self._report)

    def run_stream(self, stream: bytes | bytearray | memoryview | StrPath, *buffers: object) -> Run:
        """Executes a stream from any tool, given as its content or by its path."""
        read = read_stream(stream)
        with self._reporting():
            call = self._sim.stream_call(read, self.sequence, self._report, buffers)
            return self._sim.run(call, self._config(), self._report)

    def reset(self) -> None:
        """Loads the design afresh, as a driver does after a time-out. A failed run needs this.

        Kernels, stand-ins and faults stay. Sources start again, and sinks are emptied.
        """
        self._sim.reset()

    @property
    def last_run(self) -> Run | None:
        """A run that failed is kept too, for its summary and its timeline."""
        return self._sim.last_run

    def buffer(self, name: str) -> Array:
        """The live memory of an `aie.buffer` or an `aie.external_buffer`."""
        found = [m for m in self._sim.loaded.data if m.name[1:] == name.lstrip("@%")]
        if len(found) != 1:
            raise self._sim.misuse(f"{name!r} does not name one buffer of the design")
        return arrays.typed(self._sim.loaded.data[found[0]], found[0].element, found[0].shape)

    @property
    def scratchpad(self) -> Array:
        """The 32 words that `create_scratchpad` copies from the host."""
        handle = self._sim.handle
        size = 4 * handle.lib.NPU_SCRATCHPAD_WORDS
        return np.frombuffer(handle.memory(handle.scratchpad(), size), np.uint32)

    # What the design leaves open.

    def bind(
        self, name: str, function: Callable[..., Any] | StrPath, *, cycles: int | None = None
    ) -> None:
        """Gives a kernel that cores call: a Python function, or a .c file or library that has it.

        A call takes `cycles`, or else as many as its largest buffer has words.
        """
        name = name.removeprefix("@")
        if name not in (known := self._sim.kernel_names()):
            help = f"they call {', '.join(sorted(known)) or 'none'}"
            raise self._sim.misuse(f"no core calls a kernel named @{name}", help)
        if not callable(function):
            function = c_kernel(function, name)
        self._sim.kernels[name] = Kernel(function, cycles and _within("cycles", cycles, 1 << 40))

    def core_rates(self, tile: str, rates: str) -> None:
        """Says what a core does whose code is not in the file, such as `8*(a+b), c`.

        The tile is `COLUMN,ROW`, or `all` for each such core. Call this before the first run.
        """
        sim, programs = self._sim, self._sim.core_programs
        cores = [(f"{c.tile.column},{c.tile.row}", image, c) for image, c in sim.opaque_cores()]
        names = dict.fromkeys(name for name, _, _ in cores)
        chosen = [(image, c) for name, image, c in cores if "".join(tile.split()) in (name, "all")]
        if not sim.is_fresh:
            raise sim.misuse("a core's rates must be given before the first run")
        if not chosen:
            help = f"the tiles that lack both are: {'; '.join(names) or 'none'}"
            raise sim.misuse(f"{tile!r} names no core that lacks both code and rates", help)
        for configuration, core in chosen:  # Bad rates are refused before anything changes.
            core_with_rates(configuration, core.tile, rates, core.loc)
        programs.rates |= {(core.tile.column, core.tile.row): rates for _, core in chosen}
        sim.reloader()()

    def loopback(
        self, source: str, to: str, *, rate: float | None = None, capacity: int = 0
    ) -> None:
        """Joins an MM2S channel to an S2MM one. `capacity` adds that many words of buffering."""
        ends = self._channel(source, Direction.MM2S), self._channel(to, Direction.S2MM)
        words = _within("capacity", capacity, standins.MOST_WORDS)
        self._sim.attach(standins.Loopback(*ends, _rate(rate), words))

    def source(
        self, channel: str, data: Array | bytes | None = None, *, rate: float | None = None
    ) -> None:
        """Feeds an S2MM channel with `data`, or else with the words 0, 1, 2 and so on."""
        if isinstance(data, bytes | bytearray | memoryview):
            data = np.frombuffer(data, np.uint8)
        if data is not None and not isinstance(data, np.ndarray):
            raise TypeError("data must be a NumPy array of numbers, or bytes")
        if data is not None and data.nbytes % 4:
            raise self._sim.misuse(f"a source sends 32-bit words, not {data.nbytes} bytes")
        end = self._channel(channel, Direction.S2MM)
        words = None if data is None else arrays.stream_bytes(data, self._sim.loc)
        self._sim.attach(standins.Source(end, words, _rate(rate)))

    def sink(self, channel: str, *, rate: float | None = None) -> Sink:
        """Takes, and keeps, all that an MM2S channel sends."""
        sink = standins.Sink(self._channel(channel, Direction.MM2S), _rate(rate))
        self._sim.attach(sink)
        return sink

    def kernel(
        self,
        function: Callable[..., Any],
        inputs: Mapping[str, DTypeLike],
        outputs: Sequence[str] | str = (),
        *,
        rate: float | None = None,
    ) -> None:
        """Calls `function` with one block from each input, and sends what it returns.

        `inputs` gives each MM2S channel its block, such as `(np.int16, (64, 32))`. The function
        returns an array, or one for each of several outputs, or None to send nothing this time.
        """
        blocks = {self._channel(name, Direction.MM2S): np.dtype(b) for name, b in inputs.items()}
        if not blocks or len(blocks) < len(inputs):
            raise ValueError("a kernel needs at least one input, and each only once")
        for block in blocks.values():
            size = block.itemsize
            if block.hasobject or size % 4 or not 0 < size <= standins.MOST_WORDS:
                raise ValueError(f"a block must be a whole number of 32-bit words, not {block}")
        names = [outputs] if isinstance(outputs, str) else outputs
        ends = [self._channel(name, Direction.S2MM) for name in names]
        self._sim.attach(standins.BlockKernel(function, blocks, ends, _rate(rate)))

    # Faults.

    def stall(self, channel: str, *, after: int = 0) -> None:
        """The channel moves `after` more words, and then none."""
        actor = self._sim.loaded.actor_of(self._channel(channel))
        self._sim.handle.stall(actor, _within("after", after, 1 << 62))

    def delay(self, channel: str, *, after: int = 0) -> None:
        """Stalls the channel, but only until nothing else can go on.

        Before the first run, this also makes the model warn of transfers that race.
        """
        actor = self._sim.loaded.actor_of(self._channel(channel))
        self._sim.handle.delay(actor, _within("after", after, 1 << 62))
        self._sim.has_delays = True

    def slow(self, columns: Iterable[int], factor: int) -> None:
        """The channels and cores of these columns take `factor` times as long."""
        if not 1 <= operator.index(factor) <= SLOWEST_COLUMN:
            raise ValueError(f"factor must be in 1..{SLOWEST_COLUMN}, not {factor}")
        for column in columns:
            if not 0 <= column < self._sim.device.columns:
                raise self._sim.misuse(f"{self._sim.device.name} has no column {column}")
            self._sim.handle.slow(column, factor)

    def hold(self, lock: str) -> None:
        """Nothing can acquire the lock, which is given by name or as `COLUMN,ROW,ID`."""
        self._sim.hold(find_lock(self._sim.loaded, lock))

    def resume(self) -> None:
        """Ends every stall, delay, hold and slowing."""
        self._sim.end_faults()

    def _channel(self, name: str, direction: Direction | None = None) -> Channel:
        return find_channel(self._sim.loaded, name, direction)

    def _config(self) -> RunConfig:
        check_choice("schedule", self.schedule, SCHEDULES)
        check_choice("backend", self.backend or "txn", BACKENDS[:2])
        seed, limit = (_within(k, getattr(self, k), (1 << 64) - 1) for k in ("seed", "wait_limit"))
        return RunConfig(self.schedule, seed, limit, self.backend, self._skips_kernels)

    @contextmanager
    def _reporting(self) -> Iterator[None]:
        """A run that fails keeps its warnings in `last_run`."""
        try:
            yield
            found = self._report.warnings
        finally:
            self._report.start_afresh()
        for warning in found:
            warnings.warn(CodegenWarning(warning), stacklevel=4)


class SetupModel(Model):
    """A command passes this to `setup(model)`, so that it acts on the command's own simulator."""

    def __init__(self, sim: Simulator, sequence: str | None, skips_kernels: bool) -> None:
        self.sequence, self.backend, self._skips_kernels = sequence, None, skips_kernels
        self.schedule, self.seed, self.wait_limit = "eager", 0, WAIT_LIMIT
        self._sim, self._report = sim, Report()


def _within(name: str, value: int, most: int) -> int:
    if not 0 <= operator.index(value) <= most:
        raise ValueError(f"{name} must be in 0..{most}, not {value}")
    return operator.index(value)


def _rate(rate: float | None) -> float | None:
    if rate is not None and not rate >= SLOWEST_RATE:
        raise ValueError(f"a rate must be at least {SLOWEST_RATE} words a cycle, not {rate}")
    return rate
