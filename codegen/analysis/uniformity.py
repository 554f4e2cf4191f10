"""Where may controllers disagree, and does that reach a place where they must not?

A value is uniform if all controllers that compute it, in the same iterations of the loops around
it, get the same. Divergence starts at ids and at waits that may fail. It spreads to what is
computed from a divergent value, to what a divergent branch chooses, and to what a loop leaves
behind if controllers may leave it at different iterations. Votes and broadcasts stop it.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from codegen.analysis.attempts import Attempts
from codegen.diag import Code, Diagnostic, Loc, Note
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.sequence import Act, Operand, Value

_LONGEST_CHAIN = 12
_TIMES_OUT = "may time out on one controller just as it succeeds on another"
_SOURCES = {
    Act.ID: "is different on each controller",
    Act.TRY_WAIT: f"comes from a wait that {_TIMES_OUT}, even with the same operands",
    Act.TRY_AWAIT: f"comes from a wait that {_TIMES_OUT}",
}
_VOTE = "branch on a vote (all or any) or a broadcast of it"


class _Link(NamedTuple):
    """Why a value depends on another; without a `source`, why it is divergent by itself."""

    source: Value | None
    target: Value
    loc: Loc
    text: str


_Control = tuple[ir.For | ir.If, ...]
"""It lists the loops and branches around an op, outermost first."""
_Causes = dict[Value, _Link]


def divergences(sequence: ir.Sequence) -> Iterator[Diagnostic]:
    """Needs a folded sequence."""
    analysis = _Analysis()
    analysis.visit(sequence.body, ())
    return analysis.errors()


def _deciders(op: ir.For | ir.If) -> tuple[Operand, ...]:
    return op.params[-1:] if isinstance(op, ir.For) and ir.is_while(op) else traverse.deciders(op)


def _title(value: Value) -> str:
    return repr(value) if value.name else "a value"


class _Analysis:
    def __init__(self) -> None:
        self._links: dict[Value, list[_Link]] = {}
        self._sources: list[_Link] = []
        self._changing: list[_Link] = []
        """These values change from one iteration to the next by themselves."""
        self._attempts = Attempts()
        self._blocks: dict[int, ir.Block] = {}
        """It maps the `id` of each loop or branch to the block of it that is being visited."""
        self._demands: list[tuple[ir.SyncOp[ir.Operand, ir.Value], _Control]] = []

    def _link(self, sources: Iterable[Operand], target: Value, loc: Loc, text: str) -> None:
        for source in sources:
            if isinstance(source, Value):
                self._links.setdefault(source, []).append(_Link(source, target, loc, text))

    def visit(self, block: ir.Block, control: _Control) -> None:
        for op in block.ops:
            self._attempts.note(op)
            if type(op) is ir.Arith:
                verb = "chosen by" if op.operator == "select" else "computed from"
                self._link(op.args[:1], op.result, op.loc, f"is {verb} it")
                self._link(op.args[1:], op.result, op.loc, "is computed from it")
            elif type(op) is ir.If:
                for result, *sides in zip(
                    op.results, op.then.yields, op.otherwise.yields, strict=True
                ):
                    self._link(sides, result, op.loc, "takes its value on one side of this branch")
                    self._link([op.condition], result, op.loc, "is chosen by this branch on it")
            elif type(op) is ir.For:
                self._loop(op)
            elif type(op) is ir.PoolPop:
                text = "comes from a pool, and each controller has its own"
                self._sources.append(_Link(None, op.result, op.loc, text))
            elif type(op) is ir.TryAwait:
                self._sources.append(_Link(None, op.result, op.loc, _SOURCES[Act.TRY_AWAIT]))
            elif type(op) is ir.SyncOp:
                self._sync(op, control)
            if isinstance(op, ir.For | ir.If):
                for inner in traverse.blocks(op):
                    self._blocks[id(op)] = inner
                    self.visit(inner, (*control, op))

    def _loop(self, op: ir.For) -> None:
        self._link((op.lower, op.step), op.counter, op.loc, "counts by it")
        self._changing += [_Link(None, value, op.loc, "") for value in (op.counter, *op.params)]
        for param, result, *given in zip(
            op.params, op.results, op.inits, op.body.yields, strict=True
        ):
            is_flag = ir.is_while(op) and param is op.params[-1]
            self._link(given, param, op.loc, "" if is_flag else "carries it through this loop")
            self._link([param], result, op.loc, "takes it out of this loop")
            text = "is left by this loop, which controllers may leave at different iterations"
            self._link(_deciders(op), result, op.loc, text)

    def _sync(self, op: ir.SyncOp[ir.Operand, ir.Value], control: _Control) -> None:
        if op.result and op.act in _SOURCES:
            self._sources.append(_Link(None, op.result, op.loc, _SOURCES[op.act]))
            return
        if op.act is Act.WAIT:
            control = tuple(outer for outer in control if not self._is_retry(op, outer))
        self._demands.append((op, control))
        if op.result:
            self._link(op.args[1:], op.result, op.loc, "comes from the controller that it names")
            if any(type(outer) is ir.For for outer in control):
                self._changing.append(_Link(None, op.result, op.loc, ""))

    def _is_retry(self, wait: ir.SyncOp[ir.Operand, ir.Value], outer: ir.For | ir.If) -> bool:
        """Whether a controller skips the wait only if it has seen that phase complete."""
        if not isinstance(outer, ir.If):
            return False
        return self._attempts.has_passed(
            wait, outer.condition, self._blocks[id(outer)] is not outer.then
        )

    def _reach(self, starts: Iterable[_Link]) -> _Causes:
        """Searches breadth first, so that each chain is a shortest one."""
        causes: _Causes = {}
        pending = deque(starts)
        while pending:
            link = pending.popleft()
            if causes.setdefault(link.target, link) is link:
                pending += self._links.get(link.target, ())
        return causes

    def errors(self) -> Iterator[Diagnostic]:
        causes, changing = self._reach(self._sources), self._reach(self._changing)
        for op, control in self._demands:
            if op.act is Act.UNIFORM:
                yield from _declaration(op, control, causes, changing)
                continue
            for outer in control:
                if value := _first(outer, causes):
                    message = f"{op.act.value} needs all controllers, but some may not get here"
                    help = f"move it out of the {_kind(outer)}, or {_VOTE}"
                    yield _error(op.loc, message, help, value, causes, outer)
                    break


def _declaration(
    op: ir.SyncOp[ir.Operand, ir.Value], control: _Control, causes: _Causes, changing: _Causes
) -> Iterator[Diagnostic]:
    """On their k-th time here, all controllers must have the same value."""
    (value,) = op.args
    if isinstance(value, Value) and value in causes:
        message = f"this is declared uniform, but controllers may disagree on {_title(value)}"
        yield _error(op.loc, message, f"{_VOTE}, or drop the declaration", value, causes)
    elif value in changing:
        loops = [depth for depth, outer in enumerate(control) if type(outer) is ir.For]
        for outer in control[loops[0] + 1 :] if loops else ():
            if cause := _first(outer, causes):
                message = "this is declared uniform, but controllers may skip it differently"
                help = f"move it out of the {_kind(outer)}, or drop the declaration"
                yield _error(op.loc, message, help, cause, causes, outer)
                return


def _first(op: ir.For | ir.If, among: _Causes) -> Value | None:
    return next((v for v in _deciders(op) if isinstance(v, Value) and v in among), None)


def _kind(op: ir.For | ir.If) -> str:
    return "branch" if isinstance(op, ir.If) else "loop"


def _error(
    loc: Loc,
    message: str,
    help: str,
    value: Value,
    causes: _Causes,
    outer: ir.For | ir.If | None = None,
) -> Diagnostic:
    """Its notes lead from the source to the value."""
    links = [causes[value]]
    while source := links[-1].source:
        links.append(causes[source])
    shown = (
        link for link in reversed(links) if link.text and (link.target.name or not link.source)
    )
    notes: list[Note] = [(link.loc, f"{_title(link.target)} {link.text}") for link in shown]
    if (skipped := len(notes) - _LONGEST_CHAIN) > 1:
        half = _LONGEST_CHAIN // 2
        notes[half:-half] = [(notes[half][0], f"{skipped} more values follow from it")]
    notes += [(outer.loc, f"this {_kind(outer)} depends on it")] if outer else []
    return Diagnostic("error", Code.DIVERGENT_BRANCH, loc, message, help, notes)
