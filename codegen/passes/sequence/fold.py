"""Inlines calls, folds constants, and removes the control flow that they decide."""

from __future__ import annotations

from collections.abc import Iterable

from codegen.analysis import variation
from codegen.diag import Code, CodegenError, Iteration, Loc, Report, UnrolledLoc, error_at
from codegen.ir import arith, traverse
from codegen.ir import sequence as ir
from codegen.ir.checks import Checker
from codegen.ir.design import HostBuffer
from codegen.ir.sequence import Operand, Value
from codegen.support import limits

UNROLL_OPS = 65_536
"""A constant loop that executes more ops than this stays a loop."""
NESTED_UNROLL_OPS = 1024
"""This is the limit inside another loop that stays."""
VARYING_UNROLL_OPS = 512
"""This is the limit for a loop that uses a run-time value, since each copy of that is code."""
_UNROLL_OPS_IN_ALL = 1_000_000
_FOLDED = frozenset((ir.Arith, ir.For, ir.If, ir.Call))


def fold(sequence: ir.Sequence, report: Report, keeps_loops: bool) -> ir.Sequence:
    """Keeps the effects of the sequence, and leaves no `Call` and no `select` of tasks.

    In the result, `Value.varies` is false for values that are the same in every call.
    """
    kinds = _FOLDED.intersection(map(type, sequence.body.ops))
    if not kinds:
        return sequence
    folder = _Folder(sequence, report, keeps_loops)
    if folder.least_work(sequence.body, through_loops=not keeps_loops) > limits.SEQUENCE_OPS:
        raise _too_many_ops(sequence.loc)
    if not keeps_loops and kinds != {ir.Arith}:
        _Counter(sequence).block(sequence.body, [])
    ops: list[ir.Op] = []
    folder.block(sequence.body, ops)
    folded = sequence.with_ops(_with_one_scratchpad(ops, folder.scratchpads, report))
    if folder.carries:
        variation.spread(folded.body)
    return folded


def unrolled_ops(sequence: ir.Sequence) -> int:
    """The ops that unrolling every constant loop is sure to visit."""
    return _Counter(sequence).least_work(sequence.body, through_loops=True)


def _too_many_ops(loc: Loc) -> CodegenError:
    message = f"inlined and unrolled, this comes to more than {limits.SEQUENCE_OPS:,} ops"
    return error_at(Code.TOO_LARGE, loc, message, "with --no-safe-reuse, no constant loop stays")


class _OverBudget(Exception):
    pass


