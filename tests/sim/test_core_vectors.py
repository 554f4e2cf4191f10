"""The `math`, `vector` and `linalg` ops of a core give what NumPy gives."""

import math
from functools import reduce

import ml_dtypes
import numpy as np
import pytest

from tests.support.designs import marked
from tests.support.rig import core_design, failure, load

FLOATS = {"f16": np.float16, "bf16": ml_dtypes.bfloat16, "f32": np.float32, "f64": np.float64}
TYPES = {**FLOATS, "i8": np.int8, "i16": np.int16, "i32": np.int32, "i64": np.int64}
NAMES = {np.dtype(dtype): name for name, dtype in TYPES.items()}


def after(body, declarations="", **arrays):
    """Runs the body on buffers that hold the arrays. `$a` in it is the type of `%a`."""
    for name, array in arrays.items():
        kind = f"memref<{''.join(f'{n}x' for n in array.shape)}{NAMES[array.dtype]}>"
        declarations += f"\n%{name} = aie.buffer(%tile) : {kind}"
        body = body.replace(f"${name}", kind)
    model = load(core_design(body, declarations))
    for name, array in arrays.items():
        model.buffer(name)[...] = array
    model.run()
    return model.buffer


def lanewise(ops, result, *inputs):
    """Gives a row for each op. The ops take the inputs as the vectors %x, %y and %z."""
    arrays, body = dict(zip("abc", inputs, strict=False)), ""
    for name, value, array in zip("abc", "xyz", inputs, strict=False):
        kind = f"vector<{len(array)}x{NAMES[array.dtype]}>"
        body += f"%{value} = vector.load %{name}[%c0] : ${name}, {kind}\n"
    kind = f"vector<{len(result)}x{NAMES[result.dtype]}>"
    for k, op in enumerate(ops):
        body += f"""%r{k} = {op}
            %k{k} = arith.constant {k} : index
            vector.store %r{k}, %rows[%k{k}, %c0] : $rows, {kind}
            """
    return after(body, rows=np.stack([result] * len(ops)), **arrays)("rows")


def counting(*shape, dtype=np.int32):
    return np.arange(1, math.prod(shape) + 1).astype(dtype).reshape(shape)


SAME_NAMES = "exp exp2 expm1 log log2 log10 log1p sqrt cbrt sin cos tan sinh cosh tanh floor ceil"
FUNCTIONS = {
    **{f"{name} %x": getattr(np, name) for name in [*SAME_NAMES.split(), "trunc"]},
    **{f"a{n}{h} %x": getattr(np, f"arc{n}{h}") for n in ("sin", "cos", "tan") for h in ("", "h")},
    "rsqrt %x": lambda x: 1 / np.sqrt(x),
    "erf %x": np.vectorize(math.erf),
    "erfc %x": np.vectorize(math.erfc),
    "absf %x": np.abs,
    "round %x": lambda x: np.trunc(x + np.copysign(0.5, x)),
    "roundeven %x": np.rint,
    "powf %x, %y": np.power,
    "atan2 %x, %y": np.arctan2,
    "copysign %x, %y fastmath<fast>": np.copysign,
}


@pytest.mark.parametrize("type", FLOATS)
@np.errstate(all="ignore")
def test_math_functions_give_the_nearest_number_of_the_type(type):
    edges = [0, -0.0, 0.5, 1, 2.5, -2.5, 1e-6, 100, np.inf, -np.inf, np.nan]
    x = np.array([*edges, *np.random.default_rng(1).normal(0, 2, 21)]).astype(FLOATS[type])
    y = x[::-1]
    rows = lanewise([f"math.{op} : vector<32x{type}>" for op in FUNCTIONS], x, x, y)
    for found, (op, function) in zip(rows, FUNCTIONS.items(), strict=True):
        exact = function(*(v.astype(np.float64) for v in (x, y)[: op.count("%")]))
        wanted = exact.astype(x.dtype).astype(np.float64)
        tolerance = 1e-14 if type == "f64" else 0
        np.testing.assert_allclose(found.astype(np.float64), wanted, tolerance, err_msg=op)


@pytest.mark.parametrize(
    ("type", "x", "y", "z", "wanted"),
    [
        # Each product lies halfway between two numbers, and the addend decides.
        ("bf16", 7, 37, -(2**-100), 258),
        ("bf16", 9, 29, 2**-100, 262),
        ("f16", 3, 683, 2**-24, 2050),
        ("f32", 97, 172961, 2**-100, 2**24 + 2),
        ("f32", 97, 172961, 0, 2**24),
        ("f64", 2**27 + 1, 2**27 + 1, -(2**54), 2**28 + 1),
    ],
)
def test_a_fused_multiply_add_rounds_once(type, x, y, z, wanted):
    inputs = [np.array([float(n)]).astype(FLOATS[type]) for n in (x, y, z)]
    ops = [f"{dialect}.fma %x, %y, %z : vector<1x{type}>" for dialect in ("math", "vector")]
    assert lanewise(ops, inputs[0], *inputs).astype(np.float64).tolist() == [[wanted]] * 2


