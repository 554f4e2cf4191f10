"""Control flow, arithmetic and pools, and the dispatch of every other op."""

from __future__ import annotations

from math import gcd
from typing import assert_never, cast

from codegen.diag import Code, CodegenError, Report, error_at
from codegen.ir import arith, traverse
from codegen.ir import control as c
from codegen.ir import expr as x
from codegen.ir import sequence as ir
from codegen.ir.expr import Int, Var
from codegen.ir.sequence import Act
from codegen.passes.lower import registers
from codegen.passes.lower.context import Context
from codegen.passes.lower.descriptor import Descriptors
from codegen.passes.lower.pieces import lower_rounds


def lower(sequence: ir.Sequence, report: Report, loose_types: bool = False) -> c.Program:
    """Needs a sequence without tasks. An op with an error is reported and left out."""
    lowering = _Lowering(Context(sequence, report, loose_types))
    scalars = tuple(map(lowering.declare, sequence.scalars))
    lowering.block(sequence.body)
    ctx = lowering.ctx
    return c.Program(
        sequence.name,
        sequence.design,
        ctx.host_buffers.measured(),
        scalars,
        tuple(scalar.is_index for scalar in sequence.scalars),
        tuple(scalar.declared for scalar in sequence.scalars),
        sequence.pools,
        tuple(ctx.body),
        not ctx.values and not ctx.needs_firmware,
        sequence.loc,
        sequence.group,
        ctx.needs_firmware,
        has_user_ranges=sequence.has_user_ranges,
        hides_asserts=ctx.hides_asserts,
    )