class _Folder:
    def __init__(self, sequence: ir.Sequence, report: Report, keeps_loops: bool) -> None:
        self.carries = False
        """A loop that stays carries values, which may come to vary in later iterations."""
        self.scratchpads: list[ir.CreateScratchpad] = []
        """Inlined sequences create these."""
        self._report = report
        self._keeps_loops = keeps_loops
        self._inputs: dict[int, list[Value]] = {}
        self._callees: list[ir.Sequence] = []
        self._calls: tuple[Loc, ...] = ()
        self._checker = Checker(sequence.loc)
        self._operands: dict[Value, Operand] = {}
        self._views: dict[HostBuffer, ir.View] = {}
        self._sizes: dict[tuple[ir.Sequence, bool], int] = {}
        self._iterations: tuple[Iteration, ...] = ()
        self._work = 0
        self._deadline: int | None = None
        """The unrolling of the present loop is given up when the work passes this."""
        self._depth = self._loops = 0

    def least_work(self, block: ir.Block, through_loops: bool) -> int:
        """Ops that folding the block is sure to visit."""
        total = 1
        for op in block.ops:
            total += 1
            if type(op) is ir.Call:
                key = op.callee, through_loops
                if key not in self._sizes:
                    self._sizes[key] = self.least_work(op.callee.body, through_loops)
                total += self._sizes[key]
            elif type(op) is ir.For:
                trips = self._trips(op, op.lower, op.upper, op.step)
                times = 1 if trips is None else _count(trips) if through_loops else bool(trips)
                total += times and times * self.least_work(op.body, through_loops)
            elif type(op) is ir.If:
                total += min(self.least_work(part, through_loops) for part in traverse.blocks(op))
        return total

    def _trips(self, op: ir.For, lower: Operand, upper: Operand, step: Operand) -> range | None:
        """The counter's values, if they are constant. Lowering refuses a step below 1."""
        if type(lower) is not int or type(upper) is not int or type(step) is not int:
            return None
        if op.unsigned:
            lower, upper, step = (bound % (1 << op.counter.bits) for bound in (lower, upper, step))
        return range(lower, upper, step) if step > 0 else None

    def _get(self, operands: Iterable[Operand]) -> tuple[Operand, ...]:
        return tuple([o if isinstance(o, int) else self._operands.get(o, o) for o in operands])

    def _bind(self, values: Iterable[Value], operands: Iterable[Operand]) -> None:
        self._operands.update(zip(values, operands, strict=True))

    def _copy(self, value: Value, *inputs: Operand) -> Value:
        copy = self._operands[value] = Value(value.name, value.bits, value.bounds)
        copy.is_task = value.is_task
        copy.varies = _vary(inputs)
        return copy

    def block(self, block: ir.Block, out: list[ir.Op]) -> tuple[Operand, ...]:
        self._work += len(block.ops) + 1
        if self._deadline is not None and self._work > self._deadline:
            raise _OverBudget
        if block.ops and self._work > 2 * limits.SEQUENCE_OPS:
            raise _too_many_ops(block.ops[0].loc)
        for op in block.ops:
            if type(op) is ir.Arith:
                self._arith(op, out)
            elif type(op) is ir.For:
                self._for(op, out)
            elif type(op) is ir.If:
                self._if(op, out)
            elif type(op) is ir.Call:
                self._call(op, out)
            elif type(op) is ir.CreateScratchpad and self._callees:
                self.scratchpads.append(op)
            else:
                if type(op) is ir.Configure:
                    self._copy(op.result)
                elif isinstance(op, ir.PoolPop | ir.TryAwait | ir.SyncOp) and op.result:
                    self._copy(op.result).varies = True
                elif type(op) is ir.Patch and self._callees and op.view is None:
                    self._check_patch(op)
                out.append(self._placed(traverse.substitute(op, self._operands, self._views)))
        return self._get(block.yields)

    def _placed(self, op: ir.Op) -> ir.Op:
        """The op, with the iterations and the calls that it is a copy for."""
        iterations, calls = self._iterations, self._calls
        if not iterations and not calls:
            return op
        if type(op) is ir.Configure:
            bds = (bd._replace(loc=UnrolledLoc(bd.loc, iterations, calls)) for bd in op.bds)
            op = op._replace(bds=tuple(bds))
        return op._replace(loc=UnrolledLoc(op.loc, iterations, calls))

    def _nested(self, block: ir.Block, loc: Loc, is_loop: bool = False) -> ir.Block:
        if self._depth == limits.NESTING:
            raise error_at(
                Code.TOO_LARGE, loc, f"inlined, this is nested over {limits.NESTING} deep"
            )
        ops: list[ir.Op] = []
        self._depth, self._loops = self._depth + 1, self._loops + is_loop
        try:
            yields = self.block(block, ops)
        finally:
            self._depth, self._loops = self._depth - 1, self._loops - is_loop
        return ir.Block(tuple(ops), yields)

    def _call(self, op: ir.Call, out: list[ir.Op]) -> None:
        views = [traverse.substitute(view, self._operands, self._views) for view in op.buffers]
        self._views.update(zip(op.callee.buffers, views, strict=True))
        self._bind(op.callee.scalars, self._get(op.scalars))
        self._callees.append(op.callee)
        self._calls += (op.loc,)
        try:
            self.block(op.callee.body, out)
        finally:
            self._callees.pop()
            self._calls = self._calls[:-1]

    def _check_patch(self, op: ir.Patch) -> None:
        """A raw patch names a buffer of the outermost sequence, wherever it stands."""
        callee = self._callees[-1]
        if op.buffer >= len(callee.buffers):
            return
        own = callee.buffers[op.buffer]
        view = self._views[own]
        given, is_moved = view.buffer, any(index != 0 for index, _ in view.shift)
        name = f"a view of {given.name}" if is_moved else given.name
        if is_moved or type(given) is not HostBuffer or given.position != op.buffer:
            message = (
                f"arg_idx {op.buffer} counts the buffers of the outermost sequence, so it is not "
                f"{own.name} of @{callee.name}, which is {name} here"
            )
            help = "name the buffer itself: address_patch(...) buffer %name : type"
            self._report.warn(Code.ODD_ADDRESS, op.loc, message, help)

    def _arith(self, op: ir.Arith, out: list[ir.Op]) -> None:
        args = self._get(op.args)
        if op.operator == "select":
            sides = (ir.Block((), (side,)) for side in args[1:])
            return self._choose(ir.If(args[0], next(sides), next(sides), (op.result,), op.loc), out)
        constants = tuple([arg for arg in args if type(arg) is int])
        if len(constants) == len(args):
            self._checker.loc = op.loc
            try:
                value = arith.apply(op.operator, constants, op.bits, op.result.bits, self._checker)
            except CodegenError as error:
                self._report.add(error.diagnostics)
            else:
                assert isinstance(value, int)
                self._operands[op.result] = value
                return None
        return out.append(
            ir.Arith(self._copy(op.result, *args), op.operator, args, op.bits, op.loc)
        )

    def _if(self, op: ir.If, out: list[ir.Op]) -> None:
        (condition,) = self._get([op.condition])
        if type(condition) is int:
            self._bind(op.results, self.block(op.then if condition else op.otherwise, out))
        else:
            then, otherwise = (self._nested(part, op.loc) for part in traverse.blocks(op))
            self._choose(ir.If(condition, then, otherwise, op.results, op.loc), out)

    def _choose(self, op: ir.If, out: list[ir.Op]) -> None:
        """Keeps as little as it can of a branch that is folded but for its results."""
        kept: list[tuple[Value, Operand, Operand]] = []
        for result, a, b in zip(op.results, op.then.yields, op.otherwise.yields, strict=True):
            if a == b or type(op.condition) is int:
                self._operands[result] = a if op.condition else b
                continue
            copy = self._copy(result, op.condition, a, b)
            copy.is_task = _is_task(a) or _is_task(b)
            if copy.is_task or op.then.ops or op.otherwise.ops:
                kept.append((copy, a, b))
            else:
                out.append(ir.Arith(copy, "select", (op.condition, a, b), copy.bits, op.loc))
        if kept or _has_effects(op.then) or _has_effects(op.otherwise):
            then = ir.Block(op.then.ops, tuple(a for _, a, _ in kept))
            otherwise = ir.Block(op.otherwise.ops, tuple(b for _, _, b in kept))
            out.append(ir.If(op.condition, then, otherwise, tuple(r for r, _, _ in kept), op.loc))

    def _for(self, op: ir.For, out: list[ir.Op]) -> None:
        bounds, inits = self._get((op.lower, op.upper, op.step)), self._get(op.inits)
        trips = self._trips(op, *bounds)
        if trips is not None and self._try_unrolling(op, trips, inits, out):
            return
        counter = self._copy(op.counter, *bounds)
        kept = [k for k, param in enumerate(op.params) if op.body.yields[k] is not param]
        assert not ir.is_while(op) or kept[-1] == len(op.params) - 1
        self._bind(op.params, inits)
        params = tuple(self._copy(op.params[k]) for k in kept)
        for k, param in zip(kept, params, strict=True):
            param.is_task, param.varies = _is_task(inits[k]), _vary((inits[k], *bounds))
            self.carries = True
        body = self._nested(op.body, op.loc, is_loop=True)
        self._bind(op.results, inits)
        results = tuple(self._copy(op.results[k], p) for k, p in zip(kept, params, strict=True))
        for result, param in zip(results, params, strict=True):
            result.is_task = param.is_task
        if kept or _has_effects(body) or not (type(bounds[2]) is int and bounds[2] > 0):
            body = ir.Block(body.ops, tuple(body.yields[k] for k in kept))
            lower, upper, step = bounds
            inits = tuple(inits[k] for k in kept)
            out.append(
                ir.For(
                    counter, lower, upper, step, op.unsigned, params, inits, body, results, op.loc
                )
            )

    def _try_unrolling(
        self, op: ir.For, trips: range, inits: tuple[Operand, ...], out: list[ir.Op]
    ) -> bool:
        if self._deadline is not None or not self._keeps_loops or _count(trips) <= 1:
            if _count(trips) > limits.SEQUENCE_OPS:
                raise _too_many_ops(op.loc) if self._deadline is None else _OverBudget
            self._unroll(op, trips, inits, out)
            return True
        budget = min(
            NESTED_UNROLL_OPS if self._loops else UNROLL_OPS, _UNROLL_OPS_IN_ALL - self._work
        )
        if self._uses_varying(op):
            budget = min(budget, VARYING_UNROLL_OPS)
        if _count(trips) * self.least_work(op.body, through_loops=True) > budget:
            return False
        mark, self._deadline = len(out), self._work + budget
        try:
            self._unroll(op, trips, inits, out)
        except _OverBudget:
            del out[mark:]
            return False
        finally:
            self._deadline = None
        return True

    def _uses_varying(self, op: ir.For) -> bool:
        if id(op) not in self._inputs:
            needs_firmware = any(
                isinstance(inner, ir.SyncOp | ir.TryAwait) for inner in traverse.walk(op.body)
            )
            self._inputs[id(op)] = [ir.UNBOUNDED] if needs_firmware else variation.inputs(op)
        return _vary(value for value in self._get(self._inputs[id(op)]) if not _is_task(value))

    def _unroll(
        self, op: ir.For, trips: range, carried: tuple[Operand, ...], out: list[ir.Op]
    ) -> None:
        outer = self._iterations
        try:
            for count in trips:
                counter = arith.wrap(count, op.counter.bits)
                assert isinstance(counter, int)
                self._bind((op.counter, *op.params), (counter, *carried))
                self._iterations = (*outer, Iteration(op.loc, op.counter.name, counter))
                carried = self.block(op.body, out)
        finally:
            self._iterations = outer
        self._bind(op.results, carried)


