"""Which values are tasks, what is known of each, and whether the tasks of each phi fit together?

As in any SSA form, a *phi* is a value with two sources: a loop carries it from its start or from
the previous iteration, or a branch yields it from either side.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from codegen.diag import Code, Diagnostic, Loc
from codegen.ir import sequence as ir
from codegen.ir.sequence import Operand, Value


class Task(NamedTuple):
    origin: ir.Configure
    """This is the configure of a loop's initial task, or of a branch's first side."""
    token: int | None
    """It is None where it depends on the path, and so is `repeat`."""
    repeat: int | None
    longest_repeat: int


class Phi(NamedTuple):
    op: ir.For | ir.If
    values: tuple[Value, ...]
    first: Operand
    second: Operand


def draws_ids(task: ir.Configure) -> bool:
    """Whether the pool gives this task its descriptors, rather than the user."""
    return all(bd.id is None for bd in task.bds)


class Tasks(dict[Operand, Task]):
    def __init__(self, sequence: ir.Sequence) -> None:
        self.phis: list[Phi] = []
        self._find(sequence.body)
        self._spread()

    def _find(self, block: ir.Block) -> None:
        for op in block.ops:
            if type(op) is ir.Configure:
                repeat = op.repeat if type(op.repeat) is int else None
                self[op.result] = Task(op, int(op.token), repeat, repeat or 0)
            elif type(op) is ir.For:
                for param, init, result in zip(op.params, op.inits, op.results, strict=True):
                    if init in self:
                        self[param] = self[result] = self[init]
                self._find(op.body)
                positions = zip(op.params, op.results, op.inits, op.body.yields, strict=True)
                self.phis += [Phi(op, (p, r), a, b) for p, r, a, b in positions]
            elif type(op) is ir.If:
                self._find(op.then)
                self._find(op.otherwise)
                for result, a, b in zip(
                    op.results, op.then.yields, op.otherwise.yields, strict=True
                ):
                    if a in self or b in self:
                        self[result] = self[a if a in self else b]
                    self.phis.append(Phi(op, (result,), a, b))

    def _spread(self) -> None:
        """Lets each task take in what flows to it, until nothing changes."""
        flows: dict[Operand, list[Value]] = {}
        for phi in self.phis:
            for source in (side for side in (phi.first, phi.second) if side in self):
                flows.setdefault(source, []).extend(v for v in phi.values if v in self)
        pending = list(flows)
        while pending:
            source = pending.pop()
            for target in flows.get(source, ()):
                if (joined := _join(self[target], self[source])) is not None:
                    self[target] = joined
                    pending.append(target)

    def with_aliases(self, values: set[Operand]) -> set[Operand]:
        """The values, and all that share a phi with one of them, directly or not."""
        groups: dict[Operand, list[tuple[Operand, ...]]] = {}
        for phi in self.phis:
            group = (*phi.values, phi.first, phi.second)
            for value in group:
                groups.setdefault(value, []).append(group)
        found, pending = set(values), list(values)
        while pending:
            new = {value for group in groups.pop(pending.pop(), ()) for value in group} - found
            found |= new
            pending += new
        return found

    def mismatches(self) -> list[Diagnostic]:
        """Finds the phis that cannot work: by chain length, then by missing task, then channel."""
        found = [error for phi in self.phis for error in self._mismatch(phi)]
        order = (Code.CHAIN_MISMATCH, Code.ONE_SIDED_TASK, Code.DROPPED_TASK, Code.CHANNEL_MISMATCH)
        return sorted(found, key=lambda e: order.index(e.code) if e.code in order else len(order))

    def _mismatch(self, phi: Phi) -> Iterator[Diagnostic]:
        loop = type(phi.op) is ir.For
        sides = [self[side].origin for side in (phi.first, phi.second) if side in self]
        notes = [(task.loc, f"{task.result} is configured here") for task in sides]
        verb = "the loop carries" if loop else "the branches yield"
        position = f"as {phi.values[0]}"

        def error(code: Code, message: str, help: str) -> Diagnostic:
            return Diagnostic("error", code, phi.op.loc, message, help, notes)

        if len(sides) == 1 and not loop:
            message = f"only one branch yields a task {position}"
            yield error(Code.ONE_SIDED_TASK, message, "free it inside its branch instead")
        elif len(sides) == 1 and phi.first in self:
            message = f"the loop starts with a task {position}, but does not yield one for it"
            yield error(Code.DROPPED_TASK, message, "yield the same task, or a new one")
        elif len(sides) == 2:
            a, b = sides
            if len(a.bds) != len(b.bds):
                message = f"{verb} chains of {len(a.bds)} and {len(b.bds)} descriptors {position}"
                yield error(Code.CHAIN_MISMATCH, message, "make the chains equally long")
            if a.channel.control != b.channel.control:
                message = f"{verb} tasks of {a.channel} and of {b.channel} {position}"
                yield error(Code.CHANNEL_MISMATCH, message, "carry one task for each channel")
            if draws_ids(a) != draws_ids(b):
                message = f"{verb} a task with its own ids and one with the pool's {position}"
                yield error(Code.ID_SOURCE_MISMATCH, message, "give ids to both, or to neither")


def _join(a: Task, b: Task) -> Task | None:
    """What is known of `a` once `b` flows to it, or None if that is the same."""
    token = a.token if a.token == b.token else None
    repeat = a.repeat if a.repeat == b.repeat else None
    if (token, repeat) == (a.token, a.repeat) and a.longest_repeat >= b.longest_repeat:
        return None
    return Task(a.origin, token, repeat, max(a.longest_repeat, b.longest_repeat))


def not_a_task(op: ir.TaskUse, carrier: Loc | None = None) -> Diagnostic:
    """`carrier` is the loop or branch that defines the value, if one does."""
    code, message = Code.NOT_A_TASK, f"{op.task} is not a task"
    if type(op) is ir.Free:
        code, message = Code.FREE_WITHOUT_IDS, f"{message}, so it has no descriptor ids to free"
    if carrier is None:
        return Diagnostic("error", code, op.loc, message, "name the result of a configure")
    help = "a loop carries a task only if its initial value is one"
    return Diagnostic("error", code, op.loc, message, help, [(carrier, "it is defined here")])


def tokenless_await(op: ir.Await | ir.TryAwait, task: ir.Configure) -> Diagnostic:
    return Diagnostic(
        "error",
        Code.AWAIT_WITHOUT_TOKEN,
        op.loc,
        f"{op.task} is awaited, but issues no token",
        "give the task {issue_token = true}",
        [(task.loc, "it is configured here")],
    )
