"""Core bodies really execute, and call the kernels that are bound to them."""

import gc
import itertools
import re

import ml_dtypes
import numpy as np
import pytest

from tests.oracle import program as p
from tests.oracle.integers import BINARY, CASTS
from tests.oracle.random_arith import generate
from tests.oracle.sampling import assert_reached, sample
from tests.support.designs import marked
from tests.support.harness import CC, run
from tests.support.rig import core_design, failure, load


def results(body, declarations="", count=4):
    model = load(core_design(body, declarations))
    model.run()
    return model.buffer("out")[:count].tolist()


def store(value, index="%c0"):
    return f"memref.store {value}, %out[{index}] : memref<64xi32>\n"


def check_integers(rng, seen):
    """A random sequence's arithmetic and loops, as the body of a function that a core calls."""
    program, calls = generate(rng, statements=40, calls=30)
    calls = [(args, expected) for args, expected in calls if not expected.failures]
    text = program.text()
    body = text[text.index("\n", text.index("aie.runtime_sequence")) : text.rindex("}\n}")]
    body = re.sub(
        r"aiex.npu.write32(\(.*\)) : i32, i32", r"func.call @write\1 : (i32, i32) -> ()", body
    )
    names, types = p.listed(program.scalars), p.listed(value.type for value in program.scalars)
    functions = f"""func.func private @write(i32, i32)
        func.func private @arguments() -> ({types})
        func.func @once() {{
          {names} = func.call @arguments() : () -> ({types}) {body} return }}"""
    repeated = f"affine.for %call = 0 to {len(calls)} {{ func.call @once() : () -> () }}\n"
    model = load(core_design(repeated, functions))
    pending, written = iter(calls), []
    if calls:
        kinds = [value.type for value in program.scalars]
        model.bind(
            "arguments",
            lambda: [
                bool(a) if k == "i1" else a for a, k in zip(next(pending)[0], kinds, strict=True)
            ],
        )
        model.bind("write", lambda address, value: written.append((address % 2**32, value % 2**32)))
    model.run()
    assert written == [event for _, expected in calls for event in expected.events]
    seen.update(op.name for op in p.walk(program.body) if isinstance(op, p.Arith) and calls)


def test_integer_ops_and_structured_control_flow_agree_with_the_evaluator():
    assert_reached(sample(check_integers, 12), [*BINARY, *CASTS, "select"])


FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
FLOAT_OPS = {
    "addf": np.add,
    "subf": np.subtract,
    "mulf": np.multiply,
    "divf": np.divide,
    "remf": np.fmod,
    "maximumf": np.maximum,
    "minnumf": np.fmin,
    "cmpf olt,": np.less,
    "cmpf une,": np.not_equal,
    "cmpf uge,": lambda a, b: ~(a < b),
}


def elementwise(op, a, b, type, result):
    """`op` has the operands %x and %y."""
    size, names = len(a), {"a": type, "b": type, "c": result}
    kinds = {name: f"memref<{size}x{element}>" for name, element in names.items()}
    buffers = "".join(f"%{name} = aie.buffer(%tile) : {kind}\n" for name, kind in kinds.items())
    body = f"""affine.for %i = 0 to {size} {{
        %x = affine.load %a[%i] : {kinds["a"]}
        %y = memref.load %b[%i] : {kinds["b"]}
        %z = {op}
        memref.store %z, %c[%i] : {kinds["c"]} }}"""
    model = load(core_design(body, buffers))
    model.buffer("a")[:], model.buffer("b")[:] = a, b
    model.run()
    return model.buffer("c")


def some_floats(dtype):
    size = np.dtype(dtype).itemsize
    drawn = np.frombuffer(np.random.default_rng(size).bytes(24 * size), dtype)
    edges = [0, -0.0, 1, -1.5, 3, 1e-7, 1e-40, 257, 65504, np.inf, -np.inf, np.nan]
    return np.concatenate([drawn, np.array(edges).astype(dtype)])


