"""The body of a sequence: control flow and calls here, other ops by their own readers."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial

from codegen.diag import Code, CodegenError, Report, counted
from codegen.frontend import controller_groups
from codegen.frontend.mlir import ctl, ops, raw, syntax, tasks, values
from codegen.frontend.mlir.attributes import Type
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.fast_path import FastPath
from codegen.frontend.mlir.record import Op, keys, only_region
from codegen.frontend.mlir.scope import Memory, Reader, Scalar, Scope, element_bits, integer_bits
from codegen.ir import sequence as ir
from codegen.ir.deferred import left_open
from codegen.ir.design import ControllerGroup, HostBuffer
from codegen.ir.memref import MemRef
from codegen.support import limits

_PARAMETER_BITS = (1, 8, 16, 32, 64)
_SEQUENCE_KEYS = keys(f"emit_parameter_sync_preamble {' '.join(controller_groups.KEYS)}")
_ENDS = ("scf.yield", "return", "func.return", "aie.end", "scf.condition")
_WAYS_OUT = {
    **dict.fromkeys(
        ("aiex.npu.write_config", "aiex.npu.write_teardown"),
        "it stands for writes that only aiecc can build; load the device with aiex.npu.load_pdi",
    ),
    "aiex.npu.require": "use cf.assert",
    "aie.get_buffer": "write buffers and locks as %name = ...",
}
_CONTROL = syntax.Readers[Callable[["SequenceReader", Scope, Op], None]]()


class SequenceReader:
    """Reads each sequence of a file at most once, however many others run it."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self._done: dict[Op, ir.Sequence | None] = {}
        self._active: list[Op] = []
        self._fast_paths: dict[Scope, FastPath] = {}
        self._calls: dict[Op, int] = {}
        """This holds the length of the longest chain of runs that starts in each sequence."""
        self._nesting: dict[Op, int] = {}
        """This holds how deeply each sequence nests regions, counting the sequences it runs."""
        self._depth = self._deepest = self._faults = 0
        self._readers: dict[str, Reader] = {
            **values.READERS,
            **tasks.READERS,
            **raw.READERS,
            **ctl.READERS,
            "scf.while": self._while,
            "scf.for": self._for,
            "scf.if": self._if,
            "scf.execute_region": self._execute_region,
            **{name: partial(read, self) for name, read in _CONTROL.items()},
        }

    def read(self, device: DeviceReader, name: str) -> ir.Sequence:
        op = device.sequences[name]
        if op not in self._done:
            self._done[op] = None
            self._active.append(op)
            self._calls[op] = 0
            faults, deepest, self._deepest = self._faults, self._deepest, self._depth
            try:
                read = self._sequence(device, name, op)
            finally:
                self._active.pop()
                self._nesting[op], self._deepest = self._deepest - self._depth, deepest
            self._done[op] = read if self._faults == faults else None
        sequence = self._done[op]
        if sequence is None:
            raise CodegenError(())  # It has been reported.
        return sequence

    def _sequence(self, device: DeviceReader, name: str, op: Op) -> ir.Sequence:
        design, scope, region = device.design, Scope(device, self._report), only_region(op)
        op.reject_misspellings(_SEQUENCE_KEYS)
        is_staged = device.parameters.is_staged_unasked(device.region, region)
        if op.get("emit_parameter_sync_preamble", bool, is_staged):
            raw.stage_parameters(scope, op)
        sizes = map(op.optional, controller_groups.KEYS)
        group = controller_groups.group_of(design.device, op.loc, *sizes)
        buffers: list[HostBuffer] = []
        scalars: list[ir.Value] = []
        for argument, kind in op.need("$args"):
            if type(kind) is MemRef:
                buffers.append(HostBuffer(f"%{argument}", len(buffers), kind.size_bytes))
                buffers[-1].element, buffers[-1].shape = kind.element, kind.dense_shape
                view = ir.View(buffers[-1], element_bits(op, kind))
                scope.bind(op, argument, Memory(view, kind))
            elif integer_bits(op, kind) in _PARAMETER_BITS:
                scalars.append(_scalar_argument(scope, op, argument, str(kind)))
                scope.bind(op, argument, Scalar(scalars[-1], kind))
            else:
                message = f"argument %{argument} has type {kind}"
                raise op.error(Code.TYPE_MISMATCH, message, "use i1, i8, i16, i32, i64 or index")
        s = device.scanner
        self._report.activity = "reading", lambda: (s.pos - region) / (s.closers[region] - region)
        self._fast_paths[scope] = FastPath(scope)
        try:
            body = self._block(scope, op, region, [])
        finally:
            del self._fast_paths[scope]
        controller_groups.require_replica_ids(
            group, body, partial(scope.declarations.require_static_ids, op.loc)
        )
        body = body._replace(ops=(*scope.ops, *body.ops))
        return ir.Sequence(name, design, tuple(buffers), tuple(scalars), body, op.loc, group)

    def _block(
        self,
        scope: Scope,
        owner: Op,
        region: int,
        kinds: list[Type],
        arguments: Iterable[tuple[str, Scalar]] = (),
        is_test: bool = False,
    ) -> ir.Block:
        """Reads a region of one block, which yields values of `kinds`. That of a test also yields
        its condition, in front."""
        if self._depth == limits.NESTING:
            raise scope.device.scanner.too_deep(owner.loc.offset)
        outer, scope.ops = scope.ops, []
        self._depth += 1
        self._deepest = max(self._deepest, self._depth)
        try:
            with scope.nested():
                for name, binding in arguments:
                    scope.bind(owner, name, binding)
                yields = _yields(scope, owner, self._ops(scope, region), kinds, is_test)
            return ir.Block(tuple(scope.ops), yields)
        finally:
            self._depth -= 1
            scope.ops = outer

    def _ops(self, scope: Scope, region: int) -> Op | None:
        """Reads ops into the scope, and returns the terminator if there is one."""
        s, fast_path = scope.device.scanner, self._fast_paths[scope]
        s.seek(region + 1)
        first, last = s.pos, s.closers[region]
        while s.pos < last:
            if fast_path.read():
                continue
            op = ops.read_op(s)
            after, read = s.pos, self._readers.get(op.name, _unsupported)
            if op.name in _ENDS:
                scope.check_attributes(op)
                if after < last:
                    raise s.error(f"nothing can follow {op.name} in this region")
                return op
            if op.name == ops.LABEL and op.loc.offset == first:
                continue
            try:
                scope.check_attributes(op)
                read(scope, op)
            except CodegenError as error:
                self._report.add(error.diagnostics)
                self._faults += 1
                for name in op.results:
                    scope.names.setdefault(name, None)
            s.pos = after
            fast_path.learn()
        return None

    def _for(self, scope: Scope, op: Op) -> None:
        arguments, kinds = op.need("$args"), op.fields["$results"]
        if [kind for _, kind in arguments[1:]] != kinds or not arguments:
            raise op.error(Code.SYNTAX, "the arguments of the loop's body do not match its results")
        if len(op.fields["inits"]) != len(kinds):
            raise op.error(Code.SYNTAX, "the loop needs one initial value for each result")
        lower, upper, step = (
            scope.scalar(op, op.fields[key], arguments[0][1]).operand
            for key in ("lower", "upper", "step")
        )
        pairs = zip(op.fields["inits"], kinds, strict=True)
        inits = tuple(scope.scalar(op, name, kind).operand for name, kind in pairs)
        values = tuple(ir.Value(name, integer_bits(op, kind)) for name, kind in arguments)
        body = self._block(scope, op, only_region(op), kinds, _bound(arguments, values))
        ctl.declare_uniform(scope, op, lower, upper, step)
        unsigned, results = op.get("unsignedCmp", bool, False), _results(scope, op)
        counter, params = values[0], values[1:]
        loop = ir.For(counter, lower, upper, step, unsigned, params, inits, body, results, op.loc)
        scope.ops.append(loop)

    def _if(self, scope: Scope, op: Op) -> None:
        condition = scope.scalar(op, op.fields["condition"], "i1").operand
        regions, kinds = op.fields["$regions"], op.fields["$results"]
        if len(regions) not in ((2,) if kinds else (1, 2)):
            raise op.error(Code.SYNTAX, "an scf.if with results needs both branches")
        then, *rest = (self._block(scope, op, region, kinds) for region in regions)
        otherwise = rest[0] if rest else ir.Block(())
        ctl.declare_uniform(scope, op, condition)
        scope.ops.append(ir.If(condition, then, otherwise, _results(scope, op), op.loc))

    def _while(self, scope: Scope, op: Op) -> None:
        regions, kinds = op.fields["$regions"], op.fields["$results"]
        if len(regions) != 2:
            raise op.error(Code.SYNTAX, "scf.while needs two regions")
        inits = [scope.scalar(op, name) for name in op.fields["$operands"]]
        carried = [init.type for init in inits]
        arguments = _arguments(scope, op, op.fields.get("$args"), regions[0], carried)
        params = tuple(ir.Value(name, integer_bits(op, kind)) for name, kind in arguments)
        test = self._block(scope, op, regions[0], kinds, _bound(arguments, params), is_test=True)
        arguments = _arguments(scope, op, None, regions[1], kinds)
        body = self._block(scope, op, regions[1], carried, _bound(arguments, test.yields[1:]))
        results = [scope.new_value(op, kind, k) for k, kind in enumerate(kinds)]
        firsts = [init.operand for init in inits]
        loop, found = ctl.while_loop(params, firsts, test, body, results, op.loc)
        scope.ops.append(loop)
        scope.define(op, *map(Scalar, found, kinds))

    def _execute_region(self, scope: Scope, op: Op) -> None:
        kinds = op.fields["$results"]
        block = self._block(scope, op, only_region(op), kinds)
        scope.ops += block.ops
        scope.define(op, *map(Scalar, block.yields, kinds))

    @_CONTROL.of("aiex.configure", "@symbol region attrs")
    def _configure(self, scope: Scope, op: Op) -> None:
        target = raw.sibling(scope, op, "symbol")
        ours, theirs = scope.device.device.name, target.device.name
        if ours != theirs:
            message = f"@{target.name} is for {theirs}, and this sequence for {ours}"
            raise op.error(Code.BAD_CALL, message, declared=target.loc)
        scope.ops.append(ir.LoadPdi(target.position, 0, 0, op.loc))
        outer, scope.target = scope.target, target
        try:
            block = self._block(scope, op, only_region(op), [])
        finally:
            scope.target = outer
        scope.ops += block.ops

    @_CONTROL.of("aiex.run", "@runtime_sequence_symbol ( *args ) attrs { : ( types ) } attrs")
    def _run(self, scope: Scope, op: Op) -> None:
        name, target = op.get("runtime_sequence_symbol", str), scope.target
        if name not in target.sequences:
            raise op.error(Code.UNDEFINED_NAME, f"@{target.name} has no sequence named @{name}")
        declared = target.sequences[name]
        if declared in self._active:
            raise op.error(Code.BAD_CALL, f"@{name} of @{target.name} ends up running itself")
        if len(self._active) + self._calls.get(declared, 0) > limits.CALL_DEPTH:
            message = f"sequences run one another more than {limits.CALL_DEPTH} deep"
            raise op.error(Code.TOO_LARGE, message)
        given = tasks.call_arguments(scope, op, declared)
        buffers = tuple(item.view for item in given if type(item) is Memory)
        scalars = tuple(item.operand for item in given if type(item) is Scalar)
        callee, caller = self.read(target, name), self._active[-1]
        if callee.group != ControllerGroup() and any(
            declared.fields.get(key) != caller.fields.get(key) for key in controller_groups.KEYS
        ):
            message = f"@{name} is for other controllers than the sequence that runs it"
            raise op.error(Code.BAD_CALL, message, declared=declared.loc)
        depth = self._depth + self._nesting[declared]
        if depth > limits.NESTING:
            raise scope.device.scanner.too_deep(op.loc.offset)
        self._deepest = max(self._deepest, depth)
        self._calls[caller] = max(self._calls[caller], self._calls[declared] + 1)
        scope.ops.append(ir.Call(callee, buffers, scalars, op.loc))


