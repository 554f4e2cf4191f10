"""Rewrites a block from decisions about its transfers and waits, and keeps its frees in step."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile

from codegen.diag import Loc, UnrolledLoc
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.design import Channel
from codegen.ir.sequence import Operand, QueueEvent
from codegen.passes.optimize.ordering import Timeline, Transfer, Wait
from codegen.passes.optimize.survey import Survey

Note = tuple[str, Loc]


class Edits:
    def __init__(self, timeline: Timeline, survey: Survey) -> None:
        self.saved: list[Note] = []
        self.obstacles: list[Note] = []
        self._timeline = timeline
        self._survey = survey
        self._replaced: dict[int, Sequence[ir.Op]] = {}
        self._dropped: set[int] = set()
        self._moved: set[Operand] = set()
        """The configures of these tasks go."""
        self._absorbed: set[Operand] = set()
        """These tasks go altogether."""

    def drop(self, wait: Wait) -> None:
        """Drops a wait, and the token that it takes."""
        assert wait.transfer
        start = wait.transfer.start._replace(no_token=True)
        self._replaced.setdefault(wait.transfer.position, [start])
        self._dropped.add(wait.position)
        self.saved.append(("waits that order nothing", self._timeline.block.ops[wait.position].loc))

    def join(self, parts: list[Transfer], bds: tuple[ir.Bd, ...] | None, runs: int) -> None:
        """One start, where the first was, takes over the task and the token of the last.

        Without `bds`, all parts start the same task, which stays as it is.
        """
        first, last = parts[0], parts[-1]
        for part in parts[:-1]:
            if part.wait:
                self.drop(part.wait)
        self._replaced.update((part.position, ()) for part in parts)
        start = last.start._replace(repeat=runs - 1, loc=common(first.start.loc, last.start.loc))
        self._replaced[first.position] = [start]
        if bds:
            loc = common(first.task.loc, last.task.loc)
            self._replaced[first.position] = [last.task._replace(bds=bds, repeat=0, loc=loc), start]
            self._moved.update(part.task.result for part in parts)
            self._absorbed.update(part.task.result for part in parts[:-1])

    def result(self) -> ir.Block:
        """A free that followed a dropped wait now follows the wait that stands in for it."""
        block = self._timeline.block
        if not self._replaced:
            return block
        out: list[ir.Op] = []
        frees: dict[Channel, list[ir.Op]] = {}
        releases = self._last_awaits()
        for position, op in enumerate(block.ops):
            event = self._survey.event(op)
            if position in self._replaced:
                out += self._replaced[position]
            elif type(op) is ir.Configure and op.result in self._moved:
                continue
            elif event and event.kind is QueueEvent.WAIT:
                if position in self._dropped:
                    held = frees.setdefault(event.channel, [])
                    if type(op) is ir.Await and releases.get(op.task) is op:
                        held.append(ir.Free(op.task, op.loc))
                    continue
                is_gone = type(op) is ir.Await and op.task in self._absorbed
                out.append(ir.Wait(event.channel, op.loc) if is_gone else op)
                out += frees.pop(event.channel, ())
            elif type(op) is ir.Free and op.task in self._survey.tasks:
                if op.task not in self._absorbed:
                    frees.get(self._survey.tasks[op.task].origin.channel, out).append(op)
            else:
                out.append(op)
        return ir.Block(tuple(out), block.yields)

    def _last_awaits(self) -> dict[Operand, ir.Op]:
        """Finds each task's last use. An await there gives up its ids, unless there is a pool."""
        if not ir.is_straight(self._survey.sequence):
            return {}
        uses = (op for op in traverse.walk(self._timeline.block) if isinstance(op, ir.TaskUse))
        return {op.task: op for op in uses if op.task not in self._absorbed}


def common(first: Loc, last: Loc) -> Loc:
    """Gives the place of the first part, in those iterations that the last is in too."""
    pairs = zip(first.iterations, last.iterations, strict=False)
    shared = tuple(one for one, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
    return UnrolledLoc(Loc(first.source, first.offset), shared, first.calls)