class _Counter(_Folder):
    """Follows only the control flow, to refuse quickly what would take long to unroll."""

    def __init__(self, sequence: ir.Sequence) -> None:
        super().__init__(sequence, Report(), keeps_loops=False)
        self._loc = sequence.loc
        self._skeletons: dict[int, ir.Block] = {}

    def _charge(self, ops: int) -> None:
        self._work += ops
        if self._work > limits.SEQUENCE_OPS:
            raise _too_many_ops(self._iterations[0].loop if self._iterations else self._loc)

    def _skeleton(self, block: ir.Block) -> ir.Block:
        if id(block) not in self._skeletons:
            ops = tuple(op for op in block.ops if type(op) in _FOLDED)
            self._skeletons[id(block)] = ir.Block(ops, block.yields)
        return self._skeletons[id(block)]

    def block(self, block: ir.Block, out: list[ir.Op]) -> tuple[Operand, ...]:
        skeleton = self._skeleton(block)
        self._charge(len(block.ops) - len(skeleton.ops))
        return super().block(skeleton, [])

    def _unroll(
        self, op: ir.For, trips: range, carried: tuple[Operand, ...], out: list[ir.Op]
    ) -> None:
        is_flat = all(type(inner) is ir.Arith for inner in self._skeleton(op.body).ops)
        least = _count(trips) * (len(op.body.ops) + 1)
        if self._work + least > limits.SEQUENCE_OPS:
            raise _too_many_ops(op.loc)
        if is_flat and all(map(_is_task, carried)):
            self._work += least
            self._bind(op.results, carried)
        else:
            super()._unroll(op, trips, carried, out)


def _count(trips: range) -> int:
    """`len`, which fails beyond 63 bits."""
    return max(0, -((trips.start - trips.stop) // trips.step))


def _vary(operands: Iterable[Operand]) -> bool:
    return any(type(operand) is Value and operand.varies for operand in operands)


def _is_task(operand: Operand) -> bool:
    return type(operand) is Value and operand.is_task


def _has_effects(block: ir.Block) -> bool:
    return any(type(op) is not ir.Arith for op in block.ops)


def _with_one_scratchpad(
    ops: list[ir.Op], inlined: list[ir.CreateScratchpad], report: Report
) -> list[ir.Op]:
    """The scratchpads of inlined sequences become one, at the start."""
    if not inlined:
        return ops
    first, *rest = [op for op in ops if type(op) is ir.CreateScratchpad] + inlined
    for op in rest:
        if op.size_bytes != first.size_bytes:
            message = f"this scratchpad has {op.size_bytes} bytes, and another {first.size_bytes}"
            report.error(Code.BAD_CALL, op.loc, message, notes=[(first.loc, "the other is here")])
    return [first, *(op for op in ops if type(op) is not ir.CreateScratchpad)]
