"""Random sequences in Python, as text."""

SHAPE = (6, 8, 12)
HEAD = """from types import SimpleNamespace
from codegen.lang import Buffer, Design, Scalar, i32, i64, scope
design = Design("npu2")
shim = design.shim(0)
first, second = shim.mm2s(0), shim.mm2s(1)

def show(value):
    shim.write(0x100, value & 0xFFFFFFFF)
    shim.write(0x104, value >> 32 & 0xFFFFFFFF)

def clamp(value, least, most=9):
    if value < least:
        return least
    if value > most:
        return most
    return value

def rotate(items, new):
    items.append(new)
    return items.pop(0)

def find(items, wanted):
    for position, item in enumerate(items):
        if item == wanted:
            return position
    return -1

@design.sequence
def main(data: Buffer[i32, 6, 8, 12], a: i64, b: i32, c: Scalar[i32, -9:9], flag: bool):
    items, pair, table, state = [a, 1, c], (b, 2), {"k": 3}, SimpleNamespace(total=0)
    view = data[1, 2:4]
    held = second.start(data[0, 0], token=True)
    ring = [second.start(data[0, k], token=True) for k in (1, 2)]
    def bump(by):
        nonlocal b
        b = b + by
        return b
"""
TAIL = """    for value in (a, b, c, flag, *items, *pair, table["k"], state.total):
        show(value)
    first.start(view).free()
    held.wait()
"""
PLACES = ["a", "b", "c", "items[0]", "items[-1]", 'table["k"]', "state.total"]
EDGES = [0, 1, -1, 2, -3, 7, 63, 64, 2**31 - 1, -(2**31), 2**32, 2**62, 2**63 - 1, -(2**63)]


def arguments(rng):
    wide = rng.choice(EDGES) if rng.random() < 0.3 else rng.randint(-20, 20)
    narrow = rng.choice(EDGES[:10]) if rng.random() < 0.2 else rng.randint(-20, 20)
    return wide, narrow, rng.randint(-9, 9), rng.random() < 0.5


class _Writer:
    def __init__(self, rng):
        self.rng = rng
        self.counters = []

    def atom(self):
        if self.rng.random() < 0.3:
            return f"({self.rng.choice(EDGES if self.rng.random() < 0.1 else EDGES[:6])})"
        return self.rng.choice([*PLACES, "pair[0]", "flag", *self.counters, *self.counters])

    def number(self, depth=2):
        if depth == 0 or self.rng.random() < 0.2:
            return self.atom()
        x, y, rng = self.number(depth - 1), self.number(depth - 1), self.rng
        if rng.random() < 0.55:
            return f"({x} {rng.choice(['+', '+', '-', '-', '*', '&', '|', '^'])} {y})"
        return rng.choice(
            [
                f"({x} // ({y} or 3))",
                f"({x} % ({y} | 1))",
                f"({x} {rng.choice(['//', '%'])} {rng.choice([2, 3, 8, -1, -4, 'c'])})",
                f"({x} {rng.choice(['<<', '>>'])} {rng.choice([f'{y} % 70', 3, 63, 'abs(c)'])})",
                f"({rng.choice(['-', '~', '+'])}int({x}))",
                f"{rng.choice(['min', 'max'])}({x}, {y})",
                f"abs({x})",
                f"({x} ** 2)",
                f"divmod({x}, 5)[1]",
                f"({x} if {self.test(depth - 1)} else {y})",
                f"({x} and {y})",
                f"clamp({x}, -2)",
                f"find(items, {x})",
                f"items[{x} % 5 - 2]",
                f"bump({x} % 4)",
                "sum(item & 7 for item in items)",
                self.test(depth - 1),
            ]
        )

    def test(self, depth=1):
        x, y, rng = self.number(depth), self.number(depth), self.rng
        simple = f"({x} {rng.choice(['<', '<=', '>', '>=', '==', '!='])} {y})"
        return rng.choice(
            [simple] * 5
            + ["flag", f"(not {x})", f"(0 <= {x} < 5)", f"({x} in (1, 2, c))", f"({x} % 2 == 0)"]
            + [f"({simple} and not flag)", f"({simple} or c > 3)", f"any([{simple}, flag])"]
        )

    def view(self):
        x, y, rng = self.number(1), self.number(1), self.rng
        return rng.choice(
            [
                f"data[{x} % 6]",
                f"data[:, {x} % 8, 1 : 2 + {y} % 11]",
                f"data[{x} % 3 :: 2, ..., -1]",
                f"data[{x} % 6].T[: 1 + {y} % 12]",
                f"data.reshape(-1)[(n := 1 + {x} % 9) * 3 : n * 4]",
                f"data.reshape(-1)[: 8 * (n := 1 + {y} % 9)].reshape(n, 2, 4).transpose(1, 0, 2)",
                f"data.reshape(2, 3, 8, 12)[:, 1:, None, {x} % 4 :: 3, ::5]",
                "view",
            ]
        )

    def task(self):
        return f"second.start({self.view()}, token=True)"

    def loop(self, depth):
        rng, name = self.rng, f"i{depth}"
        source = rng.choice(
            [
                f"range({self.number(1)} % 5)",
                f"range(c % 7 - 3, {self.number(1)} % 4, 1 + {self.atom()} % 3)",
                f"range({self.number(1)} % 6, -1, -2)",
                "reversed(range(c % 4))",
                "range(1 + c % 3)",
                "range(2)",
                "(3, -1)",
            ]
        )
        self.counters.append(name)
        body = self.block(depth - 1)
        if rng.random() < 0.3:
            jump = [
                f"if {self.test(0)}:",
                f"    {rng.choice(['break', 'continue', 'break', 'continue', 'return'])}",
            ]
            body = [*(f"    {line}" for line in jump), *body]
        self.counters.pop()
        return [f"for {name} in {source}:", *body]

    def statement(self, depth):
        rng, place = self.rng, self.rng.choice(PLACES)
        if depth and rng.random() < 0.45:
            if rng.random() < 0.5:
                return self.loop(depth)
            otherwise = ["else:", *self.block(depth - 1)] if rng.random() < 0.5 else []
            return [f"if {self.test()}:", *self.block(depth - 1), *otherwise]
        choices = [
            lambda: f"{place} = {self.number()}",
            lambda: f"{place} {rng.choice('+-^')}= {self.number(1)}",
            lambda: f"a, b = b, {self.number(1)}",
            lambda: f"pair = (pair[1], {self.number(1)})",
            lambda: f"flag = bool({self.test()})",
            lambda: f"items[{self.atom()} % 3] = {self.number(1)}",
            lambda: f"{place} = rotate(items, {self.atom()})",
            lambda: f"show({self.number(3)})",
            lambda: f"assert {self.number(1)} != 17",
            lambda: f"view = data[{self.number(1)} % 6, 1 : 2 + {self.atom()} % 5]",
            lambda: f"first.start({self.view()}, times=1 + {self.atom()} % 2).free()",
            lambda: f"with scope():\n  first.start({self.view()})\n  first.start(view, data[0])",
            lambda: f"new = {self.task()}\nheld.wait()\nheld.free()\nheld = new",
            lambda: f"old = rotate(ring, {self.task()})\nold.wait()\nold.free()",
            lambda: f"k = {self.atom()} % 2\nring[k].free()\nring[k] = {self.task()}",
        ]
        return rng.choice(choices)().splitlines()

    def block(self, depth, most=3):
        statements = (self.statement(depth) for _ in range(self.rng.randint(1, most)))
        return [f"    {line}" for statement in statements for line in statement]


