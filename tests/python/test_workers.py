"""Workers, on the model and in the MLIR that is printed for them."""

import textwrap

import numpy as np
import pytest

import codegen
import codegen.lang
from tests.support.rig import failure

HEAD = """import sys
import numpy as np
from codegen.lang import *
design = Design("npu2")
shim, core, far = design.shim(0), design.tile(0, 2), design.tile(3, 4)
inputs = design.fifo("inputs", i32, 8, shim, core, depth=3)
outputs = design.fifo("outputs", i32, 8, core, shim)
count, go = core.buffer("count", i32, 1), core.lock("go")
@design.kernel
def scale(x, y, factor):
    y[:] = x * factor
"""
SEQUENCE = """
@design.sequence
def main(x: Buffer[i32, 6, 8], y: Buffer[i32, 6, 8], n: Scalar[i32, 1:6]):
    count[0] = n
    go.set(1)
    with scope():
        outputs.start(y[:n])
        inputs.start(x[:n])
"""
X = np.random.default_rng(0).integers(-50, 50, (6, 8), np.int32)


def design(folder, body, before="", sequence=SEQUENCE):
    lines = textwrap.indent(textwrap.dedent(body).strip("\n"), "    ")
    path = folder / "design.py"
    path.write_text(f"{HEAD}{before}\n@design.worker(core)\ndef work():\n{lines}\n{sequence}")
    return path


def printed(path):
    path.with_suffix(".mlir").write_text(codegen.to_mlir(path))
    return path.with_suffix(".mlir")


def for_each_object(step):
    lines = textwrap.indent(textwrap.dedent(step).strip("\n"), " " * 8)
    return f"""
while True:
    go.acquire()
    n = count[0]
    for k in range(n):
        x, y = inputs.acquire(), outputs.acquire()
{lines}
        inputs.release()
        outputs.release()
"""


STEPS = [
    "for i in range(8):\n    y[i] = x[7 - i] + k * n",
    "for i, v in enumerate(x):\n    y[i] = v // 7 + v % 5 - (v >> 1) + (v & 6 | 1 ^ k) + (k << n)",
    "for i in range(8):\n    y[i] = max(x[i], 0) + min(x[i], k) + abs(x[i]) + (x[i] > 3)",
    "for i in range(8):\n    y[i] = x[i] % (k - 9) + x[i] // (n - 8)",
    "total = 0\nfor i in range(8):\n    total += x[i]\n    y[i] = total * x[0] // 3",
    "a, b = 1, k\nfor i in range(8):\n    a, b = b, a + b\n    y[i] = a * b",
    """
    found = False
    for i in range(8):
        y[i] = -1
    for i in range(7, 0, -1):
        if x[i] < 0 and not found:
            found = True
            continue
        if x[i] > 40:
            break
        y[i] = found
    """,
    """
    for i in range(8):
        v, y[i] = abs(x[i]), 0
        while v:
            v //= 2
            y[i] += 1
    """,
    "for i in range(8):\n    y[i] = int(1.5 * i) + x.reshape(2, 4).T[i // 2, i % 2]",
    "for i in range(8):\n    y[i] = [3, 1, 4, 1, 5, 9][k] if i % 2 else x[-1]",
]


@pytest.mark.parametrize("step", STEPS, ids=range(len(STEPS)))
def test_a_worker_and_its_mlir_do_what_cpython_does(step, tmp_path):
    path = design(tmp_path, for_each_object(step))
    for model in map(codegen.Model, (path, printed(path))):
        for n in (6, 1, 4):
            expected = np.zeros((6, 8), np.int64)
            for k in range(n):
                names = {"x": X[k].astype(np.int64), "y": expected[k], "k": k, "n": n}
                exec(textwrap.dedent(step), names)
            assert np.array_equal(model.run(X, n=n)["y"], expected)


