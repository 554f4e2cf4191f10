"""Finds the faults that any timing could bring out of one stream, or one call of firmware."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

from codegen.diag import Code, CodegenError, Diagnostic, Report
from codegen.sim.config import Delay, RunConfig
from codegen.sim.firmware import StatusError
from codegen.sim.hosts import Host, new_host
from codegen.sim.simulator import SequenceCall, Simulator, Workload

FAULTS = frozenset((
    Code.LIVE_DESCRIPTOR, Code.QUEUE_OVERFLOW, Code.LEFTOVER_TOKEN, Code.UNFINISHED_OUTPUT,
    Code.DATA_RACE, Code.CHANNEL_ERROR, Code.DOUBLE_ARRIVAL, Code.STALE_WAIT,
))  # fmt: skip
"""A run goes on after these, and so only warns of them. For a check they are errors."""

OPEN_ORDERS = {
    "MERGE": "packets of several senders merge",
    "LOCK": "a lock has several producers or consumers, or is tested for an exact value",
    "RESET": "a channel is reset while it may run",
    "MEMORY": "the sequence shares memory with a core",
    "STATUS": "a poll waits for a state that a channel only passes through",
    "ATTEMPT": "a wait may time out",
}
"""With these kinds of `npu_nondeterminism`, another schedule may order events differently."""

EAGER = RunConfig(order="proven")
_LAZY = EAGER._replace(schedule="lazy")
_RANDOM = [EAGER._replace(schedule="random", seed=seed) for seed in range(15)]
OTHER_SCHEDULES = (_LAZY, *_RANDOM)

_WORK_PER_RUN, _WORK_PER_CALL, _WORK_PER_HEARTBEAT = 50, 1000, 2000


class TooLong(Exception):
    pass


class Fault(NamedTuple):
    diagnostic: Diagnostic
    config: RunConfig = EAGER
    delay: Delay | None = None
    """An ordinary run is likely to show the fault with this delay."""
    dispatch: int = 1
    """It first shows in this dispatch, counting from 1."""

    @property
    def key(self) -> tuple[object, ...]:
        """The same mistake has the same key, whatever the arguments."""
        found = self.diagnostic
        place = found._loc.offset if found._loc.source.text else self.delay and self.delay.channel
        return found.severity, found.code, found.file, place


class ScheduleExplorer:
    """Each run starts from the memory that the design and the `given` buffers have now.

    A run has so many `dispatches`, one after the other on the same array.
    """

    def __init__(
        self, sim: Simulator, given: Sequence[Host | None] = (), dispatches: int = 1
    ) -> None:
        self.sim = sim
        self.given = given
        self.dispatches = dispatches
        self.work = 0
        """This counts the ops that have run, and the model's own steps at their worth in ops."""
        self.most_work: float = float("inf")
        self.nondeterminism: set[str] = set()
        """These are the kinds of `npu_nondeterminism` that any run has shown."""
        self._restore_design = sim.snapshot()
        self._watched = frozenset[int]()

    def spend(self, work: int) -> None:
        self.work += work
        if self.work > self.most_work:
            raise TooLong

    def _on_heartbeat(self) -> None:
        self.spend(_WORK_PER_HEARTBEAT)

    def faults(self, workload: Workload) -> list[Fault]:
        """One run finds them all, unless the order of some events depends on the schedule."""
        found, handle = self.run(workload), self.sim.handle
        if "UNWATCHED" in self._last_nondeterminism():
            self._watched |= set(filter(handle.host_extent, range(handle.lib.NPU_HOST_BUFFERS)))
            found = self.run(workload)
        if self._last_nondeterminism() & OPEN_ORDERS.keys():
            for config in OTHER_SCHEDULES:
                found += self.run(workload, config)
        return list({fault.key: fault for fault in reversed(found)}.values())[::-1]

    def run(self, workload: Workload, config: RunConfig = EAGER) -> list[Fault]:
        self._restore_design()
        found, report = list[Fault](), Report()
        try:
            for number in range(1, self.dispatches + 1):
                # The model ends all delays with the dispatch, as it does in the replay.
                own = config if number == 1 else config._replace(delay=None)
                known, errors = len(report.warnings), self._dispatch(workload, own, report)
                delays = self.sim.last_run._delays if self.sim.last_run else {}
                new = *report.warnings[known:], *errors
                found += [Fault(item, config, delays.get(item), number) for item in new]
                if errors or self.sim.has_failed:
                    break
        finally:
            self.restore_inputs()
        return found

    def restore_inputs(self) -> None:
        for number, host in enumerate(self.given):
            if host and (self.dispatches > 1 or self.sim.handle.host_extent(number)):
                host.array = new_host(host.buffer, host.content, self.sim.loc).array

    def _dispatch(self, workload: Workload, config: RunConfig, report: Report) -> list[Diagnostic]:
        """Returns the errors, and leaves the warnings in the report."""
        errors = list[Diagnostic]()
        own = config._replace(
            skips_kernels=True, watched=self._watched, on_heartbeat=self._on_heartbeat
        )
        self.work += _WORK_PER_RUN
        try:
            self.sim.run(workload, own, report)
            if isinstance(workload, SequenceCall):
                self.work += _WORK_PER_CALL
            else:
                self.work += workload.stream.header.ops
        except StatusError as error:  # After a time-out, the sequence may mean to give up.
            may_time_out = "ATTEMPT" in self._last_nondeterminism()
            if may_time_out and error.diagnostics[0].code == Code.ASSERTION:
                self.nondeterminism.add("GAVE_UP")
            elif config.schedule == "eager":
                raise
            else:
                errors = list(error.diagnostics)
        except CodegenError as error:
            errors = list(error.diagnostics)
        self.nondeterminism |= self._last_nondeterminism()
        return errors

    def _last_nondeterminism(self) -> set[str]:
        handle = self.sim.handle
        bits = handle.nondeterminism()
        return {handle.name("npu_nondeterminism", 1 << k) for k in range(32) if bits >> k & 1}

    def reproduce(self, workload: Workload, fault: Fault) -> RunConfig | None:
        """Looks for an ordinary run that shows the fault."""
        code = fault.diagnostic.code
        tries = [] if code == Code.DATA_RACE else [_LAZY]
        tries.append(fault.config._replace(delay=fault.delay))
        if isinstance(workload, SequenceCall):
            tries += _RANDOM
        elsewhere = None
        for config in tries:
            ordinary = config._replace(order="races" if config.delay else "ignored")
            with suppress(TooLong):
                shown = self.run(workload, ordinary)
                if any(other.key == fault.key for other in shown):
                    return config
                if any(other.diagnostic.code == code for other in shown):
                    elsewhere = elsewhere or config
        # For these two, it depends on the timing at which transfer the fault is found.
        return elsewhere if code in (Code.DATA_RACE, Code.UNFINISHED_OUTPUT) else None