def _yields(
    scope: Scope, owner: Op, end: Op | None, kinds: list[Type], is_test: bool
) -> tuple[ir.Operand, ...]:
    last, names = end or owner, end.fields.get("$operands", []) if end else []
    if is_test != (last.name == "scf.condition"):
        message = "scf.condition ends the first region of an scf.while, and no other"
        raise last.error(Code.SYNTAX, message)
    if len(names) != len(kinds):
        message = f"{owner.name} needs {counted(len(kinds), 'value')} yielded, not {len(names)}"
        raise last.error(Code.TYPE_MISMATCH, message)
    yields = [scope.scalar(last, *pair).operand for pair in zip(names, kinds, strict=True)]
    if is_test:
        yields.insert(0, scope.scalar(last, last.need("condition"), "i1").operand)
        ctl.declare_uniform(scope, owner if ctl.is_declared(owner) else last, yields[0])
    return tuple(yields)


def _bound(
    arguments: list[syntax.Argument], values: Iterable[ir.Operand]
) -> list[tuple[str, Scalar]]:
    return [(name, Scalar(v, kind)) for (name, kind), v in zip(arguments, values, strict=True)]


def _scalar_argument(scope: Scope, op: Op, name: str, kind: str) -> ir.Value:
    """The C takes an unsigned argument as `uint32_t` or `uint64_t`, and checks a narrower one."""
    bits = integer_bits(op, kind)
    if not kind.startswith("u"):
        value = ir.Value(name, bits)
        value.is_index = kind == "index"
        return value
    value = ir.Value(name, 64, range(1 << max(bits, 32)))
    if bits < 32:
        value.declared = range(1 << bits)
        scope.ops.append(ir.Require(value, 0, (1 << bits) - 1, Code.ARGUMENT_RANGE, name, op.loc))
    return value


def _arguments(
    scope: Scope, op: Op, given: list[syntax.Argument] | None, region: int, kinds: list[Type]
) -> list[syntax.Argument]:
    """Gives the arguments that are `given`, or else those of the region's label."""
    if given is None:
        first = next(ops.ops_in(scope.device.scanner, region, ()), None)
        given = first.fields["args"] if first and first.name == ops.LABEL else []
    if [kind for _, kind in given] != kinds:
        message = f"a region of {op.name} needs the arguments ({', '.join(map(str, kinds))})"
        raise op.error(Code.TYPE_MISMATCH, message)
    return given


def _results(scope: Scope, op: Op) -> tuple[ir.Value, ...]:
    kinds = op.fields["$results"]
    results = tuple(map(partial(scope.new_value, op), kinds, range(len(kinds))))
    scope.define(op, *map(Scalar, results, kinds))
    return results


def _unsupported(scope: Scope, op: Op) -> None:
    if op.name.startswith("aie.trace"):
        raise left_open("the lowering of trace ops", op.loc)
    what = "a second block" if op.name == ops.LABEL else op.name
    message = f"{what} is not supported in a runtime sequence"
    raise op.error(Code.UNSUPPORTED_OP, message, _WAYS_OUT.get(op.name, ""))