def test_a_window_of_objects_slides(tmp_path):
    body = """
    go.wait()
    for _ in range(count[0] - 1):
        older, newer = inputs.acquire(2)
        y = outputs.acquire()
        for i in range(8):
            y[i] = newer[i] - older[i]
        inputs.release()
        outputs.release()
    inputs.release()
    """
    path = design(tmp_path, body, sequence=SEQUENCE.replace("y[:n]", "y[: max(n - 1, 1)]"))
    for file in (path, printed(path)):
        assert np.array_equal(codegen.Model(file).run(X, n=6)["y"][:5], np.diff(X, axis=0))


def test_a_numpy_kernel_is_bound_by_itself_and_can_be_replaced(tmp_path):
    path = design(tmp_path, for_each_object("scale(x, y, k if k % 2 else n)"))
    expected = X * np.array([6, 1, 6, 3, 6, 5])[:, None]
    model = codegen.Model(path)
    assert np.array_equal(model.run(X, n=6)["y"], expected)
    verdict = codegen.check(path, dispatches=2)
    assert verdict.ok
    assert "unbound" not in verdict.to_json()
    for other in (model, codegen.Model(printed(path))):
        other.bind("scale", lambda x, y, factor: np.multiply(x, -factor, out=y))
        assert np.array_equal(other.run(X, n=6)["y"], -expected)


def test_a_c_kernel_is_found_beside_the_design(tmp_path):
    (tmp_path / "affine.c").write_text(
        "void line(const int *x, int *y, float slope, int shift)"
        "{ for (int i = 0; i < 8; i++) y[i] = (int)(slope * x[i]) + shift; }"
    )
    body = for_each_object("line(x.reshape(2, 4), y, -2.5, k)")
    path = design(tmp_path, body, 'line = design.kernel("line", "affine.c")')
    from_mlir = codegen.Model(printed(path))
    from_mlir.bind("line", tmp_path / "affine.c")
    for model in (codegen.Model(path), from_mlir):
        expected = (-2.5 * X).astype(int) + np.arange(6)[:, None]
        assert np.array_equal(model.run(X, n=6)["y"], expected)
    types = "memref<2x4xi32>, memref<8xi32>, f32, i32"
    assert f'private @line({types}) attributes {{link_with = "affine.o"}}' in codegen.to_mlir(path)


def test_long_loops_are_not_unrolled(tmp_path):
    body = "for _ in range(sys.maxsize):\n    for i in range(1000):\n        scale(count, count, i)"
    assert codegen.to_mlir(design(tmp_path, body)).count("func.call") == 1


def test_workers_of_a_loop_keep_their_own_variables(tmp_path):
    before = """
stages = [design.fifo(f"f{k}", i32, 8, design.tile(0, 2 + k), design.tile(0, 2 + (k + 1) % 3))
          for k in range(3)]
FACTORS = 1, 3, 5
for k in (1, 2):
    @design.worker(design.tile(0, 2 + k))
    def stage():
        while True:
            scale(stages[k - 1].acquire(), stages[k].acquire(), FACTORS[k])
            stages[k - 1].release()
            stages[k].release()
"""
    step = "scale(x, stages[0].acquire(), 1)\nstages[0].release()\n"
    step += "scale(stages[2].acquire(), y, 1)\nstages[2].release()"
    model = codegen.Model(design(tmp_path, for_each_object(step), before))
    assert np.array_equal(model.run(X, n=6)["y"], 15 * X)


LOOP = """import collections, dataclasses, types
import numpy as np
from codegen.lang import *
import settings
design = Design("npu2")
outs = [design.fifo(f"out{{c}}", i32, 1, design.tile(c, 2), design.shim(c)) for c in range(2)]
{before}
for c in range(2):
    {change}
    @design.worker(design.tile(c, 2))
    def work():
        outs[c].acquire()[0] = {use}
        outs[c].release()
    {after}
@design.sequence
def main(y: Buffer[i32, 2, 1]):
    with scope():
        for k in range(2):
            outs[k].start(y[k])
"""


