"""Random programs that rebind, alias and change lists do what CPython does, or are refused."""

import random

import pytest

import codegen
from tests.python.comparison import built, in_cpython, source
from tests.support.harness import saved

START = """p, q, r, box, flag = [0, 1], [2, 1], [0, 1], [[7, 8]], False
def stepped(xs): return [xs[1], xs[0] + 1]
def bump(xs): xs[1] += 1
def same(xs): return xs"""
ONE_NAME = [
    "{a} = [{k}, 1]",
    "{a} = [{b}[1], {b}[0] + 1]",
    "{a} = {b}[1:] + {b}[:1]",
    "{a} = [x + {k} for x in {b}]",
    "{a} = list({b})",
    "{a} = {b}.copy()",
    "{a}[0] += {k} + len({b})",
    "{a}[1] = sum({b})",
    "{a}.reverse()",
    "{a} = stepped({b})",
    "bump({a})",
    "out({a}[0])",
]
SEVERAL_NAMES = [
    "{a} = {b}",
    "{a} = {b} = [{k}, 1]",
    "{a}, {b} = {b}, {a}",
    "{a} = {b} if flag else [{k}, 1]",
    "{a} = same({b})",
    "flag = True",
    "box[0] = {a}",
    "{a} = box[0]",
]


def block(draw, statements, depth):
    lines = []
    for _ in range(draw.randint(1, 4)):
        if depth and draw.random() < 0.45:
            head = draw.choice(
                ["if m > 1:", "if n & 1:", "for i in range(n):", "for i in range(m):"]
            )
            lines += [head, *(f"    {line}" for line in block(draw, statements, depth - 1))]
        else:
            a, b = draw.choices("pqr", k=2)
            lines.append(draw.choice(statements).format(a=a, b=b, k=draw.randrange(4)))
    return lines


def program(seed, statements):
    draw = random.Random(seed)
    last = "for x in [*p, *q, *r, *box[0]]: out(x)"
    return "\n".join([START, *block(draw, statements, 2), *block(draw, statements, 2), last])


@pytest.mark.parametrize("seed", range(12))
def test_lists_with_one_name_each_can_always_change(seed, tmp_path):
    body = program(seed, ONE_NAME)
    assert list(built(saved(source(body), tmp_path))) == list(in_cpython(body)), body


@pytest.mark.parametrize("seed", range(24))
def test_lists_with_several_names_change_as_in_cpython_or_are_refused(seed, tmp_path):
    body = program(seed, ONE_NAME * 2 + SEVERAL_NAMES)
    try:
        assert list(built(saved(source(body), tmp_path))) == list(in_cpython(body)), body
    except codegen.CodegenError as refusal:
        assert "other names" in refusal.diagnostics[0].message, body
