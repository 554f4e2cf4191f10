"""Random workers compute what the same function does in CPython, and so does their MLIR."""

import re
import tempfile

import numpy as np

import codegen
from tests.oracle.sampling import assert_reached, sample
from tests.python import random_python
from tests.support.harness import saved

HELPERS = re.search(r"def clamp.*(?=@design)", random_python.HEAD, re.DOTALL)[0]
FUNCTION = """
from types import SimpleNamespace
def function(a, b, c, flag):
    items, pair, table, state = [a, 1, c], (b, 2), {"k": 3}, SimpleNamespace(total=0)
    def bump(by):
        nonlocal b
        b = b + by
        return b
    show(c)
BODY
    for value in (a, b, c, flag, *items, *pair, table["k"], state.total):
        show(value)
"""
DESIGN = """
from codegen.lang import Buffer, Design, i64, scope
design = Design("npu2")
shim, core = design.shim(0), design.tile(0, 2)
given, done = design.fifo("given", i64, 4, shim, core), design.fifo("done", i64, 1, core, shim)
shown = core.buffer("shown", i64, 1)
@design.kernel
def record(value): ...
def show(value):
    shown[0] = value
    record(shown)
@design.worker(core)
def work():
    while True:
        a, b, c, flag = given.acquire()
        assert -9 <= c <= 9
        function(a, b, c, flag != 0)
        done.acquire()
        given.release()
        done.release()
@design.sequence
def main(x: Buffer[i64, 4], y: Buffer[i64, 1]):
    with scope():
        given.start(x)
        done.start(y)
"""
CODES = {
    ZeroDivisionError: "division-by-zero",
    ValueError: "shift-range",
    AssertionError: "assertion",
}


class Writer(random_python._Writer):
    def statement(self, depth):
        while re.search(r"data|view|held|ring", "".join(lines := super().statement(depth))):
            pass
        return [re.sub(r"range\(2\)", "range(6)", line) for line in lines]


def in_cpython(text, args):
    names, shown = {}, []
    exec(text, names)
    names["show"] = shown.append
    try:
        names["function"](*args)
    except tuple(CODES) as error:
        return shown, CODES[type(error)]
    return shown, None


def on_the_model(model, args):
    shown = []
    model.bind("record", lambda value: shown.append(int(value[0])))
    model.reset()
    try:
        model.run(np.array(args, np.int64))
    except codegen.CodegenError as error:
        return shown, error.diagnostics[0].code
    return shown, None


def check(rng, seen):
    text = HELPERS + FUNCTION.replace("BODY", "\n".join(Writer(rng).block(2, most=5)))
    with tempfile.TemporaryDirectory() as folder:
        path = saved(text + DESIGN, folder)
        try:
            ours = codegen.Model(path)
        except codegen.CodegenError as error:  # It is certain on a path that no call may take.
            assert error.diagnostics[0].code in ("overflow", *CODES.values()), text
            return
        theirs = codegen.Model(saved(codegen.to_mlir(path), folder))
    for args in (random_python.arguments(rng) for _ in range(8)):
        shown, code = on_the_model(ours, args)
        seen[code] += 1
        if code == "overflow":  # CPython's integers go on growing.
            assert shown == in_cpython(text, args)[0][: len(shown)], f"{args}\n{text}"
        else:
            assert (shown, code) == in_cpython(text, args), f"{args}\n{text}"
        assert code or on_the_model(theirs, args) == (shown, None), f"{args}\n{text}"


def test_a_worker_does_what_cpython_does():
    seen = sample(check, 20)
    assert_reached(seen, [None, "overflow"])
    assert seen["overflow"] * 2 < seen[None]