def loop(folder, before, change, use, after=""):
    (folder / "settings.py").write_text("def get():\n    return n\n")
    path = folder / "design.py"
    path.write_text(LOOP.format(before=before, change=change, use=use, after=after))
    return path


CELL = """
def make():
    n = 0
    def put(value):
        nonlocal n
        n = value
    return put, lambda: n
put, get = make()
"""


@pytest.mark.parametrize(
    ("before", "change", "use"),
    [
        ("s = {}", "s['n'] = c + 2", "s['n']"),
        ("s = ({'a': [0]},)", "s[0]['a'][0] = c + 2", "s[0]['a'][0]"),
        ("s = [0]", "s.append(0)", "len(s)"),
        ("s = {9}", "s.add(c)", "len(s)"),
        ("s = collections.Counter(n=1)", "s['n'] += 1", "s['n']"),
        ("s = bytearray(1)", "s[0] = c + 2", "s[0]"),
        ("s = np.zeros(2, int); t = np.broadcast_to(s, (2, 2))", "s[1] = c + 2", "int(t[0, 1])"),
        ("s = types.SimpleNamespace()", "s.n = c + 2", "s.n"),
        ("class S:\n    def get(self): return self.n\ns = S()", "s.n = c + 2", "s.get()"),
        ("class S:\n    __slots__ = 'n',\ns = S()", "s.n = c + 2", "s.n"),
        ("class S: pass", "S.n = c + 2", "S.n"),
        ("def get(): return c + 2", "pass", "get()"),
        ("import logging; log = logging.getLogger('w')", "pass", "log.warning('read') or c + 2"),
        (CELL, "put(c + 2)", "get()"),
        ("", "settings.n = c + 2", "settings.n"),
        ("", "settings.n = c + 2", "settings.get()"),
    ],
)
def test_a_worker_sees_all_as_it_was_when_declared(before, change, use, tmp_path):
    model = codegen.Model(loop(tmp_path, before, change, use))
    assert model.run()["y"].ravel().tolist() == [2, 3]


@pytest.mark.parametrize(
    ("before", "use", "after", "code", "text"),
    [
        ("", "n", "n = c + 2", "undefined-name", "n is not defined when the worker is declared"),
        ("", "get()", "get = lambda: c", "undefined-name", "get is not defined when"),
        ("s = iter(range(9))", "next(s)", "next(s)", "unsupported-op", "an iterator"),
        ("s = iter(range(9))", "[k for k in s][0]", "next(s)", "unsupported-op", "an iterator"),
    ],
)
def test_what_cannot_be_kept_for_a_worker_is_refused(before, use, after, code, text, tmp_path):
    path = loop(tmp_path, before, "pass", use, after)
    found = failure(code, codegen.Model, path)
    assert text in found.message
    assert use in path.read_text().splitlines()[found.line - 1]


def test_reading_a_worker_leaves_the_present_state():
    made, settings = codegen.lang.Design("npu2"), {"n": 2}
    out = made.fifo("out", codegen.lang.i32, 1, made.tile(0, 2), made.shim(0))

    @made.worker(made.tile(0, 2), settings)
    def work(given):
        out.acquire()[0] = given["n"] + extra
        out.release()

    @made.sequence
    def main(y: codegen.lang.Buffer[codegen.lang.i32, 1]):
        with codegen.lang.scope():
            out.start(y)

    settings["n"], extra = 3, 4
    assert "extra is not defined" in failure("undefined-name", codegen.Model, main).message
    assert (settings, extra) == ({"n": 3}, 4)


def test_emit_reads_no_worker(tmp_path):
    assert codegen.build_txn(design(tmp_path, "undefined()"), [1])