def test_arith_works_on_each_lane():
    x, y, v = np.int16([-7, 300, 0, 9]), np.int16([2, 300, -5, 4]), "vector<4xi16>"
    ops = {
        f"arith.muli %x, %y : {v}": x * y,
        f"arith.minsi %x, %y : {v}": np.minimum(x, y),
        f"math.absi %x : {v}": abs(x),
        f"arith.constant dense<[1, -2, 3, 65535]> : {v}": [1, -2, 3, -1],
        f'"arith.constant"() <{{value = dense<-3> : {v}}}> : () -> {v}': [-3] * 4,
        f"""arith.addi %x, %y : {v}
            %less = arith.cmpi slt, %x, %y : {v}
            %mask = arith.constant dense<[false, true, true, false]> : vector<4xi1>
            %f = arith.sitofp %x : {v} to vector<4xf32>
            %half = arith.constant dense<5.0e-01> : vector<4xf32>
            %g = arith.mulf %f, %half : vector<4xf32>""": x + y,
        f"arith.select %less, %y, %x : vector<4xi1>, {v}": np.maximum(x, y),
        f"arith.select %mask, %y, %x : vector<4xi1>, {v}": [-7, 300, -5, 9],
        f"arith.fptosi %g : vector<4xf32> to {v}": [-3, 150, 0, 4],
    }
    assert np.array_equal(lanewise(ops, x, x, y), list(ops.values()))


@pytest.mark.parametrize(("old", "new"), [("i8", "i32"), ("i64", "i16"), ("f32", "bf16")])
def test_a_bitcast_keeps_the_bytes(old, new):
    data = np.random.default_rng(2).bytes(32)
    x, wanted = np.frombuffer(data, TYPES[old]), np.frombuffer(data, TYPES[new])
    op = f"vector.bitcast %x : vector<{len(x)}x{old}> to vector<{len(wanted)}x{new}>"
    assert lanewise([op], np.zeros_like(wanted), x).tobytes() == data


def unsigned(function):
    return lambda a, b: function(a.view(np.uint8), b.view(np.uint8)).view(np.int8)


REDUCTIONS = {
    "i8": {
        "add": np.add,
        "mul": np.multiply,
        "minsi": np.minimum,
        "maxsi": np.maximum,
        "and": np.bitwise_and,
        "or": np.bitwise_or,
        "xor": np.bitwise_xor,
        "minui": unsigned(np.minimum),
        "maxui": unsigned(np.maximum),
    },
    "bf16": {
        "add": np.add,
        "mul": np.multiply,
        "minnumf": np.fmin,
        "maxnumf": np.fmax,
        "minimumf": np.minimum,
        "maximumf": np.maximum,
    },
}


@pytest.mark.parametrize("type", REDUCTIONS)
def test_a_reduction_takes_the_accumulator_and_then_each_lane(type):
    a, v = np.array([127, 101, -77, 45, 119]).astype(TYPES[type]), f"vector<4x{type}>"
    body = f"%first = memref.load %a[%c0] : $a %x = vector.load %a[%c1] : $a, {v}"
    for k, kind in enumerate(REDUCTIONS[type]):
        body += f"""
            %p{k} = vector.reduction <{kind}>, %x : {v} into {type}
            %q{k} = "vector.reduction"(%x, %first) <{{kind = #vector.kind<{kind}>}}>
                : ({v}, {type}) -> {type}
            affine.store %p{k}, %b[{k}, 0] : $b
            affine.store %q{k}, %b[{k}, 1] : $b"""
    wanted = np.array([[reduce(f, a[1:]), reduce(f, a)] for f in REDUCTIONS[type].values()])
    assert np.array_equal(after(body, a=a, b=np.zeros_like(wanted))("b"), wanted)


