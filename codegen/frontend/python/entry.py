"""Reads one sequence: its parameters, the checks of their declared ranges, and its body."""

from __future__ import annotations

import ast
from typing import Any

from codegen.diag import Code
from codegen.frontend.controller_groups import require_replica_ids
from codegen.frontend.python import kinds, process
from codegen.frontend.python.builder import Builder, current, error
from codegen.frontend.python.dce import dce
from codegen.frontend.python.declarations import DesignBuilder
from codegen.frontend.python.failures import describe
from codegen.frontend.python.frames import Frame, SequenceFunction, facts_of, real_function
from codegen.frontend.python.statements import Interpreter
from codegen.frontend.python.tasks import Pending
from codegen.frontend.python.values import Int
from codegen.frontend.python.views import Storage, View, whole
from codegen.ir import sequence as ir
from codegen.ir.arith import type_range
from codegen.ir.design import ControllerGroup, HostBuffer


def read_sequence(
    sequence: SequenceFunction, group: ControllerGroup, design: DesignBuilder, is_file: bool
) -> ir.Sequence:
    node, args, loc = sequence._node, sequence._node.args, sequence._loc
    builder = Builder(design.design, group, loc, design.require_static_ids)
    interpreter, buffers, scalars = Interpreter(builder), list[HostBuffer](), list[ir.Value]()
    function = real_function(sequence._inner, sequence._file, node)
    frame = Frame(sequence._file, facts_of(node).names, function.outer)
    turn = process.printing_to_stderr() if is_file else process.exclusive
    with turn, builder.active(), Pending().active(), interpreter.journal.trial():
        if args.vararg or args.kwarg or args.defaults or any(args.kw_defaults):
            help = "take constants from a function around it"
            message = "a sequence's parameters are named, with no default"
            raise error(Code.TYPE_MISMATCH, message, help)
        for arg in (*args.posonlyargs, *args.args, *args.kwonlyargs):
            interpreter.at(arg, frame)
            if isinstance(kind := _annotation(sequence, arg), kinds.Layout):
                frame.variables[arg.arg] = _buffer(arg.arg, kind, buffers)
            else:
                frame.variables[arg.arg] = _scalar(arg.arg, kind, scalars)
        if sequence._inner is sequence._function:
            result = interpreter.run_body(function, frame)
        else:
            result = interpreter.call_decorated(sequence._function, function, frame.variables)
        builder.loc = loc
        if result is not None:
            raise error(Code.TYPE_MISMATCH, "a sequence returns nothing")
        body = dce(ir.Block(tuple(builder.region.ops)))
        require_replica_ids(group, body, design.require_static_ids)
    name = sequence._function.__name__
    read = ir.Sequence(name, design.design, tuple(buffers), tuple(scalars), body, loc, group)
    read.has_user_ranges = any(scalar.declared for scalar in scalars)
    read.hides_asserts = builder.hides_asserts
    return read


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


def _buffer(name: str, kind: kinds.Layout, buffers: list[HostBuffer]) -> View:
    buffer = HostBuffer(f"%{name}", len(buffers), kind.size_bytes)
    buffer.element, buffer.shape = kind.element.name, kind.shape
    buffers.append(buffer)
    return whole(Storage(buffer, kind.element), kind.shape)


def _scalar(name: str, kind: object, scalars: list[ir.Value]) -> Int | int:
    element, least, most, multiple = kind if type(kind) is kinds.Domain else kinds.domain(kind)
    value, builder = ir.Value(name, element.bits), current()
    value.is_index = element == kinds.INDEX
    scalars.append(value)
    if (least, most, multiple) != (*type_range(element.bits), 1):
        value.declared = range(least, most + 1, multiple)
        check = ir.Require(value, least, most, Code.ARGUMENT_RANGE, name, builder.place, multiple)
        builder.add(check)
    return least if least == most else Int(value, (least, most))