@pytest.mark.parametrize(
    ("step", "code", "text"),
    [
        ("y[k + 3] = 0", "out-of-bounds", "the index into outputs must be in 0..7"),
        ("y[0] = k << 30", "field-range", "what is written to outputs must be in"),
        ("y[0] = 1 // (k - 2)", "division-by-zero", "the divisor must not be 0"),
        ("assert k < 5", "assertion", "'k < 5' must be true"),
    ],
)
def test_a_broken_rule_stops_the_run_at_its_line(step, code, text, tmp_path):
    path = design(tmp_path, for_each_object(step))
    found = failure(code, codegen.Model(path).run, X, n=6)
    assert text in found.message
    assert step in path.read_text().splitlines()[found.line - 1]


OTHERS = """
distant, flag = far.buffer("distant", i32, 4), far.lock("flag")
reals = core.buffer("reals", f32, 4)
foreign = design.fifo("foreign", i32, 8, design.shim(3), far)
"""


@pytest.mark.parametrize(
    ("line", "code", "text"),
    [
        ("inputs.start(count)", "unsupported-op", "only a sequence"),
        ("go.set(1)", "unsupported-op", "only a sequence"),
        ("core.write(0, 1)", "unsupported-op", "only a sequence"),
        ("foreign.acquire()", "bad-channel", "no end on tile (0, 2)"),
        ("inputs.acquire(count[0])", "type-mismatch", "a constant"),
        ("inputs.release(count[0])", "type-mismatch", "a constant"),
        ("inputs.acquire(4)", "bad-buffer", "depth"),
        ("(inputs.acquire() if count[0] else outputs.acquire())[0]", "path-dependent", "object"),
        ("distant[0]", "bad-tile", "does not reach"),
        ("flag.acquire()", "bad-tile", "does not reach"),
        ("reals[0]", "type-mismatch", "integers only"),
        ("count[:] = [1]", "type-mismatch", "one element at a time"),
        ("count[0] = 1 << 31", "field-range", "what is written"),
        ("scale(reals[1:], reals, 1)", "bad-buffer", "only the address"),
        ("scale(reals, reals, 'two')", "type-mismatch", "a kernel's argument"),
        ("scale(reals, reals, factor=1)", "type-mismatch", "by position"),
        ("design.tile(0, 3).lock('late')", "unsupported-op", "outside"),
    ],
)
def test_misuse_in_a_worker(line, code, text, tmp_path):
    path = design(tmp_path, line, OTHERS)
    found = failure(code, codegen.Model, path)
    assert text in found.message
    assert line in path.read_text().splitlines()[found.line - 1]


@pytest.mark.parametrize(
    "line", ["inputs.acquire()", "inputs.release()", "go.acquire()", "scale(count, count, n)"]
)
def test_a_sequence_cannot_do_a_workers_part(line, tmp_path):
    path = design(tmp_path, "pass", sequence=f"{SEQUENCE}    {line}\n")
    found = failure("unsupported-op", codegen.build_txn, path, [1])
    assert "only a worker" in found.message
    assert found.line == len(path.read_text().splitlines())


@pytest.mark.parametrize(
    ("before", "code", "text"),
    [
        ("design.worker(shim)(lambda: None)", "bad-tile", "has no core"),
        ("design.worker(core)(lambda: None)", "bad-tile", "has a worker already"),
        ("design.worker(far)(lambda x: None)", "type-mismatch", "the worker's arguments"),
        ("design.worker(lambda: None)", "type-mismatch", "a tile"),
        ("design.kernel('scale', 'other.c')", "redefined-name", "scale"),
        ("design.kernel('shift')", "type-mismatch", "the file that has it"),
    ],
)
def test_bad_declarations(before, code, text, tmp_path):
    assert text in failure(code, codegen.Model, design(tmp_path, "pass", before)).message


def test_mlir_gives_a_kernel_one_signature(tmp_path):
    path = design(tmp_path, "scale(count, count, 1)\nscale(reals, reals, 1)", OTHERS)
    assert "one signature" in failure("type-mismatch", codegen.to_mlir, path).message
