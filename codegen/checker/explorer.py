"""Judges one stream, or one call of firmware, for every timing."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from codegen.diag.codes import Code
from codegen.diag.diagnostics import CodegenError, Diagnostic, Report
from codegen.driver.options import Order, Timing
from codegen.ir.design import HostBuffer
from codegen.sim.context import Pause
from codegen.sim.firmware import StatusError
from codegen.sim.simulator import Simulator
from codegen.sim.source_map import SourceMap

FAULTS = frozenset((
    Code.LIVE_DESCRIPTOR, Code.QUEUE_OVERFLOW, Code.LEFTOVER_TOKEN, Code.UNFINISHED_OUTPUT,
    Code.DATA_RACE, Code.CHANNEL_ERROR, Code.DOUBLE_ARRIVAL, Code.STALE_WAIT,
))  # fmt: skip
"""What the model only warns of, since a run goes on."""
OTHER_TIMINGS = (Timing("lazy"), *(Timing("random", seed) for seed in range(15)))
_ORDERS = ("MERGE", "LOCK", "RESET", "MEMORY", "STATUS", "ATTEMPT")
_WORK_PER_HEARTBEAT = 2000


class TooLong(Exception):
    pass


class Fault(NamedTuple):
    diagnostic: Diagnostic
    timing: Timing
    pause: Pause | None

    @property
    def key(self) -> tuple[object, ...]:
        """Equal for the same mistake, whatever the arguments."""
        found = self.diagnostic
        place = found._loc.offset if found._loc.source.text else self.pause and self.pause.channel
        return found.severity, found.code, found.file, place


class Stream(NamedTuple):
    words: array[int]
    buffers: Sequence[HostBuffer]
    given: Sequence[object]
    source_map: SourceMap

    def run(self, sim: Simulator, timing: Timing) -> int:
        """Gives its length in ops."""
        words = array("I", self.words)  # An ELF loader edits them.
        sim.run_words(words, self.buffers, self.given, self.source_map, timing)
        return self.words[2]


class Firmware(NamedTuple):
    sequence: str
    arguments: Sequence[object]

    def run(self, sim: Simulator, timing: Timing) -> int:
        sim.run(self.sequence, self.arguments, {}, timing)
        return _WORK_PER_HEARTBEAT // 2


Workload = Stream | Firmware


class ScheduleExplorer:
    def __init__(self, sim: Simulator) -> None:
        self.work = 0
        """In ops, or their worth in steps of the model."""
        self.most_work: float = float("inf")
        self.nondeterminism: set[str] = set()
        """The names of `npu_nondeterminism` that any run has shown."""
        self._sim = sim
        sim.on_heartbeat = self._beat

    def _beat(self) -> None:
        self.work += _WORK_PER_HEARTBEAT
        if self.work > self.most_work:
            raise TooLong

    def faults(self, subject: Workload) -> list[Fault]:
        """One run settles it, unless the order of some events is open."""
        found, nondeterminism = self.run(subject, Timing())
        if "UNWATCHED" in nondeterminism:
            handle = self._sim.handle
            for number in range(handle.lib.NPU_HOST_BUFFERS):
                if handle.host_extent(number):
                    self._sim.watched.add(number)
            found, nondeterminism = self.run(subject, Timing())
        for timing in OTHER_TIMINGS if nondeterminism.intersection(_ORDERS) else ():
            found += self.run(subject, timing)[0]
        return list({fault.key: fault for fault in reversed(found)}.values())[::-1]

    def run(
        self, subject: Workload, timing: Timing, order: Order = "proven", pause: Pause | None = None
    ) -> tuple[list[Fault], set[str]]:
        sim, errors = self._sim, list[Diagnostic]()
        outer, sim.report, sim.order = sim.report, Report(), order
        self.work += 50
        try:
            sim.reset()
            if pause:
                sim.delay(pause.channel, pause.words)
            ops = subject.run(sim, timing)
            self.work += ops
        except StatusError as error:  # After a time-out, the sequence may mean to give up.
            may_time_out = sim.handle.nondeterminism() & sim.handle.lib.NPU_OPEN_ATTEMPT
            if may_time_out and error.diagnostics[0].code == Code.ASSERTION:
                self.nondeterminism.add("GAVE_UP")
            elif timing == Timing():
                raise
            else:
                errors = list(error.diagnostics)
        except CodegenError as error:
            errors = list(error.diagnostics)
        finally:
            warnings, sim.report = sim.report.warnings, outer
            if pause:
                sim.handle.stall(sim.loaded.actor_of(pause.channel), (1 << 64) - 1)
        handle = sim.handle
        bits = (1 << k for k in range(32) if handle.nondeterminism() >> k & 1)
        nondeterminism = {handle.name("npu_nondeterminism", bit) for bit in bits}
        self.nondeterminism |= nondeterminism
        return [Fault(d, timing, sim.pauses.get(d)) for d in (*warnings, *errors)], nondeterminism

    def witness(self, subject: Workload, fault: Fault) -> tuple[Timing, Pause | None] | None:
        """How an ordinary run shows the fault, if any does."""
        if fault.diagnostic.code not in FAULTS:
            return fault.timing, None
        is_race = fault.diagnostic.code == Code.DATA_RACE
        tries: list[tuple[Timing, Pause | None]] = [] if is_race else [(Timing("lazy"), None)]
        tries.append((fault.timing, fault.pause))
        tries += [(timing, None) for timing in OTHER_TIMINGS[1:] if isinstance(subject, Firmware)]
        elsewhere = None
        for timing, pause in tries:
            with suppress(TooLong):
                shown, _ = self.run(subject, timing, "races" if pause else "ignored", pause)
                if any(other.key == fault.key for other in shown):
                    return timing, pause
                if any(other.diagnostic.code == fault.diagnostic.code for other in shown):
                    elsewhere = elsewhere or (timing, pause)
        # Which transfer these two are found at depends on the timing.
        return elsewhere if is_race or fault.diagnostic.code == Code.UNFINISHED_OUTPUT else None
