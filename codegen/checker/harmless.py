"""Two kinds of fault are only warnings: a token that no wait takes, and a design that has ended."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property

from codegen.checker.outcome import Fault, Outcome
from codegen.checker.runner import Runner
from codegen.diag import Code, CodegenError, Diagnostic, Report
from codegen.ir.configuration import Core
from codegen.ir.control import SyncOp, TakeTokens, walk
from codegen.ir.design import Channel
from codegen.sim.hangs import Hang
from codegen.txn.ops import Opcode

_Wait = tuple[object, ...]
"""These are the first six fields of `TakeTokens`. One that is not an integer may be anything."""


class Waits:
    """The waits for tokens in all sequences of a design."""

    def __init__(self, runner: Runner) -> None:
        self._runner = runner

    def excuse_tokens(self, outcome: Outcome) -> None:
        for key, (found, _, delay, _) in list(outcome.faults.items()):
            if found.code == Code.LEFTOVER_TOKEN and delay and not self._can_take(delay.channel):
                del outcome.faults[key]
                help = "no wait of this design takes it, so it does no harm; ask for none"
                code = Code.LEFTOVER_TOKEN
                outcome.warn(Diagnostic("warning", code, found._loc, found.message, help))

    def _can_take(self, channel: Channel) -> bool:
        place = channel.tile.column, channel.tile.row, channel.direction, channel.index
        return any(all(map(_reaches, wait[:4], (*wait[4:], 1, 1), place)) for wait in self._all)

    @cached_property
    def _all(self) -> set[_Wait]:
        return set(self._find())

    def _find(self) -> Iterator[_Wait]:
        programs, stream = self._runner.sim.programs, self._runner.stream
        for op in stream.stream.ops(Report()) if stream else ():
            if op.opcode == Opcode.TCT:
                yield tuple(op[name] for name in TakeTokens._fields[:6])
        for entry in programs.entries:
            try:
                program = programs.program(entry.name, Report())
            except CodegenError:
                yield (None,) * 6
                continue
            for statement in walk(program.body):
                if isinstance(statement, TakeTokens):
                    yield tuple(v if isinstance(v, int) else None for v in statement[:6])
                elif isinstance(statement, SyncOp) and isinstance(statement.subject, Channel):
                    yield None, None, statement.subject.direction, statement.subject.index, 1, 1


def _reaches(first: object, count: object, own: int) -> bool:
    if not (isinstance(first, int) and isinstance(count, int)):
        return True
    return first <= own < first + count


def excuse_spent(runner: Runner, fault: Fault, served: int) -> Outcome | None:
    """Gives the warning that takes the place of the fault, if that comes of a part that has ended.

    The model must be as the fault's trial has left it.
    """
    context = runner.sim.last_context
    handle = context.handle
    if isinstance(fault.diagnostic, Hang):
        group = map(handle.controller, range(len(context.controllers())))
        waiting = [handle.lib.NPU_CONTROLLER, *group]
    else:
        waiting = [context.loaded.actor_of(fault.delay.channel)] if fault.delay else []
    spent = next((id for id in map(handle.find_spent, waiting) if id >= 0), None)
    if spent is None:
        return None
    loaded, title = context.loaded, context.title(spent)
    if core := loaded.cores.get(spent):
        loc = core.loc
    else:
        starts = loaded.configuration.starts
        loc = next((s.loc for s in starts if loaded.actor_of(s.channel) == spent), runner.sim.loc)
        title = f"the program of {title}"
    dispatches = "one dispatch" if served == 1 else f"{served:,} dispatches"
    message = f"{title} ends, so the design serves only {dispatches}"
    help = (
        f"load the design again before dispatch {served + 1:,}, or make this loop for ever; "
        f"--dispatches {served + 1} shows what goes wrong"
    )
    outcome = Outcome(served=served)
    outcome.warn(Diagnostic("warning", Code.SINGLE_DISPATCH, loc, message, help))
    return outcome


def excuse_long_loop(core: Core, served: int) -> Outcome:
    """Gives the warning for a core that ends only after more dispatches than were run."""
    message = (
        f"the core of {core.tile} ends after a long loop, so the design serves only so many "
        f"dispatches: {served:,} at least"
    )
    outcome = Outcome(served=served)
    help = "load the design again before the loop ends, or make it loop for ever"
    outcome.warn(Diagnostic("warning", Code.SINGLE_DISPATCH, core.loc, message, help))
    return outcome
