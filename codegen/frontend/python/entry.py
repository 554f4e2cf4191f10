"""Reads one sequence: its parameters, the checks of their declared ranges, and its body."""

from __future__ import annotations

import ast
from typing import Any

from codegen.diag.codes import Code
from codegen.frontend.controller_groups import require_replica_ids
from codegen.frontend.python import kinds, process
from codegen.frontend.python.builder import Builder, error
from codegen.frontend.python.dce import dce
from codegen.frontend.python.declarations import DesignBuilder
from codegen.frontend.python.failures import describe
from codegen.frontend.python.frames import Frame, SequenceFunction, facts_of, real_function
from codegen.frontend.python.statements import Interpreter
from codegen.frontend.python.tasks import Pending
from codegen.frontend.python.values import Int
from codegen.frontend.python.views import Storage, whole
from codegen.ir import sequence as ir
from codegen.ir.arith import type_range
from codegen.ir.design import ControllerGroup, HostBuffer


def read_sequence(
    sequence: SequenceFunction,
    group: ControllerGroup,
    design: DesignBuilder,
    is_file: bool,
) -> ir.Sequence:
    with process.printing_to_stderr() if is_file else process.exclusive:
        return _read(sequence, group, design)


def _read(sequence: SequenceFunction, group: ControllerGroup, design: DesignBuilder) -> ir.Sequence:
    node = sequence._node
    builder = Builder(design.design, group, sequence._loc, design.require_static_ids)
    interpreter, parameters = Interpreter(builder), _Parameters(builder)
    function = real_function(sequence._inner, sequence._file, node)
    frame = Frame(sequence._file, facts_of(node).names, function.outer)
    args = node.args
    with builder.active(), Pending().active(), interpreter.journal.trial():
        if args.vararg or args.kwarg or args.defaults or any(args.kw_defaults):
            help = "take constants from a function around it"
            raise error(
                Code.TYPE_MISMATCH, "a sequence's parameters are named, with no default", help
            )
        for arg in (*args.posonlyargs, *args.args, *args.kwonlyargs):
            interpreter.at(arg, frame)
            frame.variables[arg.arg] = parameters.add(arg.arg, _annotation(sequence, arg))
        if sequence._inner is sequence._function:
            result = interpreter.run_body(function, frame)
        else:
            result = interpreter.call_decorated(sequence._function, function, frame.variables)
        if result is not None:
            builder.loc = sequence._loc
            raise error(Code.TYPE_MISMATCH, "a sequence returns nothing")
        body = dce(ir.Block(tuple(builder.region.ops)))
        builder.loc = sequence._loc
        require_replica_ids(group, body, design.require_static_ids)
    return ir.Sequence(
        sequence._function.__name__,
        design.design,
        tuple(parameters.buffers),
        tuple(parameters.scalars),
        body,
        sequence._loc,
        group,
    )


def _annotation(sequence: SequenceFunction, arg: ast.arg) -> Any:
    kind = sequence._inner.__annotations__.get(arg.arg)
    if kind is None:
        help = "annotate it, such as with Buffer[i32, 1024] or int"
        raise error(Code.TYPE_MISMATCH, f"{arg.arg} has no type", help)
    try:
        return eval(kind, sequence._names) if isinstance(kind, str) else kind
    except (NameError, TypeError, SyntaxError, AttributeError) as failure:
        code, _, message = describe(failure, sequence._loc)
        raise error(code, message) from failure


class _Parameters:
    def __init__(self, builder: Builder) -> None:
        self.buffers: list[HostBuffer] = []
        self.scalars: list[ir.Value] = []
        self._builder = builder

    def add(self, name: str, kind: object) -> Any:
        if isinstance(kind, kinds.Layout):
            buffer = HostBuffer(f"%{name}", len(self.buffers), kind.size_bytes)
            buffer.element, buffer.shape = kind.element.name, kind.shape
            self.buffers.append(buffer)
            return whole(Storage(buffer, kind.element), kind.shape)
        element, least, most, multiple = kind if type(kind) is kinds.Domain else kinds.domain(kind)
        value = ir.Value(name, element.bits)
        value.is_index = element == kinds.INDEX
        self.scalars.append(value)
        if (least, most, multiple) != (*type_range(element.bits), 1):
            value.declared = range(least, most + 1, multiple)
            place = self._builder.place
            self._builder.add(
                ir.Require(value, least, most, Code.ARGUMENT_RANGE, name, place, multiple)
            )
        return least if least == most else Int(value, (least, most))
