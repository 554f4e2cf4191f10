"""Judges one stream, or one call of firmware, for every timing."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from codegen.codes import Code
from codegen.diagnostics import CodegenError, Diagnostic, Report
from codegen.ir.design import HostBuffer
from codegen.model.firmware import StatusError
from codegen.model.provenance import Provenance
from codegen.model.scene import Pause
from codegen.model.workbench import Workbench
from codegen.options import Order, Timing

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
    provenance: Provenance

    def run(self, bench: Workbench, timing: Timing) -> int:
        """Gives its length in ops."""
        words = array("I", self.words)  # An ELF loader edits them.
        bench.run_words(words, self.buffers, self.given, self.provenance, timing)
        return self.words[2]


class Firmware(NamedTuple):
    sequence: str
    arguments: Sequence[object]

    def run(self, bench: Workbench, timing: Timing) -> int:
        bench.run(self.sequence, self.arguments, {}, timing)
        return _WORK_PER_HEARTBEAT // 2


Subject = Stream | Firmware


class Judge:
    def __init__(self, bench: Workbench) -> None:
        self.work = 0
        """In ops, or their worth in steps of the model."""
        self.most_work: float = float("inf")
        self.openness: set[str] = set()
        """The names of `npu_openness` that any run has shown."""
        self._bench = bench
        bench.on_heartbeat = self._beat

    def _beat(self) -> None:
        self.work += _WORK_PER_HEARTBEAT
        if self.work > self.most_work:
            raise TooLong

    def faults(self, subject: Subject) -> list[Fault]:
        """One run settles it, unless the order of some events is open."""
        found, openness = self.run(subject, Timing())
        if "UNWATCHED" in openness:
            native = self._bench.native
            for number in range(native.lib.NPU_HOST_BUFFERS):
                if native.host_extent(number):
                    self._bench.watched.add(number)
            found, openness = self.run(subject, Timing())
        for timing in OTHER_TIMINGS if openness.intersection(_ORDERS) else ():
            found += self.run(subject, timing)[0]
        return list({fault.key: fault for fault in reversed(found)}.values())[::-1]

    def run(
        self, subject: Subject, timing: Timing, order: Order = "proven", pause: Pause | None = None
    ) -> tuple[list[Fault], set[str]]:
        bench, errors = self._bench, list[Diagnostic]()
        outer, bench.report, bench.order = bench.report, Report(), order
        self.work += 50
        try:
            bench.reset()
            if pause:
                bench.delay(pause.channel, pause.words)
            ops = subject.run(bench, timing)
            self.work += ops
        except StatusError as error:  # After a time-out, the sequence may mean to give up.
            may_time_out = bench.native.openness() & bench.native.lib.NPU_OPEN_ATTEMPT
            if may_time_out and error.diagnostics[0].code == Code.ASSERTION:
                self.openness.add("GAVE_UP")
            elif timing == Timing():
                raise
            else:
                errors = list(error.diagnostics)
        except CodegenError as error:
            errors = list(error.diagnostics)
        finally:
            warnings, bench.report = bench.report.warnings, outer
            if pause:
                bench.native.stall(bench.loaded.actor_of(pause.channel), (1 << 64) - 1)
        native = bench.native
        bits = (1 << k for k in range(32) if native.openness() >> k & 1)
        openness = {native.name("npu_openness", bit) for bit in bits}
        self.openness |= openness
        return [Fault(d, timing, bench.pauses.get(d)) for d in (*warnings, *errors)], openness

    def witness(self, subject: Subject, fault: Fault) -> tuple[Timing, Pause | None] | None:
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
