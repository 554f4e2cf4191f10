"""The admitted arguments, held to brute force on narrow types."""

import itertools
import random
from contextlib import suppress

import pytest

from codegen.checker.arguments import Space
from codegen.diag import CodegenError, Report
from codegen.driver.inputs import read_file
from codegen.driver.options import Options
from codegen.driver.pipeline import compile_entries
from codegen.ir.expr import MEANING
from codegen.prover import boxes, intervals
from tests.checker.scalar_sequences import send, sequence
from tests.oracle.integers import BINARY, Undefined, compute, signed
from tests.support.designs import design, task
from tests.support.harness import saved

PLENTY = 500_000
OPERATORS = [name for name in BINARY if "cmpi" not in name and "extended" not in name]
COMPARISONS = [name for name in BINARY if "cmpi" in name]
BINARY_NODES = sorted(MEANING.keys() - {"!", "?", "known", "&&", "||"})


def program_of(text, folder):
    report = Report()
    module = read_file(saved(text, folder), report)
    (program,) = compile_entries(module, module.entries, Options(), report)
    return program


def narrowed(text, folder, given=()):
    space = Space(program_of(text, folder), given)
    space.admitted.refine(PLENTY)
    return space.admitted


class Refused(Exception):
    pass


class RandomProgram:
    """Each statement on `i8` comes as text and as a function, which lists what it writes."""

    def __init__(self, rng):
        self.rng, self.lines, self.count = rng, [], itertools.count()
        self.run = self.block(["n", "m"], rng.randint(3, 7), depth=0)
        self.text = design("\n".join(self.lines), "%n: i8, %m: i8")

    def define(self, text):
        name = f"v{next(self.count)}"
        self.lines.append(f"%{name} = {text}")
        return name

    def operand(self, names, steps):
        if self.rng.random() < 0.5:
            return self.rng.choice(names)
        value = self.rng.choice([-128, -8, -1, 1, 2, 3, 4, 5, 7, 12, 16, 50, 127])
        name = self.define(f"arith.constant {value} : i8")
        steps.append(lambda v, out: v.update({name: value % 256}))
        return name

    def operation(self, choices, names, steps):
        op, a = self.rng.choice(choices), self.rng.choice(names[-3:])
        b = self.operand(names, steps)
        name = self.define(f"arith.{op}{',' if 'cmpi' in op else ''} %{a}, %{b} : i8")
        steps.append(lambda v, out: v.update({name: compute(op, (v[a], v[b]), 8)[0] % 256}))
        return name

    def block(self, names, length, depth):
        names, steps = list(names), []
        kinds = [self.arithmetic] * 3 + [self.assertion] * 2 + [self.write]
        if depth < 2:
            kinds += [self.loop, self.branch]
        for _ in range(length):
            self.rng.choice(kinds)(names, steps, depth)
        return lambda v, out: [step(v, out) for step in steps]

    def arithmetic(self, names, steps, depth):
        names.append(self.operation(OPERATORS, names, steps))
        self.write(names[-1:], steps, depth, always=False)

    def assertion(self, names, steps, depth):
        holds = self.operation(COMPARISONS, names, steps)
        self.lines.append(f'cf.assert %{holds}, "holds"')

        def step(v, out):
            if not v[holds]:
                raise Refused

        steps.append(step)

    def write(self, names, steps, depth, always=True):
        if always or self.rng.random() < 0.2:
            value = self.rng.choice(names)
            word = self.define(f"arith.extui %{value} : i8 to i32")
            address = self.define("arith.constant 2098176 : i32")
            self.lines.append(f"aiex.npu.write32(%{address}, %{word}) : i32, i32")
            steps.append(lambda v, out: out.append(v[value]))

    def branch(self, names, steps, depth):
        condition = self.operation(COMPARISONS, names, steps)
        name = self.define(f"scf.if %{condition} -> (i8) {{")
        sides = []
        for end in "} else {", "}":
            sides.append((self.block(names, 2, depth + 1), self.rng.choice(names)))
            self.lines += [f"scf.yield %{sides[-1][1]} : i8", end]
        names.append(name)

        def step(v, out):
            run, result = sides[not v[condition]]
            run(v, out)
            v[name] = v[result]

        steps.append(step)

    def loop(self, names, steps, depth):
        lower, upper, first = self.operand(names, steps), *self.rng.choices(names, k=2)
        stride = self.rng.choice([13, 32, 50])
        by, k = self.define(f"arith.constant {stride} : i8"), next(self.count)
        counter, carried = f"i{k}", f"c{k}"
        head = f"scf.for %{counter} = %{lower} to %{upper} step %{by}"
        name = self.define(f"{head} iter_args(%{carried} = %{first}) -> (i8) : i8 {{")
        run = self.block([*names, carried, counter], 2, depth + 1)
        update = []
        following = self.operation(["addi", "xori"], [carried, counter], update)
        self.lines += [f"scf.yield %{following} : i8", "}"]
        names.append(name)

        def step(v, out):
            v[carried] = v[first]
            for value in range(signed(v[lower], 8), signed(v[upper], 8), stride):
                v[counter] = value % 256
                run(v, out)
                for other in update:
                    other(v, out)
                v[carried] = v[following]
            v[name] = v[carried]

        steps.append(step)

    def writes(self, n, m):
        """Gives None if the call is refused."""
        out = []
        with suppress(Refused, Undefined):
            self.run({"n": n % 256, "m": m % 256}, out)
            return out
        return None


