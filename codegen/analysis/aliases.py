"""mlir-aie's rule for a start after a free, which goes by names and by the order of the text.

`lifetimes` follows paths, and finds every start that can really come after a free. This rule also
refuses a value that the freed one flows into only on paths without the free.
"""

from __future__ import annotations

from collections.abc import Container, Iterator, Mapping

from codegen.analysis import variation
from codegen.analysis.tasks import Tasks
from codegen.diag import Code, Diagnostic
from codegen.ir import sequence as ir
from codegen.ir import traverse
from codegen.ir.sequence import Operand

_Path = tuple[tuple[ir.Block, int], ...]
"""A path lists the blocks around an op, outermost first, each with the position that leads on."""


def late_starts(sequence: ir.Sequence, tasks: Tasks) -> list[Diagnostic]:
    """Finds the first start of an alias that may follow a free. Needs tasks whose phis match."""
    flows: dict[Operand, list[Operand]] = {}
    sources: dict[Operand, list[Operand]] = {}
    for phi in tasks.phis:
        for source in (side for side in (phi.first, phi.second) if side in tasks):
            flows.setdefault(source, []).extend(phi.values)
            for value in phi.values:
                sources.setdefault(value, []).append(source)
    if not flows:
        return []
    placed = list(_paths(sequence.body, ()))
    starts: dict[Operand, list[tuple[ir.Start, _Path]]] = {}
    for op, path in placed:
        if type(op) is ir.Start:
            starts.setdefault(op.task, []).append((op, path))
    outside = {id(op): set(variation.inputs(op)) for op, _ in placed if type(op) is ir.For}
    startable = _closure(list(starts), sources)
    for free, freed_at in placed:
        if type(free) is not ir.Free or free.task not in startable:
            continue
        aliases = _closure([free.task], flows)
        for alias in aliases:
            for start, started_at in starts.get(alias, ()):
                if _may_follow(freed_at, started_at, alias, aliases, outside):
                    return [_refusal(free, start)]
    return []


def _refusal(free: ir.Free, start: ir.Start) -> Diagnostic:
    return Diagnostic(
        "error",
        Code.START_AFTER_FREE,
        start.loc,
        f"{start.task} can stand for {free.task}, and may be started after a free of that",
        "start the task inside the branch that yields it, or free it after this start",
        [(free.loc, "it is freed here")],
    )


def _paths(block: ir.Block, outer: _Path) -> Iterator[tuple[ir.Op, _Path]]:
    for position, op in enumerate(block.ops):
        path = (*outer, (block, position))
        yield op, path
        for inner in traverse.blocks(op):
            yield from _paths(inner, path)


def _closure(values: list[Operand], edges: dict[Operand, list[Operand]]) -> dict[Operand, None]:
    found = dict.fromkeys(values)
    while values:
        new = [value for value in edges.get(values.pop(), ()) if value not in found]
        found.update(dict.fromkeys(new))
        values += new
    return found


def _may_follow(
    freed_at: _Path,
    started_at: _Path,
    task: Operand,
    aliases: Container[Operand],
    outside: Mapping[int, Container[Operand]],
) -> bool:
    """`outside` has what each loop, by its `id`, takes from outside."""
    for (block, position), (other_block, other_position) in zip(freed_at, started_at, strict=False):
        if block is not other_block or position != other_position:
            return block is other_block and position < other_position
        loop = block.ops[position]
        if type(loop) is not ir.For:
            continue
        if task in loop.params:
            if loop.body.yields[loop.params.index(task)] in aliases:
                return True
        elif task in outside[id(loop)]:
            return True
    return False
