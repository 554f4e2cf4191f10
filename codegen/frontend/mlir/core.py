"""The body of an `aie.core`: its control flow and calls, as instructions for the model."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from codegen.diag import Code, CodegenError, Loc, UnrolledLoc
from codegen.frontend.mlir import (
    core_affine,
    core_arith,
    core_linalg,
    core_streams,
    core_syntax,
    core_unknown,
    core_values,
    core_vectors,
    ops,
)
from codegen.frontend.mlir.attributes import Dense, Ref, attribute
from codegen.frontend.mlir.core_code import Assembler, bits_of, is_unknown
from codegen.frontend.mlir.core_fifos import FifoOps, largest_acquires
from codegen.frontend.mlir.core_parameters import ParameterOps
from codegen.frontend.mlir.device import DeviceReader
from codegen.frontend.mlir.record import Op, only_region
from codegen.frontend.mlir.scanner import Scanner
from codegen.ir.assembler import Label, Slots, VectorSlots
from codegen.ir.configuration import Core, CorePorts, FifoPort, Memory, ScalarSlot
from codegen.ir.design import Tile
from codegen.ir.resources import BufferDecl
from codegen.support import limits

_TRANSLATORS = {
    name: translate
    for dialect in (core_affine, core_arith, core_linalg, core_streams, core_values, core_vectors)
    for name, translate in dialect.TRANSLATORS.items()
}
_ENDS = ("aie.end", "scf.yield", "scf.condition", "affine.yield", "return", "func.return")
_BRANCHES = ("cf.br", "cf.cond_br", "cf.switch")
_CALLS = ("call", "func.call")
_WAITING = ("aie.use_lock", "aie.put_stream", "aie.put_cascade", "aie.get_stream", "cf.assert")
"""These take an unknown value as it is, where other ops just give an unknown result."""
_UNDOTTED_OP = re.compile(r"^[ \t]*+((?:%[^=\n]++=\s*+)?(?:call\s*+@|return\b))", re.M).search
_LOCK_INTRINSIC = re.compile(r"llvm\.aie\w*\.(?:acquire|release|put|get|lock|[ms]cd)").match
_EMPTY_REGION = re.compile(r"\{\s*+\}").match


class _Block(NamedTuple):
    label: Label
    names: list[str]
    slots: Sequence[Slots]
    ops: list[Op]


def read_core(
    device: DeviceReader,
    op: Op,
    tile: Tile,
    memory_of: Callable[[BufferDecl], Memory],
    ports: CorePorts,
) -> Core:
    reader = _CoreReader(Assembler(device, memory_of, ports, op))
    first = next(reader.ops_in(only_region(op)), None)
    if "elf_file" in op.fields and (first is None or first.name == "aie.end"):
        message = "the core's code is in an ELF file, which the model cannot run"
        help = "call the code as a kernel and bind that, or pass --skip-kernels and --core-rates"
        reader.code.refusals += op.error(Code.NOT_MODELLED, message, help).diagnostics
        reader.code.emit("OPAQUE")
    else:
        reader.parameters.wait_at_start()
        reader.results_of(op, only_region(op), [], [])
    return reader.code.finish(tile, op.loc)


def read_acquires(device: DeviceReader, core: Op) -> dict[tuple[str, FifoPort], int]:
    """Gives the largest count that a core's text acquires at each port, whether it runs or not."""
    return largest_acquires(_ops_within(device, core))


def _ops_within(device: DeviceReader, core: Op) -> Iterator[Op]:
    """Yields the ops of a core at any depth, and once those of each function that it calls."""
    uncalled, regions = _functions(device), [only_region(core)]
    while regions:
        for op, _ in _ops_with_text(device.scanner, regions.pop()):
            yield op
            owner = uncalled.pop(op.get("callee", str), op) if op.name in _CALLS else op
            regions += owner.fields.get("$regions", ())


