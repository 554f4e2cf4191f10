"""Random integer programs that write the values they compute, and calls for them."""

from tests.oracle import program as p
from tests.oracle.builder import Builder
from tests.oracle.evaluator import Run, TooLong
from tests.oracle.integers import BINARY, SHIFTS, signed, width

ARGUMENT_TYPES = ("i1", "i8", "i16", "i32", "i64", "index")
ODD_TYPES = ("i2", "i7", "i24", "i31", "i33", "i63")
_MOST_TRIPS = 12


def edgy(rng, bits):
    """A bit pattern, most often one at which some op changes its behaviour."""
    centre = rng.choice(
        [0, 0, 1 << bits - 1, 1 << bits - 1, bits, 1 << rng.randrange(bits), rng.getrandbits(bits)]
    )
    return (rng.choice([1, 1, -1]) * centre + rng.choice([0, 0, 0, -1, -1, 1, -2, 2, 3])) % 2**bits


def generate(rng, statements, calls):
    """A program, and for each call its arguments and its finished `Run`.

    Operands are drawn blindly. A statement is then tried on the calls that have not yet failed,
    and is kept if few fail in it, and if each of its ops that can fail also succeeds in some
    call. So no compile error is justified.
    """
    scalars = [p.Value(f"{type}_{k}", type) for type in ARGUMENT_TYPES for k in range(2)]
    arguments = [[_argument(rng, width(v.type)) for v in scalars] for _ in range(calls)]
    runs = [Run(scalars, args, most_trips=_MOST_TRIPS) for args in arguments]
    generator = _Generator(rng, scalars)
    for run in runs:
        run.block(generator.block)
    while statements:
        with generator.nested() as trial:
            generator.statement(depth=0)
            defined = generator.integers
        alive = [run for run in runs if not run.failures]
        if _survives(trial, alive, most_failures=len(alive) // 8 * (2 * len(alive) > calls)):
            generator.block.ops += trial.ops
            generator.integers = defined
            statements -= 1
    return p.Program(scalars, generator.block), list(zip(arguments, runs, strict=True))


def _argument(rng, bits):
    return edgy(rng, 1) if bits == 1 else signed(edgy(rng, bits), bits)


def _can_fail(op):
    risky = isinstance(op, p.Arith) and op.name.startswith(("div", "rem", "ceil", "floor", "sh"))
    return risky or isinstance(op, p.For)


def _survives(block, runs, most_failures):
    marks, failures = [len(run.events) for run in runs], 0
    try:
        for run in runs:
            run.block(block)
            failures += bool(run.failures)
            if failures > most_failures:
                break
        else:
            risky = filter(_can_fail, p.walk(block))
            if all(any(op in run.passed for run in runs) for op in risky):
                return True
    except TooLong:
        pass
    for run, mark in zip(runs, marks, strict=True):
        del run.events[mark:], run.failures[:]
    return False


class _Generator(Builder):
    def __init__(self, rng, scalars):
        super().__init__(rng, scalars)
        self.types = rng.sample(ARGUMENT_TYPES, rng.randint(1, 3))
        self.types += rng.sample(ODD_TYPES, rng.randrange(3))
        self.written_share = rng.choice([1, 1, 0.3])
        self.address = self.constant(0x100)

    def edge(self, type):
        return self.constant(edgy(self.rng, width(type)), type)

    def operand(self, type):
        if self.chance(0.25):
            return self.edge(type)
        same = [value for value in self.integers if value.type == type]
        if not same or self.chance(0.2):
            return self.cast(self.rng.choice(self.integers), type)
        return self.rng.choice(self.rng.choice([same, same[-3:], same[:2]]))

    def publish(self, values, always=False):
        for value in values:
            self.integers.append(value)
            if not always and not self.chance(self.written_share):
                continue
            self.add(p.Write32(self.address, self.cast(value, "i32")))
            if width(value.type) > 32:
                self.add(p.Write32(self.address, self.cast(self.apply("shrui", value, 32), "i32")))

    def statement(self, depth):
        type, roll = self.rng.choice(self.types), self.rng.random()
        if roll < 0.1 and depth < 2 and type != "i1":
            self.loop(type, depth)
        elif roll < 0.15 and depth < 2:
            self.branch(depth)
        elif roll < 0.2:
            sides = self.operand(type), self.operand(type)
            self.publish([self.apply("select", self.operand("i1"), *sides)])
        elif roll < 0.3:  # A value of which the compiler knows a narrower range.
            name = self.rng.choice(["minsi", "maxsi", "andi"])
            self.publish([self.apply(name, self.operand(type), self.edge(type))])
        elif roll < 0.36:
            self.publish([self.cast(self.rng.choice(self.integers), type)])
        else:
            self.binary(self.rng.choice(BINARY), type)

    def binary(self, name, type):
        a, b, bits = self.operand(type), self.operand(type), width(type)
        if name in SHIFTS and self.chance(0.7):
            b = self.count(b, bits)
        elif ("div" in name or "rem" in name) and self.chance(0.5):
            b = self.apply("select", self.apply("cmpi eq", b, 0), self.constant(-1, type), b)
        types = ["i1"] if name.startswith("cmpi") else [type]
        if name.endswith("_extended"):
            types.append("i1" if name == "addui_extended" else type)
        self.add(op := p.Arith(list(map(self.fresh, types)), name, [a, b]))
        self.publish(op.results, always=_can_fail(op))  # Dead code need not report its failure.

    def count(self, value, bits):
        """A shift count that is seldom or never too large."""
        if self.chance(0.3):
            return self.constant(self.rng.choice([bits - 1, self.rng.randrange(bits)]), value.type)
        name = self.rng.choice(["minui", "andi", "remui"])
        count = self.apply(name, value, self.rng.choice([bits, max(bits - 1, 1)]))
        return self.seldom(self.rng.choice([bits, -1]), count) if self.chance(0.3) else count

    def seldom(self, number, usual):
        """`usual`, except in the few calls in which some operand is -2."""
        rare = self.apply("cmpi eq", self.operand("i16"), -2)
        return self.apply("select", rare, self.constant(number, usual.type), usual)

    def bounds(self, type, unsigned):
        bits, roll = width(type), self.rng.random()
        lower, upper, step = (self.operand(type) for _ in range(3))
        few = self.apply("andi", self.operand(type), 7)
        if roll < 0.3:  # Any bounds, in steps so long that the last one leaves the type.
            step = step if unsigned else self.apply("shrui", step, 1)
            return [lower, upper, self.apply("ori", step, 1 << max(bits - 3, 0))]
        if roll < 0.5:
            upper = self.constant((1 << bits - (not unsigned)) - self.rng.randint(1, 2), type)
            lower = self.apply("subi", upper, few)
        elif roll < 0.8:
            upper = self.apply("addi", lower, few)
        elif roll < 0.9:
            upper = self.apply("addi", lower := self.edge(type), self.rng.randrange(4))
        if self.chance(0.4):
            return [lower, upper, self.constant(self.rng.randint(1, 3), type)]
        limited = self.apply("maxui" if unsigned else "maxsi", step, 1)
        if self.chance(0.4):
            return [lower, upper, self.seldom(self.rng.choice([0, -1]), limited)]
        return [lower, upper, self.rng.choice([step, limited, self.apply("andi", step, 15)])]

    def some_types(self):
        return [self.rng.choice(self.types)] * self.rng.randrange(4) + self.rng.sample(
            self.types, 1
        )

    def body(self, depth, types, *params):
        with self.nested() as block:
            self.publish(params)
            for _ in range(self.rng.randrange(4)):
                self.statement(depth + 1)
            for type in types:
                swaps = [param for param in params if param.type == type]
                swap = swaps and self.chance(0.5)
                block.yields.append(self.rng.choice(swaps) if swap else self.operand(type))
        return block

    def loop(self, type, depth):
        unsigned, types = self.chance(0.4), self.some_types()
        bounds, inits = self.bounds(type, unsigned), list(map(self.operand, types))
        counter, *params = map(self.fresh, [type, *types])
        body, results = self.body(depth, types, counter, *params), list(map(self.fresh, types))
        self.add(p.For(results, counter, bounds, unsigned, params, inits, body))
        self.publish(results)

    def branch(self, depth):
        condition, types = self.operand("i1"), self.some_types()
        results = list(map(self.fresh, types))
        self.add(p.If(results, condition, self.body(depth, types), self.body(depth, types)))
        self.publish(results)
