"""Which polls of safe reuse may wait for a later task than the one that has the descriptor?"""

from __future__ import annotations

from collections.abc import Iterator

from codegen.analysis.events import polled_channel
from codegen.analysis.phases import rotations
from codegen.analysis.pool_use import dry_pop
from codegen.diag import Code, Loc, Report
from codegen.ir import control as c
from codegen.ir.design import Channel, Pool


def warn_of_late_polls(program: c.Program, report: Report) -> None:
    """Warns once for each pool. Only a stream needs this, since firmware counts exactly."""
    warned: set[Pool] = set()
    for channel, loc in _late_polls(program):
        if channel.pool not in warned:
            warned.add(channel.pool)
            report.warn(
                Code.LATE_POLL,
                loc,
                f"the poll that frees a descriptor of {channel} may also wait for a later task, "
                "and hangs if that task needs an op after this one",
                "await old tasks, or hold fewer descriptors; `codegen check` finds such a hang",
            )


def _late_polls(program: c.Program) -> Iterator[tuple[Channel, Loc]]:
    if dry_pop(program) is not None:  # No call gives a stream.
        return
    suspects: dict[int, c.ReclaimMask] = {}
    for position, s in enumerate(program.body if program.is_constant else c.walk(program.body)):
        if type(s) is c.ReclaimMask and s.may_be_late:
            suspects[position] = s
        elif type(s) is c.Register and s.behind:
            channel = polled_channel(program.design, s.address)
            queue = channel.queue_kind
            if not queue.counts_exactly(s.behind) or queue.poll_for(s.behind)[1] != s.mask:
                yield channel, s.loc
    found = rotations(program) if suspects else []
    counts = {at: column for rotation in found for at, column in rotation.outcomes.items()}
    for at, s in suspects.items():
        if at not in counts or not all(map(s.channel.queue_kind.counts_exactly, counts[at])):
            yield s.channel, s.loc