@pytest.mark.parametrize(
    ("read", "wanted"),
    [
        ("%a[%c1, %c1], %one {in_bounds = [true]}", [7, 8, 9, 10]),
        ("%a[%c0, %c2], %zero", [3, 4, 5, 0]),
        ("%a[%c2, %c4], %one {in_bounds = [false]}", [15, 1, 1, 1]),
        ("%a[%c0, %c2], %one {permutation_map = affine_map<(i, j) -> (j)>}", [3, 4, 5, 1]),
        ("%a[%c1, %c1], %zero {permutation_map = affine_map<(i, j) -> (i)>}", [7, 12, 0, 0]),
        ("%a[%c1, %c4], %zero {permutation_map = affine_map<(i, j) -> (0)>}", [10] * 4),
    ],
)
def test_a_transfer_pads_what_lies_past_the_end_of_its_dimension(read, wanted):
    body = f"""%v = vector.transfer_read {read} : $a, vector<4xi32>
        vector.transfer_write %v, %b[%c0, %c2] : vector<4xi32>, $b
        vector.transfer_write %v, %b[%c2, %c0] {{in_bounds = [true]}} : vector<4xi32>, $b"""
    found = after(body, a=counting(3, 5), b=np.zeros((3, 4), np.int32))("b")
    assert found.tolist() == [[0, 0, *wanted[:2]], [0] * 4, wanted]


def test_lanes_are_taken_and_set_at_fixed_and_computed_positions():
    body = """%x = vector.load %a[%c0] : $a, vector<4xi32>
        %i = arith.addi %c1, %c2 : index
        %p = vector.extract %x[1] : i32 from vector<4xi32>
        %q = "vector.extract"(%x, %i) <{static_position = array<i64: -9223372036854775808>}>
            : (vector<4xi32>, index) -> i32
        %r = vector.extractelement %x[%zero : i32] : vector<4xi32>
        %s = vector.splat %r : vector<4xi32>
        %t = vector.insert %p, %s [%i] : i32 into vector<4xi32>
        %u = "vector.insert"(%q, %t) <{static_position = array<i64: 1>}>
            : (i32, vector<4xi32>) -> vector<4xi32>
        vector.store %u, %a[%c0] : $a, vector<4xi32>"""
    assert after(body, a=counting(4))("a").tolist() == [1, 4, 1, 2]


def test_a_root_mean_square_norm_carries_its_vectors_through_loops_and_branches():
    constants = """%zeros = arith.constant dense<0.000000e+00> : vector<8xf32>
        %pad = ub.poison : f32"""
    body = """%c8 = arith.constant 8 : index
        %c32 = arith.constant 32 : index
        %count = arith.constant 3.200000e+01 : f32
        %sums = scf.for %i = %c0 to %c32 step %c8 iter_args(%sum = %zeros) -> (vector<8xf32>) {
          %part = memref.subview %a[1, %i] [1, 8] [1, 1]
            : $a to memref<1x8xf32, strided<[32, 1], offset: ?>>
          %flat = memref.collapse_shape %part [[0, 1]]
            : memref<1x8xf32, strided<[32, 1], offset: ?>>
            into memref<8xf32, strided<[1], offset: ?>>
          %x = vector.transfer_read %flat[%c0], %pad {in_bounds = [true]}
            : memref<8xf32, strided<[1], offset: ?>>, vector<8xf32>
          %next = vector.fma %x, %x, %sum : vector<8xf32>
          scf.yield %next : vector<8xf32>
        }
        %total = vector.reduction <add>, %sums fastmath<reassoc> : vector<8xf32> into f32
        %mean = arith.divf %total, %count : f32
        %scale = math.rsqrt %mean : f32
        %is_set = arith.cmpf ogt, %total, %count : f32
        %scales = scf.if %is_set -> (vector<32xf32>) {
          %all = vector.broadcast %scale : f32 to vector<32xf32>
          scf.yield %all : vector<32xf32>
        } else {
          %none = ub.poison : vector<32xf32>
          scf.yield %none : vector<32xf32>
        }
        %row = "vector.transfer_read"(%a, %c1, %c0, %pad) <{in_bounds = [true],
            operandSegmentSizes = array<i32: 1, 2, 1, 0>,
            permutation_map = affine_map<(d0, d1) -> (d1)>}>
            : ($a, index, index, f32) -> vector<32xf32>
        %y = arith.mulf %row, %scales : vector<32xf32>
        "vector.transfer_write"(%y, %a, %c0, %c0) <{in_bounds = [true],
            operandSegmentSizes = array<i32: 1, 1, 2, 0>,
            permutation_map = affine_map<(d0, d1) -> (d1)>}>
            : (vector<32xf32>, $a, index, index) -> ()"""
    a = counting(2, 32, dtype=np.float32)
    found = after(body, constants, a=a)("a")[0]
    np.testing.assert_allclose(found, a[1] / np.sqrt(np.mean(a[1] ** 2)), rtol=1e-6)
    assert np.isnan(after(body, constants, a=a * 0)("a")[0]).all()


