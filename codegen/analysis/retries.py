"""Is each `while` a retry loop: one that leaves the descriptors as they are?"""

from __future__ import annotations

from collections.abc import Iterator

from codegen.diag import Code, Diagnostic
from codegen.ir import sequence as ir
from codegen.ir import traverse

_DEEDS = {
    ir.Configure: "configures a task",
    ir.Memcpy: "configures a task",
    ir.PoolPop: "takes a descriptor",
    ir.Free: "frees a task",
    ir.PoolPush: "gives a descriptor back",
}


def bad_loops(sequence: ir.Sequence) -> Iterator[Diagnostic]:
    """Needs a folded sequence."""
    for loop in filter(ir.is_while, traverse.walk(sequence.body)):
        if op := next(
            (op for op in traverse.walk(*traverse.blocks(loop)) if type(op) in _DEEDS), None
        ):
            message = f"a while loop can only retry, and this one {_DEEDS[type(op)]}"
            help = "use a for loop with an upper bound, and a branch inside it"
            note = (op.loc, "it does so here")
            yield Diagnostic("error", Code.WHILE_LOOP, loop.loc, message, help, [note])
