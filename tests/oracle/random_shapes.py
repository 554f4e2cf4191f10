"""Random nestings of loops and branches whose bounds and conditions come from small scalars."""

from itertools import count

_SCALARS = ("%a", "%b", "%c", "%d")
_WITH_CONSTANT = ("addi", "subi", "muli", "divsi", "ceildivsi", "remsi", "andi", "minsi", "shli")
_PREDICATES = ("slt", "sle", "sgt", "sge", "eq", "ne", "ult")


def arguments(rng):
    return [rng.choice([0, 1, 2, 3, 4, 5, 6, 6, 6, rng.randint(-2, 8)]) for _ in _SCALARS]


def generate(rng):
    """Gives MLIR. Asserts hold each scalar to 0..6, at the start or at the end."""
    generator = _Generator(rng)
    early = [name for name in _SCALARS if rng.random() < 0.7]
    for name in early:
        generator.require(generator.value(f"arith.cmpi ule, {name}, %k6"))
    generator.statements(rng.randint(4, 8), list(_SCALARS), depth=0)
    for name in _SCALARS:
        if name not in early:
            generator.require(generator.value(f"arith.cmpi ule, {name}, %k6"))
    parameters = ", ".join(f"{name}: i32" for name in _SCALARS)
    constants = [f"%k{k} = arith.constant {k} : i32" for k in (*range(7), 12, 256)]
    head = ["aie.device(npu2) {", f"aie.runtime_sequence({parameters}) {{"]
    return "\n".join([*head, *constants, *generator.lines, "}", "}"])


class _Generator:
    def __init__(self, rng):
        self.rng = rng
        self.lines = []
        self._numbers = count()

    def fresh(self):
        return f"%v{next(self._numbers)}"

    def value(self, op):
        self.lines.append(f"{(name := self.fresh())} = {op} : i32")
        return name

    def require(self, condition):
        self.lines.append(f'cf.assert {condition}, "a limit"')

    def constant(self, least=0, most=3):
        return f"%k{self.rng.randint(least, most)}"

    def number(self, known):
        roll, first = self.rng.random(), self.rng.choice(known)
        if roll < 0.5:
            return first
        if roll < 0.8:
            name = self.rng.choice(_WITH_CONSTANT)
            return self.value(f"arith.{name} {first}, {self.constant(1, 2)}")
        name = self.rng.choice(["addi", "subi", "minsi", "maxsi"])
        return self.value(f"arith.{name} {first}, {self.rng.choice(known)}")

    def condition(self, known):
        operands = f"{self.number(known)}, {self.rng.choice([self.constant(1, 5), known[-1]])}"
        return self.value(f"arith.cmpi {self.rng.choice(_PREDICATES)}, {operands}")

    def statements(self, number, known, depth):
        for _ in range(number):
            roll = self.rng.random()
            if roll < 0.5 and depth < 3 - (roll < 0.2):
                known.append(self.rng.choice([self.loop, self.branch])(known, depth + 1))
                if self.rng.random() < 0.5:
                    self.write(known[-1])
            elif roll < 0.56:
                self.require(self.value(f"arith.cmpi sle, {self.number(known)}, %k12"))
            elif roll < 0.62:
                sides = f"{self.number(known)}, {self.number(known)}"
                known.append(self.value(f"arith.select {self.condition(known)}, {sides}"))
            else:
                for value in [self.number(known)] + [self.constant()] * self.rng.randrange(6):
                    self.write(value)

    def write(self, value):
        self.lines.append(f"aiex.npu.write32(%k256, {value}) : i32, i32")

    def body(self, known, depth):
        self.statements(self.rng.randrange(4), known, depth)
        # A result may be the bound of a later loop, so it stays small.
        source = self.number(self.rng.choice([known, known[-2:]]))
        result = self.value(f"arith.andi {source}, %k3")
        self.lines.append(f"scf.yield {result} : i32")

    def loop(self, known, depth):
        lower = self.number(known) if self.rng.random() < 0.3 else "%k0"
        upper = self.rng.choice([self.number(known)] * 4 + [self.constant(2, 4)])
        if self.rng.random() < 0.2:
            upper = self.value(f"arith.minsi {self.value(f'arith.addi {lower}, %k2')}, {upper}")
        step = self.constant(1, self.rng.choice([1, 3]))
        if self.rng.random() < 0.15:
            step = self.value(f"arith.maxsi {self.number(known)}, %k1")
        result, counter, carried = self.fresh(), self.fresh(), self.fresh()
        head = f"{result} = scf.for {counter} = {lower} to {upper} step {step}"
        first = self.rng.choice(known)
        self.lines.append(f"{head} iter_args({carried} = {first}) -> (i32) : i32 {{")
        self.body([*known, carried, counter], depth)
        self.lines.append("}")
        return result

    def branch(self, known, depth):
        condition, result = self.condition(known), self.fresh()
        for head in (f"{result} = scf.if {condition} -> (i32) {{", "} else {"):
            self.lines.append(head)
            self.body(list(known), depth)
        self.lines.append("}")
        return result
