"""Runs the body of a sequence in CPython and through the compiler, for comparison."""

import textwrap
import warnings

import codegen
from tests.python.idioms import HEAD
from tests.support.designs import ops

CALLS = [(0, 0), (1, 1), (3, 0), (4, 2), (6, 5)]


def source(body, decorator="@design.sequence"):
    parameters = "n: Scalar[i32, 0:7], m: i32"
    return f"{HEAD}\n{decorator}\ndef main({parameters}):\n{textwrap.indent(body, '    ')}\n"


def in_cpython(body):
    """For each of the calls, the words that it writes."""
    code = compile(source(body, ""), "<idiom>", "exec")
    for args in CALLS:
        names, written = {"__name__": __name__}, []
        exec(code, names)
        names.update(out=written.append, scope=names["contextlib"].nullcontext)
        with warnings.catch_warnings(action="ignore"):  # NumPy tells of what wraps.
            names["main"](*args)
        yield [int(word) % 2**32 for word in written]


def written(words):
    return [op[4] for op in ops(words)]


def built(path):
    for args in CALLS:
        yield written(list(memoryview(codegen.build_txn(path, args)).cast("I")))