def test_no_admitted_set_is_dropped_and_each_has_a_stand_in_that_does_the_same(tmp_path):
    refused = dropped = spared = programs = 0
    for seed in range(60):
        rng = random.Random(seed)
        made = RandomProgram(rng)
        try:
            space = Space(program_of(made.text, tmp_path), ())
        except CodegenError:  # A check fails for constants.
            continue
        programs += 1
        admitted = space.admitted
        admitted.refine(rng.choice([3_000, 100_000, 100_000]))
        for values in itertools.product(range(-128, 128), [*rng.sample(range(-128, 128), 2), 1]):
            values = values[:: 1 if seed % 2 else -1]
            writes, stand_in = made.writes(*values), admitted.stand_in(values)
            if writes is None:
                refused += 1
                dropped += stand_in is None
            else:
                assert stand_in is not None, (seed, values)
                assert made.writes(*stand_in) == writes, (seed, values)
                spared += stand_in != values
    assert programs > 30 and dropped > refused * 0.7 > 2000 and spared > 2000


@pytest.mark.parametrize("op", BINARY_NODES)
def test_an_interval_holds_each_result(op):
    rng = random.Random(op)

    def some():
        first, step = rng.randint(-70, 70), rng.choice([1, 1, 2, 3, 4, 8, 12])
        return range(first, first + step * rng.choice([1, 1, 2, 3, 9]), step)

    for _ in range(1500):
        a, b = some(), boxes.only(rng.choice([3, 4, 8])) if "signed" in op else some()
        result = intervals.apply(
            op, *(intervals.between(r[0], r[-1], r.step, r[0]) for r in (a, b))
        )
        for x, y in itertools.product(a, b):
            with suppress(ZeroDivisionError, ValueError):
                assert (op == "<<" and y > 64) or result.holds(MEANING[op](x, y)), (a, b)


def test_members_come_once_each_and_the_smallest_first():
    parts = [(range(-3, 8, 2), range(4)), (range(10, 12), range(-2, 1))]
    expected = [values for box in parts for values in itertools.product(*box)]
    assert list(boxes.members(parts)) == sorted(expected, key=boxes.size_of)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ([send("n")], range(1, 4097)),
        (["assert n % 64 == 0", send("n")], range(64, 4097, 64)),
        (["assert n % 48 == 16", send("n")], range(16, 4097, 48)),
        (["assert n & (n - 1) == 0", send("n")], [1 << k for k in range(13)]),
        (["assert -5 <= n < 3", send("n + 10")], range(-5, 3)),
        (
            ["assert n > 0", "for i in range(n):", "    feed.start(data[i], token=True).wait()"],
            range(1, 4097),
        ),
    ],
)
def test_checks_narrow_a_whole_type(body, expected, tmp_path):
    members = narrowed(sequence(body), tmp_path).members()
    found = {n for (n,) in itertools.islice(members, 10_000)}
    assert found >= set(expected) and len(found) <= 4 * len(expected)


def test_a_relation_between_scalars_narrows_both(tmp_path):
    body = ["assert 0 < n <= 64", "assert m == 3 * n", send("m")]
    found = set(narrowed(sequence(body, "n: i32, m: i32"), tmp_path).members())
    assert found >= {(n, 3 * n) for n in range(1, 65)} and len(found) <= 4 * 64


def test_a_product_that_wraps_admits_negative_values(tmp_path):
    body = "%k = arith.constant 268435456 : i32 %len = arith.muli %x, %k : i32\n"
    text = design(body + task("t", "offset = 0 len = %len", buffer="%big : memref<268435456xi32>"),
                  "%big: memref<268435456xi32>, %x: i32")  # fmt: skip
    admitted = narrowed(text, tmp_path)
    assert admitted.stand_in((1 - 16,)) and not admitted.stand_in((2,))


def test_values_without_effect_need_one_run(tmp_path):
    body = ["assert n > 0", send("min(n, 40)")]
    members = narrowed(sequence(body, "n: i32, unused: i64"), tmp_path).members()
    assert list(itertools.islice(members, 50)) == [(n, 0) for n in range(1, 41)]
