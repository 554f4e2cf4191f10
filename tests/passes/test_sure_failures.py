"""A declared range may not hold a value with which every call fails."""

import textwrap

import pytest

from tests.support.designs import design, task
from tests.support.harness import diagnose

HEAD = """
from codegen.lang import Buffer, Design, Scalar, bf16, i32, scope
design = Design("npu2")
a = design.shim(0).mm2s(0)
@design.sequence
def step(x: Buffer[i32, 64, 8], h: Buffer[bf16, 512], n: Scalar[i32, {}], m: Scalar[i32, 0:200]):
"""


def errors(body, values="1:100", head=HEAD):
    found = diagnose(head.format(values) + textwrap.indent(body, "    "))
    return [each for each in found if each.severity == "error"]


@pytest.mark.parametrize(
    ("body", "values", "code", "value"),
    [
        ("a.start(x[:n])", "1:100", "out-of-bounds", 65),
        ("a.start(x[:n])", "0:64", "length-range", 0),
        ("a.start(h[:n])", "2:100", "misaligned", 3),
        ("a.start(x[:n])", "8:1000000:8", "out-of-bounds", 72),
        ("a.start(x[6 // (n - 37) % 8])", "1:100", "division-by-zero", 37),
        ("if n > 80:\n    a.start(x[n - 20])", "1:100", "out-of-bounds", 84),
        ("a.start(x[: n + m])", "1:100", "out-of-bounds", 65),
        ("assert n != 65\na.start(x[:n])", "1:100", "out-of-bounds", 66),
        (
            "for k in range(n):\n    with scope():\n        a.start(x[k])",
            "1:99",
            "out-of-bounds",
            65,
        ),
        ("a.start(x[0], times=n)", "1:300000", "repeat-range", 262_145),
    ],
)
def test_the_error_names_the_least_value(body, values, code, value):
    (found,) = errors(body, values)
    assert (found.code, found.message.split()[0]) == (code, f"n={value}")
    assert found.line == HEAD.count("\n") + 1 + body.count("\n")


@pytest.mark.parametrize(
    "body",
    [
        "assert n <= 64\na.start(x[:n])",
        "a.start(x[:n])\nassert n <= 64",
        "assert n % 2 == 0\na.start(h[:n])",
        "a.start(h[:n])\nassert n % 2 == 0",
        "a.start(x[:n])\nif n > 64:\n    raise ValueError",
        "if n <= 64:\n    a.start(x[:n])",
        "if m > 3:\n    a.start(x[:n])",
        "a.start(x[: min(n, 64)])",
        "a.start(x[(n + m) % 128])",
        "assert n + m < 64\na.start(x[n + m])",
    ],
)
def test_a_value_that_is_excluded_or_may_pass_is_no_error(body):
    assert errors(body) == []


def test_an_unsigned_type_is_no_declared_range():
    body = "%at = emitc.cast %u : ui16 to i32\n" + task("t", "offset = %at len = 96")
    assert diagnose(design(body, "%host: memref<4096xi32>, %u: ui16")) == []


@pytest.mark.parametrize(
    "body",
    [
        "a.start(x[: n + 1])\nis_short = n + 1 <= 64\nassert is_short",
        "a.start(x[n])\nis_short = n < 64\nif not is_short:\n    raise ValueError",
        "a.start(x[n])\nif n < 64:\n    return\nraise ValueError",
        "a.start(x[64 // n % 8])\nassert n != 0",
    ],
)
def test_an_assert_counts_though_an_earlier_check_has_made_it_needless(body):
    assert errors(body, "0:100") == []


def test_an_open_end_promises_nothing():
    assert errors("a.start(x[:n])", "1:") == []
    assert errors("a.start(x[:n])", "0:")[0].message.startswith("n=0 ")


def test_a_value_that_needs_too_many_descriptors_is_named():
    head = HEAD.replace(", m: Scalar[i32, 0:200]", "")
    (found,) = errors("for k in range(n):\n    a.start(x[0])", "1:20", head)
    assert (found.code, found.message.split()[0]) == ("pool-exhausted", "n=20")