class _Sharer:
    """Writes statements that share or use up Python's objects. Many must be refused."""

    HEAD = """import collections, itertools
import numpy as np
from types import SimpleNamespace
from codegen.lang import Buffer, Design, i32
design = Design("npu2")
def show(value):
    design.shim(0).write(0x100, int(value) & 0xFFFF)

@design.sequence
def main(data: Buffer[i32, 6, 8, 12], n: i32, m: i32):
"""
    KINDS = (
        ("[{}, 7]", "{}[0]", ["{}[0] += 1", "{}.reverse()", "{}[:] = [m, 2]", "{} = [3, n]"]),
        ("{{0: {}}}", "{}[0]", ["{}[0] += 1", "{}.update({{0: m}})", "{} = {{0: 5}}"]),
        ("({}, 7)", "{}[0]", ["{0} = ({0}[1], {0}[0] + 1)", "{} = (m, 0)"]),
        ("SimpleNamespace(k={})", "{}.k", ["{}.k += 1", "setattr({}, 'k', m)"]),
        ("collections.deque([{}, 7])", "{}[0]", ["{}.rotate()", "{0}.append({0}.popleft() + 1)"]),
        ("collections.defaultdict(int, k={})", "len({})", ["{}[0]", "{}['k'] += 1"]),
        ("{{{}}}", "len({})", ["{}.add(9)", "{} |= {{8}}", "show(n in {})"]),
        ("np.array([{}, 0])", "{}[0]", ["np.add({0}, 1, out={0})", "np.copyto({}, 4)", "{} + 1"]),
        ("range({}, n)", "len({})", ["show(bool({}))", "show({} == range(0))", "show(m in {})"]),
        ("{} + n", "{}", ["show(len(str({})))", "show(f'{{{}}}' == '3')", "{} += 1"]),
        (
            "iter(range({}, 9))",
            "next({}, 99)",
            [
                "show(n in {})",
                "show(any(k == m for k in {}))",
                "for k in {}:\n    if k == n: break",
                "for k, _ in zip({}, range(2)):\n    if k == m: continue\n    show(k)",
            ],
        ),
    )

    def __init__(self, rng):
        self.rng = rng
        self.make, self.read, self.changes = rng.choice(self.KINDS)

    def statement(self, depth):
        rng, (x, y, z) = self.rng, self.rng.sample("pqr", 3)
        if depth and rng.random() < 0.5:
            heads = ["if n > 1:", "if m % 2:", "for i in range(n):", "for j in range(m):"]
            return [rng.choice(heads), *self.block(depth - 1)]
        if rng.random() < 0.3:
            names = [f"{x} = {y}", f"{x}, {y} = {y}, {x}", f"{x} = {y} if m > 2 else {z}"]
            return [rng.choice(names)]
        return rng.choice([*self.changes, f"show({self.read})"]).format(x).splitlines()

    def block(self, depth):
        statements = (self.statement(depth) for _ in range(self.rng.randint(1, 2)))
        return [f"    {line}" for statement in statements for line in statement]

    def text(self):
        first = [f"    {name} = {self.make.format(k)}" for k, name in enumerate("pqr")]
        last = [f"    show({self.read.format(name)})" for name in "pqr"]
        return self.HEAD + "\n".join([*first, *self.block(2), *last, ""])


def generate_sharing(rng):
    return _Sharer(rng).text()


def generate(rng):
    return HEAD + "".join(f"{line}\n" for line in _Writer(rng).block(3, 5)) + TAIL
