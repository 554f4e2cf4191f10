"""Quick readings of the ops that unrolled sequences repeat by the thousand.

A task that is spelled like an earlier one, but for its name and its offset, is made from that
one's IR. Whatever does not match here, or could be an error, is left to the full reader.
"""

from __future__ import annotations

from codegen.diag import Loc
from codegen.frontend.mlir.scanner import SUFFIX, token
from codegen.frontend.mlir.scope import Binding, Scalar, Scope
from codegen.ir import sequence as ir

_ATTRIBUTES = r"(?:\s*+\{[^{}]{0,400}+\})?+"
_OP = token(
    rf"""(?x:
        aiex\.dma_(start|await|free)_task\(%({SUFFIX})\)(?!\s*+(?:\{{|repeat))
      | %({SUFFIX})\ =\ (aiex\.dma_configure_task[^{{}}]{{0,200}}+\{{\s*+)
        (aie\.dma_bd\(%({SUFFIX})[^%{{}}=]{{0,200}}+=\ )(?<=offset\ =\ )(\d{{1,40}}+)
        (\ [^%{{}}()]{{0,400}}+\){_ATTRIBUTES}\s*+aie\.end\s*+\}}{_ATTRIBUTES})
    )(?!\s*+loc)"""
)
_MOST_SPELLINGS = 1 << 16


class FastPath:
    def __init__(self, scope: Scope) -> None:
        self._scope = scope
        self._scanner = scope.device.scanner
        self._tasks: dict[str, tuple[ir.Configure, Binding]] = {}
        self._new: tuple[str, Binding, int, int] | None = None

    def read(self) -> bool:
        """Reads the op at the cursor if it can."""
        s, scope = self._scanner, self._scope
        found = _OP(s.text, s.pos)
        if not found:
            return False
        _, verb, used, name, head, opening, buffer, offset, rest = found.groups()
        names, loc = scope.names, Loc(s.source, s.pos)
        if verb:
            binding = names.get(used)
            if type(binding) is not Scalar:
                return False
            if verb == "start":
                scope.ops.append(ir.Start(binding.operand, None, False, loc))
            else:
                scope.ops.append((ir.Await if verb == "await" else ir.Free)(binding.operand, loc))
        else:
            spelling = head + opening + rest
            model, binding = self._tasks.get(spelling, (None, None))
            if model is None or binding is not names.get(buffer) or name in names:
                if "repeat" not in head and "bd_id" not in head:  # Those would name values.
                    self._new = spelling, names.get(buffer), s.pos, found.end()
                return False
            task, bd = ir.Value(name, 64), model.bds[0]
            task.is_task = True
            names[name] = Scalar(task, "index")
            place = Loc(s.source, found.start(6))
            bds = (bd._replace(offsets=((int(offset), 1),), loc=place),)
            scope.ops.append(ir.Configure(task, model.channel, bds, model.token, model.repeat, loc))
        s.pos = found.end()
        return True

    def learn(self) -> None:
        """Call it with the cursor after an op that the full reader has just read."""
        if self._new and len(self._tasks) < _MOST_SPELLINGS:
            (spelling, binding, start, end), self._new = self._new, None
            op = self._scope.ops[-1] if self._scope.ops else None
            if type(op) is ir.Configure and (op.loc.offset, self._scanner.pos) == (start, end):
                self._tasks[spelling] = op, binding
