"""The `affine` ops of a core give what Python's integers give."""

import itertools

import pytest

from tests.oracle.sampling import assert_reached, sample
from tests.support.designs import marked
from tests.support.rig import core_design, failure, load

OPERATORS = {
    "+": (1, lambda a, b: a + b),
    "-": (1, lambda a, b: a - b),
    "*": (2, lambda a, b: a * b),
    "floordiv": (2, lambda a, b: a // b),
    "ceildiv": (2, lambda a, b: -(-a // b)),
    "mod": (2, lambda a, b: a % b),
}
RELATIONS = {">=": int.__ge__, "<=": int.__le__, "==": int.__eq__}


def expression(rng, values, seen, least=0, depth=4):
    """Gives a text with no more parentheses than it needs, and its value."""
    kind = rng.choice([*OPERATORS, "negate", "leaf"]) if depth else "leaf"
    seen[kind] += 1
    if kind == "leaf":
        number = rng.randrange(-9, 10)
        return rng.choice([*values.items(), (str(number), number)])
    if kind == "negate":
        text, value = expression(rng, values, seen, 3, depth - 1)
        return f"-{text}", -value
    rank, function = OPERATORS[kind]
    left, a = expression(rng, values, seen, rank, depth - 1)
    if rank == 1:
        right, b = expression(rng, values, seen, 2, depth - 1)
    else:
        number = rng.randrange(1, 8)
        right, b = rng.choice([("s0", values["s0"]), (str(number), number)])
    text = f"{left} {kind} {right}"
    return text if rank >= least else f"({text})", function(a, b)


def recorded(body, aliases=""):
    """Gives the values that the body passes to `@put`."""
    found = []
    model = load(aliases + core_design(body, "func.func private @put(index)"))
    model.bind("put", lambda value: found.append(int(value)))
    model.run()
    return found


def put(value):
    return f"func.call @put({value}) : (index) -> ()\n"


def check_maps_and_sets(rng, seen):
    values = {"d0": rng.randrange(-40, 40), "d1": rng.randrange(-4, 4), "s0": rng.randrange(1, 9)}
    body = "".join(f"%{name} = arith.constant {n} : index\n" for name, n in values.items())
    aliases, wanted = "", []
    for k in range(30):
        op, is_generic = rng.choice(["apply", "min", "max", "if"]), rng.random() < 0.5
        parts = [expression(rng, values, seen) for _ in range(1 if op == "apply" else 2)]
        if op == "if":
            tests = [
                (text, n, rng.choice([*RELATIONS]), n + rng.randint(-1, 1)) for text, n in parts
            ]
            texts = [f"{text} {relation} {limit}" for text, _, relation, limit in tests]
            attribute = f"affine_set<(d0, d1)[s0] : ({', '.join(texts)})>"
            wanted.append(
                int(all(RELATIONS[relation](n, limit) for _, n, relation, limit in tests))
            )
            seen[f"if {wanted[-1]}"] += 1
        else:
            attribute = f"affine_map<(d0, d1)[s0] -> ({', '.join(text for text, _ in parts)})>"
            wanted.append((min if op == "min" else max)(value for _, value in parts))
        if rng.random() < 0.5:
            aliases, attribute = f"{aliases}#a{k} = {attribute}\n", f"#a{k}"
        then, otherwise = "{ affine.yield %c1 : index }", "{ affine.yield %c0 : index }"
        if is_generic:
            rest = f"<{{map = {attribute}}}>"
            if op == "if":
                rest = f"<{{condition = {attribute}}}> ({then}, {otherwise})"
            text = f'"affine.{op}"(%d0, %d1, %s0) {rest} : (index, index, index) -> index'
        else:
            rest = f"-> index {then} else {otherwise}" if op == "if" else ""
            text = f"affine.{op} {attribute}(%d0, %d1)[%s0] {rest}"
        body += f"%r{k} = {text}\n" + put(f"%r{k}")
    assert recorded(body, aliases) == wanted


def test_random_maps_and_sets_agree_with_python():
    assert_reached(sample(check_maps_and_sets, 10), [*OPERATORS, "negate", "if 0", "if 1"])


def test_a_loop_runs_from_the_greatest_lower_bound_to_the_least_upper_one():
    aliases = """#from = affine_map<(d0) -> (d0 - 2, 1)>
        #to = affine_map<(d0)[s0] -> (d0 * 2, s0 + 5)>"""
    step = "%next = affine.apply affine_map<(a, b) -> (a * 10 + b)>(%sum, %j)"
    body = f"""affine.for %i = %c1 to 8 step 2 {{
      %x = affine.for %j = max #from(%i) to min #to(%i)[%c4] iter_args(%sum = %c0) -> (index) {{
        {step}
        affine.yield %next : index
      }}
      %y = "affine.for"(%i, %i, %c4, %c0) <{{lowerBoundMap = #from, upperBoundMap = #to,
          operandSegmentSizes = array<i32: 1, 2, 1>, step = 1 : index}}> ({{
      ^bb0(%j: index, %sum: index):
        {step}
        "affine.yield"(%next) : (index) -> ()
      }}) : (index, index, index, index) -> index
      {put("%x")} {put("%y")}
      affine.if affine_set<()[s0] : (s0 - 7 == 0)>()[%i] {{ {put("%c0")} }}
    }}"""
    assert recorded(body, aliases) == [1, 1, 12345, 12345, 345678, 345678, 5678, 5678, 0]


def test_loads_and_stores_apply_their_subscripts():
    body = """affine.for %i = 0 to 3 { affine.for %j = 0 to 4 {
      %x = affine.load %a[2 - %i, (%j + symbol(%c1)) mod 4] : memref<3x4xi32>
      %y = "affine.load"(%a, %i, %j) <{map = affine_map<(i, j) -> (i, 3 - j)>}>
        : (memref<3x4xi32>, index, index) -> i32
      affine.store %x, %out[%i * 4 + %j] : memref<64xi32>
      "affine.store"(%y, %out, %i, %j) <{map = affine_map<(i, j) -> (i * 4 + j + 12)>}>
        : (i32, memref<64xi32>, index, index) -> ()
    } }"""
    model = load(core_design(body, "%a = aie.buffer(%tile) : memref<3x4xi32>"))
    a, cells = model.buffer("a"), list(itertools.product(range(3), range(4)))
    a.flat = range(100, 112)
    model.run()
    wanted = [a[2 - i, (j + 1) % 4] for i, j in cells] + [a[i, 3 - j] for i, j in cells]
    assert model.buffer("out")[:24].tolist() == wanted


@pytest.mark.parametrize(
    ("use", "code", "text"),
    [
        ("#missing(%c0)", "bad-attribute", "alias"),
        ("affine_map<(d0) -> (d1)>(%c0)", "syntax", "'d1' is neither"),
        ("affine_map<(d0, d0) -> (d0)>(%c0, %c1)", "syntax", "one name"),
        ("affine_map<(d0)[s0] -> (d0)>(%c0)", "type-mismatch", "for 2 dimensions"),
        ("affine_map<(d0) -> (d0, d0)>(%c0)", "type-mismatch", "2 results"),
        ("affine_map<(d0) -> ()>(%c0)", "type-mismatch", "no result"),
        ("affine_map<(d0) -> (d0)>(%one)", "type-mismatch", "an index is needed"),
        ("affine_map<()[s0] -> (4 mod s0)>()[%c0]", "division-by-zero", "divides by zero"),
        (f"affine_map<() -> ({'-(' * 40}1{')' * 40})>()", "too-large", "nested"),
    ],
)
def test_a_faulty_map_names_its_line(use, code, text):
    design = core_design(f"%r = affine.apply {use} // here")
    error = failure(code, lambda: load(design).run())
    assert error.line == marked(design)
    assert text in str(error)
