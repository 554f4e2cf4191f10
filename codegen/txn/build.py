"""Builds a stream in Python, for given arguments. It gives the words that the emitted C gives."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from math import inf
from typing import cast

from codegen.devices import txn
from codegen.diag import Code, Report, error_at
from codegen.ir import control as c
from codegen.ir.expr import Int
from codegen.ir.interpreter import Interpreter, TooLong
from codegen.support import limits
from codegen.txn.encode import Encoder
from codegen.txn.origins import Origins
from codegen.txn.stream import Stream


def build_stream(
    program: c.Program,
    arguments: Sequence[int],
    loader: txn.Loader,
    report: Report,
    most_ops: float = inf,
) -> Stream:
    """Needs arguments that fit their types. A failed check is an error at its source line.

    Raises `TooLong` after `most_ops` ops, or as many trips of loops.
    """
    device = program.design.device
    interpreter = Interpreter(program, arguments, report, most_trips=most_ops)
    encode, value = Encoder(device, loader).encode, interpreter.value
    in_loops: dict[int, tuple[int, list[Int]]] = {}  # A statement is encoded only once.
    words, count = array("I", [0] * txn.HEADER_WORDS), 0
    for statement in interpreter.actions():
        encoded = in_loops.get(id(statement))
        if encoded is None:
            ops = encode(statement)
            encoded = len(ops), [w for op in ops for w in op.form.encode(op.args, op.data)]
            if interpreter.loops:
                in_loops[id(statement)] = encoded
        count += encoded[0]
        if count > most_ops:
            raise TooLong
        if program.is_constant:
            words.fromlist(cast("list[int]", encoded[1]))
        else:
            words.fromlist([w if isinstance(w, int) else value(w) for w in encoded[1]])
        if 4 * len(words) > limits.STREAM_BYTES:
            message = f"the stream grows beyond {limits.STREAM_BYTES >> 20} MiB"
            raise error_at(Code.TOO_LARGE, statement.loc, message)
    words[: txn.HEADER_WORDS] = array("I", (*txn.device_words(device), count, 4 * len(words)))
    return Stream("<stream>", words, origins=Origins(program, arguments))