@pytest.mark.parametrize("type", ["i16", "bf16"])
def test_linalg_ops_work_on_each_element_of_strided_views(type):
    part = f"memref<2x3x{type}, strided<[6, 2], offset: 7>>"
    body = f"""%five = memref.load %b[%c1, %c1] : $b
        %part = memref.subview %a[1, 1] [2, 3] [1, 2] : $a to {part}
        %t = memref.alloc() : $b
        linalg.fill ins(%five : {type}) outs(%t : $b)
        linalg.mul ins(%t, %b : $b, $b) outs(%t : $b)
        linalg.add {{tag}} ins(%t, %part : $b, {part}) outs(%t : $b)
        "linalg.sub"(%t, %b, %t) <{{operandSegmentSizes = array<i32: 2, 1>}}> ({{ }})
            : ($b, $b, $b) -> ()
        linalg.copy ins(%t : $b) outs(%part : {part})"""
    a, b = counting(3, 6, dtype=TYPES[type]), counting(2, 3, dtype=TYPES[type])
    found = after(body, a=a, b=b)("a")
    a[1:, 1::2] += 4 * b
    assert np.array_equal(found, a)


def test_reshapes_keep_the_strides_of_a_view():
    part, split = "memref<2x6xi32, strided<[16, 1]>>", "memref<2x?x3xi32, strided<[16, 3, 1]>>"
    body = f"""%part = memref.subview %a[0, 0] [2, 6] [2, 1] : $a to {part}
        %split = memref.expand_shape %part [[0], [1, 2]] output_shape [2, %c2, 3]
            : {part} into {split}
        %again = "memref.collapse_shape"(%split) <{{reassociation = [[0], [1, 2]]}}>
            : ({split}) -> memref<2x?xi32, strided<[16, 1]>>
        memref.copy %split, %b : {split} to $b
        memref.copy %again, %c : memref<2x?xi32, strided<[16, 1]>> to $c"""
    a = counting(4, 8)
    found = after(body, a=a, b=counting(2, 2, 3), c=counting(2, 6))
    assert np.array_equal(found("b"), a[::2, :6].reshape(2, 2, 3))
    assert np.array_equal(found("c"), a[::2, :6])


V, OUT = "vector<4xi32>", "memref<64xi32>"


@pytest.mark.parametrize(
    ("op", "code", "text"),
    [
        ("%r = arith.constant dense<0> : vector<2x4xi32>", "not-modelled", "vector<2x4xi32>"),
        ("%r = vector.splat %one : vector<[4]xi32>", "not-modelled", "fixed length"),
        ("%r = vector.splat %one : vector<1025xi32>", "too-large", "1024 lanes"),
        (f"%r = vector.transfer_read %out[%c0], %one, %v : {OUT}, {V}", "not-modelled", "mask"),
        (f"%r = vector.contract {{}} %v, %v, %one : {V}, {V} into i32", "not-modelled", "contract"),
        (f"%r = vector.load %out[%c1] : {OUT}, vector<64xi32>", "out-of-bounds", "out"),
        (f"%r = vector.load %out[%c0] : {OUT}, vector<4xf32>", "type-mismatch", "holds i32"),
        ("%r = arith.addi %v, %v : vector<8xi32>", "type-mismatch", "not vector<8xi32>"),
        (f"%r = arith.addi %v, %one : {V}", "type-mismatch", "a number, not a vector"),
        (f"%r = math.exp %v : {V}", "type-mismatch", "does not work on"),
        (f"%r = vector.bitcast %v : {V} to vector<4xi8>", "type-mismatch", "cannot turn"),
        (f"%r = vector.reduction <maxnumf>, %v : {V} into i32", "bad-attribute", "maxsi"),
        (f"%r = vector.extract %v[4] : i32 from {V}", "field-range", "0..3"),
        (f"%i = arith.addi %c2, %c2 : index %r = vector.extract %v[%i] : {V}", "assertion", ""),
        (f"linalg.fill ins(%c0 : index) outs(%out : {OUT})", "not-modelled", "index to i32"),
        (f"linalg.copy ins(%out : {OUT}) outs(%part : {OUT})", "type-mismatch", "shape"),
        (f"%r = memref.collapse_shape %part [[0, 1]] : {OUT} into {OUT}", "bad-buffer", "contig"),
        (f"%r = memref.collapse_shape %part [[1, 0]] : {OUT} into {OUT}", "bad-attribute", "order"),
    ],
)
def test_what_cannot_run_names_its_line(op, code, text):
    design = core_design(f"""%v = vector.broadcast %one : i32 to {V}
        %part = memref.reinterpret_cast %out to offset: [0], sizes: [2, 2], strides: [8, 1]
            : {OUT} to memref<2x2xi32, strided<[8, 1]>>
        {op} // here""")
    error = failure(code, lambda: load(design).run())
    assert error.line == marked(design)
    assert text in error.message