def assert_same_floats(found, wanted):
    assert np.array_equal(found.astype(np.float64), wanted.astype(np.float64), equal_nan=True)


@pytest.mark.parametrize("type", FLOATS)
@np.errstate(all="ignore")
def test_floats_round_as_numpy_does(type):
    values = some_floats(FLOATS[type])
    a, b = (
        np.array(side, FLOATS[type])
        for side in zip(*itertools.product(values, values), strict=True)
    )
    for name, function in FLOAT_OPS.items():
        result = "i1" if name.startswith("cmpf") else type
        found = elementwise(f"arith.{name} %x, %y : {type}", a, b, type, result)
        assert_same_floats(found, function(a, b))
    assert_same_floats(elementwise(f"arith.negf %x : {type}", a, b, type, type), -a)
    singles, whole = (
        some_floats(np.float32),
        np.array([0, -3, 257, 2049, 2**24 + 1, -(2**31)], np.int32),
    )
    if type != "f32":
        cast = f"arith.{'extf' if type == 'f64' else 'truncf'} %x : f32 to {type}"
        assert_same_floats(
            elementwise(cast, singles, singles, "f32", type), singles.astype(FLOATS[type])
        )
    found = elementwise(f"arith.sitofp %x : i32 to {type}", whole, whole, "i32", type)
    assert_same_floats(found, whole.astype(np.float64).astype(FLOATS[type]))
    small = np.array([-2.75, 0.5, 100], FLOATS[type])
    assert elementwise(f"arith.fptosi %x : {type} to i8", small, small, type, "i8").tolist() == [
        -2,
        0,
        100,
    ]


def test_branches_pass_their_values_all_at_once_and_blocks_come_in_any_order():
    body = f"""cf.br ^head(%c0, %zero, %one : index, i32, i32)
    ^body:
      {store("%sum", "%i")}
      %next = arith.addi %i, %c1 : index
      cf.br ^head(%next, %b, %sum : index, i32, i32)
    ^head(%i: index, %a: i32, %b: i32):
      %sum = arith.addi %a, %b : i32
      %more = arith.cmpi slt, %i, %c4 : index
      cf.cond_br %more, ^body, ^end
    ^end:"""
    assert results(body) == [1, 2, 3, 5]


def test_switches_choose_among_buffers():
    tables = "".join(
        f"%t{k} = aie.buffer(%tile) : memref<1xi32> = dense<{k}0>\n" for k in (1, 2, 3)
    )
    body = f"""scf.for %i = %c0 to %c4 step %c1 {{
      %flag = arith.index_cast %i : index to i32
      %first = scf.execute_region -> memref<1xi32> {{
        cf.switch %flag : i32, [ default: ^join(%t3 : memref<1xi32>),
          0: ^join(%t1 : memref<1xi32>), 2: ^two ]
      ^two: cf.br ^join(%t2 : memref<1xi32>)
      ^join(%m: memref<1xi32>): scf.yield %m : memref<1xi32> }}
      %is_last = scf.index_switch %i -> i1
        case 3 {{ %yes = arith.constant true scf.yield %yes : i1 }}
        default {{ %no = arith.constant false scf.yield %no : i1 }}
      %chosen = arith.select %is_last, %t1, %first : memref<1xi32>
      %v = memref.load %chosen[%c0] : memref<1xi32>
      {store("%v", "%i")} }}"""
    assert results(body, tables) == [10, 30, 20, 10]


def test_while_loops():
    body = f"""%start = arith.constant 27 : i32
      %two = arith.constant 2 : i32
      %three = arith.constant 3 : i32
      %r:2 = scf.while (%n = %start, %steps = %zero) : (i32, i32) -> (i32, i32) {{
        %more = arith.cmpi ne, %n, %one : i32
        scf.condition(%more) %steps, %n : i32, i32
      }} do {{
      ^bb0(%count: i32, %m: i32):
        %odd = arith.trunci %m : i32 to i1
        %next = scf.if %odd -> (i32) {{
          %t = arith.muli %m, %three : i32
          %u = arith.addi %t, %one : i32
          scf.yield %u : i32
        }} else {{ %h = arith.divui %m, %two : i32 scf.yield %h : i32 }}
        %counted = arith.addi %count, %one : i32
        scf.yield %next, %counted : i32, i32 }}
      {store("%r#0")} {store("%r#1", "%c1")}"""
    assert results(body, count=2) == [111, 1]


