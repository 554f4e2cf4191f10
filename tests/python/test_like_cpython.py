"""Python's less obvious ways to share and change state: each means the same, or is refused."""

import textwrap

import pytest

from designs import ops
from harness import Compiled, diagnose

HEAD = """import contextlib, functools, heapq, random
import numpy as np
from codegen.lang import *
design = Design("npu2")
def out(value): design.shim(0).write(0, value)

class Counter:
    def __init__(self, first): self.__next = first
    def __call__(self):
        self.__next += 4
        return self.__next
    @property
    def another(self): return self()
    def __getitem__(self, k): return self() if k > 1 else k
    def __enter__(self): return self
    def __exit__(self, *_): self()
    def each(self):
        self.last = 1
        yield 1

class Doubler(Counter):
    def __call__(self): return 2 * super().__call__()

def first_above(n, limit):
    for k in range(n):
        if k * k > limit:
            return k, True
    return -1, False
"""
CALLS = [(0, 0), (1, 1), (3, 0), (4, 2), (6, 5)]
SAME = [
    "c = Doubler(m)\nfor i in range(n):\n    with c:\n        out(c() + c.another + c[i])",
    "c = Counter(0)\nfor i in range(n):\n    for x in map(lambda k: k + c(), [1, 2]): out(x)",
    "for i in range(n):\n    out(Counter(i)())",
    "for x in (out(k) or k for k in range(3)):\n    out(x + n)",
    "out(any(12 // k == 12 for k in (1 + n % 1, m)) + all(k > 1 for k in (n, m)))",
    "xs = [1, 2, 3]\nfor x in xs:\n    out(x)\n    if n > 2:\n"
    "        xs[1] = 9\n        if m > 4: break",
    "for c in range(100):\n    if c == m: continue\n    if c >= n: break\n    out(c)",
    "k, found = first_above(n, m)\nout(k + 10 * found)",
    "for i in range(n):\n    with scope():\n        if i == m: continue\n        out(i)",
    "if n < 3: x = 1\nelif n < 9: x = 2\nelse: raise ValueError(n)\nout(x)",
    "for i, k in zip(range(n), range(20, 10, -4)):\n    out(i + k)",
    "out(((n, m) == (3, 0)) + 2 * (m in range(1, n, 2)) + 4 * ((n > 1) == np.True_))",
]
REFUSED = [
    "c = Counter(0)\nfor i in range(n):\n    for x in c.each(): out(x)",
    "a = np.zeros(2, int)\nif n: a.fill(1)",
    "for i in range(n): out(random.randint(0, 9))",
    "d = {1: 1, 2: 2}\nif n: d[1] = d.pop(1)\nout(next(iter(d)))",
    "a, b = [0], [0]\nout((a if n else b) is a)",
    "a, b = [0], [5]\nboth = (a, b)\n(a if n else b)[0] = 9\nout(sum(map(sum, both)))",
    "a, b = [0], [5]\nheapq.heappush(a if n else b, 1)\nout(len(a))",
    "out({'1': 1}.get(f'{m}', 9))",
    "for x in (out(k) for k in range(3)):\n    if n: break",
]


def source(body, decorator="@design.sequence"):
    return f"{HEAD}\n{decorator}\ndef main(n: i32, m: i32):\n{textwrap.indent(body, '    ')}\n"


@pytest.mark.parametrize("body", SAME)
def test_the_same(body):
    built, names = Compiled(source(body)), {}
    exec(source(body, ""), names)
    assert len(built.c) < 120_000
    for args in CALLS:
        written = []
        names.update(out=written.append, scope=names["contextlib"].nullcontext)
        names["main"](*args)
        assert [op[4] for op in ops(built.words(*args))] == [word % 2**32 for word in written]


@pytest.mark.parametrize("body", REFUSED)
def test_refused(body):
    (error,) = diagnose(source(body))
    assert error.code in ("unsupported-op", "path-dependent", "type-mismatch")
    assert error.line > HEAD.count("\n")


def test_a_decorator_may_stand_between_and_an_inner_scope_takes_older_tokens_first():
    decorator = """def scoped(function):
    @functools.wraps(function)
    def wrapper(*args):
        with scope():
            design.shim(0).mm2s(0).start(args[0][:4])
            function(*args)
    return wrapper
@design.sequence
@scoped
def main(data: Buffer[i32, 8]):
    with scope():
        design.shim(0).mm2s(0).start(data[4:])
    out(1)"""
    kinds = [op[0] for op in ops(Compiled(HEAD + decorator).words())]
    assert kinds[-3:] == [0x80, 0x80, 0] and kinds.count(0x80) == 2