class _Lowering:
    def __init__(self, ctx: Context) -> None:
        self.ctx = ctx
        self._scratchpad: ir.CreateScratchpad | None = None
        self._loops: list[ir.For] = []
        self._branches = 0
        """This many branches stand around the op that is being lowered."""
        self._descriptors = Descriptors(ctx)

    def declare(self, value: ir.Value, bounds: range | None = None) -> Var:
        bounds = bounds or value.bounds
        if bounds:
            var = Var(value.name, bounds[0], bounds[-1])
        else:
            var = Var(value.name, *arith.type_range(value.bits), bits=value.bits)
        self.ctx.values[value] = var
        return var

    def block(self, block: ir.Block) -> list[Int]:
        ctx = self.ctx
        for op in block.ops:
            ctx.loc, ctx.subject = op.loc, ""
            try:
                self._op(cast(ir.GuardedOp, op))
            except CodegenError as error:
                ctx.report.add(error.diagnostics)
                for value in traverse.defined(op):
                    self.declare(value)
        return [ctx.get(operand) for operand in block.yields]

    def _op(self, op: ir.GuardedOp) -> None:
        """The most frequent ops come first."""
        ctx, get, add = self.ctx, self.ctx.get, self.ctx.body.append
        match op:
            case ir.PlacedBd():
                self._descriptors.lower(op)
            case ir.Push():
                registers.push(ctx, op)
            case ir.Wait():
                registers.wait(ctx, op)
            case ir.WaitQueueNotFull() | ir.PreferProvenBd() | ir.Preempt() | ir.Boundary():
                add(op)
            case ir.Register():
                registers.register(ctx, op)
            case ir.TakeTokens():
                registers.sync(ctx, op)
            case ir.BlockWrite():
                registers.block_write(ctx, op)
            case ir.RawBd():
                registers.raw_bd(ctx, op)
            case ir.Patch():
                registers.patch(ctx, op)
            case ir.UpdateFromScratchpad():
                registers.update(ctx, op)
            case ir.Arith():
                self._arith(op)
            case ir.For():
                self._for(op)
            case ir.If():
                self._if(op)
            case ir.Rounds():
                lower_rounds(ctx, op, *self._descriptors.chains.get(op.split, (None, 1)))
            case ir.Require():
                value = ctx.within(get(op.value), op.low, op.high, op.code, op.what)
                ctx.multiple(value, op.divisor, op.code, op.what)
            case ir.Assert():
                self._assert(op)
            case ir.PoolPop():
                text = f"{op.name}: no descriptor is free on {op.pool}"
                add(c.Pop(self.declare(op.result, op.pool.ids), op.pool, op.may_fail, text, op.loc))
            case ir.PoolPush():
                add(c.Release(op.pool, get(op.id), op.loc))
            case ir.TagBd():
                var = self.declare(op.result) if op.result else None
                add(c.TagBd(var, op.pool, get(op.id), op.loc))
            case ir.CheckBdTag():
                add(c.CheckBdTag(op.pool, get(op.id), get(op.generation), op.text, op.loc))
            case ir.UpdateQueue():
                add(c.UpdateQueue(op.channel, op.event, get(op.token), op.loc))
            case ir.TrackInFlight():
                ids = tuple(map(get, op.ids))
                add(c.TrackInFlight(op.channel, op.event, get(op.token), ids, op.loc))
            case ir.ReclaimBd():
                self._reclaim(op)
            case ir.SyncOp():
                self._sync(op)
            case ir.LoadPdi():
                last = ctx.body[-1] if ctx.body else None
                if not isinstance(last, ir.LoadPdi) or last._replace(loc=op.loc) != op:
                    add(op)
            case ir.CreateScratchpad():
                self._create_scratchpad(op)
            case _:
                assert_never(op)

    def _arith(self, op: ir.Arith) -> None:
        ctx, result = self.ctx, op.result
        ctx.subject = repr(result) if result.name else ""
        value = arith.apply(op.operator, tuple(map(ctx.get, op.args)), op.bits, result.bits, ctx)
        bits = 0 if result.bounds else result.bits  # An exact value needs no more than its range.
        ctx.values[result] = ctx.let(result.name, value, bits) if result.name else value

    def _assert(self, op: ir.Assert) -> None:
        ctx, holds = self.ctx, self.ctx.get(op.holds)
        statements = len(ctx.body)
        if holds == 0:
            if not self._loops and not self._branches:
                raise ctx.error(op.code, f"{op.what} must {op.rule}, and never does")
            ctx.body.append(c.Check(1, op.code, 0, f"{op.what} must {op.rule}", op.loc))
        else:
            ctx.require(holds, ctx.get(op.value), op.code, op.what, op.rule)
        # An earlier check may have made this one needless.
        ctx.hides_asserts |= op.code is Code.ASSERTION and len(ctx.body) == statements

    def _sync(self, op: ir.SyncOp[ir.Operand, ir.Value]) -> None:
        ctx, ids = self.ctx, range(self.ctx.sequence.group.controllers)
        args = list(map(ctx.get, op.args))

        def limit(position: int, most: int, what: str) -> None:
            args[position] = ctx.within(args[position], 0, most, Code.FIELD_RANGE, what)

        if op.act in (Act.WAIT, Act.TRY_WAIT):
            limit(0, 1, "the parity")
        if op.act in ir.ATTEMPTS:
            limit(-1, x.WORD_MAX, "the count of ticks")
        if op.act is Act.BROADCAST:
            limit(1, ids[-1], "the controller that broadcasts")
        ctx.needs_firmware |= op.act is not Act.UNIFORM
        if op.act is Act.ID and op.result and len(ids) == 1:
            ctx.values[op.result] = 0
        elif op.act is not Act.UNIFORM or (len(ids) > 1 and not isinstance(args[0], int)):
            var = self.declare(op.result, ids if op.act is Act.ID else None) if op.result else None
            ctx.body.append(c.SyncOp(var, op.act, op.subject, tuple(args), op.loc))

    def _for(self, op: ir.For) -> None:
        ctx, bits, is_while = self.ctx, op.counter.bits, ir.is_while(op)
        ctx.needs_firmware |= is_while
        lower, upper, step = (
            x.unsigned(ctx.get(bound), bits) if op.unsigned else ctx.get(bound)
            for bound in (op.lower, x.INT64_MAX if is_while else op.upper, op.step)
        )
        step = ctx.within(
            step, 1, max(x.high(step), x.INT64_MAX), Code.LOOP_STEP, "the loop's step"
        )
        inits = [ctx.get(init) for init in op.inits]
        if x.compare("<", lower, upper) == 0:
            ctx.values.update(zip(op.results, inits, strict=True))
            return
        factor = gcd(x.factor(lower), x.factor(step))
        counter = Var(op.counter.name, x.low(lower), x.high(upper) - 1, factor)
        params = [self.declare(param) for param in op.params]
        with ctx.nested() as body:
            ctx.values[op.counter] = ctx.let(op.counter.name, arith.wrap(counter, bits), bits)
            self._loops.append(op)
            try:
                carried = tuple(map(c.Carried, params, inits, self.block(op.body)))
            finally:
                self._loops.pop()
        ctx.values.update(zip(op.results, params, strict=True))
        ctx.body.append(
            c.Loop(counter, lower, upper, step, carried, (), tuple(body), op.loc, is_while)
        )

    def _if(self, op: ir.If) -> None:
        ctx = self.ctx
        condition = ctx.get(op.condition)
        if isinstance(condition, int):
            taken = self.block(op.then if condition else op.otherwise)
            ctx.values.update(zip(op.results, taken, strict=True))
            return
        self._branches += 1
        try:
            with ctx.nested() as then:
                firsts = self.block(op.then)
            with ctx.nested() as otherwise:
                seconds = self.block(op.otherwise)
        finally:
            self._branches -= 1
        carried = tuple(map(c.Carried, map(self.declare, op.results), firsts, seconds))
        ctx.body.append(c.Branch(condition, tuple(then), tuple(otherwise), carried, op.loc))

    def _reclaim(self, op: ir.ReclaimBd) -> None:
        ctx, mask = self.ctx, Var("busy", 0, x.WORD_MAX)
        poll = c.Register(ir.Access.POLL, op.channel.status, 0, mask, op.loc, reclaims=True)
        id = ctx.bd_id(op.id, op.channel)
        ctx.body.append(c.ReclaimMask(mask, op.channel, id, op.loc, op.may_be_late))
        ctx.body.append(c.Branch(x.compare("!=", mask, 0), (poll,), (), (), op.loc))

    def _create_scratchpad(self, op: ir.CreateScratchpad) -> None:
        message = "a sequence has just one scratchpad"
        if self._scratchpad:
            note = (self._scratchpad.loc, "the first is here")
            raise error_at(Code.REDEFINED_NAME, op.loc, message, notes=[note])
        if self._loops:
            note = (self._loops[0].loc, "each iteration of this loop would create one")
            raise error_at(
                Code.REDEFINED_NAME, op.loc, message, "create it before the loop", [note]
            )
        self._scratchpad = op
        self.ctx.body.append(op)