GRID = f"""%grid = aie.buffer(%tile) : memref<4x4xi32>
      = dense<{np.arange(16).reshape(4, 4).tolist()}>
    %bytes = aie.buffer(%tile) : memref<32xi8> = dense<{list(range(32))}>
    memref.global "private" constant @table : memref<4xi32> = dense<[5, 6, 7, 8]>"""


@pytest.mark.parametrize(
    ("view", "wanted"),
    [
        (
            "memref.subview %grid[0, %c2] [4, 1] [1, 1]"
            " : memref<4x4xi32> to memref<4xi32, strided<[4], offset: ?>>",
            [2, 6, 10, 14],
        ),
        (
            "memref.subview %grid[1, 0] [1, 4] [1, 1]"
            " : memref<4x4xi32> to memref<4xi32, strided<[1], offset: 4>>",
            [4, 5, 6, 7],
        ),
        (
            "memref.reinterpret_cast %grid to offset: [1], sizes: [4], strides: [3]"
            " : memref<4x4xi32> to memref<4xi32, strided<[3], offset: 1>>",
            [1, 4, 7, 10],
        ),
        (
            "memref.collapse_shape %grid [[0, 1]] : memref<4x4xi32> into memref<16xi32>",
            [0, 1, 2, 3],
        ),
        (
            "memref.view %bytes[%c4][] : memref<32xi8> to memref<4xi32>",
            [0x07060504 + k * 0x04040404 for k in range(4)],
        ),
        ("memref.get_global @table : memref<4xi32>", [5, 6, 7, 8]),
    ],
)
def test_views(view, wanted):
    body = f"""%view = {view}
      %copy = memref.alloca() : memref<16xi32>
      memref.copy %view, %copy : memref<4xi32> to memref<16xi32>
      %n = memref.dim %grid, %c1 : memref<4x4xi32>
      scf.for %i = %c0 to %n step %c1 {{
        %v = memref.load %copy[%i] : memref<16xi32> {store("%v", "%i")} }}"""
    assert results(body, GRID) == wanted


def test_the_generic_form():
    body = """%seven = "arith.constant"() <{value = 7 : i32}> : () -> i32
      "cf.switch"(%seven, %zero, %one)[^join, ^join] <{case_operand_segments = array<i32: 1>,
        case_values = dense<7> : vector<1xi32>, operandSegmentSizes = array<i32: 1, 1, 1>}>
        : (i32, i32, i32) -> ()
    ^join(%v: i32):
      %w = "arith.addi"(%v, %seven) : (i32, i32) -> i32
      "memref.store"(%w, %out, %c0) : (i32, memref<64xi32>, index) -> ()"""
    assert results(body, count=1) == [8]


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("%far = arith.constant 64 : index\n" + store("%one", "%far // here\n"), "out-of-bounds"),
        ("%q = arith.divsi %one, %zero : i32 // here", "division-by-zero"),
        ("%n = arith.constant 32 : i32 %q = arith.shli %one, %n : i32 // here", "shift-range"),
        (
            "%f = arith.constant 1.0e10 : f32 %q = arith.fptosi %f : f32 to i32 // here",
            "field-range",
        ),
        ("scf.for %i = %c0 to %c1 step %c0 { } // here", "assertion"),
        ("%n = arith.constant 99 : i32 aie.use_lock(%done, Release, %n) // here", "field-range"),
        ("%v = vector.broadcast %one : i32 to vector<4x4xi32> // here", "not-modelled"),
        ("%v = arith.addi %one, %c1 : i32 // here", "type-mismatch"),
        ("cf.br ^next(%one : i32) // here\n^next:", "type-mismatch"),
        ("func.call @missing() : () -> () // here", "undefined-name"),
        ("func.call @again() : () -> ()", "too-large"),
    ],
)
def test_a_fault_in_a_core_names_its_line(body, code):
    recursive = "func.func @again() { func.call @again() : () -> () return }"
    text = core_design(body, recursive + " // here" * ("again" in body))
    assert failure(code, lambda: load(text).run()).line == marked(text)


