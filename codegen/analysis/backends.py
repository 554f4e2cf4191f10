"""Can a stream express a program, and do its controllers keep their rules?"""

from __future__ import annotations

from codegen.diag import Code, CodegenError, error_at
from codegen.ir import control as c
from codegen.ir import sequence as ir
from codegen.ir import traverse


def for_stream(program: c.Program) -> c.Program:
    """The same program, unless it needs more than a stream can do."""
    if not program.needs_firmware:
        return program
    why = "a stream cannot branch on what happens, and none of its waits can time out"
    help = "use emit --backend firmware, run or check"
    for s in c.walk(program.body):
        if isinstance(s, c.Loop) and s.is_while:
            help = (
                "use a for loop with an upper bound; or for a retry loop, emit --backend firmware"
            )
            raise error_at(Code.WHILE_LOOP, s.loc, f"a while loop needs firmware: {why}", help)
        if isinstance(s, c.SyncOp):
            raise error_at(Code.UNSUPPORTED_OP, s.loc, f"{s.act.value} needs firmware: {why}", help)
    message = "controllers with columns of their own need firmware: a stream has just one"
    raise error_at(Code.UNSUPPORTED_OP, program.loc, message, help)


def check_controllers(sequence: ir.Sequence) -> ir.Sequence:
    """Needs a folded sequence, and gives it back unless a retry loop or a branch is at fault."""
    if any(type(op) is ir.SyncOp or ir.is_while(op) for op in traverse.walk(sequence.body)):
        from codegen.analysis import retries, uniformity

        if errors := [*retries.bad_loops(sequence), *uniformity.divergences(sequence)]:
            raise CodegenError(errors)
    return sequence