def _ops_with_text(scanner: Scanner, region: int) -> Iterator[tuple[Op, slice]]:
    """An op that only computes is passed over if its types are beyond our syntax for it."""
    scanner.seek(region + 1)
    while (start := scanner.pos) < scanner.closers[region]:
        try:
            op = ops.read_op(scanner, None, core_syntax.SYNTAX)
        except CodegenError:
            scanner.pos = start
            op = ops.read_op(scanner, ())
            if not op.name.startswith(("vector.", "linalg.")):
                raise
        end = scanner.pos
        if not op.fields and (found := _UNDOTTED_OP(scanner.text, start + 1, end)):
            before = scanner.text[start : found.start(1)]
            end = found.start(1) if before.count("{") == before.count("}") else end
        yield op, slice(start, end)
        scanner.pos = end


def _functions(device: DeviceReader) -> dict[str, Op]:
    functions = (device.in_full(op, core_syntax.SYNTAX) for op in device.declared("func.func"))
    return {op.get("sym_name", str): op for op in functions}


class _CoreReader:
    def __init__(self, code: Assembler) -> None:
        self.code = code
        self.parameters = ParameterOps(code, code.op)
        self._scanner = code.device.scanner
        self._functions = _functions(code.device)
        self._depth = self.op_count = 0
        self._texts: dict[Op, slice] = {}
        self._calls: tuple[Loc, ...] = ()
        self._control: dict[str, Callable[[Op], None]] = {
            "scf.for": self._scf_for,
            "affine.for": self._affine_for,
            "affine.if": self._affine_if,
            "scf.if": lambda op: self._choose(op, [code.slot("condition")], op.fields["$regions"]),
            "scf.while": self._while,
            "scf.index_switch": self._index_switch,
            "scf.execute_region": lambda op: self._choose(op, [], [only_region(op)]),
            **dict.fromkeys(_CALLS, self._call),
            **FifoOps(code).translators,
            **self.parameters.translators,
        }

    # Regions.

    def ops_in(self, region: int) -> Iterator[Op]:
        for op, text in _ops_with_text(self._scanner, region):
            self._texts[op] = text
            if self._calls:
                op.loc = UnrolledLoc(op.loc, (), self._calls)
            yield op

    @contextmanager
    def _scope(self, owner: Op) -> Iterator[None]:
        if self._depth == limits.NESTING:
            raise self._scanner.too_deep(owner.loc.offset)
        names, mark = self.code.names, len(self.code.names)
        self._depth += 1
        yield
        self._depth -= 1
        while len(names) > mark:
            names.popitem()
        self.code.op = owner

    def _blocks(self, owner: Op, region: int, given: Sequence[Slots]) -> dict[str, _Block]:
        """The entry block is the first. It takes `given`, under its label's names or the op's."""
        entry = _Block(Label(), [name for name, _ in owner.fields.get("$args", ())], given, [])
        blocks = {"": entry}
        block = entry
        for count, op in enumerate(self.ops_in(region)):
            self.code.op = op
            self.op_count += 1
            if self.op_count > limits.CORE_INSTRUCTIONS:
                message = f"inlined, the core has more than {limits.CORE_INSTRUCTIONS:,} ops"
                raise op.error(Code.TOO_LARGE, message)
            if op.name != ops.LABEL:
                block.ops.append(op)
                continue
            label, names = op.fields["label"], [name for name, _ in op.fields["args"]]
            if label in blocks:
                raise op.error(Code.REDEFINED_NAME, f"^{label} is defined twice")
            if count == 0:
                entry.names[:] = names
            else:
                slots = [self.code.fresh(kind) for _, kind in op.fields["args"]]
                block = _Block(Label(), names, slots, [])
            blocks[label] = block
        if len(entry.names) != len(given):
            message = f"a region of {owner.name} takes {len(entry.names)} values, not {len(given)}"
            raise owner.error(Code.TYPE_MISMATCH, message)
        return blocks

    def _region(
        self, owner: Op, region: int, given: Sequence[Slots], leave: Callable[[Op], None]
    ) -> None:
        """`leave` translates each op that ends the region, and must end with a jump.

        A block is translated after one that leads to it, so after all that dominate it.
        """
        code = self.code
        with self._scope(owner):
            blocks = self._blocks(owner, region, given)
            pending, seen = [blocks[""]], {blocks[""].label}
            while pending:
                block = pending.pop()
                code.place(block.label)
                code.names.update(zip(block.names, block.slots, strict=True))
                has_end = bool(block.ops) and block.ops[-1].name in (*_ENDS, *_BRANCHES)
                for op in block.ops[:-1] if has_end else block.ops:
                    self._translate(op)
                end = code.op = block.ops[-1] if has_end else Op("scf.yield", owner.loc, ())
                if end.name not in _BRANCHES:
                    leave(end)
                    continue
                for target in self._branch(end, blocks):
                    if target.label not in seen:
                        seen.add(target.label)
                        pending.append(target)

    def results_of(
        self, owner: Op, region: int, given: Sequence[Slots], results: Sequence[Slots]
    ) -> None:
        """Runs a region, and assigns what it yields."""
        after = Label()

        def leave(end: Op) -> None:
            self.code.assign(results, self.code.values("$operands"))
            self.code.jump(after)

        self._region(owner, region, given, leave)
        self.code.place(after)

    def _translate(self, op: Op) -> None:
        self.code.op = op
        if op.name in self._control:
            self._control[op.name](op)
        elif op.name in (*_ENDS, *_BRANCHES):
            raise op.error(Code.SYNTAX, f"nothing can follow {op.name} in its block")
        elif op.name in _WAITING:
            _TRANSLATORS[op.name](self.code, op)
        elif op.name in _TRANSLATORS and op.fields and not self._takes_unknown(op):
            try:
                with self.code.tentatively():
                    _TRANSLATORS[op.name](self.code, op)
            except CodegenError as refusal:
                if refusal.diagnostics[0].code != Code.NOT_MODELLED:
                    raise
                self._skip(op, refusal)
        else:
            self._skip(op)

    def _takes_unknown(self, op: Op) -> bool:
        if not self.code.refusals:
            return False
        fields = (item if type(item) is list else [item] for item in op.fields.values())
        names = (name.removesuffix("#0") for items in fields for name in items if type(name) is Ref)
        return any(name in self.code.names and is_unknown(self.code.names[name]) for name in names)

    def _skip(self, op: Op, refusal: CodegenError | None = None) -> None:
        message = f"the model cannot run {op.name} in a core"
        refusal = refusal or op.error(Code.NOT_MODELLED, message, core_unknown.HELP)
        text = self._scanner.text[self._texts[op]]
        core_unknown.skip(self.code, op, text, refusal, is_kernel=op.name in _CALLS)

    def _branch(self, op: Op, blocks: dict[str, _Block]) -> list[_Block]:
        code, labels = self.code, op.get("$successors", list)
        if unknown := [label for label in labels if label not in blocks]:
            raise op.error(Code.UNDEFINED_NAME, f"there is no block ^{unknown[0]} here")
        targets = [blocks[label] for label in labels]
        edges: list[tuple[int | None, list[Slots]]]
        if op.name == "cf.br":
            edges = [(None, code.values("$operands"))]
        elif op.name == "cf.cond_br":
            edges = [
                (code.slot("condition"), code.values("then")),
                (None, code.values("otherwise")),
            ]
        else:
            edges = [*self._cases(op), (None, code.values("otherwise"))]
            targets = targets[1:] + targets[:1]
        if len(edges) != len(targets):
            raise op.error(Code.SYNTAX, f"{op.name} needs {len(edges)} successors here")
        for (condition, values), target in zip(edges, targets, strict=True):
            skip = Label()
            if condition is not None:
                code.jump(skip, "JUMP_UNLESS", condition)
            code.assign(target.slots, values)
            code.jump(target.label)
            code.place(skip)
        return targets

    def _cases(self, op: Op) -> Iterator[tuple[int, list[Slots]]]:
        code, values = self.code, op.fields.get("case_values", [])
        if type(values) is Dense:
            self._scanner.seek(values.pos + 1)
            values = attribute(self._scanner)
            op.fields["case_values"] = values if type(values) is list else [values]
        if not values and values != 0:
            return
        flag, operands = code.scalar(op.need("condition")), iter(code.values("cases"))
        counts = op.integers("case_operand_segments")
        for value, count in zip(op.integers("case_values"), counts, strict=False):
            case = code.compute("MOVE", bits_of(op, flag.type), code.constant(value))
            given = [slots for _, slots in zip(range(count), operands, strict=False)]
            yield code.compute("EQ", 1, flag.slot, case), given

    # Structured control flow.

    def _fresh_results(self, op: Op) -> list[Slots]:
        return [self.code.fresh(kind) for kind in op.fields.get("$results", ())]

    def _for(self, op: Op, lower: ScalarSlot, upper: int) -> None:
        code, carried = self.code, self._fresh_results(op)
        step = code.slot("step")
        code.assign(carried, code.values("inits"))
        is_signed = not op.get("unsignedCmp", bool, False)
        with code.loop(lower.slot, upper, step, bits_of(op, lower.type), is_signed) as counter:
            given = [ScalarSlot(lower.type, counter), *carried]
            self.results_of(op, only_region(op), given, carried)
        code.define(*carried)

    def _scf_for(self, op: Op) -> None:
        self._for(op, self.code.scalar(op.need("lower")), self.code.slot("upper"))

    def _affine_for(self, op: Op) -> None:
        lower, upper = (core_affine.bound(self.code, side) for side in ("lower", "upper"))
        self._for(op, lower, upper.slot)

    def _affine_if(self, op: Op) -> None:
        self._choose(op, [core_affine.condition(self.code)], op.fields["$regions"])

    def _choose(self, op: Op, conditions: list[int], regions: list[int]) -> None:
        """Runs the first region whose condition holds, or else the one that has none."""
        code, results, end = self.code, self._fresh_results(op), Label()
        if len(regions) - len(conditions) not in ((1,) if results else (0, 1)):
            raise op.error(Code.SYNTAX, f"{op.name} does not have a region for each case")
        for k, region in enumerate(regions):
            skip = Label()
            if k < len(conditions):
                code.jump(skip, "JUMP_UNLESS", conditions[k])
            self.results_of(op, region, [], results)
            code.jump(end)
            code.place(skip)
        code.place(end)
        code.define(*results)

    def _index_switch(self, op: Op) -> None:
        code, regions = self.code, op.fields["$regions"]
        flag = code.slot("condition")
        tests = [code.compute("EQ", 1, flag, code.constant(case)) for case in op.integers("cases")]
        self._choose(op, tests, regions[1:] + regions[:1])

    def _while(self, op: Op) -> None:
        code, results, inits = self.code, self._fresh_results(op), self.code.values("$operands")
        if len(op.fields["$regions"]) != 2:
            raise op.error(Code.SYNTAX, "scf.while needs two regions")
        before, after = op.fields["$regions"]
        carried = [code.like(init) for init in inits]
        code.assign(carried, inits)
        head, body, end = code.place(Label()), Label(), Label()

        def test(condition: Op) -> None:
            goes_on = code.compute("MOVE", 64, code.slot("condition"))
            code.assign(results, code.values("$operands"))
            code.jump(body, "JUMP_IF", goes_on)
            code.jump(end)

        self._region(op, before, carried, test)
        code.place(body)
        op.fields.pop("$args", None)
        self.results_of(op, after, results, carried)
        code.jump(head)
        code.place(end)
        code.define(*results)

    def _call(self, op: Op) -> None:
        code, name = self.code, op.get("callee", str)
        arguments, results = code.values("$operands"), self._fresh_results(op)
        if name not in self._functions:
            raise op.error(Code.UNDEFINED_NAME, f"the device declares no function @{name}")
        function = self._functions[name]
        text = self._scanner.text
        regions = [r for r in function.fields["$regions"] if not _EMPTY_REGION(text, r)]
        if regions:
            names, code.names, calls = code.names, {}, self._calls
            self._calls = (op.loc, *calls)
            self.results_of(function, regions[0], arguments, results)
            code.names, code.op, self._calls = names, op, calls
            code.define(*results)
            return
        if _LOCK_INTRINSIC(name):
            help = "pass the design before its cores are lowered"
            raise op.error(Code.NOT_MODELLED, f"the model cannot run @{name}", help)
        scalars = [r for r in results if isinstance(r, ScalarSlot) and not is_unknown(r)]
        plain = [v for v in arguments if not isinstance(v, VectorSlots) and not is_unknown(v)]
        if len(scalars) < len(results):
            self._skip(op, op.error(Code.NOT_MODELLED, "a kernel can return only numbers"))
        elif len(plain) < len(arguments):
            message = "a kernel can take only numbers and buffers"
            self._skip(op, op.error(Code.NOT_MODELLED, message))
        else:
            code.call(name, plain, scalars)
            code.define(*results)