def test_a_core_that_polls_its_memory_sleeps_until_that_is_written():
    body = """cf.br ^look
    ^look: %v = memref.load %out[%c0] : memref<64xi32>
      %ready = arith.cmpi ne, %v, %zero : i32
      cf.cond_br %ready, ^go, ^look
    ^go:"""
    load(core_design(body, sequence="aiex.npu.write32 {address = 0x200000, value = 1}")).run()
    assert "only a write to its memory" in str(failure("deadlock", load(core_design(body)).run))


def test_a_reset_starts_a_core_again():
    body = (
        "%v = memref.load %out[%c0] : memref<64xi32> %w = arith.addi %v, %one : i32"
        + " "
        + store("%w")
    )
    model = load(core_design(body, sequence="aiex.set_lock(%done, 0) aiex.core_reset(%tile)"))
    model.run()
    model.run()
    assert model.buffer("out")[0] == 3


CALL = core_design(
    f"""%column = memref.subview %grid[0, 1] [4, 1] [1, 1]
        : memref<4x4xi32> to memref<4xi32, strided<[4], offset: 1>>
    %half = arith.constant 0.5 : f32
    %r = func.call @scale(%column, %one, %half) // here
        : (memref<4xi32, strided<[4], offset: 1>>, i32, f32) -> i32
    {store("%r")}""",
    GRID + "\nfunc.func private @scale(memref<4xi32>, i32, f32) -> i32",
)
SCALE_IN_C = """#include "step.h"
int scale(int *column, int add, float factor) {
    for (int k = 0; k < 4; k++) column[STEP * k] = (int)((column[STEP * k] + add) * factor);
    return -5;
}"""


def scale(column, add, factor):
    column[:] = (column + add) * factor
    return -5


@pytest.mark.parametrize("kind", ["python", "c", "library"])
def test_a_kernel_gets_views_and_numbers(kind, tmp_path):
    (tmp_path / "step.h").write_text("#define STEP 4\n")
    (tmp_path / "scale.c").write_text(SCALE_IN_C)
    run(*CC, "-shared", "-fPIC", "scale.c", "-o", "scale.so", cwd=tmp_path)
    model = load(CALL, schedule="lazy")
    function = {"python": scale, "c": tmp_path / "scale.c", "library": tmp_path / "scale.so"}[kind]
    model.bind("scale", function, cycles=70_000)
    assert 70_000 < model.run().cycles < 71_000
    assert (model.buffer("grid")[:, 1].tolist(), model.buffer("out")[0]) == ([1, 3, 5, 7], -5)


def test_kernels_that_are_missing_or_fail(tmp_path):
    model = load(CALL)
    error = failure("unbound-kernel", model.run)
    assert error.line == marked(CALL) and "--kernel scale=FILE" in error.help
    failure("usage", model.bind, "scael", scale)
    (tmp_path / "other.c").write_text("int other;")
    failure("unbound-kernel", model.bind, "scale", tmp_path / "other.c")
    (tmp_path / "broken.c").write_text("int (")
    failure("c-compiler", model.bind, "scale", tmp_path / "broken.c")
    model.bind("scale", lambda *_: 1 // 0)
    error = failure("kernel-failed", model.run)
    assert (error.line, "ZeroDivisionError" in error.message) == (marked(CALL), True)
    assert "test_cores.py" in error.help
    model.bind("scale", lambda *_: None)
    model.reset()
    failure("kernel-failed", model.run)
    model.bind("scale", scale)
    model.reset()
    model.run()


def test_a_view_outlives_its_model():
    view = load(core_design("", GRID)).buffer("grid")
    gc.collect()
    assert view.sum() == 120
